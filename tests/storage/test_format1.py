"""What release 0.1.0 stored still opens.

`format1/` is its project for the simulated sample: settings, a campaign with its measurement, and a later draft without
its page. Its recorded paths start with `/shop`, so each test also covers a moved project.
"""

import json

import pandas as pd
import pytest
from flow_runner import run_pipeline
from sales_files import write_files
from stored_projects import copy_stored_project, erase_ids, find_files_with_id, read_customer_ids

from tillwise.library import run_charts
from tillwise.services.erasure.project import find_project
from tillwise.services.explain import explain_customer
from tillwise.services.launch import launch_campaign
from tillwise.services.measure import measure_campaigns
from tillwise.storage.campaign_repository import read_campaign, read_groups

DRAFT = "tillwise-out/runs/0002_2027-01-02"


@pytest.fixture
def project_directory(tmp_path):
    return copy_stored_project(1, tmp_path / "shop")


def test_a_campaign_measures_as_it_did(project_directory):
    expected = json.loads((project_directory / "measured.json").read_text())
    actual = measure_campaigns([project_directory / "campaigns/may"])
    assert actual.plain_lift.model_dump() == pytest.approx(expected["plain_lift"])
    assert (actual.contacted, actual.control) == (expected["contacted"], expected["control"])
    assert actual.cost == expected["cost"]
    assert expected.keys() <= actual.model_dump().keys()


def test_a_draft_launches_with_its_customers_and_offers(project_directory):
    campaign_directory = launch_campaign(project_directory / DRAFT, "july")
    targets = pd.read_csv(project_directory / DRAFT / "targets.csv", dtype=str, index_col="customer")
    mailing = pd.read_csv(campaign_directory / "mailing.csv", dtype=str, index_col="customer")
    assert campaign_directory.parent == project_directory / "campaigns"
    assert mailing.offer_1.to_dict() == targets.offer_1.to_dict()


def test_a_draft_is_charted(project_directory):
    assert len(run_charts(project_directory / DRAFT)) > 5


def test_a_customer_is_explained_and_erased_from_the_directories_and_the_cache(project_directory):
    settings_file = project_directory / "tillwise.toml"
    campaign_directory = project_directory / "campaigns/may"
    mailed_ids = read_customer_ids(campaign_directory / "mailing.csv")
    (project_directory / "sales.csv").unlink()
    leftovers = {
        f"tillwise-out/cache/files/{'a' * 64}": mailed_ids[0],
        f"tillwise-out/cache/records/{'b' * 40}": "{}",
        "campaigns/.draft/mailing.csv": mailed_ids[0],
    }
    write_files(project_directory, leftovers)
    [membership] = explain_customer(find_project(settings_file), mailed_ids[0]).campaigns
    assert (membership.action, membership.reason[:17]) == ("contact", "Expected to spend")

    request = erase_ids(settings_file, mailed_ids[0])
    assert request.unsearched_sources == [str(project_directory / "sales.csv")]
    assert find_files_with_id(project_directory, mailed_ids[0]) == []
    assert read_groups(campaign_directory, read_campaign(campaign_directory)).contacted.sum() == len(mailed_ids) - 1


@pytest.mark.slow
def test_the_settings_run_and_learn_from_the_campaign(project_directory):
    summary = run_pipeline(project_directory / "tillwise.toml")
    assert summary.run_dir.name.startswith("0003")
    assert summary.campaign.learnt_from == ("may",)
