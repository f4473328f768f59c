"""Builds small simulated sales lists, and implements the paper's definitions by brute force."""

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from tillwise.analysis.choice.purchases import Buyers, log_purchases
from tillwise.analysis.choice.sales_list import SalesList

FIRST_DATE = pd.Timestamp("2024-01-01")
FIRST_STAPLE = 120  # the products from this index onwards are bought repeatedly


def build_sales_list(is_bought, categories=None):
    """Convert a dense buyers × products matrix."""
    return SalesList.from_pairs(*np.nonzero(is_bought), np.shape(is_bought), categories)


def build_lines(products_by_customer):
    """Convert a mapping such as `{"ann": ["a", "b"]}` to sales lines."""
    pairs = [(customer, product) for customer, products in products_by_customer.items() for product in products]
    return pd.DataFrame(pairs, columns=["customer", "product"])


def compute_distances(buyers, products, is_manhattan):
    """Return the dense buyers × products matrix of distances."""
    return cdist(buyers, products, "cityblock" if is_manhattan else "euclidean")


def get_points(table):
    return table.filter(regex=r"^x\d+$").to_numpy()


def count_confusion_cells(is_bought, is_predicted):
    """Return the counts of both bought, only reality, only model and none bought."""
    cells = (is_bought & is_predicted, is_bought & ~is_predicted, ~is_bought & is_predicted, ~is_bought & ~is_predicted)
    return tuple(int(cell.sum()) for cell in cells)


def recount_confusion_cells(sales, buyers, products, is_manhattan=False):
    """Compute the confusion matrix from the published tables."""
    buyers = buyers[~buyers.light]
    is_bought = pd.crosstab(sales.customer, sales["product"]).loc[buyers.buyer, products["product"]].to_numpy() > 0
    distance_matrix = compute_distances(get_points(buyers), get_points(products), is_manhattan)
    return count_confusion_cells(is_bought, distance_matrix <= buyers.radius.to_numpy()[:, None])


def get_confusion_cells(counts):
    return counts.both_bought, counts.only_reality, counts.only_model, counts.none_bought


def simulate_aisle_sales(customer_count=400, aisle_count=4, product_count=120):
    """Customer i buys mostly in aisle i mod `aisle_count`, on random days of 2024. Products differ in popularity."""
    rng = np.random.default_rng(0)
    is_preferred = np.arange(customer_count)[:, None] % aisle_count == np.arange(product_count) % aisle_count
    draws = rng.random(is_preferred.shape)
    probabilities = np.where(is_preferred, 0.5, 0.04) * rng.uniform(0.3, 1, product_count)
    rows, columns = np.nonzero(draws < probabilities)
    return pd.DataFrame(
        {
            "customer": [f"c{row:03}" for row in rows],
            "product": [f"p{column:03}" for column in columns],
            "category": [f"aisle {column % aisle_count}" for column in columns],
            "date": FIRST_DATE + pd.to_timedelta(rng.integers(0, 360, len(rows)), "D"),
        }
    )


def simulate_repeat_sales(seed=0, customers=300, days=200):
    """Customer i visits weekly, buys staple i mod 6 on every second visit, and tries products of aisle i mod 4."""
    rng = np.random.default_rng(seed)
    lines = []
    for customer in range(customers):
        for visit, day in enumerate(range(customer % 7, days, 7)):
            index_in_aisle = rng.integers(30)
            aisle = customer % 4 if rng.random() < 0.85 else rng.integers(4)
            lines.append((customer, day, 4 * index_in_aisle + aisle))
            if visit % 2 == 0:
                lines.append((customer, day, FIRST_STAPLE + customer % 6))
    line_customers, line_days, line_products = np.array(lines).T
    return pd.DataFrame(
        {
            "customer": [f"c{customer:03}" for customer in line_customers],
            "product": [f"p{product:03}" for product in line_products],
            "category": [f"shelf {product % 20}" if product < FIRST_STAPLE else "staples" for product in line_products],
            "date": FIRST_DATE + pd.to_timedelta(line_days, "D"),
            "amount": 1.0 + line_products % 7,
        }
    )


def build_buyers_from_entries(entries, product_count):
    """Build `Buyers` with the ids b0, b1 and so on, from rows of buyer, product, day, quantity and amount."""
    lines = pd.DataFrame(entries, columns=["buyer", "product", "day", "quantity", "amount"]).astype(int)
    buyer_count = lines.buyer.max() + 1 if len(lines) else 0
    ids = pd.Series([f"b{row}" for row in range(buyer_count)], dtype="str")
    return Buyers(ids, log_purchases(lines.buyer.to_numpy(), lines, (buyer_count, product_count)))


def build_item_table(names, categories=None, **extra_columns):
    """Build an `Item` table with the ids p0, p1 and so on."""
    ids = [f"p{row}" for row in range(len(names))]
    columns = {"product": ids, "name": names, "category": categories, **extra_columns}
    return pd.DataFrame(columns).astype("str").assign(buyers=1, spend=1)
