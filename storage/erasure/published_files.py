"""Removes erased customer ids from published Parquet and CSV files, and from recorded settings."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from itertools import compress, pairwise
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from tillwise.storage.erasure.register import ErasureRegister
from tillwise.storage.erasure.table_filters import match_erased_rows
from tillwise.storage.spreadsheet import unescape_cells

SETTINGS_WITH_IDS = (("exclude", "cards"), ("health", "real_customers"))  # table and key

type Annotator = Callable[[pa.Table, pa.Table], pa.Table]
"""Takes the kept rows and the removed rows, and returns the table to write."""


def filter_table_file(
    path: Path, id_column: str, register: ErasureRegister, annotate: Annotator | None = None
) -> bytes | None:
    """Return a Parquet or CSV file's content without the rows of erased ids, or None if it has none.

    Raises:
        ValueError: The file is damaged, or lacks `id_column`.
    """
    if path.suffix == ".csv":
        return _filter_csv_file(path, id_column, register)
    with pq.ParquetFile(path) as file:
        is_erased = register.match_ids(file.read([id_column], use_threads=False)[id_column])
        if not is_erased.any():
            return None
        table = file.read(use_threads=False)
    kept_rows = table.filter(~is_erased)
    if annotate:
        kept_rows = annotate(kept_rows, table.filter(is_erased))
    content = pa.BufferOutputStream()
    # Column statistics would hold the minimum and the maximum id.
    pq.write_table(kept_rows, content, use_dictionary=False, write_statistics=False)
    return bytes(content.getvalue())


def filter_recorded_settings(settings: dict[str, Any], register: ErasureRegister) -> bool:
    """Remove erased ids from a record's settings in place, and return whether there were any."""
    is_changed = False
    for table, key in SETTINGS_WITH_IDS:
        customer_ids = (settings.get(table) or {}).get(key, ())
        kept_ids = drop_erased_ids(customer_ids, register)
        if len(kept_ids) < len(customer_ids):
            settings[table][key] = kept_ids
            is_changed = True
    return is_changed


def drop_erased_ids(customer_ids: Sequence[str], register: ErasureRegister) -> tuple[str, ...]:
    """Return the ids of a setting that are not erased, in their order."""
    return tuple(compress(customer_ids, ~register.match_ids(customer_ids)))


def _filter_csv_file(path: Path, id_column: str, register: ErasureRegister) -> bytes | None:
    """Keep the other rows byte for byte, whichever delimiter and encoding a spreadsheet has saved them with."""
    lines = io.StringIO(path.read_bytes().decode(errors="surrogateescape"), newline="").readlines()
    if not lines:
        return None
    cells, row_ends = _parse_csv(lines)
    if id_column not in cells:
        raise ValueError(f"{path} has no column {id_column}")
    is_erased = match_erased_rows(pa.table(cells), register, id_column)
    # A file may hold its ids verbatim or escaped against spreadsheet formulas.
    unescaped_cells = {name: unescape_cells(column) for name, column in cells.items()}
    if not all(column.equals(cells[name]) for name, column in unescaped_cells.items()):
        is_erased |= match_erased_rows(pa.table(unescaped_cells), register, id_column)
    if not is_erased.any():
        return None
    kept_lines = lines[: row_ends[0]]
    for start, end in compress(pairwise(row_ends), ~is_erased):
        kept_lines += lines[start:end]
    return "".join(kept_lines).encode(errors="surrogateescape")


def _parse_csv(lines: list[str]) -> tuple[dict[str, pd.Series], list[int]]:
    """Return the cells by column name, and the exclusive end index in `lines` of the header and of each row."""
    delimiter = re.search(r"[,;\t]", lines[0])
    reader = csv.reader(lines, delimiter=delimiter[0] if delimiter else ",")
    rows = []
    row_ends = []
    for row in reader:
        rows.append([cell.encode(errors="replace").decode() for cell in row])
        row_ends.append(reader.line_num)
    header = rows.pop(0)
    cells = {}
    for index, name in enumerate(header):
        column = [row[index] if index < len(row) else "" for row in rows]
        cells[name.strip('\ufeff"')] = pd.Series(column, dtype="str")
    return cells, row_ends
