"""Age-restricted goods: their recognition, and their absence from what young customers are offered."""

import numpy as np
import pandas as pd
import pytest
from choice_lists import build_item_table, simulate_repeat_sales

from tillwise.analysis.offers.age_limits import group_by_age, is_age_restricted
from tillwise.analysis.offers.eligibility import build_offer_rules
from tillwise.library import ChoiceSettings, ChoiceSpace, allocate_coupons

RESTRICTED_NAMES = [
    "BEERS/ALES", "Lager 6x330ml", "Alcohol-free beer", "Scratchcards", "E-Liquid 10ml", "Rotwein trocken", "BIERES",
    "Cerveza rubia", "Gratta e Vinci", "Witbier", "Cachaça", "Wódka", "ŞARAP", "Пиво светлое", "缶ﾋﾞｰﾙ350",
    "白酒", "생맥주", "Beer, glass bottle", "Alcoholic ginger beer",
]  # fmt: skip
UNRESTRICTED_NAMES = [
    "Ginger ale", "Root beer", "Red wine vinegar", "Original crumpets", "Kale", "Hackfleisch vom Schwein", "ハイヒール",
    "Non-alcoholic drinks", "Vinyl gloves", "1234", "Ginger beer", "Rum & raisin ice cream", "Beer-battered cod",
]  # fmt: skip


@pytest.mark.parametrize("name", RESTRICTED_NAMES)
def test_restricted_goods_are_recognised_by_name_or_category(name):
    catalogue = build_item_table([name, "1", "2"], ["Grocery", name, None])
    assert is_age_restricted(catalogue).tolist() == [True, True, False]


@pytest.mark.parametrize("name", UNRESTRICTED_NAMES)
def test_goods_with_similar_words_are_not_restricted(name):
    assert not is_age_restricted(build_item_table([name])).any()


def list_allowed_products(rules, ages):
    products_by_row = {}
    for rows, is_allowed in group_by_age(rules, np.array(ages, float)):
        products_by_row |= dict.fromkeys(rows, np.flatnonzero(is_allowed).tolist())
    return [products_by_row[row] for row in range(len(ages))]


def test_the_default_limit_applies_only_to_customers_of_known_age():
    rules = build_offer_rules(build_item_table(["soap", "beer"]), [])
    assert list_allowed_products(rules, [0, 17, 20, 21, np.nan]) == [[0], [0], [0], [0, 1], [0, 1]]


def test_a_minimum_age_in_the_users_table_overrides_the_default_and_an_empty_cell_does_not():
    table = pd.DataFrame({"product": ["p0", "p1", "p2"], "min_age": [0, 16, np.nan]})
    rules = build_offer_rules(build_item_table(["wine glass", "beer", "vodka"]), [], table)
    assert list_allowed_products(rules, [15, 16, 21, np.nan]) == [[0], [0, 1], [0, 1, 2], [0, 2]]


@pytest.mark.parametrize(("minor_age", "adult_age"), [(16, 40), (pd.Timestamp("2009-03-01"), pd.NaT)])
def test_the_library_offers_alcohol_to_everybody_but_minors(minor_age, adult_age):
    sales = simulate_repeat_sales(days=84)
    is_beer = sales["product"].str[-1].isin(["1", "2"])
    sales["product_name"] = sales["product"].mask(is_beer, "Beer")
    is_minor = sales.customer < "c150"
    sales["age"] = is_minor.map({True: minor_age, False: adult_age})
    space = ChoiceSpace.fit(sales, ChoiceSettings(dimensions=3, cycles=3))
    coupons = pd.DataFrame({"coupon": ["B"], "product": "p121", "value": 1, "stock": 300})
    offer_columns = ["offer_1", "offer_2", "offer_3"]
    offer_tables = [
        space.recommend(),
        space.recommend(sales.drop(columns="age")),
        space.buy_again(),
        space.slates(sales.customer).melt("customer", offer_columns, value_name="product"),
        allocate_coupons(sales, coupons, sales.customer, days=28).assign(product="p121"),
    ]
    for offers in offer_tables:
        recipients = offers.customer[offers["product"].isin(sales["product"][is_beer])]
        assert len(recipients) > 0
        assert not recipients.isin(sales.customer[is_minor]).any()
