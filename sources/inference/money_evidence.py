"""Searches a sample's columns of numbers for the relations that show what each one is, whatever its header."""

from collections.abc import Iterator, Sequence
from enum import StrEnum
from itertools import product as cartesian_product
from typing import NamedTuple

import numpy as np
import pandas as pd

from tillwise.sources.cells.identities import MIN_AGREEMENT, is_difference, is_product
from tillwise.sources.inference.order_evidence import NO_ORDER
from tillwise.sources.inference.table_samples import Column

MAX_SEARCHED_COLUMNS = 30  # the search for products is cubic in this
MAX_SEARCHED_ROWS = 500
MIN_UNDISCOUNTED_SHARE = 0.4  # of the lines; the others' totals may be reduced by a discount
MIN_STATISTICAL_CASES = 10
MAX_SLOPE_STANDARD_ERROR = 0.15
MAX_ORDER_LOG_RATIO = 0.3  # shipping, tax and discounts separate an order's total from the sum of its lines
LOG_RATIO_DECIMALS = 3  # a total within 0.05% of the sum is equal to it
MAX_DISCOUNT_SHARE = 0.5  # of the sales; a larger term of an identity is a subtotal
MIN_ORDER_CORRELATION = 0.9
MAX_ACCIDENTAL_DIVISIBILITY = 0.6
CENTS_PER_UNIT = 100
MIN_PRODUCT_COUNT = 5
MIN_FIXED_PRICE_SHARE = 0.6


class Scale(StrEnum):
    """What a column of money refers to. The values are the roles of the sales' money."""

    LINE = "amount"
    UNIT = "unit_price"


class ProductIdentity(NamedTuple):
    """total = price × quantity."""

    total: Column
    price: Column
    quantity: Column


class OrderIdentity(NamedTuple):
    """An order's total is near the sum of `money` over its lines, each times any `quantity`."""

    order_total: Column
    money: Column
    quantity: Column | None
    error: float  # the median absolute log ratio of the total to the sum
    is_discounted: bool  # the total is sometimes less than the sum, and never more

    @property
    def is_exact(self) -> bool:
        return self.error == 0


def find_product_identities(
    totals: Sequence[Column], prices: Sequence[Column], quantities: Sequence[Column]
) -> Iterator[ProductIdentity]:
    """Yield each combination of three columns in which the first is the product of the others."""
    for quantity in quantities[:MAX_SEARCHED_COLUMNS]:
        counts = np.nan_to_num(quantity.require_numbers())
        rows = np.flatnonzero((counts != 0) & (np.abs(counts) != 1))[:MAX_SEARCHED_ROWS]
        for total, price in cartesian_product(totals[:MAX_SEARCHED_COLUMNS], prices[:MAX_SEARCHED_COLUMNS]):
            if len({total, price, quantity}) < len(ProductIdentity._fields):
                continue
            if is_product(
                total.require_numbers()[rows], price.require_numbers()[rows], counts[rows], MIN_UNDISCOUNTED_SHARE
            ):
                yield ProductIdentity(total, price, quantity)


def find_order_identities(
    order_totals: Sequence[Column], candidates: Sequence[Column], quantity: Column | None, orders: np.ndarray
) -> Iterator[OrderIdentity]:
    """Yield each of `candidates` whose lines add up to about one of `order_totals`, with or without `quantity`."""
    factors: dict[Column | None, np.ndarray] = {None: np.ones(len(orders))}
    is_informative = orders != NO_ORDER
    if quantity is not None and (quantity.require_numbers() > 1).any():
        factors[quantity] = quantity.require_numbers()
        is_informative &= np.isin(orders, orders[quantity.require_numbers() > 1])
    groups = orders[is_informative]
    totals_by_column = {
        column: pd.Series(column.require_numbers()[is_informative]).groupby(groups).max()
        for column in order_totals[:MAX_SEARCHED_COLUMNS]
    }
    for money, factor in cartesian_product(candidates[:MAX_SEARCHED_COLUMNS], factors):
        if money is quantity or not order_totals:
            continue
        sums = pd.Series((money.require_numbers() * factors[factor])[is_informative]).groupby(groups).sum()
        for order_total, totals in totals_by_column.items():
            is_positive = (totals > 0) & (sums > 0)
            pairs = pd.DataFrame({"total": totals, "lines": sums})[is_positive]
            if len(pairs) < MIN_STATISTICAL_CASES or pairs.nunique().min() < 2:
                continue
            log_ratios = np.log(pairs.total / pairs.lines).round(LOG_RATIO_DECIMALS)
            error = float(log_ratios.abs().median())
            if error <= MAX_ORDER_LOG_RATIO and pairs.total.corr(pairs.lines) >= MIN_ORDER_CORRELATION:
                is_discounted = bool((log_ratios < 0).any() and (log_ratios <= 0).all())
                yield OrderIdentity(order_total, money, factor, error, is_discounted)


def find_order_discount(
    amounts: np.ndarray, discounts: Sequence[Column], order_columns: Sequence[Column], orders: np.ndarray
) -> Column | None:
    """Return the one of `discounts` for which total = sum of lines − discount + surcharge, if there is one.

    Args:
        amounts: The lines' amounts, shape (row_count,).
        discounts: The candidates.
        order_columns: The columns that may be the total, or a surcharge such as shipping.
        orders: Each row's order index, shape (row_count,).
    """
    sums = pd.Series(amounts).groupby(orders).transform("sum").to_numpy()
    order_columns = order_columns[:MAX_SEARCHED_COLUMNS]
    for discount, total in cartesian_product(discounts[:MAX_SEARCHED_COLUMNS], order_columns):
        deductions = discount.require_numbers()
        if total is discount or np.nanmean(np.abs(deductions)) >= MAX_DISCOUNT_SHARE * np.nanmean(sums):
            continue
        others = [column for column in order_columns if column not in (discount, total)]
        for surcharges in [0, *(np.nan_to_num(column.require_numbers()) for column in others)]:
            if is_difference(total.require_numbers(), sums + surcharges, deductions):
                return discount
    return None


def infer_scale_within_products(money: Column, quantity: Column, product: Column | None) -> Scale | None:
    """Compare lines of one product. The elasticity of money to quantity is 1 for an amount, and 0 for a price."""
    if product is None:
        return None
    lines = pd.DataFrame({"product": product.cells, "money": money.numbers, "quantity": quantity.numbers})
    lines = lines[(lines.money > 0) & (lines.quantity > 0) & (lines["product"] != "")].sort_values("quantity")
    smallest = lines.groupby("product")[["money", "quantity"]].transform("first")
    is_larger = lines.quantity >= 2 * smallest.quantity
    log_money_ratios = np.log(lines.money / smallest.money)[is_larger]
    elasticities = log_money_ratios / np.log(lines.quantity / smallest.quantity)[is_larger]
    if len(elasticities) < MIN_STATISTICAL_CASES:
        return None
    if np.mean(elasticities > 0.5) > 0.75:
        return Scale.LINE
    if np.mean(elasticities.abs() < 0.3) > 0.75:
        return Scale.UNIT
    return None


def is_multiple_of_quantity(money: Column, quantity: Column) -> bool:
    """Return whether the cents are divisible by the line's quantity, far more often than by another line's."""
    counts = quantity.require_numbers()
    is_informative = (counts > 1) & (counts % 1 == 0) & (money.require_numbers() > 0)
    if is_informative.sum() < MIN_STATISTICAL_CASES:
        return False
    cents = np.rint(money.require_numbers()[is_informative] * CENTS_PER_UNIT).astype(np.int64)
    counts = counts[is_informative].astype(np.int64)
    other_counts = np.random.default_rng(0).permutation(counts)
    is_divisible = np.mean(cents % counts == 0) >= MIN_AGREEMENT
    return bool(is_divisible and np.mean(cents % other_counts == 0) <= MAX_ACCIDENTAL_DIVISIBILITY)


def estimate_quantity_elasticity(values: np.ndarray, quantity: Column) -> float | None:
    """Regress log `values`, shape (row_count,), on log quantity. Return the slope, or None if it is imprecise."""
    lines = pd.DataFrame({"value": values, "quantity": quantity.numbers})
    log_lines = np.log(lines[(lines > 0).all(axis=1)])
    if len(log_lines) < MIN_STATISTICAL_CASES or log_lines.quantity.nunique() < 2:
        return None
    (slope, _), covariance = np.polyfit(log_lines.quantity, log_lines.value, 1, cov=True)
    return float(slope) if covariance[0, 0] <= MAX_SLOPE_STANDARD_ERROR**2 else None


def find_product_column(candidates: Sequence[Column], unit_prices: np.ndarray) -> Column | None:
    """Return the column with the most values among those whose repeated values mostly keep one unit price."""
    prices = pd.Series(unit_prices.round(2))
    base_share = prices.value_counts(normalize=True).max()
    matches = []
    for column in candidates:
        lines = pd.DataFrame({"id": column.cells, "price": prices}).dropna()
        lines = lines[lines.id != ""]
        repeat_count = len(lines) - lines.id.nunique()
        if len(column.values) < MIN_PRODUCT_COUNT or 2 * repeat_count < len(prices):
            continue
        same_price_count = (lines.value_counts().groupby("id").max() - 1).sum()
        if same_price_count / repeat_count >= max(MIN_FIXED_PRICE_SHARE, 2 * base_share):
            matches.append(column)
    return max(matches, key=lambda column: len(column.values), default=None)
