"""Parses customers' genders, ages and birth dates."""

import re
from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa

from tillwise.analysis.ledger.text import normalize_text
from tillwise.runtime.errors.parsing_errors import AmbiguousFormatError
from tillwise.schemas.periods import to_day
from tillwise.sources.cells.dates import DAY_FIRST, MONTH_FIRST, DateFormatDetector, get_part_order, parse_day
from tillwise.sources.vocabulary import get_word_numbers

MAX_AGE = 120
DAYS_PER_CENTURY = 36_525
MAX_AGE_DAYS = MAX_AGE * DAYS_PER_CENTURY / 100
FIRST_BIRTH_DAY = to_day(date(1900, 1, 2))  # databases write 1900-01-01 for a missing date
OPEN_BAND_OFFSET_YEARS = 5  # "65+" is read as 70, and "under 25" as 20
DECADE_MIDPOINT_YEARS = 4.5


def read_genders(texts: pd.Series) -> pd.Series:
    """Return 0 for male, 1 for female, or NaN. Numeric codes are 0 and 1, or ISO 5218's 1 and 2."""
    keys = {text: normalize_text(text).removesuffix(".0") for text in texts.unique()}
    numeric_codes = {"1": 0, "2": 1} if "2" in keys.values() else {"0": 0, "1": 1}
    genders = get_word_numbers("genders") | numeric_codes
    return texts.map({text: genders.get(key, np.nan) for text, key in keys.items()}).astype(float)


def read_ages(texts: pd.Series, sales_format: str | None, last_day: int | None) -> pd.DataFrame:
    """Parse a column of ages, age bands, birth dates or birth years.

    Args:
        texts: The cells.
        sales_format: The date format of the sales, which resolves ambiguous birth dates.
        last_day: The last day of the sales, since 1970-01-01. No birth date can be later.

    Returns:
        `age` in years, a band's midpoint for a band, and `birth_day` since 1970-01-01. Each is NaN where unknown.
    """
    ages = {text: _parse_age(normalize_text(text)) for text in texts.unique()}
    date_texts = [text for text, age in ages.items() if np.isnan(age)]
    date_format = _detect_birth_date_format(date_texts, sales_format)
    birth_days = {text: _parse_birth_day(text, date_format, last_day) for text in date_texts}
    return pd.DataFrame({"age": texts.map(ages).astype(float), "birth_day": texts.map(birth_days).astype(float)})


def _detect_birth_date_format(texts: list[str], sales_format: str | None) -> str:
    detector = DateFormatDetector()
    detector.observe(pa.array(texts, pa.string()))
    candidates = detector.get_best_formats()
    for date_format in candidates:
        if get_part_order(date_format) == get_part_order(sales_format):
            return date_format
    if len(candidates) > 1:
        description = "The birth dates fit both day/month and month/day."
        raise AmbiguousFormatError(description, "date_format", (DAY_FIRST, MONTH_FIRST))
    return candidates[0] if candidates else DAY_FIRST


def _parse_age(text: str) -> float:
    if re.fullmatch(r"\d{1,3}[.,]\d+", text):
        text = text.replace(",", ".")
    numbers = [float(number) for number in re.findall(r"\d+(?:\.\d+)?", text)]
    is_negative_or_date = re.match(r"-|\d+\.\d+\.\d", text)
    if len(numbers) not in (1, 2) or not 0 < max(numbers) <= MAX_AGE or is_negative_or_date:
        return np.nan
    if len(numbers) == 2:
        is_range = re.search(r"\d ?歳? ?(-|–|~|〜|to|bis) ?\d", text) and numbers[0] != numbers[1]
        return sum(numbers) / 2 if is_range else np.nan
    age = numbers[0]
    if re.search(r"[>+≥]|over|above|older|以上", text):
        return age + OPEN_BAND_OFFSET_YEARS
    if re.search(r"[<≤]|under|below|未満|以下", text):
        return max(age - OPEN_BAND_OFFSET_YEARS, 0)
    if re.search(r"0 ?(代|歳代|'?s$)", text):
        return age + DECADE_MIDPOINT_YEARS
    return age


def _parse_birth_day(text: str, date_format: str | None, last_day: int | None) -> float:
    year_match = re.fullmatch(r"((?:19|20)\d\d)(\.0)?", text)
    day = parse_day(f"{year_match[1]}-07-01" if year_match else text, date_format)
    if last_day is None:
        last_day = day
    if day > last_day and not re.search(r"\d{4}", text):  # 01/07/55 is not in 2055
        day -= DAYS_PER_CENTURY
    earliest_day = max(last_day - MAX_AGE_DAYS, FIRST_BIRTH_DAY)
    return day if earliest_day <= day <= last_day else np.nan
