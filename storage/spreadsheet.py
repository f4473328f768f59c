"""Writes CSV files that are safe to open in a spreadsheet.

Files that people read are escaped (`write_csv`). Files that another system reads hold exact values (`write_exact_csv`),
so a value that a spreadsheet would execute is an error there.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import TextIO

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tillwise.runtime.errors.launch_errors import FormulaError

TEXT_DTYPES = ["str", "string", "object", "category"]
LINE_TERMINATOR = "\r\n"
EXAMPLE_COUNT = 5

FORMULA_PREFIX = r"[=+\-@＝＋－＠]"
FORMULA_START = rf"\s*{FORMULA_PREFIX}|[\t\r]"
CELL_BOUNDARY = r'[;\t\r\n][ "]*'  # a spreadsheet that expects another delimiter starts a new cell here
SIGNED_NUMBER = r"[-+]\d+(?:[.,]\d+)*"  # includes telephone numbers without spaces

# RE2 syntax. After "+", "-" or "@", text is only arithmetic or a parse error unless it contains one of these.
FUNCTION_NAME = r"\pL[\pL\pN_.]*"
FUNCTION_CALL = rf".*{FUNCTION_NAME}[(（]|(?:.*[-+*/^&=<>,;(])?\s*{FUNCTION_NAME}\s+[(（]"
EXTERNAL_REFERENCE = r".*(?:\|.*!|!\$?[A-Za-z]+\$?\d|'[#!])"  # a DDE command, or a cell of another file
EXECUTABLE_FORMULA = rf'(?s)(?:^|[;\t\r\n])[\s"]*(?:[=＝].|[+\-@＋－＠](?:{FUNCTION_CALL}|{EXTERNAL_REFERENCE}))'


def write_csv(frames: pd.DataFrame | Iterable[pd.DataFrame], path: Path) -> None:
    """Write one frame, or several with the same columns, with an apostrophe before any text that starts a formula."""
    if isinstance(frames, pd.DataFrame):
        frames = [frames]
    with _open_csv(path) as file:
        for index, frame in enumerate(frames):
            escaped_columns = {name: _escape_cells(frame[name].astype("str")) for name in _get_text_columns(frame)}
            escaped_frame = frame.assign(**escaped_columns)
            escaped_frame.to_csv(file, index=False, header=index == 0, lineterminator=LINE_TERMINATOR)


def write_exact_csv(frame: pd.DataFrame, path: Path) -> None:
    """Write `frame`, which has the column `customer`, without altering any value.

    Raises:
        FormulaError: A value starts with "=", or would call a function or another program in a spreadsheet.
    """
    for name in _get_text_columns(frame):
        cells = pa.array(frame[name].astype("str"))
        is_formula = pc.match_substring_regex(cells, EXECUTABLE_FORMULA).fill_null(False)
        customers = frame.customer[is_formula.to_numpy(zero_copy_only=False)]
        if len(customers):
            raise FormulaError(path.name, name, len(customers), customers[:EXAMPLE_COUNT])
    with _open_csv(path) as file:
        frame.to_csv(file, index=False, lineterminator=LINE_TERMINATOR)


def unescape_cells(cells: pd.Series) -> pd.Series:
    """Remove the apostrophes that `write_csv` adds. A value that really starts with "'-" also loses its apostrophe."""
    cells = cells.str.replace(rf"({CELL_BOUNDARY})'({FORMULA_PREFIX})", r"\1\2", regex=True)
    return cells.str.replace(rf"^'({FORMULA_START})", r"\1", regex=True)


def _escape_cells(cells: pd.Series) -> pd.Series:
    starts_formula = cells.str.match(FORMULA_START) & ~cells.str.fullmatch(SIGNED_NUMBER)
    if starts_formula.any():
        cells = cells.mask(starts_formula, "'" + cells)
    return cells.str.replace(f"({CELL_BOUNDARY})({FORMULA_PREFIX})", r"\1'\2", regex=True)


def _get_text_columns(frame: pd.DataFrame) -> list[str]:
    return list(frame.select_dtypes(TEXT_DTYPES))


def _open_csv(path: Path) -> TextIO:
    """Open `path` for writing, with the byte-order mark that makes Excel decode it as UTF-8."""
    return path.open("w", encoding="utf-8-sig", newline="")
