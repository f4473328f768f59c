"""Records every output directory in the campaigns directory, so that `explain` and `forget` can find them all."""

import os
from pathlib import Path

from pydantic import BaseModel, TypeAdapter, ValidationError

from tillwise.runtime.errors import UserError
from tillwise.storage.atomic import write_atomically
from tillwise.storage.directories import create_missing_directory, lock_directory, restrict_new_files

REGISTRY_FILE = ".output-directories.json"


class RegistryEntry(BaseModel):
    """An output directory and the campaigns directory, at their absolute paths when the entry was written."""

    output_directory: Path
    campaigns_directory: Path


_ENTRIES = TypeAdapter(list[RegistryEntry])


def record_output_directory(campaigns_directory: Path, output_directory: Path, group: str | None) -> None:
    """Add an output directory to the registry. Call it before any customer id is written there.

    Raises:
        UserError: The registry cannot be written, so an erasure would miss the output directory.
    """
    entry = RegistryEntry(
        output_directory=output_directory.resolve(), campaigns_directory=campaigns_directory.resolve()
    )
    try:
        if entry in _read_entries(campaigns_directory):
            return
        with restrict_new_files(group):
            create_missing_directory(campaigns_directory, group)
            with lock_directory(campaigns_directory):
                entries = [*_read_entries(campaigns_directory), entry]
                with write_atomically(campaigns_directory / REGISTRY_FILE) as temporary_path:
                    temporary_path.write_bytes(_ENTRIES.dump_json(entries, indent=2) + b"\n")
    except OSError as error:
        raise UserError(
            f"{campaigns_directory} cannot be written: {error.strerror}. Every output directory is recorded there, "
            "so that forget can find it. Make it writable, or set campaigns to another directory."
        ) from None


def list_output_directories(campaigns_directory: Path) -> list[Path]:
    """List the recorded output directories at their current paths, whether or not they still exist.

    A moved project keeps the directories that stayed behind. A copied project never lists those of the original.
    """
    campaigns_directory = campaigns_directory.resolve()
    directories = []
    for entry in _read_entries(campaigns_directory):
        relocated = relocate_path(entry.output_directory, entry.campaigns_directory, campaigns_directory)
        if entry.campaigns_directory == campaigns_directory:
            directories.append(entry.output_directory)
        elif (entry.campaigns_directory / REGISTRY_FILE).exists():  # this project is a copy
            if relocated != entry.output_directory and relocated.is_dir():
                directories.append(relocated)
        elif relocated.is_dir():
            directories.append(relocated)
        else:
            directories.append(entry.output_directory)
    return list(dict.fromkeys(directories))


def relocate_path(path: Path, old_base: Path, new_base: Path) -> Path:
    """Return where `path` is if it has moved together with a directory, from `old_base` to `new_base`."""
    if path.drive != old_base.drive:
        return path
    return Path(os.path.normpath(new_base / os.path.relpath(path, old_base)))


def _read_entries(campaigns_directory: Path) -> list[RegistryEntry]:
    path = campaigns_directory / REGISTRY_FILE
    try:
        return _ENTRIES.validate_json(path.read_bytes())
    except FileNotFoundError:
        return []
    except ValidationError:
        raise UserError(
            f"{path} is damaged, so forget could miss an output directory. Restore it from a backup, or delete it "
            "and pass each earlier output directory to forget with --out."
        ) from None
