"""Joins the product features as of one day, and computes customers' affinities from them."""

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from tillwise.analysis.kernels import kernel
from tillwise.analysis.offers.product_similarity import SPACE_DIMENSIONS, ProductSimilarity
from tillwise.analysis.offers.purchase_features import PurchaseFeatures


class ProductFeatures:
    """The demand forecast of every product, and the similarity model of those that have one.

    Args:
        as_of_day: The last day whose sales were used, in days since 1970.
        demand: A `Demand` table.

    Attributes:
        model_rows: Each product's row in the similarity arrays. Unmodelled products share a last row of zeros.
        categories: Each product's category code plus 1, so that 0 means none.
        category_share: The share of all sales that each product's category has.
        share_of_category: Each product's share of its category's sales.
    """

    def __init__(self, as_of_day: int, demand: pd.DataFrame, similarity: ProductSimilarity) -> None:
        self.as_of_day = as_of_day
        self.similarity = similarity
        self.demand: dict[str, np.ndarray] = {name: demand[name].to_numpy() for name in demand}
        self.categories = (demand.category.to_numpy() + 1).astype(np.uint32)

        modelled_count = len(similarity.products)
        self.model_rows = np.full(len(demand), modelled_count, np.int32)
        self.model_rows[similarity.products] = np.arange(modelled_count)
        self.embeddings = _append_zero_row(similarity.embeddings)
        self.input_embeddings = _append_zero_row(similarity.input_embeddings)
        self.similarities = _append_zero_row(similarity.similarities)
        self.neighbours = _append_zero_row(similarity.neighbours.astype(np.uint32))
        self.penetration = np.append(similarity.penetration, np.float32(0))[self.model_rows]

        sales = np.exp(self.demand["log_usual_sales_share"])
        category_sales = np.bincount(self.categories, sales).astype(np.float32)[self.categories]
        self.category_share = category_sales / sales.sum()
        self.share_of_category = sales / category_sales

    def embed_customers(self, features: PurchaseFeatures) -> np.ndarray:
        """Return the customers' embeddings, of shape (customer_count, EMBEDDING_SIZE)."""
        pairs = features.pairs
        interest_matrix = csr_array(
            (features.interest, self.model_rows[pairs.columns], pairs.starts.astype(np.int32)),
            shape=(features.customer_count, len(self.input_embeddings)),
        )
        embeddings = interest_matrix @ self.input_embeddings
        total_interest = features.sum_by_customer(features.interest)
        embeddings[:, :SPACE_DIMENSIONS] /= (total_interest + np.float32(self.similarity.prior_strength))[:, None]
        factor_norms = np.sqrt((embeddings[:, SPACE_DIMENSIONS:] ** 2).sum(axis=1, keepdims=True))
        embeddings[:, SPACE_DIMENSIONS:] /= factor_norms + np.float32(1e-20)
        return embeddings

    def compute_affinities(self, customer_embeddings: np.ndarray, rows: np.ndarray, products: np.ndarray) -> np.ndarray:
        """Return the affinity of customer `rows[i]` for `products[i]`, of shape (2, candidate_count).

        The first row is by the choice space, and the second by the regression's factors.
        """
        affinities = np.empty((2, len(rows)), np.float32)
        product_rows = self.model_rows[products]
        _fill_affinities(customer_embeddings, rows, self.embeddings, product_rows, SPACE_DIMENSIONS, affinities)
        return affinities

    def sum_in_category(
        self, features: PurchaseFeatures, rows: np.ndarray, products: np.ndarray, pair_values: list[np.ndarray]
    ) -> np.ndarray:
        """Sum values over the products that customer `rows[i]` has bought in the category of `products[i]`.

        Args:
            rows: Ascending customer indices, shape (candidate_count,).
            pair_values: Arrays of shape (pair_count,), aligned with `features.pairs`.

        Returns:
            Shape (len(pair_values), candidate_count).
        """
        sums = np.empty((len(pair_values), len(rows)), np.float32)
        _fill_category_sums(
            features.pairs.starts,
            self.categories[features.pairs.columns],
            np.array(pair_values, np.float32),
            np.searchsorted(rows, np.arange(features.customer_count + 1)),
            self.categories[products],
            np.zeros((self.categories.max() + 1, len(pair_values)), np.float32),
            sums,
        )
        return sums


def _append_zero_row(matrix: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(np.pad(matrix, ((0, 1), (0, 0))))


@kernel
def _fill_affinities(
    customer_embeddings: np.ndarray,
    customer_rows: np.ndarray,
    product_embeddings: np.ndarray,
    product_rows: np.ndarray,
    space_dimensions: int,
    affinities: np.ndarray,
) -> None:
    for candidate in range(len(customer_rows)):
        customer = np.uint32(customer_rows[candidate])
        product = np.uint32(product_rows[candidate])
        space_affinity = np.float32(0)
        for axis in range(space_dimensions):
            space_affinity += customer_embeddings[customer, axis] * product_embeddings[product, axis]
        factor_affinity = np.float32(0)
        for axis in range(np.uint64(space_dimensions), np.uint64(product_embeddings.shape[1])):
            factor_affinity += customer_embeddings[customer, axis] * product_embeddings[product, axis]
        affinities[0, candidate] = space_affinity
        affinities[1, candidate] = factor_affinity


@kernel
def _fill_category_sums(
    pair_starts: np.ndarray,
    pair_categories: np.ndarray,
    pair_values: np.ndarray,
    candidate_starts: np.ndarray,
    candidate_categories: np.ndarray,
    category_totals: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Fill `sums`. `category_totals` is a zeroed buffer of shape (category_count, len(pair_values))."""
    for customer in range(len(candidate_starts) - 1):
        for pair in range(pair_starts[customer], pair_starts[customer + 1]):
            for feature in range(len(pair_values)):
                category_totals[pair_categories[pair], feature] += pair_values[feature, pair]
        for candidate in range(candidate_starts[customer], candidate_starts[customer + 1]):
            for feature in range(len(pair_values)):
                sums[feature, candidate] = category_totals[candidate_categories[candidate], feature]
        for pair in range(pair_starts[customer], pair_starts[customer + 1]):
            for feature in range(len(pair_values)):
                category_totals[pair_categories[pair], feature] = 0
