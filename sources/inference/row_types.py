"""Finds, by their cells, the columns that say which rows are sales: statuses, event types and account movements."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np
import pandas as pd

from tillwise.config.sources import Words
from tillwise.sources.cells.identities import parse_number_cells
from tillwise.sources.cells.signals import Signal, contains_phrase, detect_signal
from tillwise.sources.cells.statuses import Status, parse_status
from tillwise.sources.inference.proposal import Guess, HeaderMatch, Proposal, find_columns
from tillwise.sources.inference.table_samples import Column, TableSample
from tillwise.sources.vocabulary import get_word_keys, may_have_role, normalize_word

MAX_CATEGORICAL_VALUES = 40  # a column with more distinct values holds neither row types nor statuses


def propose_row_filter(sample: TableSample) -> Proposal:
    """For a table that mixes sales with other rows, propose `keep` and the meaning of the kept values."""
    type_columns = [column for column in sample.columns if 1 < len(column.values) <= MAX_CATEGORICAL_VALUES]
    for propose in (_propose_account_filter, _propose_event_filter):
        for column in type_columns:
            proposal = propose(column, sample)
            if proposal is not None:
                sale_types = " or ".join(proposal.settings["keep"][str(column.header)])
                proposal.remarks.append(f'Only rows whose "{column.header}" is {sale_types} count.')
                return proposal
    return Proposal()


def filter_rows(columns: list[Column], keep: dict[str, list[str]]) -> list[Column]:
    """Return copies of `columns` with only the rows that `keep` allows."""
    for header, values in keep.items():
        type_column = next(column for column in columns if str(column.header) == header)
        is_kept = [cell in values for cell in type_column.cells]
        columns = [replace(column, cells=list(compress(column.cells, is_kept))) for column in columns]
    return columns


def guess_status_columns(proposal: Proposal, columns: Sequence[Column], sample: TableSample) -> None:
    """Propose the best certain status column, and any other in which some row is no plain sale."""
    proposal.guesses.pop("status", None)
    keep = proposal.settings.get("keep", {})
    unused_columns = proposal.filter_unused(columns)
    status_columns = find_columns("status", unused_columns, HeaderMatch.CERTAIN)[:1]
    words = Words(**proposal.settings.get("words", {}))
    for column in columns:
        statuses = {parse_status(value, words) for value in keep.get(str(column.header), ())}
        if statuses - {Status.SALE, Status.UNKNOWN}:
            status_columns.append(column)

    has_refund_amounts = "refund" in proposal.guesses
    signals = {Signal.CANCELLATION} if has_refund_amounts else {Signal.CANCELLATION, Signal.REFUND}
    for column in unused_columns:
        is_flag = may_have_role(column.name, "cancelled") and not may_have_role(column.name, "status")
        if column in status_columns or not (is_flag or len(column.values) <= MAX_CATEGORICAL_VALUES):
            continue
        values = column.values
        if column.numbers is None and may_have_role(column.name, "status"):  # the first cancellation may come later
            values = list(sample.read_columns(column)[0].unique())
        if signals.isdisjoint(detect_signal(column.label, value) for value in values):
            continue
        if not is_flag:
            status_columns.append(column)
        elif "cancelled" not in proposal.guesses:
            proposal.guesses["cancelled"] = Guess(column, "it may mark sales that were taken back")
    for index, column in enumerate(status_columns):
        proposal.guesses[f"status.{index}" if index else "status"] = Guess(column)


def _propose_event_filter(column: Column, _sample: TableSample) -> Proposal | None:
    """Keep the items of a table that also has receipts and payments, or the purchases of an event log."""
    keys = {value: normalize_word(value) for value in column.values}

    def select_values(*word_lists: str) -> list[str]:
        return [value for value, key in keys.items() if any(key in get_word_keys(name) for name in word_lists)]

    if select_values("item_rows") and select_values("receipt_rows", "payment_rows"):
        sale_types = select_values("item_rows")
    elif select_values("purchase_rows") and select_values("browsing_rows", "payment_rows"):
        sale_types = select_values("purchase_rows")
        sale_types += [value for value in keys if parse_status(value, Words()) in (Status.REFUND, Status.REFUNDED)]
    else:
        return None
    return Proposal(settings={"keep": {str(column.header): sale_types}})


def _propose_account_filter(column: Column, sample: TableSample) -> Proposal | None:
    """Keep a payment account's receipts and refunds, if some type of row is a withdrawal, a fee or the like."""
    if not any(detect_signal(column.label, value) == Signal.ACCOUNT_MOVEMENT for value in column.values):
        return None
    money_columns = find_columns("amount", sample.columns, *HeaderMatch)
    if not money_columns:
        return None
    types, money_cells = sample.read_columns(column, money_columns[0])
    amounts = parse_number_cells(money_cells.tolist())
    if amounts is None:
        return None
    negative_shares = pd.Series(amounts < 0).groupby(np.array(types.str.strip())).mean()
    is_movement = [detect_signal(column.label, value) == Signal.ACCOUNT_MOVEMENT for value in negative_shares.index]
    is_outgoing = negative_shares > 0.5
    if not is_outgoing[is_movement].any():
        return None
    words: dict[str, list[str]] = {"payment": [], "refund": []}
    for value in is_outgoing.index[np.logical_not(is_movement)]:
        key = normalize_word(value)
        if not any(contains_phrase(key, kind) for kind in ("refund", "refunded", "reversals")):
            if not is_outgoing[value]:
                words["payment"].append(value)
        elif is_outgoing[value] or key in get_word_keys("refund"):
            words["refund"].append(value)
    if not words["payment"]:
        return None
    return Proposal(settings={"keep": {str(column.header): words["payment"] + words["refund"]}, "words": words})
