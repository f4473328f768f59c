"""Finds the sales that occur in several files, and the refunds that would count twice."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from tillwise.analysis.ledger.overlaps import (
    compare_days,
    compute_fingerprints,
    find_refunds_of_cancelled_sales,
    find_shared_days,
    find_superseded_days,
    find_superseded_orders,
)
from tillwise.analysis.ledger.partitions import BLOCK_DAYS
from tillwise.schemas.parsing import DroppedRows
from tillwise.sources.sales.parser import OVERLAP_REASON

type BlockReader = Callable[[int, int], Iterable[pa.Table]]
"""Returns the `Sale` rows of one file in one block of days, given the file's index and the block's first day."""


def find_duplicate_rows(
    kept_days: Sequence[Collection[int]],
    reversals: Mapping[int, pd.DataFrame],
    read_block: BlockReader,
    whole_orders: bool,
) -> dict[int, DroppedRows]:
    """Return the rows to drop, by the index of each file that has any.

    Args:
        kept_days: The days on which each file has sales.
        reversals: The `Reversal` table of each file that has one, by index.
        read_block: Loads the sales of the days that files share.
        whole_orders: Whether a later file supersedes single orders, rather than whole days.
    """
    cancelled_lines = {index: table[table.cancelled] for index, table in reversals.items()}
    file_days = [set(days) for days in kept_days]
    for index, lines in cancelled_lines.items():
        file_days[index].update(lines.day)
    recency_ranks = np.argsort([max(days, default=0) for days in file_days], kind="stable").argsort()
    common_days = find_shared_days(file_days)
    blocks = _load_common_blocks(file_days, common_days, cancelled_lines, read_block)

    dropped_days = dict[int, set[int]]()
    dropped_orders = dict[int, list[int]]()
    if common_days and whole_orders:
        superseded = pd.concat(find_superseded_orders(lines, recency_ranks) for lines in blocks)
        dropped_orders = superseded.groupby("file").order.agg(list).to_dict()
    elif common_days:
        counts, pairs = zip(*map(compare_days, blocks), strict=True)
        dropped_days = find_superseded_days(pd.concat(counts), pd.concat(pairs), file_days, recency_ranks)
    dropped_refunds = _find_double_refunds(reversals, dropped_days, dropped_orders)
    return {
        index: DroppedRows(
            days=dict.fromkeys(sorted(dropped_days.get(index, ())), OVERLAP_REASON),
            orders=tuple(sorted(dropped_orders.get(index, ()))),
            refunds=tuple(sorted(dropped_refunds.get(index, ()))),
        )
        for index in sorted({*dropped_days, *dropped_orders, *dropped_refunds})
    }


def _load_common_blocks(
    file_days: Sequence[set[int]],
    common_days: set[int],
    cancelled_lines: Mapping[int, pd.DataFrame],
    read_block: BlockReader,
) -> Iterator[pd.DataFrame]:
    """Yield the fingerprints of all files' lines on `common_days`, one block of days at a time."""
    for block_start in sorted({day - day % BLOCK_DAYS for day in common_days}):
        parts = [
            lines[lines.day // BLOCK_DAYS == block_start // BLOCK_DAYS].assign(file=index)
            for index, lines in cancelled_lines.items()
        ]
        for index, days in enumerate(file_days):
            if not common_days.isdisjoint(days):
                tables = read_block(index, block_start)
                parts += [compute_fingerprints(sales).assign(file=index, cancelled=False) for sales in tables]
        block = pd.concat(parts, ignore_index=True)
        yield block[block.day.isin(common_days)]


def _find_double_refunds(
    reversals: Mapping[int, pd.DataFrame], dropped_days: Mapping[int, set[int]], dropped_orders: Mapping[int, list[int]]
) -> dict[int, list[int]]:
    """Return the line hashes of the refunds whose sale is already set aside, by file index."""
    if not reversals:
        return {}
    remaining = []
    for index, table in reversals.items():
        is_dropped = table.day.isin(dropped_days.get(index, ()))
        is_dropped |= table.order.isin(np.array(dropped_orders.get(index, ()), np.uint64))
        remaining.append(table[~is_dropped].assign(file=index))
    refunds = find_refunds_of_cancelled_sales(pd.concat(remaining, ignore_index=True))
    return refunds.groupby("file").line.agg(list).to_dict()
