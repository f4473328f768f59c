"""Removes erased customer ids from the tables that are read from the user's data, before they are stored."""

import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tillwise.analysis.ledger.text import clean_and_encode, convert_to_text
from tillwise.config.sources import Transactions
from tillwise.schemas.base import Schema
from tillwise.schemas.campaign_tables import CustomerId
from tillwise.schemas.ledger_records import ERASED_ID
from tillwise.schemas.sales import CONSENT, NO, ListedCustomer, OptOut, Sale, SetAside, SetAsideRefusal
from tillwise.sources.opt_outs import ID_SEPARATOR_PATTERN, MIN_ID_LENGTH
from tillwise.sources.vocabulary import normalize_header
from tillwise.storage.atomic import write_atomically
from tillwise.storage.erasure.register import ErasureRegister

PERSONAL_FIELD_PREFIXES = ("customer", "gender", "age", "consent", "opt_out")
SET_ASIDE_METADATA_COLUMNS = ("file", "line", "reason", "column_at_fault")  # the other columns are the line's cells

type ErasureFilter = Callable[[pa.Table, ErasureRegister], pa.Table]


def is_set_aside_table(column_names: Sequence[str]) -> bool:
    """Return whether these are the columns of a `SetAside` table, in Parquet or CSV."""
    return set(SET_ASIDE_METADATA_COLUMNS) <= set(column_names)


def match_erased_rows(table: pa.Table, register: ErasureRegister, id_column: str = "customer") -> np.ndarray:
    """Return a Boolean mask of the rows that hold an erased id. A line that was set aside may have it in any cell."""
    is_erased = np.zeros(len(table), bool)
    if id_column in table.column_names:
        is_erased |= register.match_ids(table[id_column])
    if is_set_aside_table(table.column_names):
        for name in set(table.column_names).difference(SET_ASIDE_METADATA_COLUMNS):
            is_long_enough = pc.utf8_length(table[name]).fill_null(0).to_numpy() >= MIN_ID_LENGTH
            is_erased |= register.match_ids(table[name]) & is_long_enough
    return is_erased


def redact_query_result(path: Path, source: Transactions, register: ErasureRegister) -> None:
    """Rewrite a saved query result so that the rows of erased customers keep only the fields of the sale itself."""
    if not register or not source.columns.customer:
        return
    sale_headers = [
        header
        for field, header in source.get_table_mapping(None).items()
        if not field.startswith(PERSONAL_FIELD_PREFIXES)
    ]
    # The reader and the writer close first, because Windows cannot replace an open file.
    with (
        write_atomically(path) as temporary_path,
        pq.ParquetFile(path) as reader,
        pq.ParquetWriter(temporary_path, reader.schema_arrow) as writer,
    ):
        sale_indices = _get_column_indices(reader.schema_arrow.names, sale_headers)
        id_headers = filter(None, [source.columns.customer, source.columns.customer_fallback])
        id_indices = _get_column_indices(reader.schema_arrow.names, id_headers)
        for batch in reader.iter_batches():
            is_erased = np.zeros(len(batch), bool)
            for index in id_indices:
                is_erased |= register.match_ids(convert_to_text(batch[index]))
            columns = [
                column if index in sale_indices else pc.if_else(is_erased, None, column)
                for index, column in enumerate(batch.columns)
            ]
            writer.write_batch(pa.record_batch(columns, reader.schema_arrow))


def _get_column_indices(column_names: Sequence[str], headers: Iterable[str | int]) -> list[int]:
    """Return the indices of the columns that `headers` select, by name or by 1-based position."""
    keys = {normalize_header(header) if isinstance(header, str) else header for header in headers}
    return [index for index, name in enumerate(column_names) if normalize_header(name) in keys or index + 1 in keys]


def _anonymize_sales(sales: pa.Table, register: ErasureRegister) -> pa.Table:
    """Blank the personal fields of erased customers' lines. The lines still count in the shop's totals."""
    is_erased = register.match_ids(sales["customer"])
    if not is_erased.any() and not _has_unused_erased_id(sales["customer"], register):
        return sales
    if "basket" in sales.column_names:  # some tills build the receipt number from the customer id
        erased_lines = sales.filter(is_erased).select(["customer", "basket"]).to_pylist()
        basket_has_id = is_erased.copy()
        basket_has_id[is_erased] = [line["customer"] in line["basket"] for line in erased_lines]
        baskets = pc.if_else(basket_has_id, "", sales["basket"])
        sales = sales.set_column(sales.column_names.index("basket"), "basket", baskets)
    for index, name in enumerate(sales.column_names):
        if name.startswith(PERSONAL_FIELD_PREFIXES):
            texts = pc.if_else(is_erased, "", convert_to_text(sales[name].combine_chunks()))
            sales = sales.set_column(index, name, clean_and_encode(texts, lambda values: values))
    return sales


def _has_unused_erased_id(customer_ids: pa.ChunkedArray, register: ErasureRegister) -> bool:
    """Return whether a dictionary lists an erased id that no row uses, as when all its lines were set aside."""
    for chunk in customer_ids.chunks:
        row_counts = np.bincount(chunk.indices, minlength=len(chunk.dictionary))
        if register.match_ids(chunk.dictionary.filter(row_counts == 0)).any():
            return True
    return False


def _blank_set_aside_cells(lines: pa.Table, register: ErasureRegister) -> pa.Table:
    is_erased = match_erased_rows(lines, register)
    columns = [
        column if name in SET_ASIDE_METADATA_COLUMNS else pc.if_else(is_erased, pa.scalar("", column.type), column)
        for name, column in zip(lines.column_names, lines.columns, strict=True)
    ]
    return pa.table(columns, lines.schema)


def _drop_erased_rows(table: pa.Table, register: ErasureRegister) -> pa.Table:
    return table.filter(~register.match_ids(table["customer"]))


def _redact_customer_table(customers: pa.Table, register: ErasureRegister) -> pa.Table:
    """Drop erased customers' rows, except for a refusal of consent that also suppresses a similar id."""
    is_erased = register.match_ids(customers["customer"])
    erased_rows = customers.filter(is_erased).to_pandas()
    is_refusal = erased_rows.filter(regex=CONSENT) == NO
    is_retained = register.match_shared_opt_outs(erased_rows.customer.tolist()) & is_refusal.any(axis="columns")
    refusals = erased_rows.assign(gender="", age="", **erased_rows[is_refusal.columns].where(is_refusal, ""))
    retained_rows = pa.Table.from_pandas(refusals[is_retained], customers.schema, preserve_index=False)
    return pa.concat_tables([customers.filter(~is_erased), retained_rows.replace_schema_metadata(None)])


def _redact_opt_outs(cells: pa.Table, register: ErasureRegister) -> pa.Table:
    """Reduce each row with an erased id to the tokens of that id's pattern, which may be other customers' ids."""
    frame = cells.to_pandas()
    frame["row"] = frame.groupby(["file", "sheet", "line"]).ngroup()
    tokens = frame.assign(token=[[cell, *re.split(ID_SEPARATOR_PATTERN, cell)] for cell in frame.customer]).explode(
        "token"
    )
    tokens["is_erased"] = register.match_ids(tokens.token.tolist())
    tokens = tokens[tokens.row.isin(tokens.row[tokens.is_erased])]

    patterns = _compute_id_patterns(tokens.token.astype("str"))
    is_redacted = tokens.is_erased & ~register.match_shared_opt_outs(tokens.token.tolist())
    kept_tokens = tokens.token.mask(is_redacted, ERASED_ID)[patterns.isin(patterns[tokens.is_erased])]
    kept_cells = kept_tokens.groupby(level=0).agg(lambda cell_tokens: " ".join(dict.fromkeys(cell_tokens)))
    frame.loc[tokens.index.unique(), "customer"] = kept_cells
    return pa.Table.from_pandas(frame.dropna(subset="customer"), cells.schema, preserve_index=False)


def _compute_id_patterns(tokens: pd.Series) -> pd.Series:
    """Replace each run of digits by "9", each run of letters by "a" and each e-mail address by "@"."""
    patterns = tokens.str.replace(r"\d+", "9", regex=True)
    patterns = patterns.str.replace(r"\S*@\S*", "@", regex=True)
    patterns = patterns.str.replace(r"[^\W\d]+", "a", regex=True)
    return patterns.str.replace(r"^[\W\d]*9[\W\d]*$", "9", regex=True)  # a number, however it is punctuated


# Every other table with customer ids is derived from these.
ERASURE_FILTERS: dict[type[Schema], ErasureFilter] = {
    Sale: _anonymize_sales,
    SetAside: _blank_set_aside_cells,
    SetAsideRefusal: _drop_erased_rows,
    ListedCustomer: _redact_customer_table,
    CustomerId: _drop_erased_rows,
    OptOut: _redact_opt_outs,
}
