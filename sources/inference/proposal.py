"""Holds what `init` proposes for one table, and finds the columns whose header and cells fit a role.

A role is one of Tillwise's own column names, such as `customer` or `amount`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from math import log
from typing import Any

import pyarrow as pa

from tillwise.config.sources import ALL_CHANNELS
from tillwise.sources.cells.dates import parse_unix_times
from tillwise.sources.cells.identities import MIN_AGREEMENT
from tillwise.sources.cells.numbers import NUMBER_COLUMNS
from tillwise.sources.consent_columns import CONSENT_ROLES, classify_consent_columns
from tillwise.sources.inference.table_samples import Column
from tillwise.sources.sales.exports import Export
from tillwise.sources.vocabulary import (
    contains_role_keyword,
    get_header_keys,
    get_word_keys,
    load_vocabulary,
    normalize_word,
)

MONEY_ROLES = ("amount", "unit_price", "order_subtotal")
PREFERRED_CATEGORY_COUNT = 96  # as in Mizuno et al.
MAX_CONSENT_VALUES = 12
DATE_PROBE_COUNT = 5
ROLES_THAT_MAY_START_EMPTY = ("cancelled", "customer", "status", "refund")
HEADER_HINT_DOUBT = "its header only hints at it"


class HeaderMatch(StrEnum):
    """How well a header matches a role, best first. The values are keys of `headers.toml`."""

    CERTAIN = "sure"
    POSSIBLE = "maybe"
    PARTIAL = "parts"


UNCERTAIN_MATCHES = (HeaderMatch.POSSIBLE, HeaderMatch.PARTIAL)


@dataclass
class Guess:
    """The column proposed for a role.

    Attributes:
        column: None if the role is required and no column fits.
        doubt: Why the user must confirm it.
        needs_answer: Whether the evidence is too weak for --accept-guesses to accept it.
    """

    column: Column | None
    doubt: str | None = None
    needs_answer: bool = False


@dataclass
class Proposal:
    """The guesses for one table."""

    guesses: dict[str, Guess] = field(default_factory=dict)  # by role, with any suffix, as in `consent.email`
    remarks: list[str] = field(default_factory=list)
    settings: dict[str, Any] = field(default_factory=dict)  # other than the columns
    export: Export | None = None  # the shop system's layout, if it is a known one
    price_columns: list[Column] = field(default_factory=list)  # unused, but known to hold unit prices
    placeholder_ids: list[str] = field(default_factory=list)  # ids that stand for no customer

    def get_column(self, role: str) -> Column | None:
        return self.guesses[role].column if role in self.guesses else None

    def has_any_role(self, *roles: str) -> bool:
        return any(role in self.guesses for role in roles)

    def filter_unused(self, columns: Sequence[Column]) -> list[Column]:
        """Return those of `columns` that have no role and are not a `keep` filter."""
        used_headers = {guess.column.header for guess in self.guesses.values() if guess.column}
        used_headers.update(self.settings.get("keep", ()))
        return [column for column in columns if column.header not in used_headers]


def strip_role_suffix(name: str) -> str:
    """Return "consent" for "consent.email"."""
    return name.partition(".")[0]


def propose_from_headers(columns: Sequence[Column]) -> Proposal:
    """Propose the roles that the headers give with certainty."""
    proposal = Proposal(guess_consent_columns(columns))
    for role in load_vocabulary("headers")["columns"]:
        if role in (*CONSENT_ROLES, "unit_cost"):
            continue
        matches = find_columns(role, proposal.filter_unused(columns), HeaderMatch.CERTAIN)
        if role == "category":
            matches.sort(key=lambda column: abs(log(len(column.values) / PREFERRED_CATEGORY_COUNT)))
        if matches:
            proposal.guesses[role] = Guess(matches[0])
    return proposal


def validate_parent_product(proposal: Proposal) -> None:
    """Withdraw `parent_product` unless each product has one parent, and some parent has several products."""
    parent = proposal.get_column("parent_product")
    product = proposal.get_column("product")
    if parent is None:
        return
    pairs = {pair for pair in zip(product.cells, parent.cells, strict=True) if all(pair)} if product else set()
    product_count = len({product_id for product_id, _ in pairs})
    parent_count = len({parent_id for _, parent_id in pairs})
    if product_count < MIN_AGREEMENT * len(pairs) or parent_count >= product_count:
        del proposal.guesses["parent_product"]


def guess_consent_columns(columns: Sequence[Column]) -> dict[str, Guess]:
    """Find the consent and opt-out columns, by their headers or by a word such as "unsubscribed" in their cells.

    An opt-out column may hold dates, and so any number of values.
    """
    columns_by_label = {}
    for role in ("opt_out", "consent"):
        for column in columns:
            has_plausible_values = role == "opt_out" or 0 < len(column.values) <= MAX_CONSENT_VALUES
            if column.key in get_header_keys(role) or (has_partial_match(column, role) and has_plausible_values):
                columns_by_label[column.label] = column
    opt_out_labels = []
    for column in columns:
        label = column.label or str(column.header)
        if label in columns_by_label or len(column.values) > MAX_CONSENT_VALUES:
            continue
        keys = set(map(normalize_word, column.values))
        has_agreement = len(keys) > 1 and not keys.isdisjoint(get_word_keys("agreement_signals"))
        if has_agreement or not keys.isdisjoint(get_word_keys("refusal_signals")):
            columns_by_label[label] = column
            if keys.isdisjoint(get_word_keys("agrees")):
                opt_out_labels.append(label)
    guesses = {}
    for role, labels_by_channel in classify_consent_columns(list(columns_by_label), opt_out_labels).items():
        for channel, label in labels_by_channel.items():
            name = role if channel == ALL_CHANNELS else f"{role}.{channel}"
            guesses[name] = Guess(columns_by_label[label])
    return guesses


def find_columns(role: str, columns: Sequence[Column], *match_levels: HeaderMatch) -> list[Column]:
    """List the columns whose header matches `role` at one of `match_levels` and whose cells fit it, best first."""
    matches = []
    for level in match_levels:
        if level == HeaderMatch.PARTIAL:
            candidates = [column for column in columns if has_partial_match(column, role)]
        else:
            candidates = [column for key in get_header_keys(role, level) for column in columns if column.key == key]
        is_certain = level == HeaderMatch.CERTAIN
        matches += [column for column in candidates if _has_fitting_cells(role, column, is_certain)]
    return list(dict.fromkeys(matches))


def has_excluded_header(column: Column, role: str) -> bool:
    """Return whether the header has a word that rules out `role`."""
    return contains_role_keyword(column.name, role, "never")


def has_partial_match(column: Column, role: str) -> bool:
    """Return whether the header has a keyword of `role`, and none that rules it out."""
    return contains_role_keyword(column.name, role, HeaderMatch.PARTIAL) and not has_excluded_header(column, role)


def _has_fitting_cells(role: str, column: Column, is_header_certain: bool) -> bool:
    if not column.values:  # the first cancelled order, or the first id, may come after the sample
        return is_header_certain and role in ROLES_THAT_MAY_START_EMPTY
    if role == "date":
        probes = column.values[:DATE_PROBE_COUNT]
        has_unix_times = parse_unix_times(pa.array(probes)).null_count == 0
        has_serial_dates = is_header_certain and all(value[:5].isdigit() for value in probes)
        return column.has_dates or has_unix_times or has_serial_dates
    if role in (*NUMBER_COLUMNS, "unit_cost", "fee"):
        return column.numbers is not None
    if role == "product" and 2 * column.filled_count < len(column.cells):
        return False  # a mostly empty column cannot tell the products apart
    return is_header_certain or not column.has_dates
