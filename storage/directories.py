"""Creates the directories that hold customer ids: private, and complete or absent."""

import os
import shutil
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from tillwise.runtime.errors.storage_errors import UnknownGroupError
from tillwise.storage.atomic import flush_to_disk, replace_path
from tillwise.storage.windows_acl import restrict_acl

STAGING_DIRECTORY = ".draft"  # a subdirectory while it is being written
TRASH_DIRECTORY = ".removing"  # a subdirectory while it is being deleted
DIRECTORY_LOCK = ".lock"

PRIVATE_UMASK = 0o077
SHARED_UMASK = 0o007
PRIVATE_MODE = 0o700
SHARED_MODE = 0o2770  # with the setgid bit, so that new entries inherit the group


@contextmanager
def restrict_new_files(group: str | None) -> Iterator[None]:
    """Deny other accounts, except those of `group`, access to the files that this process creates in the block.

    Windows has no umask. There, files inherit the permissions of their private directory.
    """
    if not hasattr(os, "umask") or sys.platform == "win32":
        yield
        return
    previous_umask = os.umask(SHARED_UMASK if group else PRIVATE_UMASK)
    try:
        yield
    finally:
        os.umask(previous_umask)


def create_private_directory(directory: Path, group: str | None) -> Path:
    """Create `directory` if it is missing, restrict it to its owner and `group`, and return it.

    An existing directory of another account, such as a colleague in `group`, keeps its permissions.

    Raises:
        UnknownGroupError: `group` does not exist, or the current user is not a member.
    """
    already_exists = directory.is_dir()
    directory.mkdir(parents=True, exist_ok=True)
    try:
        if sys.platform == "win32":
            restrict_acl(directory, group)
        else:
            _restrict_mode(directory, group)
    except PermissionError:
        if not already_exists:
            directory.rmdir()  # or the next attempt would take it for a colleague's
            raise
    return directory


def create_missing_directory(directory: Path, group: str | None) -> Path:
    """Create a private directory if there is none, and return it. An existing one keeps its permissions."""
    if directory.is_dir():
        return directory
    return create_private_directory(directory, group)


def restrict_file(path: Path, group: str | None) -> None:
    """Restrict a file whose directory may not be private. Only Windows needs this, since it has no umask."""
    if sys.platform == "win32":
        with suppress(PermissionError):  # another account owns the file, and restricted it when it created it
            restrict_acl(path, group)


def lock_directory(directory: Path) -> FileLock:
    """Return the lock that serialises changes to a runs or campaigns directory. It is not reentrant."""
    return FileLock(directory / DIRECTORY_LOCK)


def add_directory_atomically(parent: Path, fill: Callable[[Path], str]) -> Path:
    """Add a subdirectory to `parent` atomically, and return its path.

    Args:
        parent: An existing directory. It is locked meanwhile, so `fill` may rely on its entries.
        fill: Writes the files into the staging directory that it receives, and returns the subdirectory's name.
    """
    staging_directory = parent / STAGING_DIRECTORY
    with lock_directory(parent):
        shutil.rmtree(staging_directory, ignore_errors=True)
        try:
            staging_directory.mkdir()
            name = fill(staging_directory)
            for path in staging_directory.rglob("*"):
                if path.is_file():
                    flush_to_disk(path)
            return replace_path(staging_directory, parent / name)
        finally:
            shutil.rmtree(staging_directory, ignore_errors=True)


def _restrict_mode(directory: Path, group: str | None) -> None:
    """Set a POSIX directory's group and mode. Raises `PermissionError` if another account owns it."""
    if not group:
        directory.chmod(PRIVATE_MODE)
        return
    # Only the owner may set the mode, so this separates another account's directory from an invalid group.
    directory.chmod(stat.S_IMODE(directory.stat().st_mode))
    try:
        shutil.chown(directory, group=group)
    except LookupError, PermissionError:
        raise UnknownGroupError(group) from None
    directory.chmod(SHARED_MODE)
