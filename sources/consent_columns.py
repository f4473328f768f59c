"""Finds the consent and opt-out columns in the headers of all input files, so that no refusal is overlooked."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, count

from tillwise.config.sources import ALL_CHANNELS, ByChannel, Columns, Customers, Transactions
from tillwise.runtime.errors import UserError
from tillwise.sources.cells.consent_answers import map_consent_fields
from tillwise.sources.vocabulary import (
    contains_role_keyword,
    get_header_keys,
    load_vocabulary,
    may_have_role,
    normalize_header,
)

CONSENT_ROLES = ("consent", "opt_out")

type ColumnsByChannel = dict[str, str | int]


@dataclass(frozen=True)
class FileHeader:
    """The header row of one input file.

    Attributes:
        file_name: The file's name in messages.
        names: The column names. Empty if the file has no header row.
        joined_table: The name of the joined table that the file belongs to, if any.
    """

    file_name: str
    names: tuple[str, ...]
    joined_table: str | None = None

    def qualify_name(self, name: str) -> str:
        """Return a column's name as the settings spell it, such as "orders.Unsubscribed"."""
        return f"{self.joined_table}.{name}" if self.joined_table else name

    def drop_columns(self, qualified_names: Iterable[str]) -> FileHeader:
        keys = set(map(normalize_header, qualified_names))
        names = tuple(name for name in self.names if normalize_header(self.qualify_name(name)) not in keys)
        return replace(self, names=names)

    def has_column(self, name: str | int) -> bool:
        return normalize_header(name) in map(normalize_header, self.names)


def add_consent_columns[T: (Transactions, Customers)](table: T, headers: Sequence[FileHeader]) -> T:
    """Add the unambiguous consent and opt-out columns of any file to the settings of a table.

    If the settings name a consent column, only opt-out columns are added. `consent = ""` adds none. An opt-out column
    that the settings name as `consent` is moved to `opt_out`.

    Raises:
        UserError: Some of the files have a column that may hold refusals and is still unnamed.
    """
    columns = table.columns
    headers = [header.drop_columns(table.ignore_columns) for header in headers]
    configured = {role: _to_columns_by_channel(getattr(columns, role)) for role in CONSENT_ROLES}
    resolved = {role: dict(by_channel) for role, by_channel in configured.items()}
    for channel, name in configured["consent"].items():
        if contains_role_keyword(name, "opt_out", "parts"):
            del resolved["consent"][channel]
            _add_column(resolved["opt_out"], channel, name)
    for role, implied in classify_consent_columns(_find_implied_names(columns, headers)).items():
        for channel, name in implied.items():
            _add_column(resolved[role], channel, name)

    changes = {role: by_channel for role, by_channel in resolved.items() if by_channel != configured[role]}
    completed = columns.model_copy(update=changes)
    if columns.consent != "" and columns.opt_out != "":
        section = "transactions" if isinstance(table, Transactions) else "customers"
        _validate_unnamed_columns(completed, headers, section)
    return table.model_copy(update={"columns": completed})


def classify_consent_columns(names: Sequence[str], opt_out_names: Collection[str] = ()) -> dict[str, dict[str, str]]:
    """Group column names by role (`consent` or `opt_out`) and channel. A single column applies to all channels.

    Those in `opt_out_names` are opt-out columns, whatever they are called.
    """
    columns_by_role: dict[str, dict[str, str]] = {}
    for name in names:
        is_opt_out = name in opt_out_names or contains_role_keyword(name, "opt_out", "parts")
        role = "opt_out" if is_opt_out else "consent"
        channel = _infer_channel(name) if len(names) > 1 else ALL_CHANNELS
        _add_column(columns_by_role.setdefault(role, {}), channel, name)
    return columns_by_role


def find_absent_consent_columns(source: Transactions, headers: Sequence[FileHeader]) -> list[tuple[str, ...]]:
    """List, for each sales file, the consent and opt-out columns that it lacks, as keys of `source.columns.named`.

    A file may lack a column that only later files introduce, or that it has under another configured name.

    Args:
        source: The settings, with their implied columns.
        headers: The headers of the sales files, in the order of the files' names.

    Raises:
        UserError: A file lacks a column that an earlier file has, so its refusals would be missed.
    """
    named = source.get_table_mapping(None)
    fields = map_consent_fields(named)
    # A column that is in no header is named by position, or is misspelt, which the file reader reports.
    files_by_column = {
        key: {index for index, header in enumerate(headers) if header.has_column(named[key])}
        for key in fields
        if isinstance(named[key], str)
    }
    absent: list[list[str]] = [[] for _ in headers]
    for key, file_indices in files_by_column.items():
        if not file_indices:
            continue
        first_index = min(file_indices)
        renamed_in: set[int] = set()
        for other_key, other_indices in files_by_column.items():
            same_role = other_key.startswith("consent") == key.startswith("consent")
            if same_role and fields[other_key] == fields[key] and other_indices.isdisjoint(file_indices):
                renamed_in |= other_indices
        for index, header in enumerate(headers):
            if index in file_indices or not header.names:
                continue
            if index > first_index and index not in renamed_in:
                raise _build_dropped_column_error(header, headers[first_index], named[key])
            absent[index].append(key)
    return [tuple(keys) for keys in absent]


def drop_consent_columns(source: Transactions, keys: Collection[str]) -> Transactions:
    """Return `source` without the consent and opt-out columns that `keys` of `source.columns.named` stand for."""
    dropped_names = {source.columns.headers_by_role[key] for key in keys}
    changes = {}
    for role in CONSENT_ROLES:
        by_channel = _to_columns_by_channel(getattr(source.columns, role))
        if not dropped_names.isdisjoint(by_channel.values()):
            changes[role] = {channel: name for channel, name in by_channel.items() if name not in dropped_names}
    return source.model_copy(update={"columns": source.columns.model_copy(update=changes)})


def _find_implied_names(columns: Columns, headers: Iterable[FileHeader]) -> list[str]:
    """List the unnamed columns of any file whose name alone shows that they hold consent or opt-outs."""
    configured = dict(columns)
    if configured["consent"] == "":
        return []
    unambiguous_keys: set[str] = set()
    if configured["consent"] is None:
        unambiguous_keys.update(get_header_keys("consent"))
    if configured["opt_out"] != "":
        unambiguous_keys.update(get_header_keys("opt_out"))
    names = {
        normalize_header(header.qualify_name(name)): header.qualify_name(name)
        for header in headers
        for name in header.names
        if normalize_header(name) in unambiguous_keys
    }
    named_keys = set(map(normalize_header, columns.headers_by_role.values()))
    return [name for key, name in names.items() if key not in named_keys]


def _validate_unnamed_columns(columns: Columns, headers: Sequence[FileHeader], section: str) -> None:
    """Reject a possible consent column that only some files have: the settings may be based on another file."""
    seen_keys = set(map(normalize_header, columns.headers_by_role.values()))
    for header in headers:
        for name in header.names:
            qualified_name = header.qualify_name(name)
            if normalize_header(qualified_name) in seen_keys:
                continue
            seen_keys.add(normalize_header(qualified_name))
            if not any(may_have_role(name, role) for role in CONSENT_ROLES):
                continue
            same_table = (other for other in headers if other.names and other.joined_table == header.joined_table)
            if not all(other.has_column(name) for other in same_table):
                raise UserError(
                    f'{header.file_name}: column "{name}" may hold refusals, but the settings do not name it, and only '
                    f'some of the files have it. Name "{qualified_name}" as consent or opt_out under '
                    f"[{section}.columns]. If it is neither, list it in ignore_columns under [{section}]."
                )


def _build_dropped_column_error(header: FileHeader, earlier_header: FileHeader, name: str | int) -> UserError:
    return UserError(
        f'{header.file_name}: there is no column "{name}", which {earlier_header.file_name} has, so later refusals '
        "would be missed. Export the later files with that column, even if it is empty. If it was renamed, give both "
        f'names under [transactions.columns], as in {{ all = "{name}", "all 2" = "..." }}.'
    )


def _infer_channel(name: str) -> str:
    for channel, parts in load_vocabulary("headers")["channels"].items():
        if any(normalize_header(part) in normalize_header(name) for part in parts):
            return channel
    return ALL_CHANNELS


def _to_columns_by_channel(setting: ByChannel | None) -> ColumnsByChannel:
    if isinstance(setting, dict):
        return setting
    return {ALL_CHANNELS: setting} if setting else {}


def _add_column[T](by_channel: dict[str, T], channel: str, name: T) -> None:
    """Add a column under `channel`, or under a numbered key such as "email 2" if that is taken."""
    base_channel = channel.partition(" ")[0]
    numbered_keys = (f"{base_channel} {number}" for number in count(2))
    free_key = next(key for key in chain([channel], numbered_keys) if key not in by_channel)
    by_channel[free_key] = name
