"""Finds the settings files, output directories and campaigns directories that belong to one project."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tillwise.config.settings import Settings, load_settings
from tillwise.runtime.errors import UserError
from tillwise.schemas.summary import SUMMARY_FILE_NAME
from tillwise.storage import campaign_repository
from tillwise.storage.output_registry import list_output_directories, relocate_path
from tillwise.storage.run_repository import list_run_directories


@dataclass
class Project:
    """A settings file, and everything that shares an output or campaigns directory with it, directly or not.

    Attributes:
        settings: The settings by their file. The file that the user named is first.
        output_directories: They need not exist.
        campaigns_directories: They need not exist.
    """

    settings: dict[Path, Settings] = field(default_factory=dict)
    output_directories: list[Path] = field(default_factory=list)
    campaigns_directories: list[Path] = field(default_factory=list)

    @property
    def directories(self) -> list[Path]:
        return [*self.output_directories, *self.campaigns_directories]

    @property
    def group(self) -> str | None:
        """The `share_with` setting of the file that the user named."""
        return next(iter(self.settings.values())).share_with

    def list_destinations(self, *, is_database: bool) -> list[str]:
        """List the database destinations or the other ones, each as its name and type."""
        labels = [
            f"{name} ({destination.type})"
            for settings in self.settings.values()
            for name, destination in settings.destinations.items()
            if (name in settings.database_destinations) == is_database
        ]
        return list(dict.fromkeys(labels))

    def list_run_directories(self) -> list[Path]:
        """List the runs of each output directory, newest first."""
        return [run for directory in self.output_directories for run in list_run_directories(directory)]

    def list_missing_output_directories(self) -> list[Path]:
        """List the output directories that a run has used, and that are deleted, moved or unmounted now."""
        recorded = [path for directory in self.campaigns_directories for path in list_output_directories(directory)]
        return [path for path in dict.fromkeys(recorded) if not path.is_dir()]

    def list_campaign_directories(self) -> list[Path]:
        """List the directory of every single campaign."""
        return [
            path
            for directory in self.campaigns_directories
            for path in campaign_repository.iterate_campaign_directories(directory)
        ]


@dataclass(frozen=True)
class _RecordedPaths:
    """The paths in a run's or a campaign's record, adjusted to where the project is now."""

    settings_file: Path
    output_directories: tuple[Path, ...]
    campaigns_directory: Path


def find_project(settings_file: Path, extra_output_directories: Sequence[Path] = ()) -> Project:
    """Find a project from one settings file.

    The search follows the registry of output directories, the records of runs and campaigns, and the settings files
    and output directories beside `settings_file`. From a copy of a project it never reaches the original.
    """
    settings_file = settings_file.resolve()
    search = _ProjectSearch(settings_file)
    search.add_settings(settings_file, load_settings(settings_file, for_campaign=False))
    for directory in extra_output_directories:
        search.add_output_directory(directory)
    return search.project


class _ProjectSearch:
    """A depth-first traversal of the links between settings files and directories."""

    def __init__(self, settings_file: Path) -> None:
        self.project = Project()
        self._sibling_settings = {path: _load_valid_settings(path) for path in settings_file.parent.glob("*.toml")}
        # An output directory that was copied, or was last used before the registry existed, is in no registry.
        self._sibling_outputs = {
            directory: {paths.settings_file for paths in _read_run_paths(directory)}
            for directory in sorted(settings_file.parent.glob("*/"))
            if not directory.is_symlink()
        }

    def add_settings(self, path: Path, settings: Settings | None) -> None:
        if settings is None or path in self.project.settings:
            return
        self.project.settings[path] = settings
        self.add_output_directory(settings.out)
        self._add_campaigns_directory(settings.campaigns)
        for directory, settings_files in self._sibling_outputs.items():
            if path in settings_files:
                self.add_output_directory(directory)

    def add_output_directory(self, directory: Path) -> None:
        directory = directory.resolve()
        if directory not in self.project.output_directories:
            self.project.output_directories.append(directory)
            self._follow_links(directory, _read_run_paths(directory))

    def _add_campaigns_directory(self, directory: Path) -> None:
        directory = directory.resolve()
        if directory not in self.project.campaigns_directories:
            self.project.campaigns_directories.append(directory)
            for output_directory in list_output_directories(directory):
                self.add_output_directory(output_directory)
            self._follow_links(directory, _read_campaign_paths(directory))

    def _follow_links(self, directory: Path, records: Iterable[_RecordedPaths]) -> None:
        for paths in dict.fromkeys(records):
            settings_file = paths.settings_file.resolve()
            if settings_file not in self.project.settings:
                self.add_settings(settings_file, _load_valid_settings(settings_file))
            for output_directory in filter(Path.exists, paths.output_directories):
                self.add_output_directory(output_directory)
            if paths.campaigns_directory.exists():
                self._add_campaigns_directory(paths.campaigns_directory)
        for path, settings in sorted(self._sibling_settings.items()):
            if settings and directory in (settings.out.resolve(), settings.campaigns.resolve()):
                self.add_settings(path.resolve(), settings)


def _load_valid_settings(path: Path) -> Settings | None:
    try:
        return load_settings(path, for_campaign=False)
    except UserError:
        return None


def _read_run_paths(output_directory: Path) -> Iterator[_RecordedPaths]:
    for run_directory in list_run_directories(output_directory):
        try:
            record = json.loads((run_directory / SUMMARY_FILE_NAME).read_bytes())
            yield _relocate_record(record, Path(record["run_dir"]).parents[1], output_directory)
        except OSError, ValueError, KeyError:
            continue  # erasure reports a damaged record when it clears the run


def _read_campaign_paths(campaigns_directory: Path) -> Iterator[_RecordedPaths]:
    for campaign_directory in campaign_repository.iterate_campaign_directories(campaigns_directory):
        try:
            record = json.loads((campaign_directory / campaign_repository.RECORD_FILE).read_bytes())
            yield _relocate_record(record, Path(record["settings"]["campaigns"]), campaigns_directory)
        except OSError, ValueError, KeyError:
            continue  # erasure reports a damaged record when it clears the campaign


def _relocate_record(record: dict[str, Any], old_base: Path, new_base: Path) -> _RecordedPaths:
    output_directories = [Path(record["settings"]["out"])]
    if record.get("run_dir"):
        output_directories.append(Path(record["run_dir"]).parents[1])
    return _RecordedPaths(
        settings_file=relocate_path(Path(record["settings_file"]), old_base, new_base),
        output_directories=tuple(relocate_path(path, old_base, new_base) for path in output_directories),
        campaigns_directory=relocate_path(Path(record["settings"]["campaigns"]), old_base, new_base),
    )
