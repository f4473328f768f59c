"""Estimates lift: the incremental spend per contacted customer.

The estimate is a difference of weighted means (Hájek's estimator). A contact has the weight 1, and a control with the
propensity p has p / (1 − p): the number of contacts that they stand for. With equal propensities this is the plain
difference of means.

The only source of error is the random assignment. A small control group usually contains none of the few largest
spenders, so its own variance would be too small exactly when its mean is too low. Each group's variance is therefore
estimated from the residuals of both groups, weighted by what each customer would contribute to it. A group whose own
variance exceeds that by `MAX_VARIANCE_RATIO` does contain such a spender, and its own variance is used.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.special import stdtrit

from tillwise.analysis.measurement.covariates import GROUP_COUNT, adjust_for_covariates, center_within_groups
from tillwise.schemas.campaign_records import Interval

CONFIDENCE_LEVEL = 0.95
MIN_SAMPLE_SIZE = 3
MAX_VARIANCE_RATIO = 3
MAX_PROPENSITY = 0.99  # larger ones are clipped, so that a control stands for at most 99 contacts
MIN_PROPENSITY = 1e-6


class Population(Enum):
    """The customers over whom an effect is averaged."""

    TREATED = auto()
    OVERLAP = auto()  # each customer in proportion to p (1 − p), so both groups' weights are at most 1


@dataclass(frozen=True)
class LiftEstimate:
    """The incremental spend per contacted customer, in currency units.

    Attributes:
        residuals: The columns `residual` and `weight`, indexed by customer. The weights sum to 1 over the treated, and
            to −1 over the controls.
    """

    value: float
    variance: float
    degrees_of_freedom: float
    residuals: pd.DataFrame

    @property
    def interval(self) -> Interval:
        return combine_lifts([self], [1.0])


def estimate_lift(
    spend: pd.Series,
    is_treated: pd.Series,
    covariates: pd.DataFrame | None = None,
    *,
    propensity: pd.Series | None = None,
    population: Population = Population.TREATED,
) -> LiftEstimate:
    """Estimate the intention-to-treat effect on spend.

    Args:
        spend: Each customer's spend during the campaign, in currency units, indexed by customer.
        is_treated: True for the contacted group, in the same order.
        covariates: Pre-campaign values in the same order, with the best single predictor of spend in the first column.
        propensity: Each customer's probability of treatment, in the same order. By default it is the same for all.
        population: Whose mean effect to estimate.

    Raises:
        ValueError: A group is empty, or there are fewer than `MIN_SAMPLE_SIZE` customers.

    >>> lift = estimate_lift(pd.Series([12.0, 14, 16, 9, 11]), pd.Series([True, True, True, False, False]))
    >>> lift.value
    4.0
    """
    outcome = spend.to_numpy(float)
    treated = is_treated.to_numpy(bool)
    if len(outcome) < MIN_SAMPLE_SIZE or treated.all() or not treated.any():
        raise ValueError(f"is_treated must have both values, and at least {MIN_SAMPLE_SIZE} rows.")
    probability = np.full(len(outcome), 0.5) if propensity is None else clip_propensity(propensity)
    density = probability if population is Population.TREATED else probability * (1 - probability)
    treated_importance = density**2 / probability  # a customer's expected squared weight in that group
    control_importance = density**2 / (1 - probability)
    importance = treated_importance + control_importance
    if covariates is not None:
        outcome = adjust_for_covariates(outcome, treated, covariates.to_numpy(float), importance)

    weights = density / np.where(treated, probability, 1 - probability)
    value = np.average(outcome[treated], weights=weights[treated])
    value -= np.average(outcome[~treated], weights=weights[~treated])
    residuals = center_within_groups(outcome, treated, weights)
    weights /= np.where(treated, weights[treated].sum(), -weights[~treated].sum())
    variance = _estimate_mean_variance(residuals, weights, treated, treated_importance)
    variance += _estimate_mean_variance(residuals, weights, ~treated, control_importance)
    effective_size = importance.sum() ** 2 / np.square(importance).sum()
    return LiftEstimate(
        value=float(value),
        variance=variance,
        degrees_of_freedom=max(effective_size - GROUP_COUNT, 1),
        residuals=pd.DataFrame({"residual": residuals, "weight": weights}, index=spend.index),
    )


def clip_propensity(propensity: pd.Series) -> np.ndarray:
    """Bound the propensities, and so the weights."""
    return propensity.to_numpy(float).clip(MIN_PROPENSITY, MAX_PROPENSITY)


def combine_lifts(
    lifts: Sequence[LiftEstimate], weights: Sequence[float], confidence_level: float = CONFIDENCE_LEVEL
) -> Interval:
    """Return the weighted sum of `lifts`, with a t interval on Satterthwaite's degrees of freedom.

    Each lift has its own control group, so different control shares and seasons cannot bias the sum.
    """
    value = sum(weight * lift.value for lift, weight in zip(lifts, weights, strict=True))
    variances = np.square(weights) * [lift.variance for lift in lifts]
    if not variances.any():
        return Interval(value=value, low=value, high=value)
    covariance = 0.0
    if len(lifts) > 1:
        covariance = float(np.array(weights) @ _estimate_covariances(lifts) @ weights)
    degrees_of_freedom = variances.sum() ** 2 / np.sum(variances**2 / [lift.degrees_of_freedom for lift in lifts])
    standard_error = np.sqrt(variances.sum() + max(covariance, 0))
    half_width = float(stdtrit(degrees_of_freedom, (1 + confidence_level) / 2) * standard_error)
    return Interval(value=value, low=value - half_width, high=value + half_width)


def _estimate_mean_variance(
    residuals: np.ndarray, weights: np.ndarray, in_group: np.ndarray, importance: np.ndarray
) -> float:
    """Return the variance of one group's weighted mean. The arguments cover both groups."""
    squared_residuals = np.square(residuals)
    squared_weights = np.square(weights[in_group])
    pooled_variance = np.average(squared_residuals, weights=importance)
    pooled_variance *= len(residuals) / (len(residuals) - GROUP_COUNT)
    group_variance = np.average(squared_residuals[in_group], weights=squared_weights)
    if group_variance <= MAX_VARIANCE_RATIO * pooled_variance:
        group_variance = pooled_variance
    return float(group_variance * squared_weights.sum())


def _estimate_covariances(lifts: Sequence[LiftEstimate]) -> np.ndarray:
    """Return the covariance matrix of `lifts`, with a zero diagonal.

    An entry is near zero for independent assignments, even of the same customers, but not for a reused control group.
    """
    rows, customers = pd.factorize(np.concatenate([lift.residuals.index for lift in lifts]))
    columns = np.repeat(np.arange(len(lifts)), [len(lift.residuals) for lift in lifts])

    def compute_gram_matrix(vectors: list[pd.Series]) -> np.ndarray:
        matrix = csr_array((np.concatenate(vectors), (rows, columns)), (len(customers), len(lifts)))
        return (matrix.T @ matrix).toarray()

    shared_counts = compute_gram_matrix([np.ones(len(lift.residuals)) for lift in lifts])
    weight_products = compute_gram_matrix([lift.residuals.weight for lift in lifts])
    residual_products = compute_gram_matrix([lift.residuals.residual for lift in lifts])
    return weight_products / shared_counts.clip(min=1) * residual_products * (1 - np.eye(len(lifts)))
