import subprocess
import sys
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from choice_lists import build_lines, compute_distances, get_points, simulate_aisle_sales
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import ortho_group

from tillwise.library import ChoiceSettings, ChoiceSpace, recovery
from tillwise.runtime.errors import UnsupportedError, UserError
from tillwise.schemas.choice_tables import BuyerPoint, Cluster, Cycle, Neighbour, ProductPoint, Recommendation

SETTINGS = ChoiceSettings(dimensions=5, clusters=4, min_products=10, recommender="space")


@pytest.fixture(scope="module")
def sales():
    return simulate_aisle_sales()


@pytest.fixture(scope="module")
def space(sales):
    return ChoiceSpace.fit(sales, SETTINGS)


def test_recommendations_are_the_nearest_products_not_bought(sales, space):
    distance_table = pd.DataFrame(
        compute_distances(get_points(space.buyers), get_points(space.products), False),
        space.buyers.buyer,
        space.products["product"],
    )
    offers = space.recommend().groupby("customer")["product"].agg(list)
    assert space.buyers.light.any()
    for customer, purchases in sales.groupby("customer")["product"]:
        assert offers[customer] == distance_table.loc[customer].drop(purchases).nsmallest(10).index.tolist()


def test_customers_are_offered_their_preferred_aisle(space):
    offers = space.recommend(count=3)
    assert (offers.customer.str[1:].astype(int) % 4 == offers["product"].str[1:].astype(int) % 4).mean() > 0.95
    assert space.held_out.space.hits > 2 * space.held_out.popular.hits


def test_excluded_products_are_replaced_by_others(space):
    excluded = space.recommend(count=3)["product"][:3].tolist()
    offers = space.recommend(count=5, exclude=excluded)
    assert (offers.groupby("customer").size() == 5).all()
    assert not offers["product"].isin(excluded).any()


def test_a_new_customers_offers_are_independent_of_the_other_customers(space):
    new_sales = build_lines({"ann": ["p001", "p005", "p009", "p013"], "bob": ["unknown"], "cy": ["p002"]})
    together = space.recommend(new_sales, count=3)
    alone = space.recommend(new_sales[new_sales.customer == "ann"], count=3)
    assert together[:3].equals(alone)
    assert (alone["product"].str[1:].astype(int) % 4 == 1).all()
    assert together.customer.value_counts().to_dict() == {"ann": 3, "bob": 3, "cy": 3}


def test_clusters_neighbours_and_map_follow_the_aisles(space):
    aisle = space.products.set_index("product").category
    assert sorted(space.clusters.leading_category) == [f"aisle {number}" for number in range(4)]
    assert space.agreement.clusters > 0.95 > 0.1 > space.agreement.shuffled
    assert (aisle[space.neighbours["product"]].to_numpy() == aisle[space.neighbours.neighbour].to_numpy()).mean() > 0.95
    assert (space.neighbours["product"] != space.neighbours.neighbour).all()
    layout = space.products[["map_x", "map_y"]].to_numpy()
    nearest_on_map = compute_distances(layout, layout, False).argsort()[:, 1]
    assert (aisle.to_numpy()[nearest_on_map] == aisle.to_numpy()).mean() > 0.95


def test_the_order_of_the_lines_changes_nothing(sales, space):
    assert ChoiceSpace.fit(sales.sample(frac=1, random_state=0), SETTINGS).buyers.equals(space.buyers)


def test_ids_keep_their_type(sales):
    numbered = sales.assign(customer=sales.customer.str[1:].astype(int), product=sales["product"].str[1:].astype(int))
    offers = ChoiceSpace.fit(numbered.astype({"category": "category"}), SETTINGS).recommend()
    assert set(offers.customer) == set(numbered.customer)
    assert set(offers["product"]) <= set(numbered["product"])


@pytest.mark.parametrize("blank_id", ["", "  ", None])
def test_lines_with_a_blank_customer_or_product_id_are_ignored(sales, space, blank_id):
    padded = pd.concat([sales, sales[:50].assign(customer=blank_id), sales[:50].assign(product=blank_id)])
    padded_space = ChoiceSpace.fit(padded, SETTINGS)
    pd.testing.assert_frame_equal(padded_space.buyers, space.buyers, check_dtype=False)
    pd.testing.assert_frame_equal(padded_space.recommend(), space.recommend(), check_dtype=False)


@pytest.mark.parametrize("blank_id", ["", "  ", None])
def test_baskets_are_the_buyers_if_every_customer_id_is_blank(sales, blank_id):
    baskets = pd.DataFrame({"customer": blank_id, "basket": sales.customer, "product": sales["product"]})
    padded = pd.concat([baskets, baskets[:50].assign(basket=blank_id)])
    basket_space = ChoiceSpace.fit(padded, SETTINGS)
    assert set(basket_space.buyers.buyer) == set(sales.customer)
    assert set(basket_space.recommend().customer) == set(sales.customer)


def test_notes_are_sentences():
    space = ChoiceSpace.fit(build_lines({"ann": "abc", "bob": "abc"}))
    assert space.notes[0] == "Too few buyers have 40 products, so the minimum was lowered to 3."
    assert "lowered to 2" in space.notes[1]
    assert "too short to hold purchases out" in space.notes[2]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda sales: sales.drop(columns="product"), "product"),
        (lambda sales: sales.drop(columns="customer"), "baskets"),
        (lambda sales: sales.astype({"date": "str"}), "to_datetime"),
        (lambda sales: sales.assign(amount="1,20"), "to_numeric"),
        (lambda sales: sales[:0], "two products"),
    ],
)
def test_an_invalid_frame_raises_an_error_that_names_the_cause(sales, change, message):
    with pytest.raises(UserError, match=message):
        ChoiceSpace.fit(change(sales))


@pytest.mark.filterwarnings("error")
@settings(max_examples=50)
@given(
    st.dictionaries(
        st.sampled_from("ABCDEFGH"), st.sets(st.sampled_from("abcdef"), min_size=1).map(sorted), min_size=2
    ),
    st.sampled_from([{}, {"model": "option"}, {"model": "option", "nothing_option": True}]),
    st.sampled_from([{}, {"objective": "fit"}, {"solver": "network", "runs": 2}]),
    st.sampled_from(["euclidean", "manhattan"]),
    st.sampled_from(["fitted", "proportional"]),
    st.sampled_from(["auto", 1, 3, 12]),
)
def test_any_tiny_list_gives_valid_tables_or_is_unsupported(baskets, model, solver, distance, radius, dimensions):
    sales = build_lines(baskets).assign(category=lambda lines: (lines["product"] < "d").astype("str"))
    choice_settings = ChoiceSettings(
        **model, **solver, distance=distance, radius=radius, dimensions=dimensions, cycles=5
    )
    with suppress(UnsupportedError):
        space = ChoiceSpace.fit(sales, choice_settings)
        offers = Recommendation.validate(space.recommend())
        assert offers.merge(sales).empty
        assert np.isfinite(get_points(BuyerPoint.validate(space.buyers))).all()
        assert np.isfinite(get_points(ProductPoint.validate(space.products))).all()
        for schema, table in ((Cluster, space.clusters), (Neighbour, space.neighbours), (Cycle, space.cycles)):
            schema.validate(table)
        assert space.shuffled.naive_errors == space.counts.naive_errors


def test_a_rotated_translated_and_scaled_copy_is_a_perfect_recovery():
    true = pd.DataFrame(np.random.default_rng(0).random((50, 2)), columns=["x1", "x2"])
    transformed = 7 * np.pad(true, ((0, 0), (0, 1))) @ ortho_group.rvs(3, random_state=0) + 3
    result = recovery(true, pd.DataFrame(transformed, columns=["x1", "x2", "x3"])[::-1])
    assert result.explained == pytest.approx(1)
    assert result.aligned.loc[true.index].to_numpy() == pytest.approx(true.to_numpy())
    assert recovery(true, true.sample(frac=1, random_state=0).reset_index(drop=True)).explained < 0.2


@pytest.mark.slow
def test_the_package_and_its_tasks_import_no_solver():
    code = "import sys, tillwise.analysis.choice, tillwise.flows.choice; print(*sys.modules)"
    module_names = subprocess.run(
        [sys.executable, "-P", "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert not {"numba", "sklearn", "ortools"} & set(module_names)
