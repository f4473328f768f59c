"""Computes each line's net amount and quantity from the money columns that the sales have."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from tillwise.analysis.ledger.text import convert_to_text, factorize_column, is_blank, map_distinct_values
from tillwise.schemas.ledger_records import MONEY_UNIT
from tillwise.schemas.parsing import DecimalMark
from tillwise.sources.cells.ids import clean_codes
from tillwise.sources.cells.numbers import MAX_MAGNITUDE, NUMBER_COLUMNS, ORDER_SUMS, read_numbers

type FaultMasks = dict[tuple[str, str], np.ndarray]
"""The mask of the affected rows, by (reason, role of the column)."""

CENT_TOLERANCE = 0.011  # in currency units
ORDER_DEDUCTIONS = ("order_discount", "order_refund")  # written with either sign
QUANTITY_STEP = 2.0**-24  # its multiples add up exactly, so the order of lines cannot change a sum


def read_money(
    columns: Mapping[str, pa.Array],
    mark: DecimalMark | None,
    *,
    is_refund: np.ndarray,
    is_counted: np.ndarray,
    rates: Mapping[str, float],
    unsigned_returns: bool,
) -> tuple[dict[str, pa.Array], FaultMasks]:
    """Parse the numeric columns. An invalid cell counts as 0, and is reported as a fault.

    Args:
        columns: The batch's cells, by role.
        mark: The decimal mark, or None if it is unknown.
        is_refund: True for the rows whose status makes them negative, shape (row_count,).
        is_counted: True for the rows among which an order's sums are allocated, shape (row_count,).
        rates: The value of one unit of each currency. Empty if there is no conversion.
        unsigned_returns: Whether a negative quantity makes the amount negative.

    Returns:
        `amount` and `cost` in the ledger's units and `quantity`, where the columns determine them, and the faults.
    """
    numbers, blank_masks, faults = _parse_number_columns(columns, mark)
    if is_refund.any():
        for role in numbers.keys() & {"amount", "quantity"}:
            numbers[role] = np.where(is_refund, -np.abs(numbers[role]), numbers[role])
    if unsigned_returns and "amount" in numbers:
        numbers["amount"] = np.where(numbers["quantity"] < 0, -np.abs(numbers["amount"]), numbers["amount"])

    amounts = None
    if "amount" in numbers:
        amounts = numbers["amount"]
        if "refund" in numbers:
            faults["no amount", "amount"] = blank_masks["amount"] & blank_masks["refund"]
    elif "unit_price" in numbers:
        amounts, is_too_large = _multiply_prices(numbers["unit_price"], numbers["quantity"])
        faults["unreadable amount", "unit_price"] = is_too_large
    elif "order_subtotal" in numbers:
        amounts = np.ones(len(is_refund))  # the lines share their order's subtotal equally
        faults["no order subtotal", "order_subtotal"] = blank_masks["order_subtotal"]

    results = {}
    if amounts is not None:
        if "discount" in numbers:  # it is written with either sign, and a return reverses it
            amounts = amounts - np.abs(numbers["discount"]) * np.where(amounts < 0, -1, 1)
        sums = {role: np.where(blank_masks[role], np.nan, numbers[role]) for role in ORDER_SUMS if role in numbers}
        unrefunded_amounts = amounts
        if sums:
            orders = _index_orders(columns, is_counted)
            if "cost" in numbers:
                unrefunded_amounts = _allocate_order_sums(
                    amounts, sums | {"order_refund": np.zeros(len(orders))}, orders
                )
            amounts = _allocate_order_sums(amounts, sums, orders)
        if "refund" in numbers:  # a negative line is the refund itself
            amounts = amounts - np.where(amounts >= 0, np.abs(numbers["refund"]), 0)
        money = {"amount": amounts}
        if "cost" in numbers:
            money["cost"] = _net_refunded_costs(numbers["cost"], amounts, unrefunded_amounts)
        exchange_rates: np.ndarray | float = 1.0
        if rates:
            exchange_rates = map_distinct_values(columns["currency"], lambda codes: _get_exchange_rates(codes, rates))
        for role, values in money.items():
            results[role] = pa.array(np.rint(values * exchange_rates * MONEY_UNIT).astype(np.int64))
    if "quantity" in numbers:
        quantities = np.rint(numbers["quantity"] / QUANTITY_STEP) * QUANTITY_STEP
        is_missing = blank_masks["quantity"]
        quantities[is_missing] = 1 if amounts is None else np.where(amounts[is_missing] < 0, -1, 1)
        results["quantity"] = pa.array(quantities)
    return results, faults


def normalize_currency(text: str) -> str:
    """Return one key for "usd" and "USD"."""
    return text.strip().upper()


def _parse_number_columns(
    columns: Mapping[str, pa.Array], mark: DecimalMark | None
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray], FaultMasks]:
    """Return each role's numbers and blank mask, and the faults. `amount` takes precedence over `unit_price`."""
    roles = [role for role in NUMBER_COLUMNS if role in columns]
    if "amount" in roles and "unit_price" in roles:
        roles.remove("unit_price")
    required_roles = ("unit_price", "quantity") if "unit_price" in roles else ("amount",)
    numbers = {}
    blank_masks = {}
    faults: FaultMasks = {}
    for role in roles:
        values = read_numbers(columns[role], mark)
        blank_masks[role] = np.isnan(values)
        is_unreadable = np.isinf(values)
        label = role.replace("_", " ")
        if role != "cost":  # a line counts without its cost
            faults[f"unreadable {label}", role] = is_unreadable
        if role in required_roles:
            faults[f"no {label}", role] = blank_masks[role]
        is_missing = blank_masks[role] | is_unreadable
        numbers[role] = np.where(is_missing, 0, values) if is_missing.any() else values
    return numbers, blank_masks, faults


def _multiply_prices(unit_prices: np.ndarray, quantities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the line amounts, and the mask of those that are out of range and so set to 0."""
    amounts = unit_prices * quantities
    amounts[(unit_prices < 0) & (quantities < 0)] *= -1  # a return with both signs negative
    is_too_large = np.abs(amounts) >= MAX_MAGNITUDE
    amounts[is_too_large] = 0
    return amounts, is_too_large


def _net_refunded_costs(costs: np.ndarray, amounts: np.ndarray, unrefunded_amounts: np.ndarray) -> np.ndarray:
    """Reduce each cost by the refunded share of its line. All arrays are in currency units, shape (row_count,)."""
    retained_shares = np.divide(amounts, unrefunded_amounts, out=np.ones(len(amounts)), where=unrefunded_amounts > 0)
    return costs * retained_shares.clip(-1, 1)


def _get_exchange_rates(codes: pa.Array, rates: Mapping[str, float]) -> np.ndarray:
    """A currency without a rate gets 1 here. Reconciliation rejects it once all files are parsed."""
    rates_by_key = {normalize_currency(code): rate for code, rate in rates.items()}
    return np.array([rates_by_key.get(normalize_currency(code), 1.0) for code in codes.to_pylist()])


def _index_orders(columns: Mapping[str, pa.Array], is_counted: np.ndarray) -> np.ndarray:
    """Return each row's order index. Basket ids may repeat across dates and stores; a row without one is an order."""
    baskets = clean_codes(convert_to_text(columns["basket"]))
    keys = factorize_column(baskets)[1].astype(np.int64)
    for role in columns.keys() & {"date", "store"}:
        _, codes = factorize_column(columns[role])
        keys = np.unique(keys << 32 | codes, return_inverse=True)[1]
    unique_keys = -1 - np.arange(len(keys))
    keys = np.where(is_blank(baskets) | ~is_counted, unique_keys, keys)
    return np.unique(keys, return_inverse=True)[1]


def _allocate_order_sums(amounts: np.ndarray, sums: Mapping[str, np.ndarray], orders: np.ndarray) -> np.ndarray:
    """Scale each order's lines so that they add up exactly to its net payment for goods.

    Args:
        amounts: Line amounts in currency units, shape (row_count,).
        sums: The order-level columns by role, with NaN for a blank cell, each of shape (row_count,).
        orders: Each row's order index, shape (row_count,).

    Returns:
        Line amounts in currency units. An order's largest line takes the rounding remainder.
    """
    line_totals = np.bincount(orders, amounts)
    payments = np.rint(_compute_net_payments(line_totals, sums, orders) * MONEY_UNIT)
    equal_shares = 1 / np.bincount(orders)[orders]
    has_total = abs(line_totals[orders]) * MONEY_UNIT >= 1
    shares = np.divide(amounts, line_totals[orders], out=equal_shares, where=has_total)
    allocations = np.rint(shares * payments[orders])
    ascending_rows = amounts.argsort(kind="stable")
    largest_rows = np.zeros(len(line_totals), int)
    largest_rows[orders[ascending_rows]] = ascending_rows
    allocations[largest_rows] += payments - np.bincount(orders, allocations)
    return allocations / MONEY_UNIT


def _compute_net_payments(line_totals: np.ndarray, sums: Mapping[str, np.ndarray], orders: np.ndarray) -> np.ndarray:
    """Return each order's subtotal less included tax and refunds, in currency units, shape (order_count,).

    Prices include the tax if the total is closer to a sum without the tax than to one with it. A refund applies to
    the goods and their tax first, and to shipping last.
    """

    def get_order_values(role: str, default: np.ndarray | float) -> np.ndarray:
        values = np.full(len(line_totals), np.nan)
        row_values = sums.get(role, np.nan)
        np.fmax.at(values, orders, np.abs(row_values) if role in ORDER_DEDUCTIONS else row_values)
        return np.where(np.isnan(values), default, values)

    discount = get_order_values("order_discount", 0)
    subtotal = get_order_values("order_subtotal", line_totals - np.sign(line_totals) * discount)
    shipping = get_order_values("order_shipping", 0)
    tax = get_order_values("order_tax", 0)
    surcharge = get_order_values("order_total", subtotal + shipping + tax) - subtotal
    # Each residual allows for shipping that is listed but was free.
    inclusive_residual = np.minimum(abs(surcharge), abs(surcharge - shipping))
    exclusive_residual = np.minimum(abs(surcharge - tax), abs(surcharge - tax - shipping))
    is_tie = inclusive_residual == exclusive_residual
    includes_tax = np.where(is_tie, surcharge <= shipping, inclusive_residual < exclusive_residual)
    goods = subtotal - np.where(includes_tax, tax, 0)
    is_before_discount = surcharge < -CENT_TOLERANCE
    goods = np.where(is_before_discount, subtotal + surcharge - shipping - tax, goods)
    refund = get_order_values("order_refund", 0)
    refundable = goods + tax
    refunded_share = np.divide(refund, refundable, out=np.zeros(len(goods)), where=(goods > 0) & (refundable > 0))
    return goods * (1 - np.minimum(refunded_share, 1))
