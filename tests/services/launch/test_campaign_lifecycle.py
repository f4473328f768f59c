import shutil
from datetime import date

import pandas as pd
import pytest
from click.testing import CliRunner
from launching import read_member_ids
from project_fixtures import read_customer_ids
from running import replace_in_file
from stored_projects import copy_stored_project, erase_ids

from tillwise.cli.explain import explain
from tillwise.config.settings import load_settings
from tillwise.runtime.errors import UserError
from tillwise.runtime.errors.lifecycle_errors import AlreadyDeliveredError, CampaignWithdrawnError
from tillwise.runtime.errors.offers_errors import CouponStockError
from tillwise.services.bounces import record_bounces
from tillwise.services.campaign_lifecycle import (
    list_campaign_statuses,
    record_delivered,
    record_delivery_started,
    record_measurement,
    withdraw_campaign,
)
from tillwise.services.launch import launch_campaign
from tillwise.services.measure import list_track_records, measure_campaigns
from tillwise.services.reschedule import reschedule_campaign
from tillwise.storage.campaign_repository import list_campaigns, read_campaign

JULY_END = date(2003, 7, 31)


@pytest.fixture
def campaign_directory(latest):
    """A campaign from 2003-07-01 to 2003-07-31."""
    return launch_campaign(latest, "summer", end=JULY_END)


def list_states(settings_file):
    return [status.state for status in list_campaign_statuses(load_settings(settings_file))]


def add_coupon(directory, stock):
    """Give one coupon to each member of a campaign."""
    members = pd.read_parquet(directory / "groups.parquet", columns=["customer", "contacted"])
    members.assign(coupon="TEA").to_parquet(directory / "coupons.parquet")
    coupon_use = pd.DataFrame({"coupon": ["TEA"], "stock": stock, "given": members.contacted.sum()})
    coupon_use.to_parquet(directory / "coupon-use.parquet")


def test_withdrawal_releases_the_members_and_keeps_the_record(settings_file, latest, campaign_directory):
    shutil.copytree(campaign_directory, campaign_directory.with_name("summer copy"))
    withdraw_campaign(campaign_directory, actor="manager", reason="Wrong name")
    withdraw_campaign(campaign_directory, actor="director")

    assert list_campaigns(campaign_directory.parent) == []
    assert read_campaign(campaign_directory).trail[-1].actor == "manager"
    second_directory = launch_campaign(latest, "summer 2", end=JULY_END)
    assert read_member_ids(second_directory) == read_member_ids(campaign_directory)
    assert list_states(settings_file) == ["withdrawn", "launched"]


def test_withdrawn_campaign_is_not_delivered_or_rescheduled(campaign_directory):
    withdraw_campaign(campaign_directory, actor="manager")
    with pytest.raises(CampaignWithdrawnError):
        record_delivery_started(campaign_directory, actor="manager", destination="mail-house")
    with pytest.raises(CampaignWithdrawnError):
        reschedule_campaign(campaign_directory, date(2003, 7, 8), actor="manager")


def test_withdrawn_campaign_is_listed_and_explained_but_not_measured(settings_file, campaign_directory):
    withdraw_campaign(campaign_directory, actor="manager")
    customer_id = read_customer_ids(campaign_directory / "mailing.csv")[0]

    [record] = list_track_records(load_settings(settings_file))
    assert (record.state, record.result) == ("withdrawn", None)
    assert "withdrawn and never sent" in CliRunner().invoke(explain, [str(settings_file), customer_id]).output
    with pytest.raises(CampaignWithdrawnError):
        measure_campaigns([campaign_directory])


def test_partly_delivered_campaign_cannot_be_withdrawn(settings_file, campaign_directory):
    record_delivery_started(campaign_directory, actor="manager", destination="mail-house")
    assert list_states(settings_file) == ["partly delivered"]
    with pytest.raises(AlreadyDeliveredError):
        withdraw_campaign(campaign_directory, actor="manager")
    record_delivered(campaign_directory, actor="manager", destination="mail-house")
    assert list_states(settings_file) == ["delivered"]


def test_campaign_with_bounces_cannot_be_withdrawn(campaign_directory):
    record_bounces(campaign_directory, read_customer_ids(campaign_directory / "mailing.csv")[:1])
    with pytest.raises(AlreadyDeliveredError):
        withdraw_campaign(campaign_directory, actor="manager")


def test_customer_who_bounced_since_the_run_is_not_launched(latest, campaign_directory):
    bounced_id, *expected_ids = read_customer_ids(campaign_directory / "mailing.csv")
    record_bounces(campaign_directory, [bounced_id])
    later_directory = launch_campaign(latest, "winter", date(2004, 1, 1))
    assert read_customer_ids(later_directory / "mailing.csv") == expected_ids


def test_rescheduling_keeps_the_groups_and_the_length(settings_file, campaign_directory):
    erase_ids(settings_file, read_customer_ids(campaign_directory / "mailing.csv")[0])
    shutil.copytree(campaign_directory, campaign_directory.with_name("summer copy"))
    original = read_campaign(campaign_directory)
    expected_mailing = (campaign_directory / "mailing.csv").read_bytes()
    campaign = reschedule_campaign(campaign_directory, date(2003, 7, 8), actor="manager")

    assert (campaign.start, campaign.end) == (date(2003, 7, 8), date(2003, 8, 7))
    assert campaign.contacted == original.contacted
    assert campaign.settings == original.settings
    assert campaign.promised == pytest.approx(original.promised)
    assert (campaign_directory / "mailing.csv").read_bytes() == expected_mailing
    assert list_campaigns(campaign_directory.parent) == [(campaign_directory, campaign)]


def test_new_length_gives_the_expected_profit_of_a_launch_of_that_length(latest, campaign_directory):
    expected_profit = read_campaign(launch_campaign(latest, "winter", date(2004, 1, 1))).promised
    campaign = reschedule_campaign(campaign_directory, date(2003, 7, 1), date(2003, 9, 30), actor="manager")
    assert campaign.promised == pytest.approx(expected_profit)


def test_rescheduling_checks_the_calendar_again(settings_file, latest, campaign_directory):
    launch_campaign(latest, "winter", date(2004, 1, 1))
    expected_record = (campaign_directory / "campaign.json").read_bytes()
    with pytest.raises(UserError, match='in the campaign "winter"'):
        reschedule_campaign(campaign_directory, date(2003, 12, 15), actor="manager")
    with pytest.raises(UserError, match="cannot start on 2003-06-30"):
        reschedule_campaign(campaign_directory, date(2003, 6, 30), actor="manager")
    replace_in_file(settings_file, "[campaign]", "[campaign]\ncontact_cap = { contacts = 1, days = 100 }")
    with pytest.raises(UserError, match="contact_cap"):
        reschedule_campaign(campaign_directory, date(2003, 10, 15), actor="manager")
    assert (campaign_directory / "campaign.json").read_bytes() == expected_record


def test_rescheduling_needs_coupon_stock_which_a_withdrawal_releases(latest, campaign_directory):
    other_directory = launch_campaign(latest, "winter", date(2004, 1, 1))
    other_groups = pd.read_parquet(other_directory / "groups.parquet")
    other_groups.assign(customer="other " + other_groups.customer).to_parquet(other_directory / "groups.parquet")
    for directory in (campaign_directory, other_directory):
        add_coupon(directory, stock=other_groups.contacted.sum())

    with pytest.raises(CouponStockError):
        reschedule_campaign(campaign_directory, date(2004, 1, 1), actor="manager")
    withdraw_campaign(other_directory, actor="manager")
    assert reschedule_campaign(campaign_directory, date(2004, 1, 1), actor="manager").start == date(2004, 1, 1)


@pytest.mark.parametrize("format_version", [1, 2])
def test_campaign_of_an_earlier_release_has_the_whole_life_cycle(tmp_path, format_version):
    stored_project = copy_stored_project(format_version, tmp_path / "stored")
    stored_settings_file = stored_project / "tillwise.toml"
    directory = stored_project / "campaigns" / "may"
    original = read_campaign(directory)
    assert original.trail == ()

    for _ in range(2):
        record_measurement(directory, measure_campaigns([directory]), actor="analyst")
    assert list_states(stored_settings_file)[-1] == "measured"
    reschedule_campaign(directory, original.start.replace(day=8), actor="analyst")
    assert list_states(stored_settings_file)[-1] != "measured"
    withdraw_campaign(directory, actor="analyst")

    campaign = read_campaign(directory)
    assert [event.transition for event in campaign.trail] == ["measured", "rescheduled", "withdrawn"]
    assert campaign.contacted == original.contacted
    assert list_states(stored_settings_file)[-1] == "withdrawn"
