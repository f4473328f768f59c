"""Finds how the user's tables are related, and joins to the sales those that supply a missing column."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from tillwise.analysis.ledger.text import convert_to_text
from tillwise.config.sources import Join
from tillwise.runtime.errors.parsing_errors import RepeatedKeyError
from tillwise.sources.cells.identities import MIN_AGREEMENT
from tillwise.sources.formats.input_files import find_inputs
from tillwise.sources.inference.customer_column import assess_ids, choose_customer_column, list_customer_candidates
from tillwise.sources.inference.proposal import (
    MONEY_ROLES,
    Guess,
    HeaderMatch,
    Proposal,
    find_columns,
    propose_from_headers,
)
from tillwise.sources.inference.sales_columns import infer_sales_columns
from tillwise.sources.inference.table_samples import Column, TableSample
from tillwise.sources.sales.joins import load_table
from tillwise.sources.vocabulary import get_header_keys

MIN_MATCHED_SHARE = 0.5  # of the sales; a table that matches fewer is about something else, such as returns


def infer_joined_sales(sales: TableSample, other_tables: list[TableSample]) -> Proposal:
    """Infer the sales' columns, joining each table that supplies what they lack.

    An orders table may supply any column. A customer table supplies only a recurring id, and a product table only a
    price, because their dates and statuses are not those of the sale. A table that has no other use once it is joined
    is removed from `other_tables`.

    Raises:
        RepeatedKeyError: A table with several rows for an order has a column that the sales lack.
    """
    basket = propose_from_headers(sales.columns).get_column("basket")
    rejected_tables = {}
    for table in list(other_tables):
        try:
            if _join_columns(sales, table, basket, "basket", table.columns):
                other_tables.remove(table)
        except RepeatedKeyError as error:
            rejected_tables[table] = error
    proposal = infer_sales_columns(sales)
    missing_roles = {role for role, guess in proposal.guesses.items() if guess.column is None}
    for table, join_error in rejected_tables.items():
        if not missing_roles.isdisjoint(propose_from_headers(table.columns).guesses):
            raise join_error
    _join_customer_ids(proposal, sales, other_tables)
    _join_prices(proposal, sales, other_tables)
    _drop_unused_joins(sales, proposal)
    return proposal


def find_key_column(table: TableSample, foreign_key: Column | None, role: str) -> Column | None:
    """Find the column of `table` with one row per value of the sales' column `foreign_key`, whose role is `role`."""
    if foreign_key is None:
        return None
    header_keys = (foreign_key.key, *get_header_keys(role), "id")
    candidates = [column for key in header_keys for column in table.columns if column.key == key]
    unique_columns = [column for column in candidates if len(column.values) >= MIN_AGREEMENT * column.filled_count > 0]
    return min(unique_columns, key=lambda column: set(column.values).isdisjoint(foreign_key.values), default=None)


def _join_customer_ids(proposal: Proposal, sales: TableSample, other_tables: list[TableSample]) -> None:
    """If the sales' customer id is new on every order, look for a recurring one in the table that it refers to."""
    customer = proposal.get_column("customer")
    if customer is None or not other_tables:
        return
    if assess_ids(customer, proposal.get_column("date"), sales).rejection is None:
        return
    for table in list(other_tables):
        id_columns = [guess.column for guess in list_customer_candidates(table.columns) if guess.column]
        joined_columns = _join_columns(sales, table, proposal.get_column("customer"), "customer", id_columns)
        if joined_columns:
            candidates = [proposal.guesses["customer"], *list_customer_candidates(joined_columns)]
            if choose_customer_column(proposal, candidates, sales):
                other_tables.remove(table)


def _join_prices(proposal: Proposal, sales: TableSample, other_tables: list[TableSample]) -> None:
    """If the sales have quantities and no money, take the price from a product table."""
    if proposal.get_column("quantity") is None or any(map(proposal.get_column, MONEY_ROLES)):
        return
    for table in other_tables:
        prices = find_columns("unit_price", table.columns, HeaderMatch.CERTAIN)
        prices += find_columns("amount", table.columns, HeaderMatch.POSSIBLE)
        joined_columns = _join_columns(sales, table, proposal.get_column("product"), "product", prices[:1])
        if joined_columns:
            proposal.guesses.pop("amount", None)
            doubt = "it may be today's price, and not the one that was paid"
            proposal.guesses["unit_price"] = Guess(joined_columns[0], doubt)


def _join_columns(
    sales: TableSample, table: TableSample, foreign_key: Column | None, role: str, columns: Sequence[Column]
) -> list[Column]:
    """Add `columns` of `table` to the sales' sample if most sales have a row in it, and return the added columns."""
    key = find_key_column(table, foreign_key, role)
    columns = [column for column in columns if column is not key and column.label]
    if foreign_key is None or key is None or not columns:
        return []
    if set(table.read_columns(key, row_limit=np.inf)[0].unique()).isdisjoint(foreign_key.values):
        return []
    headers = (("key", key.header), *((str(index), column.header) for index, column in enumerate(columns)))
    sheets = tuple(table.sheets) or None
    lookup_table = load_table(find_inputs(table.paths, sheets), headers, table.encoding)
    joined_cells, matched_rows = lookup_table.look_up(pa.array(foreign_key.cells, pa.string()))
    if np.mean(matched_rows >= 0) < MIN_MATCHED_SHARE:
        return []

    table_name = re.sub(r"\W+", "_", table.sheets[0] if table.sheets else table.paths[0].name.partition(".")[0])
    encoding = table.encoding
    if encoding is None and sales.encoding:
        encoding = "utf-8"  # or the table would inherit the sales' encoding
    sales.joins[table_name] = Join(
        path=tuple(table.paths),
        on=foreign_key.header,
        key=None if key.header == foreign_key.label else key.header,
        sheet=sheets,
        encoding=encoding,
    )
    joined_columns = []
    for index, column in enumerate(columns):
        cells = [cell.strip() for cell in convert_to_text(joined_cells[str(index)]).to_pylist()]
        joined_columns.append(Column(f"{table_name}.{column.header}", cells, column.label))
    sales.columns += joined_columns
    return joined_columns


def _drop_unused_joins(sales: TableSample, proposal: Proposal) -> None:
    used_headers = [str(guess.column.header) for guess in proposal.guesses.values() if guess.column]
    used_headers += proposal.settings.get("keep", {})
    for table_name, join in reversed(list(sales.joins.items())):
        prefix = f"{table_name}."
        if any(header.startswith(prefix) for header in used_headers):
            used_headers.append(str(join.on))
            continue
        del sales.joins[table_name]
        proposal.remarks.append(f"The table {table_name} is not used.")
        sales.columns = [
            column for column in sales.columns if not (column.is_joined and str(column.header).startswith(prefix))
        ]
