"""Divides the customers into buckets, and converts a partition's local indices to the ledger's codes."""

from collections.abc import Iterable, Mapping
from itertools import pairwise
from math import ceil

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tillwise.analysis.ledger.aggregation import argsort_by_customer_and_day
from tillwise.schemas.ledger_records import NO_CODE
from tillwise.schemas.partitions import SLOT_COUNT

LINES_PER_BUCKET = 2_000_000
PARALLEL_BUCKET_COUNT = 4  # a small ledger is split into up to this many smaller buckets, to use several cores
LINE_COLUMNS = ("customer", "day", "basket", "product", "category", "store", "quantity", "amount", "cost")


def plan_bucket_slots(line_count: int) -> list[tuple[int, int]]:
    """Return each bucket's half-open range of hash slots."""
    count_for_memory = ceil(line_count / LINES_PER_BUCKET)
    count_for_parallelism = min(PARALLEL_BUCKET_COUNT, PARALLEL_BUCKET_COUNT * line_count // LINES_PER_BUCKET)
    bucket_count = max(1, count_for_memory, count_for_parallelism)
    boundaries = {SLOT_COUNT * index // bucket_count for index in range(bucket_count + 1)}
    return list(pairwise(sorted(boundaries)))


def encode_lines(stored_lines: pa.Table, codes: Mapping[str, np.ndarray]) -> pa.Table:
    """Convert one partition's `StoredLine` rows to `Line` rows.

    Args:
        stored_lines: Any columns of `StoredLine`.
        codes: For each coded column to return, the code of each of the partition's cards (`customer`) or items.
    """
    columns = {name: stored_lines[name] for name in stored_lines.column_names}
    for name, partition_codes in codes.items():
        local_indices = stored_lines["customer" if name == "customer" else "item"].to_numpy()
        columns[name] = np.append(partition_codes, np.int32(NO_CODE))[
            local_indices
        ]  # index −1 selects the last element
    if "basket" in columns:
        columns["basket"] = pc.if_else(pc.equal(columns["basket"], ""), None, columns["basket"])
    return pa.table({name: columns[name] for name in LINE_COLUMNS if name in columns})


def encode_visits(partitions: Iterable[tuple[pa.Table, np.ndarray]]) -> pd.DataFrame:
    """Build the `Visit` table from each partition's `StoredVisit` rows and the codes of its cards."""
    tables = []
    customer_codes = []
    for table, card_codes in partitions:
        tables.append(table)
        customer_codes.append(card_codes[table["customer"].to_numpy()])
    visits = pa.concat_tables(tables)
    customer = np.concatenate(customer_codes)
    rows = np.flatnonzero(customer != NO_CODE)
    rows = rows[argsort_by_customer_and_day(customer[rows], visits["day"].to_numpy()[rows])]
    columns = {name: visits[name].to_numpy()[rows] for name in visits.column_names if name not in ("slot", "customer")}
    return pd.DataFrame({"customer": customer[rows], **columns}, copy=False)
