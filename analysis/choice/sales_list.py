"""Defines the paper's sales list: a sparse binary matrix of buyers by products."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from tillwise.analysis.kernels import kernel

CURVEBALL_ROUND_COUNT = 15


@dataclass(frozen=True)
class Marginals:
    """A sales list's row sums and column sums, which are all that embedding further buyers needs from it."""

    sizes: np.ndarray
    popularity: np.ndarray


@dataclass(frozen=True)
class SalesList:
    """Distinct (buyer, product) pairs, called sales, sorted by buyer and then by product.

    Attributes:
        rows: Each sale's buyer index, int32, shape (sale_count,).
        columns: Each sale's product index, int32, shape (sale_count,).
        shape: The buyer count and the product count.
        days: The day of each pair's first purchase, in days since 1970, or None without dates.
        categories: In the option model, each product's category code in ascending order, shape (product_count,).
    """

    rows: np.ndarray
    columns: np.ndarray
    shape: tuple[int, int]
    days: np.ndarray | None = None
    categories: np.ndarray | None = None

    @classmethod
    def from_pairs(
        cls, rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int], categories: np.ndarray | None = None
    ) -> SalesList:
        """Build a list from distinct pairs in any order."""
        rows, columns = np.divmod(np.sort(rows.astype(np.int64) * shape[1] + columns), shape[1])
        return cls(rows.astype(np.int32), columns.astype(np.int32), shape, categories=categories)

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def sizes(self) -> np.ndarray:
        """Each buyer's product count, shape (buyer_count,)."""
        return np.bincount(self.rows, minlength=self.shape[0])

    @cached_property
    def popularity(self) -> np.ndarray:
        """Each product's buyer count, shape (product_count,)."""
        return np.bincount(self.columns, minlength=self.shape[1])

    @cached_property
    def starts(self) -> np.ndarray:
        """CSR row pointers: buyer i's sales are `starts[i]:starts[i + 1]`."""
        return np.concatenate([[0], np.cumsum(self.sizes)])

    @cached_property
    def category_bounds(self) -> np.ndarray:
        """The start and stop columns of each product's category, shape (product_count, 2)."""
        assert self.categories is not None
        starts = np.searchsorted(self.categories, self.categories, "left")
        stops = np.searchsorted(self.categories, self.categories, "right")
        return np.column_stack([starts, stops])

    @property
    def marginals(self) -> Marginals:
        return Marginals(self.sizes, self.popularity)

    @property
    def matrix(self) -> csr_array:
        return csr_array((np.ones(len(self), np.float32), self.columns, self.starts.astype(np.int32)), self.shape)

    def contains_pairs(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return True for each pair (`rows[i]`, `columns[i]`) that is a sale."""
        sentinel = np.iinfo(np.int64).max
        sale_keys = np.append(self.rows.astype(np.int64) * self.shape[1] + self.columns, sentinel)
        query_keys = rows.astype(np.int64) * self.shape[1] + columns
        return sale_keys[np.searchsorted(sale_keys, query_keys)] == query_keys

    def filter_sales(self, mask: np.ndarray) -> SalesList:
        """Keep the sales where `mask` is True. The shape is unchanged."""
        days = None if self.days is None else self.days[mask]
        return SalesList(self.rows[mask], self.columns[mask], self.shape, days, self.categories)

    def select_submatrix(self, buyers: np.ndarray | None = None, products: np.ndarray | None = None) -> SalesList:
        """Keep the buyers and products of two boolean masks, and renumber them. None keeps all."""
        if buyers is None:
            buyers = np.ones(self.shape[0], bool)
        if products is None:
            products = np.ones(self.shape[1], bool)
        kept = self.filter_sales(buyers[self.rows] & products[self.columns])
        return SalesList(
            rows=(np.cumsum(buyers, dtype=np.int32) - 1)[kept.rows],
            columns=(np.cumsum(products, dtype=np.int32) - 1)[kept.columns],
            shape=(int(buyers.sum()), int(products.sum())),
            days=kept.days,
            categories=None if self.categories is None else self.categories[products],
        )

    def draw_buyer_mask(
        self, rng: np.random.Generator, *, max_sales: float = np.inf, max_buyers: float = np.inf
    ) -> np.ndarray:
        """Sample buyers until either limit is reached, and return a boolean mask of shape (buyer_count,)."""
        order = rng.permutation(self.shape[0])
        count_for_sales = int(np.searchsorted(np.cumsum(self.sizes[order]), max_sales)) + 1
        return np.argsort(order) < min(count_for_sales, max_buyers)

    def shuffle_pairs(self, rng: np.random.Generator) -> SalesList:
        """Return a random list with the same marginals, and so without any preferences."""
        columns = self.columns.copy()
        if self.categories is None:
            for _ in range(CURVEBALL_ROUND_COUNT):
                _run_curveball_round(self.starts, columns, rng.permutation(self.shape[0]), self.shape[1], rng)
        else:
            sale_categories = self.categories[columns]
            shuffled_order = np.lexsort((rng.random(len(self)), sale_categories))
            columns[np.argsort(sale_categories, kind="stable")] = columns[shuffled_order]
        return SalesList.from_pairs(self.rows, columns, self.shape, self.categories)


@kernel
def _run_curveball_round(
    starts: np.ndarray, columns: np.ndarray, buyer_order: np.ndarray, product_count: int, rng: np.random.Generator
) -> None:
    """Pair consecutive buyers of `buyer_order`, and shuffle the products that only one of a pair has, in place."""
    buyer_counts = np.zeros(product_count, np.int64)
    tradable_sales = np.zeros(product_count, np.int64)
    for pair in range(len(buyer_order) // 2):
        for buyer in buyer_order[2 * pair : 2 * pair + 2]:
            for sale in range(starts[buyer], starts[buyer + 1]):
                buyer_counts[columns[sale]] += 1
        tradable_count = 0
        for buyer in buyer_order[2 * pair : 2 * pair + 2]:
            for sale in range(starts[buyer], starts[buyer + 1]):
                if buyer_counts[columns[sale]] == 1:
                    tradable_sales[tradable_count] = sale
                    tradable_count += 1
                buyer_counts[columns[sale]] = 0
        for last in range(tradable_count - 1, 0, -1):  # Fisher–Yates
            sale = tradable_sales[last]
            other_sale = tradable_sales[int(rng.random() * (last + 1))]
            product = columns[sale]
            columns[sale] = columns[other_sale]
            columns[other_sale] = product
