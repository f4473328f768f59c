"""Reads a file's header and first rows, for the checks that precede parsing."""

from codecs import BOM_UTF8
from dataclasses import dataclass
from itertools import zip_longest

from tillwise.schemas.parsing import InputFile
from tillwise.sources.formats import limits
from tillwise.sources.formats.header_row import ColumnMapping, match_header_row
from tillwise.sources.formats.input_files import get_partition_columns, open_bytes
from tillwise.sources.formats.json_lines import is_json
from tillwise.sources.formats.table_readers import read_previews
from tillwise.sources.vocabulary import normalize_header


@dataclass(frozen=True)
class TablePreview:
    """A table's column names, which are empty if it has no header row, and its first cells by name."""

    names: tuple[str, ...]
    cells: dict[str, list[str]]

    def get_cells(self, header: str | int) -> list[str]:
        """Return the first cells of the column that `header` names, or none if there is no such column."""
        key = normalize_header(header)
        return next((cells for name, cells in self.cells.items() if normalize_header(name) == key), [])


def read_preview(file: InputFile, columns: ColumnMapping, encoding: str | None) -> TablePreview:
    """Read the start of the sheet whose header has the most of `columns`."""
    best_preview = TablePreview((), {})
    best_match_count = 0
    for rows in read_previews(file, encoding).values():
        match_count, row_index = match_header_row(rows, columns)
        if match_count > best_match_count:
            best_match_count = match_count
            names = tuple(rows[row_index])
            table_columns = zip_longest(*rows[row_index:], fillvalue="")
            cells = {column[0]: [cell.strip() for cell in column[1:]] for column in table_columns}
            best_preview = TablePreview(names, cells)
    return best_preview


def read_header(file: InputFile, columns: ColumnMapping, encoding: str | None) -> tuple[str, ...]:
    """Read the names of a file's columns, with those of its `key=value` directories. Empty without a header row."""
    names = read_preview(file, columns, encoding).names
    return (*names, *get_partition_columns(file)) if names else ()


def read_first_line(file: InputFile) -> bytes | None:
    """Read the first line of a delimited text file, or return None if that line cannot determine its columns."""
    if not file.is_text or get_partition_columns(file):
        return None
    with open_bytes(file) as stream:
        line = stream.readline(limits.MAX_LINE_BYTES)
    return None if is_json(line.removeprefix(BOM_UTF8)) else line
