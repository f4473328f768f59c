"""The constraints on a slate, and the rules on what may be offered."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from choice_lists import build_buyers_from_entries, build_item_table, simulate_repeat_sales
from hypothesis import given
from hypothesis import strategies as st

from tillwise.analysis.offers.eligibility import build_offer_rules
from tillwise.analysis.offers.merchandise import is_merchandise, select_merchandise
from tillwise.analysis.offers.near_duplicates import build_duplicate_index, has_bought_duplicate
from tillwise.analysis.offers.recommenders import recommend_by_rules
from tillwise.analysis.offers.slate_filling import compose_slates
from tillwise.config.campaign_settings import GoalSettings
from tillwise.library import ChoiceSettings, ChoiceSpace
from tillwise.runtime.errors import UserError

OFFER_COLUMNS = ["offer_1", "offer_2", "offer_3"]
FILLER_NAMES = [f"{colour} {noun}" for colour in ("red", "blue", "green") for noun in ("mug", "plate", "bowl", "jug")]
CATALOGUE = build_item_table(
    ["aspirin", "wine", "beer", "soap"], ["Medicines", "Drinks", "Drinks", "Care"], brand=list("xxyy")
)
KIND_BY_PRODUCT = st.dictionaries(st.integers(0, 9), st.integers(0, 3))


def melt_offers(slates):
    return slates.melt("customer", OFFER_COLUMNS, value_name="product").dropna()[["customer", "product"]]


@pytest.fixture(scope="module")
def sales():
    sales = simulate_repeat_sales(days=140)
    postage = sales.drop_duplicates(["customer", "date"]).assign(product="POSTAGE", category="services")
    is_discontinued = (sales["product"] == "p120") & (sales.date >= "2024-04-20")
    return pd.concat([sales[~is_discontinued], postage])


@pytest.fixture(scope="module")
def space(sales):
    return ChoiceSpace.fit(sales, ChoiceSettings(dimensions=3, cycles=3))


def test_an_offers_kind_agrees_with_the_customers_purchases(sales, space):
    slates = space.slates(sales.customer)
    purchased_pairs = set(zip(sales.customer, sales["product"], strict=True))
    for column in OFFER_COLUMNS:
        was_bought = [pair in purchased_pairs for pair in zip(slates.customer, slates[column], strict=True)]
        assert was_bought == slates[f"{column}_kind"].isin(["due", "again"]).tolist()
    assert (slates.offer_1_kind == "due").mean() > 0.8
    assert (slates.offer_2_kind == "new").mean() > 0.8
    assert set(space.slates(sales.customer, due=0).filter(like="kind").stack()) <= {"new", "similar"}


def test_postage_and_a_discontinued_product_are_in_no_slate(sales, space):
    assert {"POSTAGE", "p120"} <= set(space.buy_again()["product"])
    assert not {"POSTAGE", "p120"} & set(melt_offers(space.slates(sales.customer))["product"])


def test_the_last_campaigns_offers_are_not_repeated(sales, space):
    first_offers = melt_offers(space.slates(sales.customer))
    second_offers = melt_offers(space.slates(sales.customer, last_offers=first_offers))
    assert len(second_offers) == len(first_offers) == 900
    assert first_offers.merge(second_offers).empty


def test_a_due_offer_was_bought_on_at_least_two_days(sales, space):
    slates = space.slates(sales.customer, due=3)
    day_counts = sales.groupby(["customer", "product"]).date.nunique()
    for column in OFFER_COLUMNS:
        due_pairs = slates.loc[slates[f"{column}_kind"] == "due", ["customer", column]]
        assert day_counts[pd.MultiIndex.from_frame(due_pairs)].min() >= 2


def test_a_staple_is_not_offered_in_the_week_in_which_it_is_bought_anyway():
    sales = simulate_repeat_sales(days=144)
    staples = sales[sales.category == "staples"].groupby("customer", as_index=False).last()
    staples["days_until_due"] = (staples.date - sales.date.max()).dt.days + 14
    slates = ChoiceSpace.fit(sales, ChoiceSettings(dimensions=3, cycles=3)).slates(sales.customer)
    is_offered = staples["product"] == staples.customer.map(slates.set_index("customer").offer_1)
    assert is_offered[staples.days_until_due <= 7].mean() == 0
    assert is_offered[staples.days_until_due > 11].mean() == 1


@pytest.mark.parametrize("due", [0, 2])
def test_a_goal_of_one_product_leads_every_slate_and_its_rivals_are_left_out(sales, space, due):
    last_offers = pd.DataFrame({"customer": sales.customer.unique(), "product": "p121"})
    slates = space.slates(sales.customer, products=["p121"], due=due, last_offers=last_offers)
    assert (slates.offer_1 == "p121").all()
    assert slates[["offer_2", "offer_3"]].stack().lt("p120").all()


def test_a_goal_product_outside_the_space_leads_every_slate(sales):
    rare_sale = sales[sales.date == sales.date.max()].head(1).assign(product="rare")
    settings = ChoiceSettings(dimensions=3, cycles=3, recommender="space")
    space = ChoiceSpace.fit(pd.concat([sales, rare_sale]), settings)
    assert "rare" not in set(space.recommend(count=200)["product"])
    slates = space.slates(sales.customer, products=["rare"])
    assert (slates.offer_1 == "rare").all()
    assert (slates.offer_1_kind == "again").sum() == 1


def test_a_goal_of_a_category_leads_with_each_customers_likeliest_product(sales, space):
    slates = space.slates(sales.customer, categories="SHELF 1")
    assert slates.offer_1.isin(sales["product"][sales.category == "shelf 1"]).all()
    assert slates.offer_1.value_counts().max() <= len(slates) / 4
    with pytest.raises(UserError, match="shelf"):
        space.slates(sales.customer, categories=["shelf 99"])


def test_a_later_slot_takes_a_product_of_the_goal_only_if_the_customer_may_want_it(sales, space):
    slates = space.slates(sales.customer, categories=["shelf 1", "shelf 5"])  # both are in aisle 1
    has_second = slates.offer_2.isin(sales["product"][sales.category.isin(["shelf 1", "shelf 5"])])
    prefers_aisle = slates.customer.str[1:].astype(int) % 4 == 1
    assert has_second[prefers_aisle].mean() > 0.6
    assert has_second[~prefers_aisle].mean() < 0.3


def compose_from_one_shortlist(catalogue, customer_count):
    """Give every customer the whole catalogue as new products, in its order."""
    merchandise = select_merchandise(catalogue, build_offer_rules(catalogue, []), None)
    recipients = pd.DataFrame({"customer": range(customer_count), "contacted": True})
    entries = pd.DataFrame({"list_index": range(customer_count)})
    entries = entries.merge(pd.DataFrame({"product": catalogue.index}), "cross")
    return compose_slates(entries.assign(kind=1, is_reserve=False, is_lead_only=False), recipients, merchandise, 0)


def test_a_category_gets_at_most_one_and_a_half_times_its_share_of_the_sales():
    categories = ["milk"] * 4 + [f"shelf {index}" for index in range(36)]
    slates = compose_from_one_shortlist(build_item_table([str(index) for index in range(40)], categories), 100)
    assert slates.categories.set_index("category").offers["milk"] == 45  # 1.5 × 4/40 of 300 offers
    assert slates.summary.empty == 0


def test_without_categories_a_slate_avoids_products_that_are_named_alike():
    names = ["blue stripe ceramic drawer knob", "drawer knob crackle glaze ivory", *FILLER_NAMES[::5]]
    assert compose_from_one_shortlist(build_item_table(names), 1).table.offer_2.tolist() == ["p2"]


def test_costs_rank_offers_by_margin_and_rule_out_products_sold_at_a_loss(sales):
    numbers = pd.to_numeric(sales["product"].str[1:], errors="coerce")
    cost_shares = np.select([numbers < 8, numbers < 64], [1.1, 0.98], 0.5)
    space = ChoiceSpace.fit(sales.assign(cost=sales.amount * cost_shares), ChoiceSettings(dimensions=3, cycles=3))
    offers = melt_offers(space.slates(sales.customer, due=0))["product"]
    assert (offers >= "p008").all()
    assert (offers >= "p064").mean() > 0.8


def test_the_users_margin_overrides_that_of_the_costs_and_a_goal_is_never_excluded_whole():
    catalogue = CATALOGUE.assign(margin=[0.1, -0.2, -0.2, np.nan])
    allow_list = pd.DataFrame({"product": catalogue["product"], "margin": [np.nan, 0.3, np.nan, np.nan]})
    rules = build_offer_rules(catalogue, [], allow_list)
    assert select_merchandise(catalogue, rules, None).rules.allowed.tolist() == [True, True, False, True]
    assert select_merchandise(catalogue, rules, None, GoalSettings(products=["p2"])).rules.allowed.all()


@given(st.lists(st.tuples(st.booleans(), KIND_BY_PRODUCT), min_size=1, max_size=14), st.integers(1, 3))
def test_every_constraint_holds_and_a_slot_is_empty_only_if_nothing_fits(customers, due_count):
    is_contacted, shortlists = zip(*customers, strict=True)
    catalogue = build_item_table([letter * 2 for letter in "abcdefghij"], [f"shelf {row % 5}" for row in range(10)])
    merchandise = select_merchandise(catalogue, build_offer_rules(catalogue, []), None)
    recipients = pd.DataFrame({"customer": range(len(customers)), "contacted": is_contacted})
    rows = [(index, *entry) for index, shortlist in enumerate(shortlists) for entry in shortlist.items()]
    entries = pd.DataFrame(rows, columns=["list_index", "product", "kind"], dtype=int)
    entries = entries.assign(is_reserve=False, is_lead_only=False)

    slates = compose_slates(entries, recipients, merchandise, due_count)

    offers = melt_offers(slates.table).merge(recipients).merge(catalogue)
    assert not offers.duplicated(["customer", "category"]).any()
    for contacted, group in recipients.groupby("contacted"):
        offer_counts = offers["product"][offers.contacted == contacted].value_counts()
        quota = max(1, len(group) // 4)
        assert (offer_counts <= quota).all()
        for customer in group.customer:
            slate = offers[offers.customer == customer]
            shortlist = catalogue.iloc[list(shortlists[customer])]
            assert slate["product"].isin(shortlist["product"]).all()
            unused_products = shortlist["product"][~shortlist.category.isin(slate.category)]
            assert len(slate) == 3 or (offer_counts.reindex(unused_products) == quota).all()
    assert slates.products.offers.sum() == slates.categories.offers.sum() == offers.contacted.sum()


@pytest.mark.parametrize(
    ("names", "categories", "prices", "expected"),
    [
        (["Whole milk 1 l", "WHOLE MILK 500ml"], ["dairy", "dairy"], [2, 1], True),
        (["red lantern", "blue lantern"], [None, None], [1, 1], True),
        (["red lantern", "red cushion"], [None, None], [1, 1], False),
        (["milk chocolate", "chocolate milk"], ["sweets", "dairy"], [1, 1], False),
        (["薬用歯磨き 大", "薬用歯磨き 小"], ["oral", "oral"], [1, 1], True),
        (["1001", "1002"], ["dairy", "dairy"], [1, 1.2], True),
        (["1001", "1002"], ["dairy", "dairy"], [1, 3], False),
        (["1001", "1002"], [None, None], [1, 1], False),
    ],
)
def test_near_duplicates_are_detected_by_name_or_else_by_category_and_price(names, categories, prices, expected):
    catalogue = build_item_table(names + FILLER_NAMES, categories + ["kitchen"] * len(FILLER_NAMES))
    index = build_duplicate_index(catalogue, np.log(prices + [1] * len(FILLER_NAMES)))
    purchases = build_buyers_from_entries([(0, 0, 1, 1, 1)], len(catalogue)).log.pairs
    assert has_bought_duplicate(index, purchases, np.array([0]), np.array([1])).tolist() == [expected]


def test_services_are_not_merchandise_but_goods_with_similar_words_are():
    services = [
        "POST",
        "DOTCOM POSTAGE",
        "Bank Charges",
        "Gift-Card £20",
        "GASOLINE-REG",
        "Versandkosten",
        "送料(本州)",
    ]
    goods = ["Post-it notes", "French carriage lantern", "Coffee", "Phone charger", "Manual toothbrush", "1234"]
    assert is_merchandise(build_item_table(services + goods)).tolist() == [False] * 7 + [True] * 6
    assert is_merchandise(build_item_table(["1", "2"], ["FUEL", "Miscellaneous"])).tolist() == [False, True]


def test_never_offer_takes_products_and_categories_and_rejects_a_typo():
    assert build_offer_rules(CATALOGUE, ["medicines", "p3"]).allowed.tolist() == [False, True, True, False]
    with pytest.raises(UserError, match='nearest is "Medicines"'):
        build_offer_rules(CATALOGUE, ["Medicine"])


def test_the_narrowest_margin_and_the_highest_age_apply():
    allow_list = pd.DataFrame(
        [
            {"category": "drinks", "margin": 0.2, "min_age": 18},
            {"product": "p1", "margin": 0.4, "min_age": 0},
            {"product": "p3", "margin": -0.1},
        ]
    )
    rules = build_offer_rules(CATALOGUE, [], allow_list)
    assert rules.allowed.tolist() == [False, True, True, False]
    assert rules.margin[1:3].tolist() == [0.4, 0.2]
    assert rules.min_age[1:3].tolist() == [18, 18]


class AllProductsRecommender:
    def recommend(self, buyers, is_allowed, count):
        products = pd.DataFrame({"product": np.flatnonzero(is_allowed)})
        return pd.DataFrame({"row": range(len(buyers))}).merge(products, "cross")


def test_the_users_minimum_age_excludes_younger_customers_and_those_of_unknown_age():
    buyers = build_buyers_from_entries([(row, 0, 1, 1, 1) for row in range(4)], 3)
    buyers = replace(buyers, ages=np.array([21, 17, np.nan, 18]))
    rules = pd.DataFrame({"allowed": True, "min_age": [0, 18, 21], "default_min_age": 0})
    ranking = recommend_by_rules(AllProductsRecommender(), buyers, rules, 3)
    assert ranking.groupby("row")["product"].agg(list).tolist() == [[0, 1, 2], [0], [0], [0, 1]]


def test_a_goal_of_every_category_fills_the_slates(sales, space):
    slates = space.slates(sales.customer, categories=sales.category.unique())
    assert slates[OFFER_COLUMNS].notna().all(axis=None)
