"""Reads a small table whose headers no setting names, such as a campaign's groups or the coupons."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tillwise.analysis.ledger.text import convert_to_text, factorize_column
from tillwise.config.locations import Location
from tillwise.runtime.errors import TransientError, UserError
from tillwise.schemas.parsing import DecimalMark, InputFile
from tillwise.sources.cells import dates
from tillwise.sources.cells.ids import (
    clean_codes,
    clean_ids,
    clean_labels,
    clean_product_ids,
    is_rounded_id,
    validate_ids_not_rounded,
)
from tillwise.sources.cells.numbers import DecimalMarkDetector, infer_mark_from_columns, is_numeric, read_numbers
from tillwise.sources.formats import limits
from tillwise.sources.formats.chunks import detect_encoding
from tillwise.sources.formats.header_row import ColumnMapping, Row, find_first_full_row, validate_shape
from tillwise.sources.formats.input_files import find_inputs, verify_unchanged
from tillwise.sources.formats.row_batch import RowBatch, validate_cell_counts
from tillwise.sources.formats.table_readers import read_previews, read_row_batches
from tillwise.sources.vocabulary import get_header_keys, get_word_keys, normalize_header, normalize_word

MAX_EXAMPLE_COUNT = 5
MAX_SHOWN_HEADERS = 40
MAX_SHOWN_HEADER_LENGTH = 40
ID_CLEANERS = {"customer": clean_ids, "product": clean_product_ids}


@dataclass(frozen=True)
class UserTable:
    """A table's data rows, without empty rows, repeated headers or a final row of totals.

    Columns are addressed by role, and `role in table` tests for one. A column that the table lacks reads as blank.

    Attributes:
        columns: The cells as text.
        headers: Each column's header in the file.
        files: Each row's file name, shape (row_count,).
        lines: Each row's line number in that file.
        typed: The columns that the file stores as numbers, whose decimal mark is therefore a point.
    """

    columns: dict[str, pa.Array]
    headers: ColumnMapping
    files: np.ndarray
    lines: np.ndarray
    numeric_columns: Collection[str]

    def __contains__(self, role: str) -> bool:
        return role in self.columns

    def __len__(self) -> int:
        return len(self.lines)

    def get_texts(self, role: str) -> pd.Series:
        """Return a column without surrounding whitespace."""
        return clean_labels(self._get_cells(role)).to_pandas()

    def parse_ids(self, role: str) -> pd.Series:
        """Return a column of ids, normalised as in the ledger. Ids in scientific notation raise `UserError`."""
        clean = ID_CLEANERS.get(role, clean_codes)
        ids = clean(self._get_cells(role))
        if len(self) and role in self:
            validate_ids_not_rounded(ids, self.lines, self.files[is_rounded_id(ids).argmax()], self.headers[role])
        return ids.to_pandas()

    def parse_numbers(self, role: str, decimal: DecimalMark | None = None) -> pd.Series:
        """Return a column of floats, with NaN for blanks. `decimal` applies only if the cells are ambiguous."""
        cells = self._get_cells(role)
        evidence = DecimalMarkDetector()
        evidence.observe(factorize_column(cells)[0])
        text_columns = (
            factorize_column(column)[0] for other, column in self.columns.items() if other not in self.numeric_columns
        )
        mark = (
            "."
            if role in self.numeric_columns
            else evidence.infer_mark() or decimal or infer_mark_from_columns(text_columns)
        )
        if not mark:
            problem = "does not show whether a point or a comma is the decimal mark. Write 1200 or 1.20"
            self.reject_rows(cells.to_pandas().isin(evidence.ambiguous_values), role, problem)
        numbers = read_numbers(cells, mark or ".")
        self.reject_rows(np.isinf(numbers), role, "is not a number. Correct it")
        return pd.Series(numbers)

    def parse_days(self, role: str, date_format: str | None = None) -> pd.Series:
        """Return days since 1970-01-01, with NaN for blanks. `date_format` applies only if the cells are ambiguous."""
        cells = self._get_cells(role)
        evidence = dates.DateFormatDetector()
        evidence.observe(factorize_column(cells)[0])
        formats = evidence.get_best_formats()
        preferred = [
            candidate for candidate in formats if dates.get_part_order(candidate) == dates.get_part_order(date_format)
        ]
        readings = [dates.read_days(cells, candidate, None) for candidate in preferred or formats or [dates.DAY_FIRST]]
        days = readings[0]
        self.reject_rows(days != readings[-1], role, "fits both day/month and month/day. Write dates as 2024-01-31")
        self.reject_rows(days == dates.UNREADABLE, role, "is not a date. Write dates as 2024-01-31")
        return pd.Series(days).where(days != dates.BLANK)

    def reject_rows(self, is_invalid: Iterable[bool], role: str, problem: str) -> None:
        """Raise `UserError` if any row `is_invalid`. The message is the first such cell's location, then `problem`."""
        rows = np.flatnonzero(np.asarray(is_invalid))
        if not len(rows):
            return
        remainder = f" (and {len(rows) - 1:,} more)" if len(rows) > 1 else ""
        header = self.headers.get(role, role)
        cells = self._get_cells(role)
        raise UserError(
            f'{self.files[rows[0]]}: line {self.lines[rows[0]]}{remainder}, column "{header}" {problem}.',
            [f'line {self.lines[row]}: "{cells[row]}"' for row in rows[:MAX_EXAMPLE_COUNT]],
        )

    def _get_cells(self, role: str) -> pa.Array:
        return self.columns.get(role, pa.repeat("", len(self)))


def read_table(
    path: Location,
    columns: Mapping[str, Sequence[str]],
    *,
    optional: Collection[str] = (),
    encoding: str | None = None,
    sheet: tuple[str, ...] | None = None,
) -> UserTable:
    """Read a table in any format that the sales may have. A table of a single column needs no header.

    Args:
        path: A file, a directory or a glob.
        columns: Alternative headers by role. The role itself is tried first, and the headers that `init` knows last.
        optional: The roles that the table may lack.
        encoding: By default it is detected.
        sheet: The sheets of a workbook to read.
    """
    batches: list[RowBatch] = []
    file_names: list[str] = []  # one per batch
    headers: dict[str, str | int] = {}
    try:
        for file in find_inputs(path, sheet):
            with verify_unchanged(file):
                file_encoding = encoding or detect_encoding(file)
                table, file_headers = _find_columns(file, file_encoding, columns, optional)
                headers = dict(file_headers) | headers
                for batch in read_row_batches(table, file_headers, file_encoding):
                    batches.append(batch)
                    file_names.append(file.name)
    except TransientError as error:
        raise UserError(str(error)) from None
    for batch, file_name in zip(batches, file_names, strict=True):
        validate_cell_counts(batch, file_name)

    texts = {role: _concatenate_column(batches, role) for role in headers}
    is_data = _flag_data_rows(texts, headers)
    return UserTable(
        columns={role: cells.filter(is_data) for role, cells in texts.items()},
        headers=headers,
        files=np.repeat(file_names, [len(batch) for batch in batches])[is_data],
        lines=np.concatenate([np.empty(0, int), *(batch.line_numbers for batch in batches)])[is_data],
        numeric_columns={role for batch in batches for role, column in batch.columns.items() if is_numeric(column)},
    )


def _concatenate_column(batches: Sequence[RowBatch], role: str) -> pa.Array:
    chunks = [convert_to_text(batch.columns.get(role, pa.repeat("", len(batch)))) for batch in batches]
    return pa.concat_arrays([pa.array([], pa.string()), *chunks])


def _find_columns(
    file: InputFile, encoding: str | None, columns: Mapping[str, Sequence[str]], optional: Collection[str]
) -> tuple[InputFile, ColumnMapping]:
    """Return the sheet that has the required columns, and each role's header in the first row that matches most."""
    keys_by_role = {
        role: [*map(normalize_header, (role, *alternatives)), *get_header_keys(role)]
        for role, alternatives in columns.items()
    }
    required_roles = [role for role in columns if role not in optional]
    previews = read_previews(file, encoding)
    validate_shape([row for rows in previews.values() for row in rows], file.name)
    matches = {}
    for sheet, rows in previews.items():
        row_matches = (_match_headers(row, keys_by_role) for row in rows[: limits.MAX_TITLE_LINES + 1])
        matches[sheet] = max(row_matches, key=len, default={})

    complete_sheets = [sheet for sheet in previews if matches[sheet].keys() >= set(required_roles)]
    if len(complete_sheets) > 1:
        raise UserError(f"{file.name}: several sheets hold these columns. Save the one that is meant by itself.")
    sheet = complete_sheets[0] if complete_sheets else max(previews, key=lambda name: len(matches[name]))
    table = file.model_copy(update={"part": sheet or file.part})
    if complete_sheets:
        return table, matches[sheet]

    rows = previews[sheet]
    first_row = rows[find_first_full_row(rows)]
    has_one_column = not any(cell.strip() for row in rows for cell in row[1:])
    if len(columns) == 1 and len(previews) == 1 and has_one_column:
        is_id = any(character.isdigit() or character == "@" for character in first_row[0])
        has_header = file.kind == "parquet" or not is_id
        return table, {required_roles[0]: first_row[0] if has_header else 1}
    missing_role = next(role for role in required_roles if role not in matches[sheet])
    raise UserError(
        f'{file.name}: there is no column "{missing_role}". Give that header to the column that is meant.',
        ["It has: " + ", ".join(cell.strip()[:MAX_SHOWN_HEADER_LENGTH] for cell in first_row[:MAX_SHOWN_HEADERS])],
    )


def _match_headers(row: Row, keys_by_role: Mapping[str, Sequence[str]]) -> dict[str, str]:
    """Assign cells to roles, rank by rank, so that one role's alternative never takes another's preferred header."""
    unassigned = {normalize_header(cell): cell for cell in reversed(row) if cell.strip()}
    headers = {}
    for rank in range(max(map(len, keys_by_role.values()))):
        for role, keys in keys_by_role.items():
            if role not in headers and rank < len(keys) and keys[rank] in unassigned:
                headers[role] = unassigned.pop(keys[rank])
    return {role: headers[role] for role in keys_by_role if role in headers}


def _flag_data_rows(texts: Mapping[str, pa.Array], headers: ColumnMapping) -> np.ndarray:
    cells = pd.DataFrame({role: clean_labels(column).to_pandas().str.lower() for role, column in texts.items()})
    has_content = np.any([pc.match_substring_regex(column, r"[\pL\pN]") for column in texts.values()], axis=0)
    header_row = {role: header.strip().lower() if isinstance(header, str) else "" for role, header in headers.items()}
    is_header = (cells == pd.Series(header_row)).all(axis=1)
    is_data = np.array(has_content & ~is_header)
    data_rows = np.flatnonzero(is_data)
    if len(data_rows) > 1:
        last_label = next(cell for cell in cells.iloc[data_rows[-1]] if cell)
        is_data[data_rows[-1]] = normalize_word(last_label) not in get_word_keys("totals")
    return is_data
