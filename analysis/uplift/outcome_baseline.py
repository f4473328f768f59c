"""Forecasts each member's outcome in a past campaign, to reduce the variance of the comparison between its groups.

The forecast is fitted to both groups together, on features from before each start, with a separate level for each
campaign. So the campaigns' lengths, seasons and prices may differ.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from tillwise.analysis.regression import fit_regression
from tillwise.analysis.uplift.model_inputs import (
    VARIANCE_FLOOR,
    compute_nominal_variance,
    estimate_ticket,
    get_visit_rate,
)

MAX_TRAINING_ROW_COUNT = 15_000
RIDGE_PENALTY = 5.0
SOLVER_TOLERANCE = 0.5
EPSILON = 1e-6  # keeps the regressions' outcomes and weights positive
KNOTS = (-0.5, 0.7)  # in standard deviations of a feature
MAX_Z_SCORE = 4.0
MIN_LOG_STD = 0.05  # added to each feature's standard deviation
LOG_OFFSETS = {  # added to each feature before its logarithm is taken
    "recency": 2,
    "tenure": 2,
    "recency_ratio": 0.02,
    "visit_count": 0,
    "long_term_visit_rate": 0,
    "recent_visit_rate": 0.02,
}
GOAL_LOG_OFFSETS = {"goal_visit_rate": 0.02, "ticket_visit_count": 0.1}
SPEND_LOG_OFFSET = 0.02  # in median tickets
RATE_SMOOTHING = 0.25  # the share of the mean visit rate that is added to each initial estimate
MIN_VISIT_RATE = 1e-3
MAX_SQUARED_RESIDUAL = 50.0  # bounds one row's influence on the variance
MAX_TICKET_RATIO = 10.0  # in the customer's mean tickets: bounds one row's influence on the spend per visit


@dataclass(frozen=True)
class OutcomeBaseline:
    """Each example's forecast, for its campaign's days and prices. Money is in currency units.

    Attributes:
        median_ticket: The median spend per visit of the current customers.
        ticket: The spend of one more visit, shape (example_count,).
        expected_spend: Shape (example_count,).
        residuals: Spend minus its forecast, as the components due to the number of visits and to the spend per visit,
            and in the follow-up window, which is NaN until that is complete. Shape (3, example_count).
        noise_std: The standard deviation of the first component, shape (example_count,).
        dispersion: The typical variance of the visit count, as a multiple of `compute_nominal_variance`.
    """

    median_ticket: float
    ticket: np.ndarray
    expected_spend: np.ndarray
    residuals: np.ndarray
    noise_std: np.ndarray
    dispersion: float


def fit_outcome_baseline(examples: pd.DataFrame, median_ticket: float) -> OutcomeBaseline:
    """Fit Poisson regressions of the visit count, its variance and the spend per visit to a `TrainingExample` table."""
    campaign = examples.campaign.to_numpy()
    visits = examples.outcome_visits.to_numpy(float)
    spend = examples.outcome_spend.to_numpy(float)
    ticket = estimate_ticket(examples, median_ticket)
    sample = slice(None, None, len(examples) // MAX_TRAINING_ROW_COUNT + 1)
    terms = _build_spline_terms(examples, ticket, median_ticket, sample)
    ones = np.ones(len(examples))

    def calibrate_levels(estimate: np.ndarray, outcome: np.ndarray, weight: np.ndarray | float = 1.0) -> np.ndarray:
        """Scale `estimate` to each campaign's total outcome. One average pseudo-row keeps the factor above 0."""
        pseudo_row = np.mean(weight * estimate) or 1.0
        observed_totals = np.bincount(campaign, weight * outcome) + pseudo_row
        estimated_totals = np.bincount(campaign, weight * estimate) + pseudo_row
        return estimate * (observed_totals / estimated_totals)[campaign]

    def predict_outcome(outcome: np.ndarray, initial: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """Refine the `initial` estimate of `outcome` by a regression in which it is the offset."""
        coefficients = fit_regression(
            "poisson",
            terms[:, sample],
            outcome[sample] + EPSILON,
            penalty=RIDGE_PENALTY,
            weight=weight[sample] + EPSILON,
            offset=np.log(calibrate_levels(initial, outcome, weight)[sample]),
            tolerance=SOLVER_TOLERANCE,
        )
        log_factor = coefficients[0] + np.einsum("i,ij->j", coefficients[1:].astype(np.float32), terms)
        return calibrate_levels(initial * np.exp(log_factor), outcome, weight)

    visit_rate = get_visit_rate(examples)
    expected_visits = predict_outcome(visits, visit_rate + RATE_SMOOTHING * visit_rate.mean() + MIN_VISIT_RATE, ones)
    nominal_variance = compute_nominal_variance(expected_visits)
    squared_residuals = ((visits - expected_visits) ** 2 / nominal_variance).clip(max=MAX_SQUARED_RESIDUAL)
    dispersion = predict_outcome(squared_residuals, ones, ones)
    variance = dispersion * nominal_variance + VARIANCE_FLOOR * calibrate_levels(ones, visits)

    ticket_ratio = spend / visits.clip(min=1) / ticket
    ratio_weight = np.sqrt(visits)
    ticket_ratio = ticket_ratio.clip(0, MAX_TICKET_RATIO * (ticket_ratio @ ratio_weight + 1) / (ratio_weight.sum() + 1))
    expected_spend = expected_visits * ticket * predict_outcome(ticket_ratio, ones, ratio_weight)
    ticket = ticket * calibrate_levels(ones, ticket_ratio, ratio_weight)
    visit_residual = (visits - expected_visits) * ticket
    follow_up_spend = examples.follow_up_spend.to_numpy(float)
    follow_up_residual = follow_up_spend - calibrate_levels(expected_spend, follow_up_spend)
    return OutcomeBaseline(
        median_ticket=median_ticket,
        ticket=ticket,
        expected_spend=expected_spend,
        residuals=np.array([visit_residual, spend - expected_spend - visit_residual, follow_up_residual]),
        noise_std=ticket * np.sqrt(variance),
        dispersion=float(np.median(dispersion)),
    )


def _build_spline_terms(examples: pd.DataFrame, ticket: np.ndarray, median_ticket: float, sample: slice) -> np.ndarray:
    """Return hinge splines of the features' standardised logarithms, shape (term_count, example_count)."""
    offsets = LOG_OFFSETS | GOAL_LOG_OFFSETS if "goal_visit_rate" in examples else LOG_OFFSETS
    columns = [examples[name].to_numpy() + offset for name, offset in offsets.items()]
    columns.append(ticket)
    columns.append(examples.recent_spend_rate.to_numpy() + SPEND_LOG_OFFSET * median_ticket)
    logs = np.log(np.array(columns, np.float32))
    logs -= logs[:, sample].mean(axis=1, keepdims=True)
    scale = logs[:, sample].std(axis=1, keepdims=True) + MIN_LOG_STD
    terms = np.empty((1 + len(KNOTS), *logs.shape), np.float32)
    np.clip(logs / scale, -MAX_Z_SCORE, MAX_Z_SCORE, out=terms[0])
    for hinges, knot in zip(terms[1:], KNOTS, strict=True):
        np.maximum(terms[0], knot, out=hinges)
    return terms.reshape(-1, len(examples))
