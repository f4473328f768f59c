"""Converts a table's sample and proposal into settings, and applies the user's answers to the proposal."""

import glob
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any

from tillwise.config.locations import Location, RemoteUrl
from tillwise.config.sources import ALL_CHANNELS, SalesColumns
from tillwise.runtime.errors import UserError
from tillwise.sources.inference.proposal import Guess, Proposal, strip_role_suffix
from tillwise.sources.inference.table_samples import Column, TableSample
from tillwise.sources.vocabulary import normalize_header

# A run detects these roles by their headers, unless the settings disable them with an empty header.
AUTO_DETECTED_ROLES = ("consent", "opt_out", "currency", "status", "cancelled")
EXCLUSIVE_ROLES = {"unit_price": "amount", "amount": "unit_price"}


@dataclass
class DraftTable:
    """One table of the settings, and the files that it describes."""

    sample: TableSample
    proposal: Proposal

    def build_settings(self, settings_directory: Path) -> dict[str, Any]:
        """Return the table's settings with every current guess. Paths are relative to `settings_directory`."""
        joins = {}
        for name, join in self.sample.joins.items():
            location = _build_location(join.path, join.encoding, join.sheet, settings_directory)
            joins[name] = location | join.model_dump(include={"on", "key"}, exclude_none=True)
        location = _build_location(self.sample.paths, self.sample.encoding, self.sample.sheets, settings_directory)
        settings = {**self.proposal.settings, "columns": self._build_column_settings(), "join": joins}
        if "words" in settings:
            settings["words"] = {meaning: values for meaning, values in settings["words"].items() if values}
        return location | {key: value for key, value in settings.items() if value}

    def assign_column(self, role: str, header: str) -> None:
        """Give `role` to the column with `header`, as the user says. An empty `header` leaves the role unused."""
        if strip_role_suffix(role) not in SalesColumns.model_fields:
            raise UserError(f'"{role}" is not one of our names: {", ".join(SalesColumns.model_fields)}.')
        guesses = self.proposal.guesses
        column = self._find_column(header) if header else None
        had_role = any(strip_role_suffix(name) == role for name in guesses)
        for name, guess in list(guesses.items()):
            is_replaced = role in (name, strip_role_suffix(name))
            if column is not None:
                uses_column = guess.column is not None and guess.column.header == column.header
                is_replaced = is_replaced or uses_column or name == EXCLUSIVE_ROLES.get(role)
            if is_replaced:
                del guesses[name]
        if column is not None:
            guesses[role] = Guess(column)
        elif had_role and role in AUTO_DETECTED_ROLES:
            guesses[role] = Guess(Column("", []))

    def _find_column(self, header: str) -> Column:
        columns = self.sample.columns
        matches = [column for column in columns if str(column.header) == header]
        matches += [column for column in columns if normalize_header(column.label) == normalize_header(header)]
        if not matches:
            headers = ", ".join(str(column.header) for column in columns)
            raise UserError(f'{self.sample.file.name}: there is no column "{header}".', [f"It has: {headers}"])
        return matches[0]

    def _build_column_settings(self) -> dict[str, Any]:
        headers_by_role: dict[str, dict[str, str | int]] = {}
        for name, guess in self.proposal.guesses.items():
            role, _, suffix = name.partition(".")
            if guess.column:
                headers_by_role.setdefault(role, {})[suffix or ALL_CHANNELS] = guess.column.header
        settings: dict[str, Any] = {}
        for role, headers in headers_by_role.items():
            if set(headers) == {ALL_CHANNELS}:
                settings[role] = headers[ALL_CHANNELS]
            elif role == "status":
                settings[role] = list(headers.values())
            else:
                settings[role] = headers
        return settings


def _build_location(
    paths: Location | Sequence[Location], encoding: str | None, sheets: Sequence[str] | None, settings_directory: Path
) -> dict[str, Any]:
    location = {
        "path": _build_path_setting([paths] if isinstance(paths, Path | RemoteUrl) else paths, settings_directory),
        "encoding": encoding,
        "sheet": sheets[0] if sheets and len(sheets) == 1 else sheets,
    }
    return {key: value for key, value in location.items() if value}


def _build_path_setting(paths: Sequence[Location], settings_directory: Path) -> str | list[str]:
    """Return a glob if one matches exactly these files, so that later files are included automatically."""
    names = [_format_path(path, settings_directory) for path in paths]
    if len(names) == 1:
        return names[0]
    if any(isinstance(path, RemoteUrl) for path in paths):
        return names
    shared_characters = takewhile(lambda characters: len(set(characters)) == 1, zip(*names, strict=False))
    prefix = "".join(characters[0] for characters in shared_characters).rstrip("0123456789-_")
    pattern = f"{glob.escape(prefix)}*{''.join(paths[0].suffixes[-2:])}"
    matched_names = {Path(name).as_posix() for name in glob.glob(pattern, root_dir=settings_directory)}  # noqa: PTH207
    return pattern if matched_names == set(names) else names


def _format_path(path: Location, settings_directory: Path) -> str:
    if isinstance(path, RemoteUrl):
        return str(path)
    path = path.resolve()
    if path.is_relative_to(settings_directory):
        path = path.relative_to(settings_directory)
    return path.as_posix()
