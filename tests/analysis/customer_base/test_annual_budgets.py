"""Tests the annual budgets against sums of known gains."""

import numpy as np
import pandas as pd
import pytest

from tillwise.analysis.customer_base import annual_budgets
from tillwise.analysis.customer_base.annual_budgets import TypicalCampaign, build_budget_table, count_annual_campaigns
from tillwise.config.campaign_settings import CampaignSettings
from tillwise.library import UserError, estimate_annual_budgets

TERMS = {"uplift_bad": 0, "uplift_good": 0.1, "cost_per_contact": 2, "margin": 0.3}


def build_table(gains, max_contacts=None, current_budget=None):
    gains = np.array(gains, float)[:, None]
    campaign = TypicalCampaign(gains, np.full(gains.shape, 2.0), [None], max_contacts)
    return build_budget_table(campaign, 4, current_budget, lambda rows, actions: (0.5, 2))


def test_each_budget_buys_the_best_contacts_in_every_campaign():
    table = build_table([*range(-9, 11), np.nan], current_budget=6).set_index("budget")
    assert table.index.tolist() == [8, 20, 24, 40, 60, 80]
    assert table.profit.tolist() == [40, 76, 108, 160, 196, 220]
    assert table.loc[8, ["contacts", "cost", "profit_low", "profit_high"]].tolist() == [4, 8, 16, 88]


def test_a_sample_represents_all_customers_and_keeps_the_contact_limit(monkeypatch):
    monkeypatch.setattr(annual_budgets, "MAX_SAMPLE_SIZE", 100)
    largest = build_table(np.arange(1, 1001), max_contacts=500).iloc[-1]
    assert largest.contacts == 2000
    assert largest.profit == pytest.approx(4 * sum(range(501, 1001)), rel=0.01)


def test_no_budget_is_proposed_if_no_contact_is_profitable():
    assert build_table([-1, np.nan], current_budget=6).empty


@pytest.mark.parametrize(
    ("settings", "expected"), [({}, 12), ({"rest_days": 30}, 6), ({"contact_cap": {"contacts": 2, "days": 365}}, 2)]
)
def test_rest_days_and_the_contact_cap_limit_the_campaigns_in_a_year(settings, expected):
    assert round(count_annual_campaigns(CampaignSettings(**TERMS, **settings), 30)) == expected


def test_the_library_estimates_budgets_from_a_frame_of_gains():
    gains = pd.DataFrame({"letter": [3.0] * 50 + [-1.0] * 50})
    largest = estimate_annual_budgets(gains, costs=2, campaigns_per_year=4, effect_bounds=(0.5, 1.5)).iloc[-1]
    assert largest[["budget", "contacts", "profit", "profit_low", "profit_high"]].tolist() == [400, 200, 600, 100, 1100]
    with pytest.raises(UserError, match="effect_bounds"):
        estimate_annual_budgets(gains, costs=2, campaigns_per_year=4, effect_bounds=(20, 30))
