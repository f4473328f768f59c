"""Trains the competitive network of the paper's section 4, which is the reference solver.

Every buyer and product is a unit whose weights are a point in the unit cube. A cycle examines random pairs, moves each
misclassified pair together or apart, and rescales the points to fill the cube. The paper gives no learning rate, share
of sales or scale of the radii, so those below are this implementation's.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from tillwise.analysis.choice.descent import Checkpoints
from tillwise.analysis.choice.error_counts import count_errors, fit_radii
from tillwise.analysis.choice.sales_list import SalesList
from tillwise.analysis.choice.search import RADIUS_BIN_COUNT, ProductIndex
from tillwise.analysis.choice.search_kernels import compute_reduced_distance
from tillwise.analysis.choice.space import Space
from tillwise.analysis.kernels import kernel
from tillwise.config.choice_settings import RadiusRule

MIN_PAIRS_PER_CYCLE = 5000  # a longer list gets one pair for each sale
POSITIVE_SHARE = 0.25  # of the pairs are drawn from the sales
MARGIN = 0.2  # an update aims this fraction beyond the decision boundary
MIN_DISTANCE = 1e-9
MAX_CYCLE_COUNT = 3000
EVALUATION_INTERVAL = 20  # cycles
EARLY_STOPPING_CYCLES = 400
MAX_EVALUATED_BUYERS = 500


@dataclass(frozen=True)
class Hyperparameters:
    learning_rate: float
    halving_cycle: float  # the cycle at which the learning rate has decayed to half
    buyer_share: float  # the buyer's share of each update
    radius_scale: float


# The product model's runs alternate between these. The first recovers a geometry where one exists. In real baskets,
# best sellers collapse all buyers onto one point, so the second fixes the buyers and moves only the products.
RUN_HYPERPARAMETERS = (
    Hyperparameters(learning_rate=1.5, halving_cycle=300, buyer_share=0.5, radius_scale=1),
    Hyperparameters(learning_rate=1, halving_cycle=np.inf, buyer_share=0, radius_scale=0.5),
)


def train_network(
    sales: SalesList,
    dimensions: int,
    is_manhattan: bool,
    radius_rule: RadiusRule,
    cycle_count: int | None,
    run_index: int,
    rng: np.random.Generator,
) -> Checkpoints:
    """Train for at most `cycle_count` cycles, with early stopping. The last checkpoint is the best space evaluated."""
    is_product_model = sales.categories is None
    hyperparameters = RUN_HYPERPARAMETERS[run_index % len(RUN_HYPERPARAMETERS) if is_product_model else 0]
    points = rng.random((sum(sales.shape), dimensions))
    space = Space(points[: sales.shape[0]], points[sales.shape[0] :], is_manhattan)  # views of `points`
    is_evaluated = sales.draw_buyer_mask(rng, max_buyers=MAX_EVALUATED_BUYERS)
    sample = sales.select_submatrix(is_evaluated)
    matrix = sales.matrix
    last_cycle = cycle_count or MAX_CYCLE_COUNT
    best_space = space
    min_errors = np.inf
    improved_cycle = 0
    for cycle in range(last_cycle + 1):
        if cycle % EVALUATION_INTERVAL == 0 or cycle == last_cycle:
            errors = count_errors(fit_radii(space.select_buyers(is_evaluated), sample, radius_rule), sample).errors
            if errors <= min_errors:
                best_space = replace(space, buyers=space.buyers.copy(), products=space.products.copy())
                if errors < min_errors or errors >= len(sample):  # a plateau at the naive error does not stop training
                    improved_cycle = cycle
                min_errors = errors
            if cycle == last_cycle or cycle - improved_cycle >= EARLY_STOPPING_CYCLES or errors == 0:
                break
            if is_product_model:
                radii = hyperparameters.radius_scale * _calibrate_radii(space, sales, radius_rule)
        yield cycle, lambda: space
        learning_rate = hyperparameters.learning_rate / (1 + cycle / hyperparameters.halving_cycle)
        buyer_share = hyperparameters.buyer_share
        if is_product_model:
            rows, columns, is_sale = _draw_product_pairs(sales, matrix, rng)
            _update_product_pairs(
                space.buyers, space.products, is_manhattan, rows, columns, is_sale, radii, learning_rate, buyer_share
            )
        else:
            rows, columns = _draw_sales(sales, rng)
            alternatives = rng.integers(*sales.category_bounds[columns].T)
            _update_option_pairs(
                space.buyers, space.products, is_manhattan, rows, columns, alternatives, learning_rate, buyer_share
            )
        points -= points.min(axis=0)
        points /= np.maximum(points.max(axis=0), 1e-12)
    yield cycle, lambda: best_space


def _draw_sales(sales: SalesList, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    indices = rng.integers(len(sales), size=max(MIN_PAIRS_PER_CYCLE, len(sales)))
    return sales.rows[indices].astype(np.int64), sales.columns[indices].astype(np.int64)


def _draw_product_pairs(
    sales: SalesList, matrix: csr_array, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the rows and columns of one cycle's pairs, and whether each is a sale."""
    rows, columns = _draw_sales(sales, rng)
    is_replaced = rng.random(len(rows)) >= POSITIVE_SHARE
    columns[is_replaced] = rng.integers(sales.shape[1], size=is_replaced.sum())
    return rows, columns, matrix[rows, columns] > 0


def _calibrate_radii(space: Space, sales: SalesList, radius_rule: RadiusRule) -> np.ndarray:
    """Return radii at which the model predicts about as many purchases as there are, shape (buyer_count,)."""
    index = ProductIndex(space.products, space.is_manhattan)
    individual_radii = index.find_kth_distances(space.buyers, sales.sizes)
    if radius_rule == "fitted":
        return individual_radii
    radii = sales.sizes * np.median(individual_radii / sales.sizes)
    matching_bin = np.searchsorted(index.count_pairs_by_radius(space.buyers, radii), len(sales))
    return radii * (matching_bin + 1) / RADIUS_BIN_COUNT


@kernel
def _compute_distance(buyers: np.ndarray, buyer: int, products: np.ndarray, product: int, is_manhattan: bool) -> float:
    reduced_distance = compute_reduced_distance(buyers, buyer, products, product, is_manhattan)
    return max(reduced_distance if is_manhattan else np.sqrt(reduced_distance), MIN_DISTANCE)


@kernel
def _move_pair(
    buyers: np.ndarray, buyer: int, products: np.ndarray, product: int, fraction: float, buyer_share: float
) -> None:
    """Shorten the distance between two units by `fraction`, within the unit cube. A negative fraction lengthens it."""
    for axis in range(buyers.shape[1]):
        step = fraction * (products[product, axis] - buyers[buyer, axis])
        buyers[buyer, axis] = min(max(buyers[buyer, axis] + buyer_share * step, 0.0), 1.0)
        products[product, axis] = min(max(products[product, axis] - (1 - buyer_share) * step, 0.0), 1.0)


@kernel
def _update_product_pairs(
    buyers: np.ndarray,
    products: np.ndarray,
    is_manhattan: bool,
    rows: np.ndarray,
    columns: np.ndarray,
    is_sale: np.ndarray,
    radii: np.ndarray,
    learning_rate: float,
    buyer_share: float,
) -> None:
    for pair in range(len(rows)):
        buyer = rows[pair]
        product = columns[pair]
        distance = _compute_distance(buyers, buyer, products, product, is_manhattan)
        if is_sale[pair] != (distance <= radii[buyer]):
            target_distance = radii[buyer] * (1 - MARGIN if is_sale[pair] else 1 + MARGIN)
            _move_pair(buyers, buyer, products, product, learning_rate * (1 - target_distance / distance), buyer_share)


@kernel
def _update_option_pairs(
    buyers: np.ndarray,
    products: np.ndarray,
    is_manhattan: bool,
    rows: np.ndarray,
    columns: np.ndarray,
    alternatives: np.ndarray,
    learning_rate: float,
    buyer_share: float,
) -> None:
    for pair in range(len(rows)):
        buyer = rows[pair]
        chosen = columns[pair]
        alternative = alternatives[pair]
        chosen_distance = _compute_distance(buyers, buyer, products, chosen, is_manhattan)
        alternative_distance = _compute_distance(buyers, buyer, products, alternative, is_manhattan)
        if alternative != chosen and alternative_distance <= chosen_distance:
            midpoint = (chosen_distance + alternative_distance) / 2
            attraction = learning_rate * (1 - midpoint * (1 - MARGIN) / chosen_distance)
            _move_pair(buyers, buyer, products, chosen, attraction, buyer_share)
            repulsion = learning_rate * (1 - midpoint * (1 + MARGIN) / alternative_distance)
            _move_pair(buyers, buyer, products, alternative, repulsion, buyer_share)
