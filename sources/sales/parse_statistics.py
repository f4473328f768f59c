"""Updates a file's parse statistics with the lines that are kept or set aside."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tillwise.analysis.ledger.aggregation import sum_by_group
from tillwise.analysis.ledger.text import is_blank
from tillwise.schemas.parsing import ParseStatistics, RowIssue


def count_issue(statistics: ParseStatistics, issue: RowIssue, flags: np.ndarray) -> None:
    """Add the number of non-zero `flags` to the count of `issue`."""
    statistics.issue_counts[issue] += int(np.count_nonzero(flags))


def count_set_aside_lines(statistics: ParseStatistics, reasons: pd.Series, amounts: np.ndarray) -> None:
    """Add set-aside lines, given each one's reason and its amount in the ledger's units."""
    for reason, reason_amounts in pd.Series(amounts).groupby(reasons.to_numpy()):
        line_count, total = statistics.set_aside.get(reason, (0, 0))
        statistics.set_aside[reason] = (line_count + len(reason_amounts), total + int(reason_amounts.sum()))


def count_kept_lines(statistics: ParseStatistics, sales: pa.Table) -> None:
    """Add `Sale` rows that are kept."""
    if not len(sales):
        return
    days = get_column_or_zeros(sales, "day", np.int32)
    amounts = get_column_or_zeros(sales, "amount", np.int64)
    first_day = int(days.min())
    offsets = days - first_day
    daily_counts = np.bincount(offsets)
    daily_totals = sum_by_group(offsets, amounts)
    for offset in np.flatnonzero(daily_counts).tolist():
        day = first_day + offset
        line_count, total = statistics.days.get(day, (0, 0))
        statistics.days[day] = (line_count + int(daily_counts[offset]), total + int(daily_totals[offset]))
    count_issue(statistics, RowIssue.NONZERO_AMOUNT, amounts)
    if "quantity" in sales.column_names:
        return_amounts = amounts[sales["quantity"].to_numpy() < 0]
        count_issue(statistics, RowIssue.UNSIGNED_RETURN, return_amounts > 0)
        count_issue(statistics, RowIssue.SIGNED_RETURN, return_amounts < 0)
    if "basket" in sales.column_names:
        _count_anonymous_continuations(statistics, sales, days)


def get_column_or_zeros(table: pa.Table, name: str, dtype: type[np.integer]) -> np.ndarray:
    """Return an optional numeric column, or zeros of `dtype` if the table lacks it."""
    if name in table.column_names:
        return table[name].to_numpy()
    return np.zeros(len(table), dtype)


def _count_anonymous_continuations(statistics: ParseStatistics, sales: pa.Table, days: np.ndarray) -> None:
    """Count the lines without a customer id that follow a line of the same basket and day that has one."""
    is_anonymous = is_blank(sales["customer"].combine_chunks())
    rows = np.flatnonzero(is_anonymous[1:] & ~is_anonymous[:-1])
    if not len(rows):
        return
    rows = rows[days[rows] == days[rows + 1]]
    baskets = sales["basket"].take(rows)
    next_baskets = sales["basket"].take(rows + 1)
    is_same_basket = pc.and_(pc.equal(baskets, next_baskets), pc.not_equal(baskets, ""))
    count_issue(statistics, RowIssue.MISSING_CUSTOMER_ID, np.asarray(is_same_basket))
