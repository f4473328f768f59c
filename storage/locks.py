"""Coordinates processes through file locks, which the operating system releases however a process ends."""

import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from tillwise.runtime.errors import UserError
from tillwise.runtime.errors.storage_errors import CampaignsLockTimeoutError
from tillwise.storage.directories import create_missing_directory, restrict_new_files

CAMPAIGNS_LOCK = ".command.lock"
CAMPAIGNS_LOCK_TIMEOUT_SECONDS = 300


@contextmanager
def lock_campaigns(directory: Path, group: str | None) -> Iterator[None]:
    """Hold the lock by which `launch`, `import` and `forget` exclude each other. It is not reentrant.

    Acquire it before reading any customer id and before opening a store, and hold it until the last write.

    Args:
        directory: The campaigns directory. It is created if it is missing.
        group: The `share_with` setting.

    Raises:
        CampaignsLockTimeoutError: Another command held the lock for the whole timeout.
    """
    with ExitStack() as stack:
        try:
            with restrict_new_files(group):
                create_missing_directory(directory, group)
                stack.enter_context(FileLock(directory / CAMPAIGNS_LOCK, timeout=CAMPAIGNS_LOCK_TIMEOUT_SECONDS))
        except Timeout:
            raise CampaignsLockTimeoutError(directory, CAMPAIGNS_LOCK_TIMEOUT_SECONDS) from None
        except OSError as error:
            raise UserError(f"{directory} cannot be written: {error.strerror}. Nothing was changed.") from None
        yield


class LockRegistry:
    """Tracks the processes that use a shared resource. Each holds a lock, and has an entry under that lock's name.

    Attributes:
        directory: The directory of the locks and entries.
        mutex: A reentrant mutex. While it is held, no other process registers or unregisters.
    """

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.mutex = FileLock(directory / "gate")

    @contextmanager
    def hold_lock(self, name: str | None = None) -> Iterator[None]:
        """Register under `name`, or a random one, for the block. A kill or an exception leaves a stale entry."""
        name = name or uuid.uuid4().hex
        lock = FileLock(self._get_lock_path(name), thread_local=False)
        with self.mutex:
            lock.acquire()
            self._get_entry_path(name).touch()
        try:
            yield
            with self.mutex:  # in one critical section, since a process that finds no holder may delete the directory
                lock.release()
                self.delete_entry(name)
        finally:
            lock.release()

    def list_holders(self) -> list[str]:
        """List the names whose lock is held."""
        with self.mutex:
            return [name for name in self._list_names() if self._is_locked(name)]

    def list_stale_entries(self) -> list[str]:
        """List the names whose holder ended without unregistering."""
        with self.mutex:
            return [name for name in self._list_names() if not self._is_locked(name)]

    def delete_entry(self, name: str) -> None:
        """Delete an entry, unless its lock is held."""
        with self.mutex:
            if not self._is_locked(name):
                self._get_entry_path(name).unlink(missing_ok=True)
                self._get_lock_path(name).unlink(missing_ok=True)

    def _get_entry_path(self, name: str) -> Path:
        return self.directory / f"{name}.name"

    def _get_lock_path(self, name: str) -> Path:
        return self.directory / f"{name}.lock"

    def _list_names(self) -> list[str]:
        return [path.stem for path in self.directory.glob("*.name")]

    def _is_locked(self, name: str) -> bool:
        try:
            with FileLock(self._get_lock_path(name), blocking=False):
                return False
        except Timeout:
            return True
