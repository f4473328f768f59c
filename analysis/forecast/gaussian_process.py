"""Forecasts a short weekly series as a trend, a yearly season with peaks, a mean-reverting drift, and noise.

The model is a Gaussian process, averaged over a grid of component amplitudes by marginal likelihood. So a steady rise
is attributed to the trend, a peak to the season, and a series with few sales stays near its mean. scikit-learn's
`GaussianProcessRegressor` optimises one set of hyperparameters, and does not average over them.
"""

from dataclasses import dataclass

import numpy as np

WEEKS_PER_YEAR = 365.25 / 7
WHOLE_WEEKS_PER_YEAR = round(WEEKS_PER_YEAR)
TREND_AMPLITUDES = (0.05, 0.2)  # standard deviations of the change in a year
SEASON_AMPLITUDES = (0.01, 0.025, 0.06, 0.15, 0.4, 1.0)
DRIFT_AND_NOISE_AMPLITUDES = ((0.3, 0.3), (1.0, 0.5), (0.3, 1.0))  # relative to the season's
SEASON_LENGTH_SCALE = 6  # in weeks; the correlation falls to 1 ÷ e at this distance
DRIFT_LENGTH_SCALE = 16
MIN_PEAK_DEVIATIONS = 2.5  # robust standard deviations from a straight line
NON_RECURRING_PEAK_VARIANCE = 0.1  # relative to the recurring variance
NORMAL_MEDIAN_ABSOLUTE_DEVIATION = 0.6745


@dataclass(frozen=True)
class WeeklySeries:
    """A series on the log scale. Each array has shape (observed_count,)."""

    week: np.ndarray  # ascending week numbers
    value: np.ndarray
    variance: np.ndarray  # sampling variance, which is large for a week with few sales


def extrapolate_series(series: WeeklySeries, future_weeks: np.ndarray, weight: np.ndarray) -> tuple[float, float]:
    """Forecast the log of the weighted mean of exp(value) over `future_weeks`.

    Args:
        series: The observations.
        future_weeks: Week numbers, shape (future_count,).
        weight: Each future week's weight, summing to 1, shape (future_count,).

    Returns:
        The forecast, and the variance of its error.
    """
    observed_count = len(series.week)
    covariances = _build_covariances(series, future_weeks)
    observed_covariance = covariances[:, :observed_count, :observed_count] + np.diag(series.variance)
    cross_covariance = covariances[:, observed_count:, :observed_count]
    future_covariance = covariances[:, observed_count:, observed_count:]

    mean = series.value.mean()
    residuals = series.value - mean
    target_covariance = weight @ cross_covariance
    right_hand_sides = np.stack(np.broadcast_arrays(residuals, target_covariance), axis=-1)
    solutions = np.linalg.solve(observed_covariance, right_hand_sides)
    dual_coefficients = solutions[..., 0]
    kriging_weights = solutions[..., 1]

    cholesky_diagonal = np.linalg.cholesky(observed_covariance).diagonal(axis1=1, axis2=2)
    log_likelihood = -(dual_coefficients @ residuals) / 2 - np.log(cholesky_diagonal).sum(axis=1)
    posterior = np.exp(log_likelihood - log_likelihood.max())
    posterior /= posterior.sum()

    weekly_forecasts = np.einsum("mij,mj->mi", cross_covariance, dual_coefficients)
    forecasts = np.log(np.exp(weekly_forecasts) @ weight)
    variances = weight @ future_covariance @ weight - (target_covariance * kriging_weights).sum(axis=1)
    forecast = posterior @ forecasts
    variance = posterior @ (variances + (forecasts - forecast) ** 2)
    return float(mean + forecast), float(variance)


def _build_covariances(series: WeeklySeries, future_weeks: np.ndarray) -> np.ndarray:
    """Return each model's covariance of the observed and future weeks, shape (model_count, week_count, week_count)."""
    weeks = np.append(series.week, future_weeks)
    time = weeks - series.week.mean()
    trend = np.outer(time, time) / WEEKS_PER_YEAR**2
    drift = np.exp(-np.abs(time[:, None] - time) / DRIFT_LENGTH_SCALE)
    noise = np.eye(len(time))

    last_observed_time = time[len(series.week) - 1]
    phase = (time - last_observed_time - 0.5) % WEEKS_PER_YEAR
    phase_distance = np.abs(phase[:, None] - phase)
    circular_distance = np.minimum(phase_distance, WEEKS_PER_YEAR - phase_distance)
    continuous_season = np.exp(-circular_distance / SEASON_LENGTH_SCALE)
    fluctuations = [
        continuous_season + drift_amplitude**2 * drift + noise_amplitude**2 * noise
        for drift_amplitude, noise_amplitude in DRIFT_AND_NOISE_AMPLITUDES
    ]
    # The season may be discontinuous where the series ends, as after Christmas. Such a final peak is not a trend.
    discontinuous_season = np.exp(-phase_distance / SEASON_LENGTH_SCALE)
    fluctuations.append(fluctuations[0] - continuous_season + discontinuous_season)

    level_and_peaks = 1 + _build_peak_covariance(series, weeks)
    return np.array(
        [
            level_and_peaks + trend_amplitude**2 * trend + season_amplitude**2 * fluctuation
            for trend_amplitude in TREND_AMPLITUDES
            for season_amplitude in SEASON_AMPLITUDES
            for fluctuation in fluctuations
        ]
    )


def _build_peak_covariance(series: WeeklySeries, weeks: np.ndarray) -> np.ndarray:
    """Return the covariance among `weeks` of the outlying peaks and troughs, which would otherwise bias the trend."""
    earlier, later = np.triu_indices(len(series.week), 1)
    slopes = (series.value[later] - series.value[earlier]) / (series.week[later] - series.week[earlier])
    theil_sen_slope = np.median(slopes) if len(slopes) else 0
    detrended = series.value - theil_sen_slope * series.week
    deviation = np.abs(detrended - np.median(detrended))
    is_peak = deviation > MIN_PEAK_DEVIATIONS * np.median(deviation) / NORMAL_MEDIAN_ABSOLUTE_DEVIATION
    peak_heights = np.zeros(WHOLE_WEEKS_PER_YEAR)
    np.maximum.at(peak_heights, series.week % WHOLE_WEEKS_PER_YEAR, deviation * is_peak)
    week_of_year = weeks % WHOLE_WEEKS_PER_YEAR
    is_same_week = week_of_year[:, None] == week_of_year
    return peak_heights[week_of_year] ** 2 * (is_same_week + NON_RECURRING_PEAK_VARIANCE * np.eye(len(weeks)))
