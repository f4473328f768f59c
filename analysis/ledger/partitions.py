"""Splits the sales into spans of days, and aggregates each span independently of the others."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tillwise.analysis.ledger.aggregation import (
    aggregate_visits,
    argsort_by_customer_and_day,
    compute_card_activity,
    sum_by_group,
)
from tillwise.analysis.ledger.daily_totals import HASH_MULTIPLIER, sum_store_days
from tillwise.analysis.ledger.margins import LineCosts, build_costed_columns, resolve_line_costs
from tillwise.analysis.ledger.outlier_lines import split_outliers
from tillwise.analysis.ledger.text import get_bytes, is_blank, is_in_normalized, map_distinct_values
from tillwise.schemas.ingest import OutlierThreshold
from tillwise.schemas.ledger_records import NO_CODE
from tillwise.schemas.partitions import SLOT_COUNT

BLOCK_DAYS = 32  # a file's sales are stored in blocks of this many days, counted from day 0
ALL_DAYS = range(2**17)
SMALL_LINES = 300_000  # blocks are merged into one partition up to this many lines
LARGE_LINES = 4_000_000  # a block with more lines is split
HASHED_BYTE_COUNT = 64  # at the end of an id
ITEM_FIELDS = ("product", "product_name", "brand", "parent_product", "category", "store")
CUSTOMER_FIELD_PREFIXES = ("gender", "age", "store", "consent")
STORED_LINE_COLUMNS = ("item", "day", "basket", "quantity", "amount", "cost")


@dataclass(frozen=True)
class PartitionAggregates:
    """A partition's aggregates, from which the ledger's tables are assembled."""

    cards: pa.Table  # CardActivity
    items: pa.Table  # SoldItem
    details: pa.Table | None  # CardDetail
    store_days: pa.Table | None  # StoreDay
    outliers: pa.Table | None  # OutlierLine
    cards_by_day: dict[int, int]  # the number of distinct customers on each day


@dataclass(frozen=True)
class PartitionTables:
    """The tables of `schemas.partitions`."""

    lines: pa.Table  # StoredLine
    visits: pa.Table | None  # StoredVisit
    sums: PartitionAggregates


def plan_partitions(line_counts_by_day: Mapping[int, int]) -> Iterator[range]:
    """Bisect the calendar until each span of days has few enough lines.

    Adding later days moves no boundary before their block. The incomplete last block is also kept small, since each
    new day of sales rebuilds its last partition.
    """
    return _bisect_span(ALL_DAYS, line_counts_by_day, last_day=max(line_counts_by_day, default=0))


def split_into_blocks(sales: pa.Table) -> Iterator[tuple[int, pa.Table]]:
    """Split a `Sale` table by block of days. Yield each block's first day and its rows."""
    blocks = sales["day"].to_numpy() // BLOCK_DAYS if "day" in sales.column_names else np.zeros(1, int)
    if blocks.min() == blocks.max():
        yield int(blocks[0]) * BLOCK_DAYS, sales
        return
    order = blocks.astype(np.int16).argsort(kind="stable")
    row_counts = np.bincount(blocks)
    used_blocks = np.flatnonzero(row_counts)
    for block, rows in zip(used_blocks, np.split(order, row_counts[used_blocks].cumsum()[:-1]), strict=True):
        columns = [_compact_dictionary(column.combine_chunks()) for column in sales.take(rows).columns]
        yield int(block) * BLOCK_DAYS, pa.table(columns, names=sales.column_names)


def block_overlaps_span(block_start: int, span: range) -> bool:
    """Return whether the block that begins on day `block_start` has any day in `span`."""
    return span.start - BLOCK_DAYS < block_start < span.stop


def concatenate_span(pieces: Iterable[pa.Table], span: range) -> pa.Table:
    """Concatenate the `Sale` rows of `span`, from pieces of the blocks that overlap it."""
    tables = []
    for piece in pieces:
        if len(span) < BLOCK_DAYS and "day" in piece.column_names:
            piece = piece.filter(np.isin(piece["day"].to_numpy(), span))
        if len(piece):
            tables.append(piece)
    return pa.concat_tables(tables).unify_dictionaries()


def build_partition(
    sales: pa.Table,
    excluded_categories: Sequence[str],
    excluded_products: pa.Array,
    *,
    visits: bool,
    ceiling: OutlierThreshold | None = None,
    product_table: pd.DataFrame | None = None,
) -> PartitionTables:
    """Aggregate the sales of one span of days.

    Args:
        sales: `Sale` rows, with text as dictionary arrays.
        excluded_categories: Their lines count only in the items' and the stores' daily totals.
        excluded_products: The products that the product table assigns to those categories.
        visits: Whether the sales have the customer, date and amount that visits and daily totals need.
        ceiling: Lines above this threshold are set aside as outliers.
        product_table: The `ListedProduct` table, for its costs.
    """
    outliers = None
    if ceiling is not None:
        sales, outliers = split_outliers(sales, ceiling)
    columns = {name: sales[name].combine_chunks() for name in sales.column_names}
    item_indices, items = _factorize_items(columns, excluded_categories, excluded_products)
    line_costs = resolve_line_costs(columns, product_table)
    if line_costs is not None:
        columns["cost"] = pa.array(line_costs.cost)
        items = _append_cost_sums(items, item_indices, columns["amount"].to_numpy(), line_costs)
    store_days = sum_store_days(columns, item_indices) if visits else None
    columns["item"] = pa.array(item_indices)
    is_excluded_item = items["excluded"].to_numpy()
    if is_excluded_item.any():
        is_kept = pa.array(~is_excluded_item[item_indices])
        columns = {name: column.filter(is_kept) for name, column in columns.items()}

    customer_ids, customer_slots, customer_indices = _factorize_customers(columns["customer"])
    lines = _sort_lines(columns, customer_slots, customer_indices)
    visit_frame = None
    stored_visits = None
    customer_counts_by_day = {}
    if visits:
        visit_frame = aggregate_visits(lines)
        stored_visits = pa.table({"slot": customer_slots[visit_frame.customer.to_numpy()], **visit_frame})
        customer_counts_by_day = _count_days(visit_frame.day.to_numpy())
    aggregates = PartitionAggregates(
        cards=pa.table({"customer": customer_ids, **compute_card_activity(lines, visit_frame, len(customer_ids))}),
        items=items,
        details=_aggregate_customer_details(columns, customer_indices),
        store_days=store_days,
        outliers=outliers,
        cards_by_day=customer_counts_by_day,
    )
    return PartitionTables(lines, stored_visits, aggregates)


def _bisect_span(span: range, line_counts_by_day: Mapping[int, int], last_day: int) -> Iterator[range]:
    line_count = sum(line_counts_by_day.values())
    is_in_complete_block = len(span) <= BLOCK_DAYS and span[-1] <= last_day
    max_line_count = LARGE_LINES if is_in_complete_block else SMALL_LINES
    if line_count > max_line_count and len(span) > 1:
        middle = len(span) // 2
        for half in (span[:middle], span[middle:]):
            half_counts = {day: count for day, count in line_counts_by_day.items() if day in half}
            yield from _bisect_span(half, half_counts, last_day)
    elif line_count:
        yield range(min(line_counts_by_day), span.stop)


def _count_days(days: np.ndarray) -> dict[int, int]:
    counts = np.bincount(days)
    return {int(day): int(counts[day]) for day in np.flatnonzero(counts)}


def _compact_dictionary(column: pa.Array) -> pa.Array:
    """Remove the dictionary values that no row uses."""
    if not pa.types.is_dictionary(column.type):
        return column
    encoded = column.indices.dictionary_encode()
    return pa.DictionaryArray.from_arrays(encoded.indices, column.dictionary.take(encoded.dictionary), safe=False)


def _factorize_items(
    columns: Mapping[str, pa.Array], excluded_categories: Sequence[str], excluded_products: pa.Array
) -> tuple[np.ndarray, pa.Table]:
    """Return each line's row in the `SoldItem` table, and that table."""
    fields = {name: columns[name] for name in ITEM_FIELDS if name in columns}
    line_count = len(columns["customer"])
    item_indices = np.zeros(line_count, np.int32)
    example_rows = np.zeros(min(line_count, 1), np.int32)  # one line of each item
    for column in fields.values():
        value_indices = column.indices.to_numpy()
        if np.array_equal(value_indices[example_rows][item_indices], value_indices):
            continue  # usually the product determines its name and category
        encoded = pa.array(item_indices.astype(np.int64) << 32 | value_indices).dictionary_encode()
        item_indices = encoded.indices.to_numpy()
        example_rows = np.zeros(len(encoded.dictionary), np.int32)
        example_rows[item_indices] = np.arange(line_count, dtype=np.int32)

    line_counts = np.bincount(item_indices)
    texts = {name: column.take(example_rows).dictionary_decode() for name, column in fields.items()}
    categories = texts.get("category", pa.repeat("", len(line_counts)))
    is_excluded = is_in_normalized(categories, excluded_categories)
    if "product" in texts:
        is_excluded = is_excluded | (is_blank(categories) & np.asarray(pc.is_in(texts["product"], excluded_products)))
    money = (
        sum_by_group(item_indices, columns["amount"].to_numpy()) if "amount" in columns else np.zeros_like(line_counts)
    )
    return item_indices, pa.table({**texts, "excluded": is_excluded, "lines": line_counts, "money": money})


def _append_cost_sums(items: pa.Table, item_indices: np.ndarray, amount: np.ndarray, costs: LineCosts) -> pa.Table:
    """Add the sums of the lines' costs to a `SoldItem` table."""
    terms = build_costed_columns(amount, costs.cost)
    terms["missing_costs"] = costs.is_missing.astype(np.int64)
    terms["implausible_costs"] = costs.is_implausible.astype(np.int64)
    for name, values in terms.items():
        items = items.append_column(name, pa.array(sum_by_group(item_indices, values, len(items))))
    return items


def _hash_to_slots(ids: pa.Array) -> np.ndarray:
    """Return each id's slot: a polynomial hash of its last bytes, which is the same in every process."""
    data = np.append(get_bytes(ids), np.uint8(0))  # index -1 pads the shorter ids
    lengths = pc.binary_length(ids).to_numpy()
    ends = lengths.cumsum()
    hashes = np.zeros(len(ids), np.uint64)
    for offset in range(1, min(lengths.max(initial=0), HASHED_BYTE_COUNT) + 1):
        coefficient = np.uint64(pow(int(HASH_MULTIPLIER), offset, 2**64))
        hashes += data[np.where(lengths >= offset, ends - offset, -1)] * coefficient
    hashes ^= hashes >> np.uint64(32)
    hashes *= HASH_MULTIPLIER
    slot_bits = SLOT_COUNT.bit_length() - 1
    return (hashes >> np.uint64(64 - slot_bits)).astype(np.int16)


def _factorize_customers(customers: pa.DictionaryArray) -> tuple[pa.Array, np.ndarray, np.ndarray]:
    """Return the distinct ids sorted by slot, their slots, and each line's index among them or NONE."""
    dictionary = customers.dictionary
    dictionary_indices = customers.indices.to_numpy()
    is_used = np.bincount(dictionary_indices, minlength=len(dictionary)) > 0
    used_indices = np.flatnonzero(is_used & ~is_blank(dictionary))
    slots = _hash_to_slots(dictionary.take(used_indices))
    order = slots.argsort(kind="stable")
    customer_indices = np.full(len(dictionary), NO_CODE, np.int32)
    customer_indices[used_indices[order]] = np.arange(len(used_indices))
    return dictionary.take(used_indices[order]), slots[order], customer_indices[dictionary_indices]


def _sort_lines(columns: Mapping[str, pa.Array], customer_slots: np.ndarray, customer_indices: np.ndarray) -> pa.Table:
    """Build the `StoredLine` table, sorted by slot, customer and day."""
    slots = np.append(customer_slots, np.int16(0))[customer_indices]
    # These keys follow the order of the slots, and leave one unused key in each slot for its anonymous lines.
    sort_keys = customer_indices + slots + 1
    # Anonymous lines get the slot of their basket, or else of their day, so that no bucket receives them all.
    is_anonymous = customer_indices == NO_CODE
    fallback_column = columns.get("basket", columns.get("day"))
    if is_anonymous.any() and fallback_column is not None:
        slots[is_anonymous] = map_distinct_values(fallback_column.filter(is_anonymous), _hash_to_slots)
        anonymous_keys = customer_slots.searchsorted(np.arange(SLOT_COUNT)) + np.arange(SLOT_COUNT)
        sort_keys[is_anonymous] = anonymous_keys[slots[is_anonymous]]
    days = columns["day"].to_numpy() if "day" in columns else np.zeros_like(sort_keys)
    stored_columns = {name: columns[name] for name in STORED_LINE_COLUMNS if name in columns}
    lines = pa.table({"slot": slots, "customer": customer_indices, **stored_columns})
    return pc.take(lines, argsort_by_customer_and_day(sort_keys, days), boundscheck=False)


def _aggregate_customer_details(columns: Mapping[str, pa.Array], customer_indices: np.ndarray) -> pa.Table | None:
    """Build the `CardDetail` table, or return None if the lines have no customer attributes."""
    days = columns.get("day", np.zeros(len(customer_indices), np.int32))
    tables = []
    for field, values in columns.items():
        if not field.startswith(CUSTOMER_FIELD_PREFIXES):
            continue
        rows = pa.table({"customer": customer_indices, "value": values.indices, "day": days})
        rows = rows.filter((customer_indices != NO_CODE) & ~is_blank(values))
        groups = rows.group_by(["customer", "value"], use_threads=False).aggregate([("day", "count"), ("day", "max")])
        details = {
            "customer": groups["customer"],
            "field": pa.repeat(field, len(groups)),
            "value": values.dictionary.take(groups["value"]),
            "lines": groups["day_count"],
            "last_day": groups["day_max"],
        }
        tables.append(pa.table(details))
    return pa.concat_tables(tables) if tables else None
