"""Looks up a country's weekends and public holidays."""

from collections.abc import Iterable, Sequence
from datetime import date

import numpy as np
lazy import holidays

from tillwise.schemas.periods import to_date

SATURDAY = 5


def flag_non_working_days(days: Sequence[int], country: str | None) -> np.ndarray:
    """Flag the weekends and public holidays. A weekend day that is worked to make up for a holiday is not flagged.

    Args:
        days: Day numbers since 1970-01-01.
        country: An ISO 3166 code, such as "GB" or "GB-ENG". Without one, only Saturdays and Sundays are flagged.
    """
    dates = [to_date(day) for day in days]
    if country is None:
        return np.array([day.weekday() >= SATURDAY for day in dates], bool)
    # A make-up working day can belong to a holiday of the following year.
    years = {day.year + offset for day in dates for offset in (0, 1)}
    calendar = _load_calendar(country, years)
    return np.array([not calendar.is_working_day(day) for day in dates], bool)


def list_holidays(days: Sequence[int], country: str | None) -> list[date]:
    """List the public holidays among `days`, which are day numbers since 1970-01-01. Empty without a `country`."""
    if country is None:
        return []
    calendar = _load_calendar(country)
    return [day for day in map(to_date, days) if day in calendar]


def _load_calendar(code: str, years: Iterable[int] | None = None) -> holidays.HolidayBase:
    country, _, subdivision = code.partition("-")
    return holidays.country_holidays(country, subdiv=subdivision or None, years=years)
