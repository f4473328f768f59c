"""Carries out an erasure: registers the ids, and removes them from every directory and database destination."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tillwise.runtime.errors.storage_errors import OutputDirectoryInUseError
from tillwise.services.erasure.clearing import (
    clear_campaigns_directory,
    clear_output_directory,
    mark_output_directory_cleared,
)
from tillwise.services.erasure.request import ErasureRequest
from tillwise.services.exports import erase_from_databases
from tillwise.storage.cleanup import get_cache_users
from tillwise.storage.directories import restrict_new_files
from tillwise.storage.erasure.register import add_to_register, read_register
from tillwise.storage.layout import CACHE_DIRECTORY
from tillwise.storage.locks import lock_campaigns
from tillwise.storage.output_registry import list_output_directories


def erase_customers(request: ErasureRequest) -> list[Path]:
    """Erase the request's ids, and return the changed files outside the caches.

    It waits for any `launch` or `import` to finish, and may be repeated after a failure at any point.

    Raises:
        OutputDirectoryInUseError: A run is in progress.
        DamagedFileError: A file that may hold an id cannot be parsed.
    """
    project = request.project
    with restrict_new_files(project.group), ExitStack() as locks:
        for directory in sorted(project.campaigns_directories):  # in one order, so that two erasures cannot deadlock
            locks.enter_context(lock_campaigns(directory, project.group))
        output_directories = [directory for directory in project.output_directories if directory.is_dir()]
        for directory in output_directories:
            locks.enter_context(_lock_output_directory(directory))
        add_to_register(project.campaigns_directories, request.register)

        # A run records its output directory before it reads the register. So a run that has started since the project
        # was searched has either seen the new ids, or is found here.
        for campaigns_directory in project.campaigns_directories:
            for directory in list_output_directories(campaigns_directory):
                if directory.is_dir() and directory not in output_directories:
                    locks.enter_context(_lock_output_directory(directory))
                    output_directories.append(directory)

        register = read_register(*project.campaigns_directories)
        matcher = register | request.matcher
        changed_files = []
        for directory in project.campaigns_directories:
            changed_files += clear_campaigns_directory(directory, matcher)
        for directory in output_directories:
            changed_files += clear_output_directory(directory, matcher)
            mark_output_directory_cleared(directory, register, project.group)
        for settings in project.settings.values():
            erase_from_databases(settings, matcher)
        return changed_files


@contextmanager
def _lock_output_directory(output_directory: Path) -> Iterator[None]:
    """Keep other processes from opening the directory's store during the block."""
    cache_directory = output_directory / CACHE_DIRECTORY
    if not cache_directory.is_dir():
        yield
        return
    users = get_cache_users(cache_directory)
    with users.mutex:
        if users.list_holders():
            raise OutputDirectoryInUseError(output_directory)
        yield
