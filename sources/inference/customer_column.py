"""Chooses the customer column: one whose header suggests it, and whose ids recur on different days."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from tillwise.analysis.ledger.text import normalize_text
from tillwise.sources.inference.proposal import (
    HEADER_HINT_DOUBT,
    UNCERTAIN_MATCHES,
    Guess,
    HeaderMatch,
    Proposal,
    find_columns,
    has_excluded_header,
)
from tillwise.sources.inference.table_samples import Column, TableSample
from tillwise.sources.sales.customer_id_check import MIN_CUSTOMER_COUNT, describe_invalid_customer_ids
from tillwise.sources.vocabulary import get_words

# A column with fewer distinct ids, on at least this many rows, may hold types of customer.
MIN_PLAUSIBLE_ID_COUNT = 10
MIN_ROWS_FOR_ID_COUNT = 100


class IdAssessment(NamedTuple):
    id_count: int
    rejection: str | None  # a clause that says why the column cannot hold customer ids


def list_customer_candidates(columns: Sequence[Column]) -> list[Guess]:
    """List the columns whose headers suggest a customer, best first."""
    certain = find_columns("customer", columns, HeaderMatch.CERTAIN)
    uncertain = [column for column in find_columns("customer", columns, *UNCERTAIN_MATCHES) if column not in certain]
    return [Guess(column) for column in certain] + [Guess(column, HEADER_HINT_DOUBT) for column in uncertain]


def choose_customer_column(proposal: Proposal, candidates: Sequence[Guess], sample: TableSample) -> bool:
    """Propose the first of `candidates` whose ids recur, and return whether there is one.

    If there is none, a certain candidate in which everybody buys once is proposed, so that `check` reports that cause.
    """
    proposal.guesses.pop("customer", None)
    rejections: list[str] = []
    fallback = None
    for guess in candidates:
        column = guess.column
        assert column
        assessment = assess_ids(column, proposal.get_column("date"), sample)
        if assessment.rejection is None:
            if assessment.id_count < MIN_PLAUSIBLE_ID_COUNT and len(column.cells) >= MIN_ROWS_FOR_ID_COUNT:
                guess = Guess(column, "it has so few values that they may be kinds", needs_answer=True)
            proposal.guesses = {"customer": guess} | proposal.guesses
            proposal.remarks += rejections
            proposal.placeholder_ids = _find_placeholder_ids(column.cells)
            return True
        rejections.append(f'"{column.header}" is not the customer: it {assessment.rejection}.')
        if fallback is None and guess.doubt is None and assessment.id_count >= MIN_CUSTOMER_COUNT:
            fallback = guess
    if fallback is None:
        proposal.remarks += rejections
    else:
        proposal.guesses = {"customer": fallback} | proposal.guesses
    return False


def assess_ids(column: Column, dates: Column | None, sample: TableSample) -> IdAssessment:
    """Check whether a column can hold customer ids.

    The sample may be too short to show recurrence, so a rejection is confirmed on more of the table.
    """
    columns = [column] if dates is None else [column, dates]
    assessment = _assess_cells(*(pd.Series(sampled.cells) for sampled in columns))
    if assessment.rejection is None:
        return assessment
    return _assess_cells(*sample.read_columns(*columns))


def find_id_like_columns(columns: Sequence[Column], dates: Column | None) -> list[Column]:
    """List the columns whose cells look like ids. Those that stay within one day, like receipt numbers, come last."""
    candidates = [
        column
        for column in columns
        if len(column.values) > 2
        and not (column.has_dates or column.has_fractions or column.has_counts)
        and not has_excluded_header(column, "customer")
    ]
    if dates is None:
        return candidates

    def is_confined_to_one_day(column: Column) -> bool:
        return len(set(zip(column.cells, dates.cells, strict=True))) <= len(column.values) + 1

    return sorted(candidates, key=is_confined_to_one_day)


def _assess_cells(ids: pd.Series, dates: pd.Series | None = None) -> IdAssessment:
    lines = pd.DataFrame({"id": ids, "date": ids.index if dates is None else dates})[ids != ""]
    id_count = lines.id.nunique()
    if id_count == 0:
        return IdAssessment(0, "is empty")
    day_counts = lines[lines.date != ""].drop_duplicates().id.value_counts()
    returning_count = int((day_counts > 1).sum())
    return IdAssessment(id_count, describe_invalid_customer_ids(id_count, returning_count, len(lines)))


def _find_placeholder_ids(cells: list[str]) -> list[str]:
    """Return words such as "guest", and a zero if it is the most frequent id."""
    placeholders = []
    for rank, (value, _) in enumerate(Counter(filter(None, cells)).most_common()):
        is_most_frequent_zero = rank == 0 and not value.strip("0")
        if is_most_frequent_zero or normalize_text(value) in get_words("placeholder_cards"):
            placeholders.append(value)
    return placeholders
