"""Tests the import of bounce files, and the effects of a bounce."""

import json
from datetime import date

import pandas as pd
import pytest
from click.testing import CliRunner
from observed import simulate_weekly_sales
from stored_projects import erase_ids

from tillwise.cli.import_bounces import import_bounces as import_bounces_command
from tillwise.config.settings import load_settings
from tillwise.runtime.errors import UserError
from tillwise.schemas.periods import Period
from tillwise.services.bounces import import_bounces, record_bounces
from tillwise.services.calendar_constraints import build_calendar
from tillwise.services.erasure.project import find_project
from tillwise.services.explain import explain_customer
from tillwise.services.import_campaign import import_campaign
from tillwise.services.measure import open_unfiltered_ledger
from tillwise.storage import store
from tillwise.storage.campaign_repository import BOUNCES_FILE, read_bounces

SETTINGS = """
transactions = { path = "sales.csv", columns = { customer = "customer", date = "date", amount = "amount" } }
customers = { path = "customers.csv", columns = { customer = "card" } }
periods = { length = "4 weeks" }
campaign = { uplift_bad = 0.05, uplift_good = 0.05, cost_per_contact = 1, margin = 0.3 }
actions = { newsletter = { channel = "email" }, text = { channel = "sms" }, letter = { channel = "post" } }
"""
GROUPS = ("control", "newsletter", "text", "letter")  # customer n is in group n mod 4


@pytest.fixture(scope="module")
def template_directory(tmp_path_factory):
    project = tmp_path_factory.mktemp("shop")
    simulate_weekly_sales().to_csv(project / "sales.csv", index=False)
    ids = pd.Series(range(600))
    customers = {
        "card": ids,
        "E-mail": ids.map("User{}@example.org".format),
        "Mobile": ids.map("07700 900{:03}".format),
        "Address 1": ids.map("{} High St".format),
    }
    pd.DataFrame(customers).to_csv(project / "customers.csv", index=False)
    pd.DataFrame({"customer": ids, "group": [GROUPS[index % 4] for index in ids]}).to_csv(project / "groups.csv")
    (project / "tillwise.toml").write_text(SETTINGS)
    import_campaign(project / "tillwise.toml", project / "groups.csv", "march", date(2024, 3, 1), date(2024, 3, 28))
    return project


@pytest.fixture
def campaign_directory(template_directory, tmp_path):
    return template_directory.copy(tmp_path / "shop") / "campaigns/march"


def import_text(campaign_directory, text, encoding="utf-8", **options):
    path = campaign_directory.parents[2] / "bounced.csv"
    path.write_text(text, encoding=encoding)
    return import_bounces(campaign_directory, path, **options)


def read_bounced_ids(campaign_directory):
    return sorted(map(int, read_bounces(campaign_directory).customer))


@pytest.mark.parametrize(
    ("text", "expected_ids", "unmatched_count"),
    [
        ("customer\n1\n5\n", [1, 5], 0),
        ("1\n5\n5\n", [1, 5], 0),
        ("1,5,9", [1, 5, 9], 0),
        ("customer\n", [], 0),
        ("Email address\n", [], 0),
        ("customer\n0001\n5.0\n9 (moved)\n", [1, 5, 9], 0),
        ("customer\n1\n4\n9999\n", [1], 2),
        (",customer,code\n1,21,550\n2,25,551\n3,9999,553\n", [21, 25], 1),
        ("Bounces in March\n\nEmail;Code\nuser1@EXAMPLE.org;550\nAnn <user5@example.org>;551\n", [1, 5], 0),
        ("id,email\n2,user1@example.org\n3,user5@example.org\n", [1, 5], 0),
        ("email\nuser1@example.org\nuser3@example.org\n", [1], 1),
        ("To\n+44 7700 900002\n447700900006\n", [2, 6], 0),
        ("Returned to sender\n3 HIGH ST.\n", [3], 0),
        ("customer,Delivery status\n1,Delivered\n5,Hard bounce\n9,opened\n", [5], 0),
        ("customer,bounced\n1,no\n5,yes\n", [5], 0),
        ("customer,status\n1,delivered\n", [], 0),
    ],
)
def test_a_file_identifies_contacts_by_id_or_address(campaign_directory, text, expected_ids, unmatched_count):
    report = import_text(campaign_directory, text)
    assert read_bounced_ids(campaign_directory) == expected_ids
    assert report.unmatched == unmatched_count


def test_a_workbook_and_utf_16_are_read(campaign_directory, tmp_path):
    import_text(campaign_directory, "customer\treason\n1\tfull\n", encoding="utf-16")
    pd.DataFrame({"Recipient": ["user5@example.org"]}).to_excel(tmp_path / "bounces.xlsx", index=False)
    import_bounces(campaign_directory, tmp_path / "bounces.xlsx")
    assert read_bounced_ids(campaign_directory) == [1, 5]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("customer\n9998\n9999\n", "no row has the id or the address"),
        ("customer\n4\n8\n", "no row has the id or the address"),
        ("customer\n2.00001E+12\n", "bounced.csv"),
        ("\n".join(map(str, range(600))), "may be the whole mailing"),
        ("", "bounced.csv is empty"),
        ("\n \n", "bounced.csv is empty"),
    ],
    ids=["unknown", "controls", "rounded", "everybody", "empty", "blank"],
)
def test_a_wrong_file_is_rejected_and_nothing_is_stored(campaign_directory, text, message):
    with pytest.raises(UserError, match=message):
        import_text(campaign_directory, text)
    assert not (campaign_directory / BOUNCES_FILE).exists()


def test_imports_accumulate_are_idempotent_and_can_be_undone(campaign_directory):
    assert import_text(campaign_directory, "1\n5\n").added == 2
    assert import_text(campaign_directory, "1\n5\n").added == 0
    report = record_bounces(campaign_directory, ["5", "9", "4"])
    assert (report.added, report.unmatched, report.delivery_rate) == (1, 1, pytest.approx(447 / 450))
    assert import_text(campaign_directory, "5\n", undo=True).removed == 1
    assert read_bounced_ids(campaign_directory) == [1, 9]


def test_the_command_prints_the_delivery_rate(campaign_directory, tmp_path):
    (tmp_path / "bounced.csv").write_text("\n".join(map(str, range(1, 180, 4))))
    arguments = [str(campaign_directory), str(tmp_path / "bounced.csv")]
    assert "90.0% delivered" in CliRunner().invoke(import_bounces_command, arguments).stdout
    assert json.loads(CliRunner().invoke(import_bounces_command, [*arguments, "--json"]).stdout)["delivery_rate"] == 0.9


def test_a_bounce_suppresses_only_its_channel(campaign_directory):
    record_bounces(campaign_directory, ["1", "2"])
    settings_file = campaign_directory.parents[1] / "tillwise.toml"
    settings = load_settings(settings_file)
    period = Period(name="May", start=date(2024, 5, 1), end=date(2024, 5, 29))
    with open_unfiltered_ledger(settings) as ledger:
        calendar = build_calendar(settings, settings_file, period, ledger.customers, date(2024, 4, 30))
        suppressions = store.read_frame(calendar.suppressions)
    assert suppressions[["customer", "channel"]].to_numpy().tolist() == [["1", "email"], ["2", "sms"]]


def test_explain_shows_a_bounce_and_forget_erases_it(campaign_directory):
    record_bounces(campaign_directory, ["101", "105"])
    settings_file = campaign_directory.parents[1] / "tillwise.toml"
    project = find_project(settings_file)
    assert [explain_customer(project, card).campaigns[0].bounced for card in ("101", "109")] == [True, False]
    erase_ids(settings_file, "101")
    assert read_bounced_ids(campaign_directory) == [105]
