"""Aggregates lines into visits, activity per card, and spend per category and day."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tillwise.analysis.ledger.margins import build_costed_columns

BASKET_BITS = 32  # a visit's index and a basket's index are packed into one int64
MAX_KEY_BITS = 63
MAX_DENSE_CELLS_PER_ROW = 4  # up to this, counting into a dense array is faster than sorting


def sum_by_group(groups: np.ndarray, values: np.ndarray, size: int | None = None) -> np.ndarray:
    """Sum `values` by group in their own dtype. `np.bincount` would round large integers to floats.

    Args:
        groups: Non-negative group indices, shape (row_count,).
        values: Shape (row_count,).
        size: The length of the result. By default, the largest group index plus one.
    """
    if size is None:
        size = int(groups.max(initial=-1)) + 1
    sums = np.zeros(size, values.dtype)
    np.add.at(sums, groups, values)
    return sums


def flag_run_starts(*keys: np.ndarray) -> np.ndarray:
    """Return whether each row starts a run of equal `keys`. All have shape (row_count,)."""
    is_start = np.ones(len(keys[0]), bool)
    is_start[1:] = np.logical_or.reduce([key[1:] != key[:-1] for key in keys])
    return is_start


def aggregate_visits(lines: pa.Table) -> pd.DataFrame:
    """Build the `Visit` table from lines that are grouped by customer, and sorted by day within each customer.

    A purchase is a basket with a line of positive amount. Without baskets, it is a day with such a line.
    """
    customer = lines["customer"].to_numpy()
    day = lines["day"].to_numpy()
    amount = lines["amount"].to_numpy()
    is_start = flag_run_starts(customer, day)
    boundaries = np.append(np.flatnonzero(is_start), len(day))
    starts = boundaries[:-1]
    visit_index = np.cumsum(is_start) - 1

    is_sale = amount > 0
    non_sale_counts = np.bincount(visit_index[~is_sale], minlength=len(starts))
    purchases = (np.diff(boundaries) > non_sale_counts).astype(np.int32)
    if "basket" in lines.column_names and len(day):
        # Few visits have several baskets, and only those need a count of distinct baskets.
        baskets = lines["basket"].combine_chunks()
        is_new_basket = np.asarray(pc.not_equal(baskets[1:], baskets[:-1])) & ~is_start[1:]
        has_several_baskets = np.zeros(len(starts), bool)
        has_several_baskets[visit_index[1:][is_new_basket]] = True
        rows = np.flatnonzero(has_several_baskets[visit_index] & is_sale & (customer >= 0))
        basket_counts = _count_distinct_baskets(visit_index[rows], baskets.take(rows), len(starts))
        purchases[has_several_baskets] = basket_counts[has_several_baskets]

    visits = {
        "customer": customer[starts],
        "day": day[starts],
        "purchases": purchases,
        "spend": np.diff(amount.cumsum()[boundaries[1:] - 1], prepend=0),
    }
    if "quantity" in lines.column_names:
        visits["items"] = np.bincount(visit_index, lines["quantity"].to_numpy()).astype(np.float64)
    if "cost" in lines.column_names:
        for name, values in build_costed_columns(amount, lines["cost"].to_numpy()).items():
            visits[name] = sum_by_group(visit_index, values, len(starts))
    is_identified = visits["customer"] >= 0
    if not is_identified.all():
        visits = {name: values[is_identified] for name, values in visits.items()}
    return pd.DataFrame(visits, copy=False)


def compute_card_activity(lines: pa.Table, visits: pd.DataFrame | None, card_count: int) -> dict[str, np.ndarray]:
    """Compute the numeric columns of one partition's `CardActivity` table, each of shape (card_count,)."""
    line_counts = np.bincount(lines["customer"].to_numpy() + 1, minlength=card_count + 1)
    activity = {"lines": line_counts[1:].astype(np.int32)}  # element 0 counts the anonymous lines
    if visits is None or visits.empty:
        zeros = np.zeros(card_count, np.int32)
        return activity | {
            "days": zeros,
            "purchases": zeros,
            "spend": zeros.astype(np.int64),
            "first_day": zeros,
            "last_day": zeros,
        }
    starts = np.flatnonzero(flag_run_starts(visits.customer.to_numpy()))
    stops = np.append(starts[1:], len(visits))
    day = visits.day.to_numpy()
    return activity | {
        "days": (stops - starts).astype(np.int32),
        "purchases": np.add.reduceat(visits.purchases.to_numpy(), starts, dtype=np.int32),
        "spend": np.add.reduceat(visits.spend.to_numpy(), starts),
        "first_day": day[starts],
        "last_day": day[stops - 1],
    }


def merge_card_activity(tables: Sequence[pa.Table]) -> tuple[pd.DataFrame, np.ndarray]:
    """Combine the partitions' `CardActivity` tables.

    Returns:
        A `CardActivity` table with one row per card, sorted by id; and, for each row of the concatenated `tables`, the
        index of its card in that table.
    """
    activity = pa.concat_tables(tables)
    encoded_ids = activity["customer"].dictionary_encode().combine_chunks()
    order = pc.sort_indices(encoded_ids.dictionary).to_numpy()
    card_count = len(order)
    ranks = np.empty(card_count, np.int32)
    ranks[order] = np.arange(card_count)
    card_indices = ranks[encoded_ids.indices.to_numpy()]

    columns = {"customer": encoded_ids.dictionary.take(order)}
    for name in ("lines", "days", "purchases", "spend"):
        columns[name] = sum_by_group(card_indices, activity[name].to_numpy(), card_count)
    columns["first_day"] = np.full(card_count, np.iinfo(np.int32).max, np.int32)
    np.minimum.at(columns["first_day"], card_indices, activity["first_day"].to_numpy())
    columns["last_day"] = np.zeros(card_count, np.int32)
    np.maximum.at(columns["last_day"], card_indices, activity["last_day"].to_numpy())
    return pa.table(columns).to_pandas(), card_indices


def aggregate_category_days(lines: pa.Table | pd.DataFrame) -> pd.DataFrame:
    """Build the `CategoryDay` table from the `Line` rows that have a customer and a category."""
    day = lines["day"].to_numpy()
    category = lines["category"].to_numpy()
    amount = lines["amount"].to_numpy()
    is_counted = (lines["customer"].to_numpy() >= 0) & (category >= 0)
    if not is_counted.all():
        day = day[is_counted]
        category = category[is_counted]
        amount = amount[is_counted]

    first_day = int(day.min()) if len(day) else 0
    category_count = int(category.max(initial=0)) + 1
    cells = (day - first_day).astype(np.int64) * category_count + category
    if cells.max(initial=0) < MAX_DENSE_CELLS_PER_ROW * len(cells):
        used_cells = np.flatnonzero(np.bincount(cells))
        spend = sum_by_group(cells, amount)[used_cells]
    else:
        used_cells, inverse = np.unique(cells, return_inverse=True)
        spend = sum_by_group(inverse, amount)
    day_offsets, categories = np.divmod(used_cells, category_count)
    return pd.DataFrame(
        {"day": (day_offsets + first_day).astype(np.int32), "category": categories.astype(np.int32), "spend": spend}
    )


def argsort_by_customer_and_day(customer: np.ndarray, day: np.ndarray) -> np.ndarray:
    """Return the indices that sort rows by `customer`, then by `day`. Both are integers of shape (row_count,).

    `sort` is several times faster than `argsort`, so each row's index is packed into the low bits of its key.
    """
    if not len(day):
        return np.empty(0, np.int64)
    keys = customer.astype(np.int64)
    keys *= int(np.ptp(day)) + 1
    keys += day - day.min()
    index_bits = len(keys).bit_length()
    if int(keys.max()).bit_length() + index_bits > MAX_KEY_BITS:
        return keys.argsort()
    keys <<= index_bits
    keys |= np.arange(len(keys))
    keys.sort()
    keys &= (1 << index_bits) - 1
    return keys


def _count_distinct_baskets(visit_index: np.ndarray, baskets: pa.Array, visit_count: int) -> np.ndarray:
    pairs = np.sort((visit_index << BASKET_BITS) | baskets.dictionary_encode().indices.to_numpy())
    return np.bincount(pairs[flag_run_starts(pairs)] >> BASKET_BITS, minlength=visit_count)
