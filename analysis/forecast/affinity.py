"""Scores the similarity of a customer's other purchases to those of a goal's buyers, by ridge regression."""

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
lazy from scipy.sparse.linalg import lsqr

from tillwise.schemas.forecast_records import GoalAffinity

MAX_ITEMS = 3000  # those with the most buyers are kept
RIDGE_PENALTY = 20.0
MAX_ITERATIONS = 15
MAX_SCORE = 3.0  # in standard deviations
MIN_SCALE = 1e-9


class ItemPurchases:
    """The items that each customer had bought before any given day.

    Args:
        first_purchases: The `FirstPurchase` table.
        customers: The customer codes, in the order of all per-customer arrays, shape (customer_count,).
    """

    def __init__(self, first_purchases: pd.DataFrame, customers: np.ndarray) -> None:
        self._customer_count = len(customers)
        self._customer_index = pd.Index(customers).get_indexer(first_purchases.customer)
        self._item_index, self._items = pd.factorize(first_purchases["item"].to_numpy(), sort=True)
        self._day = first_purchases.day.to_numpy()

    def fit_affinity(self, until: int, excess_rate: np.ndarray, weight: np.ndarray) -> GoalAffinity:
        """Regress `excess_rate` on the items bought before the day `until`.

        Args:
            until: The first day that is excluded.
            excess_rate: The relative excess of purchases of the goal over the expected number, shape (customer_count,).
            weight: Sample weights, shape (customer_count,).
        """
        buyer_counts = np.bincount(self._item_index[self._day < until], minlength=len(self._items))
        item_count = min(MAX_ITEMS, np.count_nonzero(buyer_counts))
        if item_count == 0:
            return GoalAffinity(items=[], coefficients=[], mean=0, scale=1)
        top_indices = np.argsort(-buyer_counts, kind="stable")[:item_count]
        items = np.sort(self._items[top_indices])
        matrix = self._build_matrix(until, items)
        sqrt_weight = np.sqrt(weight / weight[weight > 0].mean())
        outcome = excess_rate - np.average(excess_rate, weights=weight)
        coefficients = lsqr(
            matrix * sqrt_weight[:, None], outcome * sqrt_weight, damp=RIDGE_PENALTY**0.5, iter_lim=MAX_ITERATIONS
        )[0]
        scores = matrix @ coefficients
        mean = np.average(scores, weights=weight)
        scale = np.sqrt(np.average((scores - mean) ** 2, weights=weight)) + MIN_SCALE
        return GoalAffinity(items=items.tolist(), coefficients=coefficients.tolist(), mean=mean, scale=scale)

    def score_affinity(self, affinity: GoalAffinity, until: int) -> np.ndarray:
        """Return each customer's affinity in standard deviations from the mean, shape (customer_count,)."""
        scores = self._build_matrix(until, np.array(affinity.items)) @ np.array(affinity.coefficients)
        return ((scores - affinity.mean) / affinity.scale).clip(-MAX_SCORE, MAX_SCORE)

    def _build_matrix(self, until: int, items: np.ndarray) -> csr_array:
        """Return the purchase indicators with rows of unit norm, shape (customer_count, item_count)."""
        columns = pd.Index(items).get_indexer(self._items)[self._item_index]
        is_included = (columns >= 0) & (self._day < until)
        rows = self._customer_index[is_included]
        values = np.bincount(rows)[rows] ** -0.5
        return csr_array((values, (rows, columns[is_included])), shape=(self._customer_count, len(items)))
