"""Shortlists the offers that could go into each customer's slate. It works on any subset of the customers."""

import numpy as np
import pandas as pd

from tillwise.analysis.choice.purchases import Buyers
from tillwise.analysis.choice.sales_list import SalesList
from tillwise.analysis.choice.search import rank_within_rows
from tillwise.analysis.kernels import kernel
from tillwise.analysis.ledger.text import get_indices
from tillwise.analysis.offers.merchandise import Merchandise
from tillwise.analysis.offers.near_duplicates import has_bought_duplicate
from tillwise.analysis.offers.recommenders import Recommender, Recommenders, recommend_by_rules
from tillwise.schemas.ledger_records import NO_CODE
from tillwise.schemas.offers import OfferKind

RANKED_NEW_COUNT = 80  # per customer
RANKED_REPEAT_COUNT = 25
SHORTLIST_SIZES = {OfferKind.DUE: 10, OfferKind.NEW: 20, OfferKind.AGAIN: 5, OfferKind.SIMILAR: 10}
RESERVE_SIZE = 5  # per customer and kind, as are the next two
MAX_PER_CATEGORY = 2
MAX_GOAL_PRODUCTS_PER_CATEGORY = 5
MIN_GOAL_PROBABILITY_RATIO = 0.5  # for the second and third slots
DUE_WITHIN_DAYS = 28
# A purchase is imminent if it is due within a number of days, and has at least this probability within four weeks.
IMMINENT_PROBABILITY_BY_DAYS = {7: 0.7, 10: 0.85}


def shortlist_offers(
    buyers: Buyers,
    recipient_ids: pd.Series,
    last_offers: pd.DataFrame | None,
    merchandise: Merchandise,
    recommenders: Recommenders,
    start_day: int,
) -> pd.DataFrame:
    """Return the `ShortlistEntry` table of the `buyers` who are among `recipient_ids`.

    Args:
        recipient_ids: The ids of the list's customers, in its order.
        last_offers: The `customer` and `product` ids of offers that must not be repeated in any variant.
        start_day: The campaign's first day, in days since 1970.
    """
    list_indices = get_indices(buyers.ids, recipient_ids)
    is_recipient = list_indices != NO_CODE
    recipients = buyers.take(np.flatnonzero(is_recipient))

    def rank_offers(is_candidate: np.ndarray) -> pd.DataFrame:
        rules = merchandise.rules.assign(allowed=merchandise.rules.allowed & is_candidate)
        offers = _rank_new_offers(recipients, merchandise, rules, recommenders["new"])
        if "again" in recommenders:
            repeat_offers = _rank_repeat_offers(recipients, merchandise, rules, recommenders["again"], start_day)
            offers = pd.concat([offers, repeat_offers], ignore_index=True)
        is_wasted = _is_bought_anyway(offers, recipients, merchandise)
        if last_offers is not None:
            is_wasted |= _was_offered(offers, recipients, merchandise, last_offers)
        offers["is_reserve"] |= is_wasted | merchandise.is_rival[offers["product"]]
        return offers.assign(is_wasted=is_wasted)

    offers = rank_offers(~merchandise.is_goal)
    entries = _select_best_offers(offers[~offers.is_wasted], merchandise, MAX_PER_CATEGORY).assign(is_lead_only=False)
    if merchandise.is_goal.any():  # ranked apart, so that every customer has some
        goal_offers = rank_offers(merchandise.is_goal)
        goal_entries = _select_best_offers(goal_offers, merchandise, MAX_GOAL_PRODUCTS_PER_CATEGORY)
        entries = pd.concat([entries, goal_entries.assign(is_lead_only=_is_weak(goal_entries, entries))])
    return pd.DataFrame(
        {
            "list_index": list_indices[is_recipient][entries.row].astype(np.int32),
            "product": entries["product"].to_numpy(np.int32),
            "kind": entries.kind.to_numpy(np.int8),
            "is_reserve": entries.is_reserve.to_numpy(bool),
            "is_lead_only": entries.is_lead_only.to_numpy(bool),
        }
    )


def _is_weak(goal_entries: pd.DataFrame, other_entries: pd.DataFrame) -> pd.Series:
    """Return a mask of the `goal_entries` that are reserves, or far less likely than the customer's best new offer."""
    best_probabilities = other_entries[other_entries.kind == OfferKind.NEW].groupby("row").probability.max()
    min_probabilities = MIN_GOAL_PROBABILITY_RATIO * goal_entries.row.map(best_probabilities).astype(float)
    return goal_entries.is_reserve | (goal_entries.probability < min_probabilities)


def _rank_new_offers(
    buyers: Buyers, merchandise: Merchandise, rules: pd.DataFrame, recommender: Recommender
) -> pd.DataFrame:
    """Return `row`, `product`, `probability`, `kind`, `is_reserve` and `is_imminent` of products never bought."""
    offers = recommend_by_rules(recommender, buyers, rules, RANKED_NEW_COUNT)
    rows = offers.row.to_numpy()
    if "probability" not in offers:  # the choice space gives only an order
        offers["probability"] = 1 / rank_within_rows(rows)
    is_similar = has_bought_duplicate(merchandise.duplicate_index, buyers.log.pairs, rows, offers["product"].to_numpy())
    return offers[["row", "product", "probability"]].assign(
        kind=np.where(is_similar, OfferKind.SIMILAR, OfferKind.NEW),
        is_reserve=offers.get("is_size_guessed", False),
        is_imminent=False,
    )


def _rank_repeat_offers(
    buyers: Buyers, merchandise: Merchandise, rules: pd.DataFrame, recommender: Recommender, start_day: int
) -> pd.DataFrame:
    """Return the columns of `_rank_new_offers` for products bought before."""
    offers = recommend_by_rules(recommender, buyers, rules, RANKED_REPEAT_COUNT)
    days_until_due = offers.due_day - start_day
    is_due = days_until_due < DUE_WITHIN_DAYS
    kinds = np.where(is_due & offers.is_regular, OfferKind.DUE, OfferKind.AGAIN)
    is_repeatable = offers.is_regular | merchandise.is_often_repeated[offers["product"]]
    is_imminent = np.zeros(len(offers), bool)
    for day_count, min_probability in IMMINENT_PROBABILITY_BY_DAYS.items():
        is_imminent |= ((days_until_due < day_count) & (offers.probability >= min_probability)).to_numpy()
    return offers[["row", "product", "probability"]].assign(
        kind=np.where(offers.get("is_substitute", False), OfferKind.SIMILAR, kinds),
        is_reserve=~(is_due & is_repeatable) | offers.get("is_size_guessed", False),
        is_imminent=is_imminent,
    )


def _is_bought_anyway(offers: pd.DataFrame, buyers: Buyers, merchandise: Merchandise) -> np.ndarray:
    """Return a mask of the `offers` whose product, or a near duplicate, the customer is about to buy without one."""
    imminent_offers = offers[offers.is_imminent].sort_values(["row", "product"])
    purchases = SalesList(imminent_offers.row.to_numpy(), imminent_offers["product"].to_numpy(), buyers.log.shape)
    rows = offers.row.to_numpy()
    has_duplicate = has_bought_duplicate(merchandise.duplicate_index, purchases, rows, offers["product"].to_numpy())
    return offers.is_imminent.to_numpy() | has_duplicate


def _was_offered(
    offers: pd.DataFrame, buyers: Buyers, merchandise: Merchandise, last_offers: pd.DataFrame
) -> np.ndarray:
    last_rows = pd.Index(buyers.ids).get_indexer(last_offers.customer)
    last_products = pd.Index(merchandise.catalogue["product"]).get_indexer(last_offers["product"])
    last_keys = last_rows << 32 | merchandise.parents[last_products]
    keys = offers.row.to_numpy() << 32 | merchandise.parents[offers["product"]]
    return np.isin(keys, last_keys[last_products != NO_CODE])


def _select_best_offers(offers: pd.DataFrame, merchandise: Merchandise, max_per_category: int) -> pd.DataFrame:
    """Keep the most profitable offers of each customer and kind, in that order. Reserves are counted apart."""
    products = offers["product"].to_numpy()
    kinds = offers.kind.to_numpy()
    is_reserve = offers.is_reserve.to_numpy()
    groups = 2 * (offers.row.to_numpy() * len(OfferKind) + kinds) + is_reserve
    expected_profits = offers.probability.to_numpy() * merchandise.unit_profits[products]
    order = np.lexsort((-expected_profits, groups))
    categories = merchandise.duplicate_index.categories[products[order]]
    order = order[_limit_per_category(groups[order], categories, max_per_category)]
    sizes_by_kind = np.array([SHORTLIST_SIZES[kind] for kind in OfferKind])
    sizes = np.where(is_reserve, RESERVE_SIZE, sizes_by_kind[kinds])
    return offers.iloc[order[rank_within_rows(groups[order]) <= sizes[order]]]


@kernel
def _limit_per_category(groups: np.ndarray, categories: np.ndarray, max_count: int) -> np.ndarray:
    """Return a mask of the first `max_count` offers of each category, within each run of equal `groups`."""
    is_kept = np.ones(len(groups), np.bool_)
    for offer in range(len(groups)):
        same_category_count = 0
        previous = offer - 1
        while previous >= 0 and groups[previous] == groups[offer]:
            same_category_count += categories[previous] == categories[offer]
            previous -= 1
        is_kept[offer] = same_category_count < max_count or categories[offer] == NO_CODE
    return is_kept
