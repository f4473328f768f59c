"""Uploads a campaign's files to a directory at a path or an fsspec URL."""

from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from tillwise.config.locations import Location, RemoteUrl
from tillwise.sources.connections.file_systems import call_file_system, get_backend


def join_location(directory: Location, file_name: str) -> Location:
    """Return the location of a file in `directory`."""
    return directory / file_name if isinstance(directory, Path) else RemoteUrl(f"{directory.rstrip('/')}/{file_name}")


def find_existing_file(directory: Location, file_names: Sequence[str]) -> str | None:
    """Return the first of `file_names` that `directory` already has. This also tests the credentials."""

    def find_name(file_system: Any, path: str) -> str | None:
        file_system.invalidate_cache()
        try:
            existing_names = {PurePosixPath(entry).name for entry in file_system.ls(path, detail=False)}
        except FileNotFoundError:
            return None
        return next((name for name in file_names if name in existing_names), None)

    return call_file_system(_to_url(directory), find_name)


def upload_file(source: Path, directory: Location) -> None:
    """Copy `source` into `directory`, where it appears only once it is complete."""
    url = _to_url(directory)

    def put_file(file_system: Any, path: str) -> None:
        target = f"{path.rstrip('/')}/{source.name}"
        if get_backend(url).has_atomic_upload:
            file_system.put_file(str(source), target)
            return
        temporary_target = f"{path.rstrip('/')}/.{source.name}.partial"
        file_system.makedirs(path, exist_ok=True)
        file_system.put_file(str(source), temporary_target)
        file_system.mv(temporary_target, target)

    call_file_system(url, put_file)


def _to_url(location: Location) -> RemoteUrl:
    return RemoteUrl(f"file://{location.absolute().as_posix()}") if isinstance(location, Path) else location
