"""Fits the product model for prediction, by a regularised logistic loss on distance.

The log odds of a sale are the buyer's intercept + the product's bias − the reduced distance between their embeddings.
The bias then becomes the last coordinate, so that a buyer's likeliest products are simply the nearest.
"""

import numpy as np

from tillwise.analysis.choice.descent import Adam, Checkpoints, ProductModelLoss, anneal_value, run_to_completion
from tillwise.analysis.choice.initialization import average_points, initialize_spectral
from tillwise.analysis.choice.sales_list import Marginals, SalesList
from tillwise.analysis.choice.space import Space

LEARNING_RATE_SCHEDULE = (0.2, 0.04)
MOMENTUM = 0.7
COST_BUDGET = 5e8  # in sampled pairs; it determines the cycle count, within CYCLE_RANGE
CYCLE_RANGE = (16, 110)
NEGATIVES_PER_SALE = 6
SAMPLE_SIZE_MULTIPLE = 64
RIDGE_FACTOR = 0.45  # times the largest singular value of a random list of the same density
INITIAL_SCALE = 0.05
INITIAL_SHRINKAGE_SALES = 10
EMBEDDING_CYCLE_COUNT = 10
EMBEDDING_SAMPLE_SIZE = 128
EMBEDDING_RATE_DIVISOR = 5


def fit_logistic(
    sales: SalesList,
    dimensions: int,
    is_manhattan: bool,
    cycle_count: int | None,
    cycle_share: float,
    rng: np.random.Generator,
) -> Checkpoints:
    """Start the solver.

    Args:
        sales: Every buyer and product has at least one sale.
        dimensions: The number of coordinates, including the popularity axis.
        is_manhattan: False for the Euclidean distance.
        cycle_count: The number of gradient steps, or None to derive it from the list's size.
        cycle_share: Scales the cost budget from which the count is derived.
        rng: Draws the initialization and the negative samples.
    """
    buyer_embeddings, product_embeddings = initialize_spectral(sales, dimensions - 1, rng)
    buyers = _stack_parameters(_shrink_embeddings(buyer_embeddings, sales.sizes), np.log(sales.sizes))
    bias = np.log(sales.popularity / len(sales))
    products = _stack_parameters(_shrink_embeddings(product_embeddings, sales.popularity), bias)
    sample_size = SAMPLE_SIZE_MULTIPLE * int(np.ceil(NEGATIVES_PER_SALE * sales.sizes.mean() / SAMPLE_SIZE_MULTIPLE))
    loss = ProductModelLoss(sales, sales.popularity, sample_size, is_manhattan, rng, freeze_products=False)
    if cycle_count is None:
        cycle_count = int(np.clip(cycle_share * COST_BUDGET / loss.cycle_cost, *CYCLE_RANGE))
    return _minimize_loss(loss, buyers, products, compute_ridge_penalty(sales), cycle_count)


def embed_logistic_buyers(space: Space, marginals: Marginals, sales: SalesList, rng: np.random.Generator) -> np.ndarray:
    """Return points for the buyers of `sales`, shape (buyer_count, k). See `fitting.embed_buyers`."""
    embeddings = space.products[:, :-1]
    ridge = compute_ridge_penalty(marginals)
    sizes = sales.sizes[:, None]
    shares = marginals.popularity / marginals.popularity.sum()
    mean = shares @ embeddings
    variance = shares @ (embeddings - mean) ** 2
    newton_step = sizes * (average_points(sales.matrix, embeddings) - mean) / (2 * sizes * variance + ridge)  # from 0
    bias = space.bias - _compute_reduced_norms(embeddings, space.is_manhattan)
    intercepts = np.log(sizes / np.exp(bias).sum())
    buyers = _stack_parameters(newton_step, intercepts)
    products = _stack_parameters(embeddings, bias)
    loss = ProductModelLoss(
        sales, marginals.popularity, EMBEDDING_SAMPLE_SIZE, space.is_manhattan, rng, freeze_products=True
    )
    return run_to_completion(_minimize_loss(loss, buyers, products, ridge, EMBEDDING_CYCLE_COUNT)).buyers


def compute_ridge_penalty(marginals: SalesList | Marginals) -> float:
    """Return the coefficient of the embeddings' squared norms, for a list with these marginals."""
    return RIDGE_FACTOR * float(np.sqrt(marginals.sizes.mean()) + np.sqrt(marginals.popularity.mean()))


def _shrink_embeddings(embeddings: np.ndarray, sale_counts: np.ndarray) -> np.ndarray:
    return INITIAL_SCALE * embeddings * np.sqrt(sale_counts / (sale_counts + INITIAL_SHRINKAGE_SALES))[:, None]


def _stack_parameters(embeddings: np.ndarray, intercepts: np.ndarray) -> np.ndarray:
    return np.column_stack([embeddings, intercepts]).astype(np.float32, order="C")


def _compute_reduced_norms(embeddings: np.ndarray, is_manhattan: bool) -> np.ndarray:
    """Return each row's reduced distance to the origin."""
    return np.abs(embeddings).sum(axis=1) if is_manhattan else np.einsum("ij,ij->i", embeddings, embeddings)


def _add_reduced_norms(parameters: np.ndarray, is_manhattan: bool) -> np.ndarray:
    """Intercepts and biases are learnt net of the norm, so that moving a point does not change its expected total."""
    parameters = parameters.copy()
    parameters[:, -1] += _compute_reduced_norms(parameters[:, :-1], is_manhattan)
    return parameters


def _minimize_loss(
    loss: ProductModelLoss, buyers: np.ndarray, products: np.ndarray, ridge: float, cycle_count: int
) -> Checkpoints:
    is_manhattan = loss.is_manhattan
    steepness = np.ones(len(buyers), np.float32)
    buyer_optimizer = Adam(buyers, MOMENTUM)
    product_optimizer = None if loss.freeze_products else Adam(products, MOMENTUM)

    def get_space() -> Space:
        product_parameters = _add_reduced_norms(products, is_manhattan).astype(float)
        return Space.from_biased_embeddings(
            buyers[:, :-1].astype(float), product_parameters[:, :-1], product_parameters[:, -1], is_manhattan
        )

    def apply_gradient(optimizer: Adam, gradient: np.ndarray, learning_rate: float) -> None:
        embeddings = optimizer.values[:, :-1]
        norm_gradient = np.sign(embeddings) if is_manhattan else 2 * embeddings
        gradient[:, :-1] += norm_gradient * gradient[:, -1:] + 2 * ridge * embeddings
        optimizer.step(gradient, learning_rate)

    yield 0, get_space
    for cycle in range(cycle_count):
        buyer_gradients, product_gradients = loss.compute_gradients(
            _add_reduced_norms(buyers, is_manhattan),
            _add_reduced_norms(products, is_manhattan),
            steepness,
            sale_weight=1,
            saturation=0,
        )
        learning_rate = anneal_value(*LEARNING_RATE_SCHEDULE, cycle / cycle_count)
        if loss.freeze_products:
            learning_rate /= EMBEDDING_RATE_DIVISOR
        apply_gradient(buyer_optimizer, buyer_gradients[:, :-1], learning_rate)
        if product_optimizer is not None:
            apply_gradient(product_optimizer, product_gradients, learning_rate)
        yield cycle + 1, get_space
