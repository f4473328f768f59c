from datetime import date

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from trials import TrialShop

from tillwise.analysis.uplift.carryover import CARRYOVER_STD_PRIOR, add_later_contacts, shrink_carryover
from tillwise.analysis.uplift.effect_scoring import estimate_list_effect
from tillwise.schemas.uplift_records import PastCampaign


def estimate_uplift(model, customers):
    """Return the mean, low and high of the net effect on all customers, as shares of their spend."""
    effect = estimate_list_effect(model, customers, np.zeros(len(customers), int))
    return np.array([effect.mean, effect.low, effect.high]) / customers.spend_bad.sum()


def test_spend_that_was_pulled_forward_is_no_gain():
    shop = TrialShop().add_campaign(240, pull_forward_share=0.6)
    model, customers = shop.fit_model()
    mean, low, _ = estimate_uplift(model, customers)
    assert abs(mean) < 0.07
    assert low <= 0

    moved_spend = 0.6 * 14 / 30 * (shop.visit_rate * shop.ticket).mean()
    effect = model.campaign_effects["campaign 1"]["letter"]
    assert effect.carryover == pytest.approx(-moved_spend, rel=0.25)
    assert 0 < effect.carryover_std < 0.2 * moved_spend
    assert abs(effect.net_effect) < 3 * effect.net_effect_std


def test_earlier_carryover_applies_to_a_campaign_whose_follow_up_is_incomplete():
    shop = TrialShop().add_campaign(180, pull_forward_share=0.6).add_campaign(255, pull_forward_share=0.6)
    examples, _ = shop.compute_features()
    assert examples.follow_up_spend.isna().groupby(examples.campaign).mean().tolist() == [0, 1]
    model, _ = shop.fit_model()
    first, second = (effects["letter"].carryover for effects in model.campaign_effects.values())
    assert second == pytest.approx(first, rel=0.15)
    assert second < -5


def test_a_next_campaign_that_contacts_the_former_controls_is_not_read_as_a_dip():
    shop = TrialShop()
    shop.add_campaign(240, extra_visits=0.4 * shop.visit_rate)
    was_control = shop.members[0].action.isna().to_numpy()
    shop.add_campaign(270, extra_visits=0.4 * shop.visit_rate, is_member=was_control, propensity=0.9)
    model, _ = shop.fit_model()
    effect = model.campaign_effects["campaign 1"]["letter"]
    extra_spend = 0.4 * (shop.visit_rate * shop.ticket).mean()
    assert abs(effect.carryover) < 0.1 * extra_spend
    assert effect.net_effect == pytest.approx(extra_spend, rel=0.2)


def test_later_contacts_count_their_days_within_the_follow_up_window():
    campaigns = [
        PastCampaign(name="first", start=date(2024, 1, 1), end=date(2024, 1, 31)),  # its window ends on 28 February
        PastCampaign(name="week", start=date(2024, 2, 1), end=date(2024, 2, 7)),
        PastCampaign(name="long", start=date(2024, 2, 19), end=date(2024, 6, 30)),
    ]
    rows = [(0, 0, "a"), (0, 1, None), (0, 2, "a"), (1, 0, "a"), (1, 1, "a"), (1, 2, None), (2, 0, "b")]
    members = add_later_contacts(pd.DataFrame(rows, columns=["campaign", "customer", "action"]), campaigns)
    assert members.later_days.tolist() == [7 + 10, 7, 0, 17, 0, 0, 0]
    assert members.later_action.fillna("").tolist() == ["b", "a", "", "b", "", "", ""]


@pytest.mark.parametrize(("estimate", "std"), [(-250, 60), (-40, 30), (10, 5), (0, np.inf)])
def test_a_shrunk_carryover_matches_numerical_integration(estimate, std):
    values = np.arange(-1500.0, 1501)
    prior = sum(
        probability * (stats.norm.pdf(values, 0, 1000 * share) if share else values == 0)
        for share, probability in CARRYOVER_STD_PRIOR.items()
    )
    posterior = prior * np.exp(-(((estimate - values) / std) ** 2) / 2)
    mean = np.average(values, weights=posterior)
    expected = (mean, np.sqrt(np.average((values - mean) ** 2, weights=posterior)))
    assert shrink_carryover(estimate, std**2, baseline_spend=1000) == pytest.approx(expected, abs=0.01)
