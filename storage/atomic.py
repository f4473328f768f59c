"""Replaces files atomically, so that a reader sees the old content or the new, and never a part."""

import os
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

TEMPORARY_FILE_PATTERN = ".*.new"  # matches what a killed process leaves beside its target
WINDOWS_RETRY_DELAYS_SECONDS = (0.01, 0.05, 0.25, 1.0, 2.0)


@contextmanager
def write_atomically(path: Path, *, durable: bool = True, temporary_directory: Path | None = None) -> Iterator[Path]:
    """Yield a temporary path, whose file replaces `path` if the block succeeds and is deleted otherwise.

    Close every handle on both files before the block ends, because Windows cannot replace an open file.

    Args:
        path: The file to create or replace.
        durable: Flush the content to disk first, so that a power failure cannot leave `path` empty. Pass False for
            a file that can be recomputed.
        temporary_directory: Holds the temporary file. It must be on the same file system as `path`. By default the
            temporary file is a hidden sibling of `path`.
    """
    if temporary_directory is None:
        temporary_path = path.with_name(f".{path.name}.{uuid.uuid4().hex}.new")
    else:
        temporary_path = temporary_directory / uuid.uuid4().hex
    try:
        yield temporary_path
        if durable:
            flush_to_disk(temporary_path)
        replace_path(temporary_path, path)
    finally:
        temporary_path.unlink(missing_ok=True)


def replace_path(source: Path, target: Path) -> Path:
    """Rename a file, link or directory to `target`, and return `target`.

    Windows refuses a rename while a reader or a virus scanner has a file open, so there it is retried.
    """
    retry_delays = WINDOWS_RETRY_DELAYS_SECONDS if sys.platform == "win32" else ()
    for delay in retry_delays:
        try:
            return source.replace(target)
        except PermissionError:
            time.sleep(delay)
    return source.replace(target)


def flush_to_disk(path: Path) -> None:
    """Wait until a file's content is on disk."""
    with path.open("r+b") as file:  # Windows flushes only a handle that is open for writing
        os.fsync(file.fileno())
