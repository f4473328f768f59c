"""Detects lines whose amount is far beyond any other, such as a barcode that was typed as a price.

A line's size is the logarithm of its absolute amount, in `STEPS_PER_DOUBLING` integer steps per factor of two.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from tillwise.analysis.ledger.daily_totals import compute_line_sizes
from tillwise.analysis.ledger.text import is_in, map_distinct_values
from tillwise.schemas.health_records import STEPS_PER_DOUBLING
from tillwise.schemas.ingest import OutlierThreshold
from tillwise.schemas.partitions import OutlierLine

# The reference size is the largest that this share of the lines, and at least this many lines, reach.
REFERENCE_SHARE = 0.001
MIN_REFERENCE_LINE_COUNT = 10
OUTLIER_DOUBLINGS = 6  # an outlier is over 64 times the reference
MIN_LINE_COUNT = 500


def count_line_sizes(sales: pa.Table) -> dict[int, int]:
    """Count the rows of a `Sale` table by size. Without amounts, the result is empty."""
    if "amount" not in sales.column_names:
        return {}
    counts = np.bincount(compute_line_sizes(sales["amount"].to_numpy()))
    return {size: int(counts[size]) for size in np.flatnonzero(counts).tolist()}


def find_outlier_threshold(
    histograms: Iterable[Mapping[int, int]], exempt_ids: Sequence[str] = ()
) -> OutlierThreshold | None:
    """Return the size above which a line is an outlier, or None if there are too few lines to estimate it.

    Args:
        histograms: Line counts by size, which together cover all sales.
        exempt_ids: Customers whose lines are never outliers.
    """
    counts = Counter[int]()
    for histogram in histograms:
        counts.update(histogram)
    counts.pop(0, None)  # lines without an amount
    if counts.total() < MIN_LINE_COUNT:
        return None
    descending_sizes = sorted(counts, reverse=True)
    cumulative_counts = np.cumsum([counts[size] for size in descending_sizes])
    reference_rank = max(MIN_REFERENCE_LINE_COUNT, REFERENCE_SHARE * counts.total())
    reference_size = descending_sizes[cumulative_counts.searchsorted(reference_rank)]
    return OutlierThreshold(size=reference_size + OUTLIER_DOUBLINGS * STEPS_PER_DOUBLING, exempt_ids=tuple(exempt_ids))


def split_outliers(sales: pa.Table, threshold: OutlierThreshold) -> tuple[pa.Table, pa.Table]:
    """Split a `Sale` table into the rows to keep and an `OutlierLine` table."""
    exempt_ids = pa.array(threshold.exempt_ids, pa.string())
    is_outlier = compute_line_sizes(sales["amount"].to_numpy()) > threshold.size
    is_outlier &= ~map_distinct_values(sales["customer"].combine_chunks(), lambda ids: is_in(ids, exempt_ids))
    names = [name for name in OutlierLine.__annotations__ if name in sales.column_names]
    outliers = sales.filter(is_outlier).select(names)
    decoded_fields = [(field.name, getattr(field.type, "value_type", field.type)) for field in outliers.schema]
    return sales.filter(~is_outlier), outliers.cast(pa.schema(decoded_fields))


def subtract_outliers(days: pd.DataFrame, outliers: pd.DataFrame) -> pd.DataFrame:
    """Subtract `OutlierLine` rows from a `Day` table, and drop the days that become empty."""
    outlier_days = outliers.day if "day" in outliers else np.zeros(len(outliers), np.int32)
    totals = outliers.amount.groupby(outlier_days).agg(["size", "sum"]).reindex(days.day, fill_value=0)
    days = days.assign(lines=days.lines - totals["size"].to_numpy(), amount=days.amount - totals["sum"].to_numpy())
    return days[days.lines > 0]
