"""Selects the regressions' training periods and rows, and fits the good customers' share of spend.

An origin is the first day of a training period. Origins are indexed from 0, the latest.
"""

import numpy as np
lazy from sklearn.linear_model import LogisticRegression

from tillwise.analysis.forecast.splines import build_hinge_terms

MAX_ORIGINS = 4  # half a period apart
MAX_ROWS = 12_000
RESCALING_PASSES = 4
WEAK_PENALTY_SCALE = 4.0  # multiplies a term, so that the ridge penalty hardly affects its coefficient
GOOD_SHARE_PENALTY = 8.0
GOOD_SHARE_KNOTS = (-2.0, -1.0, 0.0)  # in the log of the forecast spend
PSEUDO_OBSERVATION_WEIGHT = 0.1


def list_training_origins(until: int, period_days: int, first_day: int) -> list[int]:
    """List the origins of the training periods that end by the day `until`, latest first.

    The latest needs one day of sales before it, counted from `first_day`, and the others need a whole period.
    """
    origins = []
    for index in range(MAX_ORIGINS):
        origin = until - period_days - index * period_days // 2
        min_history_days = 1 if index == 0 else period_days
        if origin - first_day >= min_history_days:
            origins.append(origin)
    return origins


def subsample_rows(
    importance: np.ndarray, origin_index: np.ndarray, customers: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Select at most `MAX_ROWS` rows by systematic sampling, with probabilities proportional to `importance`.

    Args:
        importance: Positive values, shape (row_count,).
        origin_index: Each row's training period, shape (row_count,).
        customers: Each row's customer code, shape (row_count,).

    Returns:
        The selected row indices, and their inverse inclusion probabilities.
    """
    probability = np.ones(len(importance))
    if len(importance) > MAX_ROWS:
        probability = importance
        for _ in range(RESCALING_PASSES):  # redistributes the probability that is clipped at 1
            probability = (probability * MAX_ROWS / probability.sum()).clip(max=1)
    order = np.lexsort([customers, origin_index])  # independent of the bucketing
    cumulative_count = np.floor(probability[order].cumsum() + 0.5)
    rows = order[np.diff(cumulative_count, prepend=0) > 0]
    return rows, 1 / probability[rows]


def build_origin_terms(origin_index: np.ndarray) -> np.ndarray:
    """Build an indicator for each training period but the latest, on which the intercept is therefore calibrated.

    Returns:
        Shape (origin_count - 1, row_count).
    """
    return WEAK_PENALTY_SCALE * (origin_index == np.unique(origin_index)[1:, None])


def build_good_share_terms(log_spend: np.ndarray) -> np.ndarray:
    """Build spline terms of shape (4, row_count) from the log forecast spend in spend units, of shape (row_count,)."""
    return WEAK_PENALTY_SCALE * build_hinge_terms(log_spend[None], GOOD_SHARE_KNOTS).astype(np.float32)


def fit_good_share(terms: np.ndarray, spend: np.ndarray, weight: np.ndarray) -> list[float]:
    """Fit the share of spend that comes from good customers, by a spend-weighted logistic regression.

    Args:
        terms: Shape (term_count, row_count).
        spend: Relative to the good customers' threshold, so 1 or more is good, shape (row_count,).
        weight: Sample weights, shape (row_count,).

    Returns:
        The intercept followed by the coefficients.
    """
    has_spend = spend > 0
    # One pseudo-observation per class keeps the fit defined if the buyers are all of one class.
    design = np.vstack([terms.compress(has_spend, axis=1).T, np.zeros((2, len(terms)))])
    is_good = np.append(spend[has_spend] >= 1, [False, True])
    sample_weight = np.append((weight * spend)[has_spend], [PSEUDO_OBSERVATION_WEIGHT, PSEUDO_OBSERVATION_WEIGHT])
    classifier = LogisticRegression(alpha=GOOD_SHARE_PENALTY, solver="newton-cholesky")
    classifier.fit(design, is_good, sample_weight=sample_weight)
    return np.append(classifier.intercept_, classifier.coef_).tolist()
