"""Chooses the discount and refund columns that the proposed money does not allow for yet."""

from collections.abc import Sequence

import numpy as np

from tillwise.sources.cells.identities import is_difference, is_product
from tillwise.sources.inference.order_evidence import is_per_order, is_repeated_in_orders
from tillwise.sources.inference.proposal import MONEY_ROLES, Guess, HeaderMatch, Proposal, find_columns
from tillwise.sources.inference.table_samples import Column


def choose_deductions(
    proposal: Proposal, columns: Sequence[Column], line_columns: Sequence[Column], orders: np.ndarray | None
) -> None:
    """Set or withdraw the discount and the refund, of a line or of an order.

    Args:
        proposal: Has its money columns already.
        columns: All columns of the sales.
        line_columns: Those that hold a number for each line, as opposed to each order.
        orders: Each row's order index, shape (row_count,), or None without a basket column.
    """
    _guess_deductions(proposal, proposal.filter_unused(columns))
    _drop_netted_discount(proposal, line_columns)
    _check_deductions(proposal, orders)


def _guess_deductions(proposal: Proposal, unused_columns: Sequence[Column]) -> None:
    for role in ("discount", "refund"):
        if proposal.has_any_role(role, f"order_{role}"):
            continue
        for column in find_columns(role, unused_columns, HeaderMatch.POSSIBLE):
            if _flag_nonzero(column).any():
                is_money = column.has_fractions and np.nanmax(np.abs(column.require_numbers())) > 1
                doubt = "it may be money off the line, or a rate or a count"
                proposal.guesses[role] = Guess(column, doubt, needs_answer=not is_money)
                break


def _drop_netted_discount(proposal: Proposal, line_columns: Sequence[Column]) -> None:
    """An amount is net of its discount, unless it is called gross, or equals the price times the quantity.

    A column that equals the amount less the discount replaces both.
    """
    amount = proposal.get_column("amount")
    if amount is None:
        return
    price = proposal.get_column("unit_price")
    quantity = proposal.get_column("quantity")
    discount = proposal.get_column("discount")
    proposal.guesses.pop("unit_price", None)
    if discount is None:
        return
    amounts = amount.require_numbers()
    is_gross = amount.key.startswith("gross")
    if price and quantity and not is_gross:
        rows = _flag_nonzero(discount)
        is_gross = is_product(amounts[rows], price.require_numbers()[rows], quantity.require_numbers()[rows])
    for net in proposal.filter_unused(line_columns):
        if is_difference(net.require_numbers(), amounts, discount.require_numbers()):
            proposal.guesses["amount"] = Guess(net)
            is_gross = False
    if not is_gross:
        del proposal.guesses["discount"]


def _check_deductions(proposal: Proposal, orders: np.ndarray | None) -> None:
    """Question or reassign a discount or refund that belongs to the whole order, or that is already netted."""
    guesses = proposal.guesses
    if "order_subtotal" in guesses:  # it is after all discounts
        guesses.pop("discount", None)
    if not proposal.has_any_role(*MONEY_ROLES):
        guesses.pop("discount", None)
        guesses.pop("refund", None)
        return
    discount = proposal.get_column("discount")
    if discount and is_per_order(discount, orders):
        guesses["order_discount"] = guesses.pop("discount")
        if is_repeated_in_orders(discount, orders) and not discount.is_joined:
            guesses["order_discount"] = Guess(discount, "it may be each line's discount instead", needs_answer=True)
    amount = proposal.get_column("amount")
    refund = proposal.get_column("refund")
    if refund is None:
        return
    if amount and amount.key.startswith("net"):
        guesses["refund"].doubt = "the net amount may already allow for it"
    elif is_per_order(refund, orders):
        guesses["order_refund"] = guesses.pop("refund")


def _flag_nonzero(column: Column) -> np.ndarray:
    return np.nan_to_num(column.require_numbers()) != 0
