"""Runs every detector on the daily totals of the shop and of each store."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta

import numpy as np
import pandas as pd

from tillwise.analysis.health import damaged_ids, missing_sales
from tillwise.analysis.health.daily_series import TOTAL_COLUMNS, Calendar, DailySeries
from tillwise.analysis.health.duplicate_lines import find_duplicate_lines
from tillwise.analysis.health.line_sample import LineSample
from tillwise.analysis.health.unit_changes import find_unit_changes
from tillwise.analysis.holidays import list_holidays
from tillwise.analysis.ledger.daily_totals import find_trading_span
from tillwise.schemas.health_records import Anomaly, Cause
from tillwise.schemas.periods import to_day

SMALL_STORE_SHARE = 0.01  # of the sales: in a smaller store, only a change of unit can be material
YEAR_END = ((12, 24), (1, 6))  # (month, day), inclusive: many shops are closed
PEAK_SEASON = ((11, 15), (12, 24))  # many shops are at their busiest
CHANGE_TOLERANCE_DAYS = 3  # later sales may move the estimated first day of a lasting change by this much


@dataclass(frozen=True)
class Exemptions:
    """The days on which the user expects unusual sales."""

    accepted_dates: Sequence[date] = ()  # not checked at all
    change_dates: Sequence[date] = ()  # a lasting change began on each
    closed_dates: Sequence[date] = ()  # may lack sales, like the public holidays of `country`
    country: str | None = None


@dataclass(frozen=True)
class HealthAssessment:
    """The anomalies of a ledger, and the days that its sales cover."""

    anomalies: list[Anomaly]
    open_days: np.ndarray  # with sales
    later_days: np.ndarray  # with lines, after the last sale
    exempt_dates: frozenset[date]  # may lack sales


def assess_health(
    store_days: pd.DataFrame, customer_days: pd.DataFrame, sample: LineSample, exemptions: Exemptions
) -> HealthAssessment:
    """Search the sales for anomalies.

    Args:
        store_days: The `StoreDay` table.
        customer_days: The `CardDay` table.
        sample: The lines, which are read only to confirm a suspected anomaly.
        exemptions: The days on which the user expects unusual sales.
    """
    exempt_dates = frozenset({*exemptions.closed_dates, *exemptions.accepted_dates})
    span = find_trading_span(store_days)
    if span is None:
        return HealthAssessment([], np.unique(store_days.day), np.zeros(0, int), exempt_dates)
    first_day, last_day = span
    calendar = _build_calendar(first_day, last_day, exemptions)
    anomalies = [
        anomaly
        for anomaly in _find_anomalies(store_days, customer_days, sample, calendar)
        if not _is_accepted_change(anomaly, first_day, exemptions.change_dates)
    ]
    anomalies.sort(key=lambda anomaly: (anomaly.first_date, anomaly.cause, anomaly.store or "", anomaly.last_date))
    open_days = np.unique(store_days.day[(store_days.sales > 0) & (store_days.day <= last_day)])
    later_days = np.unique(store_days.day[store_days.day > last_day])
    return HealthAssessment(anomalies, open_days, later_days, exempt_dates)


def _find_anomalies(
    store_days: pd.DataFrame, customer_days: pd.DataFrame, sample: LineSample, calendar: Calendar
) -> list[Anomaly]:
    days = calendar.first_day + np.arange(len(calendar.is_checked))
    rows = store_days[store_days.day.isin(days[calendar.is_checked])]
    if not rows.sales.any():
        return []
    store_codes, store_names = pd.factorize(rows.store, sort=True)
    totals = np.zeros((len(store_names), len(TOTAL_COLUMNS), len(days)))
    totals[store_codes, :, rows.day.to_numpy() - calendar.first_day] = rows[list(TOTAL_COLUMNS)].to_numpy()
    shop = _build_series(calendar, totals.sum(axis=0))
    stores = _build_store_series(shop, store_names, totals)
    large_stores = [store for store in stores if store.sales_share >= min(SMALL_STORE_SHARE, 0.5 / len(stores))]
    customer_days = customer_days.set_index("day").reindex(days, fill_value=0)

    anomalies = missing_sales.find_returns_only_days(shop, store_days[store_days.day > days[-1]])
    anomalies += damaged_ids.find_respelled_ids(shop, customer_days)
    anomalies += damaged_ids.find_renumbered_ids(shop, customer_days)
    for series in (shop, *stores):
        anomalies += find_unit_changes(series, sample)
    for series in (shop, *large_stores):
        anomalies += missing_sales.find_gaps(series)
        anomalies += damaged_ids.find_missing_ids(series)
        anomalies += find_duplicate_lines(series, sample)
    for store in large_stores:
        anomalies += missing_sales.find_volume_drops(store)
    anomalies += missing_sales.find_stopped_stores(large_stores, shop)

    # A store that has closed is no loss of volume.
    is_open = ~store_names.isin([anomaly.store for anomaly in anomalies if anomaly.cause is Cause.STORE_CLOSED])
    open_stores = _build_series(calendar, totals[is_open].sum(axis=0))
    returning_visits = (customer_days.visits - customer_days.first_visits).to_numpy()
    anomalies += missing_sales.find_volume_drops(open_stores if open_stores.sales.any() else shop, returning_visits)
    return missing_sales.remove_recurring_lulls(anomalies)


def _build_series(calendar: Calendar, totals: np.ndarray) -> DailySeries:
    """Name the rows of `totals`, which has shape (len(TOTAL_COLUMNS), day_count)."""
    return DailySeries(calendar, **dict(zip(TOTAL_COLUMNS, totals, strict=True)))


def _build_store_series(shop: DailySeries, store_names: pd.Index, totals: np.ndarray) -> list[DailySeries]:
    """Return a series for each store with sales, unless the shop has only one."""
    if len(store_names) == 1:
        return []
    stores = []
    for name, store_totals in zip(store_names, totals, strict=True):
        series = _build_series(shop.calendar, store_totals)
        if series.sales.any():
            sales_share = series.sales.sum() / shop.sales[series.first_sale_index :].sum()
            stores.append(replace(series, store=name, sales_share=sales_share))
    return stores


def _build_calendar(first_day: int, last_day: int, exemptions: Exemptions) -> Calendar:
    days = np.arange(first_day, last_day + 1)
    holidays = list_holidays(range(first_day, last_day + 1), exemptions.country)
    is_checked = ~_is_among(days, exemptions.accepted_dates)
    is_closed = _is_among(days, [*exemptions.closed_dates, *holidays]) | _is_in_season(days, YEAR_END)
    return Calendar(first_day, is_checked, is_checked & ~is_closed, _is_in_season(days, PEAK_SEASON))


def _is_among(days: np.ndarray, dates: Iterable[date]) -> np.ndarray:
    return np.isin(days, list(map(to_day, dates)))


def _is_in_season(days: np.ndarray, season: tuple[tuple[int, int], tuple[int, int]]) -> np.ndarray:
    """Return whether each day is between two (month, day) pairs of any year. A season may span the new year."""
    dates = pd.DatetimeIndex(days.astype("datetime64[D]"))
    month_days = 100 * dates.month.to_numpy() + dates.day.to_numpy()
    first, last = (100 * month + day for month, day in season)
    if first <= last:
        return (month_days >= first) & (month_days <= last)
    return (month_days >= first) | (month_days <= last)


def _is_accepted_change(anomaly: Anomaly, first_sale_day: int, change_dates: Sequence[date]) -> bool:
    """Return whether an anomaly is one side of a lasting change that began near one of `change_dates`."""
    edges = []
    if anomaly.is_lasting:
        edges.append(anomaly.first_date)
    if to_day(anomaly.first_date) <= first_sale_day:
        edges.append(anomaly.last_date + timedelta(days=1))
    return any(abs((edge - change).days) <= CHANGE_TOLERANCE_DAYS for edge in edges for change in change_dates)
