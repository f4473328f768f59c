"""Variants and checkout add-ons, in names and in a simulated clothes shop."""

import numpy as np
import pandas as pd
import pytest
from choice_lists import build_buyers_from_entries, build_item_table

from tillwise.analysis.offers.add_ons import detect_add_ons
from tillwise.analysis.offers.variants import describe_variants, get_parents
from tillwise.library import ChoiceSettings, ChoiceSpace

SIZES = ("S", "M", "L", "XL")
COLOURS = ("Black", "Navy", "Ocean")
TITLES = [f"{first}{second}" for first in ("Ar", "Bo", "Cu", "De", "El", "Fi") for second in ("la", "mo", "ni", "su")]
ADD_ON = "Parcel guard"
OFFER_COLUMNS = ["offer_1", "offer_2", "offer_3"]


def describe_names(names, **columns):
    catalogue = build_item_table(names, **columns)
    return catalogue.join(describe_variants(catalogue))


@pytest.mark.parametrize(
    ("names", "expected_parents"),
    [
        (["Tee - Black / M", "Tee - Ocean / XL", "Cap - Red", "Cap - Heather Grey", "Cap - Ice"], [0, 0, 2, 2, 2]),
        (["Tee - Slim - Navy - M", "Tee - Slim - Red - L", "Tee - Loose - Red - L"], [0, 0, 2]),
        (["Beans - 250 g", "Beans - 1kg", "Cover - $0.98", "Cover - $1.15"], [0, 0, 2, 2]),
        (["Boot - UK 8", "Boot - UK 9.5", "Boot"], [0, 0, 2]),
        (["Aozora - Shampoo 250 ml", "Aozora - Soap", "Aozora - Red Beans", "Aozora - Black"], [0, 1, 2, 3]),
        (["EGGS - LARGE"] * 4 + ["EGGS - MEDIUM"], [0, 1, 2, 3, 4]),
        (["T-shirt", "T-light", "Tee M", "Tee L"], [0, 1, 2, 3]),
    ],
)
def test_names_are_grouped_only_if_they_end_in_sizes_measures_or_colours(names, expected_parents):
    assert get_parents(describe_names(names)).tolist() == expected_parents


def test_one_title_in_two_categories_is_two_products():
    catalogue = describe_names(["Classic - M", "Classic - L"], categories=["Shirts", "Coats"])
    assert get_parents(catalogue).tolist() == [0, 1]


def test_the_parent_column_overrides_the_names_and_sizes_are_read_from_the_words_that_differ():
    names = ["Men's tee X-Large red", "Men's tee M blue", "Cap - S", "Cap - L", "SHOE-42", "SHOE-43", "101", "102"]
    catalogue = describe_names(names, parent_product=["7", "7", "0", "", "8", "8", "9", "9"])
    assert get_parents(catalogue).tolist() == [0, 0, 2, 3, 4, 4, 6, 6]
    assert catalogue["size"].tolist() == ["xl", "m", "s", "l", "42", "43", "", ""]


@pytest.fixture(scope="module")
def sales():
    """Customer i wears size i mod 4 and prefers colour i mod 3. Arla has no XL, and Bola sells out in L."""
    rng = np.random.default_rng(0)
    lines = []
    for customer in range(400):
        size = SIZES[customer % 4]
        for day in rng.choice(150, 4, replace=False):
            names = []
            for title in rng.choice(TITLES, rng.choice([1, 1, 2]), replace=False):
                colour = COLOURS[customer % 3 if rng.random() < 0.9 else rng.integers(3)]
                if (title, size) != ("Arla", "XL") and ((title, size) != ("Bola", "L") or day < 50):
                    names.append(f"{title} - {colour} / {size}")
            lines += [(customer, day, name, 40.0) for name in names]
            if names and rng.random() < 0.4:
                lines.append((customer, day, f"{ADD_ON} - ${len(names)}.98", len(names) + 0.98))
    sales = pd.DataFrame(lines, columns=["customer", "date", "product", "amount"])
    return sales.assign(date=pd.Timestamp("2024-01-01") + pd.to_timedelta(sales.date, "D"))


@pytest.fixture(scope="module", params=["ranker", "space"])
def space(request, sales):
    return ChoiceSpace.fit(sales, ChoiceSettings(dimensions=3, cycles=3, min_buyers=1, recommender=request.param))


def parse_names(table):
    return table.join(table["product"].str.extract(r"(?P<title>.+) - (?:(?P<colour>\w+) / (?P<size>\w+))?"))


def melt_offers(slates):
    return parse_names(slates.melt("customer", OFFER_COLUMNS, value_name="product"))


def test_a_new_product_is_an_unbought_title_in_the_customers_size_and_colour(sales, space):
    offers = parse_names(space.recommend(count=3))
    assert len(offers) > 0.95 * 3 * 400
    assert not offers.duplicated(["customer", "title"]).any()
    assert offers.merge(parse_names(sales), on=["customer", "title"]).empty
    assert (offers["size"] == np.array(SIZES)[offers.customer % 4]).all()
    assert (offers.colour == np.array(COLOURS)[offers.customer % 3]).mean() > 0.8


def test_a_repeat_is_a_variant_that_the_customer_bought(sales, space):
    offers = space.buy_again()
    assert len(offers) > 1000
    assert len(offers.merge(sales[["customer", "product"]].drop_duplicates())) == len(offers)


def test_slates_have_three_titles_and_no_add_on_or_sold_out_size(sales, space):
    offers = melt_offers(space.slates(sales.customer))
    assert offers.groupby("customer").title.nunique().mean() > 2.95
    assert offers.title.value_counts().max() <= 400 / 4
    assert ADD_ON not in set(offers.title)
    assert set(offers["size"][offers.title == "Bola"]) <= {"S", "M", "XL"}
    offers = offers.dropna()
    assert (offers["size"] == np.array(SIZES)[offers.customer % 4]).all()


def test_a_goal_of_one_colour_also_leads_for_buyers_of_the_other_colours(sales, space):
    slates = space.slates(sales.customer, products=[f"Cuni - Navy / {size}" for size in SIZES]).set_index("customer")
    purchases = parse_names(sales).query("title == 'Cuni'")
    other_buyers = np.setdiff1d(purchases.customer, purchases.customer[purchases.colour == "Navy"])
    assert len(other_buyers) > 20
    assert slates.offer_1[other_buyers].tolist() == [
        f"Cuni - Navy / {SIZES[customer % 4]}" for customer in other_buyers
    ]
    assert set(slates.offer_1_kind[other_buyers]) == {"similar"}


def test_the_last_campaigns_products_do_not_return_in_another_colour(sales, space):
    first_offers = melt_offers(space.slates(sales.customer)).dropna()
    other_colours = first_offers.title + " - Black / M"
    last_offers = first_offers.assign(product=other_colours)
    second_offers = melt_offers(space.slates(sales.customer, last_offers=last_offers))
    assert second_offers.merge(first_offers, on=["customer", "title"]).empty


@pytest.mark.parametrize(
    ("sole_count", "pair_count", "price", "expected"),
    [(0, 60, 2, True), (1, 60, 2, True), (20, 60, 2, False), (0, 60, 30, False), (0, 3, 2, False), (0, 300, 2, True)],
)
def test_an_add_on_is_cheap_and_common_beside_one_product_but_not_alone(sole_count, pair_count, price, expected):
    entries = [(visit, 1 + visit % 5, 1, 1, 40) for visit in range(300)]
    entries += [(visit, 0, 1, 1, price) for visit in [*range(pair_count), *range(300, 300 + sole_count)]]
    assert detect_add_ons(build_buyers_from_entries(entries, 6).log).tolist() == [expected] + [False] * 5
