"""Reads delimited text: detects the delimiter and the header, and flags rows that are too long or truncated."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, islice

import numpy as np
import pyarrow as pa

from tillwise.analysis.ledger.text import convert_to_text, map_distinct_values
from tillwise.runtime.errors import UserError
from tillwise.schemas.sales import DICTIONARY
from tillwise.sources.cells.numbers import NUMBER_COLUMNS
from tillwise.sources.formats import limits
from tillwise.sources.formats.csv_rows import CsvRows, split_chunk, split_chunks
from tillwise.sources.formats.header_row import ColumnMapping, HeaderRow, Row, find_header, find_mode, match_header_row
from tillwise.sources.formats.input_files import build_truncation_error
from tillwise.sources.formats.row_batch import RowBatch
from tillwise.sources.vocabulary import contains_total_word

DELIMITERS = ",;\t|"
HIGH_CARDINALITY_ROLES = ("basket",)  # other columns repeat their values, and are cheaper as dictionaries
MIN_TRAILING_DELIMITER_SHARE = 0.95  # of the rows; in fewer, an extra delimiter indicates shifted cells


@dataclass(frozen=True)
class FilePreview:
    """A file's first rows, split at one delimiter."""

    delimiter: str
    rows: list[list[str]]
    start_lines: np.ndarray  # of each row, from 0


def read_delimited(
    first_chunk: bytes, later_chunks: Iterator[bytes], mapping: ColumnMapping, file_name: str
) -> Iterator[RowBatch]:
    """Read the columns of `mapping`, in one batch per chunk."""
    preview = build_preview(first_chunk, mapping, file_name)
    header = find_header(preview.rows, mapping, file_name)
    data_rows = [row for row in preview.rows[header.first_data_row :] if any(row)]
    modal_width = find_mode([len(row) for row in data_rows])
    column_count = len(header.names) or max(modal_width, max(header.indices.values()) + 1)
    max_width = column_count
    if modal_width > column_count and _has_trailing_delimiter(data_rows, modal_width, header, preview.delimiter):
        max_width = modal_width
    trailing_indices = range(column_count, max_width)

    types = dict.fromkeys((*header.indices.values(), *trailing_indices), DICTIONARY)
    for role in mapping.keys() & HIGH_CARDINALITY_ROLES:
        types[header.indices[role]] = pa.string()
    skipped_line_count = int(preview.start_lines[header.first_data_row])
    chunks = chain(first_chunk.split(b"\n", skipped_line_count)[skipped_line_count:], later_chunks)
    width = modal_width or column_count
    for rows in split_chunks(chunks, preview.delimiter, width, types, skipped_line_count + 1, file_name):
        if rows.unterminated_text:
            sample_rows = build_preview(first_chunk, {}, file_name).rows[header.first_data_row :]
            if _is_truncated(rows, sample_rows, preview.delimiter):
                raise build_truncation_error(file_name, int(rows.start_lines[-2]))
        columns = {role: rows.columns[index] for role, index in header.indices.items()}
        is_too_wide = rows.widths > max_width
        if is_too_wide.any():
            is_too_wide &= np.logical_or.reduce([_is_filled(column) for column in columns.values()])
        for index in trailing_indices:
            is_too_wide |= _is_filled(rows.columns[index])
        yield RowBatch(columns, rows.start_lines[:-1], is_too_wide, is_unterminated=bool(rows.unterminated_text))


def read_delimited_rows(first_chunk: bytes, later_chunks: Iterator[bytes], file_name: str) -> Iterator[Row]:
    """Yield every row as text, without expected headers to identify the delimiter."""
    preview = build_preview(first_chunk, {}, file_name)
    width = find_mode([len(row) for row in preview.rows]) or 1
    preview_text = _take_lines(first_chunk, limits.PREVIEW_ROW_COUNT)  # many callers read no further
    chunks = chain([preview_text, first_chunk[len(preview_text) :]], later_chunks)
    for rows in split_chunks(chunks, preview.delimiter, width, None, 1, file_name):
        yield from rows.iterate_text_rows()


def build_preview(chunk: bytes, mapping: ColumnMapping, file_name: str) -> FilePreview:
    """Split the first rows at the delimiter that yields the expected headers, else the most regular widths.

    If the first line is the header and the other lines have as many delimiters, the preview holds the header only.
    That result is cached, because daily files share their header.
    """
    headers = frozenset(header for header in mapping.values() if isinstance(header, str))
    text = _take_lines(chunk, limits.PREVIEW_ROW_COUNT)
    first_line = _take_lines(text, 1)
    header_preview = _preview_header_line(first_line, headers)
    if header_preview is not None:
        delimiter = header_preview.delimiter.encode()
        if text.count(delimiter) == first_line.count(delimiter) * text.count(b"\n"):
            return header_preview
    candidates = []
    for preview in _generate_previews(text, file_name):
        if _contains_headers(preview, headers):
            return preview
        candidates.append(preview)
    return max(candidates, key=_score_regularity)


@lru_cache(maxsize=16)
def _preview_header_line(line: bytes, headers: frozenset[str]) -> FilePreview | None:
    try:
        return next((preview for preview in _generate_previews(line, "") if _contains_headers(preview, headers)), None)
    except UserError:
        return None


def _generate_previews(text: bytes, file_name: str) -> Iterator[FilePreview]:
    """Yield one preview for each delimiter that occurs in `text`."""
    last_line = text.rstrip().rpartition(b"\n")[-1]
    delimiters = [delimiter for delimiter in DELIMITERS if delimiter.encode() in text]
    for delimiter in delimiters or [","]:
        width = min(last_line.count(delimiter.encode()) + 1, limits.MAX_COLUMN_COUNT)
        rows = split_chunk(text, delimiter, width, None, file_name)
        yield FilePreview(delimiter, [row if any(row) else [] for row in rows.iterate_text_rows()], rows.start_lines)


def _contains_headers(preview: FilePreview, headers: frozenset[str]) -> bool:
    """Return whether one row has all `headers`. A single header cannot identify a delimiter."""
    if len(headers) < 2:
        return False
    match_count, _ = match_header_row(preview.rows, {header: header for header in headers})
    return match_count == len(headers)


def _take_lines(chunk: bytes, line_count: int) -> bytes:
    return b"".join(islice(io.BytesIO(chunk), line_count))


def _score_regularity(preview: FilePreview) -> tuple[float, bool, int]:
    """Rank by the share of rows of the modal width. Decimal commas give regular widths too, so a comma loses a tie."""
    widths = [len(row) for row in preview.rows if row]
    modal_width = find_mode(widths)
    if modal_width <= 1:
        return 0, False, modal_width
    return widths.count(modal_width) / len(widths), preview.delimiter != ",", modal_width


def _has_trailing_delimiter(data_rows: list[list[str]], width: int, header: HeaderRow, delimiter: str) -> bool:
    """Return whether the rows of `width` cells are wider than the header because a delimiter ends each line.

    An unquoted `8,50` before an empty last column gives the same width, but leaves its cents in the next column.
    """
    rows = [row for row in data_rows if len(row) == width]
    if len(rows) < min(MIN_TRAILING_DELIMITER_SHARE * len(data_rows), len(data_rows) - 1):
        return False
    if delimiter != ",":
        return True
    indices_after_numbers = {index + 1 for role, index in header.indices.items() if role in NUMBER_COLUMNS}
    candidate_indices = indices_after_numbers - {width, *header.indices.values()}
    return not any(_is_cents_column(rows, index) for index in candidate_indices)


def _is_cents_column(rows: list[list[str]], index: int) -> bool:
    """Return whether column `index` holds the decimals of the number in the previous column."""
    if not all(re.fullmatch(r"\s*-?[\d.]+,\d\d?", f"{row[index - 1]},{row[index]}") for row in rows):
        return False
    has_two_digits = [len(row[index]) == 2 for row in rows]
    has_leading_zero = any(row[index].startswith("0") for row in rows)
    return any(has_two_digits) and (has_leading_zero or all(has_two_digits))


def _is_truncated(rows: CsvRows, sample_rows: list[list[str]], delimiter: str) -> bool:
    """Return whether the last row is shorter than all others, yet starts as they do. A footer starts differently."""
    other_widths = rows.widths[:-1][rows.widths[:-1] > 1]
    last_line = rows.unterminated_text.decode()
    if rows.remainder or not len(other_widths):
        return False
    last_width = rows.widths[-1]
    if last_width >= other_widths.min() or contains_total_word(last_line):
        return False
    pattern = _get_character_pattern(last_line.partition(delimiter)[0])
    longer_rows = (row for row in sample_rows if len(row) > last_width)
    has_similar_row = any(_get_character_pattern(row[0]).startswith(pattern) for row in longer_rows)
    return has_similar_row and bool(re.search(rf"[\d@{re.escape(delimiter)}]", last_line))


def _get_character_pattern(cell: str) -> str:
    """Replace each run of letters with "a", and each run of digits with "9"."""
    pattern = re.sub(r"[^\W\d]+", "a", cell.strip('" '))
    return re.sub(r"\d+", "9", pattern)


def _is_filled(column: pa.Array) -> np.ndarray:
    return map_distinct_values(
        column, lambda values: np.array([bool(cell.strip()) for cell in convert_to_text(values).to_pylist()], bool)
    )
