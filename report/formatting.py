"""Formats numbers, dates and names for the pages."""

import math
from collections import Counter
from collections.abc import Sequence
from datetime import date

from tillwise.report.money import format_money
from tillwise.schemas.study_tables import ThresholdReason

MISSING_VALUE = "–"
MINUS_SIGN = "−"
MAX_PERCENT_DIGITS = 4

# The stored values of these reasons are imperatives. On a page, only the decision on the list may give an instruction.
THRESHOLD_EXPLANATIONS: dict[str, str] = {
    ThresholdReason.NO_CLASS_PROFITABLE: "z* is 1 because no class of customer gains more than a contact costs.",
    ThresholdReason.BOTH_CLASSES_PROFITABLE: "z* is 0 because a contact covers its cost in both classes.",
    ThresholdReason.LOWEST_SCORES_PROFITABLE: (
        "z* is 0 because even the lowest scores hold enough good customers to pay."
    ),
    ThresholdReason.NO_SIGNAL_EVERYBODY: "z* is 0 because the scorer does not tell good customers from the rest.",
    ThresholdReason.NO_SIGNAL_NOBODY: "z* is 1 because the scorer does not tell good customers from the rest.",
    ThresholdReason.INVERTED_GAINS_EVERYBODY: (
        "z* is 0 because a contact gains more from other customers than from good ones, so no cut helps."
    ),
    ThresholdReason.INVERTED_GAINS_NOBODY: (
        "z* is 1 because a contact gains more from other customers than from good ones, so no cut helps."
    ),
}


def format_amount(value: float, currency: str | None, *, rough: bool = False) -> str:
    """Format an amount of money. With `rough`, round it to two significant digits."""
    if math.isnan(value):
        return MISSING_VALUE
    text = format_money(value, currency, rough=rough)
    if value >= 0:
        return text
    # A line break between the minus sign and the currency symbol would make a loss read as a profit.
    return text.replace("-", f"{MINUS_SIGN}\N{WORD JOINER}", 1)


def append_currency(title: str, currency: str | None) -> str:
    """Append the currency code, if there is one, to the title of an axis or a column."""
    return f"{title} ({currency})" if currency else title


def format_count(value: float) -> str:
    """Format a number as an integer with thousands separators."""
    return f"{value:,.0f}"


def format_decimal(value: float | None, digits: int = 2) -> str:
    """Format a number with `digits` digits after the decimal point."""
    if value is None or math.isnan(value):
        return MISSING_VALUE
    return f"{value:z,.{digits}f}".replace("-", MINUS_SIGN)


def format_fixed_percent(share: float | None, digits: int = 1) -> str:
    """Format a fraction as a percentage. Add to `digits`, or give a bound, rather than round it to zero."""
    if share is None or math.isnan(share):
        return MISSING_VALUE
    percentage = 100 * share
    while digits < MAX_PERCENT_DIGITS and 0 < abs(percentage) < 0.5 * 10**-digits:
        digits += 1
    if 0 < abs(percentage) < 0.5 * 10**-digits:
        return f"under {10**-digits:.{digits}f}%"
    return f"{format_decimal(percentage, digits)}%"


def format_date(value: date) -> str:
    """Format a date as "1 Jul 2003"."""
    return f"{value.day} {value:%b %Y}"


def format_date_range(first_date: date, last_date: date) -> str:
    """Format an inclusive date range. A year that both dates share appears once."""
    if first_date.year == last_date.year:
        return f"{first_date.day} {first_date:%b} to {format_date(last_date)}"
    return f"{format_date(first_date)} to {format_date(last_date)}"


def capitalize_first(text: str) -> str:
    """Convert the first character to upper case. Unlike `str.capitalize`, keep the case of the others."""
    return text[:1].upper() + text[1:]


def describe_threshold_reason(reason: str) -> str:
    """Describe a `ThresholdReason`, or its stored value, as a finding about z*."""
    return THRESHOLD_EXPLANATIONS.get(reason, reason)


def truncate_text(text: str, max_length: int = 80) -> str:
    """Truncate `text` to `max_length` characters, including an ellipsis."""
    if len(text) <= max_length:
        return text
    return text[: max_length - 1] + "…"


def format_product_names(names: Sequence[str], product_ids: Sequence[str], max_length: int) -> list[str]:
    """Truncate each name to `max_length` characters, and append the id to those that would then look the same.

    >>> format_product_names(["Tea", "Soap", "Tea"], ["7", "8", "9"], 20)
    ['Tea (id 7)', 'Soap', 'Tea (id 9)']
    """
    short_names = [truncate_text(name, max_length) for name in names]
    name_counts = Counter(short_names)
    return [
        f"{name} (id {truncate_text(product_id, max_length)})" if name_counts[name] > 1 else name
        for name, product_id in zip(short_names, product_ids, strict=True)
    ]
