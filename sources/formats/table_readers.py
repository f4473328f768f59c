"""Reads an input table in any supported format."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import chain, islice

import pyarrow as pa
import pyarrow.parquet as pq

from tillwise.analysis.ledger.text import convert_to_text
from tillwise.runtime.errors import UserError
from tillwise.schemas.parsing import InputFile
from tillwise.sources.formats import limits
from tillwise.sources.formats.chunks import read_chunks
from tillwise.sources.formats.delimited import read_delimited, read_delimited_rows
from tillwise.sources.formats.delta_tables import BatchReader, open_delta_table
from tillwise.sources.formats.header_row import ColumnMapping, Row, find_header
from tillwise.sources.formats.input_files import build_truncation_error, get_partition_columns
from tillwise.sources.formats.json_lines import is_json, read_json, read_json_rows
from tillwise.sources.formats.remote_files import get_local_path
from tillwise.sources.formats.row_batch import RowBatch
from tillwise.sources.formats.workbooks import open_sheets, read_sheet_rows, read_workbook
from tillwise.sources.vocabulary import normalize_header

PARQUET_BATCH_ROWS = 250_000
ARROW_KINDS = ("parquet", "delta")


def read_row_batches(file: InputFile, mapping: ColumnMapping, encoding: str | None = None) -> Iterator[RowBatch]:
    """Read the columns of `mapping` in batches. A `key=value` directory supplies a column that the file lacks."""
    partition_values = _get_partition_values(file, mapping, encoding)
    file_mapping = {role: header for role, header in mapping.items() if role not in partition_values}
    if file.kind in ARROW_KINDS:
        batches = _read_arrow(file, file_mapping)
    elif file.kind == "workbook":
        batches = read_workbook(file, file_mapping)
    else:
        batches = _read_text(file, file_mapping, encoding)
    for batch in batches:
        batch.columns |= {role: pa.repeat(value, len(batch)) for role, value in partition_values.items()}
        yield batch


def mark_last_batch(batches: Iterator[RowBatch]) -> Iterator[RowBatch]:
    """Yield `batches`, with `is_last` set on the last one."""
    batch = next(batches, None)
    while batch is not None:
        next_batch = next(batches, None)
        batch.is_last = next_batch is None
        yield batch
        batch = next_batch


def read_rows(file: InputFile, encoding: str | None = None) -> dict[str | None, Iterator[Row]]:
    """Return every row as text, including titles and the header, by sheet. The key is None except for a workbook."""
    if file.kind == "workbook":
        return {name: read_sheet_rows(sheet) for name, sheet in open_sheets(file).items()}
    if file.kind in ARROW_KINDS:
        return {None: _read_arrow_rows(file)}
    return {None: _read_text_rows(file, encoding)}


def read_previews(file: InputFile, encoding: str | None = None) -> dict[str | None, list[Row]]:
    """Return each sheet's first rows, which include the header and some data."""
    return {sheet: list(islice(rows, limits.PREVIEW_ROW_COUNT)) for sheet, rows in read_rows(file, encoding).items()}


def _get_partition_values(file: InputFile, mapping: ColumnMapping, encoding: str | None) -> dict[str, str]:
    """Return the value of each role whose header is a partition key and not a column of the file."""
    values_by_key = {normalize_header(key): value for key, value in get_partition_columns(file).items()}
    keys_by_role = {role: normalize_header(header) for role, header in mapping.items()}
    partition_keys = values_by_key.keys() & keys_by_role.values()
    if partition_keys:
        first_rows = [rows[0] for rows in read_previews(file, encoding).values() if rows]
        partition_keys -= {normalize_header(cell) for row in first_rows for cell in row}
    return {role: values_by_key[key] for role, key in keys_by_role.items() if key in partition_keys}


def _read_text(file: InputFile, mapping: ColumnMapping, encoding: str | None) -> Iterator[RowBatch]:
    with closing(read_chunks(file, encoding)) as chunks:
        first_chunk = next(chunks, b"")
        if is_json(first_chunk):
            yield from read_json(chain([first_chunk], chunks), mapping, file.name)
        else:
            yield from read_delimited(first_chunk, chunks, mapping, file.name)


def _read_text_rows(file: InputFile, encoding: str | None) -> Iterator[Row]:
    with closing(read_chunks(file, encoding)) as chunks:
        first_chunk = next(chunks, b"")
        if is_json(first_chunk):
            yield from read_json_rows(chain([first_chunk], chunks), file.name)
        else:
            yield from read_delimited_rows(first_chunk, chunks, file.name)


@contextmanager
def _open_arrow_table(file: InputFile) -> Iterator[tuple[pa.Schema, BatchReader]]:
    """Yield the schema of a Parquet file or a Delta table, and the function that reads its batches."""
    if file.kind == "delta":
        with open_delta_table(file) as table:
            yield table
        return
    path = get_local_path(file)
    try:
        with pq.ParquetFile(path) as parquet:
            yield parquet.schema_arrow, lambda row_count, names: parquet.iter_batches(row_count, columns=names)
    except (pa.ArrowInvalid, OSError) as error:
        raise build_truncation_error(file.name) from error


def _read_arrow(file: InputFile, mapping: ColumnMapping) -> Iterator[RowBatch]:
    with _open_arrow_table(file) as (schema, read_batches):
        header = find_header([schema.names], mapping, file.name)
        fields = {role: schema.field(index) for role, index in header.indices.items()}
        for field in fields.values():
            if pa.types.is_nested(field.type):
                raise UserError(f'{file.name}: "{field.name}" holds lists or records. Export one row for each line.')
        column_names = sorted({field.name for field in fields.values()})
        first_line = 1
        for batch in read_batches(PARQUET_BATCH_ROWS, column_names):
            yield RowBatch.from_columns({role: batch[field.name] for role, field in fields.items()}, first_line)
            first_line += len(batch)


def _read_arrow_rows(file: InputFile) -> Iterator[Row]:
    with _open_arrow_table(file) as (schema, read_batches):
        names = [field.name for field in schema if not pa.types.is_nested(field.type)]
        yield names
        for batch in read_batches(limits.PREVIEW_ROW_COUNT, names):
            yield from zip(*(convert_to_text(column).to_pylist() for column in batch.columns), strict=True)
