"""Forecasts each customer's spend in a period, split into spend as a bad and as a good customer.

Two regressions on linear splines of the features are fitted: a Poisson regression for the spend, and a logistic
regression for the good customers' share of it. They are trained on several earlier periods, the latest with the most
weight, and blended with the MBG/NBD model. Costs and uplifts are not inputs, so one forecast serves any campaign.

Spend is measured in spend units: one unit is the minimum spend of a good customer in the previous period.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tillwise.analysis.forecast.mbg_nbd import compute_expected_spend, compute_retention, fit_mbg_nbd
from tillwise.analysis.forecast.purchase_history import PurchaseHistory
from tillwise.analysis.forecast.spend_features import FeatureBuilder, PurchaseFeatures
from tillwise.analysis.forecast.splines import build_spline_terms, compute_linear_predictor, fit_spline_scaling
from tillwise.analysis.forecast.training import (
    build_good_share_terms,
    build_origin_terms,
    fit_good_share,
    list_training_origins,
    subsample_rows,
)
from tillwise.analysis.profiles.labels import compute_top_spend_threshold
from tillwise.analysis.regression import compute_sigmoid, fit_regression
from tillwise.runtime.errors.forecast_errors import HistoryTooShortError, TooFewBuyersError
from tillwise.schemas.forecast_records import ForecastDriver, ValueModel
from tillwise.schemas.ledger_records import MONEY_UNIT
from tillwise.schemas.periods import Period

RIDGE_PENALTY = 8.0
SOLVER_TOLERANCE = 0.1
ORIGIN_DECAY = 0.5  # a training period's weight, relative to the next one's
DOWNWEIGHTING_SPEND_RATE = 2.0  # in spend units per period; a customer's weight falls above it

# Spend is capped at the larger of these.
MIN_SPEND_CAP = 10.0  # in spend units
SPEND_RATE_CAP_MULTIPLE = 2.5  # of the customer's spend rate

# A row's sampling importance is its absolute residual plus these.
RELATIVE_IMPORTANCE = 0.3  # of the spend rate
MIN_IMPORTANCE = 0.03  # in spend units

MBG_NBD_WEIGHT = 0.4  # in the blend
MBG_NBD_HALVING_VISITS = 30  # the visit count at which that weight is halved

# These keep a sum or a logarithm defined where every value is zero.
MIN_KNOT_WEIGHT = 1e-9
MIN_OUTCOME = 1e-6
MIN_DRIVER_VARIANCE = 1e-12


class TrainingPeriod(NamedTuple):
    features: PurchaseFeatures  # at the period's start
    spend: np.ndarray  # relative to the period's threshold for good customers, shape (known_count,)


class RegressionForecast(NamedTuple):
    """Both arrays have shape (known_count,)."""

    spend: np.ndarray  # in currency units per period
    good_share: np.ndarray


@dataclass(frozen=True)
class TrainingRows:
    """Customers at the start of the training periods. The last axis of each array has length row_count."""

    values: np.ndarray  # shape (feature_count, row_count)
    spend: np.ndarray  # as in `TrainingPeriod`
    weight: np.ndarray
    origin_index: np.ndarray


def fit_value_model(
    history: PurchaseHistory, period: Period, *, first_day: int, top_percent: float, until: int | None = None
) -> ValueModel:
    """Fit the spend forecast for `period`.

    Args:
        history: The sampled customers' visits.
        period: The period to forecast.
        first_day: The first day of the shop's sales.
        top_percent: The percentage of a period's buyers who are good customers.
        until: The first day that is excluded from training. The default is the period's first day.

    Raises:
        HistoryTooShortError: The sales before `until` cover no more than one period.
        TooFewBuyersError: No training period has a threshold for good customers.
    """
    if until is None:
        until = period.start_day
    if until - first_day <= period.days:
        raise HistoryTooShortError(str(period), history_days=max(until - first_day, 0), period_days=period.days)
    visit_amounts = history.amount[(history.day < until) & (history.amount > 0)]
    if len(visit_amounts) == 0:
        raise TooFewBuyersError(str(period))
    median_spend = float(np.median(visit_amounts)) / MONEY_UNIT
    builder = FeatureBuilder(history, median_spend, first_day)
    spend_unit = compute_spend_unit(history, until, period.days, top_percent)
    training_periods = list(_build_training_periods(builder, until, period.days, top_percent))
    if not training_periods or not np.isfinite(spend_unit):
        raise TooFewBuyersError(str(period))
    rows = _sample_training_rows(training_periods, history.customers)

    # Weighting by spend positions the knots among the active customers, and not among the many who have left.
    scaling = fit_spline_scaling(rows.values, rows.weight * rows.spend.clip(max=1) + MIN_KNOT_WEIGHT)
    terms = build_spline_terms(rows.values, scaling)
    all_coefficients = fit_regression(
        "poisson",
        np.vstack([terms, build_origin_terms(rows.origin_index)]),
        rows.spend + MIN_OUTCOME,
        penalty=RIDGE_PENALTY,
        weight=rows.weight,
        tolerance=SOLVER_TOLERANCE,
    )
    spend_coefficients = all_coefficients[: len(terms) + 1]
    log_spend = compute_linear_predictor(spend_coefficients, terms)
    good_share_terms = np.vstack([terms, build_good_share_terms(log_spend)])
    drivers = training_periods[0].features.drivers
    return ValueModel(
        period=period,
        until=until,
        first_day=first_day,
        median_spend=median_spend,
        spend_unit=spend_unit,
        scaling=scaling,
        spend_coefficients=spend_coefficients.tolist(),
        good_share_coefficients=fit_good_share(good_share_terms, rows.spend, rows.weight),
        mbg_nbd=fit_mbg_nbd(history, builder.log_spend, until, period.days),
        drivers=_compute_driver_shares(drivers, terms, spend_coefficients[1:], rows.weight * np.exp(log_spend)),
    )


def forecast_spend(model: ValueModel, history: PurchaseHistory) -> np.ndarray:
    """Forecast each customer's spend, without season or trend.

    Args:
        model: The fitted model.
        history: Any customers' visits.

    Returns:
        The spend as a bad and as a good customer, which sum to the expected spend, in currency units, shape
        (2, customer_count). Both are 0 for a customer with no visit yet.
    """
    features = build_latest_features(model, history)
    return blend_forecasts(model, features, apply_regressions(model, features))


def apply_regressions(model: ValueModel, features: PurchaseFeatures) -> RegressionForecast:
    """Apply the two regressions to the result of `build_latest_features`."""
    terms = build_spline_terms(features.values, model.scaling)
    log_spend = compute_linear_predictor(model.spend_coefficients, terms)
    good_share_terms = np.vstack([terms, build_good_share_terms(log_spend)])
    good_share = compute_sigmoid(compute_linear_predictor(model.good_share_coefficients, good_share_terms))
    max_log_spend = np.log(_compute_spend_cap(features.spend_rate))
    return RegressionForecast(np.exp(np.minimum(log_spend, max_log_spend)) * model.spend_unit, good_share)


def blend_forecasts(model: ValueModel, features: PurchaseFeatures, regression: RegressionForecast) -> np.ndarray:
    """Blend `regression` with the MBG/NBD model's forecast. The result is that of `forecast_spend`."""
    inputs = features.mbg_nbd_inputs
    threshold = model.spend_unit / model.median_spend
    mbg_nbd_spend = model.median_spend * compute_expected_spend(model.mbg_nbd, inputs, threshold=threshold)
    mbg_nbd_weight = MBG_NBD_WEIGHT / (1 + inputs.visit_count / MBG_NBD_HALVING_VISITS)
    class_shares = np.array([1 - regression.good_share, regression.good_share])
    blended_spend = (1 - mbg_nbd_weight) * regression.spend * class_shares + mbg_nbd_weight * mbg_nbd_spend

    spend = np.zeros((2, len(features.is_known)))
    spend[:, features.is_known] = blended_spend * compute_retention(model.mbg_nbd, inputs, model.lead_periods)
    return spend


def build_latest_features(model: ValueModel, history: PurchaseHistory) -> PurchaseFeatures:
    """Build the features as of `model.until`."""
    builder = FeatureBuilder(history, model.median_spend, model.first_day)
    return builder.build_features(model.until, model.period.days, model.spend_unit)


def compute_spend_unit(history: PurchaseHistory, until: int, period_days: int, top_percent: float) -> float:
    """Compute a good customer's minimum spend in the period before the day `until`, in currency units.

    If nobody bought in that period, two periods are used. The result is infinite if nobody bought in either.
    """
    threshold = compute_top_spend_threshold(history.sum_spend(until - period_days, until), top_percent)
    if np.isfinite(threshold):
        return threshold
    return compute_top_spend_threshold(history.sum_spend(until - 2 * period_days, until), top_percent)


def _build_training_periods(
    builder: FeatureBuilder, until: int, period_days: int, top_percent: float
) -> Iterator[TrainingPeriod]:
    """Yield the training periods, latest first."""
    for origin in list_training_origins(until, period_days, builder.first_day):
        spend = builder.history.sum_spend(origin, origin + period_days)
        threshold = compute_top_spend_threshold(spend, top_percent)
        spend_unit = compute_spend_unit(builder.history, origin, period_days, top_percent)
        if np.isfinite(threshold) and np.isfinite(spend_unit):
            features = builder.build_features(origin, period_days, spend_unit)
            capped_spend = np.minimum(spend[features.is_known] / threshold, _compute_spend_cap(features.spend_rate))
            yield TrainingPeriod(features, capped_spend)


def _sample_training_rows(periods: list[TrainingPeriod], customers: np.ndarray) -> TrainingRows:
    """Concatenate the periods' rows, and subsample them in favour of the most informative."""
    origin_index = np.repeat(np.arange(len(periods)), [len(period.spend) for period in periods])
    spend = np.concatenate([period.spend for period in periods])
    spend_rate = np.concatenate([period.features.spend_rate for period in periods])
    row_customers = np.concatenate([customers[period.features.is_known] for period in periods])
    # The variance of spend grows with its size, and a few large customers must not determine the coefficients.
    weight = ORIGIN_DECAY ** (origin_index + 1) / (spend_rate / DOWNWEIGHTING_SPEND_RATE).clip(min=1)
    expected_residual = RELATIVE_IMPORTANCE * np.maximum(np.sqrt(spend_rate), spend_rate)
    importance = weight * (np.abs(spend - spend_rate) + expected_residual + MIN_IMPORTANCE)
    rows, sampling_weight = subsample_rows(importance, origin_index, row_customers)
    values = np.concatenate([period.features.values for period in periods], axis=1).take(rows, axis=1)
    return TrainingRows(values, spend[rows], weight[rows] * sampling_weight, origin_index[rows])


def _compute_spend_cap(spend_rate: np.ndarray) -> np.ndarray:
    return np.maximum(MIN_SPEND_CAP, SPEND_RATE_CAP_MULTIPLE * spend_rate)


def _compute_driver_shares(
    drivers: tuple[ForecastDriver, ...], terms: np.ndarray, coefficients: np.ndarray, weight: np.ndarray
) -> dict[ForecastDriver, float]:
    """Compute each driver's share of the variance of the log forecast. A negative contribution counts as zero.

    Args:
        drivers: Each feature's driver.
        terms: The spline terms, shape (term_count, row_count).
        coefficients: Without the intercept, shape (term_count,).
        weight: Shape (row_count,).
    """
    log_forecast = coefficients @ terms
    deviation = log_forecast - np.average(log_forecast, weights=weight)
    term_covariances = coefficients * (terms @ (weight * deviation))
    feature_covariances = term_covariances.reshape(-1, len(drivers)).sum(axis=0)
    contributions = {}
    for driver in dict.fromkeys(drivers):
        covariance = feature_covariances[np.array(drivers) == driver].sum()
        contributions[driver] = max(covariance, MIN_DRIVER_VARIANCE)
    total = sum(contributions.values())
    return {driver: contribution / total for driver, contribution in contributions.items()}
