"""Lays out the overview's calendar: one bar for each recent campaign and each open draft, on a scale of months."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta

import pandas as pd

from tillwise.report.formatting import format_date_range
from tillwise.schemas.lifecycle import LifecycleState

HISTORY = timedelta(weeks=8)  # an entry that ended longer before the last sale is left out
MAX_TICK_COUNT = 6  # as many as fit on a phone
ONE_DAY = timedelta(days=1)


@dataclass(frozen=True)
class CalendarEntry:
    """A campaign or a draft. `end` is inclusive."""

    name: str
    path: str
    state: LifecycleState
    start: date
    end: date

    @property
    def dates(self) -> str:
        return format_date_range(self.start, self.end)


@dataclass(frozen=True)
class Calendar:
    """The entries in order of their start, on a scale from `start` to `end`, which is exclusive."""

    entries: Sequence[CalendarEntry]
    start: date
    end: date
    last_sale: date | None

    def get_position(self, day: date, *, at_end: bool = False) -> float:
        """Return where `day` begins, or with `at_end` where it ends, as a percentage of the scale."""
        instant = day + ONE_DAY if at_end else day
        return round(100 * (instant - self.start) / (self.end - self.start), 2)

    def list_ticks(self) -> list[tuple[date, str]]:
        """Return evenly spaced first days of months, with their labels. A label has the year where that changes."""
        months = pd.date_range(self.start, self.end, freq="MS", inclusive="left").date
        step = -(-len(months) // MAX_TICK_COUNT)
        ticks = []
        previous_year = None
        for month in months[::step]:
            ticks.append((month, f"{month:%b}" if month.year == previous_year else f"{month:%b %Y}"))
            previous_year = month.year
        return ticks


def build_calendar(entries: Sequence[CalendarEntry], last_sale: date | None) -> Calendar | None:
    """Return the calendar of the entries that are not long over, or None if there are none.

    It goes by `last_sale` and never by the clock, as the campaigns' states do.
    """
    earliest_end = last_sale - HISTORY if last_sale else date.min
    recent_entries = [entry for entry in entries if entry.end >= earliest_end]
    if not recent_entries:
        return None
    days = [day for entry in recent_entries for day in (entry.start, entry.end)]
    if last_sale is not None:
        days.append(last_sale)
    start = min(days).replace(day=1)
    end = (max(days) + pd.offsets.MonthBegin()).date()
    return Calendar(sorted(recent_entries, key=lambda entry: entry.start), start, end, last_sale)
