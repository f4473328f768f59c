"""Defines Periods I to IV, and the following period that the list is for."""

from datetime import date, timedelta
from itertools import pairwise

import numpy as np
import pandas as pd

from tillwise.config.study_settings import PeriodSettings, parse_length
from tillwise.runtime.errors.periods_errors import (
    EmptyPeriodError,
    PeriodOverflowError,
    PeriodSuggestion,
    UncoveredPeriodError,
)
from tillwise.schemas.periods import Period, Periods, to_date, to_day

PERIOD_NAMES = ("I", "II", "III", "IV", "V")
STUDIED_PERIOD_COUNT = 4
USUAL_GAP_QUANTILE = 0.99
# The share of a period that may lie outside the sales. It is smaller for Period IV, since the latest days count more.
MAX_UNCOVERED_SHARE_OF_FIRST = 0.08
MAX_UNCOVERED_SHARE_OF_LAST = 0.04
ROUND_LENGTHS = ("3 months", *(f"{week_count} weeks" for week_count in range(12, 1, -1)), "7 days")


def shift_date(day: date, length: str, period_count: int) -> date:
    """Return the date `period_count` periods of `length` (such as "3 months") after `day`, or before if negative."""
    count, unit = parse_length(length)
    return (pd.Timestamp(day) + pd.DateOffset(**{unit: count * period_count})).date()


def define_periods(open_days: np.ndarray, settings: PeriodSettings, closed_days: tuple[date, ...] = ()) -> Periods:
    """Define four periods from `settings.start`, or back from the last day of sales, and the period after them.

    Args:
        open_days: The day numbers that have sales, in any order.
        settings: The periods' length and optional start.
        closed_days: Days that need no sales to count as covered.

    Raises:
        UserError: The sales miss a material part of a period, whose customers would all appear to spend little.
    """
    days = np.unique(open_days)
    first_day = to_date(days[0])
    last_day = to_date(days[-1])
    try:
        boundaries = _compute_boundaries(settings, last_day)
    except OverflowError, ValueError, NotImplementedError:
        raise PeriodOverflowError(settings.length, _suggest_periods(first_day, last_day)) from None
    *studied, coming = (
        Period(name=name, start=start, end=end)
        for name, (start, end) in zip(PERIOD_NAMES, pairwise(boundaries), strict=True)
    )

    closed_day_numbers = np.array([to_day(day) for day in closed_days], int)
    usual_gap_days = min(compute_usual_gap_days(days), studied[0].days // 2)
    days_before_sales = np.arange(studied[0].start_day, days[0])
    days_after_sales = np.arange(days[-1] + 1, studied[-1].end_day)
    for period, uncovered_days, max_share in (
        (studied[0], days_before_sales, MAX_UNCOVERED_SHARE_OF_FIRST),
        (studied[-1], days_after_sales, MAX_UNCOVERED_SHARE_OF_LAST),
    ):
        missing_day_count = len(np.setdiff1d(uncovered_days, closed_day_numbers))
        if missing_day_count > max(usual_gap_days, max_share * period.days):
            raise UncoveredPeriodError(str(period), _suggest_periods(first_day, last_day, settings.length))
    for period in studied:
        if not period.contains(days).any():
            raise EmptyPeriodError(str(period))
    return Periods(length=settings.length, studied=studied, coming=coming)


def compute_usual_gap_days(open_days: np.ndarray) -> int:
    """Return the longest run of days without sales that is usual for the shop, such as its weekend. At least 1."""
    gap_lengths = np.diff(np.unique(open_days)) - 1
    if len(gap_lengths) == 0:
        return 1
    return max(1, int(np.quantile(gap_lengths, USUAL_GAP_QUANTILE, method="lower")))


def find_fitting_length(first_day: date, last_day: date) -> str | None:
    """Return the longest round length, up to the paper's quarter, of which four fit. None under four weeks of sales."""
    for length in ROUND_LENGTHS:
        if _compute_rolling_start(last_day, length) >= first_day:
            return length
    return None


def _compute_boundaries(settings: PeriodSettings, last_day: date) -> list[date]:
    """Return the first day of each period, and the day after the last. Each is one shift from a single anchor."""
    steps = range(len(PERIOD_NAMES) + 1)
    if settings.start is not None:
        return [shift_date(settings.start, settings.length, step) for step in steps]
    end = last_day + timedelta(days=1)
    return [shift_date(end, settings.length, step - STUDIED_PERIOD_COUNT) for step in steps]


def _compute_rolling_start(last_day: date, length: str) -> date:
    return shift_date(last_day + timedelta(days=1), length, -STUDIED_PERIOD_COUNT)


def _suggest_periods(first_day: date, last_day: date, length: str | None = None) -> PeriodSuggestion:
    start = None
    if length is not None and _compute_rolling_start(last_day, length) >= first_day:
        start = _compute_rolling_start(last_day, length)
    return PeriodSuggestion(first_day, last_day, start, find_fitting_length(first_day, last_day))
