"""Updates the absolute paths in stored records after a project directory has been moved or copied."""

from pathlib import Path
from typing import Any

from tillwise.config.locations import FILE_DATABASE_SCHEMES
from tillwise.config.settings import Settings
from tillwise.storage.output_registry import relocate_path


def relocate_settings_file(settings_file: Path, old_directory: Path, new_directory: Path) -> Path:
    """Return the file that is to `new_directory` as `settings_file` was to `old_directory`, or else `settings_file`."""
    relocated_file = relocate_path(settings_file, old_directory, new_directory)
    return relocated_file if relocated_file.is_file() else settings_file


def relocate_settings(settings: Settings, old_file: Path, new_file: Path) -> Settings:
    """Move every path under the directory of `old_file` to the directory of `new_file`."""
    return Settings.model_validate(_relocate_paths(settings.model_dump(), old_file.parent, new_file.parent))


def _relocate_paths(value: Any, old_directory: Path, new_directory: Path) -> Any:
    if isinstance(value, dict):
        return {key: _relocate_paths(item, old_directory, new_directory) for key, item in value.items()}
    if isinstance(value, tuple):
        return tuple(_relocate_paths(item, old_directory, new_directory) for item in value)
    if isinstance(value, Path) and value.is_relative_to(old_directory):
        return new_directory / value.relative_to(old_directory)
    if isinstance(value, str):
        scheme, _, path = value.partition(":///")
        if scheme in FILE_DATABASE_SCHEMES and path:
            return f"{scheme}:///{_relocate_paths(Path(path), old_directory, new_directory).as_posix()}"
    return value
