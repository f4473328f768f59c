"""Chooses each customer's probability of each action, trading the campaign's profit against what it teaches.

Comparing an action with no contact at the probabilities p and p₀ yields the Fisher information p p₀ ÷ (p + p₀), per
unit of noise variance. `analysis.uplift.information_value` prices that information, for each customer and action, by
the later decisions that it would improve. A customer's probabilities maximise

    Σ over actions of  p × gain + information value × p p₀ ÷ (p + p₀).

With one action, p = ½ + gain ÷ (2 × information value), clipped to [0, 1]. This is a tie-breaker design: customers near
break-even are randomised, and those far from it are not.
"""

from typing import NamedTuple

import numpy as np

MAX_CONTACT_PROPENSITY = 0.97  # every contact has controls, and a control's weight p ÷ (1 − p) is at most 32.3
MIN_PROPENSITY = 0.02  # a smaller one becomes 0, so a contact's weight 1 ÷ p is at most 50
BISECTION_STEP_COUNT = 24
MIN_RELATIVE_VALUE = 1e-3  # the floor of an information value, as a share of the customer's best gain
TINY = 1e-12


class LearningEstimate(NamedTuple):
    """The economics of a campaign's randomisation, in currency units.

    Attributes:
        cost: The expected profit that this campaign forgoes, against giving each customer their best action.
        value: The expected additional profit of later campaigns. It is a first-order estimate, and errs low.
    """

    cost: float
    value: float


def compute_propensities(gain_mean: np.ndarray, information_value: np.ndarray) -> np.ndarray:
    """Return each customer's probability of each action. The remainder of a row is the probability of no contact.

    A budget or a cap enters as a shadow price, which the caller subtracts from `gain_mean`.

    Args:
        gain_mean: The expected profit of a contact in currency units, or NaN if the action is forbidden, shape
            (customer_count, action_count).
        information_value: Non-negative, in currency units, with the same shape. At 0, the best action is chosen if its
            gain is positive.

    Returns:
        Shape (customer_count, action_count). Each row sums to at most `MAX_CONTACT_PROPENSITY`.

    >>> gains = np.array([[-30.0], [-10], [0], [30]])
    >>> compute_propensities(gains, np.full((4, 1), 20.0)).round(2).ravel().tolist()
    [0.0, 0.25, 0.5, 0.97]
    """
    is_candidate = gain_mean + information_value > 0  # false for NaN
    single_action_propensities = 0.5 + gain_mean / (2 * information_value + TINY)
    propensities = np.where(is_candidate, single_action_propensities.clip(max=1), 0.0)
    rows = np.flatnonzero(is_candidate.sum(axis=1) > 1)
    if len(rows):
        candidate_gains = np.where(is_candidate[rows], gain_mean[rows], -np.inf)
        candidate_values = np.where(is_candidate[rows], information_value[rows], 0.0)
        propensities[rows] = _solve_competing_actions(candidate_gains.T.copy(), candidate_values.T.copy()).T
    contact_propensities = propensities.sum(axis=1, keepdims=True)
    propensities *= MAX_CONTACT_PROPENSITY / contact_propensities.clip(min=MAX_CONTACT_PROPENSITY)
    return np.where(propensities >= MIN_PROPENSITY, propensities, 0.0)


def estimate_learning(
    gain_mean: np.ndarray, information_value: np.ndarray, propensities: np.ndarray
) -> LearningEstimate:
    """Estimate what `propensities` cost and teach. The arrays are as for `compute_propensities`.

    Under a budget or a cap, pass `gain_mean` net of the shadow prices, so that the cost excludes the limit's own.

    >>> estimate_learning(np.array([[-10.0]]), np.array([[20.0]]), np.array([[0.25]]))
    LearningEstimate(cost=2.5, value=3.75)
    """
    gains = np.where(np.isfinite(gain_mean), gain_mean, 0.0)
    cost = gains.max(axis=1, initial=0).sum() - (propensities * gains).sum()
    value = np.nansum(information_value * compute_information(propensities))
    return LearningEstimate(cost=float(cost), value=float(value))


def compute_information(propensities: np.ndarray) -> np.ndarray:
    """Return p p₀ ÷ (p + p₀) for `propensities` of shape (customer_count, action_count)."""
    control_propensities = (1 - propensities.sum(axis=1, keepdims=True)).clip(min=0)
    return propensities * control_propensities / (propensities + control_propensities).clip(min=TINY)


def _solve_competing_actions(gains: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Maximise the module's objective. All arrays have shape (action_count, customer_count).

    With s = p ÷ (p + p₀) and the Lagrange multiplier μ, the optimum has gain + value × (1 − s)² = μ for each action
    with s > 0, and Σ value × s² = μ. The sum falls as μ rises, so μ is found by bisection.
    """
    low = gains.max(axis=0).clip(min=0)
    values = np.maximum(values, MIN_RELATIVE_VALUE * low + TINY)
    high = (gains + values).max(axis=0)

    def compute_shares(multiplier: np.ndarray) -> np.ndarray:
        return 1 - np.sqrt(((multiplier - gains) / values).clip(TINY, 1))

    for _ in range(BISECTION_STEP_COUNT):
        middle = (low + high) / 2
        is_below_root = (values * compute_shares(middle) ** 2).sum(axis=0) > middle
        low = np.where(is_below_root, middle, low)
        high = np.where(is_below_root, high, middle)
    shares = compute_shares(low)
    odds = shares / (1 - shares)
    return odds / (1 + odds.sum(axis=0))
