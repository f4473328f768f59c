"""Fits the adaptive propensities to a budget and to caps.

Each limit gets a shadow price, which is subtracted from the gains before `propensity_rule` is applied. The prices
minimise the Lagrangian dual, whose gradient is each limit minus its expected use. A limit with slack has the price 0.
"""

from dataclasses import replace

import numpy as np
lazy from scipy.optimize import minimize

from tillwise.analysis.campaign.assignment_problem import AssignmentProblem
from tillwise.analysis.campaign.limits import build_usage_matrix
from tillwise.analysis.campaign.propensity_rule import compute_information, compute_propensities

MIN_RELATIVE_INFORMATION_VALUE = 0.02  # of a gain: keeps the dual smooth, and shares a limit among tied customers
USAGE_TOLERANCE = 0.004  # relative to a limit
MAX_EVALUATION_COUNT = 80
MAX_SEARCH_ROW_COUNT = 4000  # above this count, the prices are searched on a sample
CALIBRATION_ROUND_COUNT = 2
TINY = 1e-9


def fit_adaptive_propensities(problem: AssignmentProblem, limits: np.ndarray) -> np.ndarray:
    """Return the propensities that maximise profit plus the value of information, shape (row_count, action_count).

    Their expected use of a binding limit can exceed it slightly, which `select_rows_within_limits` corrects.
    """
    usage_matrix = build_usage_matrix(problem.costs)
    problem = problem.restrict_pairs((usage_matrix <= limits).all(axis=1))
    min_information_values = MIN_RELATIVE_INFORMATION_VALUE * np.nan_to_num(problem.gains).clip(min=0)
    problem = replace(problem, information_values=np.maximum(problem.information_values, min_information_values))
    rows = np.flatnonzero((problem.gains + problem.information_values > 0).any(axis=1))
    candidates = problem.take_rows(rows)

    prices = np.zeros(len(limits))
    candidate_propensities = _apply_prices(candidates, prices)
    usage = candidates.compute_usage(candidate_propensities)
    if (usage > limits).any():
        sample = candidates.sample_rows(MAX_SEARCH_ROW_COUNT)
        sample_limits = limits
        for _ in range(1 if sample is candidates else CALIBRATION_ROUND_COUNT):
            prices = _search_prices(sample, sample_limits, prices)
            candidate_propensities = _apply_prices(candidates, prices)
            sample_usage = sample.compute_usage(_apply_prices(sample, prices))
            sample_limits = limits * (sample_usage + TINY) / (candidates.compute_usage(candidate_propensities) + TINY)
    propensities = np.zeros(problem.gains.shape)
    propensities[rows] = candidate_propensities
    return propensities


def _apply_prices(problem: AssignmentProblem, prices: np.ndarray) -> np.ndarray:
    return compute_propensities(problem.gains - build_usage_matrix(problem.costs) @ prices, problem.information_values)


def _search_prices(problem: AssignmentProblem, limits: np.ndarray, initial_prices: np.ndarray) -> np.ndarray:
    """Minimise the dual by L-BFGS-B, and return the prices at which the usage was closest to its optimum."""
    unit_usage = build_usage_matrix(problem.costs).max(axis=0)
    indices = np.flatnonzero(np.isfinite(limits) & (limits > 0) & (unit_usage > 0))
    target_usage = limits[indices] * (1 + USAGE_TOLERANCE)
    # The dual's curvature grows with the number of contacts that a limit allows. These scales equalise it.
    contact_counts = limits[indices] / unit_usage[indices]
    gain_scale = np.nanmax(problem.gains + problem.information_values, axis=1).mean()
    price_scales = gain_scale / unit_usage[indices] * np.sqrt(contact_counts.min() / contact_counts)
    dual_scale = gain_scale * contact_counts.min()
    trials: list[tuple[float, np.ndarray]] = []

    def evaluate_dual(scaled_prices: np.ndarray) -> tuple[float, np.ndarray]:
        prices = np.zeros(len(limits))
        prices[indices] = scaled_prices * price_scales
        propensities = _apply_prices(problem, prices)
        slack = target_usage - problem.compute_usage(propensities)[indices]
        violations = np.where(scaled_prices > 0, np.abs(slack), -slack) / target_usage
        trials.append((violations.max(), prices))
        learning_value = problem.weights @ (problem.information_values * compute_information(propensities)).sum(axis=1)
        dual = problem.compute_profit(propensities) + learning_value + prices[indices] @ slack
        return dual / dual_scale, slack * price_scales / dual_scale

    def stop_if_converged(_: np.ndarray) -> None:
        if min(violation for violation, _ in trials) <= USAGE_TOLERANCE:
            raise StopIteration

    minimize(
        evaluate_dual,
        initial_prices[indices] / price_scales,
        jac=True,
        method="L-BFGS-B",
        bounds=[(0, None)] * len(indices),
        callback=stop_if_converged,
        options={"maxfun": MAX_EVALUATION_COUNT},
    )
    _, prices = min(trials, key=lambda trial: trial[0])
    return prices
