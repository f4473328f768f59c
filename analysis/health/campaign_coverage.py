"""Finds the reasons why the sales cannot measure a campaign, or only a part of it."""

from datetime import date

import numpy as np
import pandas as pd

from tillwise.analysis.health.anomalies import HealthAssessment
from tillwise.analysis.health.anomaly_groups import summarize_anomalies
from tillwise.analysis.health.level_shifts import MIN_WEEK_COUNT, WEEK_DAYS
from tillwise.analysis.health.materiality import select_material_to_campaign
from tillwise.analysis.health.respelling import find_respelled_members
from tillwise.analysis.ledger.text import is_in, to_string_array
from tillwise.schemas.health_records import (
    AbsentGroupNote,
    AbsentMembersNote,
    CoverageNote,
    DamagedCampaignSalesNote,
    EarlyEndNote,
    LateStartNote,
    RespelledMembersNote,
    ReturnsAfterEndNote,
)
from tillwise.schemas.periods import to_date, to_day

MAX_RETURNS_LEAD_DAYS = 2  # in an export that is only early, returns may be this far ahead of the sales
MAX_ABSENCE_PROBABILITY = 1e-6


def find_member_problems(
    members: pd.DataFrame, activity: pd.DataFrame, first_date: date, last_date: date
) -> list[CoverageNote]:
    """Check that the sales contain a campaign's members under the same ids.

    Args:
        members: The campaign's `customer` and `contacted` columns.
        activity: The ledger's `CardActivity`: at least `customer`, `first_day` and `last_day`.
        first_date: The campaign's first day.
        last_date: Its last day, inclusive.
    """
    respelled = find_respelled_members(
        to_string_array(members.customer), activity[activity.first_day <= to_day(last_date)]
    )
    if len(respelled):
        return [RespelledMembersNote(since=to_date(respelled.first_day.min()), member_count=len(respelled))]
    is_present = is_in(members.customer, activity.customer)
    if not is_present.any():
        return [AbsentMembersNote(since=first_date)]
    for is_contacted in (True, False):
        is_in_group = members.contacted.to_numpy() == is_contacted
        if is_present[is_in_group].any():
            continue
        absence_rate = 1 - is_present[~is_in_group].mean()
        if absence_rate ** is_in_group.sum() < MAX_ABSENCE_PROBABILITY:
            return [AbsentGroupNote(since=first_date, is_contacted=is_contacted)]
    return []


def find_sales_problems(assessment: HealthAssessment, first_date: date, last_date: date) -> list[CoverageNote]:
    """Check that the sales are undamaged and complete from `first_date` to `last_date`, inclusive."""
    problems: list[CoverageNote] = []
    material = select_material_to_campaign(assessment.anomalies, first_date, last_date)
    if material:
        since = min(anomaly.first_date for anomaly in material)
        problems.append(DamagedCampaignSalesNote(since=since, anomalies=material, notes=summarize_anomalies(material)))

    first_open_day = assessment.open_days[0]
    last_open_day = assessment.open_days[-1]
    expected_days = _list_expected_days(assessment, first_date, last_date)
    dates = {
        "campaign_dates": (first_date, last_date),
        "sales_dates": (to_date(first_open_day), to_date(last_open_day)),
    }
    if (expected_days < first_open_day).any():
        problems.append(LateStartNote(since=first_date, **dates))
    if np.isin(assessment.later_days, expected_days).sum() > MAX_RETURNS_LEAD_DAYS:
        problems.append(ReturnsAfterEndNote(since=to_date(last_open_day + 1), **dates))
    missing_days = expected_days[expected_days > last_open_day]
    if len(missing_days):
        problems.append(EarlyEndNote(since=to_date(missing_days[0]), **dates))
    return problems


def _list_expected_days(assessment: HealthAssessment, first_date: date, last_date: date) -> np.ndarray:
    """Return the campaign's days, without exempt ones and without weekdays on which the shop never sells."""
    days = np.arange(to_day(first_date), to_day(last_date) + 1)
    days = days[~np.isin(days, list(map(to_day, assessment.exempt_dates)))]
    if np.ptp(assessment.open_days) < MIN_WEEK_COUNT * WEEK_DAYS:
        return days
    return days[np.isin(days % WEEK_DAYS, assessment.open_days % WEEK_DAYS)]
