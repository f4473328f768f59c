"""Forecasts each customer's spend on a goal, as a share of their spend in the whole shop.

The prior for that share combines the customer's past share, shrunk to the population's, with their affinity to the
goal's buyers. It is a usable forecast even for a goal with a dozen buyers. A logistic regression on the earlier periods
then corrects it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace

import numpy as np

from tillwise.analysis.forecast.goal_features import GoalFeatures, GoalHistory
from tillwise.analysis.forecast.splines import compute_linear_predictor
from tillwise.analysis.forecast.training import (
    WEAK_PENALTY_SCALE,
    build_good_share_terms,
    fit_good_share,
    list_training_origins,
    subsample_rows,
)
from tillwise.analysis.profiles.labels import compute_top_spend_threshold
from tillwise.analysis.regression import compute_sigmoid, fit_regression
from tillwise.schemas.forecast_records import GoalModel, ValueModel

RIDGE_PENALTY = 100.0
SOLVER_TOLERANCE = 0.01
ORIGIN_DECAY = 0.8  # a training period's weight, relative to the next one's

# Spend on the goal is capped at the sum of these.
BASE_SPEND_CAP = 5.0  # in goal tickets
EXPECTED_SPEND_CAP_MULTIPLE = 4.0  # of the expected spend

MAX_RELATIVE_SPEND = 5.0  # relative to the good customers' threshold
MIN_IMPORTANCE = 0.01  # of a row with neither expected nor actual spend, in goal tickets
SHARE_BOUNDS = (1e-9, 1 - 1e-9)
MIN_VARIANCE = 1e-12
DEFAULT_GOOD_SHARE = 0.35  # of the spend, if there is no training period


@dataclass(frozen=True)
class GoalTrainingRows:
    """The customers who bought anything in a training period. The last axis of each array has length row_count."""

    customer: np.ndarray
    origin_index: np.ndarray
    terms: np.ndarray  # shape (term_count, row_count)
    prior_log_odds: np.ndarray
    period_offset: np.ndarray  # added to the log odds, for the goal's level in that period
    weight: np.ndarray
    shop_spend: np.ndarray  # in goal tickets
    goal_spend: np.ndarray  # in goal tickets
    relative_spend: np.ndarray  # on the goal, relative to the period's threshold for good customers
    log_sizes: np.ndarray  # shape (2, row_count)


def fit_goal_model(
    history: GoalHistory,
    value_model: ValueModel,
    *,
    weight: np.ndarray,
    shop_forecast: np.ndarray,
    revenue_share: float,
    top_percent: float,
) -> GoalModel | None:
    """Fit the goal's share of spend, or return None if the goal has no sales before `value_model.until`.

    Args:
        history: The sampled customers' visits.
        value_model: Defines the training periods.
        weight: Sample weights, shape (customer_count,).
        shop_forecast: The forecast spend in the whole shop, in currency units, shape (customer_count,).
        revenue_share: The share of the total `shop_forecast` to which the goal's forecast is calibrated.
        top_percent: The percentage of a period's buyers who are good customers.
    """
    features = GoalFeatures(history, value_model.until, value_model)
    baseline = features.fit_baseline(weight, top_percent)
    if baseline is None:
        return None
    terms, prior_log_odds = features.build_share_terms(baseline)
    training_periods = list(_build_training_periods(history, value_model, weight, top_percent))
    if training_periods:
        share_coefficients, good_share_coefficients = _fit_regressions(_sample_training_rows(training_periods))
    else:  # the goal is newer than every training period, so the prior is not corrected
        share_coefficients = [0.0] * (len(terms) + 1)
        good_share_coefficients = []
    shares = compute_sigmoid(compute_linear_predictor(share_coefficients, terms) + prior_log_odds)
    return GoalModel(
        baseline=baseline,
        share_coefficients=share_coefficients,
        calibration_factor=revenue_share * (weight @ shop_forecast) / (weight @ (shares * shop_forecast)),
        driver_share=_compute_driver_share(shares, shop_forecast, weight),
        good_share_coefficients=good_share_coefficients,
    )


def forecast_goal_spend(
    model: GoalModel | None, value_model: ValueModel, history: GoalHistory, shop_forecast: np.ndarray
) -> np.ndarray:
    """Forecast each customer's spend on the goal from their `shop_forecast`, of shape (customer_count,).

    Returns:
        The spend as a bad and as a good customer, in currency units, shape (2, customer_count). It is 0 without a
        `model`.
    """
    if model is None:
        return np.zeros((2, len(shop_forecast)))
    features = GoalFeatures(history, value_model.until, value_model)
    terms, prior_log_odds = features.build_share_terms(model.baseline)
    shares = compute_sigmoid(compute_linear_predictor(model.share_coefficients, terms) + prior_log_odds)
    if model.good_share_coefficients:
        good_share_terms = _build_goal_good_share_terms(shares, features.compute_log_sizes(model.baseline))
        good_share = compute_sigmoid(compute_linear_predictor(model.good_share_coefficients, good_share_terms))
    else:
        good_share = np.full(len(shares), DEFAULT_GOOD_SHARE)
    spend = shop_forecast * np.minimum(shares * model.calibration_factor, 1)
    return spend * np.array([1 - good_share, good_share])


def _fit_regressions(rows: GoalTrainingRows) -> tuple[list[float], list[float]]:
    """Return the coefficients for the goal's share of spend, and those for the good customers' share of that."""
    share_coefficients = fit_regression(
        "logistic",
        rows.terms,
        (rows.goal_spend / rows.shop_spend).clip(*SHARE_BOUNDS),
        penalty=RIDGE_PENALTY,
        weight=rows.weight * rows.shop_spend,
        offset=rows.prior_log_odds + rows.period_offset,
        tolerance=SOLVER_TOLERANCE,
    )
    shares = compute_sigmoid(compute_linear_predictor(share_coefficients, rows.terms) + rows.prior_log_odds)
    good_share_terms = _build_goal_good_share_terms(shares, rows.log_sizes)
    return share_coefficients.tolist(), fit_good_share(good_share_terms, rows.relative_spend, rows.weight)


def _compute_driver_share(shares: np.ndarray, shop_forecast: np.ndarray, weight: np.ndarray) -> float:
    """Return the fraction of the variance of ln(shares × shop_forecast) that is due to `shares`."""
    has_forecast = shop_forecast > 0
    log_factors = np.log([shares[has_forecast], shop_forecast[has_forecast]])
    covariance = np.cov(log_factors, aweights=(weight * shares * shop_forecast)[has_forecast], bias=True)
    return np.clip(covariance[0].sum() / (covariance.sum() + MIN_VARIANCE), 0, 1)


def _build_training_periods(
    history: GoalHistory, value_model: ValueModel, weight: np.ndarray, top_percent: float
) -> Iterator[GoalTrainingRows]:
    """Yield the rows of each training period that has sales of the goal both in it and before it."""
    period_days = value_model.period.days
    origins = list_training_origins(value_model.until, period_days, value_model.first_day)
    for origin_index, origin in enumerate(origins):
        features = GoalFeatures(history, origin, value_model)
        shop_spend = history.shop.sum_spend(origin, origin + period_days)
        goal_spend = history.goal.sum_spend(origin, origin + period_days)
        rows = np.flatnonzero(features.is_known & (shop_spend > 0))
        if not goal_spend[rows].any():
            continue
        baseline = features.fit_baseline(weight, top_percent)
        if baseline is None:
            continue
        terms, prior_log_odds = features.build_share_terms(baseline)
        prior_share = compute_sigmoid(prior_log_odds)
        expected_tickets = (prior_share * features.shop_spend_rate / baseline.goal_ticket)[rows]
        spend_cap = (BASE_SPEND_CAP + EXPECTED_SPEND_CAP_MULTIPLE * expected_tickets) * baseline.goal_ticket
        capped_spend = np.minimum(goal_spend[rows], spend_cap)
        period_offset = np.log((weight[rows] @ capped_spend) / (weight * prior_share * shop_spend)[rows].sum())
        yield GoalTrainingRows(
            customer=history.shop.customers[rows],
            origin_index=np.full(len(rows), origin_index),
            terms=terms[:, rows],
            prior_log_odds=prior_log_odds[rows],
            period_offset=np.full(len(rows), period_offset),
            # A heavy buyer's purchases are not independent observations.
            weight=weight[rows] * ORIGIN_DECAY**origin_index / np.sqrt(1 + expected_tickets),
            shop_spend=shop_spend[rows] / baseline.goal_ticket,
            goal_spend=capped_spend / baseline.goal_ticket,
            relative_spend=np.minimum(
                goal_spend[rows] / compute_top_spend_threshold(goal_spend, top_percent), MAX_RELATIVE_SPEND
            ),
            log_sizes=features.compute_log_sizes(baseline)[:, rows],
        )


def _sample_training_rows(periods: list[GoalTrainingRows]) -> GoalTrainingRows:
    """Concatenate the periods' rows, and subsample them in favour of actual or expected purchases of the goal."""
    arrays = {
        field.name: np.concatenate([getattr(period, field.name) for period in periods], axis=-1)
        for field in fields(GoalTrainingRows)
    }
    all_rows = GoalTrainingRows(**arrays)
    expected_spend = compute_sigmoid(all_rows.prior_log_odds + all_rows.period_offset) * all_rows.shop_spend
    importance = all_rows.weight * (all_rows.goal_spend + expected_spend + MIN_IMPORTANCE)
    indices, sampling_weight = subsample_rows(importance, all_rows.origin_index, all_rows.customer)
    sampled_rows = GoalTrainingRows(**{name: values[..., indices] for name, values in arrays.items()})
    return replace(sampled_rows, weight=sampled_rows.weight * sampling_weight)


def _build_goal_good_share_terms(shares: np.ndarray, log_sizes: np.ndarray) -> np.ndarray:
    log_spend_rate, log_ticket = log_sizes
    return np.vstack([build_good_share_terms(np.log(shares) + log_spend_rate), WEAK_PENALTY_SCALE * log_ticket])
