"""Finds the score above which a contact is profitable: section 3 of Mizuno et al., with the cases that it omits."""

from dataclasses import dataclass
from math import exp, log

import numpy as np

from tillwise.schemas.study_tables import ThresholdReason

Z_GRID = np.arange(21) / 20
RATE_BRACKET = (1e-4, 1e3)  # beyond either end, the curve has the same values on the grid
RATE_GRID_SIZE = 101
RATE_REFINEMENTS = 5


@dataclass(frozen=True)
class CellFit:
    """Equation 3.1, fitted to the scores of customers whose class is known.

    Attributes:
        alpha: The rate at which the share of bad customers above z falls.
        beta: The same rate for good customers.
        good_share: λ, the share of good customers.
        error: The root mean square error, in shares of a class.
    """

    alpha: float
    beta: float
    good_share: float
    error: float


@dataclass(frozen=True)
class Optimum:
    """The profit-maximising threshold.

    Attributes:
        z: Contact the customers whose score is at least this.
        precision: The expected share of good customers among those contacted. NaN if nobody is contacted.
        recall: The expected share of good customers who are contacted.
        reason: The case of the theorem that applies. Its value is a sentence.
    """

    z: float
    precision: float
    recall: float
    reason: ThresholdReason


def compute_share_above(rate: float | np.ndarray, z: np.ndarray) -> np.ndarray:
    """Return the share of a class that scores at least z, by equation 3.1: exp(−rate × z ÷ (1 − z))."""
    odds = np.divide(z, 1 - z, out=np.full(len(z), np.inf), where=z < 1)
    return np.exp(-rate * odds)


def count_scores_above(scores: np.ndarray, z: np.ndarray) -> np.ndarray:
    """Count the scores that are at least each z."""
    return len(scores) - np.searchsorted(np.sort(scores), z)


def fit_cells(scores: np.ndarray, good: np.ndarray) -> CellFit:
    """Fit α to the bad customers and β to the good, by least squares on z = 0, 0.05, ..., 1.

    Args:
        scores: Values in [0, 1), shape (customer_count,).
        good: True for a good customer, shape (customer_count,). Both classes must be present.
    """
    alpha, bad_squared_error = _fit_rate(scores[~good])
    beta, good_squared_error = _fit_rate(scores[good])
    return CellFit(alpha, beta, float(good.mean()), ((bad_squared_error + good_squared_error) / 2) ** 0.5)


def optimal_threshold(*, alpha: float, beta: float, good_share: float, gamma_bad: float, gamma_good: float) -> Optimum:
    """Find z* by theorem 3.4: with t = ln(−γ_B (1 − λ) α ÷ (γ_G λ β)) ÷ (α − β), z* = t ÷ (1 + t).

    Args:
        alpha: The bad customers' rate in equation 3.1.
        beta: The good customers' rate in equation 3.1.
        good_share: λ, the share of good customers, between 0 and 1.
        gamma_bad: The gain from contacting a bad customer, net of the cost, in currency units.
        gamma_good: The same for a good customer.

    For the paper's LRM at π = 10%, with uplifts of 0% and 2% and a cost of ¥100:

    >>> best = optimal_threshold(alpha=20.05, beta=1.23, good_share=0.1, gamma_bad=-100, gamma_good=542.42)
    >>> round(best.z, 4), round(best.precision, 4), round(best.recall, 4)
    (0.1491, 0.7503, 0.8061)
    """

    def contact_everybody(reason: ThresholdReason) -> Optimum:
        return Optimum(0.0, good_share, 1.0, reason)

    def contact_nobody(reason: ThresholdReason) -> Optimum:
        return Optimum(1.0, np.nan, 0.0, reason)

    is_mean_gain_positive = (1 - good_share) * gamma_bad + good_share * gamma_good > 0
    if gamma_good <= 0 and gamma_bad <= 0:
        return contact_nobody(ThresholdReason.NO_CLASS_PROFITABLE)
    if gamma_good < gamma_bad:
        if is_mean_gain_positive:
            return contact_everybody(ThresholdReason.INVERTED_GAINS_EVERYBODY)
        return contact_nobody(ThresholdReason.INVERTED_GAINS_NOBODY)
    if gamma_bad >= 0:
        return contact_everybody(ThresholdReason.BOTH_CLASSES_PROFITABLE)
    if alpha <= beta:
        if is_mean_gain_positive:
            return contact_everybody(ThresholdReason.NO_SIGNAL_EVERYBODY)
        return contact_nobody(ThresholdReason.NO_SIGNAL_NOBODY)
    precision = -gamma_bad * alpha / (gamma_good * beta - gamma_bad * alpha)  # equation 3.10
    if precision <= good_share:  # Lemma 3.3 overlooks this case, in which R* would exceed 1
        return contact_everybody(ThresholdReason.LOWEST_SCORES_PROFITABLE)
    odds = log(-gamma_bad * (1 - good_share) * alpha / (gamma_good * good_share * beta)) / (alpha - beta)
    return Optimum(odds / (1 + odds), precision, exp(-beta * odds), ThresholdReason.INTERIOR_OPTIMUM)


def _fit_rate(scores: np.ndarray) -> tuple[float, float]:
    """Return the best rate and its mean squared error. The error has flat regions, so this refines a global grid."""
    observed_shares = count_scores_above(scores, Z_GRID) / len(scores)
    low, high = RATE_BRACKET
    for _ in range(RATE_REFINEMENTS):
        rates = np.geomspace(low, high, RATE_GRID_SIZE)
        errors = ((compute_share_above(rates[:, None], Z_GRID) - observed_shares) ** 2).mean(axis=1)
        best_index = int(errors.argmin())
        low = rates[max(best_index - 1, 0)]
        high = rates[min(best_index + 1, len(rates) - 1)]
    return float(rates[best_index]), float(errors[best_index])
