"""Infers the role of each column of the sales. A guess without enough evidence is left for the user to confirm."""

from collections.abc import Sequence
from copy import deepcopy

import numpy as np

from tillwise.sources.inference.customer_column import (
    choose_customer_column,
    find_id_like_columns,
    list_customer_candidates,
)
from tillwise.sources.inference.money_columns import (
    choose_money_columns,
    compute_line_amounts,
    find_money_like_columns,
)
from tillwise.sources.inference.money_evidence import find_product_column
from tillwise.sources.inference.order_evidence import detect_continuation_lines, find_basket_column
from tillwise.sources.inference.proposal import (
    HEADER_HINT_DOUBT,
    MONEY_ROLES,
    UNCERTAIN_MATCHES,
    Guess,
    HeaderMatch,
    Proposal,
    find_columns,
    guess_consent_columns,
    has_excluded_header,
    has_partial_match,
    propose_from_headers,
    validate_parent_product,
)
from tillwise.sources.inference.row_types import filter_rows, guess_status_columns, propose_row_filter
from tillwise.sources.inference.table_samples import Column, TableSample
from tillwise.sources.sales.exports import Export, detect_exports, select_matching_filters
from tillwise.sources.vocabulary import contains_role_keyword, get_known_header_keys

MIN_RELATIVE_ID_COVERAGE = 0.8  # of the fullest id column's
MIN_RELATIVE_MONEY_COVERAGE = 0.5  # failed payments have no converted amount
CELLS_ONLY_DOUBT = "only its cells suggest it"


def infer_sales_columns(sample: TableSample) -> Proposal:
    """Propose the settings for a table of sales."""
    exports = detect_exports(column.header for column in sample.columns)
    if exports:
        return _propose_known_export(exports, sample)
    row_filter = propose_row_filter(sample)
    columns = filter_rows(sample.columns, row_filter.settings.get("keep", {}))
    proposal = propose_from_headers(columns)
    proposal.settings |= row_filter.settings
    proposal.remarks += row_filter.remarks

    guesses = proposal.guesses
    if "product" not in guesses and "product_name" in guesses:
        guesses["product"] = guesses.pop("product_name")
    if "date" not in guesses:
        _guess_date(proposal, proposal.filter_unused(columns))
    guess_status_columns(proposal, columns, sample)
    guesses.pop("customer", None)
    for role in ("basket", "product", "category"):
        _guess_from_header_hint(proposal, role, columns)
    _guess_basket_from_cells(proposal, columns)
    choose_money_columns(proposal, columns)
    choose_customer_column(proposal, list_customer_candidates(proposal.filter_unused(columns)), sample)
    _guess_product_from_prices(proposal, columns)
    _guess_from_cells(proposal, columns)
    validate_parent_product(proposal)
    _add_missing_roles(proposal)
    detect_continuation_lines(proposal)
    return proposal


def _propose_known_export(exports: Sequence[Export], sample: TableSample) -> Proposal:
    columns_by_header = {str(column.header): column for column in sample.columns}
    filled_counts = [columns_by_header[export.money_headers[0]].filled_count for export in exports]
    is_filled = np.array(filled_counts) >= MIN_RELATIVE_MONEY_COVERAGE * max(filled_counts)
    export = exports[int(is_filled.argmax())]
    proposal = Proposal(remarks=[export.remark], settings=deepcopy(export.settings), export=export)
    if "keep" in export.settings:
        all_values = (value for column in sample.columns for value in column.values)
        keep = select_matching_filters(export.settings["keep"], all_values)
        proposal.settings["keep"] = keep or propose_row_filter(sample).settings.get("keep", {})
    for role, headers in export.columns.items():
        column = columns_by_header[headers[0]]
        is_empty_attribute = role in ("brand", "store", "category", "cost") and not column.values
        if not role.startswith("customer") and not is_empty_attribute:
            proposal.guesses[role] = Guess(column)
    if proposal.get_column("product_name") is proposal.get_column("product"):
        proposal.guesses.pop("product_name", None)

    id_columns = [columns_by_header[header] for header in export.columns.get("customer", ())]
    if not _choose_guest_column(proposal, id_columns, export, sample):
        min_filled_count = MIN_RELATIVE_ID_COVERAGE * max((column.filled_count for column in id_columns), default=0)
        id_columns.sort(key=lambda column: column.filled_count < min_filled_count)
        choose_customer_column(proposal, [Guess(column) for column in id_columns], sample)
    proposal.guesses |= guess_consent_columns(sample.columns)
    _add_missing_roles(proposal)
    return proposal


def _choose_guest_column(proposal: Proposal, id_columns: list[Column], export: Export, sample: TableSample) -> bool:
    """If guests have an address and no id, identify everybody by address, and by id where that is blank.

    The address comes first, because one person may pay both as a guest and with an account.
    """
    guest_headers = export.columns.get("customer_guest", ())
    address = next((column for column in id_columns if column.header in guest_headers), None)
    if address is None or address is id_columns[0]:
        return False
    ids, addresses = sample.read_columns(id_columns[0], address)
    if not ((ids == "") & (addresses != "")).any():
        return False
    proposal.guesses = {"customer": Guess(address), "customer_fallback": Guess(id_columns[0])} | proposal.guesses
    return True


def _guess_basket_from_cells(proposal: Proposal, columns: Sequence[Column]) -> None:
    date = proposal.get_column("date")
    customers = list_customer_candidates(proposal.filter_unused(columns))
    if "basket" in proposal.guesses or date is None or not customers or customers[0].column is None:
        return
    basket = find_basket_column(_list_unknown_id_columns(proposal, columns, "basket"), customers[0].column, date)
    if basket is not None:
        proposal.guesses["basket"] = Guess(basket, "only its cells suggest it: each value has one customer and day")


def _guess_product_from_prices(proposal: Proposal, columns: Sequence[Column]) -> None:
    amounts = compute_line_amounts(proposal)
    if "product" in proposal.guesses or "customer" not in proposal.guesses or amounts is None:
        return
    quantity = proposal.get_column("quantity")
    counts = quantity.require_numbers() if quantity else np.ones(len(amounts))
    unit_prices = amounts / np.where(counts == 0, np.nan, counts)
    product = find_product_column(_list_unknown_id_columns(proposal, columns, "product"), unit_prices)
    if product is not None:
        proposal.guesses["product"] = Guess(product, "only its cells suggest it: each value keeps its price")


def _list_unknown_id_columns(proposal: Proposal, columns: Sequence[Column], role: str) -> list[Column]:
    return [
        column
        for column in proposal.filter_unused(columns)
        if not (column.has_dates or column.has_fractions or column.has_counts or column in proposal.price_columns)
        and not (_has_known_header(column) or has_partial_match(column, "amount") or has_excluded_header(column, role))
    ]


def _guess_date(proposal: Proposal, unused_columns: Sequence[Column]) -> None:
    by_cells = [column for column in unused_columns if column.has_dates and not has_excluded_header(column, "date")]
    by_header = find_columns("date", unused_columns, HeaderMatch.POSSIBLE)
    if not by_header:
        by_header = find_columns("date", unused_columns, HeaderMatch.PARTIAL)
    # Numbers such as 20240131 may also be ids, so under an unrelated header they are not certain.
    if len(by_cells) == 1 and (by_cells[0].numbers is None or not by_cells[0].label or by_cells[0] in by_header):
        proposal.guesses["date"] = Guess(by_cells[0])
    elif by_header:
        proposal.guesses["date"] = Guess(by_header[0], HEADER_HINT_DOUBT)
    elif by_cells:
        proposal.guesses["date"] = Guess(by_cells[0], CELLS_ONLY_DOUBT, needs_answer=bool(by_cells[0].label))


def _guess_from_header_hint(proposal: Proposal, role: str, columns: Sequence[Column]) -> None:
    if role in proposal.guesses:
        return
    for column in find_columns(role, proposal.filter_unused(columns), *UNCERTAIN_MATCHES):
        is_money = column.has_fractions or (column.numbers is not None and has_partial_match(column, "amount"))
        if not is_money and not _has_known_header(column):
            proposal.guesses[role] = Guess(column, HEADER_HINT_DOUBT)
            return


def _has_known_header(column: Column) -> bool:
    """Return whether the header belongs, or may belong, to some role."""
    is_listed = column.key in get_known_header_keys(HeaderMatch.CERTAIN, HeaderMatch.POSSIBLE)
    return is_listed or contains_role_keyword(column.name, "customer", HeaderMatch.PARTIAL)


def _guess_from_cells(proposal: Proposal, columns: Sequence[Column]) -> None:
    """Without a header, the cells are the only evidence. Under an unknown header, they only suggest an answer."""
    guesses = proposal.guesses

    def suggest_first(role: str, candidates: Sequence[Column]) -> None:
        if candidates and role not in guesses:
            needs_answer = bool(candidates[0].label) and role != "product"
            guesses[role] = Guess(candidates[0], CELLS_ONLY_DOUBT, needs_answer)

    def list_unknown_columns() -> list[Column]:
        return [column for column in proposal.filter_unused(columns) if not _has_known_header(column)]

    has_header = any(column.label for column in columns)
    if "date" in guesses and not proposal.has_any_role(*MONEY_ROLES):
        suggest_first("amount", find_money_like_columns(list_unknown_columns()))
    if "date" in guesses or "basket" not in guesses:
        suggest_first("customer", find_id_like_columns(list_unknown_columns(), proposal.get_column("date")))
    if not has_header and "amount" in guesses:
        suggest_first("quantity", [column for column in list_unknown_columns() if column.has_counts])
    elif not proposal.has_any_role("date", *MONEY_ROLES):
        suggest_first("product", find_id_like_columns(list_unknown_columns(), None))


def _add_missing_roles(proposal: Proposal) -> None:
    """Baskets of products are enough for a choice space. With dates or money, the user also expects a target list."""
    expects_list = proposal.has_any_role("date", *MONEY_ROLES)
    is_missing = {
        "customer": "customer" not in proposal.guesses and (expects_list or "basket" not in proposal.guesses),
        "date": expects_list and "date" not in proposal.guesses,
        "amount": expects_list and not proposal.has_any_role(*MONEY_ROLES),
    }
    for role in is_missing:
        if is_missing[role]:
            proposal.guesses[role] = Guess(None, "no column holds it")
