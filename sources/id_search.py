"""Lists the customer ids in the user's input files, so that an erasure can report the files that still contain one."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from tillwise.analysis.ledger.text import factorize_column, is_blank
from tillwise.config.locations import Location
from tillwise.config.settings import Settings
from tillwise.config.sources import Customers, Join, Transactions
from tillwise.runtime.errors import TransientError, UserError
from tillwise.schemas.parsing import InputFile
from tillwise.sources.cells.consent_answers import map_consent_fields
from tillwise.sources.cells.ids import clean_ids
from tillwise.sources.formats.header_row import ColumnMapping
from tillwise.sources.formats.input_files import find_inputs
from tillwise.sources.formats.table_readers import read_row_batches, read_rows
from tillwise.sources.opt_outs import ID_SEPARATOR_PATTERN, MIN_ID_LENGTH

type IdsByLocation = dict[Path | str, pa.Array | None]
"""The ids in each file, or None if it could not be searched. A location that is not a file is a string."""


class SearchTarget(NamedTuple):
    """A configured path, and the function that reads the ids of each table there."""

    path: Location | tuple[Location, ...]
    sheets: tuple[str, ...] | None
    read_ids: Callable[[InputFile], Iterable[pa.Array]]


def list_ids_in_inputs(settings_file: Path, settings: Settings, skipped: Collection[Path | str] = ()) -> IdsByLocation:
    """Return the ids in the settings file, and in each file that it names other than those in `skipped`."""
    configured_ids = pa.array([*settings.exclude.cards, *settings.health.real_customers], pa.string())
    ids_by_location: IdsByLocation = {settings_file: _merge_ids([configured_ids])}
    if settings.transactions.path is None:
        ids_by_location["the database"] = None
    for target in _list_targets(settings):
        ids_by_location |= _search_target(target, skipped)
    return ids_by_location


def list_ids_in_file(path: Path) -> pa.Array | None:
    """Return every possible id in a file of any layout, or None if it is neither a table nor text."""
    target = SearchTarget(path, None, partial(_read_all_cells, encoding=None))
    return _search_target(target, skipped=()).get(path)


def _list_targets(settings: Settings) -> Iterator[SearchTarget]:
    source = settings.transactions
    tables: list[tuple[Transactions | Join | Customers, ColumnMapping]] = [(source, source.get_table_mapping(None))]
    tables += [(join, source.get_table_mapping(name)) for name, join in source.join.items()]
    if settings.customers:
        tables.append((settings.customers, settings.customers.columns.headers_by_role))
    for table, headers in tables:
        if table.path and "customer" in headers:
            read_ids = partial(_read_id_column, headers=headers, encoding=table.encoding or source.encoding)
            yield SearchTarget(table.path, table.sheet, read_ids)

    audience_path = settings.audience.cards if settings.audience else None
    for path in (settings.exclude.do_not_contact, audience_path):
        if path:
            yield SearchTarget(path, None, partial(_read_all_cells, encoding=settings.exclude.encoding))


def _search_target(target: SearchTarget, skipped: Collection[Path | str]) -> IdsByLocation:
    try:
        files = find_inputs(target.path, target.sheets)
    except UserError, TransientError:
        return {str(target.path): None}
    tables_by_path: dict[Location, list[InputFile]] = {}
    for file in files:
        if file.path not in skipped:
            tables_by_path.setdefault(file.path, []).append(file)
    ids_by_location: IdsByLocation = {}
    for path, tables in tables_by_path.items():
        try:
            ids_by_location[path] = _merge_ids(ids for table in tables for ids in target.read_ids(table))
        except UserError, TransientError:
            ids_by_location[path] = None
    return ids_by_location


def _read_id_column(file: InputFile, headers: ColumnMapping, encoding: str | None) -> Iterator[pa.Array]:
    # The other columns help to find the header row. Consent columns are omitted, because a file may lack them.
    optional_roles = map_consent_fields(headers)
    required_headers = {role: header for role, header in headers.items() if role not in optional_roles}
    for batch in read_row_batches(file, required_headers, encoding):
        for role in batch.columns.keys() & {"customer", "customer_fallback"}:
            ids, _ = factorize_column(batch.columns[role])
            yield ids


def _read_all_cells(file: InputFile, encoding: str | None) -> Iterator[pa.Array]:
    cells = {cell for rows in read_rows(file, encoding).values() for row in rows for cell in row}
    tokens = {token for cell in cells for token in re.split(ID_SEPARATOR_PATTERN, cell) if len(token) >= MIN_ID_LENGTH}
    yield pa.array(sorted(cells | tokens), pa.string())


def _merge_ids(arrays: Iterable[pa.Array]) -> pa.Array:
    ids = clean_ids(pa.concat_arrays([pa.array([], pa.string()), *arrays]).unique())
    return ids.filter(~is_blank(ids))
