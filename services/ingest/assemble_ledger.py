"""Loads the stored partitions' aggregates, joins them, and stores the ledger's tables."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa

from tillwise.analysis.ledger.bucket_codes import plan_bucket_slots
from tillwise.analysis.ledger.partitions import PartitionAggregates
from tillwise.schemas.health_records import CustomerDay, StoreDay
from tillwise.schemas.ingest import ExclusionRules, LookupTables, ReconciledSales, StoredPartition
from tillwise.schemas.ledger_records import MONEY_UNIT, Category, Customer, Day, Product, SalesByDay, Store
from tillwise.schemas.partitions import CardActivity, Code
from tillwise.schemas.references import Ref
from tillwise.schemas.stored_ledger import Bucket, Ledger
from tillwise.services.ingest.ledger_customers import LookupFrames
from tillwise.services.ingest.ledger_tables import LedgerTables, join_partitions
from tillwise.services.ingest.partition_sales import write_optional
from tillwise.storage import store
from tillwise.storage.cache import memoize
from tillwise.storage.spreadsheet import write_csv


@memoize
def assemble_ledger(
    partitions: Sequence[StoredPartition], sales: ReconciledSales, lookups: LookupTables, rules: ExclusionRules
) -> Ledger:
    """List the customers, products, categories and stores of all partitions, and assign their codes."""
    aggregates = [_read_aggregates(partition) for partition in partitions]
    refusal_refs = [*sales.refusals, *(partition.refusals for partition in partitions if partition.refusals)]
    lookup_frames = LookupFrames(
        products=store.read_frame(lookups.products) if lookups.products else None,
        customers=store.read_frame(lookups.customers) if lookups.customers else None,
        opt_outs=store.read_frame(lookups.opt_outs) if lookups.opt_outs else None,
        refusals=store.read_parts(refusal_refs) if refusal_refs else None,
    )
    tables = join_partitions(aggregates, lookup_frames, rules, store.read_frame(sales.days), sales.summary)
    all_card_codes = None
    if tables.excluded_customers is not None:
        all_card_codes = _store_codes({"customer": tables.all_card_codes}, [len(sums.cards) for sums in aggregates])
    return Ledger(
        buckets=_store_buckets(partitions, aggregates, tables),
        customers=store.write_table(tables.customers, Customer),
        products=write_optional(tables.catalogue.products, Product),
        categories=write_optional(tables.catalogue.categories, Category),
        stores=write_optional(tables.catalogue.stores, Store),
        cards=store.write_table(tables.cards, CardActivity),
        excluded_customers=write_optional(tables.excluded_customers, Customer),
        all_card_codes=all_card_codes,
        days=write_optional(tables.trading_days, Day),
        store_days=write_optional(tables.store_days, StoreDay),
        card_days=write_optional(tables.card_days, CustomerDay),
        summary=tables.summary,
        files=_store_published_files(tables, sales.set_aside),
    )


def _read_aggregates(partition: StoredPartition) -> PartitionAggregates:
    return PartitionAggregates(
        cards=store.read_arrow(partition.cards),
        items=store.read_arrow(partition.items),
        details=store.read_arrow(partition.details) if partition.details else None,
        store_days=store.read_arrow(partition.store_days) if partition.store_days else None,
        outliers=store.read_arrow(partition.outliers) if partition.outliers else None,
        cards_by_day=partition.cards_by_day,
    )


def _store_buckets(
    partitions: Sequence[StoredPartition], aggregates: Sequence[PartitionAggregates], tables: LedgerTables
) -> list[Bucket]:
    card_codes = _store_codes({"customer": tables.card_codes}, [len(sums.cards) for sums in aggregates])
    item_codes = None
    if tables.catalogue.codes:
        item_codes = _store_codes(tables.catalogue.codes, [len(sums.items) for sums in aggregates])
    return [
        Bucket(
            number=number,
            slots=slots,
            stored_lines=[partition.lines for partition in partitions],
            stored_visits=[partition.visits for partition in partitions if partition.visits],
            card_codes=card_codes,
            item_codes=item_codes,
        )
        for number, slots in enumerate(plan_bucket_slots(tables.summary.rows.kept), start=1)
    ]


def _store_codes(codes: Mapping[str, np.ndarray], row_counts: Sequence[int]) -> Ref[Code]:
    """Store a `Code` table with one row group per partition, whose lengths are `row_counts`."""
    table = pa.table(codes)
    offset = 0
    with store.open_table_writer(Code) as writer:
        for row_count in row_counts:
            writer.append(table.slice(offset, row_count), single_row_group=True)
            offset += row_count
        return writer.finish()


def _store_published_files(tables: LedgerTables, set_aside: Ref[bytes] | None) -> dict[str, Ref]:
    files: dict[str, Ref] = {}
    days = tables.all_days
    if days is not None:
        dates = pd.to_datetime(days.day, unit="D").dt.date
        sales_by_day = pd.DataFrame({"date": dates, "lines": days.lines, "amount": days.amount / MONEY_UNIT})
        files["sales-by-day.parquet"] = store.write_table(sales_by_day, SalesByDay)
    if set_aside:
        files["set-aside.csv"] = set_aside
    for name, rows in (("suspect-cards.csv", tables.suspect_cards), ("suspect-lines.csv", tables.suspect_lines)):
        if rows is not None and len(rows):
            files[name] = store.write_file(partial(write_csv, rows))
    return files
