import numpy as np
import pandas as pd
import pytest
from choice_lists import build_sales_list
from hypothesis import given
from hypothesis import strategies as st

from tillwise.analysis.choice import assortment
from tillwise.analysis.choice.buyer_keys import deduplicate_buyer_ids, identify_buyers
from tillwise.analysis.choice.holdout_scoring import split_sales
from tillwise.analysis.choice.listing import list_sales
from tillwise.analysis.choice.purchases import Buyers, log_purchases
from tillwise.config.choice_settings import ListSettings
from tillwise.report.messages import render_note
from tillwise.runtime.errors import UnsupportedError
from tillwise.schemas.choice_tables import LoweredMinProductsNote, SampledBuyersNote

PRODUCT_COUNT = 60
OPTION_SPEND = [[5, 9, 1, 0], [3, 0, 0, 0], [0, 2, 0, 4]]  # two products in each of two categories


def build_buyers(spend):
    """Convert a buyers × products matrix of amounts."""
    spend = np.array(spend, float)
    rows, columns = np.nonzero(spend)
    log = log_purchases(rows, pd.DataFrame({"product": columns, "amount": spend[rows, columns]}), spend.shape)
    return Buyers(pd.Series(range(len(spend)), dtype="str"), log)


def build_buyers_with_sizes(sizes):
    """Buyer i has the first `sizes[i]` products."""
    return build_buyers(np.arange(PRODUCT_COUNT) < np.array(sizes)[:, None])


def build_listing(*buckets, categories=(0,) * PRODUCT_COUNT, **settings):
    sizes = np.concatenate([buyers.log.pairs.sizes for buyers in buckets])
    return list_sales(buckets, sizes, np.array(categories), ListSettings(**settings))


def build_option_listing(**settings):
    buyers = build_buyers(OPTION_SPEND)
    return build_listing(buyers, categories=[0, 0, 1, 1], model="option", min_products=1, min_buyers=1, **settings)


def get_rows_in_id_order(listing):
    return listing.sales.matrix.toarray()[listing.buyer_ids.argsort()].tolist()


def test_returns_and_anonymous_lines_are_no_sales_and_repeats_count_once():
    lines = pd.DataFrame(
        [[0, 1, 9, 5], [0, 1, 3, 7], [0, 0, 4, -5], [-1, 0, 1, 2], [1, -1, 1, 2]],
        columns=["buyer", "product", "day", "amount"],
    )
    purchases = log_purchases(lines.buyer.to_numpy(), lines, (2, 2)).sum_by_pair()
    assert purchases.pairs.matrix.toarray().tolist() == [[0, 1], [0, 0]]
    assert purchases.pairs.days.tolist() == [3]
    assert purchases.spend.tolist() == [12]


def test_the_papers_filter_keeps_buyers_of_forty_products():
    listing = build_listing(build_buyers_with_sizes([40] * 100 + [39] * 50))
    assert listing.min_products == 40
    assert listing.sales.shape == (100, 40)
    assert listing.notes == ()


def test_a_default_filter_that_keeps_too_few_buyers_is_lowered_with_a_note():
    listing = build_listing(build_buyers_with_sizes([50] * 3 + [12] * 200 + [1] * 9))
    assert listing.min_products == 12
    assert listing.sales.shape[0] == 203
    assert listing.notes[0] == LoweredMinProductsNote(default=40, applied=12)
    assert "lowered to 12" in render_note(listing.notes[0])


def test_an_explicit_filter_is_never_lowered():
    with pytest.raises(UnsupportedError, match=r"at least 40 products.*is 12\. Lower min_products"):
        build_listing(build_buyers_with_sizes([12, 12, 12]), min_products=40)


def test_a_list_above_max_sales_is_sampled_independently_of_the_bucketing():
    buyers = build_buyers_with_sizes([50] * 400)
    buckets = [buyers.take(np.arange(first, 400, 3)) for first in (2, 0, 1)]
    listing = build_listing(buyers, max_sales=5000)
    assert listing.buyer_ids.equals(build_listing(*buckets, max_sales=5000).buyer_ids)
    assert len(listing.sales) == pytest.approx(5000, rel=0.25)
    assert listing.notes[0] == SampledBuyersNote(share=0.25)
    assert "25%" in render_note(listing.notes[0])


def test_a_single_product_is_unsupported():
    with pytest.raises(UnsupportedError, match="at least two products"):
        build_listing(build_buyers([[1], [1], [1]]), categories=[0])


def test_the_option_is_the_product_of_highest_spend_in_its_category():
    assert get_rows_in_id_order(build_option_listing()) == [[0, 1, 1, 0], [1, 0, 0, 0], [0, 1, 0, 1]]


def test_buying_nothing_can_be_an_option():
    listing = build_option_listing(nothing_option=True)
    assert listing.assortment.products.tolist() == [0, 1, -1, 2, 3, -1]
    assert get_rows_in_id_order(listing) == [[0, 1, 0, 1, 0, 0], [1, 0, 0, 0, 0, 1], [0, 1, 0, 0, 1, 0]]


def test_too_many_choices_are_unsupported(monkeypatch):
    monkeypatch.setattr(assortment, "MAX_CHOICE_COUNT", 5)
    with pytest.raises(UnsupportedError, match="3 buyers choose in each of 2 categories"):
        build_option_listing(nothing_option=True)


def test_baskets_that_share_a_receipt_number_get_distinct_ids():
    lines = pd.DataFrame(
        {"customer": [-1, -1, 0, 0, -1], "day": [2, 2, 1, 3, 3], "basket": ["7", "7", "7", None, None]}
    )
    codes, keys = identify_buyers(lines, "basket", pd.Series(["ann"]))
    assert deduplicate_buyer_ids(keys)[codes[:4]].tolist() == ["7 #2", "7 #2", "7", "ann 1970-01-04"]
    assert codes[4] == -1


@given(st.integers(0, 10**6), st.integers(1, 30), st.integers(2, 30))
def test_a_shuffle_preserves_the_marginals(seed, buyer_count, product_count):
    rng = np.random.default_rng(seed)
    is_bought = rng.random((buyer_count, product_count)) < rng.random()
    shuffled = build_sales_list(is_bought).shuffle_pairs(rng).matrix.toarray()
    assert shuffled.max() <= 1
    assert (shuffled.sum(axis=0) == is_bought.sum(axis=0)).all()
    assert (shuffled.sum(axis=1) == is_bought.sum(axis=1)).all()


@pytest.mark.parametrize("categories", [None, np.repeat(np.arange(20), 2)])
def test_a_shuffle_removes_the_preferences(categories):
    is_bought = np.arange(200)[:, None] % 2 == np.arange(40) % 2
    shuffled = build_sales_list(is_bought, categories).shuffle_pairs(np.random.default_rng(0)).matrix.toarray()
    assert shuffled[is_bought].mean() == pytest.approx(0.5, abs=0.04)


def test_the_latest_purchases_are_held_out_after_a_weeks_gap():
    rng = np.random.default_rng(0)
    rows, columns = np.nonzero(rng.random((200, 100)) < 0.4)
    lines = pd.DataFrame({"product": columns, "day": rng.integers(0, 101, len(rows))})
    training, test, is_temporal = split_sales(log_purchases(rows, lines, (200, 100)).pairs, rng)
    assert is_temporal
    assert training.days.max() == 75
    assert test.days.min() == 83
