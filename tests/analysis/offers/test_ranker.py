"""The ranker on a simulated shop with known purchase patterns."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from choice_lists import simulate_repeat_sales
from hypothesis import given
from hypothesis import strategies as st

from tillwise.analysis.offers import ranker
from tillwise.analysis.offers.perceptron import fit_perceptron, scale_perceptron
from tillwise.library import ChoiceSettings, ChoiceSpace
from tillwise.runtime.errors import UnsupportedError
from tillwise.schemas.choice_tables import Recommendation
from tillwise.schemas.offers import BuyAgain

SPLIT_DATE = pd.Timestamp("2024-06-17")
FAST_SETTINGS = ChoiceSettings(dimensions=3, cycles=3)
TINY_SHOP_LINES = st.lists(
    st.tuples(st.integers(0, 5), st.integers(0, 6), st.sampled_from([0, 1, 30, 31, 90, 200, 9000])), min_size=4
)


@pytest.fixture(scope="module")
def sales():
    return simulate_repeat_sales(days=196)


@pytest.fixture(scope="module")
def training_sales(sales):
    return sales[sales.date < SPLIT_DATE]


@pytest.fixture(scope="module")
def space(training_sales):
    return ChoiceSpace.fit(training_sales, FAST_SETTINGS)


def parse_id_numbers(ids):
    return ids.str[1:].astype(int)


def test_new_products_are_unbought_and_from_the_customers_preferred_aisle(training_sales, space):
    offers = space.recommend(count=5)
    assert offers.groupby("customer").size().tolist() == [5] * 300
    assert offers.merge(training_sales).empty
    assert (parse_id_numbers(offers.customer) % 4 == parse_id_numbers(offers["product"]) % 4).mean() > 0.95
    assert space.hit_rates["new"].blend > 2 * space.hit_rates["new"].simple_rule


def test_a_staple_ranks_first_and_is_due_two_weeks_after_its_last_purchase(training_sales, space):
    top_offers = space.buy_again().query("rank == 1").set_index("customer")
    last_purchases = training_sales[training_sales.category == "staples"].groupby("customer").last()
    assert top_offers["product"].equals(last_purchases["product"])
    assert top_offers.due.tolist() == (last_purchases.date + pd.Timedelta(days=14)).dt.date.tolist()
    assert top_offers.chance.min() > 0.8


def test_the_probabilities_sum_to_the_later_purchases(sales, space):
    later_pairs = sales.loc[sales.date >= SPLIT_DATE, ["customer", "product"]].drop_duplicates()
    offers = space.buy_again().query("rank > 1")
    assert offers.chance.sum() == pytest.approx(len(offers.merge(later_pairs)), rel=0.2)


def test_a_customers_ranking_does_not_depend_on_the_other_customers_in_the_call(training_sales, space):
    customer_sales = training_sales[training_sales.customer == "c123"]
    for rank_products in (space.recommend, space.buy_again):
        expected = rank_products().query("customer == 'c123'").reset_index(drop=True)
        assert rank_products(customer_sales).equals(expected)


def test_lines_with_a_blank_customer_id_are_anonymous(training_sales, space):
    blank_ids = training_sales.customer.replace({"c000": "", "c001": " "})
    offers = space.recommend(training_sales.assign(customer=blank_ids))
    assert set(offers.customer) == set(training_sales.customer) - {"c000", "c001"}


def test_validation_does_not_leak_a_later_change_of_preferences(sales):
    changed_sales = sales[sales.category != "staples"].copy()
    is_late = changed_sales.date > changed_sales.date.max() - pd.Timedelta(days=28)
    late_numbers = parse_id_numbers(changed_sales["product"][is_late])
    changed_sales.loc[is_late, "product"] = [f"p{number ^ 1:03}" for number in late_numbers]
    rates = ChoiceSpace.fit(changed_sales, FAST_SETTINGS).hit_rates["new"]
    assert max(rates.learnt, rates.blend) < rates.simple_rule


def test_a_perceptron_that_loses_in_validation_is_not_used(sales, monkeypatch):
    def fit_inverted_perceptron(features, offsets, labels, rng):
        return scale_perceptron(fit_perceptron(features, np.zeros(len(offsets)), labels, rng), -30)

    monkeypatch.setattr(ranker, "fit_perceptron", fit_inverted_perceptron)
    space = ChoiceSpace.fit(sales, FAST_SETTINGS)
    assert space.hit_rates["again"].learnt < space.hit_rates["again"].blend
    assert space.hit_rates["again"].used == "blend"
    assert (space.buy_again(count=1)["product"] >= "p120").all()


def test_three_weeks_of_sales_are_ranked_by_the_space(sales):
    space = ChoiceSpace.fit(sales[sales.date < "2024-01-22"], FAST_SETTINGS)
    assert space.hit_rates == {}
    assert len(space.recommend(count=2)) == 600
    with pytest.raises(UnsupportedError, match="four weeks"):
        space.buy_again()


@pytest.mark.filterwarnings("error")
@given(TINY_SHOP_LINES)
def test_any_tiny_shop_gives_valid_tables_or_is_unsupported(lines):
    sales = pd.DataFrame(lines, columns=["customer", "product", "date"]).astype({"customer": "str", "product": "str"})
    sales["date"] = pd.Timestamp("2000-01-01") + pd.to_timedelta(sales.date, "D")
    pairs = sales[["customer", "product"]].drop_duplicates()
    with suppress(UnsupportedError):
        space = ChoiceSpace.fit(sales, FAST_SETTINGS)
        assert Recommendation.validate(space.recommend()).merge(pairs).empty
        assert len(space.slates(pairs.customer)) == pairs.customer.nunique()
        repeats = BuyAgain.validate(space.buy_again())
        assert len(repeats.merge(pairs)) == len(repeats) == len(pairs)
        assert (repeats.due > sales.date.max().date()).all()
