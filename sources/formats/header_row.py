"""Finds a table's header row, and the index of each configured column."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tillwise.analysis.ledger.text import normalize_text
from tillwise.runtime.errors import UserError, find_closest_name
from tillwise.sources.formats import limits
from tillwise.sources.vocabulary import normalize_header

ColumnMapping = Mapping[str, str | int]
"""Each role's header in the file, or its position from 1. A mapping of positions only means that there is no header."""

Row = Sequence[str]

MAX_NARROW_TABLE_WIDTH = 3  # the first row of so narrow a table must be completely filled
MIN_FILLED_SHARE = 0.75  # of the modal cell count, for the first row of a wider table
MAX_SUGGESTION_LENGTH = 60
MAX_LISTED_HEADER_COUNT = 40
MAX_LISTED_HEADER_LENGTH = 40


@dataclass(frozen=True)
class HeaderRow:
    """A table's header, and the configured columns in it."""

    names: Row  # empty if the file has no header
    first_data_row: int  # from 0
    indices: dict[str, int]  # each role's column, from 0


def find_header(rows: Sequence[Row], mapping: ColumnMapping, file_name: str) -> HeaderRow:
    """Find the header among a file's first `rows`. Titles and empty rows may precede it.

    Raises:
        UserError: The table is empty, or a column of `mapping` is missing or ambiguous.
    """
    validate_shape(rows, file_name)
    positions = [header for header in mapping.values() if isinstance(header, int)]
    width = max(map(len, rows))
    if max(positions, default=0) > width:
        raise UserError(f"{file_name}: the settings name column {max(positions)}, and it has {width}.")
    if len(positions) == len(mapping):
        return HeaderRow((), find_first_full_row(rows), {role: int(header) - 1 for role, header in mapping.items()})
    match_count, row_index = match_header_row(rows, mapping)
    if not match_count:
        row_index = find_first_full_row(rows)
    names = rows[row_index]
    indices = {
        role: header - 1 if isinstance(header, int) else _find_column_index(names, header, file_name, match_count > 0)
        for role, header in mapping.items()
    }
    return HeaderRow(names, row_index + 1, indices)


def match_header_row(rows: Sequence[Row], mapping: ColumnMapping) -> tuple[int, int]:
    """Return the largest number of expected headers in one row, and the index of the first such row."""
    expected_keys = {normalize_header(header) for header in mapping.values() if isinstance(header, str)}
    best_count = 0
    best_index = 0
    for index, row in enumerate(rows[: limits.MAX_TITLE_LINES + 1]):
        match_count = len(expected_keys.intersection(map(normalize_header, row)))
        if match_count > best_count:
            best_count = match_count
            best_index = index
        if match_count == len(expected_keys):
            break
    return best_count, best_index


def find_first_full_row(rows: Sequence[Row]) -> int:
    """Return the index of the table's first row. A title fills fewer cells than the rows below it."""
    filled_counts = [sum(bool(cell.strip()) for cell in row) for row in rows]
    modal_count = find_mode([count for count in filled_counts if count])
    min_count = modal_count if modal_count <= MAX_NARROW_TABLE_WIDTH else MIN_FILLED_SHARE * modal_count
    return next((index for index, count in enumerate(filled_counts) if count and count >= min_count), 0)


def find_mode(values: Sequence[int]) -> int:
    """Return the most frequent value, the largest in a tie, or 0 if there are none."""
    frequencies = Counter(values)
    return max(frequencies, key=lambda value: (frequencies[value], value), default=0)


def validate_shape(rows: Sequence[Row], file_name: str) -> None:
    """Raise `UserError` if the table is empty or has too many columns."""
    if not any(cell.strip() for row in rows for cell in row):
        raise UserError(f"{file_name}: the file is empty. Export it again.")
    validate_column_count(max(map(len, rows)), file_name)


def validate_column_count(column_count: int, file_name: str) -> None:
    """Raise `UserError` if `column_count` exceeds the limit."""
    if column_count > limits.MAX_COLUMN_COUNT:
        raise UserError(
            f"{file_name}: it has {column_count:,} columns, and the limit is {limits.MAX_COLUMN_COUNT:,}. Export fewer."
        )


def _find_column_index(names: Row, header: str, file_name: str, is_confirmed_header: bool) -> int:
    """Return the index of `header` in `names`, by the strictest comparison that matches."""
    for normalize in (str.strip, normalize_text, normalize_header):
        indices = [index for index, name in enumerate(names) if normalize(name) == normalize(header)]
        if len(indices) == 1:
            return indices[0]
        if indices:
            positions = " or ".join(str(index + 1) for index in indices)
            raise UserError(
                f'{file_name}: {len(indices)} columns are called "{header}". In the settings, name the one that is '
                f"meant by its position: {positions}."
            )
    raise _build_missing_column_error(names, header, file_name, is_confirmed_header)


def _build_missing_column_error(names: Row, header: str, file_name: str, is_confirmed_header: bool) -> UserError:
    """An unconfirmed header may be a customer's row, so only the examples may quote it."""
    closest_name = find_closest_name(header, [name.strip()[:MAX_SUGGESTION_LENGTH] for name in names])
    suggestion = f'The nearest header is "{closest_name}".'
    listed_names = [name.strip()[:MAX_LISTED_HEADER_LENGTH] for name in names[:MAX_LISTED_HEADER_COUNT]]
    examples = [f"It has: {', '.join(listed_names)}"]
    if not is_confirmed_header:
        examples.insert(0, suggestion)
        suggestion = "It may have no header line."
    return UserError(
        f'{file_name}: there is no column "{header}". {suggestion} Correct the name in the settings.', examples
    )
