import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq
from simulated_gains import draw_list, select_list, simulate_gains

from tillwise.analysis.campaign import shadow_prices
from tillwise.analysis.campaign.gains import Gains, get_consent_mask
from tillwise.analysis.campaign.member_list import Ranking
from tillwise.analysis.campaign.propensity_rule import compute_propensities

OPTIONAL_CAPS = st.none() | st.integers(0, 80)
ACTION_NAMES = ("letter", "gift")
PROPENSITY_COLUMNS = ["propensity_letter", "propensity_gift"]


def sum_contacts(members, column):
    return members[column][members.contacted].sum()


@given(
    costs=st.tuples(st.sampled_from([0, 0.1, 1]), st.sampled_from([0, 3])),
    caps=st.tuples(OPTIONAL_CAPS, OPTIONAL_CAPS),
    budget=st.none() | st.integers(0, 3000).map(lambda tenths: tenths / 10),
    max_contacts=st.none() | st.integers(0, 150),
    control_share=st.sampled_from(["auto", 0, 0.1, 0.5]),
    explore_share=st.sampled_from(["auto", 0, 0.05, 0.5]),
    experiment_actions=st.sampled_from([(), ACTION_NAMES]),
)
def test_every_limit_holds_and_nobody_gets_two_actions(costs, caps, **settings):
    members = select_list(simulate_gains(400, costs=costs, caps=caps), **settings)
    contacts = members[members.contacted]
    assert members.customer.is_unique
    assert members.allowed.all()
    assert settings["budget"] is None or contacts.cost.sum() <= settings["budget"] + 1e-9
    assert settings["max_contacts"] is None or len(contacts) <= settings["max_contacts"]
    for name, cap in zip(ACTION_NAMES, caps, strict=True):
        assert cap is None or (contacts.action == name).sum() <= cap
    if settings["control_share"] == 0:
        assert members.contacted.all()
    if 0 in (settings["control_share"], settings["explore_share"]):
        assert not members.explore.any()
    if settings["experiment_actions"]:
        assert members.propensity_letter.equals(members.propensity_gift)


def test_the_recorded_propensities_are_the_frequencies_under_binding_limits():
    members = select_list(simulate_gains(30_000, caps=(None, 1500)), budget=9000)
    for name in ACTION_NAMES:
        propensities = members[f"propensity_{name}"]
        is_drawn = members.contacted & (members.action == name)
        bands = pd.cut(propensities, [-1, 0, 0.2, 0.5, 0.8, 1])
        assert is_drawn.groupby(bands).mean().tolist() == pytest.approx(propensities.groupby(bands).mean(), abs=0.04)
        assert members.chance[is_drawn].equals(propensities[is_drawn])
    control = members[~members.contacted]
    assert control.chance.tolist() == pytest.approx(1 - control[PROPENSITY_COLUMNS].sum(axis=1))


def test_customers_near_break_even_are_randomised_most():
    members = select_list(simulate_gains(costs=(1,)))
    assert members.propensity_letter[members.gain.abs() < 0.02].to_numpy() == pytest.approx(0.5, abs=0.05)
    assert members.propensity_letter[members.gain > 5].min() > 0.9
    assert members.explore.equals(members.gain <= 0)


@pytest.mark.parametrize("max_search_row_count", [300, 4000])
def test_a_budget_acts_as_the_shadow_price_that_spends_it(monkeypatch, max_search_row_count):
    monkeypatch.setattr(shadow_prices, "MAX_SEARCH_ROW_COUNT", max_search_row_count)
    gains = simulate_gains(3000)
    net_gains = np.where(gains.allowed, gains.net, np.nan)

    def apply_price(price):
        return compute_propensities(net_gains - price * gains.action_costs, gains.information_values)

    price = brentq(lambda price: apply_price(price).sum(axis=0) @ gains.action_costs - 500, 0, 100, xtol=1e-4)
    members = select_list(gains, budget=500)
    assert sum_contacts(members, "cost") == pytest.approx(500, rel=0.02)
    assert sum_contacts(members, "gain") == pytest.approx(np.nansum(apply_price(price) * net_gains), rel=0.05)


def test_several_binding_limits_are_all_used():
    contacts = select_list(simulate_gains(3000, caps=(None, 100)), budget=800).query("contacted")
    assert contacts.action.value_counts().to_dict() == pytest.approx({"gift": 100, "letter": 500}, rel=0.03)


@pytest.mark.parametrize("control_share", ["auto", 0.2])
@pytest.mark.parametrize("explore_share", ["auto", 0.05])
def test_limits_with_slack_change_nothing(control_share, explore_share):
    gains = simulate_gains(500)
    shares = {"control_share": control_share, "explore_share": explore_share}
    unlimited = select_list(gains, **shares)
    for budget in (sum_contacts(unlimited, "cost") + 4, 1e6):
        limited = draw_list(gains, budget=budget, max_contacts=500, **shares)
        assert limited.limit is None
        assert limited.members.equals(unlimited[limited.members.columns])


@pytest.mark.parametrize("explore_share", ["auto", 0, 0.1])
def test_a_numeric_control_share_is_held_out_of_each_action(explore_share):
    targets = select_list(simulate_gains(), control_share=0.25, explore_share=explore_share).query("not explore")
    assert (targets.gain > 0).all()
    for _, action_targets in targets.groupby("action"):
        assert action_targets.contacted.sum() == pytest.approx(0.75 * len(action_targets), abs=1)


def test_a_numeric_explore_share_is_spent_on_pairs_that_would_not_be_selected():
    gains = simulate_gains()
    baseline = select_list(gains, control_share=0.1, explore_share=0)
    exploration = select_list(gains, control_share=0.1, explore_share=0.1).query("explore")
    assert sum_contacts(exploration, "cost") == pytest.approx(0.1 * sum_contacts(baseline, "cost"), rel=0.05)
    assert exploration.merge(baseline, on=["customer", "action"]).empty
    assert exploration.groupby("action").contacted.mean().tolist() == pytest.approx([0.5, 0.5], abs=0.05)


@pytest.mark.parametrize("control_share", ["auto", 0.1])
def test_a_binding_budget_is_split_by_a_numeric_explore_share(control_share):
    members = select_list(simulate_gains(), budget=400, control_share=control_share, explore_share=0.05)
    assert members.query("contacted").groupby("explore").cost.sum().tolist() == pytest.approx([380, 20], abs=7)


@pytest.mark.parametrize("explore_share", ["auto", 0.05])
def test_exploration_continues_when_the_estimated_effect_is_zero(explore_share):
    members = select_list(simulate_gains(effect_scale=0), explore_share=explore_share)
    assert members.explore.all()
    assert members.contacted.sum() > 10


def test_a_requested_policy_contacts_nobody_below_its_threshold():
    gains = simulate_gains(costs=(1,))
    scores = np.linspace(0, 1, 2000)
    members = select_list(gains, ranking=Ranking(scores, 0.5), policy="lrm")
    assert set(members.row) == set(np.flatnonzero((scores >= 0.5) & gains.eligible))
    assert members.contacted.mean() == pytest.approx(0.9, abs=0.002)


def test_a_split_test_takes_those_who_would_get_either_action_and_balances_them():
    gains = simulate_gains()
    members = select_list(gains, experiment_actions=ACTION_NAMES, control_share=0)
    assert set(members.row) == set(np.flatnonzero(gains.allowed.all(axis=1) & (gains.net > 0).any(axis=1)))
    assert members.action.value_counts().tolist() == pytest.approx([len(members) / 2] * 2, abs=0.5)
    median_spend = pd.Series(gains.spend[members.row]).groupby(members.action).median()
    assert median_spend.gift == pytest.approx(median_spend.letter, rel=0.03)


def test_the_cost_of_learning_is_the_profit_of_the_held_out():
    gains = simulate_gains(costs=(1,))
    full_profit = gains.net[gains.allowed].clip(min=0).sum()
    assert draw_list(gains, control_share=0.2, explore_share=0).learning.cost == pytest.approx(0.2 * full_profit)
    assert draw_list(gains, control_share=0).learning is None


def test_the_draw_depends_on_the_key_and_not_on_the_order_of_the_customers():
    gains = simulate_gains(300)
    reversed_gains = Gains(gains.table[::-1], gains.actions)
    columns = ["customer", "action", "contacted"]
    assert select_list(gains, budget=60)[columns].equals(select_list(reversed_gains, budget=60)[columns])
    assert not select_list(gains)[columns].equals(select_list(gains, 1)[columns])


def test_a_single_profitable_customer_is_always_contacted():
    gains = simulate_gains(1, costs=(0.01,))
    assert select_list(gains, control_share=0.9).chance.tolist() == [1]


def test_a_channel_without_a_consent_column_needs_consent_to_all_others():
    customers = pd.DataFrame({"consent_email": [True, True, False], "consent_post": [True, False, True]})
    assert get_consent_mask(customers, "post").tolist() == [True, False, True]
    assert get_consent_mask(customers, "main").tolist() == [True, False, False]
    assert get_consent_mask(customers[[]], "main").all()
