"""Computes a campaign's design: each customer's probability of each action, within the budget and the caps.

| `control_share` | `explore_share` | Profitable customers | The others |
|---|---|---|---|
| Adaptive | Adaptive | `propensity_rule` | `propensity_rule` |
| A number | Adaptive | Their best action, at 1 − the share | `propensity_rule` |
| Either | A number | As above | A uniform sample, at ½ |
| 0 | Any | Their best action | Not contacted |
"""

from dataclasses import dataclass, replace

import numpy as np

from tillwise.analysis.campaign.allocation import BUDGET, FIRST_ACTION_CAP, TOTAL_CAP, allocate_actions
from tillwise.analysis.campaign.assignment_problem import AssignmentProblem
from tillwise.analysis.campaign.dependent_rounding import quantize_propensities
from tillwise.analysis.campaign.limits import build_usage_matrix, select_rows_within_limits
from tillwise.analysis.campaign.shadow_prices import fit_adaptive_propensities

EXPLORATION_PROPENSITY = 0.5
EXPLORATION_STREAM = 21  # keeps these random numbers independent of the seed's other uses
COUNT_TOLERANCE = 1e-6  # a count this far below an integer is rounded up to it


@dataclass(frozen=True, kw_only=True)
class DesignOptions:
    """How a campaign is randomised.

    Attributes:
        control_share: The fraction of the selected customers that is held out, or None to adapt it to each customer.
        explore_share: The fraction of the spending that goes to a uniform sample, or None to explore adaptively.
        experiment_actions: The indices of the actions that have equal probabilities.
        ranks: If set, the rows with a positive rank get their best action whatever its gain, the highest rank first.
            It requires both shares.
        seed: Seeds the uniform sample's actions.
    """

    control_share: float | None = None
    explore_share: float | None = None
    experiment_actions: tuple[int, ...] = ()
    ranks: np.ndarray | None = None
    seed: int = 0


@dataclass(frozen=True)
class Design:
    """The probabilities of a campaign's assignment, before the draw."""

    propensities: np.ndarray  # shape (row_count, action_count)
    is_explored: np.ndarray  # true for a row that is randomised only for what it teaches
    member_rows: np.ndarray  # the rows with a positive propensity, best first and the explored last


def compute_design(problem: AssignmentProblem, limits: np.ndarray, options: DesignOptions) -> Design:
    """Return a design from which every list that `draw_actions` can draw is within `limits`."""
    shares = _build_experiment_shares(len(problem.costs), options.experiment_actions)
    merged_problem = _merge_actions(problem, shares)
    merged_caps = [(limits[FIRST_ACTION_CAP:][row > 0] / row.max()).min() for row in shares]
    merged_limits = np.append(limits[:FIRST_ACTION_CAP], merged_caps)
    merged_propensities, is_explored = _compute_propensities(merged_problem, merged_limits, options)
    propensities = merged_propensities @ shares

    expected_target_count = (problem.weights * ~is_explored) @ propensities.sum(axis=1)
    if 0 < expected_target_count < 1:  # the draw could hold out the whole list
        propensities[~is_explored] /= expected_target_count

    rows = np.flatnonzero(propensities.any(axis=1))
    scores = problem.gains[rows, propensities[rows].argmax(axis=1)] if options.ranks is None else options.ranks[rows]
    rows = rows[np.lexsort([-scores, is_explored[rows]])]
    expected_contacts = quantize_propensities(propensities[rows]) * problem.weights[rows, None]
    is_kept = select_rows_within_limits(expected_contacts, problem.costs, limits)
    propensities[rows[~is_kept]] = 0
    return Design(propensities, is_explored, rows[is_kept])


def _build_experiment_shares(action_count: int, experiment_actions: tuple[int, ...]) -> np.ndarray:
    """Return each option's probability of each action. An experiment is one option, and any other action another."""
    shares = np.eye(action_count)
    if not experiment_actions:
        return shares
    experiment_shares = shares[list(experiment_actions)].mean(axis=0)
    return np.vstack([experiment_shares, np.delete(shares, experiment_actions, axis=0)])


def _merge_actions(problem: AssignmentProblem, shares: np.ndarray) -> AssignmentProblem:
    """Give each option the value of its best action. It is forbidden if any of its actions is."""

    def take_maxima(values: np.ndarray) -> np.ndarray:
        return np.column_stack([values[:, row > 0].max(axis=1) for row in shares])

    return replace(
        problem,
        gains=take_maxima(problem.gains),
        assumed_gains=take_maxima(problem.assumed_gains),
        information_values=take_maxima(problem.information_values),
        costs=shares @ problem.costs,
    )


def _compute_propensities(
    problem: AssignmentProblem, limits: np.ndarray, options: DesignOptions
) -> tuple[np.ndarray, np.ndarray]:
    """Return the propensities, and the mask of the explored rows."""
    if options.control_share == 0 or options.explore_share == 0:
        exploration = np.zeros(problem.gains.shape)
    elif options.explore_share is not None:
        exploration = _sample_exploration(problem, limits, options, options.explore_share)
    else:
        propensities = fit_adaptive_propensities(problem, limits)
        is_unprofitable = ~(problem.gains > 0).any(axis=1)
        if options.control_share is None:
            return propensities, is_unprofitable
        exploration = propensities * is_unprofitable[:, None]

    is_explored = exploration.any(axis=1)
    remaining_limits = (limits - problem.compute_usage(exploration)).clip(min=0)
    targets = _select_targets(problem.restrict_pairs(~is_explored[:, None]), remaining_limits, options)
    return targets + exploration, is_explored


def _select_targets(problem: AssignmentProblem, limits: np.ndarray, options: DesignOptions) -> np.ndarray:
    """Return the propensities of the customers who are selected for their gain or their rank."""
    if options.control_share is None:
        return fit_adaptive_propensities(problem.restrict_pairs(problem.gains > 0), limits)

    scores = problem.gains
    action_indices = np.arange(len(problem.costs))
    if options.ranks is not None:
        best_actions = np.nan_to_num(scores, nan=-np.inf).argmax(axis=1)
        scores = np.where(np.isnan(scores), np.nan, options.ranks[:, None] * (action_indices == best_actions[:, None]))
    contact_share = 1 - options.control_share
    member_limits = limits / contact_share
    max_counts = [int(count + COUNT_TOLERANCE) if np.isfinite(count) else None for count in member_limits[TOTAL_CAP:]]
    is_affordable = (build_usage_matrix(problem.costs) <= limits).all(axis=1)
    assignment = allocate_actions(
        np.where(is_affordable, scores, np.nan),
        problem.costs,
        budget=member_limits[BUDGET],
        max_contacts=max_counts[0],
        caps=max_counts[1:],
        weights=problem.weights,
    )
    return np.where(assignment[:, None] == action_indices, contact_share, 0.0)


def _sample_exploration(
    problem: AssignmentProblem, limits: np.ndarray, options: DesignOptions, explore_share: float
) -> np.ndarray:
    """Return the propensities of a uniform sample, each with a random action that they would not otherwise get.

    It uses `explore_share` of each limit. Without a budget, the share is of what the assumed uplifts alone would spend,
    so that testing goes on when the measured effect is 0.
    """
    assumed_usage = _estimate_assumed_usage(problem, limits, options)
    allowance = explore_share * limits
    charged_costs = problem.costs
    if assumed_usage[BUDGET] == 0:
        allowance[TOTAL_CAP] = min(allowance[TOTAL_CAP], explore_share * assumed_usage[TOTAL_CAP])
    else:  # a free contact is charged the mean cost, which bounds the sample
        charged_costs = np.where(problem.costs > 0, problem.costs, assumed_usage[BUDGET] / assumed_usage[TOTAL_CAP])
        if np.isinf(limits[BUDGET]):
            allowance[BUDGET] = explore_share * assumed_usage[BUDGET]

    targets = _select_targets(problem, (1 - explore_share) * limits, options)
    is_available = ~np.isnan(problem.gains) & (targets == 0) & (allowance[FIRST_ACTION_CAP:] >= 1)
    generator = np.random.default_rng([EXPLORATION_STREAM, options.seed])
    actions = (generator.random(is_available.shape) + is_available).argmax(axis=1)
    propensities = EXPLORATION_PROPENSITY * (is_available & (np.arange(len(problem.costs)) == actions[:, None]))
    is_sampled = select_rows_within_limits(propensities * problem.weights[:, None], charged_costs, allowance)
    return np.asarray(propensities * is_sampled[:, None])


def _estimate_assumed_usage(problem: AssignmentProblem, limits: np.ndarray, options: DesignOptions) -> np.ndarray:
    """Return the usage of the list that the assumed uplifts alone would select, scaled down to the caps."""
    assumed_problem = replace(problem, gains=problem.assumed_gains)
    assumed_options = replace(options, control_share=options.control_share or 0)
    targets = _select_targets(assumed_problem, np.full(len(limits), np.inf), assumed_options)
    counts = np.minimum(problem.weights @ targets, limits[FIRST_ACTION_CAP:])
    if counts.sum() > limits[TOTAL_CAP]:
        counts *= limits[TOTAL_CAP] / counts.sum()
    return np.asarray(counts @ build_usage_matrix(problem.costs))
