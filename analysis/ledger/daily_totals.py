"""Aggregates lines and customers into the daily totals that the health check reads."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import pyarrow as pa

from tillwise.analysis.ledger.exclusions import normalize_ids
from tillwise.analysis.ledger.text import is_blank, to_string_array
from tillwise.schemas.health_records import STEPS_PER_DOUBLING
from tillwise.schemas.ledger_records import NO_CODE

HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2**64 divided by the golden ratio, as in Fibonacci hashing
FLOAT32_MANTISSA_BITS = 23
FLOAT32_EXPONENT_BIAS = 127
RECENT_DAYS = 182
USUAL_DAY_QUANTILE = 0.75
MIN_BUSY_DAILY_SALES = 100
MIN_TRADING_SHARE = 0.03  # of a usual day's sales: in a busy shop, a day with fewer is no trading day


def compute_line_sizes(amounts: np.ndarray) -> np.ndarray:
    """Return the base-2 logarithm of each absolute amount, in steps of 1 / STEPS_PER_DOUBLING.

    The leading bits of a float approximate this logarithm.

    >>> compute_line_sizes(np.array([0, 1, 2, -1024]))
    array([ 0,  0,  8, 80], dtype=int32)
    """
    bits = np.abs(amounts.astype(np.float32)).clip(min=1).view(np.int32)
    dropped_bit_count = FLOAT32_MANTISSA_BITS - STEPS_PER_DOUBLING.bit_length() + 1
    return (bits >> dropped_bit_count) - FLOAT32_EXPONENT_BIAS * STEPS_PER_DOUBLING


def sum_store_days(columns: Mapping[str, pa.Array], items: np.ndarray) -> pa.Table:
    """Build the `StoreDay` table.

    Args:
        columns: The columns of `Sale` rows, with text as dictionary arrays.
        items: Each line's row in the `SoldItem` table.
    """
    days = columns["day"].to_numpy()
    amounts = columns["amount"].to_numpy()
    customers = np.where(is_blank(columns["customer"]), NO_CODE, columns["customer"].indices.to_numpy())
    first_day = int(days.min()) if len(days) else 0
    groups = (days - first_day).astype(np.int64)  # one for each day and store
    store_names = pa.array([""])
    if "store" in columns:
        store_names = columns["store"].dictionary
        groups = groups * len(store_names) + columns["store"].indices.to_numpy()
    line_counts = np.bincount(groups)
    group_count = len(line_counts)

    is_sale = amounts > 0
    if not is_sale.all():
        groups = groups[is_sale]
        customers = customers[is_sale]
        items = items[is_sale]
        amounts = amounts[is_sale]
    sale_counts = np.bincount(groups, minlength=group_count)
    identified_counts = sale_counts - np.bincount(groups[customers == NO_CODE], minlength=group_count)
    visit_counts, repeated_counts = _count_visits_and_repeats(groups, group_count, customers, items, amounts)
    totals = {
        "lines": line_counts,
        "sales": sale_counts,
        "money": np.bincount(groups, amounts, group_count).astype(np.float64),
        "size_sum": np.bincount(groups, compute_line_sizes(amounts), group_count).astype(np.int64),
        "identified_sales": identified_counts,
        "unique_sales": identified_counts - repeated_counts,
        "visits": visit_counts,
    }
    used_groups = np.flatnonzero(line_counts)
    day_offsets, store_indices = np.divmod(used_groups, len(store_names))
    keys = {"day": (day_offsets + first_day).astype(np.int32), "store": store_names.take(store_indices)}
    table = pa.table(keys | {name: values[used_groups] for name, values in totals.items()})
    return table.sort_by([("day", "ascending"), ("store", "ascending")])


def sum_customer_days(activity: pd.DataFrame, visit_counts_by_day: Mapping[int, int]) -> pd.DataFrame:
    """Build the `CardDay` table from the whole ledger's `CardActivity`."""
    days = np.array(sorted(visit_counts_by_day), np.int32)
    first_days = activity.first_day.to_numpy()
    first_indices = days.searchsorted(first_days)
    is_respelled = _is_later_spelling(to_string_array(activity.customer), first_days)
    return pd.DataFrame(
        {
            "day": days,
            "visits": np.array([visit_counts_by_day[day] for day in days], np.int64),
            "first_visits": np.bincount(first_indices, minlength=len(days)),
            "last_visits": np.bincount(days.searchsorted(activity.last_day.to_numpy()), minlength=len(days)),
            "respelled": np.bincount(first_indices[is_respelled], minlength=len(days)),
        }
    )


def find_trading_span(store_days: pd.DataFrame) -> tuple[int, int] | None:
    """Return the first and the last trading day. Late returns, and a few exchanges among them, are no trading."""
    sales = store_days.groupby("day").sales.sum()
    sales = sales[sales > 0]
    if sales.empty:
        return None
    usual_sales = sales.tail(RECENT_DAYS).quantile(USUAL_DAY_QUANTILE)
    min_sales = MIN_TRADING_SHARE * usual_sales if usual_sales >= MIN_BUSY_DAILY_SALES else 0
    return int(sales.index[0]), int(sales.index[sales >= min_sales][-1])


def _count_visits_and_repeats(
    groups: np.ndarray, group_count: int, customers: np.ndarray, items: np.ndarray, amounts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Count each group's distinct customers, and its lines whose customer, item and amount are those of another.

    One sort serves both. The key holds the group, then the customer, then a hash of the item and the amount.
    """
    customer_bits = int(customers.max(initial=0)).bit_length()
    hash_bits = 63 - group_count.bit_length() - customer_bits
    hashes = items.astype(np.uint64)
    hashes *= HASH_MULTIPLIER
    hashes ^= amounts.view(np.uint64)
    hashes *= HASH_MULTIPLIER
    hashes >>= np.uint64(64 - hash_bits)
    keys = groups << customer_bits
    keys |= customers  # NONE makes the key negative
    keys <<= hash_bits
    keys |= hashes.view(np.int64)
    del hashes
    keys.sort()
    keys = keys[keys.searchsorted(0) :]

    group_edges = keys.searchsorted(np.arange(group_count + 1) << (customer_bits + hash_bits))
    equals_next = keys[1:] == keys[:-1]
    is_repeated = np.zeros(len(keys), bool)
    is_repeated[1:] = equals_next
    is_repeated[:-1] |= equals_next
    keys >>= hash_bits
    starts_visit = np.ones(len(keys), bool)
    starts_visit[1:] = keys[1:] != keys[:-1]
    visit_counts = np.diff(np.flatnonzero(starts_visit).searchsorted(group_edges))
    repeated_counts = np.diff(np.flatnonzero(is_repeated).searchsorted(group_edges))
    return visit_counts, repeated_counts


def _is_later_spelling(ids: pa.Array, first_days: np.ndarray) -> np.ndarray:
    """Return whether each of the distinct `ids` equals an earlier one, apart from leading zeros, case or spacing."""
    normalized_ids = normalize_ids(ids)
    if normalized_ids.equals(ids):
        return np.zeros(len(ids), bool)
    groups = normalized_ids.dictionary_encode().indices.to_numpy()
    earliest_days = np.full(len(ids), first_days.max())
    np.minimum.at(earliest_days, groups, first_days)
    return first_days > earliest_days[groups]
