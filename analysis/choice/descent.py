"""Provides what the fast solvers share: multi-threaded stochastic gradients over a sales list, and Adam."""

from collections import deque
from collections.abc import Callable, Iterator
from functools import reduce
from operator import iadd

import numpy as np

from tillwise.analysis.choice.gradients import GROUP_SIZE, compute_option_gradients, compute_product_gradients
from tillwise.analysis.choice.sales_list import SalesList
from tillwise.analysis.choice.space import Space
from tillwise.analysis.kernels import map_in_threads, split_by_cost

type Checkpoints = Iterator[tuple[int, Callable[[], Space]]]
"""A solver yields the number of completed cycles, with a function that returns the current space."""

# Costs are in units of one sampled pair, which is the cheapest operation because it is vectorised.
SALE_COST = 10
BUYER_COST = 200
MIN_PART_COST = 250_000
MIN_PART_COST_PER_PRODUCT = 8
MAX_PART_COUNT = 8
SAMPLING_EXPONENT = 0.75  # negatives are sampled in proportion to popularity to this power
MEAN_POOL_COPIES = 3
ADAM_EPSILON = 1e-8


class Adam:
    """The Adam optimizer. It updates the float32 array `values` in place."""

    def __init__(self, values: np.ndarray, beta1: float = 0.9, beta2: float = 0.99) -> None:
        self.values = values
        self.beta1 = beta1
        self.beta2 = beta2
        self.step_count = 0
        self.first_moment = np.zeros_like(values)
        self.second_moment = np.zeros_like(values)

    def step(self, gradient: np.ndarray, learning_rate: float) -> None:
        """Take one step. `gradient` has the shape of `values`."""
        self.step_count += 1
        self.first_moment += np.float32(1 - self.beta1) * (gradient - self.first_moment)
        self.second_moment += np.float32(1 - self.beta2) * (gradient * gradient - self.second_moment)
        bias_correction = (1 - self.beta2**self.step_count) ** 0.5 / (1 - self.beta1**self.step_count)
        step_size = np.float32(learning_rate * bias_correction)
        self.values -= step_size * self.first_moment / (np.sqrt(self.second_moment) + np.float32(ADAM_EPSILON))


def anneal_value(initial: float, final: float, progress: float) -> float:
    """Interpolate geometrically between `initial` and `final`, as `progress` goes from 0 to 1."""
    return initial * (final / initial) ** progress


def run_to_completion(checkpoints: Checkpoints) -> Space:
    """Run a solver through all its cycles, and return the final space."""
    _, get_space = deque(checkpoints, maxlen=1).pop()
    return get_space()


class SampledLoss:
    """Base class of the losses, whose gradients cost time in proportion to the number of sales.

    Attributes:
        sample_size: Negatives sampled for each buyer, or for each choice in the option model.
        freeze_products: True if only buyers are optimized. All buyers then share one sample of negatives, so that no
            buyer's point depends on the other buyers.
    """

    def __init__(
        self, sales: SalesList, sample_size: int, is_manhattan: bool, rng: np.random.Generator, *, freeze_products: bool
    ) -> None:
        self.sales = sales
        self.sample_size = sample_size
        self.is_manhattan = is_manhattan
        self.rng = rng
        self.freeze_products = freeze_products
        self.columns = np.array(sales.columns)  # numba would compile a second version for a read-only array

    def _draw_offsets(self, count: int) -> np.ndarray:
        if self.freeze_products:
            return np.full(count, self.rng.random())
        return self.rng.random(count)

    def _split_work(self, costs: np.ndarray) -> list[slice]:
        """Split items by `costs`. Each part allocates all product gradients, so more products mean fewer parts."""
        min_cost = max(MIN_PART_COST, MIN_PART_COST_PER_PRODUCT * self.sales.shape[1])
        part_count = np.clip(costs.sum() / min_cost, 1, MAX_PART_COUNT)
        return split_by_cost(costs, 2 ** int(np.log2(part_count)))


class ProductModelLoss(SampledLoss):
    """The product model's logistic loss. Unbought products are sampled by `popularity`, with importance weights."""

    def __init__(
        self,
        sales: SalesList,
        popularity: np.ndarray,
        sample_size: int,
        is_manhattan: bool,
        rng: np.random.Generator,
        *,
        freeze_products: bool,
    ) -> None:
        buyer_count, product_count = sales.shape
        super().__init__(sales, min(sample_size, product_count), is_manhattan, rng, freeze_products=freeze_products)
        if sample_size < product_count:
            sampling_weights = (popularity + 1.0) ** SAMPLING_EXPONENT
            copy_counts = np.ceil(MEAN_POOL_COPIES * sampling_weights / sampling_weights.mean())
        else:
            copy_counts = np.ones(product_count)
        pool = rng.permutation(np.repeat(np.arange(product_count, dtype=np.int32), copy_counts.astype(int)))
        self.pool_size = len(pool)
        self.negative_pool = np.tile(pool, 2)  # a sample is a slice, which may wrap around
        self.importance_weights = (len(pool) / copy_counts / self.sample_size).astype(np.float32)

        buyer_costs = BUYER_COST + SALE_COST * sales.sizes + self.sample_size
        group_costs = np.add.reduceat(buyer_costs, np.arange(0, buyer_count, GROUP_SIZE))
        self.cycle_cost = int(group_costs.sum())
        self.group_parts = self._split_work(group_costs)

    def compute_gradients(
        self, buyers: np.ndarray, products: np.ndarray, steepness: np.ndarray, sale_weight: float, saturation: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Compute one stochastic gradient. All arrays are float32.

        Args:
            buyers: Coordinates followed by the intercept, shape (buyer_count, k + 1).
            products: Coordinates followed by the bias, shape (product_count, k + 1).
            steepness: Each buyer's factor from score to log odds, shape (buyer_count,).
            sale_weight: The weight of a bought pair, relative to an unbought one.
            saturation: Damps the gradient of badly misclassified pairs; 0 gives the plain logistic loss.

        Returns:
            The buyers' gradients followed by Σ slope × score, shape (buyer_count, k + 2), and the products' gradients.
        """
        group_count = self.group_parts[-1].stop
        offsets = (self._draw_offsets(group_count) * self.pool_size).astype(np.int64)
        buyer_gradients = np.zeros((len(buyers), buyers.shape[1] + 1), np.float32)
        starts = self.sales.starts

        def compute_part(groups: slice) -> np.ndarray:
            rows = slice(groups.start * GROUP_SIZE, groups.stop * GROUP_SIZE)
            return compute_product_gradients(
                starts[rows.start :],
                self.columns,
                buyers[rows],
                products,
                steepness[rows],
                np.float32(sale_weight),
                np.float32(saturation),
                self.is_manhattan,
                self.negative_pool,
                self.importance_weights,
                offsets[groups],
                self.sample_size,
                buyer_gradients[rows],
            )

        product_gradients = reduce(iadd, map_in_threads(compute_part, self.group_parts))
        return buyer_gradients, product_gradients


class OptionModelLoss(SampledLoss):
    """The option model's softmax loss. Each choice's alternatives are sampled within its category."""

    def compute_gradients(
        self, buyers: np.ndarray, products: np.ndarray, steepness: float, saturation: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return stochastic gradients for the float32 `buyers` (buyer_count, k) and `products` (product_count, k)."""
        offsets = self._draw_offsets(len(buyers))
        buyer_gradients = np.zeros_like(buyers)
        starts = self.sales.starts
        category_bounds = self.sales.category_bounds

        def compute_part(rows: slice) -> np.ndarray:
            return compute_option_gradients(
                starts[rows.start :],
                self.columns,
                category_bounds,
                buyers[rows],
                products,
                steepness,
                saturation,
                self.is_manhattan,
                offsets[rows],
                self.sample_size,
                buyer_gradients[rows],
            )

        parts = self._split_work(SALE_COST * self.sample_size * self.sales.sizes + 1)
        product_gradients = reduce(iadd, map_in_threads(compute_part, parts))
        return buyer_gradients, product_gradients
