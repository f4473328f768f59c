"""Holds the daily totals of a shop or a store as arrays, and compares a span of days with their history."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tillwise.analysis.health.level_shifts import (
    HISTORY_DAYS,
    MIN_WEEK_COUNT,
    WEEK_DAYS,
    LevelShift,
)
from tillwise.schemas.health_records import Anomaly, Cause
from tillwise.schemas.periods import to_date

TOTAL_COLUMNS = ("lines", "sales", "money", "size_sum", "identified_sales", "unique_sales", "visits")
COMPARED_DAYS = 28  # at the start of a drop: they are compared with earlier spans of the same length
QUIET_QUANTILE = 0.1
MAX_QUIET_RATIO = 0.85
MIN_QUIET_Z_SCORE = 2.0
BURST_DAYS = 56  # over which the levels of a bursty shop's weeks are correlated


@dataclass(frozen=True)
class Calendar:
    """Consecutive days, from the first sale to the last. Each array has shape (day_count,)."""

    first_day: int
    is_checked: np.ndarray  # False on accepted days
    expects_sales: np.ndarray  # False on accepted days, closed days and holidays
    is_peak: np.ndarray


@dataclass(frozen=True)
class DailySeries:
    """The `StoreDay` columns of the shop or of one store, for each day of `calendar`. They are 0 on accepted days."""

    calendar: Calendar
    lines: np.ndarray
    sales: np.ndarray
    money: np.ndarray
    size_sum: np.ndarray
    identified_sales: np.ndarray
    unique_sales: np.ndarray
    visits: np.ndarray
    store: str | None = None
    sales_share: float = 1.0  # of the shop's sales since the store opened

    @cached_property
    def first_sale_index(self) -> int:
        return int(np.flatnonzero(self.sales)[0])

    @cached_property
    def last_sale_index(self) -> int:
        return int(np.flatnonzero(self.sales)[-1])

    @cached_property
    def weekday_weights(self) -> np.ndarray:
        """Each day's expected sales relative to a mean day. It is 0 on weekdays on which the shop is mostly closed."""
        indices = np.arange(len(self.sales))
        is_counted = self.calendar.expects_sales & (indices >= self.first_sale_index)
        is_counted &= indices <= self.last_sale_index
        weekdays = indices % WEEK_DAYS
        day_counts = np.bincount(weekdays[is_counted], minlength=WEEK_DAYS)
        if day_counts.min() < MIN_WEEK_COUNT:
            return is_counted.astype(float)
        open_rates = np.bincount(weekdays[is_counted], self.sales[is_counted] > 0) / day_counts
        mean_sales = np.bincount(weekdays[is_counted], self.sales[is_counted]) / day_counts
        mean_sales[open_rates < open_rates.max() / 2] = 0
        return is_counted * (mean_sales / (mean_sales.mean() or 1))[weekdays]

    def build_anomaly(self, cause: Cause, first_index: int, last_index: int, ratio: float) -> Anomaly:
        """Describe the days from `first_index` to `last_index`, inclusive."""
        later_sales = (self.sales * self.calendar.expects_sales)[last_index + 1 :]
        trading_days = int(np.count_nonzero(self.weekday_weights[first_index : last_index + 1]))
        return Anomaly(
            cause=cause,
            first_date=to_date(self.calendar.first_day + first_index),
            last_date=to_date(self.calendar.first_day + last_index),
            is_lasting=not later_sales.any(),
            trading_days=trading_days or last_index - first_index + 1,
            ratio=ratio,
            store=self.store,
            sales_share=self.sales_share,
        )


def split_at_drop(weights: np.ndarray, drop: LevelShift) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of a drop's first days and of its baseline, both starting at the edge between them.

    The baseline precedes the drop, or follows one at the start of the series. Days of zero weight are skipped.
    """
    indices = np.flatnonzero(weights > 0)
    inside = indices[(indices >= drop.first_index) & (indices <= drop.last_index)]
    if drop.is_initial:
        return inside[::-1][:COMPARED_DAYS], indices[indices > drop.last_index][:HISTORY_DAYS]
    return inside[:COMPARED_DAYS], indices[indices < drop.first_index][::-1][:HISTORY_DAYS]


def is_below_quiet_level(counts: np.ndarray, weights: np.ndarray, drop: LevelShift) -> bool:
    """Return whether a count was clearly lower during `drop` than in the quiet spans of its baseline.

    The reference is a low quantile of the shop's own spans of the same length, so it assumes no distribution: bursts
    and lulls lower it. A baseline with few events cannot be undercut significantly.

    Args:
        counts: Each day's events, shape (day_count,).
        weights: Each day's exposure. Days of zero weight are skipped.
        drop: The days in question.
    """
    inside, baseline = split_at_drop(weights, drop)
    if not len(inside) or not len(baseline):
        return False
    window = np.ones(max(1, min(len(inside), len(baseline) // 2)))
    rates = np.convolve(counts[baseline], window, "valid") / np.convolve(weights[baseline], window, "valid")
    expected_count = np.quantile(rates, QUIET_QUANTILE) * weights[inside].sum()
    observed_count = counts[inside].sum()
    z_score = 2 * (np.sqrt(expected_count) - np.sqrt(observed_count))  # the root of a Poisson count has variance 1/4
    return bool(observed_count <= MAX_QUIET_RATIO * expected_count and z_score >= MIN_QUIET_Z_SCORE)


def estimate_weekly_deviation(
    counts: np.ndarray, weights: np.ndarray, baseline: np.ndarray, other_days: np.ndarray | None = None
) -> float:
    """Estimate the standard deviation of the logarithm of a week's rate over the baseline's, without Poisson noise.

    Bursts after mailings last for weeks, so daily noise understates how far a bursty shop's level varies.

    Args:
        counts: Each day's events, shape (day_count,).
        weights: Each day's exposure.
        baseline: The indices of consecutive days of positive weight.
        other_days: Another such span, whose changes from week to week count too.
    """
    excess_squares = []
    for indices in [baseline] if other_days is None else [baseline, other_days]:
        weeks = indices[: len(indices) // WEEK_DAYS * WEEK_DAYS].reshape(-1, WEEK_DAYS)
        weekly_counts = counts[weeks].sum(axis=1) + 1
        changes = np.diff(np.log(weekly_counts / weights[weeks].sum(axis=1)))
        excess_squares.extend(changes**2 - 1 / weekly_counts[1:] - 1 / weekly_counts[:-1])
    variance = max(0.0, float(np.mean(excess_squares)) / 2) if excess_squares else 0.0
    # A short baseline may itself be one burst, which adds to the uncertainty of its level.
    return float(np.sqrt(variance * (1 + BURST_DAYS / max(len(baseline), 1))))
