"""Splits chunks of CSV into rows with Arrow's parser, and tracks each row's line number."""

import re
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from tillwise.runtime.errors import UserError
from tillwise.sources.formats import limits
from tillwise.sources.formats.header_row import validate_column_count
from tillwise.sources.formats.input_files import build_truncation_error

type ColumnTypes = Mapping[int, pa.DataType] | None
"""The type of each column to read, by its index. None reads all columns as text."""

MAX_THREAD_COUNT = 4
TEXT_SLICE_ROWS = 4096
BLOCK_BYTES = 1 << 18  # fits the processor's cache


@dataclass(frozen=True)
class CsvRows:
    """The complete rows of one chunk.

    Attributes:
        columns: The cells by column index. A cell that a short row lacks is null.
        widths: Each row's cell count, shape (row_count,).
        start_lines: The line on which each row starts, and then that of the next row, shape (row_count + 1,).
        remainder: An incomplete last row, which continues in the next chunk.
        misquoted_row: The index of the first row in which a stray quote swallows further lines.
        unterminated_text: The chunk's last line, if no line break terminates it.
    """

    columns: dict[int, pa.Array]
    widths: np.ndarray
    start_lines: np.ndarray
    remainder: bytes = b""
    misquoted_row: int | None = None
    unterminated_text: bytes = b""

    def iterate_text_rows(self) -> Iterator[list[str]]:
        """Lazily yield each row as a list of cells. All columns must have been read."""
        for start in range(0, len(self.widths), TEXT_SLICE_ROWS):
            columns = [column.slice(start, TEXT_SLICE_ROWS).to_pylist() for column in self.columns.values()]
            for row, width in zip(zip(*columns, strict=True), self.widths[start:], strict=False):
                yield list(row[:width])


def split_chunks(
    chunks: Iterable[bytes], delimiter: str, width: int, types: ColumnTypes, first_line: int, file_name: str
) -> Iterator[CsvRows]:
    """Split each chunk into rows, while other threads prefetch the later chunks.

    Args:
        chunks: Consecutive whole lines of one file.
        delimiter: The character between cells.
        width: The cell count of most rows.
        types: The columns to read.
        first_line: The line number of the first chunk's first line.
        file_name: For error messages.
    """
    split = partial(split_chunk, delimiter=delimiter, width=width, types=types, file_name=file_name)
    thread_count = min(MAX_THREAD_COUNT, pa.cpu_count())
    remainder = b""
    with ThreadPoolExecutor(thread_count) as executor:
        for chunk, future in _prefetch_chunks(chunks, partial(executor.submit, split), thread_count):
            # A prefetched result assumed that its chunk starts with a new row.
            rows = split(remainder + chunk) if remainder or future is None else future.result()
            rows = replace(rows, start_lines=rows.start_lines + first_line)
            remainder = rows.remainder
            first_line = int(rows.start_lines[-1])
            if rows.misquoted_row is not None:
                raise _build_unclosed_quote_error(file_name, rows.start_lines[rows.misquoted_row])
            if len(remainder) > limits.MAX_LINE_BYTES:
                raise _build_unclosed_quote_error(file_name, first_line)
            yield rows
    if remainder:
        if rows.unterminated_text and remainder.count(b"\n") == 1:
            raise build_truncation_error(file_name)
        raise _build_unclosed_quote_error(file_name, first_line)


def split_chunk(chunk: bytes, delimiter: str, width: int, types: ColumnTypes, file_name: str) -> CsvRows:
    """Split a chunk that starts with a new row. Its lines are numbered from 0."""
    unterminated_text = chunk[chunk.rfind(b"\n") + 1 :]
    if not chunk.endswith(b"\n"):
        chunk += b"\n"
    if f'{delimiter} "'.encode() in chunk[:BLOCK_BYTES]:  # Arrow treats a quote after a space as text
        escaped = re.escape(delimiter)
        chunk = re.sub(f'(?<={escaped}) +"(?!"[^{escaped}\r\n])'.encode(), b'"', chunk)
    parse = partial(_parse_rows, delimiter=delimiter, width=width, file_name=file_name)
    columns, widths = parse(chunk, types)

    last_line = chunk[chunk.rfind(b"\n", 0, -1) + 1 :]
    has_open_quote = False
    if b'"' in last_line:  # an appended empty line becomes a second row only if no quote is open
        _, probe_widths = parse(last_line + b"\n", {0: pa.string()})
        has_open_quote = len(probe_widths) != 2
    if not has_open_quote and len(widths) == _count_lines(chunk):
        return CsvRows(columns, widths, np.arange(len(widths) + 1), unterminated_text=unterminated_text)

    # Some cells contain line breaks, possibly in columns that were not requested.
    chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    all_columns, _ = parse(chunk, None)
    lines = chunk.split(b"\n")
    start_lines, misquoted_row = _locate_multiline_rows(list(all_columns.values()), lines)
    row_count = len(start_lines) - 1
    return CsvRows(
        columns={index: column[:row_count] for index, column in columns.items()},
        widths=widths[:row_count],
        start_lines=start_lines,
        remainder=b"\n".join(lines[start_lines[-1] :]),
        misquoted_row=misquoted_row,
        unterminated_text=unterminated_text,
    )


def _prefetch_chunks(
    chunks: Iterable[bytes], submit: Callable[[bytes], Future[CsvRows]], depth: int
) -> Iterator[tuple[bytes, Future[CsvRows] | None]]:
    """Submit `depth` chunks ahead of the caller. The first is not submitted, since it may be the only one needed."""
    pending: deque[tuple[bytes, Future[CsvRows]]] = deque()
    for index, chunk in enumerate(filter(None, chunks)):
        if index == 0:
            yield chunk, None
            continue
        pending.append((chunk, submit(chunk)))
        if len(pending) > depth:
            yield pending.popleft()
    yield from pending


def _locate_multiline_rows(columns: list[pa.Array], lines: list[bytes]) -> tuple[np.ndarray, int | None]:
    """Return `CsvRows.start_lines` and `CsvRows.misquoted_row` for the cells that were parsed from `lines`."""
    break_counts = [pc.count_substring(column, "\n").fill_null(0).to_numpy() for column in columns]
    start_lines = np.append(0, np.cumsum(1 + np.sum(break_counts, axis=0)))
    start_lines = start_lines[start_lines < len(lines)]  # an incomplete row has taken its terminator as text
    row_count = len(start_lines) - 1
    misquoted_rows = []
    for column, counts in zip(columns, break_counts, strict=True):
        for row in np.flatnonzero(counts[:row_count]).tolist():
            quoted_cell = b'"%b"' % column[row].as_py().replace('"', '""').encode()
            row_text = b"\n".join(lines[start_lines[row] : start_lines[row + 1]])
            if quoted_cell not in row_text:
                misquoted_rows.append(row)
    return start_lines, min(misquoted_rows, default=None)


def _parse_rows(
    text: bytes, types: ColumnTypes, *, delimiter: str, width: int, file_name: str
) -> tuple[dict[int, pa.Array], np.ndarray]:
    """Return the columns and each row's width. Arrow parses one width at a time, so other widths take extra passes."""
    ragged_rows: dict[int, dict[int, str]] = defaultdict(dict)  # width -> row index -> text

    def collect_ragged_row(row: csv.InvalidRow) -> str:
        ragged_rows[row.actual_columns][row.number - 1] = row.text
        return "skip"

    def read_table(data: bytes, column_count: int) -> pa.Table:
        validate_column_count(column_count, file_name)
        types_by_index = types or dict.fromkeys(range(column_count), pa.string())
        column_types = {str(index): data_type for index, data_type in types_by_index.items()}
        column_names = [str(index) for index in range(column_count)]
        return csv.read_csv(
            pa.BufferReader(data),
            csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=column_names),
            csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False, invalid_row_handler=collect_ragged_row),
            csv.ConvertOptions(
                check_utf8=False,
                column_types=column_types,
                include_columns=list(column_types),
                include_missing_columns=True,
            ),
        )

    table = read_table(text, width)
    widths = np.full(len(table) + sum(map(len, ragged_rows.values())), width, np.int16)
    if ragged_rows:
        tables = [table]
        for ragged_width, rows in sorted(ragged_rows.items()):
            widths[list(rows)] = ragged_width
            tables.append(read_table("\n".join([*rows.values(), ""]).encode(), ragged_width))
        read_order = np.where(widths == width, 0, widths).argsort(kind="stable")
        table = pa.concat_tables(tables, promote_options="default").take(read_order.argsort())
    columns = {
        int(name): column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
        for name, column in zip(table.column_names, table.columns, strict=True)
    }
    return columns, widths


def _count_lines(chunk: bytes) -> int:
    """Count the line feeds, several times as fast as `bytes.count`."""
    data = np.frombuffer(chunk, np.uint8)
    blocks = (data[start : start + BLOCK_BYTES] for start in range(0, len(data), BLOCK_BYTES))
    return sum(int(np.count_nonzero(block == ord("\n"))) for block in blocks)


def _build_unclosed_quote_error(file_name: str, line: int) -> UserError:
    return UserError(
        f"{file_name}: line {line} opens a quote that is not closed, which hides the lines under it. "
        "Close or remove it."
    )
