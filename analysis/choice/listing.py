"""Selects the buyers and products that the space is fitted to, by the paper's filter."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tillwise.analysis.choice.assortment import Assortment, flag_top_spend_products
from tillwise.analysis.choice.purchases import Buyers, sample_buyers
from tillwise.analysis.choice.sales_list import SalesList
from tillwise.config.choice_settings import DEFAULT_MIN_BUYERS, PAPER_MIN_PRODUCTS, ListSettings
from tillwise.runtime.errors.choice_errors import (
    OptionsWithoutCategoriesError,
    TooFewBuyersError,
    TooFewPopularProductsError,
    TooFewProductsError,
)
from tillwise.schemas.choice_tables import LoweredMinBuyersNote, LoweredMinProductsNote, SampledBuyersNote
from tillwise.schemas.ledger_records import NO_CODE
from tillwise.schemas.notes import Note

MIN_KEPT_BUYERS = 100
MIN_KEPT_PRODUCTS = 2
# The shares of all sales that a default filter must keep. The paper's filter kept 36% of its data.
PAPER_FILTER_SHARE = 0.2
LOWERED_FILTER_SHARE = 0.9
PRODUCT_FILTER_SHARE = 0.5


@dataclass(frozen=True)
class Listing:
    """The sales list that the space is fitted to, and the filters as they were applied."""

    sales: SalesList
    buyer_ids: pd.Series
    assortment: Assortment
    min_products: int
    min_buyers: int
    notes: tuple[Note, ...]


def list_sales(
    buckets: Iterable[Buyers], buyer_sizes: np.ndarray, product_categories: np.ndarray, settings: ListSettings
) -> Listing:
    """Keep the buyers with enough products, and then the products that enough of those buyers chose.

    Args:
        buckets: All buyers, read one bucket at a time.
        buyer_sizes: Each buyer's number of distinct products, over all buckets.
        product_categories: Category codes or NONE, by product code.
        settings: A filter that is None gets its default, lowered if that would keep too little.

    Raises:
        UnsupportedError: Fewer than two buyers or two products remain.
    """
    if not buyer_sizes.any() or len(product_categories) < 2:
        raise TooFewProductsError
    notes: list[Note] = []
    min_products = settings.min_products
    if min_products is None:
        min_products = _choose_min_products(buyer_sizes, lower_bound=1 if settings.nothing_option else 2)
        if min_products < PAPER_MIN_PRODUCTS:
            notes.append(LoweredMinProductsNote(default=PAPER_MIN_PRODUCTS, applied=min_products))
    is_heavy = buyer_sizes >= min_products
    if is_heavy.sum() < 2:
        raise TooFewBuyersError(min_products, int(buyer_sizes.max()), is_explicit=settings.min_products is not None)
    sample_share = settings.max_sales / buyer_sizes[is_heavy].sum()
    if sample_share < 1:
        notes.append(SampledBuyersNote(share=sample_share))
    sample = sample_buyers(buckets, sample_share, min_products)

    purchases = sample.log.sum_by_pair()
    choices = purchases.pairs
    is_option_model = settings.model == "option"
    if is_option_model:
        if (product_categories == NO_CODE).all():
            raise OptionsWithoutCategoriesError
        choices = choices.filter_sales(flag_top_spend_products(purchases, product_categories))
    min_buyers = settings.min_buyers
    if min_buyers is None:
        min_buyers = _find_threshold(choices.popularity, DEFAULT_MIN_BUYERS, MIN_KEPT_PRODUCTS, PRODUCT_FILTER_SHARE)
        if min_buyers < DEFAULT_MIN_BUYERS:
            notes.append(LoweredMinBuyersNote(default=DEFAULT_MIN_BUYERS, applied=min_buyers))

    is_popular = choices.popularity >= min_buyers
    if is_option_model:
        assortment = Assortment.from_options(np.flatnonzero(is_popular), product_categories, settings.nothing_option)
        sales = assortment.list_choices(purchases)
    else:
        assortment = Assortment(np.flatnonzero(is_popular).astype(np.int32), None, product_categories)
        sales = choices.select_submatrix(products=is_popular)
    has_sales = sales.sizes > 0
    if assortment.is_product.sum() < 2 or has_sales.sum() < 2:
        raise TooFewPopularProductsError(min_buyers, min_products, is_option_model=is_option_model)
    buyer_ids = sample.ids[has_sales].reset_index(drop=True)
    return Listing(sales.select_submatrix(has_sales), buyer_ids, assortment, min_products, min_buyers, tuple(notes))


def _choose_min_products(buyer_sizes: np.ndarray, lower_bound: int) -> int:
    """Return the paper's filter if it keeps enough data, and otherwise one that keeps most of the sales."""
    if _find_threshold(buyer_sizes, PAPER_MIN_PRODUCTS, MIN_KEPT_BUYERS, PAPER_FILTER_SHARE) == PAPER_MIN_PRODUCTS:
        return PAPER_MIN_PRODUCTS
    return max(lower_bound, _find_threshold(buyer_sizes, PAPER_MIN_PRODUCTS, MIN_KEPT_BUYERS, LOWERED_FILTER_SHARE))


def _find_threshold(totals: np.ndarray, upper_bound: int, min_count: int, min_share: float) -> int:
    """Return the highest threshold up to `upper_bound` that keeps `min_count` totals and `min_share` of their sum."""
    totals = np.sort(totals[totals > 0])[::-1]
    if not len(totals):
        return upper_bound
    last_by_count = min(min_count, len(totals)) - 1
    last_by_share = int(np.searchsorted(np.cumsum(totals), min_share * totals.sum()))
    return int(min(upper_bound, totals[max(last_by_count, last_by_share)]))
