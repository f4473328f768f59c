"""Defines the training data of one action's effect, and standardises its residuals."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tillwise.analysis.uplift.binning import Features

OUTLIER_STD_COUNT = 5.0  # a residual is clipped only beyond this many standard deviations,
OUTLIER_COUNT_FACTOR = 0.1  # and only if it is among the largest factor × √row_count
VARIANCE_PRIOR_ROW_COUNT = 5  # the weight of the prior that `Trial.noise_std` has the right scale
TINY = 1e-300  # prevents a division by zero


@dataclass(frozen=True)
class Trial:
    """One action's treated customers and their controls. Arrays have shape (row_count,) unless stated.

    The outcome may be split into additive components, each with a separate effect. That reduces the variance if the
    effect tends to lie in a component with little noise.

    Attributes:
        features: The covariates that the effect may depend on.
        multipliers: Amounts that the effect may be proportional to, shape (multiplier_count, row_count).
        assumed_effect: The prior mean of the effect, in the outcome's units.
        is_treated: True for the treatment group.
        propensity: Probability of treatment.
        residuals: The outcome minus its forecast, shape (component_count, row_count). Any component but the first may
            be NaN, where it was not observed.
        noise_std: The residuals' approximate standard deviation. Mainly its ratios between rows matter.
        weight: Sample weights in (0, 1].
        customer: Customer codes, if one customer may have several rows.
    """

    features: Features
    multipliers: np.ndarray
    assumed_effect: np.ndarray
    is_treated: np.ndarray
    propensity: np.ndarray
    residuals: np.ndarray
    noise_std: np.ndarray
    weight: np.ndarray
    customer: np.ndarray | None = None

    @cached_property
    def treatment_residual(self) -> np.ndarray:
        """The R-learner's regressor: the change in each standardised residual that an effect of 1 causes."""
        return (self.is_treated - self.propensity) * np.sqrt(self.weight) / self.noise_std

    @cached_property
    def standardized_residuals(self) -> tuple[np.ndarray, np.ndarray]:
        """The weighted, clipped residuals in units of `noise_std`, and each component's variance. NaN becomes 0."""
        is_observed = ~np.isnan(self.residuals)
        relative_residuals = np.where(is_observed, self.residuals / self.noise_std, 0)
        residuals = np.array([clip_outliers(component) for component in relative_residuals])
        # The rows with the most influence on the effect also set its variance, as in a sandwich estimator.
        influence = np.square(self.treatment_residual * self.multipliers)
        influence = (influence / (influence.mean(axis=1, keepdims=True) + TINY)).mean(axis=0)
        sums_of_squares = residuals**2 @ influence + VARIANCE_PRIOR_ROW_COUNT
        variances = sums_of_squares / (is_observed @ influence + VARIANCE_PRIOR_ROW_COUNT)
        residuals *= np.sqrt(self.weight)
        if self.customer is not None:
            # Cluster by customer: the same control group, used twice over the same days, is no independent evidence.
            scores = self.treatment_residual * self.multipliers[0] * residuals[0]
            design_effect = np.square(np.bincount(self.customer, scores)).sum() / (scores @ scores or 1)
            variances *= max(design_effect, 1)
        return residuals, variances


def clip_outliers(deviations: np.ndarray) -> np.ndarray:
    """Winsorise the few extreme values, such as one wholesale order. A rare value that recurs is not clipped.

    Args:
        deviations: Values centred on 0, shape (row_count,).
    """
    magnitudes = np.abs(deviations)
    rank = max(len(magnitudes) - 2 - int(OUTLIER_COUNT_FACTOR * len(magnitudes) ** 0.5), 0)
    largest_inlier = np.partition(magnitudes, rank)[rank]
    robust_std = np.sqrt(np.square(magnitudes.clip(max=largest_inlier)).mean())
    limit = max(largest_inlier, OUTLIER_STD_COUNT * robust_std) or np.inf
    return deviations.clip(-limit, limit)
