"""Reads the product and customer tables."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from tillwise.analysis.ledger.text import convert_to_text, is_blank, is_in
from tillwise.config.sources import Columns, Customers, ProductColumns, Products, Words
from tillwise.runtime.errors import UserError
from tillwise.schemas.parsing import InputFile, UnknownValues
from tillwise.sources.cells.consent_answers import read_consent
from tillwise.sources.cells.ids import (
    clean_ids,
    clean_labels,
    clean_product_ids,
    remove_text_marks,
    validate_ids_not_rounded,
)
from tillwise.sources.cells.numbers import DecimalMarkDetector, is_numeric, read_numbers
from tillwise.sources.formats.input_files import find_inputs, verify_unchanged
from tillwise.sources.formats.row_batch import RowBatch, validate_cell_counts
from tillwise.sources.formats.table_readers import read_row_batches
from tillwise.sources.unknown_values import count_unknown_values, validate_unknown_values

# By id column: the attributes that the result always has, even if the settings do not name them.
REQUIRED_ATTRIBUTES = {"product": ("product_name", "category"), "customer": ("gender", "age")}
MAX_EXAMPLE_COUNT = 5


def read_lookup_table(files: Sequence[InputFile], table: Products | Customers) -> pd.DataFrame:
    """Read the distinct rows of a `ListedProduct` or `ListedCustomer` table, sorted."""
    words = table.words if isinstance(table, Customers) else Words()
    frames = []
    for file in files:
        with verify_unchanged(file):
            batches = read_row_batches(file, table.columns.headers_by_role, table.encoding)
            frames.append(parse_lookup_rows(batches, table.columns, file.name, words))
    return _sort_distinct_rows(frames)


def parse_lookup_rows(batches: Iterable[RowBatch], columns: Columns, file_name: str, words: Words) -> pd.DataFrame:
    """Parse one file of the product or customer table into distinct, sorted rows. Rows without an id are dropped."""
    id_role = "product" if isinstance(columns, ProductColumns) else "customer"
    clean = clean_product_ids if id_role == "product" else clean_ids
    unknown_values: dict[str, UnknownValues] = {}
    frames = []
    for batch in batches:
        validate_cell_counts(batch, file_name)
        ids = clean(convert_to_text(batch.columns[id_role]))
        validate_ids_not_rounded(ids, batch.line_numbers, file_name, columns.headers_by_role[id_role])
        has_id = ~is_blank(ids)

        texts = {id_role: ids}
        for role in REQUIRED_ATTRIBUTES[id_role]:
            texts[role] = clean_labels(convert_to_text(batch.columns.get(role, pa.repeat("", len(ids)))))
        if "brand" in batch.columns:
            texts["brand"] = clean_labels(convert_to_text(batch.columns["brand"]))
        if "parent_product" in batch.columns:
            texts["parent_product"] = clean_product_ids(convert_to_text(batch.columns["parent_product"]))
        if "cost" in batch.columns:
            texts["cost"] = _read_unit_costs(batch.columns["cost"])
        answers, unknown_masks = read_consent(batch.columns, words)
        for field, field_answers in answers.items():
            texts[field] = convert_to_text(field_answers)
        for role, is_unknown in unknown_masks.items():
            count_unknown_values(unknown_values, batch, role, is_unknown & has_id)
        frames.append(pa.table(texts).filter(has_id).to_pandas())

    row_count = sum(map(len, frames))
    if not row_count:
        raise UserError(f"{file_name}: there is a header and nothing under it. Export it again.")
    validate_unknown_values([(file_name, unknown_values)], row_count, columns.headers_by_role, "customers")
    return _sort_distinct_rows(frames)


def read_customer_columns(
    table: Customers,
    headers: Sequence[str | int],
    customers: Sequence[str],
    encoding: str | None = None,
    *,
    allow_conflicts: bool = False,
) -> pd.DataFrame:
    """Read columns of the customer table as they are written, apart from an apostrophe that marks digits as text.

    Args:
        table: The settings of the customer table.
        headers: The columns to read.
        customers: The ids to return a row for. One that is not in the table has blank cells.
        encoding: Used if `table` sets none.
        allow_conflicts: If true, a customer whose rows differ takes the first non-blank value of each column.

    Raises:
        UserError: A customer's rows differ in these columns, so either address could be the wrong one.
    """
    value_roles = [str(index) for index in range(len(headers))]
    headers_by_role = {"customer": table.columns.customer} | dict(zip(value_roles, headers, strict=True))
    customer_ids = pd.Series(customers, dtype="str")
    frames = [pd.DataFrame(columns=[*headers_by_role, "file", "line"], dtype="str")]
    for file in find_inputs(table.path, table.sheet):
        with verify_unchanged(file):
            for batch in read_row_batches(file, headers_by_role, table.encoding or encoding):
                validate_cell_counts(batch, file.name)
                texts = {role: remove_text_marks(convert_to_text(column)) for role, column in batch.columns.items()}
                texts["customer"] = clean_ids(texts["customer"])
                frame = pa.table(texts).to_pandas().assign(file=file.name, line=batch.line_numbers)
                frames.append(frame[is_in(frame.customer, customer_ids)])
    rows = pd.concat(frames, ignore_index=True).drop_duplicates(list(headers_by_role))

    conflicts = rows[rows.customer.duplicated()]
    values = rows.set_index("customer")[value_roles]
    if len(conflicts):
        if not allow_conflicts:
            raise UserError(
                f"{conflicts.file.iloc[0]}: line {conflicts.line.iloc[0]} lists a customer again with other details "
                f"for the mailing, as {len(conflicts):,} lines do in all. Keep one row for each customer.",
                conflicts.customer[:MAX_EXAMPLE_COUNT],
            )
        is_blank_cell = values.apply(lambda column: column.str.strip() == "")
        values = values.mask(is_blank_cell).groupby("customer").first().fillna("")
    values = values.reindex(np.asarray(customers), fill_value="")
    return values.set_axis(list(headers), axis=1).reset_index(drop=True)


def _read_unit_costs(column: pa.Array) -> pa.Array:
    """Parse costs in currency units, with NaN for a cell that is blank, unreadable or 0.

    If every cell fits both decimal marks, the point is assumed. A wrong guess is off by a factor of 1,000, so the
    ledger counts those costs as implausible.
    """
    detector = DecimalMarkDetector()
    if not is_numeric(column):
        detector.observe(convert_to_text(column))
    costs = np.abs(read_numbers(column, detector.infer_mark() or "."))
    return pa.array(np.where(np.isfinite(costs) & (costs > 0), costs, np.nan))


def _sort_distinct_rows(frames: list[pd.DataFrame]) -> pd.DataFrame:
    rows = pd.concat(frames).drop_duplicates()
    return rows.sort_values(list(rows.columns), ignore_index=True)
