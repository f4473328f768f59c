"""What release 0.2.0 stored still opens.

`format2/` is its project for the simulated sample: settings with a global holdout, the launched campaign `may`, the
imported campaign `winter`, their measurements, a later draft without its page, and the erasure of one mailed customer.
Its recorded paths start with `/shop`, so each test also covers a moved project.
"""

import json

import pandas as pd
import pytest
from flow_runner import run_pipeline
from stored_projects import copy_stored_project, erase_ids, find_files_with_id, read_customer_ids

from tillwise.library import run_charts
from tillwise.services.erasure.project import find_project
from tillwise.services.explain import explain_customer
from tillwise.services.launch import launch_campaign
from tillwise.services.measure import measure_campaigns
from tillwise.storage.migrations import migrate_text_marks

DRAFT = "tillwise-out/runs/0002_2027-01-10"
ERASED_ID = "2000000002"


@pytest.fixture
def project_directory(tmp_path):
    return copy_stored_project(2, tmp_path / "shop")


@pytest.mark.parametrize("name", ["may", "winter"])
def test_a_campaign_measures_as_it_did(project_directory, name):
    expected = json.loads((project_directory / f"measured-{name}.json").read_text())
    actual = measure_campaigns([project_directory / "campaigns" / name])
    assert (actual.lift, actual.lift_low) == pytest.approx((expected["lift"], expected["lift_low"]))
    assert actual.plain_lift.model_dump() == pytest.approx(expected["plain_lift"])
    assert (actual.contacted, actual.control) == (expected["contacted"], expected["control"])
    assert expected.keys() <= actual.model_dump().keys()


def test_a_member_id_loses_its_apostrophe_as_in_the_sales():
    stored = pd.DataFrame({"customer": ["'007", "'008", "007", "'t Hart"], "contacted": [False, False, True, True]})
    assert migrate_text_marks(stored).to_numpy().tolist() == [["008", False], ["007", True], ["'t Hart", True]]


def test_a_draft_launches_with_its_customers_and_offers(project_directory):
    campaign_directory = launch_campaign(project_directory / DRAFT, "july")
    targets = pd.read_csv(project_directory / DRAFT / "targets.csv", dtype=str, index_col="customer")
    mailing = pd.read_csv(campaign_directory / "mailing.csv", dtype=str, index_col="customer")
    assert mailing.offer_1.to_dict() == targets.offer_1.to_dict()
    assert json.loads((campaign_directory / "campaign.json").read_bytes())["format_version"] == 3


def test_a_draft_is_charted(project_directory):
    assert len(run_charts(project_directory / DRAFT)) > 5


def test_an_earlier_erasure_still_covers_every_spelling_after_another_is_added(project_directory):
    settings_file = project_directory / "tillwise.toml"
    customer_id = read_customer_ids(project_directory / "campaigns/may/mailing.csv")[0]
    assert "may" in [campaign.name for campaign in explain_customer(find_project(settings_file), customer_id).campaigns]
    erase_ids(settings_file, customer_id)
    assert find_files_with_id(project_directory, customer_id) == ["sales.csv"]
    for erased_id in (customer_id, ERASED_ID, f"00{ERASED_ID}"):
        assert explain_customer(find_project(settings_file), erased_id).erased


@pytest.mark.slow
def test_the_settings_run_learn_from_both_campaigns_and_omit_the_erased_customer(project_directory):
    summary = run_pipeline(project_directory / "tillwise.toml")
    assert summary.run_dir.name.startswith("0003")
    assert set(summary.campaign.learnt_from) == {"may", "winter"}
    assert find_files_with_id(project_directory, ERASED_ID) == ["sales.csv"]
