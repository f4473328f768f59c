"""Reads a Delta Lake table through its transaction log, since its directory also holds superseded files."""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
lazy import deltalake

from tillwise.config.locations import Location
from tillwise.runtime.errors import UserError
from tillwise.runtime.errors.connection_errors import MissingExtraError, UnreachableError, describe_cause
from tillwise.schemas.parsing import InputFile

LOG_DIRECTORY = "_delta_log"

type BatchReader = Callable[[int, list[str]], Iterable[pa.RecordBatch]]
"""Takes the number of rows in a batch, and the names of the columns."""


def inspect_delta_table(location: Location, *, as_whole: bool) -> list[str] | InputFile:
    """Return the current data files, relative to the table, if they can be read as plain Parquet.

    Then only a new file is fetched and parsed. Otherwise, or with `as_whole`, the current version is one input.
    """
    with _open_table(location) as table:
        actions = pa.table(table.get_add_actions(flatten=True))
        names = [unquote(path) for path in actions["path"].to_pylist()]
        if not as_whole and _has_self_contained_files(table, actions, names):
            return sorted(names)
        version = str(table.version())
        digest = hashlib.sha256(f"{table.metadata().id} {version}".encode()).hexdigest()
        size = sum(actions["size_bytes"].to_pylist())
        return InputFile(name=location.name, path=location, size=size, digest=digest, kind="delta", part=version)


@contextmanager
def open_delta_table(file: InputFile) -> Iterator[tuple[pa.Schema, BatchReader]]:
    """Yield the schema of the version that `file` names, and the function that reads its batches."""
    with _open_table(file.path, int(str(file.part))) as table:
        schema = pa.schema(table.schema().to_arrow())

        def read_batches(row_count: int, column_names: list[str]) -> pa.RecordBatchReader:
            # A single partition keeps the order of the rows.
            options = {"datafusion.execution.batch_size": row_count, "datafusion.execution.target_partitions": 1}
            reader = pa.RecordBatchReader.from_stream(table.scan(column_names, session_config=options))
            return reader.cast(pa.schema(schema.field(name) for name in column_names))

        yield schema, read_batches


def _has_self_contained_files(table: Any, actions: pa.Table, names: list[str]) -> bool:
    """Return whether every row and column of the table is in its data files and their directories' names."""
    metadata = table.metadata()
    if metadata.configuration.get("delta.columnMapping.mode", "none") != "none":
        return False
    for column_name, column in zip(actions.column_names, actions.columns, strict=True):
        if column_name.startswith("deletion_vector") and column.null_count < len(column):
            return False
        if column_name.startswith("null_count.") and 0 < column.null_count < len(column):  # the column was added later
            return False
    has_directories = all(f"{key}=" in unquote(name) for key in metadata.partition_columns for name in names)
    return has_directories and bool(names) and not any("://" in name for name in names)


@contextmanager
def _open_table(location: Location, version: int | None = None) -> Iterator[Any]:
    if find_spec("deltalake") is None:
        raise MissingExtraError(f"The Delta table {location}", "delta")
    allows_http = os.environ.get("AWS_ENDPOINT_URL", "").startswith("http://")
    options = {"allow_http": "true"} if allows_http and not isinstance(location, Path) else None
    try:
        yield deltalake.DeltaTable(str(location), version, options)
    except OSError as error:
        raise UnreachableError(str(location), error) from None
    except (deltalake.exceptions.DeltaError, pa.ArrowException) as error:
        raise UserError(f"{location}: the Delta Lake table cannot be read: {describe_cause(error)}.") from None
