"""Defines the `[health]` table: the days and the customers that the health check accepts as they are."""

import re
from datetime import date
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator

from tillwise.config.base import SettingsTable
from tillwise.config.sources import Texts

DATE_SPAN_PATTERN = re.compile(r"from (?P<since>\S+)|(?P<first>\S+)(?: to (?P<last>\S+))?")
DATE_SPAN_HINT = 'write "2024-08-01 to 2024-08-21", "2024-08-01", or for a lasting change "from 2024-08-01"'


def parse_date_span(text: str) -> tuple[date, date | None]:
    """Parse "2024-08-01 to 2024-08-21", one date, or "from 2024-08-01".

    Returns:
        The first and the last date, inclusive. The last is None for "from".

    Raises:
        ValueError: If `text` has none of these forms, or its dates are in reverse order.
    """
    match = DATE_SPAN_PATTERN.fullmatch(text.strip())
    if match is None:
        raise ValueError(DATE_SPAN_HINT)
    try:
        if match["since"]:
            return date.fromisoformat(match["since"]), None
        first_date = date.fromisoformat(match["first"])
        last_date = date.fromisoformat(match["last"] or match["first"])
    except ValueError:
        raise ValueError(DATE_SPAN_HINT) from None
    if first_date > last_date:
        raise ValueError(DATE_SPAN_HINT)
    return first_date, last_date


def _validate_date_span(text: str) -> str:
    parse_date_span(text)
    return text


def _wrap_scalar(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


DateSpan = Annotated[str, BeforeValidator(str), AfterValidator(_validate_date_span)]


class HealthSettings(SettingsTable):
    accepted_days: Annotated[tuple[DateSpan, ...], BeforeValidator(_wrap_scalar)] = ()
    real_customers: Texts = ()  # ids that count as customers with all their lines, even if they are outliers
