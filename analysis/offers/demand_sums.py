"""Sums purchases by product and time step, in a form that adds up exactly across buckets of customers."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from tillwise.analysis.choice.purchases import PurchaseLog

STEPS_PER_WEEK = 2
STEPS_PER_YEAR = 52 * STEPS_PER_WEEK
STEP_COUNT = 3 * STEPS_PER_YEAR  # all earlier sales fall in the last step
FIXED_POINT_SCALE = 1024  # logarithms are summed as integers, so that the order of the buckets changes nothing
SUM_COLUMNS = ("purchases", "first_purchases", "log_price", "log_interval")
MAX_BUFFERED_ROWS = 3_000_000


def sum_demand(log: PurchaseLog, last_day: int) -> pd.DataFrame:
    """Return the `DemandSum` table of `log`. Step 0 is the half week that ends on `last_day`, in days since 1970."""
    steps = np.minimum((last_day - log.day) * STEPS_PER_WEEK // 7, STEP_COUNT - 1)
    interval_days = np.where(log.is_first, 1, np.diff(log.day, prepend=0)).astype(np.float32)
    values = {
        "purchases": np.ones(len(log), bool),
        "first_purchases": log.is_first,
        "log_price": _compute_fixed_point_log(log.spend / log.quantity),
        "log_interval": _compute_fixed_point_log(interval_days),
    }
    return _sum_by_product_and_step(log.product, steps, values)


def merge_demand_sums(tables: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """Add up the `DemandSum` tables of disjoint sets of customers, with only a few in memory at a time."""
    buffered_tables: list[pd.DataFrame] = []
    for table in tables:
        if sum(map(len, buffered_tables[1:])) >= MAX_BUFFERED_ROWS:
            buffered_tables = [_add_tables(buffered_tables)]
        buffered_tables.append(table)
    return _add_tables(buffered_tables)


def _compute_fixed_point_log(values: np.ndarray) -> np.ndarray:
    return np.rint(FIXED_POINT_SCALE * np.log(values)).astype(np.int32)


def _add_tables(tables: list[pd.DataFrame]) -> pd.DataFrame:
    columns = {name: np.concatenate([table[name] for table in tables]) for name in ("product", "step", *SUM_COLUMNS)}
    return _sum_by_product_and_step(columns["product"], columns["step"], columns)


def _sum_by_product_and_step(products: np.ndarray, steps: np.ndarray, values: dict[str, np.ndarray]) -> pd.DataFrame:
    keys = products.astype(np.int64) * STEP_COUNT + steps
    packed_keys = np.sort(keys << 32 | np.arange(len(keys)))  # the low bits carry the sort order
    sorted_keys, order = np.divmod(packed_keys, 1 << 32)
    group_starts = np.flatnonzero(np.diff(sorted_keys, prepend=-1))
    group_products, group_steps = np.divmod(sorted_keys[group_starts], STEP_COUNT)
    sums = {name: np.add.reduceat(values[name][order], group_starts, dtype=np.int64) for name in SUM_COLUMNS}
    return pd.DataFrame({"product": group_products.astype(np.int32), "step": group_steps.astype(np.int16), **sums})
