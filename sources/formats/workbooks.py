"""Reads Excel and OpenDocument workbooks."""

import re
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date
from itertools import islice
from typing import Any

lazy from python_calamine import CalamineError, CalamineWorkbook, MergedCellsNotSupported

from tillwise.runtime.errors import UserError, find_closest_name
from tillwise.schemas.parsing import InputFile
from tillwise.sources.cells.dates import MAX_SERIAL_DATE
from tillwise.sources.cells.numbers import NUMBER_COLUMNS
from tillwise.sources.formats import limits
from tillwise.sources.formats.header_row import ColumnMapping, HeaderRow, Row, find_header, match_header_row
from tillwise.sources.formats.remote_files import get_local_path
from tillwise.sources.formats.row_batch import RowBatch, build_column, format_cell

EPOCH_1904_OFFSET_DAYS = 1462  # from the default epoch of serial dates
MONTHS_PER_YEAR = 12


def read_workbook(file: InputFile, mapping: ColumnMapping) -> Iterator[RowBatch]:
    """Read the sheet that the settings name, else the one that has the expected headers."""
    sheet, header = _select_sheet(file, mapping)
    cells_by_role = _read_columns(sheet, header)
    if "date" in cells_by_role:
        _validate_date_cells(cells_by_role["date"], file.name)
        if _uses_1904_epoch(file):
            cells_by_role["date"] = [_shift_serial_date(cell) for cell in cells_by_role["date"]]
    if any(cells_by_role.values()):
        columns = {role: build_column(cells, role in NUMBER_COLUMNS) for role, cells in cells_by_role.items()}
        yield RowBatch.from_columns(columns, header.first_data_row + 1)


def open_sheets(file: InputFile) -> dict[str, Any]:
    """Return the non-empty sheets by name: all of them, or only `file.part`."""
    try:
        with get_local_path(file).open("rb") as stream:
            workbook = CalamineWorkbook.from_filelike(stream)
        names = workbook.sheet_names
        if file.part is not None:
            names = [_resolve_sheet_name(file.part, names, file.name)]
        sheets = {name: _load_sheet(workbook, name) for name in names}
    except CalamineError as error:
        raise UserError(f"{file.name}: the workbook cannot be opened ({error}). Save it again, or as CSV.") from None
    if sum(sheet.height * sheet.width for sheet in sheets.values()) > limits.MAX_WORKBOOK_CELLS:
        raise UserError(
            f"{file.name}: it has more than the limit of {limits.MAX_WORKBOOK_CELLS:,} cells. Save it as CSV."
        )
    return {name: sheet for name, sheet in sheets.items() if sheet.height}


def read_sheet_rows(sheet: Any) -> Iterator[Row]:
    """Lazily read a sheet's rows as text."""
    return ([format_cell(cell) for cell in row] for row in sheet.iter_rows())


def _resolve_sheet_name(requested_name: str, names: list[str], file_name: str) -> str:
    if requested_name in names:
        return requested_name
    closest_name = find_closest_name(requested_name, names) or ""
    if closest_name.casefold() != requested_name.casefold():
        raise UserError(f'{file_name}: there is no sheet "{requested_name}". The nearest is "{closest_name}".')
    return closest_name


def _select_sheet(file: InputFile, mapping: ColumnMapping) -> tuple[Any, HeaderRow]:
    sheets = open_sheets(file)
    row_count = limits.MAX_TITLE_LINES + 1
    previews = {name: list(islice(read_sheet_rows(sheet), row_count)) for name, sheet in sheets.items()}
    match_counts = {name: match_header_row(rows, mapping)[0] for name, rows in previews.items()}
    best_names = [name for name in sheets if match_counts[name] == max(match_counts.values())]
    header = find_header(previews[best_names[0]] if sheets else [], mapping, file.name)
    if len(best_names) > 1:
        quoted_names = ", ".join(f'"{name}"' for name in best_names)
        raise UserError(
            f'{file.name}: several sheets hold these columns. Set sheet = "{best_names[0]}" to read one, '
            f"or sheet = [{quoted_names}] to read them all."
        )
    return sheets[best_names[0]], header


def _read_columns(sheet: Any, header: HeaderRow) -> dict[str, list[Any]]:
    """Return each role's data cells. A merged cell fills all its rows, except a number, which would count twice."""
    columns: dict[int, list[Any]] = {index: [] for index in header.indices.values()}
    for row in sheet.iter_rows():
        for index, cells in columns.items():
            cells.append(row[index])
    number_indices = {index for role, index in header.indices.items() if role in NUMBER_COLUMNS}
    for index, first_row, last_row in _list_merged_ranges(sheet):
        if index not in columns or index in number_indices or first_row < header.first_data_row:
            continue
        cells = columns[index]
        for row_index in range(first_row + 1, min(last_row + 1, len(cells))):
            cells[row_index] = cells[first_row]
    return {role: columns[index][header.first_data_row :] for role, index in header.indices.items()}


def _validate_date_cells(cells: Sequence[Any], file_name: str) -> None:
    """Reject dates that a spreadsheet parsed in the wrong order: as month/day, 08/03 converts and 25/03 stays text."""
    converted_days = {cell.day for cell in cells if isinstance(cell, date)}
    matches = [re.match(r"\s*(\d\d?)[-/.](\d\d?)[-/.]", cell) for cell in set(cells) if isinstance(cell, str)]
    text_days = [max(map(int, match.groups())) for match in matches if match]
    if converted_days and text_days and max(converted_days) <= MONTHS_PER_YEAR < min(text_days):
        raise UserError(
            f"{file_name}: the dates up to the 12th are date cells and the later ones are text, so a spreadsheet has "
            "swapped day and month in the first kind. Use the export as it was before it was opened."
        )


def _load_sheet(workbook: Any, name: str) -> Any:
    try:
        return workbook.get_sheet_by_name(name, load_merged_cells=True)
    except MergedCellsNotSupported:
        return workbook.get_sheet_by_name(name, load_merged_cells=False)


def _list_merged_ranges(sheet: Any) -> Iterator[tuple[int, int, int]]:
    """Yield each merged range's column, first row and last row, indexed as in `iter_rows`. ODS reports none."""
    with suppress(MergedCellsNotSupported):
        for (first_row, first_column), (last_row, _) in sheet.merged_cell_ranges:
            yield first_column - sheet.start[1], first_row, last_row


def _uses_1904_epoch(file: InputFile) -> bool:
    with suppress(zipfile.BadZipFile, KeyError), zipfile.ZipFile(get_local_path(file)) as archive:
        return bool(re.search(rb'date1904="(1|true)"', archive.read("xl/workbook.xml")))
    return False


def _shift_serial_date(cell: Any) -> Any:
    """Move a plain number from the 1904 epoch. Calamine converts only the cells that are formatted as dates."""
    if type(cell) in (int, float) and cell < MAX_SERIAL_DATE:
        return cell + EPOCH_1904_OFFSET_DAYS
    return cell
