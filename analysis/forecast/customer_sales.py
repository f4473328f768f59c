"""Defines the forecast's input: customers' visits, optionally split by a goal."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tillwise.analysis.ledger.aggregation import sum_by_group
from tillwise.analysis.ledger.margins import build_costed_columns
from tillwise.schemas.forecast_records import Goal

GOAL_COLUMNS = ("customer", "day", "product", "category", "amount", "cost")  # of the `Line` table, where present

type RowPredicate = Callable[[pd.DataFrame], np.ndarray]


@dataclass(frozen=True)
class CustomerSales:
    """The complete sales of a set of customers, sorted by customer."""

    visits: pd.DataFrame  # `GoalVisit`
    first_purchases: pd.DataFrame | None = None  # `FirstPurchase`, if there is a goal

    def select_before(self, day: int) -> CustomerSales:
        return self._select_rows(lambda table: table.day.to_numpy() < day)

    def select_customers(self, customers: np.ndarray) -> CustomerSales:
        return self._select_rows(lambda table: np.isin(table.customer.to_numpy(), customers))

    def _select_rows(self, predicate: RowPredicate) -> CustomerSales:
        visits = _filter_table(self.visits, predicate)
        if self.first_purchases is None:
            return CustomerSales(visits)
        return CustomerSales(visits, _filter_table(self.first_purchases, predicate))


def concatenate_sales(parts: Sequence[CustomerSales]) -> CustomerSales:
    """Concatenate several buckets' sales, in an order that does not depend on the bucketing."""
    visits = _concatenate_tables([part.visits for part in parts])
    first_purchases = [part.first_purchases for part in parts if part.first_purchases is not None]
    if not first_purchases:
        return CustomerSales(visits)
    return CustomerSales(visits, _concatenate_tables(first_purchases))


def split_sales_by_goal(visits: pd.DataFrame, lines: pd.DataFrame, goal: Goal) -> CustomerSales:
    """Add each visit's spend on `goal`, and find each customer's first purchase of every other item.

    Args:
        visits: One bucket's `Visit` table.
        lines: The `GOAL_COLUMNS` of the same bucket's `Line` table.
        goal: The product and category codes.
    """
    customer = lines["customer"].to_numpy()
    day = lines["day"].to_numpy()
    amount = lines["amount"].to_numpy()
    matches_goal = np.zeros(len(lines), bool)
    for column, codes in (("product", goal.products), ("category", goal.categories)):
        if codes:
            matches_goal |= np.isin(lines[column].to_numpy(), codes)

    is_goal_line = matches_goal & (customer >= 0)
    goal_keys = pd.MultiIndex.from_arrays([customer[is_goal_line], day[is_goal_line]])
    visit_indices = pd.MultiIndex.from_frame(visits[["customer", "day"]]).get_indexer(goal_keys)
    terms = {"spend": amount}
    if "cost" in lines:
        terms |= build_costed_columns(amount, lines["cost"].to_numpy())
    goal_sums = {
        f"goal_{name}": sum_by_group(visit_indices, values[is_goal_line], len(visits)) for name, values in terms.items()
    }

    item = lines["category" if "category" in lines else "product"].to_numpy()
    is_other_line = ~matches_goal & (customer >= 0) & (item >= 0) & (amount > 0)
    other_purchases = pd.DataFrame(
        {"customer": customer[is_other_line], "item": item[is_other_line], "day": day[is_other_line]}
    )
    first_purchases = other_purchases.groupby(["customer", "item"], as_index=False).day.min()
    return CustomerSales(visits.assign(**goal_sums), first_purchases)


def _filter_table(table: pd.DataFrame, predicate: RowPredicate) -> pd.DataFrame:
    is_selected = predicate(table)
    if is_selected.all():
        return table
    return table[is_selected].reset_index(drop=True)


def _concatenate_tables(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(tables).sort_values("customer", kind="stable", ignore_index=True)
