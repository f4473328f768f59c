"""Decides which cards are customers that may be contacted, and builds their table."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from tillwise.analysis.ledger.attributes import resolve_attributes
from tillwise.analysis.ledger.catalogue import summarize_exclusion
from tillwise.analysis.ledger.refusals import resolve_answers
from tillwise.analysis.ledger.suspect_cards import find_suspect_cards
from tillwise.analysis.ledger.text import get_indices, is_in, to_string_array
from tillwise.config.sources import Exclude
from tillwise.runtime.errors import UserError
from tillwise.schemas.ingest import ExclusionRules
from tillwise.schemas.ledger_notes import SuspectCardsNote, UnreadableAttributeNote
from tillwise.schemas.ledger_records import ERASED_ID, NO_CODE, ExclusionKind, ExclusionSummary, LedgerSummary
from tillwise.schemas.notes import Note
from tillwise.schemas.periods import to_day
from tillwise.schemas.sales import NO, YES
from tillwise.sources.cells.consent_answers import list_opt_in_fields, map_consent_fields
from tillwise.sources.cells.demographics import read_ages, read_genders
from tillwise.sources.cells.ids import clean_ids
from tillwise.sources.opt_outs import OptOutMatch, format_id_examples, match_opt_outs, match_refusals
from tillwise.sources.vocabulary import get_words

ALL_CHANNELS_FIELD = "consent"


@dataclass(frozen=True)
class LookupFrames:
    """The user's tables other than the sales, in memory.

    Attributes:
        products: The `ListedProduct` table.
        customers: The `ListedCustomer` table.
        opt_outs: The `OptOut` table, or a series of ids.
        refusals: The `customer`, `field` and `day` of the refusals on all lines, kept or not.
    """

    products: pd.DataFrame | None
    customers: pd.DataFrame | None
    opt_outs: pd.DataFrame | pd.Series | None
    refusals: pd.DataFrame | None


@dataclass(frozen=True)
class CustomerSelection:
    """Which cards count as customers.

    Attributes:
        is_kept: Shape (card_count,).
        channel_consent: A row for each card, and a boolean column for each channel's consent field.
        exclusions: What each `ExclusionKind` matched.
        suspect_cards: The rows of suspect-cards.csv.
    """

    is_kept: np.ndarray
    channel_consent: pd.DataFrame
    exclusions: dict[str, ExclusionSummary]
    suspect_cards: pd.DataFrame
    opt_out_notes: Sequence[Note]
    suspect_notes: Sequence[Note]

    @property
    def codes(self) -> np.ndarray:
        """Each card's row in the `Customer` table, or −1."""
        return np.where(self.is_kept, self.is_kept.cumsum() - 1, NO_CODE).astype(np.int32)


def build_exclusion_rules(
    exclude: Exclude,
    real_customers: Sequence[str],
    roles: Collection[str],
    *,
    prefers_customer_table: bool = False,
    validate_categories: bool = True,
) -> ExclusionRules:
    """Collect the rules, given the `roles` of all configured columns of the sales and the customer table."""
    return ExclusionRules(
        exclude=exclude,
        real_customers=_clean_typed_ids(real_customers).to_pylist(),
        consent_fields=sorted(set(map_consent_fields(roles).values())),
        opt_in_fields=list_opt_in_fields(roles),
        prefers_customer_table=prefers_customer_table,
        validate_categories=validate_categories,
    )


def select_customers(
    activity: pd.DataFrame,
    details: pd.DataFrame,
    lookups: LookupFrames,
    rules: ExclusionRules,
    summary: LedgerSummary,
    *,
    open_day_count: int,
) -> CustomerSelection:
    """Exclude the listed cards, the opt-outs, those without consent, and the cards that are certainly shared.

    Args:
        activity: The `CardActivity` table of all cards.
        details: A `CardDetail` table whose `customer` is an index into `activity`.
        lookups: The user's other tables.
        rules: What to exclude.
        summary: The summary of the parsed sales.
        open_day_count: The number of days with sales.
    """
    ids = to_string_array(activity.customer)
    is_kept = np.ones(len(activity), bool)
    exclusions = {}

    def exclude_cards(kind: ExclusionKind, is_excluded: np.ndarray, listed_count: int) -> None:
        is_kept[is_excluded] = False
        exclusions[kind.value] = summarize_exclusion(
            listed_count, activity.lines[is_excluded], activity.spend[is_excluded]
        )

    first_day = to_day(summary.first_day) if summary.first_day else 0
    consent = _resolve_consent(activity.customer, details, lookups, rules, first_day)
    if rules.exclude.cards:
        exclude_cards(ExclusionKind.CARDS, is_in(ids, _clean_typed_ids(rules.exclude.cards)), len(rules.exclude.cards))
    opt_out_notes: Sequence[Note] = ()
    if lookups.opt_outs is not None:
        match = _match_do_not_contact(ids, lookups.opt_outs)
        exclude_cards(ExclusionKind.DO_NOT_CONTACT, match.is_opted_out, match.row_count)
        opt_out_notes = match.notes
    if ALL_CHANNELS_FIELD in consent:
        lacks_consent = ~consent.pop(ALL_CHANNELS_FIELD).to_numpy()
        exclude_cards(ExclusionKind.CONSENT, lacks_consent, int(lacks_consent.sum()))

    suspects = find_suspect_cards(activity, open_day_count, get_words("placeholder_cards"))
    suspects = suspects[is_kept[suspects.index] & ~suspects.customer.isin(rules.real_customers)]
    if suspects.left_out.any():
        exclude_cards(
            ExclusionKind.SUSPECT_CARDS, activity.index.isin(suspects.index[suspects.left_out]), listed_count=0
        )
    suspect_notes = [
        SuspectCardsNote(is_excluded=is_excluded, card_count=len(group), line_count=group.lines.sum())
        for is_excluded, group in suspects.groupby("left_out")
    ]
    return CustomerSelection(
        is_kept=is_kept,
        channel_consent=consent,
        exclusions=exclusions,
        suspect_cards=suspects.reset_index(drop=True),
        opt_out_notes=opt_out_notes,
        suspect_notes=suspect_notes,
    )


def describe_customers(
    card_ids: pd.Series,
    selection: CustomerSelection,
    details: pd.DataFrame,
    customer_table: pd.DataFrame | None,
    stores: pd.DataFrame | None,
    summary: LedgerSummary,
) -> tuple[pd.DataFrame, list[Note]]:
    """Build the `Customer` table of the selected cards, and notes on its missing and conflicting values."""
    details = details.assign(code=selection.codes[details.customer.to_numpy()])
    value_counts = {attribute: details[details.field == attribute] for attribute in ("gender", "age", "store")}
    texts, notes = resolve_attributes(
        to_string_array(card_ids[selection.is_kept]), "customer", value_counts, customer_table
    )

    last_day = to_day(summary.last_day) if summary.last_day else None
    customers = texts[["customer"]]
    for attribute in ("gender", "age"):
        inverse, distinct_texts = texts[attribute].factorize()
        values = pd.Series(distinct_texts)
        if attribute == "gender":
            parsed = read_genders(values).to_frame(attribute)
        else:
            parsed = read_ages(values, summary.date_format, last_day)
        customers = customers.assign(**{column: parsed[column].to_numpy()[inverse] for column in parsed})
        is_unreadable = (parsed.isna().all(axis=1) & (values != "")).to_numpy()[inverse]
        if is_unreadable.any():
            notes.append(UnreadableAttributeNote(attribute=attribute, customer_count=is_unreadable.sum()))
    if stores is not None:
        customers["store"] = get_indices(texts.store, stores.store)
    return customers.join(selection.channel_consent[selection.is_kept].reset_index(drop=True)), notes


def _clean_typed_ids(ids: Sequence[str]) -> pa.Array:
    """Normalise ids from the settings in the same way as those of the sales."""
    return clean_ids(pa.array(ids, pa.string()))


def _match_do_not_contact(ids: pa.Array, opt_outs: pd.DataFrame | pd.Series) -> OptOutMatch:
    if isinstance(opt_outs, pd.Series):
        return OptOutMatch(match_refusals(ids, opt_outs), len(opt_outs), notes=[])
    # With the placeholder among the ids, a file that lists only erased customers still counts as matching.
    match = match_opt_outs(pa.concat_arrays([ids, pa.array([ERASED_ID])]), opt_outs)
    return OptOutMatch(match.is_opted_out[:-1], match.row_count, match.notes)


def _resolve_consent(
    card_ids: pd.Series, details: pd.DataFrame, lookups: LookupFrames, rules: ExclusionRules, first_day: int
) -> pd.DataFrame:
    """Return whether each card may be contacted, with a column for each consent field."""
    ids = to_string_array(card_ids)
    if lookups.customers is not None:
        _validate_customer_table(ids, lookups.customers, rules.consent_fields)
    if rules.prefers_customer_table:
        lookups = _prefer_customer_table(lookups)
    consent = {}
    for field in rules.consent_fields:
        has_agreed, refused_ids = resolve_answers(
            card_ids,
            field,
            details,
            lookups.refusals,
            lookups.customers,
            requires_opt_in=field in rules.opt_in_fields,
            first_day=first_day,
        )
        consent[field] = has_agreed & ~match_refusals(ids, refused_ids)
    return pd.DataFrame(consent, card_ids.index)


def _prefer_customer_table(lookups: LookupFrames) -> LookupFrames:
    """Replace the answer given at purchase, for each customer with a yes in the customer table.

    A yes on any channel lifts the sales' refusal of all channels. The table's answer on each channel still applies.
    """
    if lookups.customers is None:
        return lookups
    table = lookups.customers
    has_agreed = table.filter(like=ALL_CHANNELS_FIELD).eq(YES).any(axis="columns")
    if ALL_CHANNELS_FIELD not in table:
        table = table.assign(**{ALL_CHANNELS_FIELD: np.where(has_agreed, YES, "")})
    refusals = lookups.refusals
    if refusals is not None:
        is_withdrawn = np.zeros(len(refusals), bool)
        for field in table.filter(like=ALL_CHANNELS_FIELD):
            agreed_ids = table.customer[table[field] == YES]
            is_withdrawn |= (refusals.field == field).to_numpy() & is_in(refusals.customer, agreed_ids)
        refusals = refusals[~is_withdrawn]
    return replace(lookups, customers=table, refusals=refusals)


def _validate_customer_table(ids: pa.Array, customer_table: pd.DataFrame, fields: Sequence[str]) -> None:
    """Reject a customer table that has refusals but shares no id with the sales, like such a do_not_contact file."""
    has_refusals = any((customer_table[field] == NO).any() for field in fields if field in customer_table)
    if not has_refusals or not len(ids) or is_in(ids, customer_table.customer).any():
        return
    if not match_refusals(ids, customer_table.customer).any():
        raise UserError(
            "No id in the customer table matches any card of the sales, so its refusals would leave nobody out. "
            "Under [customers.columns], name the column that has the ids of the sales' customer column.",
            format_id_examples(customer_table.customer, ids),
        )
