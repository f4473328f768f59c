"""Copies order-level fields, which some exports write only once, to all lines of the order."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tillwise.analysis.ledger.text import convert_to_text, factorize_column, is_blank, map_distinct_values
from tillwise.sources.cells.numbers import ORDER_SUMS
from tillwise.sources.sales.non_sale_rows import MAX_FOOTER_LINES

ORDER_ROLE_PREFIXES = (
    *("customer", "date", "cancelled", "status", "store", "currency", "gender", "age", "consent", "opt_out"),
    *ORDER_SUMS,
)
LINE_NUMBER_ROLES = ("quantity", "amount", "unit_price")


def fill_order_fields(columns: dict[str, pa.Array]) -> dict[str, pa.Array]:
    """Return `basket` and the order-level columns, with their blanks filled.

    A blank takes the nearest value above it in the same order, or else the nearest one below.
    """
    blank_masks = {role: _is_whitespace(column) for role, column in columns.items()}
    baskets = _fill_baskets(columns["basket"], blank_masks)
    rows = np.arange(len(baskets))
    _, basket_codes = factorize_column(pc.utf8_trim_whitespace(convert_to_text(baskets)))
    orders = np.where(_is_whitespace(baskets), -1 - rows, basket_codes)  # a row without a basket is its own order
    sorted_rows = orders.argsort(kind="stable")
    filled_columns = {"basket": baskets}
    for role, column in columns.items():
        if role.startswith(ORDER_ROLE_PREFIXES):
            filled_columns[role] = column.take(_find_source_rows(~blank_masks[role], orders, sorted_rows))
    return filled_columns


def flag_zero_rows(columns: Mapping[str, pa.Array]) -> np.ndarray:
    """Return the mask of the rows whose quantity and money are all blank or 0. `columns` must have one of them."""
    is_zero = partial(pc.match_substring_regex, pattern=r"^[\s0.,]*$")
    masks = [map_distinct_values(columns[role], is_zero) for role in LINE_NUMBER_ROLES if role in columns]
    return np.logical_and.reduce(masks)


def _fill_baskets(baskets: pa.Array, blank_masks: dict[str, np.ndarray]) -> pa.Array:
    """Assign a line without a basket, a customer or a date to the basket above it, unless it may be a footer.

    Rows that are not assigned, such as notes and subtotals, do not end the order.
    """
    rows = np.arange(len(baskets))
    key_masks = [blank_masks[role] for role in ("basket", "customer", "date") if role in blank_masks]
    has_no_key = np.logical_and.reduce(key_masks)
    if "product" in blank_masks:
        is_continuation = has_no_key & ~blank_masks["product"]
    else:
        is_empty_row = np.logical_and.reduce(list(blank_masks.values()))
        is_continuation = has_no_key & ~is_empty_row & (rows < len(rows) - MAX_FOOTER_LINES)
    first_rows = np.maximum.accumulate(np.where(has_no_key, 0, rows))
    return baskets.take(np.where(is_continuation, first_rows, rows))


def _find_source_rows(has_value: np.ndarray, orders: np.ndarray, sorted_rows: np.ndarray) -> np.ndarray:
    """Return the row from which each row takes its value. `sorted_rows` sorts the rows stably by order."""
    positions = np.arange(len(orders))
    sorted_has_value = has_value[sorted_rows]
    previous_positions = np.maximum.accumulate(np.where(sorted_has_value, positions, 0))
    next_positions = np.minimum.accumulate(np.where(sorted_has_value, positions, len(orders) - 1)[::-1])[::-1]
    source_rows = np.arange(len(orders))
    for candidates in (sorted_rows[next_positions], sorted_rows[previous_positions]):  # the previous row overrides
        is_usable = (orders[candidates] == orders[sorted_rows]) & has_value[candidates]
        source_rows[sorted_rows[is_usable]] = candidates[is_usable]
    return source_rows


def _is_whitespace(column: pa.Array) -> np.ndarray:
    values, inverse = factorize_column(column)
    return is_blank(pc.utf8_trim_whitespace(values))[inverse]
