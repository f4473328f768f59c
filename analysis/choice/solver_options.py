"""Fits the option model, by a softmax over the options' distances in each category.

For prediction, a ridge penalty regularises the points. To reproduce the list, the softmax is annealed to an argmax.
"""

from dataclasses import replace

import numpy as np

from tillwise.analysis.choice.descent import Adam, Checkpoints, OptionModelLoss, anneal_value, run_to_completion
from tillwise.analysis.choice.initialization import average_points, initialize_spectral
from tillwise.analysis.choice.sales_list import SalesList
from tillwise.analysis.choice.space import Space

LEARNING_RATE_SCHEDULE = (0.1, 0.01)
CYCLE_RANGE = (60, 200)
ANNEALED_LEARNING_RATE_SCHEDULE = (0.1, 0.002)
ANNEALED_CYCLE_RANGE = (60, 1000)
ANNEALED_STEEPNESS_SCHEDULE = (1.0, 300.0)
ANNEALED_SATURATION = 0.05
COST_BUDGET = 1e8  # in sampled alternatives; it determines the sample size and the cycle count, within their ranges
SAMPLE_SIZE_RANGE = (4, 32)
BUYER_RIDGE = 1.0
OPTION_RIDGE = 0.1
INITIAL_JITTER = 0.01
EMBEDDING_CYCLE_COUNT = 30
EMBEDDING_SAMPLE_SIZE = 8


def fit_option_model(
    sales: SalesList,
    dimensions: int,
    is_manhattan: bool,
    is_annealed: bool,
    cycle_count: int | None,
    cycle_share: float,
    rng: np.random.Generator,
) -> Checkpoints:
    """Start the solver.

    Args:
        sales: At most one choice for each buyer and category.
        dimensions: The number of coordinates.
        is_manhattan: False for the Euclidean distance.
        is_annealed: True to reproduce the list, and False to predict.
        cycle_count: The number of gradient steps, or None to derive it from the list's size.
        cycle_share: Scales the derived count.
        rng: Draws the initialization and the samples of alternatives.
    """
    buyers = initialize_spectral(sales, dimensions, rng)[0] / np.sqrt(dimensions)
    products = average_points(sales.matrix.T, buyers)
    buyers = buyers + rng.normal(0, INITIAL_JITTER, buyers.shape)
    products = products + rng.normal(0, INITIAL_JITTER, products.shape)
    min_cycles, max_cycles = ANNEALED_CYCLE_RANGE if is_annealed else CYCLE_RANGE
    sample_size = int(np.clip(COST_BUDGET / max_cycles / len(sales), *SAMPLE_SIZE_RANGE))
    if cycle_count is None:
        alternative_counts = np.diff(sales.category_bounds).ravel() - 1
        cycle_cost = np.minimum(alternative_counts, sample_size) @ sales.popularity
        cycle_count = int(cycle_share * np.clip(COST_BUDGET / cycle_cost, min_cycles, max_cycles))
    loss = OptionModelLoss(sales, sample_size, is_manhattan, rng, freeze_products=False)
    return _minimize_loss(loss, Space(buyers, products, is_manhattan), is_annealed, cycle_count)


def embed_option_buyers(space: Space, sales: SalesList, is_annealed: bool, rng: np.random.Generator) -> np.ndarray:
    """Return points for the buyers of `sales`, shape (buyer_count, k). See `fitting.embed_buyers`."""
    centre = np.zeros(space.dimensions)
    scale = 1.0
    if is_annealed:
        centre = space.buyers.mean(axis=0)
        scale = np.sqrt(space.buyers.var(axis=0).sum()) or 1.0
    buyers = np.zeros((sales.shape[0], space.dimensions))
    initial_space = Space(buyers, (space.products - centre) / scale, space.is_manhattan)
    loss = OptionModelLoss(sales, EMBEDDING_SAMPLE_SIZE, space.is_manhattan, rng, freeze_products=True)
    embedded = run_to_completion(_minimize_loss(loss, initial_space, is_annealed, EMBEDDING_CYCLE_COUNT))
    return embedded.buyers * scale + centre


def _minimize_loss(loss: OptionModelLoss, initial_space: Space, is_annealed: bool, cycle_count: int) -> Checkpoints:
    buyers = initial_space.buyers.astype(np.float32, order="C")
    products = initial_space.products.astype(np.float32, order="C")
    buyer_optimizer = Adam(buyers)
    product_optimizer = Adam(products)
    rate_schedule = ANNEALED_LEARNING_RATE_SCHEDULE if is_annealed else LEARNING_RATE_SCHEDULE
    saturation = ANNEALED_SATURATION if is_annealed else 0.0

    def get_space() -> Space:
        return replace(initial_space, buyers=buyers.astype(float), products=products.astype(float))

    yield 0, get_space
    for cycle in range(cycle_count):
        progress = cycle / cycle_count
        steepness = 1.0
        ridge_scale = 1.0
        if is_annealed:
            steepness = anneal_value(*ANNEALED_STEEPNESS_SCHEDULE, progress)
            ridge_scale = (1 - progress) / steepness**2
        buyer_gradients, product_gradients = loss.compute_gradients(buyers, products, steepness, saturation)
        learning_rate = anneal_value(*rate_schedule, progress / 2 if loss.freeze_products else progress)
        buyer_optimizer.step(buyer_gradients + np.float32(2 * ridge_scale * BUYER_RIDGE) * buyers, learning_rate)
        if not loss.freeze_products:
            product_gradients += np.float32(2 * ridge_scale * OPTION_RIDGE) * products
            product_optimizer.step(product_gradients, learning_rate)
        yield cycle + 1, get_space
