"""Computes cache keys, and serialises the results that a later run may reuse.

A key is the hash of a function's name, its arguments (settings and content hashes), and the code and library versions.
A result is valid only while every file that it references is intact. Prefect caches the tasks' results by these
rules. The ledger's steps use the decorator in this module, because `check` and `measure` run them without a server.
"""

import hashlib
import os
import re
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, wraps
from importlib.metadata import version
from pathlib import Path
from typing import Any, get_type_hints

from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic_core import to_json

from tillwise.schemas.references import Ref
from tillwise.storage import store
from tillwise.storage.atomic import write_atomically
from tillwise.storage.layout import RECORDS_DIRECTORY, TEMPORARY_DIRECTORY

LIBRARIES = (
    "holidays",
    "jinja2",
    "llvmlite",
    "numba",
    "numpy",
    "pandas",
    "pandera",
    "plotly",
    "pyarrow",
    "pydantic",
    "ortools",
    "python-calamine",
    "scikit-learn",
    "scipy",
)
CODE_PACKAGES = ("analysis", "config", "report", "runtime", "schemas", "services", "sources", "storage", "tasks")
# Matches a serialised `Ref`, also with the escaped quotes that it has inside one of Prefect's result records.
FILE_HASH_PATTERN = re.compile(rb'"sha256\\?":\\?"([0-9a-f]{64})')

_ANY_VALUE: TypeAdapter[Any] = TypeAdapter(Any)
_record_locks: dict[Path, threading.Lock] = {}


class DamagedResultError(Exception):
    """A stored result has been altered, or a file that it references is missing or damaged."""


@cache
def compute_code_digest() -> str:
    """Hash the source files of `CODE_PACKAGES`, with the versions of Python and of the numerical libraries."""
    digest = hashlib.sha256(repr([sys.version, *map(version, LIBRARIES)]).encode())
    for package in CODE_PACKAGES:
        for path in sorted((Path(__file__).parent.parent / package).rglob("*.*")):
            if "__pycache__" not in path.parts and path.is_file():
                digest.update(path.read_bytes())
    return digest.hexdigest()


def compute_cache_key(function: Callable[..., Any], arguments: Any) -> str:
    """Return the cache key of a call. Its record, if there is one, is marked as used now, which defers its eviction."""
    call = [function.__module__, function.__name__, arguments, compute_code_digest()]
    key = hashlib.sha256(_dump_json(call)).hexdigest()
    with suppress(FileNotFoundError):
        os.utime(get_records_directory() / key)
    return key


def get_records_directory() -> Path:
    """Return the open store's directory of cached results."""
    return store.get_cache_directory() / RECORDS_DIRECTORY


def encode_result(result: Any) -> bytes:
    """Serialise a result as a line with its checksum, followed by its JSON."""
    payload = _dump_json(result)
    return _compute_checksum(payload) + b"\n" + payload


def decode_result[R](record: bytes, function: Callable[..., R]) -> R:
    """Deserialise a result as the return type of `function`.

    Raises:
        DamagedResultError: The checksum does not match, or a referenced file is not intact.
    """
    checksum, _, payload = record.partition(b"\n")
    if checksum != _compute_checksum(payload):
        raise DamagedResultError
    if not all(store.is_intact(Ref(file_hash)) for file_hash in list_referenced_files(payload)):
        raise DamagedResultError
    return _get_result_adapter(function).validate_json(payload)


def list_referenced_files(record: bytes) -> set[str]:
    """Return the hashes of the stored files that a record references."""
    return {file_hash.decode() for file_hash in FILE_HASH_PATTERN.findall(record)}


def iterate_results[R: BaseModel](cache_directory: Path, result_type: type[R]) -> Iterator[R]:
    """Yield the memoised results that validate as `result_type`, most recently used first.

    The files that they reference are not verified.
    """
    paths = (cache_directory / RECORDS_DIRECTORY).glob("*")
    for path in sorted(paths, key=lambda path: path.stat().st_mtime_ns, reverse=True):
        _checksum, _, payload = path.read_bytes().partition(b"\n")
        try:
            result = result_type.model_validate_json(payload)
        except ValidationError:
            continue
        yield result


def memoize[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Cache a function's results in the open store. Threads that make the same call compute it once."""

    @wraps(function)
    def call_with_cache(*args: P.args, **kwargs: P.kwargs) -> R:
        record_path = get_records_directory() / compute_cache_key(function, [args, kwargs])
        with _record_locks.setdefault(record_path, threading.Lock()):
            with suppress(FileNotFoundError, DamagedResultError):
                return decode_result(record_path.read_bytes(), function)
            result = function(*args, **kwargs)
            temporary_directory = store.get_cache_directory() / TEMPORARY_DIRECTORY
            with write_atomically(record_path, durable=False, temporary_directory=temporary_directory) as path:
                path.write_bytes(encode_result(result))
            return result

    return call_with_cache


@cache
def _get_result_adapter(function: Callable[..., Any]) -> TypeAdapter[Any]:
    return TypeAdapter(get_type_hints(function)["return"])


def _dump_json(value: Any) -> bytes:
    """Serialise through plain Python values, because a model's own JSON turns NaN and infinity into null."""
    return to_json(_ANY_VALUE.dump_python(value))


def _compute_checksum(payload: bytes) -> bytes:
    return hashlib.sha256(payload).hexdigest().encode()
