"""Samples the first rows of a table that no settings describe yet."""

import re
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice, zip_longest
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from tillwise.analysis.ledger.text import convert_to_text
from tillwise.config.locations import Location
from tillwise.config.sources import Join, SalesColumns, Transactions
from tillwise.schemas.parsing import InputFile
from tillwise.sources.cells import dates
from tillwise.sources.cells.identities import MIN_AGREEMENT, parse_number_cells
from tillwise.sources.formats import limits
from tillwise.sources.formats.header_row import Row, find_first_full_row, validate_shape
from tillwise.sources.formats.input_files import find_inputs, get_partition_columns
from tillwise.sources.formats.table_readers import ARROW_KINDS, read_rows
from tillwise.sources.sales.joins import find_sales_source, read_joined_batches
from tillwise.sources.vocabulary import expand_abbreviations, find_header_key, get_known_header_keys, normalize_header

SAMPLE_ROWS = 20_000
EVIDENCE_ROWS = 1_000_000  # a run still stops at a status that only later rows have
SAMPLE_CELLS = 400_000
DATE_PROBE_COUNT = 50
EXAMPLE_COUNT = 3
EXAMPLE_LENGTH = 28
# A spreadsheet's date serial looks like this, but an id is far more likely.
FIVE_DIGIT_NUMBER = re.compile(r"\d{5}([.,]\d*)?")


@dataclass(eq=False)
class Column:
    """One column of a sample.

    Attributes:
        header: How the settings refer to it: by its position from 1 if its header is missing or not unique.
        cells: The sampled cells, stripped of spaces.
        label: The header in the file.
    """

    header: str | int
    cells: list[str]
    label: str = ""

    @cached_property
    def values(self) -> list[str]:
        """The distinct non-empty cells, in order of appearance."""
        return [value for value in dict.fromkeys(self.cells) if value]

    @cached_property
    def numbers(self) -> np.ndarray | None:
        """Each cell's number or NaN. None unless most cells are numbers."""
        return parse_number_cells(self.cells)

    def require_numbers(self) -> np.ndarray:
        """Return `numbers`, with NaN throughout if the column holds text."""
        return np.full(len(self.cells), np.nan) if self.numbers is None else self.numbers

    @cached_property
    def has_dates(self) -> bool:
        """Whether most cells are dates."""
        probes = self.values[:DATE_PROBE_COUNT]
        date_count = sum(_is_date(value) for value in probes if not FIVE_DIGIT_NUMBER.fullmatch(value))
        return date_count >= max(1, MIN_AGREEMENT * len(probes) - 1)

    @cached_property
    def has_fractions(self) -> bool:
        return self.numbers is not None and bool((self.numbers % 1 > 0).any())

    @cached_property
    def has_counts(self) -> bool:
        """Whether it holds small whole numbers, many of them 1, as quantities do."""
        if self.numbers is None:
            return False
        numbers = np.abs(self.numbers[~np.isnan(self.numbers)])
        is_whole = np.mean(numbers % 1 == 0) >= MIN_AGREEMENT
        return is_whole and np.median(numbers) <= 3 and np.mean(numbers == 1) >= 0.15

    @property
    def filled_count(self) -> int:
        return len(self.cells) - self.cells.count("")

    @property
    def examples(self) -> str:
        return ", ".join(" ".join(value.split())[:EXAMPLE_LENGTH] for value in self.values[:EXAMPLE_COUNT])

    @cached_property
    def name(self) -> str:
        """The label with its abbreviations spelled out."""
        return expand_abbreviations(self.label)

    @cached_property
    def key(self) -> str:
        """The normalised header by which the vocabulary knows it, if it does in some spelling."""
        return find_header_key(self.label)

    @property
    def is_joined(self) -> bool:
        return isinstance(self.header, str) and self.header != self.label


@dataclass(eq=False)
class TableSample:
    """The first rows of one table, and how to read all of it."""

    file: InputFile
    paths: list[Location]  # as the user gave them
    encoding: str | None
    sheets: list[str]  # empty unless the workbook has several
    columns: list[Column]
    joins: dict[str, Join] = field(default_factory=dict)

    @property
    def row_count(self) -> int:
        return len(self.columns[0].cells) if self.columns else 0

    def read_columns(self, *columns: Column, row_limit: float = EVIDENCE_ROWS) -> list[pd.Series]:
        """Read one or two columns of the table's files to about `row_limit`, for evidence that the sample lacks."""
        # Any two roles would do: the cells are read as text.
        headers = dict(zip(("customer", "date"), (column.header for column in columns), strict=False))
        settings = Transactions(path=Path(), columns=SalesColumns(**headers), encoding=self.encoding, join=self.joins)
        source = find_sales_source(settings)
        files = find_inputs(self.paths, tuple(self.sheets) or None)
        tables = []
        row_count = 0
        for batch in (batch for file in files for batch in read_joined_batches(source, file)):
            tables.append(
                pa.table({role: convert_to_text(batch.columns[role]).dictionary_encode() for role in headers})
            )
            row_count += len(batch)
            if row_count >= row_limit:
                break
        return [column.to_pandas() for column in pa.concat_tables(tables).columns]


def sample_file(file: InputFile, path: Location, encoding: str | None) -> list[TableSample]:
    """Sample each non-empty sheet of `file`, which was found under the user's `path`."""
    samples = []
    readers = read_rows(file, encoding)
    for sheet, reader in readers.items():
        rows = list(islice(reader, limits.PREVIEW_ROW_COUNT))
        validate_shape(rows, file.name)
        column_count = max(map(len, rows))
        rows += islice(reader, min(SAMPLE_ROWS, SAMPLE_CELLS // column_count))
        needs_sheet_name = bool(file.part) or len(readers) > 1
        sheets = [sheet] if sheet and needs_sheet_name else []
        sample = TableSample(file, [path], encoding, sheets, _split_columns(rows, file))
        _add_partition_columns(sample)
        samples.append(sample)
    if not samples:
        validate_shape([], file.name)
    return samples


def _add_partition_columns(sample: TableSample) -> None:
    """Add the columns that directory names such as `store=1` give."""
    existing_keys = {normalize_header(column.label) for column in sample.columns}
    row_count = sample.row_count
    for name, value in get_partition_columns(sample.file).items():
        if normalize_header(name) not in existing_keys:
            sample.columns.append(Column(name, [value] * row_count, name))


def _is_date(text: str) -> bool:
    return any(dates.parse_day(text, date_format) > 0 for date_format in dates.DATE_FORMATS)


def _locate_header(rows: list[Row]) -> tuple[int, bool]:
    """Return the index of the table's first row, below any title, and whether that row is a header."""
    known_keys = get_known_header_keys("sure")
    known_counts = [
        len(known_keys.intersection(map(normalize_header, row))) for row in rows[: limits.MAX_TITLE_LINES + 1]
    ]
    start = int(np.argmax(known_counts)) if max(known_counts) > 1 else find_first_full_row(rows)
    if known_counts[min(start, len(known_counts) - 1)] > 0:
        return start, True
    cells = [cell.strip() for cell in rows[start] if cell.strip()]
    has_data_cell = any(Column(0, [cell]).numbers is not None or _is_date(cell) for cell in cells)
    return start, not has_data_cell


def _split_columns(rows: list[Row], file: InputFile) -> list[Column]:
    start, has_header = (0, True) if file.kind in ARROW_KINDS else _locate_header(rows)
    body_start = start + 1 if has_header else start
    body = [row for row in rows[body_start:] if any(row)]
    cells_by_column = [list(map(str.strip, cells)) for cells in zip_longest(*body, fillvalue="")]
    if not has_header:
        return [Column(position, cells) for position, cells in enumerate(cells_by_column, start=1)]
    labels = [cell.strip() for cell in rows[start]]
    label_counts = Counter(labels)
    columns = []
    for index, label in enumerate(labels):
        if label:
            cells = cells_by_column[index] if index < len(cells_by_column) else [""] * len(body)
            columns.append(Column(label if label_counts[label] == 1 else index + 1, cells, label))
    return columns
