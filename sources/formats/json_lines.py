"""Reads JSON Lines. A nested field is named by its path, such as `customer.id`, and arrays are ignored."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from tillwise.runtime.errors import UserError
from tillwise.sources.cells.numbers import NUMBER_COLUMNS
from tillwise.sources.formats.header_row import ColumnMapping, Row, find_header
from tillwise.sources.formats.input_files import build_truncation_error
from tillwise.sources.formats.row_batch import RowBatch, build_column, format_cell

type RecordsByLine = dict[int, dict[str, Any]]

_DECODER = json.JSONDecoder(parse_int=str)  # text keeps all the digits of an id


def is_json(first_chunk: bytes) -> bool:
    """Return whether a file starts with a JSON object, or with an array of them."""
    return bool(re.match(rb'\s*\[?\s*\{\s*"', first_chunk))


def read_json(chunks: Iterable[bytes], mapping: ColumnMapping, file_name: str) -> Iterator[RowBatch]:
    """Read the fields of `mapping`, each of which must occur in the first chunk."""
    fields_by_role: dict[str, str] = {}
    for records in _parse_records(chunks, file_name):
        if not fields_by_role:
            names = _list_field_names(records)
            header = find_header([names], mapping, file_name)
            fields_by_role = {role: names[index] for role, index in header.indices.items()}
        columns = {
            role: build_column([record.get(field, "") for record in records.values()], role in NUMBER_COLUMNS)
            for role, field in fields_by_role.items()
        }
        yield RowBatch(columns, np.fromiter(records, int), np.zeros(len(records), bool))


def read_json_rows(chunks: Iterable[bytes], file_name: str) -> Iterator[Row]:
    """Yield the field names, and then every record as text."""
    names: list[str] = []
    for records in _parse_records(chunks, file_name):
        if not names:
            names = _list_field_names(records)
            yield names
        for record in records.values():
            yield [format_cell(record.get(name, "")) for name in names]


def _parse_records(chunks: Iterable[bytes], file_name: str) -> Iterator[RecordsByLine]:
    """Yield each chunk's flattened records."""
    first_line = 1
    for chunk in chunks:
        records = {}
        lines = chunk.decode().split("\n")
        last_line = first_line + len(lines) - 1  # empty, unless it lacks a line break
        for line_number, line in enumerate(lines, first_line):
            try:
                records[line_number] = dict(_flatten_record(_DECODER.decode(line))) if line.strip() else {}
            except ValueError, AttributeError, RecursionError:
                if line_number == last_line and line_number > 1:
                    raise build_truncation_error(file_name, line_number) from None
                raise UserError(
                    f"{file_name}: line {line_number} is not one JSON record. Export JSON Lines, or CSV."
                ) from None
        first_line = last_line
        yield records


def _flatten_record(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in record.items():
        if isinstance(value, dict):
            yield from _flatten_record(value, f"{prefix}{name}.")
        elif not isinstance(value, list):
            yield prefix + name, "" if value is None else value


def _list_field_names(records: RecordsByLine) -> list[str]:
    return list(dict.fromkeys(name for record in records.values() for name in record))
