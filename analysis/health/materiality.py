"""Decides whether anomalies would materially change a list, or the measurement of a campaign.

An anomaly's damage on a day is the share of a usual day's trade that it loses or adds. The damage of one cause is
summed over stores and days, and is material once it exceeds a share of a period, or of the campaign.
"""

from collections.abc import Sequence
from datetime import date, timedelta

import numpy as np

from tillwise.schemas.health_records import MISSING_SALES_CAUSES, Anomaly, Cause
from tillwise.schemas.periods import Periods, to_day

MATERIAL_SHARE = 0.05  # of the days of a period or a campaign
MATERIAL_MISSING_SHARE = 0.12  # higher, since missing sales may be a holiday
MIN_MATERIAL_DAYS = 2  # of damage. Duplicates have no innocent explanation, so for them this is also sufficient
MIN_NOTABLE_DAYS = 0.9  # of damage
MIN_LOST_DAYS = {Cause.GAP: 5, Cause.LOW_VOLUME: 8}  # before missing sales can stop a list
LONG_GAP_DAYS = 4  # the same in an unattended run, and within a campaign
MAX_PROMOTION_FACTOR = 5  # a smaller change of the amounts that is also shorter than MAX_PROMOTION_DAYS is a promotion
MAX_PROMOTION_DAYS = 14
# Damage before Period I affects only the seasonal factors and the long purchase histories.
PAST_YEAR_WEIGHT = 1 / 3
EARLIER_WEIGHT = 1 / 30
CHANGED_ID_WEIGHT = 3  # a line under a new id is lost to one customer, creates another, and may cause a contact
YEAR_DAYS = 365
MAX_LIST_AGE_DAYS = 31  # a list is seldom older when its campaign starts
MAX_RETURNS_DELAY_DAYS = 7


def select_material_to_list(anomalies: Sequence[Anomaly], periods: Periods) -> list[Anomaly]:
    """Select the anomalies that would change a list made from `periods`."""
    first_period = periods.studied[0]
    last_period = periods.studied[3]
    relevant = [
        anomaly
        for anomaly in anomalies
        if _count_lost_days(anomaly) >= MIN_LOST_DAYS.get(anomaly.cause, 0)
        and anomaly.first_date < last_period.end
        and (anomaly.cause is Cause.UNIT_CHANGE or not _is_established(anomaly, first_period.start))
    ]
    first_day = min([first_period.start_day, *(to_day(anomaly.first_date) for anomaly in relevant)])
    days = np.arange(first_day, last_period.end_day)
    recency = [days >= first_period.start_day, days >= last_period.start_day - YEAR_DAYS]
    weights = np.select(recency, [1, PAST_YEAR_WEIGHT], EARLIER_WEIGHT)
    # Sales whose amounts are lost move the periods back, and so they directly follow Period IV.
    lost_amounts = [
        anomaly
        for anomaly in anomalies
        if anomaly.cause is Cause.RETURNS_ONLY
        and anomaly.trading_days > MIN_MATERIAL_DAYS
        and (anomaly.first_date - last_period.end).days <= MAX_RETURNS_DELAY_DAYS
    ]
    return _select_material(relevant, days, weights, last_period.days, MIN_MATERIAL_DAYS) + lost_amounts


def select_material_to_campaign(anomalies: Sequence[Anomaly], first_date: date, last_date: date) -> list[Anomaly]:
    """Select the anomalies that would change the measured result of a campaign. Both dates are inclusive."""
    days = np.arange(to_day(first_date), to_day(last_date) + 1)
    min_lost_days = min(LONG_GAP_DAYS, len(days) / 2)
    relevant = [
        anomaly
        for anomaly in anomalies
        if not _is_established(anomaly, first_date - timedelta(days=MAX_LIST_AGE_DAYS))
        and anomaly.overlaps(first_date, last_date)
        and (anomaly.cause not in MISSING_SALES_CAUSES or _count_lost_days(anomaly) >= min_lost_days)
    ]
    material = _select_material(relevant, days, np.ones(len(days)), len(days), min_damage_days=0)
    for gap in filter(is_long_gap, relevant):
        overlap = min(gap.last_date, last_date) - max(gap.first_date, first_date)
        if overlap.days >= MIN_MATERIAL_DAYS and gap not in material:
            material.append(gap)
    return material


def is_long_gap(anomaly: Anomaly) -> bool:
    """Return whether the whole shop had no sale for longer than a long weekend."""
    return anomaly.cause is Cause.GAP and anomaly.store is None and anomaly.trading_days >= LONG_GAP_DAYS


def is_notable(anomaly: Anomaly) -> bool:
    """Return whether an anomaly deserves a note: it affects about one day of the shop's trade, or more."""
    daily_damage = anomaly.sales_share if anomaly.cause is Cause.STORE_CLOSED else _compute_daily_damage(anomaly)
    return anomaly.trading_days * daily_damage >= MIN_NOTABLE_DAYS


def _select_material(
    anomalies: Sequence[Anomaly], days: np.ndarray, weights: np.ndarray, window_days: int, min_damage_days: float
) -> list[Anomaly]:
    """For each cause, select the anomalies in the worst `window_days` consecutive days, if their damage is material."""
    material = []
    for cause in dict.fromkeys(anomaly.cause for anomaly in anomalies):
        damaging = [anomaly for anomaly in anomalies if anomaly.cause is cause and _compute_daily_damage(anomaly)]
        window_damage = np.convolve(_sum_daily_damage(damaging, days) * weights, np.ones(window_days), "valid")
        threshold = window_days * (MATERIAL_MISSING_SHARE if cause in MISSING_SALES_CAUSES else MATERIAL_SHARE)
        if cause is Cause.DUPLICATES:
            threshold = min(threshold, MIN_MATERIAL_DAYS)
        if window_damage.max() >= max(min_damage_days, threshold):
            worst_days = days[window_damage.argmax() :][:window_days]
            material += [anomaly for anomaly in damaging if _is_affected(worst_days, anomaly).any()]
    return material


def _sum_daily_damage(anomalies: Sequence[Anomaly], days: np.ndarray) -> np.ndarray:
    """Return each day's damage: that of the whole shop or the sum over its stores, whichever is larger."""
    damage_by_store: dict[str | None, np.ndarray] = {None: np.zeros(len(days))}
    for anomaly in anomalies:
        damage = _compute_daily_damage(anomaly) * _is_affected(days, anomaly)
        damage_by_store[anomaly.store] = np.maximum(damage_by_store.get(anomaly.store, 0), damage)
    shop_damage = damage_by_store.pop(None)
    return np.maximum(shop_damage, sum(damage_by_store.values()))


def _is_affected(days: np.ndarray, anomaly: Anomaly) -> np.ndarray:
    return (days >= to_day(anomaly.first_date)) & (days <= to_day(anomaly.last_date))


def _compute_daily_damage(anomaly: Anomaly) -> float:
    if anomaly.cause is Cause.STORE_CLOSED or _is_promotion(anomaly):
        return 0
    weight = CHANGED_ID_WEIGHT if anomaly.cause in (Cause.RESPELLED_IDS, Cause.RENUMBERED_IDS) else 1
    return abs(1 - anomaly.ratio) * anomaly.sales_share * weight


def _is_promotion(anomaly: Anomaly) -> bool:
    is_mild = 1 / MAX_PROMOTION_FACTOR < anomaly.ratio < MAX_PROMOTION_FACTOR
    return anomaly.cause is Cause.UNIT_CHANGE and is_mild and anomaly.trading_days < MAX_PROMOTION_DAYS


def _count_lost_days(anomaly: Anomaly) -> float:
    return anomaly.trading_days * abs(1 - anomaly.ratio)


def _is_established(anomaly: Anomaly, since: date) -> bool:
    """Return whether a lasting change began before `since`, and so is the normal state. Duplicates never are."""
    return anomaly.is_lasting and anomaly.first_date < since and anomaly.cause is not Cause.DUPLICATES
