import numpy as np
import pandas as pd
import pytest
from simulated_gains import build_settings, select_list, simulate_gains

from tillwise.analysis.campaign import linear_programme
from tillwise.analysis.campaign.allocation import allocate_actions
from tillwise.analysis.campaign.gains import Gains
from tillwise.analysis.campaign.limits import build_limits
from tillwise.analysis.campaign.list_statistics import compute_top_spenders_profit
from tillwise.analysis.campaign.member_list import build_design_options, build_problem
from tillwise.analysis.campaign.what_if import build_scenario_table, select_budget
from tillwise.runtime.errors.campaign_errors import SolverError


def build_scenarios(gains, **overrides):
    settings = build_settings(**overrides)
    return build_scenario_table(
        build_problem(gains, np.flatnonzero(gains.eligible)),
        build_limits(gains.actions, settings),
        build_design_options(gains, settings, ()),
        list(gains.actions),
    )


def scale_terms(gains, uplift_factor, cost_factor):
    """Return the gains of a run with a margin and with costs that are multiplied by the factors."""
    actions = {
        name: action.model_copy(update={"cost_per_contact": cost_factor * action.cost})
        for name, action in gains.actions.items()
    }
    return Gains(gains.table.assign(margin=uplift_factor * gains.margins), actions)


@pytest.mark.parametrize("shares", [{}, {"control_share": 0.2}, {"control_share": 0.1, "explore_share": 0.05}], ids=str)
def test_the_scenarios_are_those_of_full_reruns(shares):
    gains = simulate_gains(8000, caps=(None, 500))
    scenarios = build_scenarios(gains, budget=1500, **shares)
    budgets = scenarios.budget.dropna().unique()
    assert budgets.min() < 1500 / 5
    for budget, uplift_factor, cost_factor in [
        (budgets[2], 1, 1),
        (budgets[-6], 1, 1),
        (None, 1, 1),
        (1500, 2, 0.75),
        (1500, 0.5, 1.5),
        (budgets[-3], 1.5, 2),
    ]:
        rows = select_budget(scenarios, budget).set_index(["uplift_factor", "cost_factor"])
        scenario = rows.loc[uplift_factor, cost_factor]
        rerun = select_list(scale_terms(gains, uplift_factor, cost_factor), budget=budget, **shares).query("contacted")
        assert [scenario.cost, scenario.contacts] == pytest.approx([rerun.cost.sum(), len(rerun)], rel=0.08)
        assert scenario.profit == pytest.approx(rerun.gain.sum(), rel=0.08)
    assert not (scenarios.cost > scenarios.budget + 1e-9).any()
    assert scenarios.contacts_gift.max() <= 500


def test_a_list_without_a_profitable_customer_is_a_test():
    scenarios = select_budget(build_scenarios(simulate_gains(300, effect_scale=0)), None)
    scenario = scenarios.query("uplift_factor == 1 and cost_factor == 1").iloc[0]
    assert scenario.is_test
    assert scenario.profit == pytest.approx(-scenario.cost)


@pytest.mark.parametrize("budget", [None, 0, 100])
def test_every_scenario_is_empty_if_everybody_is_suppressed(budget):
    gains = simulate_gains(30)
    gains = Gains(gains.table.assign(allowed_letter=False, allowed_gift=False), gains.actions)
    assert not build_scenarios(gains, budget=budget)[["contacts", "cost", "profit"]].to_numpy().any()


def test_a_weighted_row_is_allocated_like_that_many_customers():
    generator = np.random.default_rng(0)
    gains = generator.lognormal(0, 1, (300, 3))
    weights = generator.integers(1, 4, 300)
    limits = {"costs": [1, 2, 4], "budget": 500, "caps": [90, None, None]}
    weighted = allocate_actions(gains, weights=weights, **limits).repeat(weights)
    gains = gains.repeat(weights, axis=0)
    totals = [
        gains[actions >= 0, actions[actions >= 0]].sum() for actions in (weighted, allocate_actions(gains, **limits))
    ]
    assert totals[0] == pytest.approx(totals[1], rel=0.01)


def test_the_top_spenders_get_the_same_contacts_with_the_most_expensive_action_first():
    table = pd.DataFrame({"effect_letter": [10.0, 4, 6, 8, 2], "effect_gift": [20.0, 8, 30, 2, 0], "margin": 0.5})
    table = table.assign(allowed_letter=True, allowed_gift=[True, True, True, True, False])
    gains = Gains(table, simulate_gains(1).actions)
    members = pd.DataFrame({"row": [2, 0], "action": ["gift", "letter"]})
    members = members.assign(contacted=True, explore=False, expected_gain=0.0)
    last_spend = np.array([0, 5, 1, 7, 9])
    # The top spender may not receive the gift, so it goes to the second, and the top spender gets the letter.
    assert compute_top_spenders_profit(gains, members, last_spend) == (0.5 * 2 - 3) + (0.5 * 2 - 1)


def test_a_solver_that_stops_early_raises_an_error(monkeypatch):
    monkeypatch.setitem(linear_programme.SOLVER_OPTIONS, "maxiter", 0)
    with pytest.raises(SolverError, match="status 1"):
        select_list(simulate_gains(500), budget=50, control_share=0)
