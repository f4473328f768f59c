"""Fits the paper's product model, in which a buyer buys exactly the products within their radius.

The loss is logistic in (radius − distance) ÷ (margin × radius), with radius and distance squared if Euclidean. As the
margin narrows and large errors saturate, it approaches the paper's error count. Lengths are in median radii.
"""

from dataclasses import replace

import numpy as np

from tillwise.analysis.choice.descent import Adam, Checkpoints, ProductModelLoss, anneal_value, run_to_completion
from tillwise.analysis.choice.initialization import average_points, initialize_isomap
from tillwise.analysis.choice.sales_list import Marginals, SalesList
from tillwise.analysis.choice.search import ProductIndex
from tillwise.analysis.choice.space import Space

MARGIN_SCHEDULE = (0.25, 0.003)
LEARNING_RATE_SCHEDULE = (0.1, 0.002)
SATURATION_SCHEDULE = (0.05, 0.5)  # low while the space unfolds; then high, so that outliers stop distorting it
INITIAL_SALE_WEIGHT = 4  # decays to 1; it keeps the early fit away from predicting no purchases
RADIUS_RATE_FACTOR = 0.3
RADIUS_PRIOR_STRENGTH = 0.1
MIN_NEGATIVES_PER_CYCLE = 4_000_000
NEGATIVES_PER_SALE = 20
COST_BUDGET = 3e9  # in sampled pairs; it determines the cycle count, within CYCLE_RANGE
CYCLE_RANGE = (150, 1000)
INITIAL_JITTER = 0.01
MEDIAN_SAMPLE_SIZE = 500  # buyers
MIN_RELATIVE_RADIUS = 0.01  # of the products' largest standard deviation
EMBEDDING_CYCLE_COUNT = 40
EMBEDDING_SAMPLE_SIZE = 256


def fit_radius_model(
    sales: SalesList,
    dimensions: int,
    is_manhattan: bool,
    is_proportional: bool,
    cycle_count: int | None,
    cycle_share: float,
    rng: np.random.Generator,
) -> Checkpoints:
    """Start the solver.

    Args:
        sales: Every buyer has at least one sale.
        dimensions: The number of coordinates.
        is_manhattan: False for the Euclidean distance.
        is_proportional: True to fix each radius in proportion to the buyer's product count, and False to learn it.
        cycle_count: The number of gradient steps, or None to derive it from the list's size.
        cycle_share: Scales the derived count.
        rng: Draws the initialization and the negative samples.
    """
    buyers, products = initialize_isomap(sales, dimensions, rng)
    scale = _estimate_median_radius(Space(buyers, products, is_manhattan), sales.sizes, rng)
    buyers = buyers / scale + rng.normal(0, INITIAL_JITTER, buyers.shape)
    products = products / scale + rng.normal(0, INITIAL_JITTER, products.shape)
    sample_size = int(max(MIN_NEGATIVES_PER_CYCLE, NEGATIVES_PER_SALE * len(sales)) / sales.shape[0]) + 1
    loss = ProductModelLoss(sales, sales.popularity, sample_size, is_manhattan, rng, freeze_products=False)
    if cycle_count is None:
        cycle_count = int(cycle_share * np.clip(COST_BUDGET / loss.cycle_cost, *CYCLE_RANGE))
    log_sizes = np.log(sales.sizes / np.median(sales.sizes))
    log_radii = log_sizes if is_proportional else log_sizes / dimensions
    initial_space = Space(buyers, products, is_manhattan)
    return _minimize_loss(loss, initial_space, log_radii, cycle_count, freeze_radii=is_proportional)


def embed_radius_buyers(space: Space, marginals: Marginals, sales: SalesList, rng: np.random.Generator) -> np.ndarray:
    """Return points for the buyers of `sales`, shape (buyer_count, k). Their radii are free during the optimization."""
    scale = _estimate_median_radius(space, marginals.sizes, rng)
    buyers = average_points(sales.matrix, space.products)
    initial_space = Space(buyers / scale, space.products / scale, space.is_manhattan)
    loss = ProductModelLoss(
        sales, marginals.popularity, EMBEDDING_SAMPLE_SIZE, space.is_manhattan, rng, freeze_products=True
    )
    log_radii = np.log(sales.sizes / np.median(marginals.sizes)) / space.dimensions
    checkpoints = _minimize_loss(loss, initial_space, log_radii, EMBEDDING_CYCLE_COUNT, freeze_radii=False)
    return run_to_completion(checkpoints).buyers * scale


def _estimate_median_radius(space: Space, buyer_sizes: np.ndarray, rng: np.random.Generator) -> float:
    """Return the median radius that contains as many products as its buyer bought. It is positive."""
    rows = rng.permutation(len(buyer_sizes))[:MEDIAN_SAMPLE_SIZE]
    index = ProductIndex(space.products, space.is_manhattan)
    radii = index.find_kth_distances(space.buyers[rows], buyer_sizes[rows] + 1)
    min_radius = MIN_RELATIVE_RADIUS * space.products.std(axis=0).max()
    return float(max(np.median(radii), min_radius)) or 1.0


def _append_zero_column(points: np.ndarray) -> np.ndarray:
    return np.pad(points, ((0, 0), (0, 1))).astype(np.float32, order="C")


def _minimize_loss(
    loss: ProductModelLoss, initial_space: Space, prior_log_radii: np.ndarray, cycle_count: int, *, freeze_radii: bool
) -> Checkpoints:
    buyers = _append_zero_column(initial_space.buyers)  # the intercept is the reduced radius
    products = _append_zero_column(initial_space.products)  # the bias stays 0
    log_radii = prior_log_radii.astype(np.float32)
    buyer_optimizer = Adam(buyers)
    product_optimizer = Adam(products)
    radius_optimizer = Adam(log_radii)

    def get_space() -> Space:
        return replace(initial_space, buyers=buyers[:, :-1].astype(float), products=products[:, :-1].astype(float))

    yield 0, get_space
    for cycle in range(cycle_count):
        progress = cycle / cycle_count
        learning_rate = anneal_value(*LEARNING_RATE_SCHEDULE, progress)
        loss_progress = progress / 2 if loss.freeze_products else progress
        margin = anneal_value(*MARGIN_SCHEDULE, loss_progress)
        saturation = anneal_value(*SATURATION_SCHEDULE, loss_progress)
        reduced_radii = np.exp(log_radii if loss.is_manhattan else 2 * log_radii)
        buyers[:, -1] = reduced_radii
        steepness = np.float32(1 / margin) / reduced_radii
        sale_weight = INITIAL_SALE_WEIGHT ** (1 - progress)
        buyer_gradients, product_gradients = loss.compute_gradients(
            buyers, products, steepness, sale_weight, saturation
        )
        buyer_optimizer.step(buyer_gradients[:, :-1], learning_rate)
        if not loss.freeze_products:
            product_gradients[:, -1] = 0
            product_optimizer.step(product_gradients, learning_rate)
        if not freeze_radii:
            radius_gradients = buyer_gradients[:, -2] * reduced_radii - buyer_gradients[:, -1]
            radius_optimizer.step(radius_gradients, RADIUS_RATE_FACTOR * learning_rate)
            # A radius that shrinks early never recovers, so a decaying prior holds it.
            log_radii -= np.float32(RADIUS_PRIOR_STRENGTH * (1 - progress) ** 2) * (log_radii - prior_log_radii)
            if not loss.freeze_products:
                log_radii -= np.median(log_radii)
        yield cycle + 1, get_space
