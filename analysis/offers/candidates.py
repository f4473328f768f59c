"""Defines candidates, the (customer, product) pairs that the ranker scores, and selects each customer's best.

In the feature formulas of this package, a small constant inside a logarithm is additive smoothing.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from tillwise.analysis.heap import replace_top, sort_heap
from tillwise.analysis.kernels import kernel
from tillwise.analysis.offers.purchase_features import PurchaseFeatures

MAX_COST = np.float32(1e30)  # marks an empty heap slot


@dataclass(frozen=True)
class Candidates:
    """(customer, product) pairs, sorted by customer. Every array has shape (candidate_count,).

    Attributes:
        rows: Customer indices.
        products: Product codes.
        features: The perceptron's float32 inputs by name.
        blend_scores: A fixed linear blend of a few features, which the perceptron corrects.
        due_days: For products bought before, the expected day of the next purchase, in days since 1970.
        is_regular: For products bought before, whether the customer bought it on at least two days.
    """

    rows: np.ndarray
    products: np.ndarray
    features: dict[str, np.ndarray]
    blend_scores: np.ndarray
    due_days: np.ndarray | None = None
    is_regular: np.ndarray | None = None


class CandidateGenerator(Protocol):
    """Generates one kind of candidate among the products of the mask `is_allowed`."""

    is_allowed: np.ndarray

    def generate_candidates(self, features: PurchaseFeatures, count: int) -> Candidates:
        """Return up to `count` candidates per customer."""

    def select_baseline(self, features: PurchaseFeatures, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the customer indices and product codes that a rule without a model selects, `count` per customer."""


def compute_activity_features(features: PurchaseFeatures) -> dict[str, np.ndarray]:
    """Return features of each customer's overall activity by name, each of shape (customer_count,)."""
    customers = features.by_customer
    product_counts = features.pairs.sizes.astype(np.float32)
    return {
        "distinct_products": np.log1p(product_counts),
        "total_interest": np.log(features.sum_by_customer(features.interest) + 0.3),
        "visits": np.log(customers.medium_visit_count + 0.1),
        "recent_visits": np.log(customers.fast_visit_count + 0.1),
        "days_since_visit": np.log1p(customers.days_since_last),
        "purchases_per_product": np.log((customers.purchase_count + 1) / (product_counts + 1)),
    }


def select_top_k(rows: np.ndarray, scores: np.ndarray, count: int) -> np.ndarray:
    """Return the indices of the `count` highest `scores` for each value of the sorted `rows`, the highest first."""
    row_count = rows[-1] + 1 if len(rows) else 0
    input_starts = np.searchsorted(rows, np.arange(row_count + 1))
    output_starts = np.append(0, np.cumsum(np.minimum(np.diff(input_starts), count)))
    indices = np.zeros(output_starts[-1], np.int32)
    _fill_top_k(input_starts, -scores.astype(np.float32), output_starts, indices)
    return indices


@kernel
def _fill_top_k(input_starts: np.ndarray, costs: np.ndarray, output_starts: np.ndarray, indices: np.ndarray) -> None:
    selected_costs = np.full(len(indices), MAX_COST)
    for row in range(len(input_starts) - 1):
        heap_indices = indices[output_starts[row] : output_starts[row + 1]]
        heap_costs = selected_costs[output_starts[row] : output_starts[row + 1]]
        for index in range(input_starts[row], input_starts[row + 1]):
            if costs[index] < heap_costs[0]:
                replace_top(heap_costs, heap_indices, len(heap_costs), costs[index], index)
        sort_heap(heap_costs, heap_indices)
