"""Calibrates the long-horizon spend forecast on the shop's history, back-tests its total, and estimates its error.

The total comes from the MBG/NBD model, which is fitted to the whole history. The period's regression is calibrated on
the latest period, and would carry that period's season through the horizon.
"""

from dataclasses import dataclass
from datetime import timedelta

import numpy as np

from tillwise.analysis.forecast.mbg_nbd import compute_long_run_rates, fit_mbg_nbd
from tillwise.analysis.forecast.purchase_history import PurchaseHistory
from tillwise.analysis.forecast.spend_features import FeatureBuilder
from tillwise.analysis.periods import shift_date
from tillwise.config.lifetime_value import DEFAULT_HORIZON
from tillwise.schemas.campaign_records import Interval
from tillwise.schemas.customer_base import (
    FewRepeatBuyersNote,
    HorizonBacktest,
    HorizonExtrapolatedNote,
    HorizonModel,
    HorizonShortenedNote,
)
from tillwise.schemas.forecast_records import MbgNbdParameters, ValueModel
from tillwise.schemas.notes import Note
from tillwise.schemas.periods import Period, to_date

HORIZON_NAME = "horizon"
SHORTER_HORIZONS = (
    *(f"{count} months" for count in range(11, 2, -1)),
    *(f"{count} weeks" for count in range(12, 1, -1)),
)
MIN_HORIZON = "7 days"
MAX_HORIZON_RATIO = 1.05  # to the length of the sales, beyond which a horizon counts as longer than they are
DAYS_PER_YEAR = 365.25
Z_95 = 1.96

CALIBRATION_SHRINKAGE = 0.5  # the exponent of actual ÷ forecast spend in the later half of the history
MAX_CALIBRATION_RATIO = 3.0
MIN_SPEND = 1e-9  # avoids a division by zero
BACKTEST_OFFSETS = (1.0, 1.5)  # from the end of the sales to each origin, in back-test horizons
MIN_BACKTEST_DAYS = 28
MIN_BACKTEST_CUSTOMERS = 20
# Below both limits, the customers may be annual buyers whose second purchase the sales do not show.
MIN_REPEAT_SHARE = 0.25
MIN_ANNUAL_CYCLE_DAYS = 1.5 * DAYS_PER_YEAR

# The components of the standard deviation of ln(actual ÷ forecast total).
MODEL_ERROR = 0.05
DRIFT_ERROR_PER_YEAR = 0.06
UNKNOWN_SEASON_ERROR = 0.07
MISFIT_ERROR = 0.5  # relative to the log of actual ÷ forecast spend in the later half of the history
# The volatility is the standard deviation of that log over parts of the later half. A longer horizon averages it out.
VOLATILITY_PART_COUNT = 4
VOLATILITY_ERROR = 1.3  # relative to it, for a horizon no longer than one part


@dataclass(frozen=True)
class _Calibration:
    factor: float
    spread: float


def integrate_decay(decay_rate: np.ndarray, days: float) -> np.ndarray:
    """Integrate exp(−`decay_rate` × t) over `days`. The rates are positive and per day.

    >>> integrate_decay(np.array([1e-12, np.log(2)]), 1).round(3)
    array([1.   , 0.721])
    """
    return -np.expm1(-decay_rate * days) / decay_rate


def build_interval(total: float, spread: float) -> Interval:
    """Return the 95% interval of a total whose logarithm has the standard deviation `spread`."""
    low, high = sorted(total * np.exp([-Z_95 * spread, Z_95 * spread]))
    return Interval(value=total, low=low, high=high)


def fit_horizon_model(
    history: PurchaseHistory, value_model: ValueModel, horizon: str | None, *, first_day: int, sample_weight: float
) -> HorizonModel:
    """Calibrate and back-test the total spend of the known customers from the day `value_model.until` on.

    Args:
        history: A uniform sample of the customers, with outlier visits capped.
        value_model: The coming period's model.
        horizon: A length such as "12 months". None is the default horizon, shortened to the length of the sales.
        first_day: The first day of regular trading.
        sample_weight: The number of customers that one sampled customer represents.
    """
    until = value_model.until
    history_days = until - first_day
    length, notes = _resolve_horizon(horizon, until, history_days)
    visit_counts = history.get_visit_span(until).visit_count
    repeat_share = np.mean(visit_counts[visit_counts > 0] > 1)
    if repeat_share < MIN_REPEAT_SHARE and history_days < MIN_ANNUAL_CYCLE_DAYS:
        notes.append(FewRepeatBuyersNote(repeat_share=repeat_share, history_days=history_days))
    period = Period(name=HORIZON_NAME, start=to_date(until), end=shift_date(to_date(until), length, 1))
    evaluator = _HistoryEvaluator(history, value_model, first_day)
    calibration = evaluator.calibrate(value_model.mbg_nbd, until, period.days)

    backtests = []
    backtest_days = min(period.days, history_days // 2)
    for offset in BACKTEST_OFFSETS:
        origin = until - round(offset * backtest_days)
        has_history = MIN_BACKTEST_DAYS <= backtest_days <= origin - first_day
        if has_history and np.count_nonzero(history.get_visit_span(origin).visit_count) >= MIN_BACKTEST_CUSTOMERS:
            backtests.append(evaluator.run_backtest(origin, backtest_days, sample_weight))
    backtest_errors = [abs(_compute_log_ratio(backtest.actual, backtest.forecast.value)) for backtest in backtests]
    return HorizonModel(
        horizon=period,
        length=length,
        calibration=calibration.factor,
        spread=np.max(backtest_errors, initial=calibration.spread),
        backtests=backtests,
        notes=notes,
    )


def _resolve_horizon(horizon: str | None, until: int, history_days: int) -> tuple[str, list[Note]]:
    start = to_date(until)

    def is_supported(length: str) -> bool:
        return shift_date(start, length, 1) - start <= timedelta(days=MAX_HORIZON_RATIO * history_days)

    if is_supported(horizon or DEFAULT_HORIZON):
        return horizon or DEFAULT_HORIZON, []
    if horizon is not None:
        return horizon, [HorizonExtrapolatedNote(horizon=horizon, history_days=history_days)]
    length = next(filter(is_supported, SHORTER_HORIZONS), MIN_HORIZON)
    return length, [HorizonShortenedNote(horizon=length, history_days=history_days)]


class _HistoryEvaluator:
    """Compares the MBG/NBD model's forecasts from earlier days with what the customers then spent."""

    def __init__(self, history: PurchaseHistory, value_model: ValueModel, first_day: int) -> None:
        self._first_day = first_day
        self._history = history
        self._model = value_model
        self._builder = FeatureBuilder(history, value_model.median_spend, value_model.first_day)

    def calibrate(self, parameters: MbgNbdParameters, until: int, horizon_days: int) -> _Calibration:
        """Forecast the later half of the days before `until` from the earlier half, and measure the errors."""
        history_days = until - self._first_day
        origin = until - history_days // 2
        is_known, spend_rate, decay_rate = self._compute_rates(parameters, origin)
        boundaries = np.linspace(origin, until, VOLATILITY_PART_COUNT + 1).round().astype(int)
        # Both have the shape (VOLATILITY_PART_COUNT, known_count).
        forecast = np.diff([spend_rate * integrate_decay(decay_rate, day - origin) for day in boundaries], axis=0)
        actual = np.diff([self._history.sum_spend(origin, day)[is_known] for day in boundaries], axis=0)

        log_ratio = _compute_log_ratio(actual.sum(), forecast.sum())
        volatility = _compute_log_ratio(actual.sum(axis=1), forecast.sum(axis=1)).std()
        residuals = actual.sum(axis=0) - np.exp(log_ratio) * forecast.sum(axis=0)
        sampling_error = np.linalg.norm(residuals) / max(actual.sum(), forecast.sum(), MIN_SPEND)
        horizon_parts = VOLATILITY_PART_COUNT * horizon_days / max(until - origin, 1)
        errors = [
            MODEL_ERROR,
            DRIFT_ERROR_PER_YEAR * horizon_days / DAYS_PER_YEAR,
            UNKNOWN_SEASON_ERROR * (history_days * MAX_HORIZON_RATIO < DAYS_PER_YEAR),
            VOLATILITY_ERROR * volatility / np.sqrt(np.clip(horizon_parts, 1, VOLATILITY_PART_COUNT)),
            MISFIT_ERROR * log_ratio,
            sampling_error,
        ]
        extrapolation_factor = np.sqrt(max(horizon_days / history_days, 1))
        spread = np.linalg.norm(errors) * extrapolation_factor
        return _Calibration(factor=float(np.exp(CALIBRATION_SHRINKAGE * log_ratio)), spread=float(spread))

    def run_backtest(self, origin: int, horizon_days: int, sample_weight: float) -> HorizonBacktest:
        """Refit and recalibrate on the days before `origin`, and compare the total with the actual one."""
        parameters = fit_mbg_nbd(self._history, self._builder.log_spend, origin, self._model.period.days)
        calibration = self.calibrate(parameters, origin, horizon_days)
        is_known, spend_rate, decay_rate = self._compute_rates(parameters, origin)
        total = calibration.factor * spend_rate @ integrate_decay(decay_rate, horizon_days)
        end_day = origin + horizon_days
        return HorizonBacktest(
            period=Period(name=HORIZON_NAME, start=to_date(origin), end=to_date(end_day)),
            forecast=build_interval(sample_weight * total, calibration.spread),
            actual=sample_weight * self._history.sum_spend(origin, end_day)[is_known].sum(),
        )

    def _compute_rates(self, parameters: MbgNbdParameters, day: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the mask of the customers known on `day`, and their daily spend and decay rates."""
        period_days = self._model.period.days
        features = self._builder.build_features(day, period_days, self._model.spend_unit)
        spend_rate, decay_rate = compute_long_run_rates(parameters, features.mbg_nbd_inputs) / period_days
        return features.is_known, self._model.median_spend * spend_rate, decay_rate


def _compute_log_ratio(actual: np.ndarray | float, forecast: np.ndarray | float) -> np.ndarray:
    ratio = (actual + MIN_SPEND) / (forecast + MIN_SPEND)
    return np.log(np.clip(ratio, 1 / MAX_CALIBRATION_RATIO, MAX_CALIBRATION_RATIO))
