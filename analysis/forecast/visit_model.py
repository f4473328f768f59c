"""Forecasts whether each customer will buy in the coming period, and the day of their next visit.

For each of several horizons, a logistic regression estimates the probability of a purchase within it. The MBG/NBD
model's log odds are its offset, so it corrects that model by the outcomes of customers with similar features.
"""

import numpy as np

from tillwise.analysis.forecast.mbg_nbd import compute_retention, compute_visit_probability
from tillwise.analysis.forecast.purchase_history import PurchaseHistory
from tillwise.analysis.forecast.spend_features import FeatureBuilder, PurchaseFeatures
from tillwise.analysis.forecast.spend_level import forecast_shop_trend
from tillwise.analysis.forecast.splines import build_spline_terms, compute_linear_predictor, fit_spline_scaling
from tillwise.analysis.forecast.training import list_training_origins, subsample_rows
from tillwise.analysis.regression import compute_sigmoid, fit_regression
from tillwise.schemas.forecast_records import ForecastDriver, ValueModel, VisitModel
from tillwise.schemas.periods import Period, to_date

HORIZONS = (1 / 27, 1 / 9, 1 / 3, 1, 2)  # in periods
VISIT_DRIVERS = (ForecastDriver.FREQUENCY, ForecastDriver.ABSENCE, ForecastDriver.TENURE)
RIDGE_PENALTY = 4.0
SOLVER_TOLERANCE = 1.0
ORIGIN_DECAY = 0.5  # a training period's weight, relative to the next one's
PRIOR_PROBABILITY_BOUNDS = (0.03, 0.999)  # MBG/NBD is overconfident that a frequent customer who pauses has left
PROBABILITY_BOUNDS = (1e-4, 1 - 1e-4)
MEDIAN_HAZARD = np.log(2)  # the cumulative hazard at which the probability of a visit is one half


def fit_visit_model(history: PurchaseHistory, value_model: ValueModel, coming_frequency_ratio: float) -> VisitModel:
    """Fit one regression per horizon. A horizon that is censored in every training period is omitted.

    Args:
        history: The sampled customers' visits.
        value_model: Defines the training periods, the features' units and the MBG/NBD parameters.
        coming_frequency_ratio: The effect of season and trend on the visit rate in `value_model.period`.
    """
    period_days = value_model.period.days
    until = value_model.until
    builder = FeatureBuilder(history, value_model.median_spend, value_model.first_day)
    origins = list_training_origins(until, period_days, value_model.first_day)
    feature_sets = [builder.build_features(origin, period_days, value_model.spend_unit) for origin in origins]
    origin_index = np.repeat(np.arange(len(origins)), [features.is_known.sum() for features in feature_sets])
    customers = np.concatenate([history.customers[features.is_known] for features in feature_sets])
    rows, sampling_weight = subsample_rows(ORIGIN_DECAY**origin_index, origin_index, customers)

    def take_sampled_rows(arrays: list[np.ndarray]) -> np.ndarray:
        return np.concatenate(arrays, axis=-1).take(rows, axis=-1)

    values = take_sampled_rows([_select_visit_features(features) for features in feature_sets])
    weight = ORIGIN_DECAY ** origin_index[rows] * sampling_weight
    scaling = fit_spline_scaling(values, weight)
    terms = build_spline_terms(values, scaling)
    origin_day = np.array(origins)[origin_index[rows]]
    next_visit_day = take_sampled_rows(
        [
            history.find_next_visit(origin, until)[features.is_known]
            for origin, features in zip(origins, feature_sets, strict=True)
        ]
    )

    coefficients = {}
    for horizon_days in sorted({max(round(horizon * period_days), 1) for horizon in HORIZONS}):
        is_observed = origin_day + horizon_days <= until
        if not is_observed.any():
            continue
        priors = [_compute_prior_log_odds(value_model, features, horizon_days) for features in feature_sets]
        prior_log_odds = take_sampled_rows(priors)[is_observed]
        has_visited = next_visit_day < origin_day + horizon_days
        coefficients[horizon_days] = fit_regression(
            "logistic",
            np.vstack([terms.compress(is_observed, axis=1), prior_log_odds]),
            np.clip(has_visited, *PROBABILITY_BOUNDS)[is_observed],
            penalty=RIDGE_PENALTY,
            weight=weight[is_observed],
            offset=prior_log_odds,
            tolerance=SOLVER_TOLERANCE,
        ).tolist()

    immediate_period = Period(name=value_model.period.name, start=to_date(until), end=to_date(until + period_days))
    immediate_frequency_ratio = coming_frequency_ratio
    if immediate_period != value_model.period:
        immediate_model = value_model.model_copy(update={"period": immediate_period})
        immediate_frequency_ratio = forecast_shop_trend(immediate_model, history).frequency_ratio
    return VisitModel(
        scaling=scaling,
        coefficients=coefficients,
        immediate_frequency_ratio=immediate_frequency_ratio,
        coming_frequency_ratio=coming_frequency_ratio,
    )


def forecast_visits(
    model: VisitModel, value_model: ValueModel, features: PurchaseFeatures
) -> tuple[np.ndarray, np.ndarray]:
    """Forecast each known customer's visits from the `features` as of `value_model.until`.

    Returns:
        The probability of a purchase in `value_model.period`, and the median day of the next visit, which is NaN if it
        lies beyond the last horizon. Each has shape (known_count,).
    """
    terms = build_spline_terms(_select_visit_features(features), model.scaling)
    probabilities = [np.zeros(terms.shape[1])]
    for horizon_days, coefficients in model.coefficients.items():
        prior_log_odds = _compute_prior_log_odds(value_model, features, horizon_days)
        log_odds = compute_linear_predictor(coefficients[:-1], terms) + (1 + coefficients[-1]) * prior_log_odds
        probability = compute_sigmoid(log_odds).clip(*PROBABILITY_BOUNDS)
        probabilities.append(np.maximum(probability, probabilities[-1]))  # non-decreasing in the horizon
    horizons = [0, *model.coefficients]
    cumulative_hazard = -np.log1p(-np.array(probabilities))

    wait_days = _interpolate_median_wait(horizons, cumulative_hazard * model.immediate_frequency_ratio)
    period_hazard = cumulative_hazard[horizons.index(value_model.period.days)] * model.coming_frequency_ratio
    retention = compute_retention(value_model.mbg_nbd, features.mbg_nbd_inputs, value_model.lead_periods)
    return -np.expm1(-period_hazard) * retention, value_model.until + wait_days - 1


def _interpolate_median_wait(horizons: list[int], cumulative_hazard: np.ndarray) -> np.ndarray:
    """Return the median wait in whole days, or NaN, assuming a constant hazard between consecutive horizons.

    Args:
        horizons: In days, ascending from 0.
        cumulative_hazard: Shape (horizon_count, known_count).
    """
    wait_days = np.full(cumulative_hazard.shape[1], np.nan)
    for index in range(len(horizons) - 1):
        start_hazard = cumulative_hazard[index]
        end_hazard = cumulative_hazard[index + 1]
        is_in_interval = (start_hazard < MEDIAN_HAZARD) & (end_hazard >= MEDIAN_HAZARD)
        fraction = (MEDIAN_HAZARD - start_hazard[is_in_interval]) / (end_hazard - start_hazard)[is_in_interval]
        wait_days[is_in_interval] = np.ceil(horizons[index] + fraction * (horizons[index + 1] - horizons[index]))
    return wait_days


def _select_visit_features(features: PurchaseFeatures) -> np.ndarray:
    return features.values[[driver in VISIT_DRIVERS for driver in features.drivers]]


def _compute_prior_log_odds(value_model: ValueModel, features: PurchaseFeatures, horizon_days: int) -> np.ndarray:
    horizon_periods = horizon_days / value_model.period.days
    probability = compute_visit_probability(value_model.mbg_nbd, features.mbg_nbd_inputs, horizon_periods)
    probability = probability.clip(*PRIOR_PROBABILITY_BOUNDS)
    return np.log(probability / (1 - probability))
