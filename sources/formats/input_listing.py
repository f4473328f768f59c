"""Expands a configured file, directory, glob or Delta table, local or remote, into the files to read."""

import glob
import re
from collections.abc import Sequence
from pathlib import Path, PurePath, PurePosixPath

from tillwise.config.locations import Location, RemoteUrl
from tillwise.runtime.errors import UserError
from tillwise.schemas.parsing import InputFile
from tillwise.sources.formats.delta_tables import LOG_DIRECTORY, inspect_delta_table
from tillwise.sources.formats.remote_files import RemoteObject, build_changed_file_error, list_objects

TEXT_SUFFIXES = (".csv", ".tsv", ".tab", ".psv", ".txt", ".dat", ".jsonl", ".ndjson")
WORKBOOK_SUFFIXES = (".xls", ".xlsx", ".xlsm", ".xlsb", ".ods")
TABLE_SUFFIXES = {*TEXT_SUFFIXES, *WORKBOOK_SUFFIXES, ".gz", ".bz2", ".xz", ".zip", ".parquet", ".pq"}
TABLE_FORMATS_BY_LOG = {f"{LOG_DIRECTORY}/*": "Delta Lake", ".hoodie/*": "Hudi", "metadata/*.metadata.json": "Iceberg"}
EMPTY_DIRECTORY = "the directory holds no CSV, Parquet or workbook file"
MISSING_FILE = "there is no such file"

type Entry = Path | RemoteObject | InputFile
"""A local file, a remote one, or a Delta table that must be read as a whole."""


def expand_location(location: Location, *, whole_delta_tables: bool) -> tuple[list[Entry], bool]:
    """Return the files that `location` names, of which there is at least one, and whether it is a directory."""
    if isinstance(location, Path):
        return list(_expand_path(location, whole_delta_tables)), location.is_dir()
    return _expand_url(location, whole_delta_tables)


def is_table_name(path: PurePosixPath) -> bool:
    """Return whether a file in a directory or an archive is a table, by its relative path."""
    is_hidden = any(part.startswith(".") for part in path.parts)
    return path.suffix.lower() in TABLE_SUFFIXES and not is_hidden and not _is_auxiliary_file(path)


def _expand_path(path: Path, whole_delta_tables: bool) -> Sequence[Entry]:
    if path.is_file():
        return [path]
    if re.search(r"[\x00-\x1f]", str(path)):  # "sales\new.csv" is valid TOML, and contains a line break
        raise UserError(f"{str(path)!r}: {MISSING_FILE}. Write the path with forward slashes.")
    if (path / LOG_DIRECTORY).is_dir():
        contents = inspect_delta_table(path, as_whole=whole_delta_tables)
        return [contents] if isinstance(contents, InputFile) else [path / name for name in contents]
    if path.is_dir():
        matches = [
            entry for entry in path.rglob("*") if is_table_name(PurePosixPath(entry.relative_to(path).as_posix()))
        ]
    else:
        root = next(parent for parent in path.parents if parent.is_dir())  # its name may contain glob characters
        names = glob.glob(str(path.relative_to(root)), root_dir=root, recursive=True)  # noqa: PTH207
        matches = [root / name for name in names if not _is_auxiliary_file(Path(name))]
    file_paths = sorted(entry for entry in matches if entry.is_file())
    if not file_paths:
        cause = EMPTY_DIRECTORY if path.is_dir() else MISSING_FILE
        raise UserError(f"{path}: {cause}. A path in the settings is relative to the settings file.")
    directories = {directory for entry in file_paths if entry.suffix == ".parquet" for directory in entry.parents}
    for directory in sorted(directories):
        for log_pattern, table_format in TABLE_FORMATS_BY_LOG.items():
            if any(directory.glob(log_pattern)):
                raise _build_superseded_files_error(directory, table_format)
    return file_paths


def _expand_url(url: RemoteUrl, whole_delta_tables: bool) -> tuple[list[Entry], bool]:
    objects, is_directory = list_objects(url)
    if not is_directory:
        matches = [entry for entry in objects if entry.url == url or not _is_auxiliary_file(PurePosixPath(entry.url))]
        if not matches:
            raise UserError(f"{url}: {MISSING_FILE}.")
        if matches[0].url != url:
            _validate_glob_has_no_log(url, matches)
        return list(matches), False

    directory = url.rstrip("/")
    objects_by_name = {entry.url.partition(f"{directory}/")[2] or entry.url.name: entry for entry in objects}
    if any(name.startswith(f"{LOG_DIRECTORY}/") for name in objects_by_name):
        contents = inspect_delta_table(RemoteUrl(directory), as_whole=whole_delta_tables)
        if isinstance(contents, InputFile):
            return [contents], True
        if not objects_by_name.keys() >= set(contents):  # a commit has followed the listing
            raise build_changed_file_error(url)
        return [objects_by_name[name] for name in contents], True
    _validate_no_log(objects)
    matches = [entry for name, entry in objects_by_name.items() if is_table_name(PurePosixPath(name))]
    if not matches:
        raise UserError(f"{url}: {EMPTY_DIRECTORY}.")
    return list(matches), True


def _validate_glob_has_no_log(url: RemoteUrl, matches: Sequence[RemoteObject]) -> None:
    """Look for a transaction log under the glob's fixed directory, if it selects Parquet files."""
    if any(entry.url.endswith(".parquet") for entry in matches):
        fixed_part = re.split(r"[*?\[]", url)[0]
        objects, _ = list_objects(RemoteUrl(fixed_part.rpartition("/")[0]))
        _validate_no_log(objects, matches)


def _validate_no_log(objects: Sequence[RemoteObject], matches: Sequence[RemoteObject] | None = None) -> None:
    for entry in objects:
        for log_pattern, table_format in TABLE_FORMATS_BY_LOG.items():
            if PurePosixPath(entry.url).match(log_pattern):
                directory = entry.url.rsplit("/", maxsplit=2)[0]
                if any(match.url.startswith(f"{directory}/") for match in matches or objects):
                    raise _build_superseded_files_error(directory, table_format)


def _is_auxiliary_file(path: PurePath) -> bool:
    """Return whether `path` is an Excel lock file, macOS metadata, or a Spark marker such as _SUCCESS."""
    is_marker = path.name.startswith("_") and path.suffix.lower() not in TABLE_SUFFIXES
    return is_marker or any(part.startswith(("~$", "__MACOSX", "_temporary")) for part in path.parts)


def _build_superseded_files_error(directory: Path | str, table_format: str) -> UserError:
    advice = "Export the table as plain Parquet or CSV."
    if table_format == "Delta Lake":
        advice = "Give that directory itself as the path."
    return UserError(
        f"{directory} is a {table_format} table, whose directory also holds superseded files that would count twice. "
        + advice
    )
