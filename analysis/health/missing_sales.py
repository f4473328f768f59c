"""Finds missing sales: days without any, drops in volume, stores that stop, and days of returns alone."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pandas as pd

from tillwise.analysis.health.daily_series import (
    COMPARED_DAYS,
    DailySeries,
    estimate_weekly_deviation,
    is_below_quiet_level,
    split_at_drop,
)
from tillwise.analysis.health.level_shifts import EDGE_DAYS, HISTORY_DAYS, USUAL_DAYS, WEEK_DAYS, LevelShift, find_drops
from tillwise.schemas.health_records import MISSING_SALES_CAUSES, Anomaly, Cause
from tillwise.schemas.periods import to_date

MIN_VOLUME_DROP = 0.25  # of the usual number of sales
MAX_PROBABILITY = 1e-4  # of a run of empty days in undamaged sales
MIN_BUSY_DAILY_SALES = 5
MAX_BUSY_EMPTY_RATE = 0.05  # in a busy shop with fewer empty days than this, a single one is a gap
MIN_LOST_ORDERS = 14  # expected during a gap: a Poisson count with this mean is 0 with a probability below 1e-6
MIN_WEEKLY_DEVIATIONS = 2.4  # see `estimate_weekly_deviation`
MIN_RETURNING_VISITS = 20  # with fewer in the baseline, a change in their rate says nothing
MIN_DAILY_RETURNS = 20
LARGE_STORE_SHARE = 0.4  # of the sales: a store of this size that stops is more likely missing than closed
SIMULTANEOUS_STOP_DAYS = 2
YEAR_DAYS = 365
MIN_RECURRING_DAYS = 3  # shorter anomalies are no evidence of a season or of regular closures
MIN_REGULAR_CLOSURES = 3
SIMILAR_LENGTH_RATIO = 2 / 3


def find_gaps(series: DailySeries) -> list[Anomaly]:
    """Find the runs of trading days without a sale that the surrounding days make improbable."""
    return [series.build_anomaly(Cause.GAP, first, last, 0) for first, last in _find_gap_spans(series)]


def find_volume_drops(series: DailySeries, returning_visits: np.ndarray | None = None) -> list[Anomaly]:
    """Find the drops in the number of sales that also lose visits, or a part of each visit's money.

    Args:
        series: The daily totals.
        returning_visits: Each day's visits by customers who were seen before, if they are known for this series.
    """
    weights = series.weekday_weights.copy()
    for first, last in _find_gap_spans(series):
        weights[first : last + 1] = 0
    anomalies = []
    for drop in find_drops(series.sales, weights, MIN_VOLUME_DROP, is_peak=series.calendar.is_peak):
        if _has_lost_visits(series, weights, drop, returning_visits) or _has_smaller_receipts(series, weights, drop):
            anomalies.append(series.build_anomaly(Cause.LOW_VOLUME, drop.first_index, drop.last_index, drop.ratio))
    return anomalies


def find_returns_only_days(shop: DailySeries, later_store_days: pd.DataFrame) -> list[Anomaly]:
    """Find days after the last sale with the usual number of lines: their amounts are lost or have the wrong sign."""
    usual_line_count = np.median(shop.lines[shop.lines > 0][-USUAL_DAYS:])
    line_counts = later_store_days.groupby("day").lines.sum()
    days = line_counts.index[line_counts >= max(MIN_DAILY_RETURNS, usual_line_count / 2)]
    if days.empty:
        return []
    anomaly = Anomaly(
        cause=Cause.RETURNS_ONLY,
        first_date=to_date(days[0]),
        last_date=to_date(days[-1]),
        is_lasting=True,
        trading_days=len(days),
        ratio=0,
    )
    return [anomaly]


def find_stopped_stores(stores: Sequence[DailySeries], shop: DailySeries) -> list[Anomaly]:
    """Find the stores whose sales stop permanently.

    Such a store has closed. It is missing instead if it is large or others stop with it, and no new store replaces it.
    """
    gaps = [gap for store in stores for gap in _find_final_gap(store, shop)]
    opening_dates = [to_date(shop.calendar.first_day + store.first_sale_index) for store in stores]
    anomalies = []
    for gap in gaps:
        stopped_shares = [
            other.sales_share
            for other in gaps
            if abs((other.first_date - gap.first_date).days) <= SIMULTANEOUS_STOP_DAYS
        ]
        opened_share = sum(
            store.sales_share
            for store, opening_date in zip(stores, opening_dates, strict=True)
            if abs((opening_date - gap.first_date).days) <= WEEK_DAYS
        )
        is_large = len(stopped_shares) > 1 or gap.sales_share >= LARGE_STORE_SHARE
        is_missing = is_large and opened_share < sum(stopped_shares) / 2
        anomalies.append(gap if is_missing else gap.model_copy(update={"cause": Cause.STORE_CLOSED}))
    return anomalies


def remove_recurring_lulls(anomalies: Sequence[Anomaly]) -> list[Anomaly]:
    """Remove the gaps and drops in volume that recur: in the same two weeks of an adjacent year, or regularly."""
    lulls_by_store = defaultdict(list)
    for anomaly in anomalies:
        if anomaly.cause in MISSING_SALES_CAUSES and anomaly.trading_days >= MIN_RECURRING_DAYS:
            lulls_by_store[anomaly.store].append(anomaly)
    return [
        anomaly
        for anomaly in anomalies
        if anomaly.cause not in MISSING_SALES_CAUSES or not _is_recurring(anomaly, lulls_by_store[anomaly.store])
    ]


def _is_recurring(anomaly: Anomaly, lulls: Sequence[Anomaly]) -> bool:
    similar_count = 0
    for lull in lulls:
        if abs(anomaly.ratio - lull.ratio) >= MIN_VOLUME_DROP:
            continue
        days_later = (anomaly.first_date - lull.first_date).days
        is_as_long = lull.is_lasting or anomaly.trading_days <= lull.trading_days + WEEK_DAYS
        if abs(abs(days_later) - YEAR_DAYS) <= WEEK_DAYS and is_as_long:
            return True
        # Lulls within a quarter of each other may be one fault, such as an export that fails repeatedly.
        if abs(days_later) > USUAL_DAYS and lull.trading_days >= SIMILAR_LENGTH_RATIO * anomaly.trading_days:
            similar_count += 1
    return anomaly.trading_days >= MIN_RECURRING_DAYS and similar_count >= MIN_REGULAR_CLOSURES


def _find_gap_spans(series: DailySeries) -> list[tuple[int, int]]:
    """Return the first and the last index of each gap."""
    indices = np.flatnonzero(series.weekday_weights > 0)
    sales = series.sales[indices]
    is_empty = sales == 0
    if not is_empty.any():
        return []
    edges = np.flatnonzero(np.diff(is_empty, prepend=False, append=False))
    starts = edges[::2]
    ends = edges[1::2]

    # Each other run counts as one empty day, so that a long gap cannot make the next one look usual.
    window_starts = np.maximum(starts - USUAL_DAYS, 0)
    window_ends = np.minimum(window_starts + USUAL_DAYS, len(indices))
    other_runs = starts.searchsorted(window_ends) - starts.searchsorted(window_starts) - (starts < window_ends)
    cumulative_open_days = np.append(0, np.cumsum(~is_empty))
    open_days = cumulative_open_days[window_ends] - cumulative_open_days[window_starts]
    empty_rates = other_runs / np.maximum(other_runs + open_days, 1)
    is_busy = sales.mean() >= MIN_BUSY_DAILY_SALES
    if not is_busy:
        empty_rates = np.maximum(empty_rates, is_empty.mean())
    is_gap = empty_rates ** (ends - starts) < MAX_PROBABILITY
    if is_busy:
        is_gap |= empty_rates <= MAX_BUSY_EMPTY_RATE

    # The days between occasional orders lose nothing: the rate of orders on either side predicts hardly any.
    orders = (series.visits + series.sales - series.identified_sales)[indices]
    spans = []
    for start, end in zip(starts[is_gap], ends[is_gap], strict=True):
        sides = (orders[max(0, start - COMPARED_DAYS) : start], orders[end : end + COMPARED_DAYS])
        order_rate = min((side.mean() for side in sides if len(side)), default=0)
        if order_rate * (end - start) >= MIN_LOST_ORDERS:
            spans.append((int(indices[start]), int(indices[end - 1])))
    return spans


def _has_lost_visits(
    series: DailySeries, weights: np.ndarray, drop: LevelShift, returning_visits: np.ndarray | None
) -> bool:
    """Return whether visits fell, and not only those of new customers, as they do when an acquisition drive ends."""
    if not is_below_quiet_level(series.visits, weights, drop):
        return False
    indices = np.flatnonzero((weights > 0) & ~series.calendar.is_peak)
    history = indices[indices < drop.first_index][-HISTORY_DAYS:]
    affected = indices[(indices >= drop.first_index) & (indices <= drop.last_index)][:HISTORY_DAYS]
    deviation = estimate_weekly_deviation(series.visits, weights, history, affected)
    if drop.ratio > np.exp(-MIN_WEEKLY_DEVIATIONS * deviation):
        return False
    if returning_visits is None:
        return True
    inside, baseline = split_at_drop(weights, drop)
    inside = inside[:EDGE_DAYS]
    baseline = baseline[:EDGE_DAYS]
    if returning_visits[baseline].sum() < MIN_RETURNING_VISITS:
        return True
    expected_count = returning_visits[baseline].sum() * weights[inside].sum() / weights[baseline].sum()
    return bool(returning_visits[inside].sum() <= (1 + drop.ratio) / 2 * expected_count)


def _has_smaller_receipts(series: DailySeries, weights: np.ndarray, drop: LevelShift) -> bool:
    """Return whether a visit lost both lines and money.

    The end of a token line, such as a bag fee, loses no money, and the end of duplicates loses no unique lines.
    """
    visits = series.visits * (weights > 0)
    mean_visit_money = series.money.sum() / max(series.visits.sum(), 1)
    has_fewer_lines = is_below_quiet_level(series.unique_sales, visits, drop)
    return has_fewer_lines and is_below_quiet_level(series.money / mean_visit_money, visits, drop)


def _find_final_gap(store: DailySeries, shop: DailySeries) -> list[Anomaly]:
    """Return the gap after the store's last sale, if it is improbably long."""
    end = store.last_sale_index + 1
    recent = slice(max(0, end - USUAL_DAYS), end)
    empty_rate = max(np.mean(store.sales[recent] == 0), MAX_BUSY_EMPTY_RATE)
    trading_days = int(np.count_nonzero(shop.weekday_weights[end:]))
    if empty_rate**trading_days >= MAX_PROBABILITY:
        return []
    sales_share = float(store.sales[recent].sum() / shop.sales[recent].sum())
    gap = store.build_anomaly(Cause.GAP, end, len(shop.sales) - 1, 0)
    return [gap.model_copy(update={"trading_days": trading_days, "sales_share": sales_share})]
