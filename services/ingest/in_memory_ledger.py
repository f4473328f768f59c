"""Builds the ledger from a data frame, with the same partitions as a run but without the store.

Each stage releases what it has read, so that the lines are in memory about once.
"""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from tillwise.analysis.ledger.aggregation import aggregate_category_days
from tillwise.analysis.ledger.bucket_codes import encode_lines, encode_visits
from tillwise.analysis.ledger.partitions import PartitionTables, block_overlaps_span
from tillwise.config.sources import Transactions
from tillwise.schemas.ingest import ExclusionRules, PartitionSpec, SizeCounts
from tillwise.services.ingest.ledger_customers import LookupFrames
from tillwise.services.ingest.ledger_tables import LedgerTables, join_partitions
from tillwise.services.ingest.partition_sales import BlockSplitter, compute_partition, specify_partitions
from tillwise.sources.sales.frames import parse_frame

type PiecesByBlock = dict[int, list[pa.Table]]


@dataclass(frozen=True)
class InMemoryLedger:
    """The ledger's small tables, and the `Line`, `Visit`, `CategoryDay` and `SetAside` tables of all customers."""

    tables: LedgerTables
    lines: pd.DataFrame
    visits: pd.DataFrame | None
    category_days: pd.DataFrame | None
    set_aside: pd.DataFrame | None


def build_in_memory_ledger(
    sales: pd.DataFrame, source: Transactions, lookups: LookupFrames, rules: ExclusionRules
) -> InMemoryLedger:
    """Parse, partition and join `sales`, whose columns `source` names."""
    parsed = parse_frame(sales, source)
    days = parsed.days
    summary = parsed.ledger_summary
    set_aside = parsed.set_aside
    refusals = [] if parsed.refusals is None else [parsed.refusals]
    batches = parsed.sales.to_batches()
    del parsed

    pieces, size_counts = _pop_blocks(batches)
    partitions = []
    for spec in specify_partitions(days, size_counts, lookups.products, rules, has_visits=summary.has_visits):
        partitions.append(_build_next_partition(pieces, spec, lookups.products, refusals))
    pieces.clear()

    lookups = replace(lookups, refusals=pd.concat(refusals) if refusals else None)
    tables = join_partitions([partition.sums for partition in partitions], lookups, rules, days, summary)

    codes = _split_codes(partitions, tables)
    visits = None
    if summary.has_visits:
        card_codes = (partition_codes["customer"] for partition_codes in codes)
        visits = encode_visits(zip((partition.visits for partition in partitions), card_codes, strict=True))
    line_tables = [encode_lines(partitions.pop(0).lines, partition_codes) for partition_codes in codes]
    category_days = None
    if summary.has_visits and "category" in tables.catalogue.codes:
        category_days = pd.concat(map(aggregate_category_days, line_tables), ignore_index=True)
    return InMemoryLedger(tables, _pop_as_frame(line_tables), visits, category_days, set_aside)


def _pop_blocks(batches: list[pa.RecordBatch]) -> tuple[PiecesByBlock, SizeCounts]:
    """Empty `batches`, and return their rows by block."""
    splitter = BlockSplitter()
    pieces: PiecesByBlock = defaultdict(list)
    while batches:
        for block, rows in splitter.split(pa.table(batches.pop())):
            pieces[block].append(rows)
    return pieces, splitter.size_counts


def _build_next_partition(
    pieces: PiecesByBlock, spec: PartitionSpec, product_table: pd.DataFrame | None, refusals: list[pd.DataFrame]
) -> PartitionTables:
    """Delete the blocks before the partition from `pieces`, build it, and append its refusals to `refusals`."""
    for block in list(pieces):
        if block < spec.first_day and not block_overlaps_span(block, spec.days):
            del pieces[block]
    partition_pieces = (piece for block in pieces if block_overlaps_span(block, spec.days) for piece in pieces[block])
    partition, partition_refusals = compute_partition(partition_pieces, spec, product_table)
    if partition_refusals is not None:
        refusals.append(partition_refusals.to_pandas())
    return partition


def _split_codes(partitions: list[PartitionTables], tables: LedgerTables) -> list[dict[str, np.ndarray]]:
    """Return each partition's share of the card and item codes, by column."""
    card_boundaries = np.cumsum([len(partition.sums.cards) for partition in partitions])
    item_boundaries = np.cumsum([len(partition.sums.items) for partition in partitions])
    chunks = {"customer": np.split(tables.card_codes, card_boundaries)}
    for name, codes in tables.catalogue.codes.items():
        chunks[name] = np.split(codes, item_boundaries)
    return [{name: chunks[name][index] for name in chunks} for index in range(len(partitions))]


def _pop_as_frame(tables: list[pa.Table]) -> pd.DataFrame:
    """Empty `tables`, and return them as one writable frame."""
    # Several chunks are copied anyway. With a single chunk, these options would share Arrow's read-only memory.
    is_copied = len(tables) > 1
    table = pa.concat_tables(tables)
    tables.clear()
    return table.to_pandas(split_blocks=is_copied, self_destruct=is_copied)
