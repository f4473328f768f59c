"""Tests which imported campaigns get a verdict, enter the track record and train the model."""

import json
import re
import shutil
from datetime import date

import pandas as pd
import pytest
from click.testing import CliRunner
from observed import draw_groups, select_top_half, simulate_weekly_sales

from tillwise.cli.campaigns import campaigns as campaigns_command
from tillwise.cli.import_campaign import import_campaign as import_command
from tillwise.cli.measure import measure as measure_command
from tillwise.config.settings import load_settings
from tillwise.report.messages import render_note
from tillwise.runtime.errors import UserError
from tillwise.schemas.uplift_records import UpliftModel
from tillwise.services import import_campaign as import_service
from tillwise.services.campaign_evidence import collect_evidence, measure_stored_campaigns
from tillwise.services.measure import list_track_records, measure_campaigns, open_unfiltered_ledger
from tillwise.storage import store

SALES = simulate_weekly_sales()
JANUARY = (date(2024, 1, 1), date(2024, 1, 28))
MARCH = (date(2024, 3, 1), date(2024, 3, 28))
NO_VERDICT = "no verdict: not shown to be random"
SETTINGS = """
transactions = {{ path = "sales.csv", columns = {{ customer = "customer", date = "date", amount = "amount" }} }}
periods = {{ length = "4 weeks" }}
campaign = {{ uplift_bad = 0.05, uplift_good = 0.05, cost_per_contact = 1, margin = 0.3 }}
actions = {{ {actions} }}
"""


@pytest.fixture
def settings_file(tmp_path):
    SALES.to_csv(tmp_path / "sales.csv", index=False)
    settings_file = tmp_path / "tillwise.toml"
    write_settings(settings_file, "contact = {}")
    return settings_file


def write_settings(settings_file, actions):
    settings_file.write_text(SETTINGS.format(actions=actions))


def write_sales(settings_file, first_day):
    SALES[SALES.date >= first_day].to_csv(settings_file.with_name("sales.csv"), index=False)


def import_groups(settings_file, groups, name, dates=MARCH):
    groups_file = settings_file.with_name("groups.csv")
    groups.to_csv(groups_file, index=False)
    return import_service.import_campaign(settings_file, groups_file, name, *dates).directory


def downgrade_record(directory):
    """Write `campaign.json` as 0.2.0 did where it found no imbalance."""
    record = json.loads((directory / "campaign.json").read_text())
    del record["balance_checked"]
    (directory / "campaign.json").write_text(json.dumps(record | {"format_version": 2, "not_random": None}))


def get_run_evidence(settings_file):
    """Return the campaigns that a run trains on, its reasons to exclude the others, and those with a result."""
    settings = load_settings(settings_file)
    with open_unfiltered_ledger(settings) as ledger:
        evidence = collect_evidence(settings, ledger, cutoff=date(2024, 5, 1))
        track_record = measure_stored_campaigns(
            evidence.recent_campaigns, ledger, UpliftModel(assumed={}), evidence.actions
        )
    training_names = [campaign.name for campaign in evidence.campaigns]
    reasons = {name: render_note(reason) for name, reason in evidence.exclusions.items()}
    return training_names, reasons, [record.name for record in track_record if record.result]


def invoke(command, *arguments):
    result = CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_a_randomized_import_gets_a_verdict_and_trains_the_model(settings_file):
    directory = import_groups(settings_file, draw_groups(), "fair")
    assert measure_campaigns([directory]).verdict == "did not pay"
    assert get_run_evidence(settings_file) == (["fair"], {}, ["fair"])


def test_the_next_list_is_forecast_only_if_the_model_selects_it(settings_file):
    directory = import_groups(settings_file, draw_groups(), "fair")
    assert measure_campaigns([directory]).retained_share is not None
    settings_file.write_text(settings_file.read_text().replace("margin = 0.3", 'margin = 0.3, policy = "everybody"'))
    summary = measure_campaigns([directory])
    assert summary.retained_share is None
    assert summary.carryover is not None


def test_spend_that_was_pulled_forward_from_after_period_iv_is_no_profit(settings_file):
    settings_file.write_text(settings_file.read_text().replace('"4 weeks"', '"4 weeks", start = 2024-01-01'))
    groups = draw_groups()
    is_contact = SALES.customer.isin(groups.customer[groups.group == "contact"])
    factors = 0.4 * SALES.date.between("2024-03-01", "2024-03-28") - 0.4 * SALES.date.between(
        "2024-03-29", "2024-04-25"
    )
    sales = SALES.assign(amount=(SALES.amount * (1 + is_contact * factors)).round(2))
    sales.to_csv(settings_file.with_name("sales.csv"), index=False)
    summary = measure_campaigns([import_groups(settings_file, groups, "fair")])
    assert summary.carryover.value == pytest.approx(-summary.lift, rel=0.05)
    assert (summary.provisional, summary.decision) == (False, "change")
    assert any("no sales after Period IV" in render_note(note) for note in summary.notes)


def test_a_gap_in_the_following_days_is_named_as_the_cause_of_a_provisional_result(settings_file):
    SALES[~SALES.date.between("2024-04-08", "2024-04-14")].to_csv(settings_file.with_name("sales.csv"), index=False)
    summary = measure_campaigns([import_groups(settings_file, draw_groups(), "fair")])
    assert summary.provisional
    assert any(render_note(note).startswith("fair stays provisional") for note in summary.notes)


@pytest.mark.parametrize("is_from_0_2_0", [False, True])
@pytest.mark.parametrize(
    ("dates", "cause"), [(JANUARY, "too few to check"), (MARCH, "not drawn at random")], ids=["unchecked", "flagged"]
)
def test_selected_groups_get_no_verdict_in_any_output(settings_file, dates, cause, is_from_0_2_0):
    groups_file = settings_file.with_name("groups.csv")
    select_top_half(SALES).to_csv(groups_file, index=False)
    options = ("--name", "picked", "--start", dates[0], "--end", dates[1])
    assert cause in invoke(import_command, settings_file, groups_file, *options)
    directory = settings_file.parent / "campaigns/picked"
    if is_from_0_2_0:
        downgrade_record(directory)

    summary = json.loads(invoke(measure_command, directory, "--json"))
    assert summary["plain_lift"]["low"] > 0
    assert (summary["verdict"], summary["campaigns"][0]["verdict"]) == (NO_VERDICT, NO_VERDICT)
    assert (summary["decision"], summary["random"]) == ("test with more held out", False)
    page = (settings_file.parent / "tillwise-out/measurements/picked.html").read_text(encoding="utf-8")
    page_text = page.partition("<main>")[2].partition("<footer>")[0]
    for output in (invoke(measure_command, directory), invoke(campaigns_command, settings_file), page_text):
        assert "no verdict" in output
        assert cause in output
        assert not re.search("(?i)paid|repeat", output)
    [record] = json.loads(invoke(campaigns_command, settings_file, "--json"))
    assert (record["result"], record["random"]) == (None, False)
    assert cause in record["remark"]
    training_names, reasons, measured_names = get_run_evidence(settings_file)
    assert (training_names, measured_names) == ([], [])
    assert cause in reasons["picked"]


def test_one_unchecked_campaign_leaves_a_pool_without_a_verdict(settings_file):
    unchecked = import_groups(settings_file, select_top_half(SALES), "picked", JANUARY)
    summary = measure_campaigns([unchecked, import_groups(settings_file, draw_groups(), "fair")])
    assert [summary.verdict, *(result.verdict for result in summary.campaigns)] == [NO_VERDICT] * 2 + ["did not pay"]


def test_an_unchecked_campaign_is_checked_once_earlier_sales_arrive(settings_file):
    write_sales(settings_file, "2024-03-01")
    import_groups(settings_file, draw_groups(), "fair")
    assert get_run_evidence(settings_file)[0] == []
    write_sales(settings_file, "2024-01-01")
    assert get_run_evidence(settings_file) == (["fair"], {}, ["fair"])


def test_a_conclusive_check_outlasts_the_sales_that_it_used(settings_file):
    directory = import_groups(settings_file, draw_groups(), "fair")
    write_sales(settings_file, "2024-03-01")
    assert measure_campaigns([directory]).random


@pytest.mark.parametrize("row_count", [600, 300])
def test_the_same_groups_cannot_be_imported_again_under_another_action(settings_file, row_count):
    import_groups(settings_file, draw_groups(), "first")
    write_settings(settings_file, "letter = {}")
    with pytest.raises(UserError, match='"first" has the same groups'):
        import_groups(settings_file, draw_groups(["letter", "control"]).head(row_count), "second")
    assert not (settings_file.parent / "campaigns/second").exists()


def test_distinct_tests_on_the_same_days_all_count(settings_file):
    write_settings(settings_file, "letter = {}, email = {}")
    groups = draw_groups(["letter", "email", "control"])
    import_groups(settings_file, groups[groups.group != "email"], "letter")
    import_groups(settings_file, groups[groups.group != "letter"], "shared control")
    import_groups(settings_file, draw_groups(["email", "control"], seed=2), "another draw")
    assert get_run_evidence(settings_file)[0] == ["another draw", "letter", "shared control"]


def test_a_duplicate_that_is_already_stored_counts_once(settings_file, monkeypatch):
    first = import_groups(settings_file, draw_groups(), "first")
    write_settings(settings_file, 'letter = { formerly = ["contact"], channel = "post" }')
    monkeypatch.setattr(import_service, "is_duplicate", lambda *_: False)
    second = import_groups(settings_file, draw_groups(["letter", "control"]), "second", (date(2024, 3, 2), MARCH[1]))
    training_names, reasons, measured_names = get_run_evidence(settings_file)
    assert training_names == measured_names == ["first"]
    assert 'the same days as "first"' in reasons["second"]
    assert [record.name for record in list_track_records(load_settings(settings_file)) if record.result] == ["first"]
    with pytest.raises(UserError, match="count those sales twice"):
        measure_campaigns([first, second])


def test_a_copied_directory_counts_once(settings_file):
    directory = import_groups(settings_file, draw_groups(), "fair")
    shutil.copytree(directory, directory.with_name("fair (copy)"))
    training_names, _, measured_names = get_run_evidence(settings_file)
    assert training_names == measured_names == ["fair"]


def test_an_action_matches_its_earlier_campaigns_in_any_letter_case(settings_file):
    write_settings(settings_file, "Email = {}")
    groups = draw_groups(["EMAIL", "Holdout"])
    import_groups(settings_file, groups, "fair")
    write_settings(settings_file, "email = {}")
    settings = load_settings(settings_file)
    with open_unfiltered_ledger(settings) as ledger:
        rows = store.read_frame(collect_evidence(settings, ledger, cutoff=date(2024, 5, 1)).members)
    assert rows.action.value_counts().to_dict() == {"email": (groups.group == "EMAIL").sum()}


def test_a_blank_group_in_the_file_is_rejected_with_its_line(settings_file):
    groups = pd.DataFrame({"customer": [1, 2, 3], "group": ["contact", "", "control"]})
    with pytest.raises(UserError, match='line 3, column "group" is empty'):
        import_groups(settings_file, groups, "blank")
