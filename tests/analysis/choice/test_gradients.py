"""Compares the compiled gradients with finite differences of the losses, written in NumPy."""

import numpy as np
import pytest
from choice_lists import build_sales_list, compute_distances
from scipy.optimize import approx_fprime
from scipy.special import logsumexp

from tillwise.analysis.choice.descent import OptionModelLoss, ProductModelLoss

BUYER_COUNT = 37  # more than one group of buyers
PRODUCT_COUNT = 12


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def approximate_gradient(compute_loss, points):
    gradient = approx_fprime(points.ravel().astype(float), lambda flat: compute_loss(flat.reshape(points.shape)), 1e-6)
    return gradient.reshape(points.shape)


def compute_reduced_distances(buyers, products, is_manhattan):
    return compute_distances(buyers, products, is_manhattan) ** (1 if is_manhattan else 2)


def build_product_loss(is_bought, sample_size, is_manhattan, rng):
    sales = build_sales_list(is_bought)
    return ProductModelLoss(sales, is_bought.sum(axis=0), sample_size, is_manhattan, rng, freeze_products=False)


@pytest.mark.parametrize("is_manhattan", [False, True])
def test_the_product_models_gradient_is_that_of_the_logistic_loss(rng, is_manhattan):
    is_bought = rng.random((BUYER_COUNT, PRODUCT_COUNT)) < 0.3
    buyers = rng.normal(0, 0.4, (BUYER_COUNT, 3)).astype(np.float32)
    products = rng.normal(0, 0.4, (PRODUCT_COUNT, 3)).astype(np.float32)

    def compute_loss(buyers, products):
        reduced_distances = compute_reduced_distances(buyers[:, :-1], products[:, :-1], is_manhattan)
        logits = buyers[:, -1:] + products[:, -1] - reduced_distances
        return np.where(is_bought, 2 * np.logaddexp(0, -logits), np.logaddexp(0, logits)).sum()

    loss = build_product_loss(is_bought, PRODUCT_COUNT, is_manhattan, rng)
    steepness = np.ones(BUYER_COUNT, np.float32)
    buyer_gradients, product_gradients = loss.compute_gradients(
        buyers, products, steepness, sale_weight=2, saturation=0
    )
    expected_buyers = approximate_gradient(lambda points: compute_loss(points, products), buyers)
    expected_products = approximate_gradient(lambda points: compute_loss(buyers, points), products)
    assert buyer_gradients[:, :-1] == pytest.approx(expected_buyers, abs=0.03)
    assert product_gradients == pytest.approx(expected_products, abs=0.05)


def test_negative_sampling_gives_an_unbiased_gradient(rng):
    is_bought = rng.random((BUYER_COUNT, 300)) < np.linspace(0.01, 0.5, 300)
    buyers = rng.normal(0, 0.4, (BUYER_COUNT, 3)).astype(np.float32)
    products = rng.normal(0, 0.4, (300, 3)).astype(np.float32)
    exact_loss = build_product_loss(is_bought, 300, False, rng)
    sampled_loss = build_product_loss(is_bought, 64, False, rng)
    arguments = (buyers, products, np.ones(BUYER_COUNT, np.float32), 1, 0)
    mean_gradient = np.mean([sampled_loss.compute_gradients(*arguments)[0] for _ in range(1000)], axis=0)
    expected = exact_loss.compute_gradients(*arguments)[0]
    assert np.linalg.norm(mean_gradient - expected) < 0.02 * np.linalg.norm(expected)


@pytest.mark.parametrize("is_manhattan", [False, True])
def test_the_option_models_gradient_is_that_of_the_softmax(rng, is_manhattan):
    is_chosen = np.eye(4, dtype=bool)[rng.integers(0, 4, (BUYER_COUNT, 3))].reshape(BUYER_COUNT, PRODUCT_COUNT)
    buyers = rng.normal(0, 0.7, (BUYER_COUNT, 2)).astype(np.float32)
    products = rng.normal(0, 0.7, (PRODUCT_COUNT, 2)).astype(np.float32)

    def compute_loss(buyers, products):
        reduced_distances = compute_reduced_distances(buyers, products, is_manhattan)
        log_normalizers = logsumexp(-reduced_distances.reshape(BUYER_COUNT, 3, 4), axis=2)
        return reduced_distances[is_chosen].sum() + log_normalizers.sum()

    sales = build_sales_list(is_chosen, np.repeat([0, 1, 2], 4))
    loss = OptionModelLoss(sales, 8, is_manhattan, rng, freeze_products=False)
    buyer_gradients, product_gradients = loss.compute_gradients(buyers, products, steepness=1.0, saturation=0.0)
    expected_buyers = approximate_gradient(lambda points: compute_loss(points, products), buyers)
    expected_products = approximate_gradient(lambda points: compute_loss(buyers, points), products)
    assert buyer_gradients == pytest.approx(expected_buyers, abs=1e-3)
    assert product_gradients == pytest.approx(expected_products, abs=1e-3)
