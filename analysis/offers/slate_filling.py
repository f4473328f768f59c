"""Fills each listed customer's slate from their shortlist, within quotas that span the whole list."""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import pandas as pd

from tillwise.analysis.kernels import kernel
from tillwise.analysis.offers.merchandise import ExclusionReason, Merchandise
from tillwise.analysis.offers.near_duplicates import DuplicateIndex, are_named_alike, are_near_duplicates
from tillwise.config.choice_settings import SLATE_SIZE
from tillwise.schemas.ledger_records import NO_CODE
from tillwise.schemas.offers import OFFER_KIND_NAMES, OfferKind, SlateSummary

MAX_PRODUCT_SHARE = 0.25  # of a group's customers
MIN_CATEGORY_QUOTA = 0.05  # of a group's offers
CATEGORY_QUOTA_FACTOR = 1.5  # times the category's share of the sales of what may be offered
MAX_EXAMPLES = 10

# The order in which a slot tries the kinds of offer.
PREFER_REPEAT = (OfferKind.DUE, OfferKind.AGAIN, OfferKind.NEW, OfferKind.SIMILAR)
PREFER_DUE = (OfferKind.DUE, OfferKind.NEW, OfferKind.AGAIN, OfferKind.SIMILAR)
PREFER_NEW = (OfferKind.NEW, OfferKind.DUE, OfferKind.SIMILAR, OfferKind.AGAIN)
SLOT_PREFERENCES_BY_DUE_COUNT = {
    0: (PREFER_NEW, PREFER_NEW, PREFER_NEW),
    1: (PREFER_REPEAT, PREFER_NEW, PREFER_NEW),
    2: (PREFER_REPEAT, PREFER_NEW, PREFER_DUE),
    3: (PREFER_REPEAT, PREFER_REPEAT, PREFER_REPEAT),
}


class Tier(IntEnum):
    """A slot takes an entry of the lowest tier, and within it of the kind that it prefers."""

    GOAL = 0
    GOAL_OVER_QUOTA = 1  # only for the first slot, as is the next
    GOAL_RESERVE = 2
    REGULAR = 3
    REPETITIVE = 4  # over its category's quota, or without a category and named like an earlier offer
    RESERVE = 5
    UNUSABLE = 6


class Entries(NamedTuple):
    """The shortlists, sorted by customer. Customer i has the entries `starts[i]:starts[i + 1]` of the other arrays."""

    starts: np.ndarray
    products: np.ndarray
    parents: np.ndarray
    kinds: np.ndarray
    is_goal: np.ndarray
    is_reserve: np.ndarray
    is_lead_only: np.ndarray


@dataclass(frozen=True)
class Slates:
    """The slates of both groups, and totals over the contacted customers."""

    table: pd.DataFrame  # Slate
    products: pd.DataFrame  # OfferedProduct
    categories: pd.DataFrame  # OfferedCategory
    summary: SlateSummary


def compose_slates(
    shortlists: pd.DataFrame, recipients: pd.DataFrame, merchandise: Merchandise, due_count: int
) -> Slates:
    """Fill every customer's first slot in the order of the list, then every second slot, and so on.

    The control group has its own quotas, so it is treated alike and takes nothing from the others.

    Args:
        shortlists: The `ShortlistEntry` table.
        recipients: Has `customer` and `contacted`, in the order of the list.
        due_count: How many slots prefer a product that is due.
    """
    shortlists = shortlists.assign(is_goal=merchandise.is_goal[shortlists["product"]])
    if due_count == 0:
        is_repeat = shortlists.kind.isin([OfferKind.DUE, OfferKind.AGAIN])
        shortlists["is_reserve"] |= is_repeat
        shortlists = shortlists[shortlists.is_goal | ~is_repeat]
    shortlists = shortlists.sort_values("list_index", kind="stable")
    entries = Entries(
        starts=np.searchsorted(shortlists.list_index, np.arange(len(recipients) + 1)),
        products=shortlists["product"].to_numpy(np.int64, copy=True),
        parents=merchandise.parents[shortlists["product"]],
        kinds=shortlists.kind.to_numpy(np.int64, copy=True),
        is_goal=shortlists.is_goal.to_numpy(bool, copy=True),
        is_reserve=shortlists.is_reserve.to_numpy(bool, copy=True),
        is_lead_only=shortlists.is_lead_only.to_numpy(bool, copy=True),
    )
    is_contacted = recipients.contacted.to_numpy()
    group_sizes = np.bincount(is_contacted, minlength=2)
    slot_entries = np.full((len(recipients), SLATE_SIZE), NO_CODE)
    _fill_slots(
        entries,
        np.argsort(SLOT_PREFERENCES_BY_DUE_COUNT[due_count], axis=1),
        is_contacted.astype(np.int64),
        _compute_quotas(group_sizes, np.full(len(merchandise.catalogue), MAX_PRODUCT_SHARE)),
        _compute_quotas(SLATE_SIZE * group_sizes, _compute_category_limits(merchandise)),
        merchandise.duplicate_index,
        slot_entries,
    )

    # An empty slot holds the index −1, which selects the appended value.
    entry_products = np.append(entries.products, NO_CODE)
    entry_kinds = np.append(entries.kinds, NO_CODE)
    leads_with_goal = np.append(entries.is_goal, False)[slot_entries[is_contacted, 0]]
    sent_entries = slot_entries[is_contacted[:, None] & (slot_entries != NO_CODE)]
    offer_counts = _count_offers(merchandise.catalogue, entry_products[sent_entries], entry_kinds[sent_entries])
    contacted_count = int(is_contacted.sum())
    return Slates(
        table=_build_slate_table(
            recipients.customer, merchandise.catalogue, entry_products[slot_entries], entry_kinds[slot_entries]
        ),
        products=_build_product_table(offer_counts, contacted_count),
        categories=_build_category_table(offer_counts),
        summary=_summarize_slates(offer_counts, merchandise, leads_with_goal),
    )


def _compute_category_limits(merchandise: Merchandise) -> np.ndarray:
    """Return the largest share of the offers for each category code. The last element, for the code −1, is 1."""
    categories = merchandise.duplicate_index.categories
    spend = merchandise.catalogue.spend.to_numpy() * merchandise.rules.allowed.to_numpy()
    sales_shares = np.bincount(categories - NO_CODE, spend)[1:] / max(spend.sum(), 1)
    return np.append(np.maximum(CATEGORY_QUOTA_FACTOR * sales_shares, MIN_CATEGORY_QUOTA), 1)


def _compute_quotas(group_totals: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Return whole numbers of at least 1, shape (len(group_totals), len(shares))."""
    return np.maximum(1, np.outer(group_totals, shares).astype(np.int64))


@kernel
def _fill_slots(
    entries: Entries,
    kind_ranks: np.ndarray,
    customer_groups: np.ndarray,
    parent_quotas: np.ndarray,
    category_quotas: np.ndarray,
    duplicate_index: DuplicateIndex,
    slot_entries: np.ndarray,
) -> None:
    """Fill `slot_entries`, of shape (customer_count, slot_count), with indices of `entries`, and deplete the quotas.

    Args:
        kind_ranks: Each slot's preference for each kind, 0 for the most preferred.
    """
    categories = duplicate_index.categories
    for slot in range(slot_entries.shape[1]):
        for customer in range(len(slot_entries)):
            group = customer_groups[customer]
            best_entry = NO_CODE
            best_rank = (Tier.UNUSABLE.value, 0)
            for entry in range(entries.starts[customer], entries.starts[customer + 1]):
                has_parent_quota = parent_quotas[group, entries.parents[entry]] > 0
                product = entries.products[entry]
                is_repetitive = category_quotas[group, categories[product]] <= 0
                for earlier_entry in slot_entries[customer, :slot]:
                    if earlier_entry != NO_CODE and categories[product] == NO_CODE:
                        is_repetitive |= are_named_alike(duplicate_index, product, entries.products[earlier_entry])
                tier = _get_tier(entries, entry, slot, has_parent_quota, is_repetitive)
                rank = (tier.value, kind_ranks[slot, entries.kinds[entry]])
                if rank >= best_rank or _has_conflict(entries, entry, slot_entries[customer, :slot], duplicate_index):
                    continue
                best_entry = entry
                best_rank = rank
            if best_entry != NO_CODE:
                slot_entries[customer, slot] = best_entry
                parent_quotas[group, entries.parents[best_entry]] -= 1
                category_quotas[group, categories[entries.products[best_entry]]] -= 1


@kernel
def _get_tier(entries: Entries, entry: int, slot: int, has_parent_quota: bool, is_repetitive: bool) -> Tier:
    is_reserve = entries.is_reserve[entry]
    if entries.is_goal[entry]:
        if slot > 0 and entries.is_lead_only[entry]:
            return Tier.UNUSABLE
        if has_parent_quota and not is_reserve:
            return Tier.GOAL
        if slot == 0:
            return Tier.GOAL_RESERVE if is_reserve else Tier.GOAL_OVER_QUOTA
        return Tier.UNUSABLE
    if not has_parent_quota:
        return Tier.UNUSABLE
    if is_reserve:
        return Tier.RESERVE
    return Tier.REPETITIVE if is_repetitive else Tier.REGULAR


@kernel
def _has_conflict(entries: Entries, entry: int, earlier_entries: np.ndarray, duplicate_index: DuplicateIndex) -> bool:
    """Return whether one of `earlier_entries` has the same parent or category as `entry`, or is a near duplicate."""
    categories = duplicate_index.categories
    product = entries.products[entry]
    for earlier_entry in earlier_entries:
        if earlier_entry == NO_CODE:
            continue
        other = entries.products[earlier_entry]
        has_same_parent = entries.parents[earlier_entry] == entries.parents[entry]
        has_same_category = categories[other] == categories[product] and categories[product] != NO_CODE
        if has_same_parent or has_same_category or are_near_duplicates(duplicate_index, product, other):
            return True
    return False


def _build_slate_table(
    customer_ids: pd.Series, catalogue: pd.DataFrame, products: np.ndarray, kinds: np.ndarray
) -> pd.DataFrame:
    """Decode `products` and `kinds`, both of shape (customer_count, slot_count) with NONE for an empty slot."""
    has_names = (catalogue["name"] != catalogue["product"]).any()
    kind_names = pd.array(OFFER_KIND_NAMES, "str")
    columns = {"customer": customer_ids.array}
    for slot in range(SLATE_SIZE):
        prefix = f"offer_{slot + 1}"
        columns[prefix] = catalogue["product"].array.take(products[:, slot], allow_fill=True)
        if has_names:
            columns[f"{prefix}_name"] = catalogue["name"].array.take(products[:, slot], allow_fill=True)
        columns[f"{prefix}_kind"] = kind_names.take(kinds[:, slot], allow_fill=True)
    return pd.DataFrame(columns)


def _count_offers(catalogue: pd.DataFrame, products: np.ndarray, kinds: np.ndarray) -> pd.DataFrame:
    """Return the catalogue with each product's number of `offers`, and a column of counts for each kind."""
    counts_by_kind = {
        OFFER_KIND_NAMES[kind]: np.bincount(products[kinds == kind], minlength=len(catalogue)) for kind in OfferKind
    }
    return catalogue.assign(offers=np.bincount(products, minlength=len(catalogue)), **counts_by_kind)


def _build_product_table(offer_counts: pd.DataFrame, customer_count: int) -> pd.DataFrame:
    table = offer_counts.loc[offer_counts.offers > 0, ["product", "name", "category", "offers", *OFFER_KIND_NAMES]]
    table["share"] = table.offers / customer_count
    return table.sort_values("offers", ascending=False, kind="stable", ignore_index=True)


def _build_category_table(offer_counts: pd.DataFrame) -> pd.DataFrame:
    table = offer_counts.groupby("category", as_index=False)[["offers", "spend"]].sum()
    table["share_of_offers"] = table.offers / max(offer_counts.offers.sum(), 1)
    table["share_of_sales"] = table.spend / offer_counts.spend.sum()
    return table.drop(columns="spend").sort_values("offers", ascending=False, kind="stable", ignore_index=True)


def _summarize_slates(
    offer_counts: pd.DataFrame, merchandise: Merchandise, leads_with_goal: np.ndarray
) -> SlateSummary:
    """Total the offers. `leads_with_goal` has one element for each contacted customer."""
    customer_count = len(leads_with_goal)
    product_counts = offer_counts.offers.to_numpy()
    exclusions = merchandise.exclusions

    def list_examples(reason: ExclusionReason) -> tuple[str, ...]:
        products = offer_counts.iloc[exclusions[reason]].sort_values("buyers", ascending=False, kind="stable")
        return tuple(products["name"].drop_duplicates()[:MAX_EXAMPLES])

    return SlateSummary(
        customers=customer_count,
        kinds={name: int(offer_counts[name].sum()) for name in OFFER_KIND_NAMES},
        empty=SLATE_SIZE * customer_count - int(product_counts.sum()),
        products=np.count_nonzero(product_counts),
        widest_share=product_counts.max(initial=0) / max(customer_count, 1),
        no_longer_sold=len(exclusions[ExclusionReason.DISCONTINUED]),
        not_merchandise=len(exclusions[ExclusionReason.NOT_MERCHANDISE]),
        not_merchandise_examples=list_examples(ExclusionReason.NOT_MERCHANDISE),
        add_ons=len(exclusions[ExclusionReason.ADD_ON]),
        add_on_examples=list_examples(ExclusionReason.ADD_ON),
        unprofitable=len(exclusions[ExclusionReason.UNPROFITABLE]),
        led_by_goal=int(leads_with_goal.sum()) if merchandise.is_goal.any() else None,
    )
