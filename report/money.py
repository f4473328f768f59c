"""Formats amounts of money, percentages and counts for the report, the terminal and the Prefect UI."""

CURRENCY_SYMBOLS = {"JPY": "¥", "USD": "$", "EUR": "€", "GBP": "£"}
ZERO_DECIMAL_CURRENCIES = ("JPY", "KRW")
MIN_AMOUNT_WITHOUT_DECIMALS = 100
MIN_ESTIMATE_WITHOUT_DECIMALS = 10
MIN_WHOLE_PERCENT_FRACTION = 0.0995  # rounds to 10%


def format_money(value: float, currency: str | None = None, *, rough: bool = False) -> str:
    """Format an amount, with decimals only if it is small. With `rough`, round it to two significant digits.

    >>> format_money(-1234.5, "GBP"), format_money(2.5, "CHF"), format_money(12.4, "JPY")
    ('-£1,234', '2.50 CHF', '¥12')
    >>> format_money(0), format_money(40_494, rough=True)
    ('0', '40,000')
    """
    currency_code = (currency or "").upper()
    min_whole_amount = MIN_AMOUNT_WITHOUT_DECIMALS
    if rough:
        value = float(f"{value:.2g}")
        min_whole_amount = MIN_ESTIMATE_WITHOUT_DECIMALS
    is_whole = abs(value) >= min_whole_amount or value == 0 or currency_code in ZERO_DECIMAL_CURRENCIES
    decimals = 0 if is_whole else 2
    sign = "-" if round(value, decimals) < 0 else ""
    return sign + attach_currency(f"{abs(value):,.{decimals}f}", currency)


def attach_currency(amount_text: str, currency: str | None) -> str:
    """Put the currency's symbol before a formatted amount, or its code after it if it has no symbol."""
    symbol = CURRENCY_SYMBOLS.get((currency or "").upper())
    if symbol is not None:
        return f"{symbol}{amount_text}"
    return f"{amount_text} {currency or ''}".rstrip()


def format_profit_range(low: float, high: float, currency: str | None) -> str:
    """Format a profit interval in rounded amounts. A loss is named in words, since a minus sign is easy to miss.

    >>> format_profit_range(-1234, 56_789, "GBP")
    'between a loss of £1,200 and a profit of £57,000'
    >>> format_profit_range(-90, -20, "GBP")
    'a loss of between £20 and £90'
    """
    low_text = format_money(abs(low), currency, rough=True)
    high_text = format_money(abs(high), currency, rough=True)
    if low < 0 < high:
        return f"between a loss of {low_text} and a profit of {high_text}"
    if low < 0:
        return f"a loss of between {high_text} and {low_text}"
    return f"between {low_text} and {high_text}"


def format_percent(fraction: float) -> str:
    """Format a fraction as a percentage: two significant digits below 10%, and whole points otherwise.

    >>> format_percent(0.05), format_percent(0.01234), format_percent(1.5)
    ('5%', '1.2%', '150%')
    """
    if abs(fraction) >= MIN_WHOLE_PERCENT_FRACTION:
        return f"{fraction:,.0%}"
    return f"{round(fraction * 100, 4):z.2g}%"


def format_count_with_noun(count: int, noun: str) -> str:
    """Format a count with its noun, such as "1 campaign" or "2 campaigns"."""
    suffix = "" if count == 1 else "s"
    return f"{count:,} {noun}{suffix}"
