"""Counts errors as in the paper's section 4, and finds the radii that minimize them."""

from dataclasses import replace

import numpy as np

from tillwise.analysis.choice.sales_list import SalesList
from tillwise.analysis.choice.search import RADIUS_BIN_COUNT, ProductIndex, rank_chosen_options
from tillwise.analysis.choice.space import Space
from tillwise.config.choice_settings import RadiusRule
from tillwise.schemas.choice_tables import ErrorCounts

FACTOR_HEADROOM = 1.001  # keeps the boundary sale inside the searched range
QUANTILE_GROWTH = 4


def flag_predicted_sales(space: Space, sales: SalesList) -> np.ndarray:
    """Return True for each sale that the model also predicts, shape (sale_count,)."""
    if space.radii is None:
        return rank_chosen_options(space, sales, max_rank=2) == 1
    return space.compute_distances(sales.rows, sales.columns) <= space.radii[sales.rows]


def count_errors(space: Space, sales: SalesList) -> ErrorCounts:
    """Return the confusion matrix. The option model predicts only in categories where the buyer made a choice."""
    true_positives = int(flag_predicted_sales(space, sales).sum())
    predicted_count = len(sales)
    if space.radii is not None:
        index = ProductIndex(space.products, space.is_manhattan)
        predicted_count = int(index.count_within(space.buyers, space.radii).sum())
    error_count = len(sales) + predicted_count - 2 * true_positives
    return ErrorCounts(
        both_bought=true_positives,
        only_reality=len(sales) - true_positives,
        only_model=predicted_count - true_positives,
        none_bought=sales.shape[0] * sales.shape[1] - true_positives - error_count,
        errors=error_count,
        naive_errors=len(sales),
        error=error_count / len(sales),
        relative_error=error_count / true_positives if true_positives else None,
    )


def fit_radii(space: Space, sales: SalesList, rule: RadiusRule) -> Space:
    """Return the same points with the radii that minimize the errors under `rule`. The option model has no radii."""
    if sales.categories is not None:
        return space
    index = ProductIndex(space.products, space.is_manhattan)
    if rule == "fitted":
        return replace(space, radii=index.find_best_radii(space.buyers, sales), radius_per_product=None)
    factor = _find_best_factor(space, sales, index)
    return replace(space, radii=factor * sales.sizes, radius_per_product=factor)


def _find_best_factor(space: Space, sales: SalesList, index: ProductIndex) -> float:
    """Grid-search the radius per product bought. The range grows until false positives alone exceed the best error."""
    required_factors = np.sort(space.compute_distances(sales.rows, sales.columns) / sales.sizes[sales.rows])
    quantile = len(sales) / np.prod(sales.shape)
    best_factor = 0.0
    min_errors = np.inf
    while True:
        boundary_sale = min(int(quantile * len(sales)), len(sales) - 1)
        max_factor = required_factors[boundary_sale] * FACTOR_HEADROOM + 1e-12
        factors = max_factor * np.arange(1, RADIUS_BIN_COUNT + 1) / RADIUS_BIN_COUNT
        predicted_counts = index.count_pairs_by_radius(space.buyers, max_factor * sales.sizes)
        true_positives = np.searchsorted(required_factors, factors)
        errors = len(sales) + predicted_counts - 2 * true_positives
        if errors.min() < min_errors:
            min_errors = errors.min()
            ties = np.flatnonzero(errors == min_errors)
            best_factor = factors[ties[len(ties) // 2]]
        if quantile >= 1 or predicted_counts[-1] - true_positives[-1] >= min_errors:
            return float(best_factor)
        quantile *= QUANTILE_GROWTH
