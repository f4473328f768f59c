"""Computes the dates of the next campaign."""

from datetime import date, timedelta

from tillwise.analysis.periods import shift_date
from tillwise.config.campaign_settings import MAX_CAMPAIGN_DAYS
from tillwise.runtime.errors.launch_errors import StartOutOfRangeError
from tillwise.schemas.periods import Period, Periods


def apply_lead_time(periods: Periods, last_sale: date, lead_days: int, start: date | None) -> Periods:
    """Shift the coming period to `start`, or by default to `lead_days` after `last_sale`.

    Raises:
        StartOutOfRangeError: The start is within the studied periods, or over `MAX_CAMPAIGN_DAYS` after them.
    """
    earliest_start = periods.coming.start
    if start is None:
        start = earliest_start
        if lead_days:
            start = max(earliest_start, last_sale + timedelta(days=1 + lead_days))
    if not 0 <= (start - earliest_start).days <= MAX_CAMPAIGN_DAYS:
        raise StartOutOfRangeError(start, earliest_start)
    if start == earliest_start:
        return periods
    coming = periods.coming.model_copy(update={"start": start, "end": shift_date(start, periods.length, 1)})
    return periods.model_copy(update={"coming": coming})


def get_campaign_period(coming: Period, length: str | None) -> Period:
    """Return the campaign's period: `length` (such as "2 weeks") from the start of `coming`, or all of `coming`."""
    if not length:
        return coming
    return coming.model_copy(update={"end": shift_date(coming.start, length, 1)})
