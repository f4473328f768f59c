"""Chooses the columns that give a line's amount and cost. Arithmetic on the cells decides before headers do."""

from collections.abc import Sequence

import numpy as np

from tillwise.sources.cells.identities import MIN_AGREEMENT, is_difference
from tillwise.sources.inference import money_evidence
from tillwise.sources.inference.deductions import choose_deductions
from tillwise.sources.inference.money_evidence import Scale
from tillwise.sources.inference.order_evidence import index_orders, is_per_order
from tillwise.sources.inference.proposal import (
    HEADER_HINT_DOUBT,
    UNCERTAIN_MATCHES,
    Guess,
    HeaderMatch,
    Proposal,
    find_columns,
    has_excluded_header,
    has_partial_match,
)
from tillwise.sources.inference.table_samples import Column

MIN_LINE_ELASTICITY = 0.6  # cheap products sell in larger quantities, so a line's amount grows less than in proportion
MAX_UNIT_ELASTICITY = 0.2
MIN_LINE_COST_ELASTICITY = -0.3  # of cost over amount, which is −1 for a cost per unit


def choose_money_columns(proposal: Proposal, columns: Sequence[Column]) -> None:
    """Set `amount`, `unit_price` or `order_subtotal` in the proposal, any deductions from it, and the cost."""
    guesses = proposal.guesses
    guesses.pop("amount", None)
    guesses.pop("cost", None)
    orders = index_orders(proposal)
    numeric_columns = [column for column in columns if column.numbers is not None and not column.has_dates]
    order_columns = [column for column in proposal.filter_unused(numeric_columns) if is_per_order(column, orders)]
    line_columns = [column for column in numeric_columns if column not in order_columns]
    order_totals = find_columns("amount", order_columns, *HeaderMatch)
    for column in order_totals:
        proposal.remarks.append(f'"{column.header}" belongs to the whole order, and not to each of its lines.')

    _guess_first(proposal, "amount", line_columns, HeaderMatch.CERTAIN)
    _guess_first(proposal, "quantity", line_columns, HeaderMatch.PARTIAL)
    is_confirmed = _apply_product_identity(proposal, line_columns)
    if not is_confirmed:
        _check_amount_is_not_quantity(proposal, columns)
    if not is_confirmed and "amount" not in guesses and orders is not None:
        is_confirmed = _apply_order_identity(proposal, order_columns, line_columns, orders)
    if not is_confirmed:
        _guess_amount_from_header_hint(proposal, line_columns)
        _distinguish_price_from_amount(proposal)
    if order_totals and not proposal.has_any_role("amount", "unit_price"):
        is_certain = order_totals[0] in find_columns("amount", order_totals, HeaderMatch.CERTAIN)
        guesses["order_subtotal"] = Guess(order_totals[0], None if is_certain else HEADER_HINT_DOUBT)

    _prefer_amount_before_fees(proposal, line_columns)
    if orders is not None:
        _apply_order_discount_identity(proposal, order_columns, orders)
    choose_deductions(proposal, columns, line_columns, orders)
    _guess_line_cost(proposal, line_columns)


def compute_line_amounts(proposal: Proposal) -> np.ndarray | None:
    """Return each sampled line's amount before deductions, or None if the proposal has no line-level money."""
    amount = proposal.get_column("amount")
    if amount is not None:
        return amount.numbers
    price = proposal.get_column("unit_price")
    quantity = proposal.get_column("quantity")
    if price is None or quantity is None:
        return None
    return price.require_numbers() * quantity.require_numbers()


def find_money_like_columns(columns: Sequence[Column]) -> list[Column]:
    """List the columns whose cells look like money, best first. Ids are whole numbers of one length, or in sequence."""
    candidates = []
    for column in reversed(columns):
        if column.numbers is None or column.has_dates or column.has_counts or has_excluded_header(column, "amount"):
            continue
        is_sequence = np.mean(np.diff(column.numbers) >= 0) >= MIN_AGREEMENT if len(column.numbers) > 1 else False
        if column.has_fractions or not column.label or not is_sequence:
            candidates.append(column)
    return sorted(candidates, key=lambda column: (not column.has_fractions, len(set(map(len, column.values))) == 1))


def _guess_first(proposal: Proposal, role: str, columns: Sequence[Column], match: HeaderMatch) -> None:
    matches = find_columns(role, proposal.filter_unused(columns), match)
    if matches and role not in proposal.guesses:
        proposal.guesses[role] = Guess(matches[0], None if match == HeaderMatch.CERTAIN else HEADER_HINT_DOUBT)


def _apply_product_identity(proposal: Proposal, line_columns: Sequence[Column]) -> bool:
    """Take a column that equals a price times a quantity for the amount, and return whether there is one.

    An amount with a certain header stays, since it may be net of discounts, unless it is itself one of the factors.
    Weights and pack sizes have such identities too, so if any header suggests money, one of the three must.
    """
    amount = proposal.get_column("amount")
    quantity = proposal.get_column("quantity")
    assigned_columns = [amount, quantity, proposal.get_column("unit_price")]
    unused_columns = proposal.filter_unused(line_columns)
    pool = [column for column in line_columns if column in unused_columns or column in assigned_columns]
    totals = [column for column in pool if column is amount or not has_excluded_header(column, "amount")]
    prices = [column for column in pool if not has_partial_match(column, "unit_cost")]
    quantities = [quantity] if quantity else [column for column in pool if not column.has_fractions]
    money_columns = [column for role in Scale for column in find_columns(role, pool, *HeaderMatch)]
    if amount is not None:
        money_columns = [amount]
    identities = [
        identity
        for identity in money_evidence.find_product_identities(totals, prices, quantities)
        if not money_columns or any(column in identity for column in money_columns)
    ]
    if not identities:
        return False
    # The largest total is the revenue rather than its cost, and of two whole factors the smaller is the quantity.
    total, price, quantity = max(
        identities,
        key=lambda identity: (
            identity.total is amount,
            np.nansum(identity.total.require_numbers()),
            -np.nanmedian(identity.quantity.require_numbers()),
        ),
    )
    proposal.guesses |= {"amount": Guess(total), "unit_price": Guess(price), "quantity": Guess(quantity)}
    proposal.price_columns.append(price)
    proposal.remarks.append(f'"{total.header}" is "{price.header}" times "{quantity.header}".')
    return True


def _apply_order_identity(
    proposal: Proposal, order_columns: Sequence[Column], line_columns: Sequence[Column], orders: np.ndarray
) -> bool:
    """Take the column whose lines add up to an order's total, and return whether there is one.

    An exact sum holds under any headers. An approximate one needs a known quantity, and a header that allows money.
    """
    unit_price = proposal.get_column("unit_price")
    quantity = proposal.get_column("quantity")
    unused_columns = proposal.filter_unused(line_columns)
    candidates = [unit_price, *unused_columns] if unit_price else unused_columns
    totals = [column for column in order_columns if not has_excluded_header(column, "amount")]
    quantities = [quantity] if quantity else [None, *(column for column in unused_columns if column.has_counts)]
    identities = [
        identity
        for factor in quantities
        for identity in money_evidence.find_order_identities(totals, candidates, factor, orders)
        if identity.is_exact or (factor is quantity and not has_excluded_header(identity.money, "amount"))
    ]
    if not identities:
        return False
    identity = min(identities, key=lambda identity: identity.error)
    is_certain = identity.is_exact or identity.money is unit_price
    doubt = f'its lines add up to about "{identity.order_total.header}", but not exactly'
    guesses = proposal.guesses
    guesses.pop("unit_price", None)
    guesses["unit_price" if identity.quantity else "amount"] = Guess(identity.money, None if is_certain else doubt)
    if identity.is_exact and identity.quantity:
        guesses["quantity"] = Guess(identity.quantity)
    if identity.is_discounted:
        guesses["order_subtotal"] = Guess(identity.order_total)
        proposal.remarks.append(f'"{identity.order_total.header}" shows discounts, which are shared among its lines.')
    return True


def _apply_order_discount_identity(proposal: Proposal, order_columns: Sequence[Column], orders: np.ndarray) -> None:
    """Take an order's discount that its total shows to be missing from the lines."""
    amounts = compute_line_amounts(proposal)
    if amounts is None or proposal.has_any_role("order_subtotal", "discount"):
        return
    unused_columns = proposal.filter_unused(order_columns)
    discounts = [
        column
        for column in unused_columns
        if has_partial_match(column, "discount") or not has_excluded_header(column, "amount")
    ]
    discount = money_evidence.find_order_discount(amounts, discounts, unused_columns, orders)
    if discount is not None:
        proposal.guesses["order_discount"] = Guess(discount)


def _check_amount_is_not_quantity(proposal: Proposal, columns: Sequence[Column]) -> None:
    """Some shop systems use the header "amount" for the quantity."""
    amount = proposal.get_column("amount")
    if amount is None or not amount.has_counts:
        return
    guesses = proposal.guesses
    has_other_money = "unit_price" in guesses or find_columns("amount", proposal.filter_unused(columns), *HeaderMatch)
    if has_other_money and "quantity" not in guesses:
        guesses["quantity"] = guesses.pop("amount")
        proposal.remarks.append(f'"{amount.header}" holds small whole numbers, so it is taken for the quantity.')
    else:
        guesses["amount"] = Guess(amount, "it holds small whole numbers, so it may be the quantity", needs_answer=True)


def _guess_amount_from_header_hint(proposal: Proposal, line_columns: Sequence[Column]) -> None:
    unused_columns = proposal.filter_unused(line_columns)
    candidates = find_columns("amount", unused_columns, *HeaderMatch)
    if candidates and not proposal.has_any_role("amount", "unit_price"):
        is_listed = bool(find_columns("amount", unused_columns, HeaderMatch.CERTAIN, HeaderMatch.POSSIBLE))
        is_ambiguous = len(candidates) > 1 and not is_listed
        proposal.guesses["amount"] = Guess(candidates[0], HEADER_HINT_DOUBT, needs_answer=is_ambiguous)


def _distinguish_price_from_amount(proposal: Proposal) -> None:
    """Decide from the cells whether the money column holds one item's price or the whole line's amount."""
    guesses = proposal.guesses
    role = "amount" if "amount" in guesses else "unit_price"
    money = proposal.get_column(role)
    if money is None:
        return
    quantity = proposal.get_column("quantity")
    if quantity is None:
        if role == "unit_price":
            del guesses[role]
            guesses["amount"] = Guess(money, "it is called a price, and there is no quantity to multiply it by")
        return

    is_doubtful = guesses[role].doubt is not None
    scale = money_evidence.infer_scale_within_products(money, quantity, proposal.get_column("product"))
    if scale is None and money_evidence.is_multiple_of_quantity(money, quantity):
        scale = Scale.LINE
    if scale is None and is_doubtful:
        scale = _infer_scale_from_elasticity(money, quantity)
    if scale is None:
        if is_doubtful and np.nanmax(np.abs(quantity.require_numbers())) > 1:
            guesses[role] = Guess(money, "it may be one item's price, or the whole line's money", needs_answer=True)
        return

    is_line = scale == Scale.LINE
    if is_doubtful:
        needs_answer = guesses.pop(role).needs_answer
        guesses[scale.value] = Guess(money, HEADER_HINT_DOUBT if needs_answer else None, needs_answer)
        meaning = "grows with the quantity, so it is the line's money" if is_line else "is one item's price"
        proposal.remarks.append(f'"{money.header}" {meaning}.')
    elif scale != role:
        del guesses[role]
        doubt = "it is called an amount, yet it stays the same whatever the quantity"
        if is_line:
            doubt = "it is called a price, yet it grows with the quantity"
        guesses[scale.value] = Guess(money, doubt)


def _infer_scale_from_elasticity(money: Column, quantity: Column) -> Scale | None:
    """A wholesaler's line totals may not grow with the quantity either, so a flat column must be called a price."""
    elasticity = money_evidence.estimate_quantity_elasticity(money.require_numbers(), quantity)
    if elasticity is None:
        return None
    if elasticity > MIN_LINE_ELASTICITY:
        return Scale.LINE
    if elasticity < MAX_UNIT_ELASTICITY and has_partial_match(money, "unit_price"):
        return Scale.UNIT
    return None


def _prefer_amount_before_fees(proposal: Proposal, line_columns: Sequence[Column]) -> None:
    """A payment provider's fee is the shop's cost, so the customer has spent the amount before it."""
    amount = proposal.get_column("amount")
    if amount is None:
        return
    unused_columns = proposal.filter_unused(line_columns)
    for fee in find_columns("fee", unused_columns, HeaderMatch.PARTIAL):
        for gross in unused_columns:
            if is_difference(amount.require_numbers(), gross.require_numbers(), fee.require_numbers()):
                proposal.guesses["amount"] = Guess(gross)
                proposal.remarks.append(f'"{amount.header}" is after "{fee.header}", so "{gross.header}" is taken.')
                return


def _guess_line_cost(proposal: Proposal, line_columns: Sequence[Column]) -> None:
    """Propose a cost that is mostly below the amount, and whose share of it does not fall with the quantity."""
    amounts = compute_line_amounts(proposal)
    if amounts is None:
        return
    quantity = proposal.get_column("quantity")
    unused_columns = proposal.filter_unused(line_columns)
    certain_columns = find_columns("cost", unused_columns, HeaderMatch.CERTAIN)
    for column in [*certain_columns, *find_columns("cost", unused_columns, *UNCERTAIN_MATCHES)]:
        is_positive = (column.require_numbers() > 0) & (amounts > 0)
        shares = np.divide(column.require_numbers(), amounts, out=np.full(len(amounts), np.nan), where=is_positive)
        if not is_positive.any() or np.nanmedian(shares) >= 1:
            continue
        if quantity is None:
            is_line_cost = column in certain_columns
        elif np.nanmax(np.abs(quantity.require_numbers())) <= 1:
            is_line_cost = True
        else:
            elasticity = money_evidence.estimate_quantity_elasticity(shares, quantity)
            is_line_cost = elasticity is not None and elasticity > MIN_LINE_COST_ELASTICITY
        if is_line_cost:
            proposal.guesses["cost"] = Guess(column)
            return
        proposal.remarks.append(f"\"{column.header}\" may be one item's cost. If it is the line's, name it as cost.")
