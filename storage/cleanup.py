"""Bounds the size of an output directory: evicts unused cache entries and deletes old runs."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

from tillwise.runtime.errors import UserError
from tillwise.storage import store
from tillwise.storage.atomic import replace_path
from tillwise.storage.cache import list_referenced_files
from tillwise.storage.directories import (
    TRASH_DIRECTORY,
    create_missing_directory,
    create_private_directory,
    restrict_new_files,
)
from tillwise.storage.layout import (
    CACHE_DIRECTORY,
    DOWNLOADS_DIRECTORY,
    FILES_DIRECTORY,
    JOURNALS_DIRECTORY,
    LOCKS_DIRECTORY,
    RECORDS_DIRECTORY,
    TEMPORARY_DIRECTORY,
)
from tillwise.storage.locks import LockRegistry
from tillwise.storage.run_repository import (
    find_last_successful_run,
    iterate_targeting_runs,
    list_run_directories,
    read_run,
)

RETAINED_RUN_COUNT = 4
CACHE_ENTRY_PATTERN = "[0-9a-f]" * 32 + "*"  # a file with any other name is the user's, and is never evicted


@contextmanager
def acquire_store(output_directory: Path, group: str | None = None, *, evict_first: bool = False) -> Iterator[None]:
    """Open an output directory's store, and block eviction and erasure by other processes until the block ends.

    Args:
        output_directory: It is created if it is missing.
        group: The `share_with` setting.
        evict_first: Evict unused entries first, since a full disk may have stopped the last run.
    """
    cache_directory = output_directory / CACHE_DIRECTORY
    with restrict_new_files(group):
        try:
            create_missing_directory(output_directory, group)
            create_private_directory(cache_directory, group)
            if evict_first:
                evict_unused_entries(cache_directory)
            users = get_cache_users(cache_directory)
            users.list_holders()  # fails here if the directory is read-only
        except OSError as error:
            raise UserError(
                f"{output_directory}: {error.strerror}. Choose another output directory, with out or --out."
            ) from None
        try:
            with store.open_store(cache_directory), users.hold_lock():
                yield
        finally:
            _delete_downloads(cache_directory)


def get_cache_users(cache_directory: Path) -> LockRegistry:
    """Return the registry of the processes that have a store open."""
    return LockRegistry(cache_directory / LOCKS_DIRECTORY)


def create_journal(cache_directory: Path) -> Path:
    """Create a run's journal. Its name ends in the start time, taken from the same clock as the records' times."""
    journal = cache_directory / JOURNALS_DIRECTORY / uuid.uuid4().hex
    journal.parent.mkdir(parents=True, exist_ok=True)
    journal.touch()
    return replace_path(journal, journal.with_name(f"{journal.name}-{_get_modification_time(journal)}"))


def evict_unused_entries(cache_directory: Path, retained_run_count: int = RETAINED_RUN_COUNT) -> int | None:
    """Delete the entries that none of the latest runs used, and the temporary files of killed processes.

    Returns:
        The number of bytes freed, or None if another process is using the cache.
    """
    users = get_cache_users(cache_directory)
    with users.mutex:
        if users.list_holders():
            return None
        for name in users.list_stale_entries():
            users.delete_entry(name)
        journals = sorted(_list_entries(cache_directory / JOURNALS_DIRECTORY), key=_get_start_time, reverse=True)
        retained_journals = journals[:retained_run_count]
        old_journals = journals[retained_run_count:]
        evicted_paths = old_journals + _list_entries(cache_directory / TEMPORARY_DIRECTORY)
        if old_journals or not retained_run_count:
            cutoff_time = _get_start_time(retained_journals[-1]) if retained_journals else float("inf")
            evicted_paths += _list_unused_entries(cache_directory, cutoff_time)
        return sum(map(_delete_path, evicted_paths))


def list_old_runs(output_directory: Path, *, keep: int | None, older_than_days: int | None) -> list[Path]:
    """List the run directories that exceed every given limit.

    The last successful run and each settings file's last successful list are never among them.
    """
    if keep is None and older_than_days is None:
        return []
    last_lists: dict[Path | None, Path] = {}
    for directory, run in iterate_targeting_runs(output_directory):
        last_lists.setdefault(run.settings_file, directory)
    protected = {find_last_successful_run(output_directory), *last_lists.values()}
    old_runs = [
        directory for directory in list_run_directories(output_directory)[keep or 0 :] if directory not in protected
    ]
    if older_than_days is None:
        return old_runs
    cutoff_time = datetime.now(UTC) - timedelta(days=older_than_days)
    return [directory for directory in old_runs if _is_published_before(directory, cutoff_time)]


def delete_run(run_directory: Path) -> int:
    """Delete a run directory, and return the bytes freed. It is renamed first, so that no reader sees a part of it."""
    trash_directory = run_directory.with_name(TRASH_DIRECTORY)
    shutil.rmtree(trash_directory, ignore_errors=True)
    return _delete_path(replace_path(run_directory, trash_directory))


def _delete_downloads(cache_directory: Path) -> None:
    """Delete the copies of remote files, unless another command may be reading them: then that one will."""
    if not _list_entries(cache_directory / DOWNLOADS_DIRECTORY):
        return
    users = get_cache_users(cache_directory)
    with users.mutex:
        if not users.list_holders():
            for path in _list_entries(cache_directory / DOWNLOADS_DIRECTORY):
                path.unlink()


def _list_unused_entries(cache_directory: Path, cutoff_time: float) -> list[Path]:
    """List the records and files that have not been used since `cutoff_time`, in nanoseconds."""
    used_files: set[str] = set()
    old_records = {}
    for record in _list_entries(cache_directory / RECORDS_DIRECTORY):
        referenced_files = list_referenced_files(record.read_bytes())
        if _get_modification_time(record) >= cutoff_time:
            used_files |= referenced_files
        else:
            old_records[record] = referenced_files
    # A cached task does not read the records of the files that it parsed, but `check` will. So an old record stays
    # while all its files are in use.
    unused_records = [record for record, files in old_records.items() if not files or not files <= used_files]
    unused_files = [path for path in _list_entries(cache_directory / FILES_DIRECTORY) if path.name not in used_files]
    return unused_records + unused_files


def _list_entries(directory: Path) -> list[Path]:
    return list(directory.glob(CACHE_ENTRY_PATTERN))


def _is_published_before(run_directory: Path, cutoff_time: datetime) -> bool:
    run = read_run(run_directory)
    return run is not None and run.published < cutoff_time


def _delete_path(path: Path) -> int:
    """Delete a file or a directory, and return its size in bytes."""
    byte_count = sum(file.lstat().st_size for file in (path, *path.rglob("*")) if file.is_file())
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink()
    return byte_count


def _get_start_time(journal: Path) -> int:
    _name, _, start_time = journal.name.partition("-")
    return int(start_time) if start_time else _get_modification_time(journal)


def _get_modification_time(path: Path) -> int:
    return path.stat().st_mtime_ns
