"""Detects edits to a published CSV file, and ignores what a spreadsheet changes merely by saving it.

A spreadsheet may change the encoding, the delimiter, the decimal mark, the precision of numbers, leading zeros and the
words for true and false, and it may convert codes such as "3-4" to dates. Sorting the rows is not an edit either.
"""

import codecs
import csv
import io
import locale
import re
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd

from tillwise.storage.spreadsheet import unescape_cells

LEGACY_ENCODINGS = ("cp1252", "cp932", "cp1250", "cp1251", "gbk", "cp949", "mac_roman")
SPREADSHEET_PRECISION = 15  # significant digits; later digits are saved as zeros
NUMBER = re.compile(r"[-+]?\d+(?:[.,]\d+)?(?:[eE][-+]?\d{1,3})?")
DATE_LIKE_CODE = re.compile(r"\d{1,4}[-/]\d{1,2}")
CONVERTED_DATE = re.compile(r"\d{1,4}([-/.])\d{1,2}\1\d{1,4}|\d+\W+[^\W\d]{3,}\.?|[^\W\d]{3,}\W+\d+|\d+月\d+日")


@dataclass(frozen=True)
class CsvEdit:
    """An edit to the values of `column`, or, if that is None, to the set of rows or columns."""

    column: str | None = None


def find_edit(path: Path, original: pd.DataFrame) -> CsvEdit | None:
    """Compare a CSV file with the table that it was written from.

    Args:
        path: The file, possibly saved again by a spreadsheet.
        original: The table, with the column `customer` and optionally a unique `rank`. Its numbers may be unrounded.
    """
    content = path.read_bytes()
    edits = []
    for encoding in _list_candidate_encodings(content):
        try:
            text = content.decode(encoding)
        except UnicodeDecodeError:
            continue
        edit = _compare_tables(_parse_csv(text), original, encoding)
        if edit is None:
            return None
        edits.append(edit)
    return edits[0] if edits else CsvEdit()


def _list_candidate_encodings(content: bytes) -> list[str]:
    if content.startswith(codecs.BOM_UTF8):
        return ["utf-8-sig"]
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return ["utf-16"]
    return ["utf-8", locale.getencoding(), *LEGACY_ENCODINGS]


def _parse_csv(text: str) -> pd.DataFrame:
    """Parse every cell as text, without the blank rows and columns that spreadsheets append."""
    delimiter_match = re.match(r"[^\r\n]*?([,;\t])", text)
    delimiter = delimiter_match[1] if delimiter_match else ","
    try:
        rows = [row for row in csv.reader(io.StringIO(text, newline=""), delimiter=delimiter) if any(row)]
    except csv.Error:
        return pd.DataFrame()
    if not rows:
        return pd.DataFrame()
    column_count = max(map(len, rows))
    cells = pd.DataFrame([row + [""] * (column_count - len(row)) for row in rows], dtype="str")
    cells = cells.loc[:, (cells != "").any()]
    return cells.iloc[1:].set_axis(cells.iloc[0].tolist(), axis="columns")


def _compare_tables(saved: pd.DataFrame, original: pd.DataFrame, encoding: str) -> CsvEdit | None:
    if len(saved) != len(original) or sorted(saved.columns) != sorted(original.columns):
        return CsvEdit()
    expected = original.astype("str").fillna("")
    # Sorting by id cannot align ids that the spreadsheet has rounded, so the stored order is tried first.
    if _compare_columns(saved, expected, original.dtypes, encoding) is None:
        return None
    return _compare_columns(_sort_rows(saved), _sort_rows(expected), original.dtypes, encoding)


def _sort_rows(table: pd.DataFrame) -> pd.DataFrame:
    text_key = unescape_cells(table["rank" if "rank" in table else "customer"])
    numeric_key = pd.to_numeric(text_key.str.replace(",", "."), errors="coerce")
    keys = pd.DataFrame({"number": numeric_key, "text": text_key})
    return table.loc[keys.sort_values(["number", "text"]).index]


def _compare_columns(saved: pd.DataFrame, expected: pd.DataFrame, dtypes: pd.Series, encoding: str) -> CsvEdit | None:
    for name in expected:
        if pd.api.types.is_bool_dtype(dtypes[name]):
            is_equal = _is_same_partition(saved[name], expected[name])
        else:
            is_equal = _are_equivalent_cells(saved[name], expected[name], encoding)
        if not is_equal:
            return CsvEdit(name)
    return None


def _is_same_partition(saved: pd.Series, expected: pd.Series) -> bool:
    """Compare boolean columns in any language: the same rows must have equal values."""
    return np.array_equal(pd.factorize(saved)[0], pd.factorize(expected)[0])


def _are_equivalent_cells(saved: pd.Series, expected: pd.Series, encoding: str) -> bool:
    pairs = set(zip(unescape_cells(saved).tolist(), unescape_cells(expected).tolist(), strict=True))
    return all(_is_equivalent_cell(saved_cell, expected_cell, encoding) for saved_cell, expected_cell in pairs)


def _is_equivalent_cell(saved: str, expected: str, encoding: str) -> bool:
    if saved == expected:
        return True
    if NUMBER.fullmatch(saved) and NUMBER.fullmatch(expected):
        return _is_rounded_number(Decimal(saved.replace(",", ".")), Decimal(expected.replace(",", ".")))
    if DATE_LIKE_CODE.fullmatch(expected) and CONVERTED_DATE.fullmatch(saved):
        return True
    encodable_text = expected.encode(encoding, errors="replace").decode(encoding)
    return saved.split() == encodable_text.split()


def _is_rounded_number(saved: Decimal, expected: Decimal) -> bool:
    """Return whether the numbers differ by less than one unit of the last digit that the spreadsheet kept."""
    last_digit_exponent = int(saved.as_tuple().exponent)
    if len(saved.normalize().as_tuple().digits) <= SPREADSHEET_PRECISION:
        last_digit_exponent = max(last_digit_exponent, expected.adjusted() + 1 - SPREADSHEET_PRECISION)
    return abs(saved - expected) < Decimal(1).scaleb(last_digit_exponent)
