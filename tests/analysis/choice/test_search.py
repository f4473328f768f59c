"""Compares the spatial index and the error counts with dense distance matrices."""

import numpy as np
import pytest
from choice_lists import build_sales_list, compute_distances, count_confusion_cells, get_confusion_cells
from hypothesis import given
from hypothesis import strategies as st

from tillwise.analysis.choice.error_counts import count_errors, fit_radii
from tillwise.analysis.choice.holdout_scoring import rank_test_sales
from tillwise.analysis.choice.search import ProductIndex
from tillwise.analysis.choice.space import Space


@st.composite
def generate_cases(draw):
    """Return a random space, its distance matrix, and purchases that favour near products."""
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    buyer_count = draw(st.integers(1, 20))
    product_count = draw(st.integers(2, 400))
    dimensions = draw(st.integers(1, 7))
    space = Space(rng.random((buyer_count, dimensions)), rng.random((product_count, dimensions)), draw(st.booleans()))
    distance_matrix = compute_distances(space.buyers, space.products, space.is_manhattan)
    is_bought = distance_matrix * rng.uniform(0.5, 2, distance_matrix.shape) < np.quantile(distance_matrix, 0.2)
    is_bought[:, 0] = True
    return space, distance_matrix, is_bought


@given(generate_cases(), st.integers(1, 500))
def test_the_nearest_unbought_products_match_a_full_sort(case, count):
    space, distance_matrix, is_bought = case
    index = ProductIndex(space.products, space.is_manhattan)
    rows, products, nearest_distances = index.find_nearest(space.buyers, count, build_sales_list(is_bought))
    for buyer, buyer_distances in enumerate(distance_matrix):
        expected = [product for product in np.argsort(buyer_distances) if not is_bought[buyer, product]][:count]
        assert products[rows == buyer].tolist() == expected
    assert nearest_distances == pytest.approx(distance_matrix[rows, products])


@given(generate_cases(), st.sampled_from(["fitted", "proportional"]))
def test_the_confusion_matrix_covers_every_pair(case, rule):
    space, distance_matrix, is_bought = case
    sales = build_sales_list(is_bought)
    space = fit_radii(space, sales, rule)
    expected = count_confusion_cells(is_bought, distance_matrix <= space.radii[:, None])
    assert get_confusion_cells(count_errors(space, sales)) == expected


@given(generate_cases())
def test_no_radius_makes_fewer_errors_than_the_fitted_one(case):
    space, distance_matrix, is_bought = case
    radii = fit_radii(space, build_sales_list(is_bought), "fitted").radii
    for buyer_distances, purchases, radius in zip(distance_matrix, is_bought, radii, strict=True):
        expected = min(((buyer_distances <= candidate) != purchases).sum() for candidate in [-1, *buyer_distances])
        assert ((buyer_distances <= radius) != purchases).sum() == expected


@given(generate_cases())
def test_proportional_radii_come_within_a_percent_of_the_best_factor(case):
    space, distance_matrix, is_bought = case
    sales = build_sales_list(is_bought)
    required_factors = distance_matrix / is_bought.sum(axis=1, keepdims=True)
    error_changes = np.where(is_bought.ravel()[np.argsort(required_factors.ravel())], -1, 1)
    min_errors = is_bought.sum() + min(0, np.cumsum(error_changes).min())
    space = fit_radii(space, sales, "proportional")
    assert space.radii == pytest.approx(space.radius_per_product * is_bought.sum(axis=1))
    assert count_errors(space, sales).errors <= min_errors + 1 + 0.01 * is_bought.sum()


@given(generate_cases())
def test_a_held_out_purchase_is_ranked_among_the_unbought_products(case):
    space, distance_matrix, is_bought = case
    is_test = is_bought & (np.arange(is_bought.shape[1]) % 3 == 0)
    expected = [
        1 + (distance_matrix[buyer, ~is_bought[buyer]] <= distance_matrix[buyer, product]).sum()
        for buyer, product in np.argwhere(is_test)
    ]
    assert rank_test_sales(space, build_sales_list(is_bought), build_sales_list(is_test)).tolist() == expected


def test_a_wrong_option_is_one_error_of_each_kind():
    """Options are at 0 and 1, and at 0, 0.4 and 1. The second buyer skips a category and chooses a distant option."""
    space = Space(np.array([[0.1], [0.9]]), np.array([[0.0], [1.0], [0.0], [0.4], [1.0]]), is_manhattan=False)
    counts = count_errors(space, build_sales_list([[1, 0, 1, 0, 0], [0, 0, 0, 1, 0]], np.array([0, 0, 1, 1, 1])))
    assert get_confusion_cells(counts) == (2, 1, 1, 6)
    assert counts.naive_errors == 3
    assert counts.error == pytest.approx(2 / 3)
    assert counts.relative_error == 1


@pytest.mark.parametrize("is_manhattan", [False, True])
def test_the_popularity_axis_preserves_the_order_of_the_log_odds(is_manhattan):
    rng = np.random.default_rng(0)
    buyers = rng.normal(size=(5, 3))
    products = rng.normal(size=(50, 3))
    bias = rng.normal(size=50)
    space = Space.from_biased_embeddings(buyers, products, bias, is_manhattan)
    logits = bias - compute_distances(buyers, products, is_manhattan) ** (1 if is_manhattan else 2)
    assert (compute_distances(space.buyers, space.products, is_manhattan).argsort() == (-logits).argsort()).all()
