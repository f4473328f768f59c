"""Parses dates in their common written forms, as days since 1970-01-01 in the shop's calendar."""

import re
import unicodedata
from collections.abc import Sequence
from datetime import date, datetime
from functools import lru_cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tillwise.analysis.ledger.text import factorize_column, get_bytes
from tillwise.schemas.periods import to_day
from tillwise.sources.cells.numbers import UndetectedFormatError
from tillwise.sources.vocabulary import get_word_numbers, get_words

# Sentinel days.
BLANK = np.iinfo(np.int32).min
UNREADABLE = BLANK + 1

DAY_FIRST = "%d/%m/%Y"
MONTH_FIRST = "%m/%d/%Y"
YEAR_FIRST = "%y/%m/%d"
DATE_FORMATS = (DAY_FIRST, MONTH_FIRST, YEAR_FIRST)
PART_ORDERS = ("dmy", "mdy", "ymd")
COMPACT_DATE_LENGTHS = (8, 12, 14)  # YYYYMMDD, with optional minutes and seconds
TWO_DIGIT_YEAR_PIVOT = 69  # as in strptime
SPREADSHEET_EPOCH = to_day(date(1899, 12, 30))
MIN_SERIAL_DATE = 20_000
MAX_SERIAL_DATE = 80_000
MAX_ZONED_DAY = 80_000  # within the range of pandas' timestamps
MINUTES_PER_DAY = 24 * 60
SEPARATOR_SAMPLE_BYTES = 200
MAX_SAMPLE_SEPARATOR_COUNT = 10  # more in the sample show that the column holds written dates
MAX_HISTORY_DAYS = 3653  # a format that spreads the sales wider is wrong, if another does not
DECISIVE_LEAD = 5  # in distinct dates, so that a few typing errors cannot change the result

TOKEN_PATTERN = re.compile(r"\d+|[^\W\d_]+")
TIME_PATTERN = re.compile(r"(?<!\d)\d{1,2}:.*")
UNIX_TIME_PATTERN = r"^\s*(?P<seconds>1\d{9}|[6-9]\d{8})(?:\d{3}){0,3}(?:[.,]\d*)?\s*$"  # 1989 to 2033, s to ns
COMPACT_DATETIME_PATTERN = r"^19[89]\d[01]\d[0-3]\d[0-2]\d.*"
ZONED_TIME_PATTERN = (
    r"(?P<hour>\d{1,2}):(?P<minute>\d\d)(?::\d\d(?:[.,]\d+)?)? ?(?P<meridiem>[AaPp][Mm])? ?"
    r"(?:Z|(?:UTC|GMT)|(?:UTC|GMT)? ?(?P<sign>[-+])(?P<offset_hours>\d\d?):?(?P<offset_minutes>\d\d)?)\s*$"
)
STANDARD_FORMAT_PATTERN = r"%Y%m%d|(%[aA]\W+)?%[dmbBYy][^%]+%[dmbBYy][^%]+%[dmbBYy]"


def is_temporal(column: pa.Array) -> bool:
    """Return whether a column has a date or timestamp type."""
    return pa.types.is_date(column.type) or pa.types.is_timestamp(column.type)


def read_days(column: pa.Array, date_format: str | None, timezone: str | None) -> np.ndarray:
    """Return each row's day since 1970-01-01, `BLANK` or `UNREADABLE`, as int32.

    Args:
        column: Text, dates or timestamps.
        date_format: strftime codes, or None if the order of the parts is unknown.
        timezone: The zone to which UNIX times and times with an offset are converted.

    Raises:
        UnsettledError: A date is ambiguous, and `date_format` is None.
    """
    if is_temporal(column):
        if getattr(column.type, "tz", None):
            column = pc.local_timestamp(column.cast(pa.timestamp(column.type.unit, timezone or column.type.tz)))
        return column.cast(pa.date32(), safe=False).cast(pa.int32()).fill_null(BLANK).to_numpy()
    values, inverse = factorize_column(column)
    date_texts = values
    if not _needs_strptime(date_format):
        timestamps = parse_unix_times(values)
        if timestamps.null_count < len(values):
            is_unix_time = timestamps.is_valid()
            written_days = read_days(pc.if_else(is_unix_time, "", values), date_format, timezone)
            return np.where(is_unix_time, read_days(timestamps, None, timezone), written_days)[inverse]
        date_texts = _strip_minutes(values)
    distinct_texts, text_indices = factorize_column(date_texts)
    days = np.array([parse_day(text, date_format) for text in distinct_texts.to_pylist()], np.int32)[text_indices]
    if timezone:
        days = _convert_to_timezone(days, values, timezone)
    return days[inverse]


def parse_unix_times(values: pa.Array) -> pa.Array:
    """Parse UNIX times as UTC timestamps, with null for any other text. 199701121030 is a compact date, not one."""
    separator_count = len(re.findall(rb"[-/:]", get_bytes(values)[:SEPARATOR_SAMPLE_BYTES].tobytes()))
    if separator_count > min(len(values) - 1, MAX_SAMPLE_SEPARATOR_COUNT):
        return pa.nulls(len(values), pa.timestamp("s", "UTC"))
    candidates = pc.replace_substring_regex(values, COMPACT_DATETIME_PATTERN, "")
    matches = pc.extract_regex(candidates, UNIX_TIME_PATTERN)
    return pc.struct_field(matches, "seconds").cast(pa.int64()).cast(pa.timestamp("s", "UTC"))


@lru_cache(maxsize=1 << 17)
def parse_day(text: str, date_format: str | None) -> int:
    """Parse one date as `read_days` does. The format resolves ambiguity only: `8 Mar 2014` parses under any."""
    if not text.strip():
        return BLANK
    try:
        if _needs_strptime(date_format):
            return to_day(datetime.strptime(text.strip(), str(date_format)).date())
        return _parse_tokens(_tokenize_date(text), get_part_order(date_format))
    except ValueError, OverflowError:
        return UNREADABLE


def get_part_order(date_format: str | None) -> str | None:
    """Return the order of day, month and year in a format, such as "dmy"."""
    if date_format is None:
        return None
    return "".join(re.findall(r"%([dmbBYy])", date_format)).lower().replace("b", "m")


def _strip_minutes(values: pa.Array) -> pa.Array:
    """Cut each text after its first colon, which leaves at most 8,784 distinct values per year to parse."""
    if not (get_bytes(values) == ord(":")).any():
        return values
    parts = pc.split_pattern(values, ":", max_splits=1)
    colons = pc.if_else(pc.greater(pc.list_value_length(parts), 1), ":", "")
    return pc.binary_join_element_wise(pc.list_element(parts, 0), colons, "")


@lru_cache
def _needs_strptime(date_format: str | None) -> bool:
    """Return whether the order of the parts does not describe the format, as for "%d%m%Y" or "%H:%M %d.%m.%Y"."""
    if date_format is None:
        return False
    return not re.match(STANDARD_FORMAT_PATTERN, date_format) or get_part_order(date_format) not in PART_ORDERS


def _tokenize_date(text: str) -> list[str]:
    """Return the numbers and the month's name, without the time and filler words such as the weekday."""
    date_text = TIME_PATTERN.sub("", unicodedata.normalize("NFKC", text).casefold())
    tokens = [token for token in TOKEN_PATTERN.findall(date_text) if token not in get_words("date_fillers")]
    era_offsets = get_word_numbers("eras")
    if len(tokens) > 1 and tokens[0] in era_offsets:  # 令和5年 is 2023, and 元 is an era's first year
        year = era_offsets[tokens[0]] + int(tokens[1].replace("元", "1"))
        return [str(year), *tokens[2:]]
    return tokens


def _parse_tokens(tokens: list[str], order: str | None) -> int:
    """Raise `ValueError` if the tokens are not a date."""
    if tokens and tokens[0].isdigit():
        digits = tokens[0]
        if len(digits) in COMPACT_DATE_LENGTHS:
            return _build_day(digits[:4], digits[4:6], digits[6:8])
        if len(digits) == 5 and len(tokens) <= 2 and MIN_SERIAL_DATE < int(digits) < MAX_SERIAL_DATE:
            return SPREADSHEET_EPOCH + int(digits)  # a spreadsheet's date cell that lost its format
    first, second, third = tokens[:3]
    months = get_word_numbers("months")
    if first in months:
        return _build_day(third, months[first], second)
    if len(first) == 4:
        return _build_day(first, months.get(second, second), third)
    if second in months:
        if order == "ymd" and len(third) <= 2:
            return _build_day(first, months[second], third)
        return _build_day(third, months[second], first)
    if not (first + second + third).isdigit() or len(first) > 2:
        raise ValueError
    if order is None:
        raise UndetectedFormatError
    parts = dict(zip(order, (first, second, third), strict=True))
    return _build_day(parts["y"], parts["m"], parts["d"])


def _build_day(year: str, month: str | int, day: str) -> int:
    if len(year) not in (2, 4) or len(day) > 2:
        raise ValueError
    full_year = int(year)
    if len(year) == 2:
        full_year += 2000 if full_year < TWO_DIGIT_YEAR_PIVOT else 1900
    return to_day(date(full_year, int(month), int(day)))


def _convert_to_timezone(days: np.ndarray, values: pa.Array, timezone: str) -> np.ndarray:
    """Replace the written day of each value that has a UTC offset with its day in `timezone`, in place."""
    matches = pc.extract_regex(values, ZONED_TIME_PATTERN)
    has_offset = np.asarray(matches.is_valid()) & (days > 0) & (days < MAX_ZONED_DAY)
    if not has_offset.any():
        return days
    matches = matches.filter(has_offset)

    def get_integers(group: str) -> np.ndarray:
        return pc.utf8_lpad(matches.field(group), 1, "0").cast(pa.int64()).to_numpy()

    meridiem = pc.utf8_lower(matches.field("meridiem")).to_numpy(zero_copy_only=False)
    hour = get_integers("hour")
    hour = np.where(meridiem == "", hour, hour % 12 + np.where(meridiem == "pm", 12, 0))
    offset_sign = np.where(pc.equal(matches.field("sign"), "-"), -1, 1)
    offset_minutes = offset_sign * (60 * get_integers("offset_hours") + get_integers("offset_minutes"))
    written_minutes = MINUTES_PER_DAY * days[has_offset].astype(np.int64) + 60 * hour + get_integers("minute")
    timestamps = pd.to_datetime(60 * (written_minutes - offset_minutes), unit="s", utc=True)
    local_times = timestamps.tz_convert(timezone).tz_localize(None)
    days[has_offset] = local_times.to_numpy().astype("datetime64[D]").astype(np.int32)
    return days


class DateFormatDetector:
    """Infers the order of day, month and year from the dates that it has observed.

    Attributes:
        example: The first observed date that depends on the format.
    """

    def __init__(self) -> None:
        self.example: str | None = None
        self._interpretations: set[tuple[int, ...]] = set()  # each such date's day under each of FORMATS

    def observe(self, values: pa.Array) -> None:
        """Add distinct text values to the evidence."""
        written_dates = values.filter(parse_unix_times(values).is_null())
        for text in _strip_minutes(written_dates).unique().to_pylist():
            try:
                parse_day(text, None)
            except UndetectedFormatError:
                if self.example is None:
                    self.example = text
                self._interpretations.add(tuple(parse_day(text, date_format) for date_format in DATE_FORMATS))

    @property
    def is_certain(self) -> bool:
        """Whether one format has a decisive lead."""
        second_count, best_count = sorted(self._count_plausible_dates().values())[-2:]
        return best_count >= second_count + DECISIVE_LEAD

    def get_best_formats(self) -> list[str]:
        """Return the formats that parse the most dates: none if no date needs one, several if they disagree."""
        counts = self._count_plausible_dates()
        max_count = max(counts.values())
        if max_count == 0:
            return []
        best_formats = [date_format for date_format, count in counts.items() if count == max_count]
        indices = [DATE_FORMATS.index(date_format) for date_format in best_formats]
        are_equivalent = all(len({days[index] for index in indices}) == 1 for days in self._interpretations)
        return best_formats[:1] if are_equivalent else best_formats

    def _count_plausible_dates(self) -> dict[str, int]:
        """Count each format's valid dates. An implausible span scores 0, if a leading format's span is plausible."""
        counts = {}
        plausible_counts = {}
        for index, date_format in enumerate(DATE_FORMATS):
            valid_days = [days[index] for days in self._interpretations if days[index] != UNREADABLE]
            counts[date_format] = len(valid_days)
            plausible_counts[date_format] = len(valid_days) if _compute_span(valid_days) <= MAX_HISTORY_DAYS else 0
        if max(plausible_counts.values()) == max(counts.values()):
            return plausible_counts
        return counts


def _compute_span(days: Sequence[int]) -> float:
    """Return the interdecile range in days, which a mistyped year does not affect."""
    if not days:
        return 0
    return float(np.ptp(np.quantile(days, [0.1, 0.9], method="nearest")))
