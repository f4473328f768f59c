"""Renders who is on a list and why. A reason mentions spend and visits only, never the products that were bought."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from tillwise.analysis.forecast.segments import (
    MIN_REGULAR_VISITS,
    CustomerSegment,
    aggregate_segments,
    compute_driver_medians,
)
from tillwise.report.money import attach_currency
from tillwise.schemas.forecast_records import ForecastDriver, Stage
from tillwise.schemas.periods import Periods, to_date

MIN_ROUNDED_SPEND = 100  # in currency units; smaller amounts keep two decimals
SEGMENT_LABELS = {
    CustomerSegment.NEW: "New customer",
    CustomerSegment.ONE_TIME: "Came once",
    CustomerSegment.SLIPPING: "Slipping",
    CustomerSegment.LAPSED: "Lapsed",
    CustomerSegment.REACTIVATED: "Back after a long absence",
    CustomerSegment.TOP_SPENDER: "Top spender",
    CustomerSegment.REGULAR: "Regular",
    CustomerSegment.REPEAT: "Repeat customer",
}
DRIVER_AND_MEASURE_LABELS = {
    ForecastDriver.RECENT_SPEND: ("Recent spend", "spend in the last period"),
    ForecastDriver.LONG_SPEND: ("Long-run spend", "average spend in a period"),
    ForecastDriver.FREQUENCY: ("How often they come", "visits in the last period"),
    ForecastDriver.TICKET: ("Size of a visit", "spend on a visit"),
    ForecastDriver.ABSENCE: ("Time since the last visit", "days since the last visit"),
    ForecastDriver.TENURE: ("Time as a customer", "days since the first visit"),
    ForecastDriver.GOAL: ("Share of spend on the goal", "spend on the goal in the last period"),
}
MONEY_DRIVERS = (ForecastDriver.RECENT_SPEND, ForecastDriver.LONG_SPEND, ForecastDriver.TICKET, ForecastDriver.GOAL)
MONEY_DRIVER_LABELS = {DRIVER_AND_MEASURE_LABELS[driver][0] for driver in MONEY_DRIVERS}


def render_reasons(table: pd.DataFrame, segments: np.ndarray, currency: str | None = None) -> pd.Series:
    """Describe each customer in one line. The amounts are the whole shop's, also if there is a goal.

    For example: "Slipping: used to come about every 9 days, last seen 2003-05-27; spent ¥930 in 31 visits since
    2002-08-30".

    Args:
        table: Rows of the `CustomerForecast` table.
        segments: Each row's `CustomerSegment`, shape (row_count,).
        currency: The code that labels the amounts.
    """
    first_date = _format_values(table.first_day, _format_day)
    last_date = _format_values(table.last_day, _format_day)
    rounded_spend = table.spend.round(2).where(table.spend < MIN_ROUNDED_SPEND, table.spend.round())
    spend_text = "spent " + _format_values(rounded_spend, partial(_format_amount, currency=currency))
    totals_text = spend_text + " in " + _format_values(table.visits, str) + " visits since " + first_date
    repeat_text = _render_frequency(table) + "last seen " + last_date + "; " + totals_text
    details = repeat_text.where(table.visits > 1, spend_text + " on " + last_date)
    labels = [SEGMENT_LABELS[segment] for segment in CustomerSegment]
    return _take_texts(labels, segments, table.index) + ": " + details


def build_segment_table(
    segments: np.ndarray, eligible: np.ndarray, target_rows: np.ndarray, targets: pd.DataFrame
) -> pd.DataFrame:
    """Build the `Segment` table: the result of `aggregate_segments`, with labels."""
    totals = aggregate_segments(segments, eligible, target_rows, targets)
    return totals.assign(segment=totals.segment.map(SEGMENT_LABELS).astype("str"))


def build_driver_table(
    driver_shares: Mapping[ForecastDriver, float], table: pd.DataFrame, target_rows: np.ndarray, periods: Periods
) -> pd.DataFrame:
    """Build the `Driver` table: each driver's share and its `compute_driver_medians`, in descending order of share."""
    medians = compute_driver_medians(table, target_rows, periods)
    rows = []
    for driver, share in driver_shares.items():
        driver_label, measure_label = DRIVER_AND_MEASURE_LABELS[driver]
        rows.append((driver_label, share, measure_label, medians.contacted[driver], medians.others[driver]))
    drivers = pd.DataFrame(rows, columns=["driver", "share", "measure", "contacted", "others"])
    return drivers.sort_values("share", ascending=False, kind="stable", ignore_index=True)


def _render_frequency(table: pd.DataFrame) -> pd.Series:
    """Return a clause on the mean interpurchase time, or "" for a customer who has no usual one."""
    mean_gap_days = (table.last_day - table.first_day) / (table.visits - 1).clip(lower=1)
    is_overdue = table.stage.isin((Stage.SLIPPING, Stage.LAPSED))
    verb = _take_texts(("comes ", "used to come "), is_overdue, table.index)
    clause = verb + _format_values(mean_gap_days.round().astype(int), _format_gap) + ", "
    has_usual_gap = (table.visits >= MIN_REGULAR_VISITS) & (table.stage != Stage.REACTIVATED)
    return clause.where(has_usual_gap, "")


def _format_values(values: pd.Series, format_value: Callable[[Any], str]) -> pd.Series:
    """Format each distinct value once, which is much faster than formatting each row."""
    codes, distinct_values = pd.factorize(values)
    return _take_texts(map(format_value, distinct_values.tolist()), codes, values.index)


def _take_texts(texts: Iterable[str], codes: np.ndarray | pd.Series, index: pd.Index) -> pd.Series:
    text_array = pd.array(list(texts), dtype="str")
    return pd.Series(text_array.take(np.asarray(codes, int)), index)


def _format_day(day: int) -> str:
    return str(to_date(day))


def _format_amount(amount: float, currency: str | None) -> str:
    return attach_currency(f"{amount:,.0f}" if amount % 1 == 0 else f"{amount:.2f}", currency)


def _format_gap(days: int) -> str:
    return f"about every {days} days" if days > 1 else "almost every day"
