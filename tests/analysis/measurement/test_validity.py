from datetime import date

import numpy as np
import pytest
from observed import build_observed_campaign

from tillwise.analysis.measurement.spend import HISTORY_COLUMNS
from tillwise.analysis.measurement.validity import find_balance_issue, find_duplicates
from tillwise.config.campaign_settings import GoalSettings
from tillwise.schemas.measurement_notes import BalanceUnchecked, GroupsImbalanced


def build_import(contacted_count, control_count, buyer_period):
    """Return an imported campaign in which every `buyer_period`-th member bought before the start."""
    is_prior_buyer = np.arange(contacted_count + control_count) % buyer_period == 0
    columns = dict.fromkeys(HISTORY_COLUMNS, is_prior_buyer.astype(float))
    launched = build_observed_campaign([1] * contacted_count, [1] * control_count, columns=columns)
    return launched.campaign.model_copy(update={"run_dir": None}), launched.members


@pytest.mark.parametrize(
    ("control_count", "buyer_period", "is_checked"), [(30, 1, True), (29, 1, False), (1000, 4, True), (1000, 5, False)]
)
def test_the_check_needs_enough_prior_buyers_in_each_group_and_overall(control_count, buyer_period, is_checked):
    issue = find_balance_issue(*build_import(1000, control_count, buyer_period))
    assert issue is None if is_checked else isinstance(issue, BalanceUnchecked)


def test_a_launched_campaign_needs_no_earlier_sales():
    launched = build_observed_campaign([1] * 10, [1] * 10)
    assert find_balance_issue(launched.campaign, launched.members) is None


def test_with_a_goal_the_purchases_of_all_products_are_checked():
    campaign, members = build_import(100, 100, buyer_period=100)
    campaign = campaign.model_copy(update={"goal": GoalSettings(brands=["Aozora"])})
    members = members.assign(**{f"shop_{column}": 1.0 for column in HISTORY_COLUMNS})
    assert find_balance_issue(campaign, members) is None
    issue = find_balance_issue(campaign, members.assign(shop_spend_120=1.0 + members.contacted))
    assert issue == GroupsImbalanced(action="contact", covariate="spend", ratio=2)


def test_an_import_duplicates_a_launched_campaign_only_on_overlapping_days():
    launched = build_observed_campaign([1] * 10, [1] * 10, name="launched")
    imported = launched.campaign.model_copy(update={"name": "imported", "run_dir": None})
    later = imported.model_copy(update={"name": "later", "start": date(2024, 1, 29), "end": date(2024, 2, 9)})
    assignments = [(campaign, launched.members) for campaign in (imported, launched.campaign, later)]
    assert find_duplicates(assignments) == {"imported": "launched"}
