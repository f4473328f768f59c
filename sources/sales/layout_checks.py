"""Checks the settings against the first rows of a sales file."""

import re

import numpy as np

from tillwise.config.sources import Transactions
from tillwise.runtime.errors.parsing_errors import LineTotalAsPriceError
from tillwise.schemas.notes import Note
from tillwise.schemas.parsing import CustomerNamesNote, MissingCustomerTableNote
from tillwise.sources.cells.identities import is_product, parse_number_cells
from tillwise.sources.sales.exports import find_configured_export
from tillwise.sources.sales.previews import TablePreview
from tillwise.sources.unused_columns import list_unused_names
from tillwise.sources.vocabulary import contains_role_keyword

PERSONAL_NAME_PATTERN = re.compile(r"[^\d@_]{2,} [^\d@_]{2,}")
MIN_NAME_SHARE = 0.8


def validate_unit_price(source: Transactions, preview: TablePreview, file_name: str) -> None:
    """Raise `LineTotalAsPriceError` if the `unit_price` column equals an unused column times the quantity."""
    columns = source.columns
    if columns.amount or not (columns.unit_price and columns.quantity):
        return
    totals = parse_number_cells(preview.get_cells(columns.unit_price))
    quantities = parse_number_cells(preview.get_cells(columns.quantity))
    if totals is None or quantities is None:
        return
    for name in list_unused_names(preview.names, [*source.column_mapping.values(), *source.ignore_columns]):
        prices = parse_number_cells(preview.cells[name])
        if prices is not None and is_product(totals, prices, quantities):
            raise LineTotalAsPriceError(file_name, columns.unit_price, name, columns.quantity)


def build_layout_notes(source: Transactions, preview: TablePreview, has_customer_table: bool) -> list[Note]:
    """Return notes on customers who are identified by name, and on a shop system's missing export of customers."""
    notes: list[Note] = []
    header = source.columns.customer
    if not header:
        return notes
    ids = [cell for cell in preview.get_cells(header) if cell]
    has_names = bool(ids) and np.mean([bool(PERSONAL_NAME_PATTERN.fullmatch(cell)) for cell in ids]) >= MIN_NAME_SHARE
    export = find_configured_export(source, preview.names)
    is_name_column = export is not None and header in export.columns.get("customer_name", ())
    if has_names or is_name_column or contains_role_keyword(header, "customer", "name_parts"):
        notes.append(CustomerNamesNote(header=header))
    if export and export.customer_table and not has_customer_table:
        notes.append(MissingCustomerTableNote(table=export.customer_table.name, reason=export.customer_table.reason))
    return notes
