"""Lists the objects at a URL, and downloads one only when it is new, has changed or must be read again.

A raw export holds erased customers and columns that Tillwise never uses, so no copy outlives the command. What persists
is each object's version and SHA-256, which key its parsed tables in the cache.
"""

import hashlib
import threading
import uuid
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pydantic import ValidationError

from tillwise.config.locations import RemoteUrl
from tillwise.runtime.errors import TransientError
from tillwise.schemas.parsing import FileDescription, InputFile, RemoteFileRecord
from tillwise.sources.connections.file_systems import call_file_system

# fsspec does not standardise these keys. The first that a listing has identifies the content.
VERSION_KEYS = ("ETag", "etag", "generation", "mtime", "last_modified", "LastModified", "modify")


@dataclass(frozen=True)
class RemoteObject:
    """One entry of a listing. `version` is None if the server gives no way to tell whether it has changed."""

    url: RemoteUrl
    size: int | None
    version: str | None


@dataclass(frozen=True)
class _Directories:
    records: Path
    downloads: Path


_directories: ContextVar[_Directories | None] = ContextVar("remote_file_directories", default=None)
_download_locks: dict[str, threading.Lock] = defaultdict(threading.Lock)  # by URL


@contextmanager
def use_directories(records_directory: Path, downloads_directory: Path) -> Iterator[None]:
    """Keep the objects' records and copies there during the block. Otherwise both last until the process ends."""
    token = _directories.set(_Directories(records_directory, downloads_directory))
    try:
        yield
    finally:
        _directories.reset(token)


def list_objects(url: RemoteUrl) -> tuple[list[RemoteObject], bool]:
    """Return the objects that a file, directory or glob names, and whether it is a directory."""

    def list_entries(file_system: Any, path: str) -> tuple[list[RemoteObject], bool]:
        file_system.invalidate_cache()
        entries, is_directory = _find_entries(file_system, path)
        objects = [_describe_entry(_build_entry_url(url, name), entry) for name, entry in sorted(entries.items())]
        return objects, is_directory

    try:
        return call_file_system(url, list_entries)
    except FileNotFoundError:
        return [], False


def read_record(remote_object: RemoteObject) -> FileDescription | None:
    """Return the description of the object's current version, if it has been downloaded before."""
    with suppress(FileNotFoundError, ValidationError):
        record = RemoteFileRecord.model_validate_json(_get_record_path(remote_object.url).read_bytes())
        if record.version == remote_object.version and remote_object.version is not None:
            return record.description
    return None


def write_record(remote_object: RemoteObject, description: FileDescription) -> None:
    """Store the description. A record that is cut short is invalid, and only causes another download."""
    path = _get_record_path(remote_object.url)
    path.parent.mkdir(exist_ok=True)
    path.write_text(RemoteFileRecord(version=remote_object.version, description=description).model_dump_json())


def get_download_lock(url: RemoteUrl) -> threading.Lock:
    """Return the lock that keeps two threads from downloading the same object."""
    return _download_locks[url]


def download_object(url: RemoteUrl, expected_size: int | None) -> Path:
    """Download an object, and return the copy, which is named by its SHA-256.

    Raises:
        TransientError: The object has changed or disappeared since it was listed.
    """
    temporary_path = _get_directories().downloads / uuid.uuid4().hex
    try:
        call_file_system(url, lambda file_system, path: file_system.get_file(path, str(temporary_path)))
        if expected_size not in (None, temporary_path.stat().st_size):
            raise build_changed_file_error(url)
        with temporary_path.open("rb") as stream:
            digest = hashlib.file_digest(stream, "sha256").hexdigest()
        return temporary_path.replace(temporary_path.with_name(digest))
    except FileNotFoundError:
        raise build_changed_file_error(url) from None
    finally:
        temporary_path.unlink(missing_ok=True)


def get_local_path(file: InputFile) -> Path:
    """Return the path from which to read `file`. A remote one is downloaded first, unless it already is."""
    if isinstance(file.path, Path):
        return file.path
    local_path = _get_directories().downloads / file.digest
    with get_download_lock(file.path):
        if not local_path.exists() and download_object(file.path, file.size) != local_path:
            _get_record_path(file.path).unlink(missing_ok=True)
            raise build_changed_file_error(file.name)
    return local_path


def build_changed_file_error(file_name: str) -> TransientError:
    return TransientError(f"{file_name}: the file changed while it was read. Run again once it is complete.")


def _find_entries(file_system: Any, path: str) -> tuple[dict[str, dict[str, Any]], bool]:
    try:
        entry = file_system.info(path)
    except FileNotFoundError:
        matches = file_system.glob(path, detail=True)
        return {name: match for name, match in matches.items() if match["type"] == "file"}, False
    if entry["type"] == "file":
        return {path: entry}, False
    return file_system.find(path, detail=True), True


def _build_entry_url(url: RemoteUrl, path: str) -> RemoteUrl:
    """Return the URL of a `path` from the listing of `url`. An object store's path starts with the bucket alone.

    >>> _build_entry_url(RemoteUrl("abfss://shop@account.dfs.core.windows.net/sales/"), "shop/sales/a.csv")
    'abfss://shop@account.dfs.core.windows.net/sales/a.csv'
    >>> _build_entry_url(RemoteUrl("sftp://shop@host/sales/"), "/sales/a.csv")
    'sftp://shop@host/sales/a.csv'
    """
    if "://" in path:  # HTTP's paths are URLs
        return RemoteUrl(path)
    authority = url.partition("://")[2].partition("/")[0]
    if path.startswith("/"):
        return RemoteUrl(f"{url.scheme}://{authority}{path}")
    bucket, separator, key = path.partition("/")
    if authority.startswith(f"{bucket}@"):  # Azure's account
        return RemoteUrl(f"{url.scheme}://{authority}{separator}{key}")
    return RemoteUrl(f"{url.scheme}://{path}")


def _describe_entry(url: RemoteUrl, entry: dict[str, Any]) -> RemoteObject:
    size = entry.get("size")
    versions = (f"{size} {entry[key]}" for key in VERSION_KEYS if entry.get(key))
    return RemoteObject(url, size, next(versions, None))


def _get_record_path(url: RemoteUrl) -> Path:
    return _get_directories().records / f"{hashlib.sha256(url.encode()).hexdigest()}.json"


def _get_directories() -> _Directories:
    directories = _directories.get()
    if directories is not None:
        return directories
    path = Path(_create_process_directory().name)
    return _Directories(path, path)


@cache
def _create_process_directory() -> TemporaryDirectory[str]:
    """Create a private directory, which is deleted when the process ends."""
    return TemporaryDirectory(prefix="tillwise-")
