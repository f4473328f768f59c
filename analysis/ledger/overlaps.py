"""Detects sales that occur in more than one file, and chooses which file's version counts.

A file's day is a duplicate if all its lines, from several baskets, are in another file. A day with a single basket may
match by coincidence, so it is a duplicate only within a consecutive run of matching days that includes such a day.
If nearly all lines of two files' shared days match, one file is a later export of the other, with corrections.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import groupby

import numpy as np
import pandas as pd
import pyarrow as pa
lazy from scipy.sparse import csr_array

from tillwise.analysis.ledger.text import hash_texts, is_blank, map_distinct_values

MIN_MATCH_SHARE = 0.8  # of the lines of a re-export; the others are corrections
MIN_IDENTIFIED_MATCHES = 10  # lines with a customer or basket id: fewer may match by coincidence
MIN_ALLOWED_CORRECTIONS = 2  # lines per day, however small the day
COUNT_BITS = 32  # two counts are packed into one int64, so that one matrix product gives both
NUMERIC_DTYPES = {"day": np.int32, "amount": np.int64, "quantity": np.float64}


def compute_fingerprints(sales: pa.Table) -> pd.DataFrame:
    """Convert `Sale` rows to `Fingerprint` rows."""
    columns = {name: sales[name].combine_chunks() for name in sales.column_names}
    numbers = {
        name: np.asarray(columns.get(name, np.zeros(len(sales))), dtype) for name, dtype in NUMERIC_DTYPES.items()
    }
    customer_hashes = _combine_hashes(np.zeros(len(sales), np.uint64), columns, ["customer"])
    order_hashes = _combine_hashes(customer_hashes, columns, ["day", "basket", "store"])
    line_hashes = _combine_hashes(order_hashes, columns, ["amount", "quantity", "product", "category"])
    has_basket_id = ~is_blank(columns["basket"]) if "basket" in columns else np.zeros(len(sales), bool)
    return pd.DataFrame(
        {
            **numbers,
            "customer": customer_hashes,
            "order": order_hashes,
            "line": line_hashes,
            "numbered": has_basket_id,
            "carded": ~is_blank(columns["customer"]),
        }
    )


def find_shared_days(days_by_file: Iterable[Collection[int]]) -> set[int]:
    """Return the days that occur in more than one file."""
    file_counts = Counter(day for days in days_by_file for day in days)
    return {day for day, file_count in file_counts.items() if file_count > 1}


def find_superseded_orders(lines: pd.DataFrame, file_ranks: np.ndarray) -> pd.DataFrame:
    """Return the `file` and `order` of each order that another file has in the same or a later state.

    An order can only gain items, be refunded or be cancelled, which defines the sequence of its states.

    Args:
        lines: `Fingerprint` rows, with the index of their `file` and whether each is `cancelled`.
        file_ranks: Shape (file_count,). Among equal states, that of the highest rank counts.
    """
    lines = lines[lines.numbered].assign(items=lines.quantity.clip(0), kept=~lines.cancelled)
    orders = lines.groupby(["order", "file"], as_index=False)[["cancelled", "items", "amount", "kept"]].sum()
    orders = orders.assign(amount=-orders.amount.abs(), rank=file_ranks[orders.file])
    orders = orders.sort_values(["cancelled", "items", "amount", "rank"])
    return orders.loc[orders.order.duplicated(keep="last") & (orders.kept > 0), ["file", "order"]]


def compare_days(lines: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Count the lines of each file on each day, and the matching lines of each pair of files.

    A line that one file has twice matches only as often as the other file has it.

    Args:
        lines: `Fingerprint` rows, with the index of their `file` and whether each is `cancelled`.

    Returns:
        A row for each `file` and `day`, with `line_count`, `cancelled_count` and `has_several_orders`; and a row for
        each `first_file`, `second_file` and `day` on which at least half of the smaller file's lines match, with
        `match_count` and `identified_count`, the matches that have a customer or basket id.
    """
    grouped = lines.groupby(["file", "day"])
    file_days = grouped.agg(line_count=("line", "size"), cancelled_count=("cancelled", "sum"))
    file_days["has_several_orders"] = grouped.order.min() != grouped.order.max()
    file_days = file_days.reset_index()

    # The incidence matrix has a row for each file and day, and a column for each occurrence of a repeated line.
    repeated = lines.assign(row=grouped.ngroup())[lines.line.duplicated(keep=False)]
    occurrence = repeated.groupby(["row", "line"]).cumcount().astype(np.uint64)
    column_indices, _ = pd.factorize(repeated.line + occurrence)
    coordinates = (repeated.row, column_indices)
    shape = (len(file_days), column_indices.max(initial=0) + 1)
    incidence = csr_array((np.ones(len(repeated), np.int64), coordinates), shape)
    is_identified = (repeated.numbered | repeated.carded).to_numpy(np.int64)
    weighted_incidence = csr_array((1 + (is_identified << COUNT_BITS), coordinates), shape)
    matches = (weighted_incidence @ incidence.T).tocoo()

    files = file_days.file.to_numpy()
    line_counts = file_days.line_count.to_numpy()
    pairs = pd.DataFrame(
        {
            "first_file": files[matches.row],
            "second_file": files[matches.col],
            "day": file_days.day.to_numpy()[matches.row],
            "match_count": matches.data & ((1 << COUNT_BITS) - 1),
            "identified_count": matches.data >> COUNT_BITS,
        }
    )
    smaller_counts = np.minimum(line_counts[matches.row], line_counts[matches.col])
    return file_days, pairs[(pairs.first_file < pairs.second_file) & (2 * pairs.match_count >= smaller_counts)]


def find_superseded_days(
    file_days: pd.DataFrame, pairs: pd.DataFrame, days_by_file: Sequence[Collection[int]], file_ranks: np.ndarray
) -> dict[int, set[int]]:
    """Return the days to drop, by the index of each file that has any.

    Args:
        file_days: The first table of `compare_days`.
        pairs: Its second table.
        days_by_file: All days of each file, shared or not.
        file_ranks: Shape (file_count,). The later of two exports has more cancellations, or else the higher rank.
    """
    dropped: dict[int, set[int]] = defaultdict(set)
    counts_by_file = {file: rows.set_index("day") for file, rows in file_days.groupby("file")}
    pair_groups = sorted(pairs.groupby(["first_file", "second_file"]), key=lambda group: group[0], reverse=True)
    for files, matches in pair_groups:
        common_days = counts_by_file[files[0]].index.intersection(counts_by_file[files[1]].index)
        counts = {file: counts_by_file[file].loc[common_days] for file in files}
        earlier, later = sorted(files, key=lambda file: (counts[file].cancelled_count.sum(), file_ranks[file]))

        match_counts = matches.set_index("day").match_count.reindex(common_days, fill_value=0)
        max_match_count = np.minimum(counts[earlier].line_count, counts[later].line_count).sum()
        is_identified = matches.identified_count.sum() >= MIN_IDENTIFIED_MATCHES
        if is_identified and match_counts.sum() >= MIN_MATCH_SHARE * max_match_count:
            duplicates = {file: _find_corrected_days(counts[file], match_counts) for file in files}
        else:
            duplicates = {file: _find_repeated_days(counts[file], match_counts, days_by_file[file]) for file in files}

        # Where the later file adds nothing, the earlier one counts, so that its cached parse stays valid.
        adds_nothing = counts[later].line_count == match_counts
        adds_nothing &= counts[later].cancelled_count <= counts[earlier].cancelled_count
        dropped[later] |= (duplicates[later] & set(common_days[adds_nothing])) - dropped[earlier]
        dropped[earlier] |= duplicates[earlier] - dropped[later]
        dropped[later] |= duplicates[later] - dropped[earlier]
    return {file: days for file, days in dropped.items() if days}


def find_refunds_of_cancelled_sales(reversals: pd.DataFrame) -> pd.DataFrame:
    """Select the `Reversal` rows that refund a sale which is itself set aside, and so must not be subtracted again."""
    refunded = reversals[reversals.refunded]
    sales = refunded[refunded.amount > 0]
    set_aside_amounts = sales.groupby("customer").amount.sum()
    refunds = refunded[refunded.amount < 0]
    refunds = refunds.assign(is_separate_order=~refunds.order.isin(sales.order))
    refunds = refunds.sort_values(["is_separate_order", "day", "line"])
    previously_refunded = refunds.amount - refunds.groupby("customer").amount.cumsum()
    return refunds[previously_refunded < set_aside_amounts.reindex(refunds.customer, fill_value=0).to_numpy()]


def _find_corrected_days(counts: pd.DataFrame, match_counts: pd.Series) -> set[int]:
    """Return the days of one file that the other export has too, apart from a few corrected lines."""
    days = counts.index
    allowed_corrections = np.maximum((1 - MIN_MATCH_SHARE) * counts.line_count, MIN_ALLOWED_CORRECTIONS)
    is_similar = counts.line_count - match_counts <= allowed_corrections
    is_interior = (days > days.min()) & (days < days.max())  # an export may start or end in the middle of a day
    return set(days[is_similar & ((match_counts > 0) | is_interior)])


def _find_repeated_days(counts: pd.DataFrame, match_counts: pd.Series, all_days: Collection[int]) -> set[int]:
    """Return the days of one file whose lines are all in the other, in runs with a day of several orders."""
    matching_days = set(counts.index[counts.line_count == match_counts])
    multi_order_days = set(counts.index[counts.has_several_orders])
    repeated_days: set[int] = set()
    for is_matching, run in groupby(sorted(all_days), lambda day: day in matching_days):
        run_days = set(run)
        if is_matching and run_days & multi_order_days:
            repeated_days |= run_days
    return repeated_days


def _combine_hashes(hashes: np.ndarray, columns: Mapping[str, pa.Array], names: Iterable[str]) -> np.ndarray:
    """Mix into each row's uint64 hash its values in those of the columns `names` that exist."""
    for name in names:
        if name not in columns:
            continue
        if pa.types.is_primitive(columns[name].type):
            column_hashes = pd.util.hash_array(columns[name].to_numpy() + 0)  # adding 0 turns −0.0 into 0.0
        else:
            column_hashes = map_distinct_values(columns[name], hash_texts)
        hashes = pd.util.hash_array(hashes + column_hashes)
    return hashes
