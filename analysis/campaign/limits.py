"""Represents a campaign's budget and contact caps, and checks probabilities against them.

Limits, their usage and their shadow prices are vectors: the budget, the cap on all contacts, then each action's cap. An
unset limit is infinite. The control group counts against none of them.
"""

from bisect import bisect_left
from collections.abc import Mapping

import numpy as np

from tillwise.analysis.campaign.allocation import BUDGET, BUDGET_TOLERANCE, FIRST_ACTION_CAP, TOTAL_CAP
from tillwise.config.campaign_settings import Action, CampaignSettings


def build_limits(actions: Mapping[str, Action], campaign: CampaignSettings) -> np.ndarray:
    """Collect the budget, the total cap and each action's cap."""
    limits = [campaign.budget, campaign.max_contacts, *(action.max_contacts for action in actions.values())]
    return np.array([np.inf if limit is None else limit for limit in limits], float)


def replace_budget(limits: np.ndarray, budget: float) -> np.ndarray:
    """Return a copy of `limits` with another budget."""
    replaced = limits.copy()
    replaced[BUDGET] = budget
    return replaced


def build_usage_matrix(costs: np.ndarray) -> np.ndarray:
    """Return one contact's use of each limit, shape (action_count, limit_count), from each action's cost."""
    return np.column_stack([costs, np.ones(len(costs)), np.eye(len(costs))])


def compute_max_cost(expected_counts: np.ndarray, costs: np.ndarray) -> float:
    """Return the cost of the most expensive list that dependent rounding can draw.

    It rounds each action's expected number of contacts, and their total, to an adjacent integer.

    >>> compute_max_cost(np.array([2.5, 1.5]), np.array([1.0, 10.0]))
    22.0
    """
    min_counts = np.floor(expected_counts)
    extra_count = int(np.ceil(expected_counts.sum()) - min_counts.sum())
    descending_costs = np.sort(costs[expected_counts > min_counts])[::-1]
    return float(min_counts @ costs + descending_costs[:extra_count].sum())


def is_within_limits(expected_counts: np.ndarray, costs: np.ndarray, limits: np.ndarray) -> bool:
    """Return whether every list that can be drawn with these expected contacts per action is within `limits`."""
    return bool(
        compute_max_cost(expected_counts, costs) <= limits[BUDGET] * (1 + BUDGET_TOLERANCE)
        and expected_counts.sum() <= limits[TOTAL_CAP]
        and (expected_counts <= limits[FIRST_ACTION_CAP:]).all()
    )


def select_rows_within_limits(expected_contacts: np.ndarray, costs: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """Drop the last rows that use a limit, until every list that can be drawn from the others is within `limits`.

    Args:
        expected_contacts: Shape (row_count, action_count), by descending priority.
        costs: Each action's cost.
        limits: See the module's docstring.

    Returns:
        The mask of the rows to keep.
    """
    exceeds_cap = expected_contacts.cumsum(axis=0) > limits[FIRST_ACTION_CAP:]
    is_kept = ~(exceeds_cap & (expected_contacts > 0)).any(axis=1)

    cumulative_counts = (expected_contacts * is_kept[:, None]).cumsum(axis=0)
    max_cost = limits[BUDGET] * (1 + BUDGET_TOLERANCE)
    funded_count = bisect_left(cumulative_counts, True, key=lambda counts: compute_max_cost(counts, costs) > max_cost)
    is_kept[funded_count:] &= expected_contacts[funded_count:] @ costs == 0

    cumulative_totals = (expected_contacts.sum(axis=1) * is_kept).cumsum()
    return is_kept & (cumulative_totals <= limits[TOTAL_CAP])
