"""Finds, hashes and opens input files."""

import bz2
import gzip
import hashlib
import lzma
import re
import time
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from os.path import commonpath
from pathlib import Path, PurePath, PurePosixPath
from typing import Any
from urllib.parse import unquote

from tillwise.config.locations import Location, RemoteUrl
from tillwise.runtime.errors import TransientError, UserError
from tillwise.schemas.parsing import FileDescription, FileKind, InputFile
from tillwise.sources.formats import limits
from tillwise.sources.formats.input_listing import TEXT_SUFFIXES, Entry, expand_location, is_table_name
from tillwise.sources.formats.remote_files import (
    RemoteObject,
    build_changed_file_error,
    download_object,
    get_download_lock,
    get_local_path,
    read_record,
    write_record,
)

KINDS_BY_SIGNATURE: dict[bytes, FileKind] = {
    b"\x1f\x8b": "gzip",
    **{b"BZh%d1AY&SY" % level: "bzip2" for level in range(1, 10)},
    b"\xfd7zXZ": "xz",
    b"PK\x03\x04": "zip",
    b"\xd0\xcf\x11\xe0": "workbook",
    b"PAR1": "parquet",
}
SIGNATURE_BYTES = max(map(len, KINDS_BY_SIGNATURE))
OPENERS_BY_KIND: dict[FileKind, Any] = {"gzip": gzip.open, "bzip2": bz2.open, "xz": lzma.open}
DECOMPRESSION_ERRORS = (EOFError, zlib.error, gzip.BadGzipFile, lzma.LZMAError, zipfile.BadZipFile)
ZIP_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)
ZIP_ENCRYPTED_FLAG = 1
WORKBOOK_MEMBERS = {"[Content_Types].xml", "content.xml"}  # of Office Open XML and of OpenDocument
CONCURRENT_DOWNLOAD_COUNT = 8
HIVE_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
TIMESTAMP_RESOLUTION_SECONDS = 2  # of the coarsest file system

digest_cache: dict[str, tuple[list[int], str]] = {}  # absolute path -> (stat signature, SHA-256)


def find_inputs(
    path: Location | Sequence[Location], sheets: tuple[str, ...] | None = None, *, whole_delta_tables: bool = False
) -> tuple[InputFile, ...]:
    """Find and hash every table that `path` names, sorted by path. Remote ones follow the local ones.

    Args:
        path: A file, a directory, a glob or a Delta table, as a path or a URL, or several of them.
        sheets: The sheets to read from each workbook. None leaves the choice to the reader.
        whole_delta_tables: Make each Delta table one input, even if its data files could be read one by one.
    """
    locations = [path] if isinstance(path, Path | RemoteUrl) else path
    paths = [location.absolute() for location in locations if isinstance(location, Path)]
    urls = [location for location in locations if isinstance(location, RemoteUrl)]
    return (*_list_inputs(paths, sheets, whole_delta_tables), *_list_inputs(urls, sheets, whole_delta_tables))


def compute_file_digest(path: Path) -> str:
    """Return the file's SHA-256, from the cache if its metadata is unchanged.

    A file that changed within the timestamp resolution could change again unnoticed, so it is always hashed.
    """
    stat = path.stat()
    is_cacheable = time.time() - max(stat.st_mtime, stat.st_ctime) > TIMESTAMP_RESOLUTION_SECONDS
    signature = [stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns]
    if is_cacheable and str(path) in digest_cache:
        cached_signature, cached_digest = digest_cache[str(path)]
        if list(cached_signature) == signature:
            return cached_digest
    with path.open("rb") as stream:
        digest = hashlib.file_digest(stream, "sha256").hexdigest()
    if is_cacheable:
        digest_cache[str(path)] = (signature, digest)
    return digest


@contextmanager
def verify_unchanged(*files: InputFile) -> Iterator[None]:
    """Raise `TransientError` after the block if a file no longer matches its digest, even in place of a `UserError`."""
    try:
        yield
    except UserError:
        _verify_digests(files)
        raise
    _verify_digests(files)


@contextmanager
def open_bytes(file: InputFile) -> Iterator[Any]:
    """Open a text file as a buffered binary stream, which decompresses as it is read."""
    path = get_local_path(file)
    try:
        if file.kind == "zip":
            with zipfile.ZipFile(path) as archive, archive.open(str(file.part)) as stream:
                yield stream
        else:
            with OPENERS_BY_KIND.get(file.kind, open)(path, "rb") as stream:
                yield stream
    except (*DECOMPRESSION_ERRORS, OSError) as error:
        raise build_truncation_error(file.name) from error


def get_partition_columns(file: InputFile) -> dict[str, str]:
    """Return the values of Hive-style `key=value` directories. `year`, `month` and `day` also give a `date`."""
    columns = {}
    for directory_name in PurePath(file.path).parent.parts:
        if "=" in directory_name:
            key, _, value = unquote(directory_name).partition("=")
            columns[key] = "" if value == HIVE_NULL_PARTITION else value
    if columns.keys() >= {"year", "month", "day"}:
        return {"date": "{year}-{month}-{day}".format(**columns)} | columns
    return columns


def build_truncation_error(file_name: str, line: int | None = None) -> TransientError:
    """Return the error for a file that may still be in transfer. `line` is its incomplete last line, if known."""
    advice = "If it is not still being copied, export it again."
    if not line:
        return TransientError(f"{file_name}: the file is cut short or damaged. {advice}")
    return TransientError(
        f"{file_name}: the file is cut short in line {line}. {advice} If it is whole, add a line break at its end."
    )


def validate_unpacked_size(
    file_name: str, size: int, compressed_size: int, limit: int = limits.MAX_ARCHIVE_BYTES
) -> None:
    """Raise `UserError` if the decompressed `size` exceeds `limit` or the compression ratio. Sizes are in bytes."""
    ratio_limit = max(limits.COMPRESSION_CHECK_MIN_BYTES, limits.MAX_COMPRESSION_RATIO * compressed_size)
    if size > min(limit, ratio_limit):
        raise UserError(
            f"{file_name}: it unpacks to more than the limit, which is {limit // 10**9} GB and "
            f"{limits.MAX_COMPRESSION_RATIO} times its own size. If it really holds sales, save them as plain CSV."
        )


def _verify_digests(files: Sequence[InputFile]) -> None:
    for file in files:
        if isinstance(file.path, RemoteUrl) or file.kind == "delta":  # a download or a table's version cannot change
            continue
        if not file.path.is_file() or compute_file_digest(file.path) != file.digest:
            raise build_changed_file_error(file.name)


def _list_inputs(
    locations: Sequence[Location], sheets: tuple[str, ...] | None, whole_delta_tables: bool
) -> list[InputFile]:
    """List the tables at `locations`, which are all paths or all URLs, named relative to their common directory."""
    if not locations:
        return []
    entries_by_path: dict[PurePath, Entry] = {}
    directories = []
    for location in locations:
        entries, is_directory = expand_location(location, whole_delta_tables=whole_delta_tables)
        entries_by_path |= {PurePath(_get_location(entry)): entry for entry in entries}
        directories.append(PurePath(location) if is_directory else PurePath(location).parent)
    for path in (*directories, *entries_by_path):
        if re.search(r"[\ud800-\udfff]", str(path)):
            raise UserError(
                f"{str(path)!a}: the name is not in this locale's encoding. Set PYTHONUTF8=1, or rename it."
            )
    root = commonpath([*directories, *(path.parent for path in entries_by_path)])

    def list_tables(path: PurePath) -> list[InputFile]:
        return _list_tables(entries_by_path[path], path.relative_to(root).as_posix(), sheets)

    paths = sorted(entries_by_path)
    if isinstance(locations[0], Path):
        return [table for path in paths for table in list_tables(path)]
    with ThreadPoolExecutor(CONCURRENT_DOWNLOAD_COUNT) as pool:
        futures = [pool.submit(copy_context().run, list_tables, path) for path in paths]
        try:
            return [table for future in futures for table in future.result()]
        finally:
            pool.shutdown(cancel_futures=True)


def _get_location(entry: Entry) -> Location:
    if isinstance(entry, RemoteObject):
        return entry.url
    return entry.path if isinstance(entry, InputFile) else entry


def _list_tables(entry: Entry, file_name: str, sheets: tuple[str, ...] | None) -> list[InputFile]:
    if isinstance(entry, InputFile):
        return [entry]
    description = _describe_file(entry, file_name) if isinstance(entry, Path) else _describe_object(entry, file_name)
    parts = (sheets or ()) if description.kind == "workbook" else description.members
    fields = description.model_dump(exclude={"members"})
    tables = []
    for part in parts or [None]:
        table_name = f"{file_name} ({part})" if len(parts) > 1 else file_name
        tables.append(InputFile(name=table_name, path=_get_location(entry), part=part, **fields))
    return tables


def _describe_object(remote_object: RemoteObject, file_name: str) -> FileDescription:
    with get_download_lock(remote_object.url):
        description = read_record(remote_object)
        if description is None:
            local_path = download_object(remote_object.url, remote_object.size)
            description = _describe_file(local_path, file_name, digest=local_path.name)
            write_record(remote_object, description)
    return description


def _describe_file(path: Path, file_name: str, digest: str | None = None) -> FileDescription:
    try:
        with path.open("rb") as stream:
            prefix = stream.read(SIGNATURE_BYTES)
        digest = digest or compute_file_digest(path)
    except OSError as error:
        raise UserError(f"{path}: the file cannot be read ({error.strerror}).") from None
    kind = _detect_kind(prefix)
    members: tuple[str, ...] = ()
    if kind == "zip":
        kind, members = _inspect_zip(path, file_name)
    return FileDescription(size=path.stat().st_size, digest=digest, kind=kind, members=members)


def _detect_kind(prefix: bytes) -> FileKind:
    for signature, kind in KINDS_BY_SIGNATURE.items():
        if prefix.startswith(signature):
            return kind
    return "text"


def _inspect_zip(path: Path, file_name: str) -> tuple[FileKind, tuple[str, ...]]:
    """Return whether a zip file is a workbook or an archive, and an archive's tables."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
    except zipfile.BadZipFile:
        raise build_truncation_error(file_name) from None
    names = sorted(member.filename for member in members)
    size = sum(member.file_size for member in members)
    if WORKBOOK_MEMBERS.intersection(names):
        validate_unpacked_size(file_name, size, path.stat().st_size, limits.MAX_WORKBOOK_BYTES)
        return "workbook", ()
    validate_unpacked_size(file_name, size, path.stat().st_size)
    tables = tuple(name for name in names if is_table_name(PurePosixPath(name)))
    is_text = all(name.lower().endswith(TEXT_SUFFIXES) for name in tables)
    is_encrypted = any(member.flag_bits & ZIP_ENCRYPTED_FLAG for member in members)
    is_supported = all(member.compress_type in ZIP_METHODS for member in members)
    if not tables or not is_text or is_encrypted or not is_supported:
        raise UserError(
            f"{file_name}: only a zip of CSV files, without a password, can be read as it is. Unpack it first."
        )
    return "zip", tables
