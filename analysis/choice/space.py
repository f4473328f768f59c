"""Defines the choice space: buyers and products as points with k coordinates."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from tillwise.analysis.kernels import split_by_size

DISTANCE_BATCH_SIZE = 8192
MIN_NORMALIZED_DIMENSIONS = 3


@dataclass(frozen=True)
class Space:
    """The points of buyers and products.

    Attributes:
        buyers: Shape (buyer_count, k).
        products: Shape (product_count, k).
        is_manhattan: False for the Euclidean distance.
        radii: A buyer is predicted to buy every product within this distance, shape (buyer_count,). None in the option
            model.
        radius_per_product: If radii are proportional, the radius divided by the buyer's product count.
        bias: Each product's fitted log odds at zero distance, shape (product_count,). If it is set, the last coordinate
            is popularity: buyers are at 0, and best sellers are near 0.
    """

    buyers: np.ndarray
    products: np.ndarray
    is_manhattan: bool
    radii: np.ndarray | None = None
    radius_per_product: float | None = None
    bias: np.ndarray | None = None

    @classmethod
    def from_biased_embeddings(
        cls, buyers: np.ndarray, products: np.ndarray, bias: np.ndarray, is_manhattan: bool
    ) -> Space:
        """Append a popularity axis, so that distance ranks products as bias − reduced distance does."""
        bias_deficit = bias.max() - bias
        popularity_coordinate = bias_deficit if is_manhattan else np.sqrt(bias_deficit)
        buyers = np.pad(buyers, ((0, 0), (0, 1)))
        return cls(buyers, np.column_stack([products, popularity_coordinate]), is_manhattan, bias=bias)

    @property
    def dimensions(self) -> int:
        return self.products.shape[1]

    @property
    def product_embeddings(self) -> np.ndarray:
        """The products without the popularity axis, for comparison with each other.

        The ridge penalty shrinks a rarely sold product towards the origin, so its direction is more informative than
        its norm. Embeddings of three or more dimensions are therefore normalized.
        """
        if self.bias is None or self.dimensions == 1:
            return self.products
        embeddings = self.products[:, :-1]
        if embeddings.shape[1] < MIN_NORMALIZED_DIMENSIONS:
            return embeddings
        return embeddings / np.maximum(np.linalg.norm(embeddings, axis=1, keepdims=True), 1e-12)

    def select_buyers(self, rows: np.ndarray | slice) -> Space:
        """Keep the buyers at `rows`, which may be indices or a mask."""
        return replace(self, buyers=self.buyers[rows], radii=None if self.radii is None else self.radii[rows])

    def compute_distances(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return the distance from buyer `rows[i]` to product `columns[i]`, for each i."""
        distances = np.empty(len(rows))
        for batch in split_by_size(len(rows), DISTANCE_BATCH_SIZE):
            differences = self.buyers.take(rows[batch], axis=0) - self.products.take(columns[batch], axis=0)
            if self.is_manhattan:
                distances[batch] = np.abs(differences).sum(axis=1)
            else:
                distances[batch] = np.sqrt(np.einsum("ij,ij->i", differences, differences))
        return distances


def build_coordinate_columns(points: np.ndarray) -> dict[str, np.ndarray]:
    """Name the columns of `points` (point_count, k) `x1` to `xk`."""
    return {f"x{axis + 1}": points[:, axis] for axis in range(points.shape[1])}


def get_coordinates(table: pd.DataFrame) -> np.ndarray:
    """Return the columns `x1` to `xk` as a float64 array of shape (row_count, k)."""
    return np.ascontiguousarray(table.filter(regex=r"^x\d+$").to_numpy(np.float64))
