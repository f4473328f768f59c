"""Finds lines that were exported twice.

Identical lines also occur in undamaged sales, when two items are scanned. An export repeats lines whatever their
amount and customer, so the duplicates' share of the money rises as their share of the lines does, for many customers.
"""

import pandas as pd

from tillwise.analysis.health.daily_series import DailySeries
from tillwise.analysis.health.level_shifts import NoiseModel, find_drops, find_initial_drops, merge_drops
from tillwise.analysis.health.line_sample import LineSample, is_significantly_greater
from tillwise.schemas.health_records import Anomaly, Cause

MIN_UNIQUE_DROP = 0.12  # of the usual proportion of unique lines: about 6% of the lines are exported twice
MIN_MONEY_FRACTION = 0.5  # of the drop in unique lines, by which the unique lines' share of the money must drop
MAX_DOUBLED_UNIQUE_SHARE = 0.03  # with fewer unique lines, the whole export is doubled
MIN_DOUBLED_SALES = 500


def find_duplicate_lines(series: DailySeries, sample: LineSample) -> list[Anomaly]:
    """Find the days on which lines are repeated. The `ratio` of each anomaly is the share of lines that are not."""
    identified_count = series.identified_sales.sum()
    unique_share = series.unique_sales.sum() / max(identified_count, 1)
    if identified_count >= MIN_DOUBLED_SALES and unique_share < MAX_DOUBLED_UNIQUE_SHARE:
        return [_build_anomaly(series, 0, len(series.sales) - 1, unique_share)]
    arguments = (series.unique_sales, series.identified_sales, MIN_UNIQUE_DROP, NoiseModel.PROPORTION)
    drops = merge_drops(find_drops(*arguments), find_initial_drops(*arguments))
    suspects = [_build_anomaly(series, drop.first_index, drop.last_index, drop.ratio) for drop in drops]
    return [
        suspect
        for drop, suspect in zip(drops, suspects, strict=True)
        if _is_money_duplicated(*sample.split(suspect, suspects), drop.ratio)
    ]


def _build_anomaly(series: DailySeries, first_index: int, last_index: int, unique_share: float) -> Anomaly:
    # If a share d of the original lines is there twice, then unique_share = (1 − d) / (1 + d).
    duplicated_share = (1 - unique_share) / (1 + unique_share)
    return series.build_anomaly(Cause.DUPLICATES, first_index, last_index, 1 - duplicated_share)


def _is_money_duplicated(lines: pd.DataFrame, baseline_lines: pd.DataFrame, unique_ratio: float) -> bool:
    shares = _compute_unique_money_shares(lines)
    baseline_shares = _compute_unique_money_shares(baseline_lines)
    if not is_significantly_greater(baseline_shares, shares):
        return False
    return bool(1 - shares.mean() / baseline_shares.mean() >= MIN_MONEY_FRACTION * (1 - unique_ratio))


def _compute_unique_money_shares(lines: pd.DataFrame) -> pd.Series:
    """Return the share of each visit's money that is in lines without an identical one."""
    is_repeated = lines.duplicated(["customer", "day", "product", "amount"], keep=False)
    totals = lines.assign(unique_amount=lines.amount.mask(is_repeated, 0)).groupby(["customer", "day"])
    return totals.unique_amount.sum() / totals.amount.sum()
