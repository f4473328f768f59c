import json
import shutil
from datetime import date

import pandas as pd
import pytest

from tillwise.analysis.campaign.members import build_members_from_labels
from tillwise.config.campaign_settings import Action
from tillwise.config.settings import Settings
from tillwise.config.version import FORMAT_VERSION
from tillwise.schemas.campaign_records import Campaign, CampaignState
from tillwise.storage.campaign_repository import add_campaign, list_campaigns, read_campaign

TRANSACTIONS = {"path": "sales.csv", "columns": {"customer": "card", "date": "day", "amount": "amount"}}
START = date(2024, 3, 1)
END = date(2024, 3, 31)


def store_campaign(campaigns_directory, name, control_ids=range(20), channel="post"):
    """Store a campaign of the customers 0 to 99."""
    labels = ["control" if number in control_ids else "card" for number in range(100)]
    members = build_members_from_labels(pd.Series(labels, pd.Index(range(100), dtype="str", name="customer")), "Listed")
    action = Action(uplift_bad=0, uplift_good=0, cost_per_contact=1, channel=channel)
    campaign = Campaign.from_members(
        members, actions={"card": action, "unused": action}, name=name, start=START, end=END, margin=1, sales_until=END
    )
    settings = Settings(transactions=TRANSACTIONS, campaigns=campaigns_directory)
    return add_campaign(settings, campaign, members, lambda _: None)


def list_names(campaigns_directory):
    return [campaign.name for _, campaign in list_campaigns(campaigns_directory)]


def test_record_has_the_current_format_the_group_sizes_and_the_assigned_actions(tmp_path):
    campaign = read_campaign(store_campaign(tmp_path, "spring"))
    assert campaign.format_version == FORMAT_VERSION
    assert campaign.contacted == 80
    assert campaign.control == 20
    assert list(campaign.actions) == ["card"]


@pytest.mark.parametrize(
    ("last_sale", "expected"),
    [
        (None, CampaignState.PLANNED),
        (date(2024, 2, 29), CampaignState.PLANNED),
        (START, CampaignState.RUNNING),
        (date(2024, 3, 30), CampaignState.RUNNING),
        (END, CampaignState.FINISHED),
    ],
)
def test_state_follows_the_last_sale(tmp_path, last_sale, expected):
    assert read_campaign(store_campaign(tmp_path, "spring")).get_state(last_sale) == expected


def test_copied_directory_is_listed_once_under_the_original_name(tmp_path):
    directory = store_campaign(tmp_path, "spring")
    shutil.copytree(directory, tmp_path / "Copy of spring")
    shutil.copytree(directory, tmp_path / "spring (2)")
    assert list_names(tmp_path) == ["spring"]

    shutil.rmtree(directory)
    assert list_names(tmp_path) == ["Copy of spring"]


def test_campaigns_on_the_same_days_with_other_groups_or_channels_are_not_copies(tmp_path):
    store_campaign(tmp_path, "first")
    store_campaign(tmp_path, "other controls", control_ids=range(80, 100))
    store_campaign(tmp_path, "other channel", channel="email")
    assert list_names(tmp_path) == ["first", "other channel", "other controls"]


def test_channel_that_was_stored_in_another_letter_case_is_normalised(tmp_path):
    path = store_campaign(tmp_path, "spring") / "campaign.json"
    record = json.loads(path.read_text())
    record["actions"]["card"]["channel"] = "Email"
    path.write_text(json.dumps(record))
    assert read_campaign(path.parent).actions["card"].channel == "email"
