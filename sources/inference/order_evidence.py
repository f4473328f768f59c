"""Finds how a sample's lines form orders: the order number, the order-level columns, and continuation lines."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from tillwise.sources.cells.identities import MIN_AGREEMENT, MIN_IDENTITY_CASES
from tillwise.sources.inference.proposal import Proposal
from tillwise.sources.inference.table_samples import Column

NO_ORDER = -1
ISO_DATE_LENGTH = 10  # the lines of one order may differ in their time of day
MIN_ORDER_CONSISTENCY = 0.98
MIN_CONTINUATION_SHARE = 0.05


def find_basket_column(candidates: Sequence[Column], customer: Column, date: Column) -> Column | None:
    """Return a column of repeated ids, each within one customer and day, that tells apart nearly all visits."""
    visits = pd.DataFrame({"customer": customer.cells, "day": [cell[:ISO_DATE_LENGTH] for cell in date.cells]})
    visits = visits.mask(visits == "")
    visit_count = len(visits.dropna().drop_duplicates())
    for column in candidates:
        if len(column.values) < MIN_AGREEMENT * visit_count or ":" in column.examples:
            continue
        ids = pd.Series(column.cells)
        is_repeated = ids.duplicated(keep=False) & (ids != "")
        distinct_counts = visits[is_repeated].groupby(ids).nunique()
        is_one_visit = (distinct_counts <= 1).all(axis="columns")
        if len(is_one_visit) >= MIN_IDENTITY_CASES and is_one_visit.mean() >= MIN_ORDER_CONSISTENCY:
            return column
    return None


def index_orders(proposal: Proposal) -> np.ndarray | None:
    """Return each row's order index or `NO_ORDER`, or None without a basket column. Undated rows continue an order."""
    basket = proposal.get_column("basket")
    if basket is None:
        return None
    ids = pd.Series(basket.cells, dtype="str")
    ids = ids.mask(ids == "")
    date = proposal.get_column("date")
    if date is not None:
        ids = ids.mask(ids.isna() & (pd.Series(date.cells) == ""), ids.ffill())
    return ids.factorize()[0]


def is_repeated_in_orders(column: Column, orders: np.ndarray | None) -> bool:
    """Return whether the column is constant within each order, so that summing it would multiply its values."""
    if orders is None or column.numbers is None:
        return False
    if column.is_joined:
        return True
    values = pd.Series(column.numbers)[(column.numbers != 0) & (orders != NO_ORDER)].dropna()
    counts = values.groupby(orders[values.index]).agg(["size", "nunique"])
    multi_line_orders = counts[counts["size"] > 1]
    if len(multi_line_orders) < MIN_IDENTITY_CASES or values.nunique() <= 1:
        return False
    return bool(np.mean(multi_line_orders["nunique"] == 1) >= MIN_AGREEMENT)


def is_per_order(column: Column, orders: np.ndarray | None) -> bool:
    """Return whether a column of numbers belongs to the order: it is repeated on its lines, or only on the first."""
    if orders is None or column.numbers is None:
        return False
    rows = pd.Series(orders)
    is_filled = ~np.isnan(column.numbers) & (orders != NO_ORDER) & rows.duplicated(keep=False).to_numpy()
    is_first_line = ~rows.duplicated().to_numpy()
    if is_filled.sum() >= MIN_IDENTITY_CASES and is_first_line[is_filled].all():
        return True
    return is_repeated_in_orders(column, orders)


def detect_continuation_lines(proposal: Proposal) -> None:
    """Detect a customer or date that is blank on every line of an order except the first."""
    basket = proposal.get_column("basket")
    if basket is None or len(basket.cells) < 2:
        return
    basket_ids = np.array(basket.cells)
    has_basket = basket_ids[1:] != ""
    has_date = np.array((proposal.get_column("date") or basket).cells)[1:] != ""
    continues_previous = np.where(has_basket, basket_ids[1:] == basket_ids[:-1], ~has_date)
    # A footer has no order number either, so a few such rows alone are no evidence.
    if not continues_previous[has_basket].any() and continues_previous.mean() <= MIN_CONTINUATION_SHARE:
        return
    for role in ("customer", "date"):
        column = proposal.get_column(role)
        if column is None:
            continue
        is_blank = np.array(column.cells) == ""
        if is_blank[1:][continues_previous].all() and not is_blank[:-1][continues_previous].all():
            proposal.settings["continuation_lines"] = True
            proposal.remarks.append(f'"{column.header}" stands only on an order\'s first line, and is carried down.')
