"""Simulated sales in shapes unlike the drugstore's, each with about as many lines as the paper's."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

FIRST_DATE = np.datetime64("2021-01-01")
LINES_PER_BASKET = 3
MIN_BASKETS_PER_CUSTOMER = 1.5  # without repeat purchases, the models have nothing to learn
SEGMENT_COUNT = 20  # a customer prefers the products whose code equals theirs modulo this
PREFERRED_PRODUCT_SHARE = 0.5
POPULARITY_EXPONENT = 3  # skews purchases towards low product codes
PERIOD_DAYS = 91
COST_TO_PERIOD_SPEND = 0.02  # between the two uplifts below, so that only good customers are worth a contact
SETTINGS_TEMPLATE = """
[transactions]
path = "sales"
[transactions.columns]
{columns}
[periods]
length = "3 months"
[campaign]
uplift_bad = 0.01
uplift_good = 0.05
cost_per_contact = {cost}
margin = 1.0
"""


@dataclass(frozen=True)
class Shape:
    """The dimensions of a simulated sales table."""

    line_count: int = 2_400_000
    customer_count: int = 64_000
    product_count: int = 8_000
    category_count: int = 96
    day_count: int = 365
    has_daily_files: bool = False
    id_length: int = 8

    def write(self, directory: Path) -> Path:
        """Write the sales and a settings file to `directory`, and return the settings file."""
        sales = self._simulate_sales()
        self._write_sales(sales, directory / "sales")
        columns = "\n".join(f'{name} = "{name}"' for name in sales.column_names)
        mean_period_spend = pc.sum(sales["amount"]).as_py() / self.customer_count * PERIOD_DAYS / self.day_count
        cost = round(mean_period_spend * COST_TO_PERIOD_SPEND)
        settings_file = directory / "tillwise.toml"
        settings_file.write_text(SETTINGS_TEMPLATE.format(columns=columns, cost=cost), encoding="utf-8")
        return settings_file

    def _simulate_sales(self) -> pa.Table:
        """Return the lines, sorted by date. Every customer has a basket, and every basket has a line."""
        rng = np.random.default_rng(0)
        visit_rates = rng.gamma(1, 1, self.customer_count)
        basket_count = max(self.line_count // LINES_PER_BASKET, int(self.customer_count * MIN_BASKETS_PER_CUSTOMER))
        repeat_basket_count = basket_count - self.customer_count
        repeat_customers = rng.choice(self.customer_count, repeat_basket_count, p=visit_rates / visit_rates.sum())
        basket_customers = rng.permutation(np.append(np.arange(self.customer_count), repeat_customers))
        extra_line_baskets = rng.integers(0, basket_count, self.line_count - basket_count)
        baskets = np.sort(np.append(np.arange(basket_count), extra_line_baskets))
        customers = basket_customers[baskets]
        products = self._draw_products(customers, rng)
        quantities = 1 + rng.poisson(0.3, self.line_count)
        prices = rng.lognormal(6, 0.6, self.product_count).round()
        return pa.table(
            {
                "customer": self._format_ids("C", customers),
                "date": FIRST_DATE + baskets * self.day_count // basket_count,
                "basket": self._format_ids("B", baskets),
                "product": self._format_ids("P", products),
                "category": self._format_ids("S", products % self.category_count),
                "quantity": quantities,
                "amount": quantities * prices[products],
            }
        )

    def _draw_products(self, customers: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return a product code for each line's customer code, shape (line_count,)."""
        products = (self.product_count * rng.random(self.line_count) ** POPULARITY_EXPONENT).astype(int)
        preferred_products = (products - products % SEGMENT_COUNT + customers % SEGMENT_COUNT) % self.product_count
        is_preferred = rng.random(self.line_count) < PREFERRED_PRODUCT_SHARE
        return np.where(is_preferred, preferred_products, products)

    def _format_ids(self, padding: str, codes: np.ndarray) -> pa.Array:
        return pc.utf8_lpad(pa.array(codes).cast(pa.string()), self.id_length, padding)

    def _write_sales(self, sales: pa.Table, sales_directory: Path) -> None:
        sales_directory.mkdir(parents=True)
        file_count = self.day_count if self.has_daily_files else 1
        offsets = np.searchsorted(sales["date"].to_numpy(), FIRST_DATE + np.arange(file_count))
        row_counts = np.diff(offsets, append=self.line_count)
        for index, (offset, row_count) in enumerate(zip(offsets, row_counts, strict=True)):
            csv.write_csv(sales.slice(offset, row_count), sales_directory / f"{index:04}.csv")


SHAPES = {
    "A million customers, two lines each": Shape(line_count=2_000_000, customer_count=1_000_000),
    "200,000 products": Shape(product_count=200_000),
    "5,000 categories": Shape(category_count=5_000),
    "1,000 daily files": Shape(day_count=1_000, has_daily_files=True),
    "Ids of 64 characters": Shape(id_length=64),
}
