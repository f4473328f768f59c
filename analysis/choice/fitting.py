"""Fits a space with the configured solver, and embeds further buyers in a fitted space."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from tillwise.analysis.choice.descent import Checkpoints
from tillwise.analysis.choice.error_counts import count_errors, fit_radii
from tillwise.analysis.choice.sales_list import Marginals, SalesList
from tillwise.analysis.choice.solver_logistic import embed_logistic_buyers, fit_logistic
from tillwise.analysis.choice.solver_network import train_network
from tillwise.analysis.choice.solver_options import embed_option_buyers, fit_option_model
from tillwise.analysis.choice.solver_radius import embed_radius_buyers, fit_radius_model
from tillwise.analysis.choice.space import Space
from tillwise.config.choice_settings import SolverSettings
from tillwise.schemas.choice_tables import Design, ErrorCounts

NETWORK_RUN_COUNT = 3
MAX_CURVE_BUYERS = 1000
MAX_CURVE_SALES = 20_000
CURVE_SPACING = 1.5  # the ratio between consecutive cycles of the learning curve


@dataclass(frozen=True)
class SpaceFit:
    """The best run's space and errors, and every run's learning curve."""

    space: Space
    counts: ErrorCounts
    cycles: pd.DataFrame  # schemas.choice.Cycle


def start_solver(
    sales: SalesList, design: Design, settings: SolverSettings, seed: int, run_index: int = 0, cycle_share: float = 1
) -> Checkpoints:
    """Start one run, which advances as it is iterated. `cycle_share` scales the fast solver's default cycle count."""
    # The seed's root stream would initialize the network at exactly the points that a simulation plants with that seed.
    rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(run_index,)))
    dimensions = design.dimensions
    is_manhattan = settings.distance == "manhattan"
    cycle_count = settings.cycles
    if settings.solver == "network":
        return train_network(sales, dimensions, is_manhattan, settings.radius_rule, cycle_count, run_index, rng)
    if sales.categories is not None:
        is_annealed = settings.minimizes_list_errors
        return fit_option_model(sales, dimensions, is_manhattan, is_annealed, cycle_count, cycle_share, rng)
    if design.popularity_axis:
        return fit_logistic(sales, dimensions, is_manhattan, cycle_count, cycle_share, rng)
    is_proportional = settings.minimizes_list_errors and settings.radius_rule == "proportional"
    return fit_radius_model(sales, dimensions, is_manhattan, is_proportional, cycle_count, cycle_share, rng)


def fit_space(
    sales: SalesList, design: Design, settings: SolverSettings, seed: int, *, record_curve: bool = True
) -> SpaceFit:
    """Keep the solver's run with the fewest errors. Without `record_curve`, only last cycles are recorded."""
    rng = np.random.default_rng(seed)
    is_sampled = sales.draw_buyer_mask(rng, max_buyers=MAX_CURVE_BUYERS, max_sales=MAX_CURVE_SALES)
    sample = sales.select_submatrix(is_sampled)

    def count_sample_errors(space: Space) -> ErrorCounts:
        return count_errors(fit_radii(space.select_buyers(is_sampled), sample, settings.radius_rule), sample)

    default_run_count = NETWORK_RUN_COUNT if settings.solver == "network" else 1
    min_errors = np.inf
    curve_rows = []
    for run_index in range(settings.runs or default_run_count):
        curve = {}
        next_recorded_cycle = 0.0
        for cycle, get_space in start_solver(sales, design, settings, seed, run_index):
            if record_curve and cycle >= next_recorded_cycle:
                curve[cycle] = count_sample_errors(get_space())
                next_recorded_cycle = max(cycle + 1, cycle * CURVE_SPACING)
        space = get_space()
        curve[cycle] = count_sample_errors(space)
        curve_rows += [(run_index + 1, cycle, counts.error, counts.relative_error) for cycle, counts in curve.items()]
        space = fit_radii(space, sales, settings.radius_rule)
        counts = count_errors(space, sales)
        if counts.errors < min_errors:
            min_errors = counts.errors
            best_space = space
            best_counts = counts
            best_run = run_index + 1
    cycles = pd.DataFrame(curve_rows, columns=["run", "cycle", "error", "relative_error"])
    cycles = cycles.astype({"relative_error": float}).assign(kept=cycles.run == best_run)
    return SpaceFit(best_space, best_counts, cycles)


def fit_shuffled(sales: SalesList, design: Design, settings: SolverSettings, seed: int) -> ErrorCounts:
    """Repeat the fit on a shuffled list. Whatever it explains there is overfitting."""
    shuffled_sales = sales.shuffle_pairs(np.random.default_rng(seed))
    return fit_space(shuffled_sales, design, settings, seed, record_curve=False).counts


def embed_buyers(space: Space, marginals: Marginals, sales: SalesList, settings: SolverSettings, seed: int) -> Space:
    """Embed new buyers, while the products stay fixed. A buyer without sales gets the mean point.

    Args:
        space: The fitted space.
        marginals: Those of the list that `space` was fitted to.
        sales: The new buyers' sales, with the columns of that list.
        settings: Those that `space` was fitted with.
        seed: Seeds the negative samples.

    Returns:
        The space with the new buyers' points and radii in place of the fitted ones.
    """
    points = np.tile(space.buyers.mean(axis=0), (sales.shape[0], 1))
    has_sales = sales.sizes > 0
    if has_sales.any():
        rng = np.random.default_rng(seed)
        active_sales = sales.select_submatrix(has_sales)
        if sales.categories is not None:
            points[has_sales] = embed_option_buyers(space, active_sales, settings.minimizes_list_errors, rng)
        elif space.bias is None:
            points[has_sales] = embed_radius_buyers(space, marginals, active_sales, rng)
        else:
            points[has_sales] = embed_logistic_buyers(space, marginals, active_sales, rng)
    embedded = replace(space, buyers=points)
    if space.radii is None:
        return embedded
    if space.radius_per_product is None:
        return fit_radii(embedded, sales, "fitted")
    return replace(embedded, radii=space.radius_per_product * sales.sizes)
