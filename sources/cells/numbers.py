"""Parses numbers and money in their common written forms."""

import re
from collections import Counter
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tillwise.analysis.ledger.text import factorize_column, get_bytes, is_blank
from tillwise.schemas.parsing import DecimalMark
from tillwise.sources.vocabulary import get_words

ORDER_SUMS = ("order_subtotal", "order_discount", "order_shipping", "order_tax", "order_total", "order_refund")
NUMBER_COLUMNS = ("amount", "unit_price", "discount", "refund", "cost", "quantity", *ORDER_SUMS)

# Sentinel numbers.
BLANK = np.nan
UNREADABLE = np.inf

MAX_MAGNITUDE = 1e11  # larger values are barcodes scanned as prices, and their sums would overflow
MAX_ASCII = 127
MIN_GROUPED_NUMBER = 1000  # the smallest that can have a thousands separator
MIN_EVIDENCE_COUNT = 10
DECISIVE_VOTE_RATIO = 5
MAX_AMBIGUOUS_VALUE_COUNT = 1000
MIN_READABLE_SHARE = 0.9  # of a column's cells, for it to count as numeric

THOUSANDS_SEPARATORS = " '’\u00a0\u202f\u2009"  # in addition to the point or the comma
MINUS_PATTERN = "[-−–▲△]"  # Japanese accounts mark a loss with a triangle
CURRENCY_WORDS_PATTERN = "|".join(map(re.escape, get_words("currencies")))
CURRENCY_PATTERN = rf"(?:[A-Z]{{0,3}}\p{{Sc}}|\\|[A-Z]{{3}}|(?i:{CURRENCY_WORDS_PATTERN})\.?)"
ADJACENT_CURRENCY_PATTERN = (
    r"^[^\pL\d]*?(?P<before>\p{Sc}|[A-Z]{3})?[^\pL\p{Sc}]*\d[^\pL\p{Sc}]*(?P<after>\p{Sc}|[A-Z]{3})?\PL*$"
)
INTEGER_CURRENCY_PATTERN = re.compile(r"[¥￥円₩\\]|JPY|KRW")  # currencies without a minor unit


class UndetectedFormatError(Exception):
    """A cell depends on the decimal mark or the date format, which the inspected sample did not determine."""


def is_numeric(column: pa.Array) -> bool:
    """Return whether a column has a numeric type."""
    return pa.types.is_integer(column.type) or pa.types.is_floating(column.type) or pa.types.is_decimal(column.type)


def read_numbers(column: pa.Array, mark: DecimalMark | None) -> np.ndarray:
    """Return each row's number, `BLANK` or `UNREADABLE`, as float64.

    Raises:
        UnsettledError: A value depends on the decimal mark, and `mark` is None.
    """
    if is_numeric(column):
        if column.type == pa.float32():
            column = column.cast(pa.string())  # a direct cast would turn 0.1 into 0.10000000149
        return _mask_out_of_range(column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))
    values, inverse = factorize_column(column)
    numbers = parse_numbers(values, mark or ".")
    if mark is None and _contains_mark(values):
        comma_numbers = parse_numbers(values, ",")
        if not np.array_equal(numbers, comma_numbers, equal_nan=True):
            raise UndetectedFormatError
    return numbers[inverse]


def find_currencies(column: pa.Array) -> set[str]:
    """Return the currency signs and three-letter codes that are adjacent to a column's numbers."""
    if is_numeric(column):
        return set()
    values, _ = factorize_column(column)
    data = get_bytes(values)
    if not ((data > ord("9")) | (data == ord("$"))).any():
        return set()
    matches = pc.extract_regex(pc.utf8_normalize(values, "NFKC"), ADJACENT_CURRENCY_PATTERN).drop_null()
    return {currency for group in matches.flatten() for currency in group.unique().to_pylist() if currency}


def parse_numbers(values: pa.Array, mark: DecimalMark) -> np.ndarray:
    """Return each text's number under the decimal `mark`, `BLANK` or `UNREADABLE`."""
    data = get_bytes(values)
    is_plain = (((data >= ord("0")) & (data <= ord("9"))) | (data == ord(mark)) | (data == ord("-"))).all()
    if is_plain:
        try:
            return _cast_to_floats(values if mark == "." else pc.replace_substring(values, ",", "."))
        except pa.ArrowInvalid:
            pass  # such as 12.00-
    return _parse_formatted_numbers(values, mark)


def _cast_to_floats(texts: pa.Array) -> np.ndarray:
    is_empty = is_blank(texts)
    if is_empty.any():
        texts = pc.if_else(is_empty, "nan", texts)
    return _mask_out_of_range(texts.cast(pa.float64()).to_numpy())


def _mask_out_of_range(numbers: np.ndarray) -> np.ndarray:
    return np.where(np.abs(numbers) >= MAX_MAGNITUDE, UNREADABLE, numbers)


def _contains_mark(values: pa.Array) -> bool:
    data = get_bytes(values)
    return bool(((data == ord(".")) | (data == ord(","))).any())


def _parse_formatted_numbers(values: pa.Array, mark: DecimalMark) -> np.ndarray:
    """Parse numbers with currency signs, thousands separators, and accounting notations for a negative sign."""
    if (get_bytes(values) > MAX_ASCII).any():
        values = pc.utf8_normalize(values, "NFKC")
    texts = pc.utf8_trim(values, " \t=\"'")
    point = re.escape(mark)
    other_mark = "," if mark == "." else "."
    separator = f"[{other_mark}{THOUSANDS_SEPARATORS}]"
    integer = rf"\d+|[1-9]\d{{0,2}}(?:{separator}\d{{3}})+|[1-9]\d?(?:,\d\d)+,\d{{3}}"  # the last is India's lakh
    number = rf"(?:(?:{integer})(?:{point}\d*)?|{point}\d+)(?:[eE][-+]?\d+)?"
    affix = rf"(?:{CURRENCY_PATTERN}|{MINUS_PATTERN}|[+() ])*"
    pattern = rf"^(?P<prefix>{affix})(?P<number>{number})(?P<suffix>(?:{point}{MINUS_PATTERN})?{affix})$"
    matches = pc.extract_regex(texts, pattern)

    digits = pc.replace_substring_regex(matches.field("number"), separator, "")
    is_readable = np.asarray(pc.and_(matches.is_valid(), pc.less_equal(pc.count_substring(digits, mark), 1)))
    numbers = _cast_to_floats(pc.if_else(is_readable, pc.replace_substring(digits, ",", "."), "inf"))
    has_minus = pc.or_(
        pc.match_substring_regex(matches.field("prefix"), rf"{MINUS_PATTERN}|\("),
        pc.match_substring_regex(matches.field("suffix"), MINUS_PATTERN),
    )
    has_dash_for_cents = pc.match_substring_regex(texts, rf"\d{point}{MINUS_PATTERN}")  # 12,- is twelve
    is_negative = np.asarray(pc.and_not(has_minus, has_dash_for_cents)) & is_readable
    numbers = np.where(is_negative, -numbers, numbers)
    is_dash_for_zero = pc.match_substring_regex(texts, rf"^{CURRENCY_PATTERN}? *- *{CURRENCY_PATTERN}?$")
    numbers[np.asarray(is_dash_for_zero)] = 0
    numbers[np.asarray(pc.equal(texts, ""))] = BLANK
    return numbers


class DecimalMarkDetector:
    """Infers the decimal mark from the values that it has observed.

    Attributes:
        votes: For each mark, the number of values that only this mark explains.
        doubtful: A sample of the values that both marks explain differently, such as 1,234.
    """

    def __init__(self) -> None:
        self.votes: Counter[DecimalMark] = Counter()
        self.ambiguous_values: set[str] = set()
        self._small_integers: set[float] = set()
        self._has_ungrouped_thousands = False

    def observe(self, values: pa.Array) -> None:
        """Add distinct text values to the evidence."""
        point_numbers = parse_numbers(values, ".")
        comma_numbers = parse_numbers(values, ",")
        fits_point = np.isfinite(point_numbers)
        fits_comma = np.isfinite(comma_numbers)
        self.votes["."] += int((fits_point & ~fits_comma).sum())
        self.votes[","] += int((fits_comma & ~fits_point).sum())
        is_ambiguous = fits_point & fits_comma & (point_numbers != comma_numbers)
        texts = values.filter(is_ambiguous)[:MAX_AMBIGUOUS_VALUE_COUNT].to_pylist()
        self.votes.update(_get_absent_mark(text) for text in texts if INTEGER_CURRENCY_PATTERN.search(text))
        self.ambiguous_values.update(texts[: MAX_AMBIGUOUS_VALUE_COUNT - len(self.ambiguous_values)])
        integers = np.abs(point_numbers[fits_point & (point_numbers == comma_numbers)])
        self._small_integers.update(integers[integers < MIN_GROUPED_NUMBER].tolist())
        self._has_ungrouped_thousands |= bool((integers >= MIN_GROUPED_NUMBER).any())

    @property
    def example(self) -> str | None:
        """One ambiguous value, if there is any."""
        return min(self.ambiguous_values, default=None)

    @property
    def is_certain(self) -> bool:
        """Whether a few stray cells could no longer change the result."""
        minority, majority = sorted([self.votes["."], self.votes[","]])
        return majority >= MIN_EVIDENCE_COUNT + DECISIVE_VOTE_RATIO * minority

    def infer_mark(self) -> DecimalMark | None:
        """Return the decimal mark, or None if the values do not determine it."""
        if self.votes["."] != self.votes[","]:
            return "." if self.votes["."] > self.votes[","] else ","
        # Many values such as 980 and 1,200, and none such as 1,2 or 1200, show that the comma separates thousands.
        evidence_count = min(len(self._small_integers), len(self.ambiguous_values))
        if evidence_count < MIN_EVIDENCE_COUNT or self._has_ungrouped_thousands:
            return None
        marks = set(map(_get_absent_mark, self.ambiguous_values))
        return marks.pop() if len(marks) == 1 else None


def infer_mark_from_columns(columns: Iterable[pa.Array]) -> DecimalMark | None:
    """Return the decimal mark on which the numeric ones among the text `columns` agree, or None."""
    marks = set()
    for values in columns:
        detector = DecimalMarkDetector()
        detector.observe(values)
        mark = detector.infer_mark()
        if mark and np.mean(parse_numbers(values, mark) != UNREADABLE) > MIN_READABLE_SHARE:
            marks.add(mark)
    return marks.pop() if len(marks) == 1 else None


def _get_absent_mark(text: str) -> DecimalMark:
    """Return the decimal mark, given that the separator in `text` separates thousands."""
    return "." if re.search(r"\d,\d", text) else ","
