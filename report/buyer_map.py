"""Builds figures 1 to 3 of Kosters et al. (1997): buyers and products on two coordinates of the choice space."""

import numpy as np
import pandas as pd

from tillwise.report.blocks import Chart, PlotlySpec, Table
from tillwise.report.figures import (
    BLUE,
    NEAR_BLACK,
    build_axis,
    build_figure,
    build_marker_trace,
    escape_text,
    round_to_list,
)
from tillwise.report.formatting import format_count, format_decimal, format_fixed_percent, truncate_text
from tillwise.report.money import format_count_with_noun
from tillwise.report.run_data import RunData
from tillwise.schemas.choice_tables import ChoiceSummary

PLANE_COLUMNS = ["x1", "x2"]
MAX_PLOTTED_PRODUCTS = 400
BINS_PER_AXIS = 30
BINS_PER_TABLE_ROW = 3
BIN_EDGE_DECIMALS = 6

# The axes span these quantiles, so that outliers do not compress the plot.
BUYER_QUANTILES = (0.005, 0.995)
PRODUCT_QUANTILES = (0.01, 0.99)


def has_preference_plane(choice: ChoiceSummary) -> bool:
    """Return whether the space has at least two coordinates besides popularity."""
    preference_dimensions = choice.dimensions - int(choice.popularity_axis)
    return preference_dimensions >= len(PLANE_COLUMNS)


def build_buyer_map(run: RunData, choice: ChoiceSummary, products: pd.DataFrame) -> Chart:
    """Build the map. Buyers are shown as a histogram, since the page must not show an individual customer.

    Args:
        run: The run whose buyers are read.
        choice: The summary of its choice space.
        products: `name` and `PLANE_COLUMNS` of the `ProductPoint` table, the most bought first.
    """
    products = products[:MAX_PLOTTED_PRODUCTS]
    product_points = products[PLANE_COLUMNS].to_numpy()
    buyer_points = run.read_table("choice/buyers.parquet", PLANE_COLUMNS).to_numpy()
    bounds = _compute_bounds(buyer_points, product_points)
    bin_counts, x_edges, y_edges = np.histogram2d(
        buyer_points[:, 0], buyer_points[:, 1], bins=BINS_PER_AXIS, range=bounds
    )
    product_trace = build_marker_trace(
        product_points[:, 0],
        product_points[:, 1],
        "Products",
        NEAR_BLACK,
        "cross",
        size=5,
        cliponaxis=True,
        opacity=0.6,
        hoverinfo="text",
        hovertext=[escape_text(truncate_text(name)) for name in products.name.tolist()],
    )
    spec = build_figure(
        [_build_heatmap_trace(bin_counts, x_edges, y_edges), product_trace],
        _build_coordinate_axis("First coordinate", x_edges),
        _build_coordinate_axis("Second coordinate", y_edges),
    )
    return Chart(
        "buyers_map",
        f"Half of the buyers gather in {format_fixed_percent(_compute_half_mass_area(bin_counts), 0)} of this plane",
        f"Buyers (shaded) and the {len(products):,} most bought products (crosses), on two of the space's "
        f"{format_count_with_noun(choice.dimensions, 'dimension')}. The paper's figures 1 to 3.",
        spec,
        _build_marginal_table(bin_counts, x_edges),
        is_half_width=True,
    )


def _compute_bounds(buyer_points: np.ndarray, product_points: np.ndarray) -> np.ndarray:
    """Compute [[x_min, x_max], [y_min, y_max]] from two arrays of shape (point_count, 2)."""
    buyer_limits = np.quantile(buyer_points, BUYER_QUANTILES, axis=0)
    product_limits = np.quantile(product_points, PRODUCT_QUANTILES, axis=0)
    limits = np.vstack([buyer_limits, product_limits])
    return np.column_stack([limits.min(axis=0), limits.max(axis=0)])


def _compute_half_mass_area(bin_counts: np.ndarray) -> float:
    """Compute the smallest fraction of the bins that contains half of the total count."""
    descending_counts = np.sort(bin_counts, axis=None)[::-1]
    cumulative_counts = descending_counts.cumsum()
    required_bin_count = np.searchsorted(cumulative_counts, cumulative_counts[-1] / 2) + 1
    return float(required_bin_count / bin_counts.size)


def _build_heatmap_trace(bin_counts: np.ndarray, x_edges: np.ndarray, y_edges: np.ndarray) -> PlotlySpec:
    return {
        "type": "heatmap",
        "x": round_to_list(x_edges, BIN_EDGE_DECIMALS),
        "y": round_to_list(y_edges, BIN_EDGE_DECIMALS),
        "z": bin_counts.T.astype(int).tolist(),
        "colorscale": [[0, "#ffffff"], [0.02, "#e4f0f8"], [0.25, "#8fc3e3"], [1, BLUE]],
        "zmin": 0,
        "colorbar": {"title": {"text": "Buyers"}, "thickness": 10, "outlinewidth": 0, "xpad": 0},
        "hovertemplate": "%{z:,} buyers<extra></extra>",
        "showlegend": False,
    }


def _build_coordinate_axis(title: str, bin_edges: np.ndarray) -> PlotlySpec:
    limits = round_to_list([bin_edges[0], bin_edges[-1]], BIN_EDGE_DECIMALS)
    return build_axis(title, range=limits, showgrid=False, zeroline=False)


def _build_marginal_table(bin_counts: np.ndarray, x_edges: np.ndarray) -> Table:
    rows = []
    for start in range(0, BINS_PER_AXIS, BINS_PER_TABLE_ROW):
        stop = start + BINS_PER_TABLE_ROW
        buyer_count = bin_counts[start:stop].sum()
        rows.append((f"{format_decimal(x_edges[start])} to {format_decimal(x_edges[stop])}", format_count(buyer_count)))
    return Table(("First coordinate", "Buyers"), rows)
