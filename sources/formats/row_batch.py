"""Defines a batch of rows of an input table, before its cells are interpreted."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa

from tillwise.analysis.ledger.text import convert_to_text
from tillwise.runtime.errors import UserError

MAX_EXACT_NUMBER = 10**15  # a spreadsheet keeps 15 significant digits


@dataclass
class RowBatch:
    """Consecutive rows of the requested columns.

    Attributes:
        columns: Text, or the file's native types, by role. A role is Tillwise's name for a column, such as "amount".
        lines: Each row's line in the file, from 1.
        has_extra_cells: True for each row that has more cells than the header.
        is_last: Whether this is the file's last batch.
        is_unterminated: Whether the last row lacks a line break.
        joined_rows: Each row's index in each joined table, by the table's name.
    """

    columns: dict[str, pa.Array]
    line_numbers: np.ndarray
    has_extra_cells: np.ndarray
    is_last: bool = False
    is_unterminated: bool = False
    joined_rows: dict[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def from_columns(cls, columns: dict[str, pa.Array], first_line: int) -> RowBatch:
        """Create a batch whose rows occupy one line each, starting at `first_line`."""
        columns = {role: _materialize_views(column) for role, column in columns.items()}
        row_count = len(next(iter(columns.values())))
        return cls(columns, np.arange(first_line, first_line + row_count), np.zeros(row_count, bool))

    def __len__(self) -> int:
        return len(self.line_numbers)


def concatenate_batches(batches: Iterable[RowBatch]) -> list[RowBatch]:
    """Return a list of one batch with all rows, or an empty list if there are no batches."""
    parts = list(batches)
    if len(parts) < 2:
        return parts
    columns = {role: _concatenate_arrays([part.columns[role] for part in parts]) for role in parts[0].columns}
    joined_rows = {name: np.concatenate([part.joined_rows[name] for part in parts]) for name in parts[0].joined_rows}
    combined = RowBatch(
        columns,
        np.concatenate([part.line_numbers for part in parts]),
        np.concatenate([part.has_extra_cells for part in parts]),
        is_unterminated=parts[-1].is_unterminated,
        joined_rows=joined_rows,
    )
    return [combined]


def validate_cell_counts(batch: RowBatch, file_name: str) -> None:
    """Raise `UserError` for a row with extra cells, in a table whose rows cannot be set aside."""
    if batch.has_extra_cells.any():
        line = batch.line_numbers[batch.has_extra_cells][0]
        raise UserError(f"{file_name}: line {line} has more cells than the header. Put quotes around the cell's text.")


def build_column(cells: Sequence[Any], is_numeric: bool) -> pa.Array:
    """Convert Python values to a column of floats if all are exact numbers or blank, else of text.

    In a text column with `is_numeric`, 1.25 is written as 125e-2, which parses the same under either decimal mark.
    """
    if all(cell == "" or (type(cell) in (int, float) and abs(cell) < MAX_EXACT_NUMBER) for cell in cells):
        return pa.array([None if cell == "" else float(cell) for cell in cells], pa.float64())
    texts = [_format_without_mark(cell) if is_numeric and _is_fraction(cell) else format_cell(cell) for cell in cells]
    return pa.array(texts, pa.string())


def format_cell(cell: Any) -> str:
    """Format a Python value as a text file would hold it."""
    if type(cell) in (int, float) and not _is_fraction(cell):
        return str(int(cell)) if abs(cell) < MAX_EXACT_NUMBER else f"{cell:.14E}"
    if isinstance(cell, date):
        return cell.isoformat()
    return str(cell)


def _concatenate_arrays(arrays: list[pa.Array]) -> pa.Array:
    if len({array.type for array in arrays}) > 1:
        arrays = [convert_to_text(array) for array in arrays]
    return pa.concat_arrays(arrays)


def _is_fraction(cell: Any) -> bool:
    return isinstance(cell, float) and not cell.is_integer()


def _format_without_mark(number: float) -> str:
    is_negative, digits, exponent = Decimal(repr(number)).as_tuple()
    sign = "-" if is_negative else ""
    return f"{sign}{''.join(map(str, digits))}e{exponent}"


def _materialize_views(column: pa.Array) -> pa.Array:
    """Convert Polars' string and binary views, for which Arrow has no `take` kernel."""
    if pa.types.is_string_view(column.type) or pa.types.is_binary_view(column.type):
        return convert_to_text(column)
    return column
