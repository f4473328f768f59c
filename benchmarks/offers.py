"""Measure how many of a customer's first ten products are bought in the next four weeks, beside the usual peers.

New products and those bought before are evaluated separately, each among the customers who bought any of that kind.
The sales are limited to their 4,000 most bought products, so that EASE fits in memory. A peer gets the better of two
tunings, with hindsight. It also takes the paths of further sales: Parquet files with Tillwise's column names.
"""

import sys
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix

from benchmarks.choice_data import load_complete_journey, simulate_drugstore_lines
from benchmarks.harness import print_table
from benchmarks.peers import fit_als
from tillwise.library import ChoiceSpace

OFFER_COUNT = 10
HORIZON_DAYS = 28
PRODUCT_COUNT = 4000
SPLIT_FRACTIONS = (0.55, 0.7, 0.85)  # of the sales' days
TREND_HALF_LIFE_DAYS = 14
FAVOURITE_HALF_LIFE_DAYS = (60, 180)

type MethodScores = tuple[str, str, np.ndarray]
"""The kind of offer, the method's name, and scores of shape (customer_count, product_count)."""


def compute_peer_scores(purchases: csr_matrix, decayed_counts: dict[int, csr_matrix]) -> Iterator[MethodScores]:
    """Yield each peer's scores, once per tuning. `decayed_counts` is keyed by half-life in days."""
    recent_counts = decayed_counts[TREND_HALF_LIFE_DAYS]
    recent_shares = recent_counts.sum(axis=0).A / recent_counts.sum()
    yield "new", "Best sellers", recent_shares
    yield "new", "Best sellers", purchases.sum(axis=0).A
    for factor_count in (16, 64):
        yield "new", "ALS", fit_als(purchases, factor_count, regularization=30, confidence=3).scores
    gram = (purchases.T @ purchases).toarray()
    identity = np.identity(len(gram), np.float32)
    for ridge_penalty in (400, 2000):
        precision = np.linalg.inv(gram + ridge_penalty * identity)
        yield "new", "EASE", purchases @ (identity - precision / precision.diagonal())
    for half_life in FAVOURITE_HALF_LIFE_DAYS:
        yield "again", "Own favourites", decayed_counts[half_life].toarray() + recent_shares


def measure_hit_rates(sales: pd.DataFrame, split_date: pd.Timestamp) -> dict[tuple[str, str], float]:
    """Return the hit rate by kind of offer and method, trained on the sales before `split_date`."""
    past_sales = sales[sales.date < split_date]
    products = past_sales.drop_duplicates(["customer", "product"])["product"].value_counts().index[:PRODUCT_COUNT]
    past_sales = past_sales[past_sales["product"].isin(products)]
    customers = pd.Index(past_sales.customer.unique())

    def build_matrix(pairs: pd.DataFrame, values: pd.Series | float = 1.0) -> csr_matrix:
        pairs = pairs.assign(value=values)[pairs.customer.isin(customers) & pairs["product"].isin(products)]
        indices = (customers.get_indexer(pairs.customer), products.get_indexer(pairs["product"]))
        return csr_matrix((pairs.value, indices), (len(customers), len(products)), np.float32)

    purchase_days = past_sales.assign(days_ago=(split_date - past_sales.date).dt.days)
    purchase_days = purchase_days.drop_duplicates(["customer", "product", "days_ago"])
    purchases = build_matrix(purchase_days).sign()
    decayed_counts = {
        half_life: build_matrix(purchase_days, 0.5 ** (purchase_days.days_ago / half_life))
        for half_life in (TREND_HALF_LIFE_DAYS, *FAVOURITE_HALF_LIFE_DAYS)
    }
    later_sales = sales[sales.date.between(split_date, split_date + pd.Timedelta(days=HORIZON_DAYS), "left")]
    is_bought_later = build_matrix(later_sales).toarray() > 0
    was_bought = purchases.toarray() > 0
    is_candidate = {"again": was_bought, "new": ~was_bought}

    space = ChoiceSpace.fit(past_sales)
    offers_by_kind = {"new": space.recommend(count=OFFER_COUNT), "again": space.buy_again(count=OFFER_COUNT)}
    tillwise_scores = ((kind, "Tillwise", build_matrix(offers).toarray()) for kind, offers in offers_by_kind.items())
    hit_rates = {}
    for kind, method, scores in chain(compute_peer_scores(purchases, decayed_counts), tillwise_scores):
        is_relevant = is_bought_later & is_candidate[kind]
        top_products = np.where(is_candidate[kind], -scores, np.inf).argpartition(OFFER_COUNT, axis=1)[:, :OFFER_COUNT]
        hit_rate = np.take_along_axis(is_relevant, top_products, axis=1)[is_relevant.any(axis=1)].mean()
        hit_rates[kind, method] = max(hit_rate, hit_rates.get((kind, method), 0))
    return hit_rates


def main(*paths: str) -> None:
    datasets = {"Complete Journey": load_complete_journey(), "Simulated drugstore": simulate_drugstore_lines(10_000)}
    datasets |= {path.stem: pd.read_parquet(path).query("amount > 0") for path in map(Path, paths)}
    rows_by_kind = {"new": [], "again": []}
    for dataset_name, sales in datasets.items():
        duration = sales.date.max() - sales.date.min()
        split_dates = [(sales.date.min() + fraction * duration).normalize() for fraction in SPLIT_FRACTIONS]
        hit_rates = pd.DataFrame([measure_hit_rates(sales, split_date) for split_date in split_dates])
        hit_rates.columns = pd.MultiIndex.from_tuples(hit_rates.columns)
        for kind, rows in rows_by_kind.items():
            by_method = hit_rates[kind]
            lead = by_method.Tillwise / by_method.drop(columns="Tillwise").max(axis=1)
            means = {method: f"{mean:.3f}" for method, mean in by_method.mean().items()}
            rows.append({"Sales": dataset_name, **means, "Lead": f"{lead.mean():.2f}×", "Least": f"{lead.min():.2f}×"})
    for rows in rows_by_kind.values():
        print_table(rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
