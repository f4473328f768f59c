"""Aggregates sales by week, and compares a weekly series across the forecast's periods."""

from dataclasses import dataclass

import numpy as np

from tillwise.analysis.forecast.gaussian_process import WHOLE_WEEKS_PER_YEAR, WeeklySeries, extrapolate_series
from tillwise.analysis.forecast.purchase_history import PurchaseHistory
from tillwise.schemas.forecast_records import ValueModel

DAYS_PER_WEEK = 7
MAX_WEEKS = 160  # a little over three years
MIN_SEASON_COVERAGE = 0.75  # the share of the forecast period that must have been open a year earlier


@dataclass(frozen=True)
class LevelChange:
    """A series' level in two periods, as log ratios to its level in the latest period."""

    previous: float = 0.0  # in the period before the latest
    coming: float = 0.0  # in the forecast period
    variance: float = 0.0  # of the error in `coming`


class WeeklyGrid:
    """The whole weeks of sales before `model.until`, numbered from 0.

    Attributes:
        is_open: True for a week with sales on more than half the median number of days, shape (week_count,).
    """

    def __init__(self, model: ValueModel, history: PurchaseHistory) -> None:
        self.period = model.period
        self.until = model.until
        self.week_count = min((model.until - model.first_day) // DAYS_PER_WEEK, MAX_WEEKS)
        day_count = DAYS_PER_WEEK * self.week_count
        self.first_day = model.until - day_count
        visit_days = history.day[self.find_purchase_rows(history)]
        daily_visits = np.bincount(visit_days - self.first_day, minlength=day_count)
        open_day_counts = (daily_visits > 0).reshape(-1, DAYS_PER_WEEK).sum(axis=1)
        median_open_days = np.median(open_day_counts) if self.week_count else 0
        self.is_open = open_day_counts > median_open_days / 2

    def find_purchase_rows(self, history: PurchaseHistory) -> np.ndarray:
        """Return the indices of the rows of `history` that are purchases within the grid."""
        is_in_grid = (history.day >= self.first_day) & (history.day < self.until)
        return np.flatnonzero(is_in_grid & (history.purchases > 0) & (history.amount > 0))

    def get_weeks(self, days: np.ndarray) -> np.ndarray:
        """Return each day's week number, which may lie outside the grid."""
        return (days - self.first_day) // DAYS_PER_WEEK

    def get_period_weeks(self, start_day: int) -> np.ndarray:
        """Return the week number of each day of a period that starts on `start_day`, shape (period_days,)."""
        return self.get_weeks(np.arange(start_day, start_day + self.period.days))

    def sum_by_week(self, weeks: np.ndarray, values: np.ndarray | None = None) -> np.ndarray:
        """Sum `values`, or count the rows, per week. The result has shape (week_count,)."""
        return np.bincount(weeks, values, self.week_count)

    @property
    def is_season_known(self) -> bool:
        weeks_a_year_earlier = self.get_period_weeks(self.period.start_day) - WHOLE_WEEKS_PER_YEAR
        coverage = np.isin(weeks_a_year_earlier, np.flatnonzero(self.is_open)).mean()
        return bool(coverage >= MIN_SEASON_COVERAGE)

    def forecast_change(self, values: np.ndarray, variance: np.ndarray, first_week: int = 0) -> LevelChange:
        """Extrapolate a weekly series from its open weeks.

        Args:
            values: Positive values, shape (week_count,).
            variance: The sampling variance of their logarithms, shape (week_count,).
            first_week: Earlier weeks are ignored.
        """
        observed_weeks = np.flatnonzero(self.is_open & (np.arange(self.week_count) >= first_week))
        if len(observed_weeks) == 0:
            return LevelChange()

        def compute_log_level(start_day: int) -> float:
            weeks = self.get_period_weeks(start_day).clip(first_week, self.week_count - 1)
            return float(np.log(values[weeks].mean()))

        series = WeeklySeries(observed_weeks, np.log(values[observed_weeks]), variance[observed_weeks])
        future_weeks, day_counts = np.unique(self.get_period_weeks(self.period.start_day), return_counts=True)
        coming_level, error_variance = extrapolate_series(series, future_weeks, day_counts / self.period.days)
        latest_level = compute_log_level(self.until - self.period.days)
        previous_level = compute_log_level(self.until - 2 * self.period.days)
        return LevelChange(previous_level - latest_level, coming_level - latest_level, error_variance)
