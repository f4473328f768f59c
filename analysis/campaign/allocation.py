"""Assigns each customer at most one action, to maximize the total gain within the budget and the contact limits.

This is a multiple-choice knapsack problem with extra constraints. Its linear relaxation has a dual price for each
limit, and at those prices every customer takes their best action. A programme with a variable per customer and action
is too large, so the prices are found by aggregation (Bienstock and Zuckerberg's method): SciPy solves a small programme
over pools of customers, the pools whose members would choose differently at its prices are split, and this repeats.
Only a few customers then have fractional assignments. They are rounded down, and the slack is filled greedily.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from math import fsum

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from tillwise.analysis.campaign.linear_programme import solve_assignment

NO_ACTION = -1
# Indices into a vector of limits or of their prices.
BUDGET = 0
TOTAL_CAP = 1
FIRST_ACTION_CAP = 2

TIE_BREAK_STREAM = 13  # keeps these random numbers independent of the seed's other uses
TIE_BREAK_WEIGHT = 1e-6  # relative to a gain: above the solver's tolerance, and too small to affect the total
BUDGET_TOLERANCE = 1e-14  # relative: the floating-point error in a sum of decimal costs
MAX_DUALITY_GAP = 1e-9  # relative to the total gain
MAX_WEIGHTED_DUALITY_GAP = 2e-3  # the same for weighted rows, which only approximate the customers
COUNT_TOLERANCE = 1e-6  # a count this far below an integer is rounded up to it
SHARE_DECIMALS = 9  # pools whose shares agree to this precision can be merged
BLOCK_SIZE = 16_384  # customers per block, which fits the CPU cache
MAX_ITERATIONS = 200
MAX_POOLS = 400  # above this count, pools with the same assignment are merged
MAX_GREEDY_CANDIDATES = 4000


@dataclass(frozen=True)
class _Problem:
    gains: np.ndarray  # shape (action_count, customer_count); negative for a forbidden pair
    costs: np.ndarray  # shape (action_count, customer_count)
    limits: np.ndarray  # the budget, the total cap, then each action's cap; infinite if unset
    weights: np.ndarray  # the number of identical customers in each column of `gains`

    def compute_slack(self, assignment: np.ndarray) -> np.ndarray:
        """Return the unused amount of each limit."""
        rows = np.flatnonzero(assignment != NO_ACTION)
        action_counts = np.bincount(assignment[rows], self.weights[rows], len(self.gains))
        cost_codes, distinct_costs = pd.factorize(self.costs[assignment[rows], rows])
        cost_counts = np.bincount(cost_codes, self.weights[rows])
        return self.limits - [fsum(distinct_costs * cost_counts), action_counts.sum(), *action_counts]

    def find_best_actions(self, prices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each customer's best action at the limits' `prices`, and its gain net of those prices."""
        action_count, customer_count = self.gains.shape
        assignment = np.full(customer_count, NO_ACTION, np.int16)
        best_gains = np.zeros(customer_count)
        for start, action in product(range(0, customer_count, BLOCK_SIZE), range(action_count)):
            rows = slice(start, start + BLOCK_SIZE)
            net_gains = self.costs[action, rows] * -prices[BUDGET]
            net_gains += self.gains[action, rows]
            net_gains -= prices[TOTAL_CAP] + prices[FIRST_ACTION_CAP + action]
            is_better = net_gains > best_gains[rows]
            assignment[rows] += is_better * (np.int16(action) - assignment[rows])  # a branch-free masked assignment
            np.maximum(best_gains[rows], net_gains, out=best_gains[rows])
        return assignment, best_gains


@dataclass(frozen=True)
class _Pools:
    """A partition of the customers, with the fraction of each pool that gets each action."""

    labels: np.ndarray  # each customer's pool index
    totals: np.ndarray  # see `_sum_by_pool`
    shares: np.ndarray  # shape (pool_count, action_count)


def allocate_actions(
    gains: ArrayLike,
    costs: ArrayLike = 0.0,
    *,
    budget: float | None = None,
    caps: Sequence[int | None] | None = None,
    max_contacts: int | None = None,
    seed: int | Sequence[int] = 0,
    weights: np.ndarray | None = None,
) -> np.ndarray:
    """Assign each customer the action that maximizes the total gain within the limits.

    The result is optimal unless the budget binds and the costs differ. It may then fall short of the optimum by the
    gains of the few customers at the margin.

    >>> allocate_actions([[5, 9], [4, 5], [-1, 1]], [1, 3], budget=4).tolist()
    [1, 0, -1]

    Args:
        gains: Gains net of cost, shape (customer_count, action_count). NaN marks a forbidden pair, and a pair with a
            gain of 0 or less is never assigned.
        costs: What counts against `budget`, shape (action_count,) or (customer_count, action_count).
        budget: The maximum total cost.
        caps: The maximum number of contacts, or None, for each action.
        max_contacts: The maximum number of contacts over all actions.
        seed: Seeds the random tie-breaking.
        weights: The number of identical customers that each row represents, if not 1. A row is never split, so an
            action's cap then holds only to within one row.

    Returns:
        A column index of `gains`, or `NO_ACTION`, for each customer.

    Raises:
        SolverError: The linear relaxation could not be solved.
    """
    gain_matrix = np.asarray(gains, float)
    customer_count, action_count = gain_matrix.shape
    if caps is None:
        caps = [None] * action_count
    limits = np.array([np.inf if limit is None else limit for limit in (budget, max_contacts, *caps)], float)
    limits[BUDGET] *= 1 + BUDGET_TOLERANCE
    costs_by_action = np.broadcast_to(np.asarray(costs, float), gain_matrix.shape).T
    has_capacity = np.minimum(limits[TOTAL_CAP], limits[FIRST_ACTION_CAP:, None]) >= 1
    is_feasible = (gain_matrix.T > 0) & (costs_by_action <= limits[BUDGET]) & has_capacity
    rows = np.flatnonzero(is_feasible.any(axis=0))
    assignment = np.full(customer_count, NO_ACTION)
    if not len(rows):
        return assignment

    # Drawn for all rows, so that a row's number does not depend on which other rows are feasible.
    generator = np.random.default_rng([TIE_BREAK_STREAM, *np.atleast_1d(seed)])
    tie_breakers = generator.random(gain_matrix.shape, np.float32).T.take(rows, axis=1)
    is_feasible = is_feasible.take(rows, axis=1)
    problem = _Problem(
        gains=np.where(is_feasible, gain_matrix.T.take(rows, axis=1), -np.inf),
        costs=np.where(is_feasible, costs_by_action[:, rows], 0),
        limits=limits,
        weights=np.ones(len(rows)) if weights is None else weights[rows],
    )
    if action_count == 1 and np.ptp(problem.costs) == 0:
        assignment[rows] = _select_top_gains(problem, tie_breakers[0])
    else:
        assignment[rows] = _solve_knapsack(problem, tie_breakers)
    return assignment


def _select_top_gains(problem: _Problem, tie_breakers: np.ndarray) -> np.ndarray:
    """Solve the case of one action with one cost, in which every limit is a number of contacts."""
    customer_count = problem.weights.sum()
    cost = problem.costs[0, 0]
    affordable_count = problem.limits[BUDGET] / cost if cost else np.inf
    contact_count = int(min(customer_count, affordable_count, *problem.limits[TOTAL_CAP:]))
    assignment = np.zeros(len(tie_breakers), int)
    if contact_count < customer_count:
        order = np.lexsort((tie_breakers, -problem.gains[0]))
        assignment[order[problem.weights[order].cumsum() > contact_count]] = NO_ACTION
    return assignment


def _solve_knapsack(problem: _Problem, tie_breakers: np.ndarray) -> np.ndarray:
    gains = problem.gains * (tie_breakers * np.float64(TIE_BREAK_WEIGHT) + 1)
    gains /= gains.max(axis=0).mean()
    np.maximum(gains, -1, out=gains)  # a pool's mean needs finite gains, and no optimum includes a negative one
    problem = replace(problem, gains=gains)
    unconstrained, _ = problem.find_best_actions(np.zeros(len(problem.limits)))
    if (problem.compute_slack(unconstrained) >= 0).all():
        return unconstrained
    pools, prices = _solve_relaxation(problem, unconstrained)
    assignment = _round_down(problem, pools, tie_breakers[0])
    return _fill_slack(problem, assignment, prices)


def _solve_relaxation(problem: _Problem, assignment: np.ndarray) -> tuple[_Pools, np.ndarray]:
    """Refine the pools, starting from one per value of `assignment`. Return them with the limits' prices."""
    action_count = len(problem.gains)
    is_limited = np.isfinite(problem.limits)
    max_gap = MAX_DUALITY_GAP if problem.weights.max() == 1 else MAX_WEIGHTED_DUALITY_GAP
    labels = assignment.astype(np.intp) + 1
    totals = _sum_by_pool(problem, labels, slice(None), action_count + 1)
    pools = _Pools(labels, totals, np.zeros((action_count + 1, action_count)))
    for _ in range(MAX_ITERATIONS):
        shares, prices, total_gain = _solve_pooled_programme(pools.totals, problem.limits)
        pools = replace(pools, shares=shares)
        previous_assignment = assignment
        assignment, net_gains = problem.find_best_actions(prices)
        changed_rows = np.flatnonzero(assignment != previous_assignment)
        dual_bound = net_gains @ problem.weights + prices[is_limited] @ problem.limits[is_limited]
        if dual_bound <= total_gain * (1 + max_gap) or not len(changed_rows):
            break
        if np.count_nonzero(pools.totals[0]) > MAX_POOLS:
            pools = _merge_pools(pools, previous_assignment)
        pools = _split_pools(problem, pools, assignment, changed_rows)
    return pools, prices


def _merge_pools(pools: _Pools, assignment: np.ndarray) -> _Pools:
    """Merge the pools that have equal shares and whose members have the same `assignment`."""
    keys = np.column_stack([pools.shares.round(SHARE_DECIMALS), np.zeros(len(pools.shares))])
    keys[pools.labels, -1] = assignment
    distinct_keys, merged_labels = np.unique(keys, axis=0, return_inverse=True)
    totals = np.array([np.bincount(merged_labels, row) for row in pools.totals])
    return _Pools(merged_labels[pools.labels], totals, distinct_keys[:, :-1])


def _split_pools(problem: _Problem, pools: _Pools, assignment: np.ndarray, changed_rows: np.ndarray) -> _Pools:
    """Move `changed_rows` to new pools, one per old pool and new action. Reuses the arrays of `pools`."""
    option_count = len(problem.gains) + 1
    keys = pools.labels[changed_rows] * option_count + assignment[changed_rows] + 1
    is_used = np.bincount(keys) > 0
    parents = np.flatnonzero(is_used) // option_count
    child_labels = (is_used.cumsum() - 1)[keys]
    child_totals = _sum_by_pool(problem, child_labels, changed_rows, len(parents))
    np.subtract.at(pools.totals.T, parents, child_totals.T)
    pools.labels[changed_rows] = pools.totals.shape[1] + child_labels
    totals = np.hstack([pools.totals, child_totals])
    shares = np.vstack([pools.shares, pools.shares[parents]])
    return _Pools(pools.labels, totals, shares)


def _sum_by_pool(problem: _Problem, labels: np.ndarray, rows: np.ndarray | slice, pool_count: int) -> np.ndarray:
    """Return each pool's size, gain per action and cost per action, shape (1 + 2 × action_count, pool_count)."""
    weights = problem.weights[rows]
    sums = [np.bincount(labels, weights * values[rows], pool_count) for values in (*problem.gains, *problem.costs)]
    return np.array([np.bincount(labels, weights, pool_count), *sums])


def _solve_pooled_programme(totals: np.ndarray, limits: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Treat each pool's members as identical, and return the optimal shares, the limits' prices and the total gain."""
    sizes = totals[0]
    mean_gains, mean_costs = np.split(totals[1:] / sizes.clip(min=1), 2)
    actions, pool_indices = np.nonzero((mean_gains > 0) & (sizes > 0))
    scales = np.ones(len(limits))
    scales[BUDGET] = mean_costs.max() or 1.0
    is_limited = np.isfinite(limits)
    scaled_costs = mean_costs[actions, pool_indices] / scales[BUDGET]
    usage = np.vstack([scaled_costs, np.ones(len(actions)), np.eye(len(mean_gains))[:, actions]])
    solution = solve_assignment(
        mean_gains[actions, pool_indices], usage[is_limited], (limits / scales)[is_limited], pool_indices, sizes
    )
    shares = np.zeros(mean_gains.T.shape)
    shares[pool_indices, actions] = solution.quantities / sizes[pool_indices]
    prices = np.zeros(len(limits))
    prices[is_limited] = solution.prices
    return shares, prices / scales, solution.total_gain


def _round_down(problem: _Problem, pools: _Pools, tie_breakers: np.ndarray) -> np.ndarray:
    """Convert the pools' shares to an integer assignment that is within every limit."""
    pool_count, action_count = pools.shares.shape
    sizes = np.bincount(pools.labels, problem.weights, pool_count)
    counts = (pools.shares * sizes[:, None] + COUNT_TOLERANCE).astype(int)
    is_uniform = counts.max(axis=1) == sizes
    assignment = np.where(is_uniform, counts.argmax(axis=1), NO_ACTION)[pools.labels]
    for pool_index in np.flatnonzero(~is_uniform & counts.any(axis=1)):
        members = np.flatnonzero(pools.labels == pool_index)
        shuffled_members = members[np.argsort(tie_breakers[members])]
        actions = counts[pool_index].cumsum().searchsorted(problem.weights[shuffled_members].cumsum())
        assignment[shuffled_members] = np.where(actions < action_count, actions, NO_ACTION)

    rows = np.flatnonzero(assignment != NO_ACTION)
    gains = problem.gains[assignment[rows], rows]
    costs = problem.costs[assignment[rows], rows]
    assignment[rows[gains <= 0]] = NO_ACTION
    overspend = -problem.compute_slack(assignment)[BUDGET]
    if overspend > 0:  # from the solver's tolerance, or from unequal costs within a pool
        paid = np.flatnonzero((costs > 0) & (gains > 0))
        worst_first = paid[np.argsort(gains[paid] / costs[paid])]
        removal_count = np.searchsorted((costs * problem.weights[rows])[worst_first].cumsum(), overspend) + 1
        assignment[rows[worst_first[:removal_count]]] = NO_ACTION
    return assignment


def _fill_slack(problem: _Problem, assignment: np.ndarray, prices: np.ndarray) -> np.ndarray:
    """Use the remaining slack on single-customer improvements, in ascending order of reduced cost."""
    slack = problem.compute_slack(assignment)
    all_rows = np.arange(len(assignment))
    is_assigned = assignment != NO_ACTION
    current_gains = problem.gains[assignment, all_rows] * is_assigned
    current_costs = problem.costs[assignment, all_rows] * is_assigned
    is_feasible = problem.costs <= current_costs + slack[BUDGET] / problem.weights
    is_feasible &= slack[FIRST_ACTION_CAP:, None] >= problem.weights
    is_feasible &= is_assigned | (slack[TOTAL_CAP] >= problem.weights)
    actions, rows = np.nonzero(is_feasible & (problem.gains > current_gains))

    reduced_costs = prices[BUDGET] * (problem.costs[actions, rows] - current_costs[rows])
    reduced_costs += prices[TOTAL_CAP] * ~is_assigned[rows]
    reduced_costs += prices[FIRST_ACTION_CAP + actions]
    reduced_costs -= prices[FIRST_ACTION_CAP + assignment[rows]] * is_assigned[rows]
    reduced_costs -= problem.gains[actions, rows] - current_gains[rows]
    candidates = np.argsort(reduced_costs)[:MAX_GREEDY_CANDIDATES]
    for action, row in zip(actions[candidates], rows[candidates], strict=True):
        usage = np.zeros(len(slack))
        usage[BUDGET] = problem.costs[action, row] - current_costs[row]
        usage[TOTAL_CAP] = assignment[row] == NO_ACTION
        usage[FIRST_ACTION_CAP + action] = 1
        usage *= problem.weights[row]
        if problem.gains[action, row] <= current_gains[row] or (usage > slack).any():
            continue
        if assignment[row] != NO_ACTION:
            usage[FIRST_ACTION_CAP + assignment[row]] -= problem.weights[row]
        slack -= usage
        assignment[row] = action
        current_gains[row] = problem.gains[action, row]
        current_costs[row] = problem.costs[action, row]
    return assignment
