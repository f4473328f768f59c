"""Computes the list that a run would draw under other budgets, effects and costs, with the run's own `compute_design`.

Scaling every amount of money alike changes no decision. So without a binding budget a design depends only on the ratio
of the effect's factor to the cost's. With one it depends only on the budget divided by the cost's factor, since the
shadow price absorbs that ratio. About thirty designs, on a weighted sample of the customers, give every scenario.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from math import ceil, floor, log10

import numpy as np
import pandas as pd

from tillwise.analysis.campaign.allocation import BUDGET
from tillwise.analysis.campaign.assignment_problem import AssignmentProblem
from tillwise.analysis.campaign.design import DesignOptions, compute_design
from tillwise.analysis.campaign.limits import replace_budget
from tillwise.schemas.campaign_tables import CouponDemand

UPLIFT_FACTORS = (0.0, 0.5, 0.75, 1.0, 1.5, 2.0)
COST_FACTORS = (0.5, 0.75, 1.0, 1.5, 2.0)
ROUND_MANTISSAS = (1, 1.5, 2, 3, 5, 7)
MIN_BUDGET_FACTOR = 0.1  # of the list's cost
MAX_BUDGET_FACTOR = 3  # of its cost without a budget
MAX_BUDGET_COUNT = 16
SAMPLE_ROW_COUNT = 1200
SAMPLE_STREAM = 22  # keeps these random numbers independent of the seed's other uses
CONTACTS_PREFIX = "contacts_"  # followed by an action's name

# Indices into the totals of a list, which are at the run's own effects and costs.
COST = 0  # without coupons
GROSS_GAIN = 1
EXPLORED_COUNT = 2
FIRST_ACTION_COUNT = 3


@dataclass(frozen=True, kw_only=True)
class DrawnList:
    """The run's own list, which replaces the estimate of the scenario that it is."""

    action_counts: np.ndarray  # contacts, shape (action_count,)
    explored_count: int
    gross_gain: float  # before any cost
    coupon_cost: float
    is_budget_binding: bool


def build_scenario_table(
    problem: AssignmentProblem,
    limits: np.ndarray,
    options: DesignOptions,
    action_names: Sequence[str],
    *,
    drawn_list: DrawnList | None = None,
    coupon_demand: CouponDemand | None = None,
) -> pd.DataFrame:
    """Build the `Scenario` table.

    Args:
        problem: Every eligible customer, in any order.
        limits: The run's limits. The caps apply in every scenario.
        options: The run's options under the `value` policy.
        action_names: In the order of the problem's columns.
        drawn_list: The run's list, if the `value` policy drew it.
        coupon_demand: If the run has coupons. They get what the contacts leave of a budget.
    """
    shuffled_rows = np.random.default_rng([SAMPLE_STREAM, options.seed]).permutation(len(problem.gains))
    sample = problem.take_rows(shuffled_rows).sample_rows(SAMPLE_ROW_COUNT)
    run_budget = limits[BUDGET]

    def compute_totals(ratio: float, budget: float) -> np.ndarray:
        design = compute_design(sample.scale_effects(ratio), replace_budget(limits, budget), options)
        counts = sample.weights @ design.propensities
        cost = counts @ sample.costs
        explored_count = (sample.weights * design.is_explored) @ design.propensities.sum(axis=1)
        return np.array([cost, sample.compute_profit(design.propensities) + cost, explored_count, *counts])

    ratios = sorted({uplift / cost for uplift, cost in product(UPLIFT_FACTORS, COST_FACTORS)})
    unbudgeted = {ratio: compute_totals(ratio, np.inf) for ratio in ratios}
    frontier: dict[float, np.ndarray] = {}  # the totals by binding budget
    if drawn_list is not None:
        counts = drawn_list.action_counts
        drawn_totals = np.array([counts @ problem.costs, drawn_list.gross_gain, drawn_list.explored_count, *counts])
        if drawn_list.is_budget_binding:
            frontier[run_budget] = drawn_totals
        else:
            unbudgeted[1] = drawn_totals

    full_cost = unbudgeted[1][COST] + _estimate_coupon_cost(unbudgeted[1], coupon_demand)
    budgets = _list_budgets(run_budget, full_cost or unbudgeted[ratios[-1]][COST])
    for budget in (0, *budgets):
        binding_ratios = [ratio for ratio in ratios if ratio >= 1 and unbudgeted[ratio][COST] > budget]
        if binding_ratios and budget not in frontier:
            frontier[budget] = compute_totals(binding_ratios[0], budget)
    max_solved_budget = max(frontier, default=-1)
    frontier.update({totals[COST]: totals for totals in unbudgeted.values() if totals[COST] > max_solved_budget})

    rows = []
    for uplift_factor, cost_factor, budget in product(UPLIFT_FACTORS, COST_FACTORS, budgets):
        totals = unbudgeted[uplift_factor / cost_factor]
        if totals[COST] > budget / cost_factor:
            totals = _interpolate_totals(frontier, budget / cost_factor)
        remaining_budget = max(budget - cost_factor * totals[COST], 0)
        coupon_cost = min(cost_factor * _estimate_coupon_cost(totals, coupon_demand), remaining_budget)
        if drawn_list is not None and (uplift_factor, cost_factor, budget) == (1, 1, run_budget):
            totals = drawn_totals
            coupon_cost = drawn_list.coupon_cost
        row = {"budget": budget, "uplift_factor": uplift_factor, "cost_factor": cost_factor}
        rows.append(row | _summarize_scenario(totals, uplift_factor, cost_factor, coupon_cost, action_names))
    return pd.DataFrame(rows).replace({"budget": {np.inf: np.nan}})


def select_budget(scenarios: pd.DataFrame, budget: float | None) -> pd.DataFrame:
    """Return the rows of a `Scenario` table for one of its budgets, or for no budget."""
    return scenarios[scenarios.budget.isna() if budget is None else scenarios.budget == budget]


def build_sensitivity_table(scenarios: pd.DataFrame, budget: float | None, profit: float, cost: float) -> pd.DataFrame:
    """Build the `Sensitivity` table of a run with this `budget`, whose list has this `profit` and `cost`."""
    rows = select_budget(scenarios, budget).reset_index(drop=True)
    return rows[["uplift_factor", "cost_factor"]].assign(
        list_profit=rows.uplift_factor * (profit + cost) - rows.cost_factor * cost,
        best_contacts=rows.contacts,
        best_profit=rows.profit,
    )


def _list_budgets(run_budget: float, full_cost: float) -> list[float]:
    """Return the run's budget, infinity, and round amounts around both it and the cost without a budget, ascending."""
    round_budgets = []
    if full_cost > 0:
        low = MIN_BUDGET_FACTOR * min(run_budget or full_cost, full_cost)
        high = MAX_BUDGET_FACTOR * full_cost
        exponents = range(floor(log10(low)), ceil(log10(high)) + 1)
        amounts = [float(f"{mantissa}e{exponent}") for exponent, mantissa in product(exponents, ROUND_MANTISSAS)]
        round_budgets = [amount for amount in amounts if low <= amount <= high]
        round_budgets = round_budgets[:: ceil(len(round_budgets) / MAX_BUDGET_COUNT)]
    return sorted({*round_budgets, float(run_budget), np.inf})


def _interpolate_totals(frontier: dict[float, np.ndarray], budget: float) -> np.ndarray:
    budgets = sorted(frontier)
    totals = np.array([frontier[solved_budget] for solved_budget in budgets])
    return np.array([np.interp(budget, budgets, values) for values in totals.T])


def _estimate_coupon_cost(totals: np.ndarray, demand: CouponDemand | None) -> float:
    """Scale the coupons' cost on the unbudgeted list with the gross gain, as far as their stock goes."""
    if demand is None:
        return 0.0
    list_ratio = max(totals[GROSS_GAIN] / demand.gross_gain, 0) if demand.gross_gain > 0 else 1
    return float(demand.cost * min(list_ratio, demand.stock_ratio))


def _summarize_scenario(
    totals: np.ndarray, uplift_factor: float, cost_factor: float, coupon_cost: float, action_names: Sequence[str]
) -> dict[str, float]:
    counts = np.rint(totals[FIRST_ACTION_COUNT:]).astype(int)
    has_contacts = counts.any()
    cost = has_contacts * (cost_factor * totals[COST] + coupon_cost)
    is_only_exploration = round(totals[FIRST_ACTION_COUNT:].sum() - totals[EXPLORED_COUNT]) == 0
    return {
        "contacts": counts.sum(),
        "is_test": bool(has_contacts and is_only_exploration),
        "cost": cost,
        "profit": has_contacts * uplift_factor * totals[GROSS_GAIN] - cost,
        **{CONTACTS_PREFIX + name: count for name, count in zip(action_names, counts, strict=True)},
    }
