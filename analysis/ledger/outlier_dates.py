"""Detects implausible dates, so that a mistyped year cannot move the periods."""

from collections.abc import Mapping

import numpy as np

MAX_OUTLIER_SHARE = 0.01  # of all lines
LONG_GAP_DAYS = 366
SHORT_GAP_DAYS = 31
SHORT_GAP_DAY_DIVISOR = 10  # beyond a short gap, outliers total under a tenth of a median day's lines


def find_outlier_days(line_counts: Mapping[int, int], today: int) -> list[int]:
    """List the days after tomorrow, and those that a gap separates from at least 99% of the lines.

    Args:
        line_counts: The number of lines on each day. Days count from 1970-01-01.
        today: The current day.
    """
    tomorrow = today + 1
    days = np.array(sorted(day for day in line_counts if day <= tomorrow), int)
    counts = np.array([line_counts[day] for day in days], int)
    median_count = np.median(counts) if len(days) else 0

    gaps = np.diff(days)
    count_before = np.cumsum(counts)[:-1]
    count_after = counts.sum() - count_before
    count_beyond = np.minimum(count_before, count_after)
    is_negligible = count_beyond < median_count / SHORT_GAP_DAY_DIVISOR
    is_boundary = (gaps > LONG_GAP_DAYS) | ((gaps > SHORT_GAP_DAYS) & is_negligible)
    is_boundary &= count_beyond <= MAX_OUTLIER_SHARE * counts.sum()

    first_day = days[1:][is_boundary & (count_before < count_after)].max(initial=min(line_counts, default=0))
    last_day = days[:-1][is_boundary & (count_before > count_after)].min(initial=tomorrow)
    return sorted(day for day in line_counts if not first_day <= day <= last_day)
