"""Measures the precision of a customer's ten nearest new products on later purchases, beside `implicit`'s ALS.

    python -m benchmarks choice_recommend

Both have ten dimensions and every core. ALS gets the best of three tunings, chosen with hindsight; the space's design
comes from the past alone. Neither's tuning is timed. The time to match ALS is that of the shortest schedule that does.
"""

from functools import partial

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

from benchmarks.choice_data import encode_sales_list, load_complete_journey, simulate_drugstore_lines
from benchmarks.harness import measure_best_time, print_table
from benchmarks.peers import fit_als
from tillwise.analysis.choice.descent import run_to_completion
from tillwise.analysis.choice.design_selection import select_design
from tillwise.analysis.choice.fitting import start_solver
from tillwise.analysis.choice.sales_list import SalesList
from tillwise.analysis.choice.search import ProductIndex
from tillwise.analysis.choice.space import Space
from tillwise.config.choice_settings import SolverSettings
from tillwise.schemas.choice_tables import Design

DIMENSIONS = 10
OFFER_COUNT = 10
MIN_BUYERS = 20
MIN_PRODUCTS = 10
ALS_TUNINGS = ((0.01, 1), (10, 3), (50, 10))  # regularisation and confidence
CYCLE_COUNTS = (4, 6, 8, 12, 16, 20, 25, 30, 40, 50, 70, 110)


def split_by_date(lines: pd.DataFrame, cutoff_date: str) -> tuple[SalesList, csr_matrix]:
    """Return the filtered sales before `cutoff_date`, and the matrix of pairs that were first bought later."""
    past = lines[lines.date < cutoff_date]
    past = past[past.groupby("product").customer.transform("nunique") >= MIN_BUYERS]
    past = past[past.groupby("customer")["product"].transform("nunique") >= MIN_PRODUCTS]
    buyer_ids = pd.Index(past.customer.unique())
    product_ids = pd.Index(past["product"].unique())
    training = encode_sales_list(past, buyer_ids, product_ids)
    return training, csr_matrix(encode_sales_list(lines, buyer_ids, product_ids).matrix > training.matrix)


def fit_design(training: SalesList, design: Design, cycle_count: int | None) -> Space:
    return run_to_completion(start_solver(training, design, SolverSettings(cycles=cycle_count), seed=0))


def compare_models(name: str, training: SalesList, test: csr_matrix) -> dict[str, object]:
    buyer_count = training.shape[0]
    training_matrix = csr_matrix(training.matrix)

    def compute_precision(offers: np.ndarray) -> float:
        hit_count = test[np.arange(buyer_count).repeat(OFFER_COUNT), offers.ravel()].sum()
        return hit_count / (OFFER_COUNT * (test.getnnz(axis=1) > 0).sum())

    def score_space(space: Space) -> float:
        _, offers, _ = ProductIndex(space.products, space.is_manhattan).find_nearest(
            space.buyers, OFFER_COUNT, training
        )
        return compute_precision(offers)

    popularity_space = Space(np.zeros((buyer_count, 1)), 1 / training.popularity[:, None], is_manhattan=True)
    als_results = []
    for regularization, confidence in ALS_TUNINGS:
        fit = fit_als(training_matrix, DIMENSIONS, regularization, confidence, repeat_count=3)
        fit.scores[training_matrix.nonzero()] = -np.inf
        offers = np.argpartition(-fit.scores, OFFER_COUNT, axis=1)[:, :OFFER_COUNT]
        als_results.append((compute_precision(offers), fit.seconds))
    als_precision, als_seconds = max(als_results)

    design = select_design(training, DIMENSIONS, SolverSettings(), seed=0).design
    time_to_match = "never"
    for cycle_count in CYCLE_COUNTS:
        if score_space(fit_design(training, design, cycle_count)) >= als_precision:
            time_to_match = f"{measure_best_time(partial(fit_design, training, design, cycle_count)):.2f} s"
            break
    return {
        "Sales": name,
        "Popularity": f"{score_space(popularity_space):.4f}",
        "ALS": f"{als_precision:.4f} in {als_seconds:.2f} s",
        "The space": f"{score_space(fit_design(training, design, None)):.4f}",
        "Time to match ALS": time_to_match,
    }


def main() -> None:
    journey = load_complete_journey()
    cases = [(f"Complete Journey, from {date}", journey, date) for date in ("2017-07-01", "2017-09-01", "2017-10-01")]
    cases.append(("Simulated drugstore, from 2003-04-01", simulate_drugstore_lines(20_000), "2003-04-01"))
    with threadpool_limits(1, "blas"):  # as a run does
        print_table([compare_models(name, *split_by_date(lines, date)) for name, lines, date in cases])


if __name__ == "__main__":
    main()
