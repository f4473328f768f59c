"""Defines date ranges, and the day numbers by which the ledger stores dates."""

from datetime import date, timedelta

import numpy as np
from numpy.typing import ArrayLike

from tillwise.schemas.base import Record

EPOCH = date(1970, 1, 1)


def to_day(value: date) -> int:
    """Convert a date to the number of days since 1970-01-01."""
    return (value - EPOCH).days


def to_date(day: int) -> date:
    """Convert a number of days since 1970-01-01 to a date."""
    return EPOCH + timedelta(days=int(day))


class Period(Record):
    """A half-open range of the shop's calendar days: `end` is the first day after it."""

    name: str
    start: date
    end: date

    @property
    def start_day(self) -> int:
        return to_day(self.start)

    @property
    def end_day(self) -> int:
        return to_day(self.end)

    @property
    def days(self) -> int:
        return (self.end - self.start).days

    @property
    def last(self) -> date:
        return self.end - timedelta(days=1)

    def contains(self, days: ArrayLike) -> np.ndarray:
        """Flag the day numbers in `days` that lie in the period."""
        days = np.asarray(days)
        return (days >= self.start_day) & (days < self.end_day)

    def __str__(self) -> str:
        return f"Period {self.name} ({self.start} to {self.last})"


class Periods(Record):
    """Periods I to IV of the study, and the coming period that the list is for."""

    length: str
    studied: tuple[Period, Period, Period, Period]
    coming: Period
