"""Finds damage to the customer ids: blank, respelled or renumbered."""

import numpy as np
import pandas as pd

from tillwise.analysis.health.daily_series import (
    DailySeries,
    estimate_weekly_deviation,
    is_below_quiet_level,
    split_at_drop,
)
from tillwise.analysis.health.level_shifts import (
    EDGE_DAYS,
    MIN_Z_SCORE,
    WEEK_DAYS,
    LevelShift,
    NoiseModel,
    find_drops,
    find_initial_drops,
    merge_drops,
)
from tillwise.schemas.health_records import Anomaly, Cause

MIN_IDENTIFIED_DROP = 0.25  # of the usual proportion of sales that have a customer id
MIN_RETURNING_DROP = 0.35  # of the usual proportion of visits that known customers make
NEAR_TOTAL_LOSS_RATIO = 0.35
MIN_WEEKLY_DEVIATIONS = 3.5  # high, since every acquisition drive may coincide with a lull of known customers
MIN_CUSTOMER_COUNT = 20
MAX_SURVIVING_SHARE = 0.02  # of the expected customers, if all ids were replaced
RESPELLING_ONSET_QUANTILE = 0.02  # of the respelled ids: earlier ones may be coincidences
RESPELLING_ONSET_DAYS = 3  # after these, most returning customers have already been seen in the new spelling


def find_missing_ids(series: DailySeries) -> list[Anomaly]:
    """Find the days on which sales lack their customer id. Additional anonymous sales are no such damage."""
    arguments = (series.identified_sales, series.sales, MIN_IDENTIFIED_DROP, NoiseModel.COUNT)
    drops = merge_drops(find_drops(*arguments), find_initial_drops(*arguments))
    return [
        series.build_anomaly(Cause.MISSING_IDS, drop.first_index, drop.last_index, drop.ratio)
        for drop in drops
        if is_below_quiet_level(series.visits, _get_exposure(series), drop)
    ]


def find_respelled_ids(shop: DailySeries, customer_days: pd.DataFrame) -> list[Anomaly]:
    """Find the day from which known ids return in another spelling.

    Such a customer counts as two from then on, so the anomaly lasts to the end of the sales.

    Args:
        shop: The whole shop's daily totals.
        customer_days: The `CardDay` table, with a row for each day of the calendar.
    """
    visits = customer_days.visits.to_numpy() * shop.calendar.is_checked
    first_visits = customer_days.first_visits.to_numpy() * shop.calendar.is_checked
    respelled_counts = customer_days.respelled.to_numpy() * shop.calendar.is_checked
    respelled_total = respelled_counts.sum()
    if respelled_total < MIN_CUSTOMER_COUNT:
        return []
    first = int(respelled_counts.cumsum().searchsorted(RESPELLING_ONSET_QUANTILE * respelled_total, "right"))
    if first < EDGE_DAYS:  # two spellings that are both in use from the start are two customers
        return []
    onset = slice(first, first + RESPELLING_ONSET_DAYS)
    visit_share = respelled_counts[onset].sum() / visits[onset].sum()
    customer_share = respelled_total / max(first_visits[:first].sum(), respelled_total)
    return [shop.build_anomaly(Cause.RESPELLED_IDS, first, len(visits) - 1, 1 - max(visit_share, customer_share))]


def find_renumbered_ids(shop: DailySeries, customer_days: pd.DataFrame) -> list[Anomaly]:
    """Find the days from which known customers cease to return, while new ids replace them.

    New ids alone are no evidence, since an acquisition drive brings them too. See `find_respelled_ids` for the
    arguments.
    """
    visits = customer_days.visits.to_numpy() * shop.calendar.is_checked
    first_visits = customer_days.first_visits.to_numpy() * shop.calendar.is_checked
    returning_visits = visits - first_visits
    exposure = _get_exposure(shop) * (visits > 0)
    last = len(visits) - 1
    anomalies = [
        shop.build_anomaly(Cause.RENUMBERED_IDS, first, last, 0)
        for first in _find_complete_replacements(customer_days, returning_visits)[:1]
        if shop.calendar.is_checked[first]
    ]
    for drop in find_drops(returning_visits, visits, MIN_RETURNING_DROP):
        if not _have_known_customers_stopped(returning_visits, exposure, drop):
            continue
        # Known customers also stay away in a holiday week, so a partial loss needs more evidence.
        is_certain = drop.z_score >= 2 * MIN_Z_SCORE and _are_visits_replaced(visits, returning_visits, exposure, drop)
        if drop.ratio <= NEAR_TOTAL_LOSS_RATIO or is_certain:
            anomalies.append(shop.build_anomaly(Cause.RENUMBERED_IDS, drop.first_index, last, drop.ratio))
    return anomalies


def _get_exposure(series: DailySeries) -> np.ndarray:
    """Return the weekday weights of the days with sales. Holidays and unusual weekdays count by their own sales."""
    mean_sales = series.sales[series.sales > 0].mean()
    return np.where(series.weekday_weights > 0, series.weekday_weights * (series.sales > 0), series.sales / mean_sales)


def _find_complete_replacements(customer_days: pd.DataFrame, returning_visits: np.ndarray) -> list[int]:
    """Return the indices of the days after which almost no earlier customer is ever seen again."""
    first_visits = customer_days.first_visits
    surviving_counts = (first_visits - customer_days.last_visits).cumsum().shift(fill_value=0)
    recent_rates = pd.Series(returning_visits).rolling(EDGE_DAYS, min_periods=1).median().shift(fill_value=0)
    expected_counts = np.minimum.reduce(
        [
            surviving_counts.rolling(EDGE_DAYS, min_periods=1).max().to_numpy(),
            first_visits.to_numpy()[::-1].cumsum()[::-1],
            # Close to the end of the sales, few customers have had the time to return.
            np.maximum(recent_rates.to_numpy(), 1) * np.arange(len(first_visits), 0, -1),
        ]
    )
    is_replaced = (expected_counts >= MIN_CUSTOMER_COUNT) & (surviving_counts <= MAX_SURVIVING_SHARE * expected_counts)
    return np.flatnonzero(is_replaced & (first_visits > 0)).tolist()


def _have_known_customers_stopped(returning_visits: np.ndarray, exposure: np.ndarray, drop: LevelShift) -> bool:
    """Return whether the number of returning visits, and not only their proportion, fell beyond any usual lull."""
    if not is_below_quiet_level(returning_visits, exposure, drop):
        return False
    inside, baseline = split_at_drop(exposure, drop)
    first_week = inside[:WEEK_DAYS]  # later, the new ids begin to return too
    rate = returning_visits[first_week].sum() / exposure[first_week].sum()
    usual_rate = returning_visits[baseline].sum() / exposure[baseline].sum()
    deviation = estimate_weekly_deviation(returning_visits, exposure, baseline)
    return bool(rate <= usual_rate * np.exp(-MIN_WEEKLY_DEVIATIONS * deviation))


def _are_visits_replaced(
    visits: np.ndarray, returning_visits: np.ndarray, exposure: np.ndarray, drop: LevelShift
) -> bool:
    """Return whether new ids make up for at least half of the visits that known customers no longer make."""
    inside, baseline = split_at_drop(exposure, drop)
    baseline = baseline[:EDGE_DAYS]
    scale = exposure[inside].sum() / exposure[baseline].sum()
    lost_visits = scale * visits[baseline].sum() - visits[inside].sum()
    lost_returning_visits = scale * returning_visits[baseline].sum() - returning_visits[inside].sum()
    return bool(lost_visits <= lost_returning_visits / 2)
