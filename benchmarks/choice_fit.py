"""Measures how well and how fast the two solvers reproduce a sales list, and whether a planted dimension is found.

    python -m benchmarks choice_fit [fits|dimensions] [SALES...]

The network makes its three runs. Its time is that of its best run alone, up to the cycle of its lowest error. The fast
solver's time to match it is that of the shortest schedule that does as well. Kernels are compiled beforehand.
SALES are Parquet files with `basket` and `product`, whose large baskets are fitted too.
"""

import sys
import time
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from benchmarks.choice_data import encode_sales_list, load_complete_journey
from benchmarks.harness import print_table
from tillwise.analysis.choice.error_counts import count_errors, fit_radii
from tillwise.analysis.choice.fitting import NETWORK_RUN_COUNT, start_solver
from tillwise.analysis.choice.sales_list import SalesList
from tillwise.analysis.choice.solver_network import EVALUATION_INTERVAL
from tillwise.analysis.choice.space import Space
from tillwise.analysis.simulation.planted import PlantedSales, plant_option_model, plant_product_model
from tillwise.config.choice_settings import PAPER_MIN_PRODUCTS, SolverSettings
from tillwise.library import ChoiceSettings, ChoiceSpace, recovery
from tillwise.schemas.choice_tables import Design

PAPER_BASKET_COUNT = 228
PAPER_DIMENSIONS = 10
CYCLE_COUNTS = (5, 10, 20, 40, 80, 160, 320, 640, 1000)
PLANTED_CASES = ((2, 500, (25, 35)), (4, 200, (40, 60)), (10, 200, (40, 60)))  # dimensions, customers, products each


def generate_cases() -> Iterator[tuple[str, SalesList, int, SolverSettings]]:
    """Yield a label, a sales list, its dimension and the fast solver's settings."""
    for dimensions, customer_count, size_range in PLANTED_CASES:
        planted = plant_product_model(dimensions=dimensions, customers=customer_count, bought=size_range)
        settings = SolverSettings(objective="fit", radius="fitted")
        yield f"Planted, k = {dimensions}", encode_sales_list(planted.sales), dimensions, settings
    datasets = {"Complete Journey": load_complete_journey()}
    for path in map(Path, sys.argv[2:]):
        datasets[path.stem] = pd.read_parquet(path)
    for name, lines in datasets.items():
        pairs = lines[["basket", "product"]].drop_duplicates().rename(columns={"basket": "customer"})
        sizes = pairs.groupby("customer").size()
        large_baskets = sizes[sizes >= PAPER_MIN_PRODUCTS]
        for basket_count in (PAPER_BASKET_COUNT, len(large_baskets)):
            basket_ids = large_baskets.sample(basket_count, random_state=0).index
            sales = encode_sales_list(pairs[pairs.customer.isin(basket_ids)])
            label = f"{basket_count:,} {name} baskets, {len(sales) / sales.shape[1]:.1f} sales a product"
            yield label, sales, PAPER_DIMENSIONS, SolverSettings(objective="fit")


def measure_run(sales: SalesList, dimensions: int, settings: SolverSettings, run_index: int = 0) -> tuple[float, float]:
    """Return one run's lowest errors per sale, and the seconds that the solver took to reach them."""

    def compute_error(space: Space) -> float:
        return count_errors(fit_radii(space, sales, settings.radius_rule), sales).error

    measurements = []
    seconds = 0.0
    start = time.perf_counter()
    for cycle, get_space in start_solver(sales, Design(dimensions=dimensions), settings, seed=0, run_index=run_index):
        seconds += time.perf_counter() - start
        if settings.solver == "network" and cycle % EVALUATION_INTERVAL == 0:
            measurements.append((compute_error(get_space()), seconds))
        start = time.perf_counter()
    measurements.append((compute_error(get_space()), seconds))
    return min(measurements)


def compare_solvers() -> None:
    rows = []
    for label, sales, dimensions, fast_settings in generate_cases():
        network_settings = fast_settings.model_copy(update={"solver": "network"})
        for settings in (fast_settings, network_settings):
            measure_run(sales, dimensions, settings.model_copy(update={"cycles": 1}))
        fast_error, fast_seconds = measure_run(sales, dimensions, fast_settings)
        network_error, network_seconds = min(
            measure_run(sales, dimensions, network_settings, run_index) for run_index in range(NETWORK_RUN_COUNT)
        )
        time_to_match = "never"
        for cycle_count in CYCLE_COUNTS:
            error, seconds = measure_run(sales, dimensions, fast_settings.model_copy(update={"cycles": cycle_count}))
            if error <= network_error:
                time_to_match = f"{seconds:.2f} s, {network_seconds / seconds:.0f}× faster"
                break
        rows.append(
            {
                "List": label,
                "Fast solver": f"{fast_error:.4f} in {fast_seconds:.1f} s",
                "Network": f"{network_error:.3f} in {network_seconds:.1f} s",
                "Time to match it": time_to_match,
            }
        )
    print_table(rows)


def describe_recovery(planted: PlantedSales, settings: ChoiceSettings) -> str:
    space = ChoiceSpace.fit(planted.sales, settings)
    explained = recovery(planted.buyers, space.buyers.set_index("buyer")).explained
    return f"found {space.dimensions}; {explained:.1%} recovered"


def recover_dimensions() -> None:
    rows = []
    for dimensions in (2, 4, 6):
        product_model = plant_product_model(dimensions=dimensions, products=1000, bought=(40, 80))
        option_model = plant_option_model(dimensions=dimensions)
        rows.append(
            {
                "Planted dimension": dimensions,
                "Product model": describe_recovery(product_model, ChoiceSettings()),
                "Option model": describe_recovery(option_model, ChoiceSettings(model="option", objective="fit")),
            }
        )
    print_table(rows)


if __name__ == "__main__":
    parts = {"fits": compare_solvers, "dimensions": recover_dimensions}
    for part_name in sys.argv[1:2] or parts:
        parts[part_name]()
