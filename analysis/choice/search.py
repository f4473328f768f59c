"""Answers exact radius and nearest-neighbour queries, without a buyers × products array.

Products are stored in small blocks, in the order of a k-d tree's leaves. A query skips each block whose bounding box is
too far away.
"""

import numpy as np
from scipy.spatial import cKDTree

from tillwise.analysis.choice import search_kernels
from tillwise.analysis.choice.sales_list import SalesList
from tillwise.analysis.choice.search_kernels import BLOCK_SIZE, PADDING_COORDINATE
from tillwise.analysis.choice.space import Space
from tillwise.analysis.kernels import map_in_threads, split_by_size

QUERY_BATCH_SIZE = 1024
CHOICE_BATCH_SIZE = 65_536
RADIUS_BIN_COUNT = 4096


class ProductIndex:
    """A spatial index of `products`, shape (product_count, k). Query `points` have shape (point_count, k)."""

    def __init__(self, products: np.ndarray, is_manhattan: bool) -> None:
        self.products = np.array(products, order="C")
        self.is_manhattan = is_manhattan
        order = cKDTree(products, leafsize=BLOCK_SIZE // 2).indices
        self.block_products = np.pad(order, (0, -len(order) % BLOCK_SIZE), mode="edge").reshape(-1, BLOCK_SIZE)
        blocks = products[self.block_products]
        self.lower_bounds = np.ascontiguousarray(blocks.min(axis=1).T)
        self.upper_bounds = np.ascontiguousarray(blocks.max(axis=1).T)
        blocks.reshape(-1, products.shape[1])[len(order) :] = PADDING_COORDINATE
        self.blocks = np.ascontiguousarray(blocks.transpose(0, 2, 1))

    def count_within(self, points: np.ndarray, radii: np.ndarray) -> np.ndarray:
        """Count the products within each point's radius. `radii` and the result have shape (point_count,)."""
        counts, _ = self._count_pairs(points, radii, bin_count=0)
        return counts

    def count_pairs_by_radius(self, points: np.ndarray, radii: np.ndarray) -> np.ndarray:
        """Count all pairs within `radii` × i ÷ RADIUS_BIN_COUNT, for i from 1 to RADIUS_BIN_COUNT."""
        _, histogram = self._count_pairs(points, radii, RADIUS_BIN_COUNT)
        return np.cumsum(histogram)

    def _count_pairs(self, points: np.ndarray, radii: np.ndarray, bin_count: int) -> tuple[np.ndarray, np.ndarray]:
        counts = np.zeros(len(points), np.int64)
        points = np.ascontiguousarray(points)
        reduced_radii = radii ** (1 if self.is_manhattan else 2)

        def count_batch(batch: slice) -> np.ndarray:
            return search_kernels.count_within(
                points[batch],
                reduced_radii[batch],
                self.blocks,
                self.lower_bounds,
                self.upper_bounds,
                self.is_manhattan,
                bin_count,
                counts[batch],
            )

        histograms = map_in_threads(count_batch, split_by_size(len(points), QUERY_BATCH_SIZE))
        return counts, sum(histograms, np.zeros(bin_count, np.int64))

    def find_nearest(
        self, points: np.ndarray, count: int | np.ndarray, excluded: SalesList | None = None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Find each point's nearest products.

        Args:
            points: Shape (point_count, k).
            count: The number of products for all points, or for each. A point gets fewer if fewer are available.
            excluded: The (point, product) pairs to skip.

        Returns:
            Point indices, product indices and distances, sorted by point and then by distance.
        """
        excluded_starts = np.zeros(len(points) + 1, np.int64) if excluded is None else excluded.starts
        excluded_columns = np.zeros(0, np.int32) if excluded is None else np.array(excluded.columns)
        result_counts = np.minimum(count, len(self.products) - np.diff(excluded_starts))
        result_starts = np.concatenate([[0], np.cumsum(result_counts)])
        neighbours = np.zeros(result_starts[-1], np.int64)
        reduced_distances = np.full(result_starts[-1], np.inf)
        points = np.ascontiguousarray(points)

        def search_batch(batch: slice) -> None:
            pointers = slice(batch.start, batch.stop + 1)
            search_kernels.find_nearest(
                points[batch],
                self.blocks,
                self.block_products,
                self.lower_bounds,
                self.upper_bounds,
                self.is_manhattan,
                excluded_starts[pointers],
                excluded_columns,
                result_starts[pointers],
                neighbours,
                reduced_distances,
            )

        map_in_threads(search_batch, split_by_size(len(points), QUERY_BATCH_SIZE))
        distances = reduced_distances if self.is_manhattan else np.sqrt(reduced_distances)
        return np.repeat(np.arange(len(points)), result_counts), neighbours, distances

    def find_kth_distances(self, points: np.ndarray, ranks: np.ndarray) -> np.ndarray:
        """Return each point's distance to its `ranks[i]`-th nearest product. Points with rank 0 are omitted."""
        rows, _, distances = self.find_nearest(points, ranks)
        return distances[np.diff(rows, append=-1) != 0]

    def find_best_radii(self, points: np.ndarray, sales: SalesList) -> np.ndarray:
        """Find each point's radius of fewest errors on its row of `sales`, midway between two products."""
        radii = np.zeros(len(points))
        points = np.array(points, order="C")
        columns = np.array(sales.columns)

        def search_batch(batch: slice) -> None:
            search_kernels.find_best_radii(
                points[batch],
                self.products,
                self.blocks,
                self.block_products,
                self.lower_bounds,
                self.upper_bounds,
                self.is_manhattan,
                sales.starts[batch.start : batch.stop + 1],
                columns,
                radii[batch],
            )

        map_in_threads(search_batch, split_by_size(len(points), QUERY_BATCH_SIZE))
        return radii


def rank_within_rows(rows: np.ndarray) -> np.ndarray:
    """Number the elements 1, 2, ... within each run of equal values of the sorted `rows`."""
    indices = np.arange(len(rows))
    is_run_start = np.diff(rows, prepend=-1) != 0
    return 1 + indices - np.maximum.accumulate(np.where(is_run_start, indices, 0))


def rank_chosen_options(space: Space, choices: SalesList, max_rank: int) -> np.ndarray:
    """Rank each chosen option by distance within its category, from 1 to `max_rank`. The lowest column wins a tie."""
    ranks = np.ones(len(choices), np.int64)
    buyers = np.ascontiguousarray(space.buyers)
    products = np.ascontiguousarray(space.products)
    category_bounds = choices.category_bounds

    def rank_batch(batch: slice) -> None:
        rows = np.array(choices.rows[batch])
        columns = np.array(choices.columns[batch])
        search_kernels.rank_options(
            buyers, products, space.is_manhattan, rows, columns, category_bounds, max_rank, ranks[batch]
        )

    map_in_threads(rank_batch, split_by_size(len(choices), CHOICE_BATCH_SIZE))
    return ranks
