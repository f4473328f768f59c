"""Computes the profile components that depend only on a customer's own lines, so that buckets can run separately."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
lazy from scipy.sparse import csr_array

from tillwise.analysis.holidays import flag_non_working_days
from tillwise.analysis.profiles.category_classes import CategoryClasses, classify_categories
from tillwise.schemas.ledger_records import MONEY_UNIT, NO_CODE
from tillwise.schemas.periods import Period
from tillwise.schemas.profile_tables import Sums

LINE_COLUMNS = ("customer", "day", "category", "quantity", "amount")
ITEM_DECIMALS = 6  # weighed goods are summed as floats, and the result must not depend on the order of the lines


class CategorySales(NamedTuple):
    """The inputs of the category components."""

    names: pd.Series  # by category code
    days: pd.DataFrame  # the whole shop's `CategoryDay` table
    lines: pd.DataFrame  # the `LINE_COLUMNS` of the customers to sum


def sum_customers(
    visits: pd.DataFrame,
    categories: CategorySales | None,
    periods: Sequence[Period],
    focus_names: tuple[str, ...] | None,
    country: str | None,
) -> tuple[list[pd.DataFrame], tuple[str, ...]]:
    """Sum the purchases of any subset of the customers in each period.

    Args:
        visits: Those customers' `Visit` table, sorted by customer and day.
        categories: Their lines, if the sales have categories.
        periods: The periods, in order.
        focus_names: The focus categories, or None for the largest.
        country: Selects the public holidays.

    Returns:
        Each period's `BucketSums` table, with a row for each customer who made a purchase, and the names of the focus
        categories.
    """
    if categories is None or categories.names.empty:
        return [_build_sums_table(_sum_visits(visits, period, country)) for period in periods], ()
    classes_by_period = classify_categories(categories.days, categories.names, periods, focus_names)
    tables = []
    for period, classes in zip(periods, classes_by_period, strict=True):
        sums = _sum_visits(visits, period, country)
        if len(sums["customer"]):
            sums |= _sum_categories(categories.lines, period, sums["customer"], classes)
        tables.append(_build_sums_table(sums))
    return tables, tuple(categories.names[list(classes_by_period[0].focus_codes)])


def divide_or_zero(dividend: np.ndarray, divisor: np.ndarray) -> np.ndarray:
    """Divide elementwise. The result is 0 where the divisor is not positive, and NaN where it is NaN."""
    return np.divide(dividend, divisor, out=np.where(np.isnan(divisor), np.nan, 0.0), where=divisor > 0)


def _build_sums_table(sums: dict[str, np.ndarray]) -> pd.DataFrame:
    missing = np.full(len(sums["customer"]), np.nan)
    return pd.DataFrame(dict.fromkeys(Sums.__annotations__, missing) | sums, copy=False)


def _sum_visits(all_visits: pd.DataFrame, period: Period, country: str | None) -> dict[str, np.ndarray]:
    visits = all_visits[period.contains(all_visits.day)]
    purchase_visits = visits[visits.purchases > 0]
    days = purchase_visits.day.to_numpy()
    purchases = purchase_visits.purchases.to_numpy()
    customers, first_rows, day_counts = np.unique(
        purchase_visits.customer.to_numpy(), return_index=True, return_counts=True
    )
    last_rows = first_rows + day_counts - 1
    days_ago = period.end_day - 1 - days
    days_since_second_last = np.select(
        [purchases[last_rows] > 1, day_counts > 1], [days_ago[last_rows], days_ago[last_rows - 1]], period.days
    )
    customer_index = np.repeat(np.arange(len(customers)), day_counts)
    is_off_day = flag_non_working_days(range(period.start_day, period.end_day), country)[days - period.start_day]
    sums = {
        "days_since_last_purchase": days_ago[last_rows],
        "days_since_second_last_purchase": days_since_second_last,
        "days_since_first_purchase": days_ago[first_rows],
        "purchases": np.bincount(customer_index, purchases),
        "purchase_days": day_counts,
        "off_day_purchases": np.bincount(customer_index, purchases * is_off_day),
    }
    # Returns count too, also on a day without a purchase.
    visit_customers = visits.customer.to_numpy()
    sums["spend"] = np.bincount(visit_customers, visits.spend)[customers] / MONEY_UNIT
    if "items" in visits:
        sums["items"] = np.bincount(visit_customers, visits["items"])[customers].round(ITEM_DECIMALS)
    return {"customer": customers} | {name: values.astype(np.float64) for name, values in sums.items()}


def _sum_categories(
    lines: pd.DataFrame, period: Period, customers: np.ndarray, classes: CategoryClasses
) -> dict[str, np.ndarray]:
    line_rows = np.flatnonzero(period.contains(lines.day))
    line_customers = lines.customer.to_numpy()[line_rows]
    categories = lines.category.to_numpy()[line_rows]
    # The extra last element maps the code NONE (−1) to NONE.
    index_by_code = np.full(max(line_customers.max(), customers.max()) + 2, NO_CODE, np.int32)
    index_by_code[customers] = np.arange(len(customers))
    customer_index = index_by_code[line_customers]
    is_counted = (customer_index != NO_CODE) & (categories != NO_CODE)
    line_rows = line_rows[is_counted]
    customer_index = customer_index[is_counted]
    categories = categories[is_counted]

    amounts = lines.amount.to_numpy()[line_rows].astype(np.float64)
    spend = csr_array((amounts, (customer_index, categories)), shape=(len(customers), len(classes.spend_shares)))
    has_bought = (spend > 0).astype(np.float64)
    sums = {
        "categories": has_bought.sum(axis=1),
        "pattern_similarity": 100 * divide_or_zero(spend @ classes.spend_shares, spend.sum(axis=1)),
    }
    quantities = lines.quantity.to_numpy()[line_rows] if "quantity" in lines else None
    for class_name, mask in classes.masks.items():
        sums[f"{class_name}_spend"] = spend @ mask / MONEY_UNIT
        sums[f"{class_name}_categories"] = has_bought @ mask
        if quantities is not None:
            items = np.bincount(customer_index, quantities * mask[categories], len(customers))
            sums[f"{class_name}_items"] = items.astype(np.float64).round(ITEM_DECIMALS)
    focus_spend = spend[:, list(classes.focus_codes)].toarray() / MONEY_UNIT
    for number, values in enumerate(focus_spend.T, start=1):
        sums[f"focus_spend_{number}"] = values
    return sums
