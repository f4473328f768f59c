"""Plans and builds the ledger's partitions, from stored sales or from sales in memory."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

import pandas as pd
import pyarrow as pa

from tillwise.analysis.ledger.catalogue import find_excluded_products
from tillwise.analysis.ledger.outlier_lines import count_line_sizes, find_outlier_threshold
from tillwise.analysis.ledger.partitions import (
    PartitionTables,
    block_overlaps_span,
    build_partition,
    concatenate_span,
    plan_partitions,
    split_into_blocks,
)
from tillwise.analysis.ledger.refusals import collect_refusals
from tillwise.schemas.health_records import StoreDay
from tillwise.schemas.ingest import (
    ExclusionRules,
    PartitionPlan,
    PartitionSpec,
    ReconciledSales,
    SizeCounts,
    StoredPartition,
)
from tillwise.schemas.partitions import CardActivity, CardDetail, OutlierLine, SoldItem, StoredLine, StoredVisit
from tillwise.schemas.references import Ref
from tillwise.schemas.sales import ListedProduct, SetAsideRefusal
from tillwise.storage import store
from tillwise.storage.cache import memoize


class BlockSplitter:
    """Splits batches of `Sale` rows by block of days, and counts each block's lines by size."""

    def __init__(self) -> None:
        self._batch_counts: list[SizeCounts] = []

    @property
    def size_counts(self) -> SizeCounts:
        return merge_size_counts(self._batch_counts)

    def split(self, sales: pa.Table) -> Iterator[tuple[int, pa.Table]]:
        """Yield each block's first day and rows."""
        if not len(sales):
            return
        for block, rows in split_into_blocks(sales):
            self._batch_counts.append({block: count_line_sizes(rows)})
            yield block, rows


def merge_size_counts(all_counts: Iterable[SizeCounts]) -> SizeCounts:
    """Add up line counts by block and size. The result is sorted, so that equal counts give equal cache keys."""
    totals: dict[int, Counter[int]] = defaultdict(Counter)
    for size_counts in all_counts:
        for block, counts in size_counts.items():
            totals[block].update(counts)
    return {block: dict(sorted(totals[block].items())) for block in sorted(totals)}


def specify_partitions(
    days: pd.DataFrame,
    size_counts: SizeCounts,
    product_table: pd.DataFrame | None,
    rules: ExclusionRules,
    *,
    has_visits: bool,
) -> Iterator[PartitionSpec]:
    """Divide the days into partitions, in chronological order.

    Args:
        days: The `Day` table of the parsed sales.
        size_counts: Their line counts by block and size, which determine the outliers.
        product_table: The `ListedProduct` table.
        rules: What to exclude.
        has_visits: Whether the sales have a customer, a date and an amount.
    """
    excluded_categories = rules.exclude.categories or ()
    excluded_products = find_excluded_products(product_table, excluded_categories).to_pylist()
    threshold = find_outlier_threshold(size_counts.values(), rules.real_customers)
    outlier_blocks = []
    if threshold:
        outlier_blocks = [block for block, counts in size_counts.items() if max(counts, default=0) > threshold.size]
    for span in plan_partitions(days.set_index("day").lines.to_dict()):
        has_outliers = any(block_overlaps_span(block, span) for block in outlier_blocks)
        yield PartitionSpec(
            first_day=span.start,
            stop_day=span.stop,
            excluded_categories=excluded_categories,
            excluded_products=excluded_products,
            has_visits=has_visits,
            outlier_threshold=threshold if has_outliers else None,
        )


def compute_partition(
    pieces: Iterable[pa.Table], spec: PartitionSpec, product_table: pd.DataFrame | None
) -> tuple[PartitionTables, pa.Table | None]:
    """Build one partition from the `Sale` rows of the blocks that overlap it, and the costs in `product_table`.

    Returns:
        Its tables, and the refusals on all its lines, including those that the tables omit.
    """
    sales = concatenate_span(pieces, spec.days)
    excluded_products = pa.array(spec.excluded_products, pa.string())
    tables = build_partition(
        sales,
        spec.excluded_categories,
        excluded_products,
        visits=spec.has_visits,
        ceiling=spec.outlier_threshold,
        product_table=product_table,
    )
    return tables, collect_refusals(sales)


def plan_stored_partitions(
    sales: ReconciledSales, products: Ref[ListedProduct] | None, rules: ExclusionRules
) -> tuple[PartitionPlan, ...]:
    """Assign the stored pieces of the sales to partitions."""
    product_table = store.read_frame(products) if products and rules.exclude.categories else None
    specs = specify_partitions(
        store.read_frame(sales.days), sales.size_counts, product_table, rules, has_visits=sales.summary.has_visits
    )
    has_costs = products is not None and "cost" in store.read_arrow(products, ["cost"]).column_names
    plans = []
    for spec in specs:
        blocks = [block for block in sales.pieces if block_overlaps_span(block, spec.days)]
        pieces = [piece for block in blocks for piece in sales.pieces[block]]
        plans.append(PartitionPlan(spec=spec, pieces=pieces, costed_products=products if has_costs else None))
    return tuple(plans)


@memoize
def store_partition(plan: PartitionPlan) -> StoredPartition:
    """Build one partition from stored pieces, and store it."""
    pieces = (batch for piece in plan.pieces for batch in store.read_batches(piece))
    product_table = store.read_frame(plan.costed_products, ["product", "cost"]) if plan.costed_products else None
    tables, refusals = compute_partition(pieces, plan.spec, product_table)
    return StoredPartition(
        lines=store.write_table(tables.lines, StoredLine, sorted_by="slot"),
        visits=write_optional(tables.visits, StoredVisit, sorted_by="slot"),
        cards=store.write_table(tables.sums.cards, CardActivity),
        items=store.write_table(tables.sums.items, SoldItem),
        details=write_optional(tables.sums.details, CardDetail),
        store_days=write_optional(tables.sums.store_days, StoreDay),
        outliers=write_optional(tables.sums.outliers, OutlierLine),
        refusals=write_optional(refusals, SetAsideRefusal),
        cards_by_day=tables.sums.cards_by_day,
    )


def write_optional[S](table: store.Frame | None, schema: type[S], sorted_by: str | None = None) -> Ref[S] | None:
    """Store a table that the sales may be unable to supply."""
    return None if table is None else store.write_table(table, schema, sorted_by=sorted_by)
