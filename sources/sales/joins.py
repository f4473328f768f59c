"""Reads a sales file together with the tables that are joined to it. A join neither adds nor drops a row."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pandas as pd
import pyarrow as pa

from tillwise.analysis.ledger.text import convert_to_text, factorize_column, hash_texts, is_blank
from tillwise.config.sources import Transactions
from tillwise.runtime.errors import UserError
from tillwise.runtime.errors.parsing_errors import RepeatedKeyError
from tillwise.schemas.parsing import UNUSED_ROLE_PREFIX, InputFile, SalesSource
from tillwise.sources.cells.ids import clean_ids, validate_ids_not_rounded
from tillwise.sources.formats.input_files import find_inputs, verify_unchanged
from tillwise.sources.formats.row_batch import RowBatch, concatenate_batches, validate_cell_counts
from tillwise.sources.formats.table_readers import mark_last_batch, read_row_batches

# Sentinel row indices of a joined table.
BLANK_KEY = -1  # the sale's key cell is empty
UNMATCHED_KEY = -2  # the joined table has no row for the key
MAX_EXAMPLE_COUNT = 5


@dataclass(frozen=True)
class JoinedTable:
    """A table with one row for each key."""

    key_hashes: pd.Index
    columns: Mapping[str, pa.Array]

    def look_up(self, keys: pa.Array) -> tuple[dict[str, pa.Array], np.ndarray]:
        """Return the table's columns for each of `keys`, and its row index, `BLANK_KEY` or `UNMATCHED_KEY`."""
        distinct_keys, inverse = factorize_column(keys)
        ids = clean_ids(distinct_keys)
        rows = self.key_hashes.get_indexer(hash_texts(ids))
        rows = np.where(rows < 0, UNMATCHED_KEY, rows)
        rows = np.where(is_blank(ids), BLANK_KEY, rows)[inverse]
        indices = pa.array(rows, mask=rows < 0)
        return {role: column.take(indices) for role, column in self.columns.items()}, rows


def find_sales_source(settings: Transactions) -> SalesSource:
    """Find and hash the files of the joined tables."""
    joined_files = {name: find_inputs(join.path, join.sheet) for name, join in settings.join.items()}
    return SalesSource(settings=settings, joined=joined_files)


def read_joined_batches(source: SalesSource, file: InputFile) -> Iterator[RowBatch]:
    """Lazily read the configured columns of a sales file, with those of the joined tables."""
    for batch in read_row_batches(file, source.get_table_mapping(None), source.settings.encoding):
        for name in source.joined:
            columns, rows = load_joined_table(source, name).look_up(batch.columns[f"on {name}"])
            batch.columns |= columns
            batch.joined_rows[name] = rows
        yield batch


def read_sales_batches(source: SalesSource, file: InputFile) -> Iterator[RowBatch]:
    """Read a sales file for the parser. An order's lines may be anywhere, so order-level fields need one batch."""
    batches = read_joined_batches(source, file)
    if source.settings.reads_orders:
        batches = iter(concatenate_batches(batches))
    return mark_last_batch(batches)


def load_joined_table(source: SalesSource, name: str) -> JoinedTable:
    """Load the table that the settings join as `name`."""
    headers = source.settings.get_join_mapping(name) | source.get_table_mapping(name)
    return load_table(source.joined[name], tuple(headers.items()), source.settings.get_encoding(name))


@lru_cache(maxsize=4)
def load_table(
    files: tuple[InputFile, ...], header_items: tuple[tuple[str, str | int], ...], encoding: str | None
) -> JoinedTable:
    """Read a table, and index it by the column with the role `key`. Identical rows count once.

    Raises:
        RepeatedKeyError: Two different rows share a key.
        UserError: The table is empty.
    """
    headers = dict(header_items)
    batch, file_names = _read_whole_table(files, headers, encoding)
    keys = batch.columns.pop("key")
    columns = {
        role: column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
        for role, column in batch.columns.items()
    }
    rows = pd.DataFrame({"key": hash_texts(keys)})[~is_blank(keys)]
    if rows.key.duplicated().any():
        value_codes = {
            role: factorize_column(column.take(rows.index.to_numpy()))[1]
            for role, column in columns.items()
            if not role.startswith(UNUSED_ROLE_PREFIX)
        }
        rows = rows.assign(**value_codes).drop_duplicates()
    conflicts = rows.index[rows.key.duplicated()].to_numpy()
    if len(conflicts):
        raise RepeatedKeyError(
            f'{file_names[conflicts[0]]}: line {batch.line_numbers[conflicts[0]]}, column "{headers["key"]}" '
            "repeats a key "
            f"with other details, as {len(conflicts):,} lines do in all, so a join would multiply sales. "
            "Keep one row for each.",
            keys.take(conflicts[:MAX_EXAMPLE_COUNT]).to_pylist(),
        )
    indices = rows.index.to_numpy()
    return JoinedTable(pd.Index(rows.key), {role: column.take(indices) for role, column in columns.items()})


def _read_whole_table(
    files: tuple[InputFile, ...], headers: Mapping[str, str | int], encoding: str | None
) -> tuple[RowBatch, list[str]]:
    """Return all rows with cleaned keys as one batch, and the name of each row's file."""
    batches = []
    file_names = []
    for file in files:
        with verify_unchanged(file):
            for batch in read_row_batches(file, headers, encoding):
                validate_cell_counts(batch, file.name)
                batch.columns["key"] = clean_ids(convert_to_text(batch.columns["key"]))
                validate_ids_not_rounded(batch.columns["key"], batch.line_numbers, file.name, headers["key"])
                batches.append(batch)
                file_names += [file.name] * len(batch)
    if not file_names:
        raise UserError(f"{files[0].name}: there is a header and nothing under it. Export it again.")
    return concatenate_batches(batches)[0], file_names
