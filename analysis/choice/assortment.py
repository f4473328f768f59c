"""Maps the ledger's products to the columns of a sales list, and finds each buyer's option in each category."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from tillwise.analysis.choice.purchases import Purchases
from tillwise.analysis.choice.sales_list import SalesList
from tillwise.runtime.errors.choice_errors import TooManyChoicesError
from tillwise.schemas.ledger_records import NO_CODE

MAX_CHOICE_COUNT = 30_000_000  # buyers × categories, if buying nothing is an option


@dataclass(frozen=True)
class Assortment:
    """The meaning of a sales list's columns.

    Attributes:
        products: Each column's product code, or NONE for the option of buying nothing, shape (column_count,).
        categories: In the option model, each column's category code in ascending order. Otherwise None.
        product_categories: The category code of every product in the ledger, by product code.
    """

    products: np.ndarray
    categories: np.ndarray | None
    product_categories: np.ndarray

    @classmethod
    def from_options(cls, products: np.ndarray, product_categories: np.ndarray, add_nothing: bool) -> Assortment:
        """Sort the codes `products` by category, and drop the categories that have only one option."""
        categories = product_categories[products]
        if add_nothing:
            distinct_categories = np.unique(categories)
            products = np.append(products, np.full(len(distinct_categories), NO_CODE))
            categories = np.append(categories, distinct_categories)
        order = np.argsort(categories, kind="stable")
        order = order[np.bincount(categories)[categories[order]] >= 2]
        return cls(products[order].astype(np.int32), categories[order].astype(np.int32), product_categories)

    @property
    def is_product(self) -> np.ndarray:
        """False for the columns that stand for buying nothing, shape (column_count,)."""
        return self.products != NO_CODE

    def list_purchases(self, purchases: Purchases) -> SalesList:
        """List every purchase of a product that has a column."""
        pairs = purchases.pairs
        columns = self._get_columns(pairs.columns)
        has_column = columns != NO_CODE
        return SalesList.from_pairs(pairs.rows[has_column], columns[has_column], (pairs.shape[0], len(self.products)))

    def list_choices(self, purchases: Purchases) -> SalesList:
        """List the sales that the model explains: all purchases, or in the option model one for each category."""
        if self.categories is None:
            return self.list_purchases(purchases)
        pairs = purchases.pairs
        columns = self._get_columns(pairs.columns)
        is_chosen = (columns != NO_CODE) & flag_top_spend_products(purchases, self.product_categories)
        rows = pairs.rows[is_chosen]
        columns = columns[is_chosen]
        if not self.is_product.all():
            nothing_rows, nothing_columns = self._list_nothing_choices(pairs)
            rows = np.concatenate([rows, nothing_rows])
            columns = np.concatenate([columns, nothing_columns])
        return SalesList.from_pairs(rows, columns, (pairs.shape[0], len(self.products)), self.categories)

    def _list_nothing_choices(self, pairs: SalesList) -> tuple[np.ndarray, np.ndarray]:
        """Return a row and a column for each category in which a buyer bought nothing."""
        assert self.categories is not None
        buyer_count = pairs.shape[0]
        nothing_columns = np.flatnonzero(~self.is_product)
        if buyer_count * len(nothing_columns) > MAX_CHOICE_COUNT:
            raise TooManyChoicesError(buyer_count, len(nothing_columns), MAX_CHOICE_COUNT)
        sale_categories = self.product_categories[pairs.columns]
        category_indices = pd.Index(self.categories[nothing_columns]).get_indexer(sale_categories)
        is_modelled = category_indices >= 0
        bought_nothing = np.ones((buyer_count, len(nothing_columns)), bool)
        bought_nothing[pairs.rows[is_modelled], category_indices[is_modelled]] = False
        rows, nothing_indices = bought_nothing.nonzero()
        return rows, nothing_columns[nothing_indices]

    def _get_columns(self, product_codes: np.ndarray) -> np.ndarray:
        column_by_product = np.full(len(self.product_categories), NO_CODE, np.int32)
        column_by_product[self.products[self.is_product]] = np.flatnonzero(self.is_product)
        return column_by_product[product_codes]


def flag_top_spend_products(purchases: Purchases, product_categories: np.ndarray) -> np.ndarray:
    """Flag each buyer's product of highest spend in each category, shape (sale_count,). The lowest code wins a tie."""
    categories = product_categories[purchases.pairs.columns]
    keys = purchases.pairs.rows.astype(np.int64) * (product_categories.max() + 2) + categories + 1
    order = np.lexsort((-purchases.spend, keys))
    is_top = np.zeros(len(keys), bool)
    is_top[order[np.diff(keys[order], prepend=-1) > 0]] = True
    return is_top & (categories != NO_CODE)
