"""Stores the artifacts that tasks pass to each other, addressed by content.

A file is named by its SHA-256 and appears by a rename. So it is complete or absent, concurrent writers agree, and
corruption shows as a hash that differs from the name. A process verifies each file once, and again if it changes.
"""

import hashlib
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from tillwise.schemas.partitions import CardActivity, Code, StoredLine, StoredVisit
from tillwise.schemas.references import Ref
from tillwise.schemas.sales import Sale
from tillwise.sources.formats.remote_files import use_directories
from tillwise.storage.atomic import replace_path
from tillwise.storage.erasure.register import ErasureRegister, read_register
from tillwise.storage.erasure.table_filters import ERASURE_FILTERS
from tillwise.storage.layout import (
    DOWNLOADS_DIRECTORY,
    FILES_DIRECTORY,
    RECORDS_DIRECTORY,
    REMOTE_RECORDS_DIRECTORY,
    TEMPORARY_DIRECTORY,
)
from tillwise.storage.schema_validation import validate_table

type Frame = pd.DataFrame | pa.Table

# These large tables are never published. LZ4 on byte-stream-split integers is faster for them, while the others use
# Snappy, which every Parquet reader supports.
LARGE_SCHEMAS = (Sale, StoredLine, StoredVisit, CardActivity, Code)
WRITE_BATCH_ROWS = 65_536
MAX_SORTED_ROW_GROUPS = 64
MIN_SORTED_ROW_GROUP_ROWS = 16_384

_cache_directory: ContextVar[Path] = ContextVar("cache_directory")
_verified_files: dict[Path, tuple[int, int]] = {}  # the size and modification time at which each matched its name


@contextmanager
def open_store(cache_directory: Path) -> Iterator[None]:
    """Make `cache_directory` the current context's store for the block."""
    for name in (FILES_DIRECTORY, RECORDS_DIRECTORY, TEMPORARY_DIRECTORY, DOWNLOADS_DIRECTORY):
        (cache_directory / name).mkdir(parents=True, exist_ok=True)
    token = _cache_directory.set(cache_directory)
    try:
        with use_directories(cache_directory / REMOTE_RECORDS_DIRECTORY, cache_directory / DOWNLOADS_DIRECTORY):
            yield
    finally:
        _cache_directory.reset(token)


def get_cache_directory() -> Path:
    """Return the open store's directory."""
    return _cache_directory.get()


def read_store_register() -> ErasureRegister:
    """Return the ids that have been erased from the open store's output directory, and must stay out of it."""
    return read_register(get_cache_directory().parent)


def get_path(ref: Ref) -> Path:
    """Return a stored file's path.

    Raises:
        OSError: The file is damaged. It is deleted, so that the next run recomputes it.
    """
    path = _get_file_path(ref.sha256)
    if not is_intact(ref) and path.is_file():
        path.unlink(missing_ok=True)
        raise OSError(f"A file in {path.parent} was damaged. Run again to recompute it.")
    return path


def is_intact(ref: Ref) -> bool:
    """Return whether the file exists and matches its hash."""
    path = _get_file_path(ref.sha256)
    try:
        signature = _get_signature(path)
        if _verified_files.get(path) == signature:
            return True
        if hash_file(path) != ref.sha256:
            return False
    except FileNotFoundError:
        return False
    _verified_files[path] = signature
    return True


def hash_file(path: Path) -> str:
    """Return a file's SHA-256, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_table[S](frame: Frame, schema: type[S], *, sorted_by: str | None = None) -> Ref[S]:
    """Validate a table and store it as Parquet, without the data of erased customers.

    Args:
        frame: The table.
        schema: Its pandera model.
        sorted_by: The column by which it is sorted, if it will be read with `read_range`.
    """
    with open_table_writer(schema) as writer:
        writer.append(frame, sorted_by)
        return writer.finish()


def write_file(fill: Callable[[Path], object]) -> Ref[bytes]:
    """Store a file that is not a table, such as a page. `fill` writes it to the path that it receives."""
    with _create_temporary_file() as path:
        fill(path)
        return _commit_file(path)


def read_frame(ref: Ref, columns: Sequence[str] | None = None) -> pd.DataFrame:
    """Read a stored table as a frame. Those of `columns` that it lacks are ignored."""
    return read_arrow(ref, columns).to_pandas(split_blocks=True)


def read_arrow(ref: Ref, columns: Sequence[str] | None = None) -> pa.Table:
    """Read a stored table as an Arrow table."""
    with pq.ParquetFile(get_path(ref)) as file:
        return file.read(columns)


def read_batches(ref: Ref, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
    """Read a stored table, one row group at a time."""
    with pq.ParquetFile(get_path(ref)) as file:
        for index in range(file.num_row_groups):
            yield file.read_row_group(index, columns)


def read_range(ref: Ref, key: str, low: int, high: int, columns: Sequence[str] | None = None) -> pa.Table:
    """Read the rows with `low` ≤ `key` < `high` of a table that was written sorted by `key`, without that column."""
    with pq.ParquetFile(get_path(ref)) as file:
        key_index = file.schema_arrow.get_field_index(key)
        row_groups = []
        for index in range(file.num_row_groups):
            statistics = file.metadata.row_group(index).column(key_index).statistics
            if statistics and statistics.min < high and statistics.max >= low:
                row_groups.append(index)
        read_columns = [key, *columns] if columns else columns
        table = file.read_row_groups(row_groups, read_columns, use_threads=False)
    start, end = table[key].to_numpy().searchsorted([low, high])
    return table.slice(start, end - start).drop_columns(key)


def read_parts(refs: Iterable[Ref], columns: Sequence[str] | None = None) -> pd.DataFrame:
    """Read several stored tables as one frame."""
    return pa.concat_tables(read_arrow(ref, columns) for ref in refs).to_pandas(split_blocks=True)


class TableWriter[S]:
    """Stores a table batch by batch. It needs at least one batch, which may be empty."""

    def __init__(self, path: Path, schema: type[S]) -> None:
        self._path = path
        self._schema: Any = schema
        self._writer: pq.ParquetWriter | None = None

    def append(self, frame: Frame, sorted_by: str | None = None, *, single_row_group: bool = False) -> None:
        """Validate and write a batch.

        Args:
            frame: The batch.
            sorted_by: The column by which it is sorted, if it will be read with `read_range`.
            single_row_group: Write it as one row group, so that `read_batches` yields it undivided.
        """
        table = validate_table(frame, self._schema)
        if self._schema in ERASURE_FILTERS:
            register = read_store_register()
            if register:
                table = ERASURE_FILTERS[self._schema](table, register)
        if self._writer is None:
            self._writer = self._open_writer(table.schema, sorted_by)
        row_group_size = None
        if single_row_group:
            row_group_size = len(table) + 1
        elif sorted_by:
            row_group_size = max(MIN_SORTED_ROW_GROUP_ROWS, len(table) // MAX_SORTED_ROW_GROUPS + 1)
        self._writer.write_table(table, row_group_size)

    def finish(self) -> Ref[S]:
        """Close the file, add it to the store, and return its reference."""
        self.close()
        return _commit_file(self._path, self._schema.__name__)

    def close(self) -> None:
        if self._writer is not None:
            self._writer.close()

    def _open_writer(self, arrow_schema: pa.Schema, sorted_by: str | None) -> pq.ParquetWriter:
        is_large = self._schema in LARGE_SCHEMAS
        integer_columns = [field.name for field in arrow_schema if pa.types.is_integer(field.type)]
        return pq.ParquetWriter(
            self._path,
            arrow_schema,
            use_dictionary=[field.name for field in arrow_schema if pa.types.is_dictionary(field.type)],
            write_statistics=[sorted_by] if sorted_by else False,
            use_byte_stream_split=integer_columns if is_large else [],
            compression="lz4" if is_large else "snappy",
            write_batch_size=WRITE_BATCH_ROWS,
        )


@contextmanager
def open_table_writer[S](schema: type[S]) -> Iterator[TableWriter[S]]:
    """Yield a writer whose file is discarded unless its `finish` is called."""
    with _create_temporary_file() as path:
        writer = TableWriter(path, schema)
        try:
            yield writer
        finally:
            writer.close()


@contextmanager
def _create_temporary_file() -> Iterator[Path]:
    """Yield a temporary path on the store's file system. A file that is still there afterwards is deleted."""
    path = get_cache_directory() / TEMPORARY_DIRECTORY / uuid.uuid4().hex
    try:
        yield path
    finally:
        path.unlink(missing_ok=True)


def _commit_file(temporary_path: Path, schema_name: str | None = None) -> Ref:
    """Move a file into the store. Its name depends on its content, so `write_atomically` cannot be used."""
    ref: Ref = Ref(hash_file(temporary_path), schema_name)
    if not is_intact(ref):  # an identical file is kept, since Windows cannot replace it while another task reads it
        path = _get_file_path(ref.sha256)
        signature = _get_signature(temporary_path)
        replace_path(temporary_path, path)
        _verified_files[path] = signature
    return ref


def _get_file_path(sha256: str) -> Path:
    return get_cache_directory() / FILES_DIRECTORY / sha256


def _get_signature(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns
