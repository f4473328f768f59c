"""Computes how precisely a campaign's design measures its uplift, and how many campaigns a decision needs."""

from math import ceil, sqrt
from statistics import NormalDist

import numpy as np
import pandas as pd

from tillwise.analysis.forecast.period_forecast import PeriodForecast
from tillwise.schemas.campaign_summary import LargerTest, Power

# The effect, in standard errors, that a two-sided test at the 5% level detects with 80% power.
DETECTABLE_STANDARD_ERRORS = NormalDist().inv_cdf(0.975) + NormalDist().inv_cdf(0.8)
MAX_BAND_COUNT = 20
MIN_BAND_SIZE = 30
LARGER_CONTROL_SHARES = (0.1, 0.2, 0.3, 0.5)
MAX_CONTROL_PERCENT = 50  # a larger control group is less precise
MAX_RELATIVE_ERROR = 0.95  # a larger test is offered only if it reduces the standard error to this fraction
MAX_CAMPAIGN_COUNT = 10_000  # more count as infinitely many
MIN_CONTROL_PROPENSITY = 1e-6  # below it, a member is always contacted


def estimate_spend_variances(past: PeriodForecast, expected_spend: np.ndarray, period_fraction: float) -> np.ndarray:
    """Estimate the variance of each member's spend around its forecast, in squared currency units.

    It is proportional to the expected spend, at the ratio that customers in the same band of forecasts had in `past`.

    Args:
        past: The forecast and the actual spend of a finished period. Some forecast must be positive.
        expected_spend: Each member's forecast for the campaign's days.
        period_fraction: The campaign's length divided by the period's.
    """
    is_forecast = past.is_known & (past.spend > 0)
    order = past.spend[is_forecast].argsort()
    forecast = past.spend[is_forecast][order]
    residuals = past.actual_spend[is_forecast][order] - forecast
    band_count = np.clip(len(forecast) // MIN_BAND_SIZE, 1, MAX_BAND_COUNT)
    starts = np.arange(band_count) * len(forecast) // band_count
    dispersions = np.add.reduceat(residuals**2, starts) / np.add.reduceat(forecast, starts)
    bands = forecast[starts[1:]].searchsorted(expected_spend / period_fraction)
    return np.asarray(dispersions[bands] * expected_spend)


def compute_uplift_error(propensities: np.ndarray, spend: np.ndarray, variances: np.ndarray) -> float | None:
    """Return the standard error of the contacts' measured uplift, as a fraction of their spend.

    A control with the contact probability p stands for p ÷ (1 − p) contacts. So a member adds its variance times
    p + p² ÷ (1 − p) = p ÷ (1 − p) to the variance of the total effect.

    Args:
        propensities: Each member's probability of any contact, shape (member_count,).
        spend: Each member's expected spend without a contact.
        variances: The variance of that spend.

    Returns:
        None if no member with any expected spend is randomised.
    """
    is_randomized = propensities < 1 - MIN_CONTROL_PROPENSITY
    propensities = propensities[is_randomized]
    total_spend = propensities @ spend[is_randomized]
    if not total_spend:
        return None
    return float(sqrt((propensities / (1 - propensities)) @ variances[is_randomized]) / total_spend)


def compute_power(members: pd.DataFrame, uplift: float) -> Power:
    """Compute the minimum detectable effect, and the precision and the price of larger control groups.

    Args:
        members: Both groups, with `propensity` (of any contact), `expected_spend`, `variance` and `expected_gain`.
        uplift: The expected effect, as a fraction of the contacts' spend.
    """
    propensities = members.propensity.to_numpy()
    spend = members.expected_spend.to_numpy()
    variances = members.variance.to_numpy()

    def compute_error(min_control_share: float) -> float | None:
        return compute_uplift_error(propensities.clip(max=1 - min_control_share), spend, variances)

    def can_detect_uplift(min_control_share: float) -> bool:
        error = compute_error(min_control_share)
        return error is not None and DETECTABLE_STANDARD_ERRORS * error <= abs(uplift)

    shares = (percent / 100 for percent in range(1, MAX_CONTROL_PERCENT + 1))
    share_needed = next(filter(can_detect_uplift, shares), None)

    standard_error = compute_error(0)
    larger_tests = []
    for control_share in LARGER_CONTROL_SHARES:
        larger_error = compute_error(control_share)
        if larger_error is None or (standard_error is not None and larger_error > MAX_RELATIVE_ERROR * standard_error):
            continue
        withheld_contacts = (propensities - (1 - control_share)).clip(min=0)
        larger_test = LargerTest(
            control_share=control_share,
            control=round((1 - propensities + withheld_contacts).sum()),
            profit_given_up=withheld_contacts @ members.expected_gain.to_numpy(),
            detectable_uplift=DETECTABLE_STANDARD_ERRORS * larger_error,
        )
        larger_tests.append(larger_test)

    detectable_uplift = None
    detectable_lift = None
    if standard_error is not None:
        detectable_uplift = DETECTABLE_STANDARD_ERRORS * standard_error
        detectable_lift = detectable_uplift * np.average(spend, weights=propensities)
    return Power(
        detectable_lift=detectable_lift,
        detectable_uplift=detectable_uplift,
        share_needed=share_needed,
        larger_tests=larger_tests,
    )


def compute_campaign_count(detectable_uplift: float | None, difference: float) -> int | None:
    """Return how many independent campaigns of one design, pooled, detect a `difference` in uplift.

    >>> compute_campaign_count(0.1, 0.04)
    7

    Returns:
        None if no feasible number does: there is no control group, or the difference is about 0.
    """
    if detectable_uplift is None or abs(difference) * sqrt(MAX_CAMPAIGN_COUNT) <= detectable_uplift:
        return None
    return max(ceil((detectable_uplift / difference) ** 2), 1)
