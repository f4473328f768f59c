"""Bins features, and lists the shapes that an effect may have over the bins.

A cell is one bin of a single feature, or one pair of bins of two features. A shape is a basis function with a value in
[0, 1] for each cell: a step, a window, a ramp, or the product of two steps.
"""

from collections.abc import Mapping, Sequence
from itertools import combinations
from math import prod

import numpy as np

from tillwise.schemas.uplift_records import Binning

SINGLE_BIN_COUNT = 24
PAIR_BIN_COUNT = 6  # for each feature of a pair
RAMP_QUANTILES = np.linspace(0, 1, 6)  # where a ramp may start or end
MIN_RAMP_BIN_COUNT = 3
MIN_WINDOW_SHARE = 0.1  # of the customers
MISSING_PRIOR_WEIGHT = 0.2  # of the missing-value indicator; steps, windows and ramps have 1 each

type Features = Mapping[str, np.ndarray]
"""One array of shape (row_count,) per feature name. NaN is a missing value."""


def build_binning(features: Features, names: Sequence[str]) -> Binning:
    """Split the one or two features in `names` into quantile bins. With no name, one cell holds every row."""
    bin_count = SINGLE_BIN_COUNT if len(names) == 1 else PAIR_BIN_COUNT
    return Binning(features=tuple(names), edges=tuple(_compute_edges(features[name], bin_count) for name in names))


def count_cells(binning: Binning) -> int:
    """Return the number of cells, including those for missing values."""
    return prod(_count_bins(edges) for edges in binning.edges)


def assign_cells(binning: Binning, features: Features) -> np.ndarray:
    """Return each row's cell index, as uint8 of shape (row_count,)."""
    row_count = len(next(iter(features.values())))
    cells = np.zeros(row_count, np.uint8)
    for name, edges in zip(binning.features, binning.edges, strict=True):
        values = features[name]
        cells *= _count_bins(edges)
        for edge in edges:  # several times as fast as a binary search
            cells += (values > edge).view(np.uint8)
        cells[np.isnan(values)] += len(edges) + 1
    return cells


def build_shapes(binning: Binning, population: Features) -> tuple[np.ndarray, np.ndarray]:
    """List the shapes of a binning.

    Args:
        binning: The cells over which the shapes are defined.
        population: The rows whose distribution sets the widths of windows and ramps.

    Returns:
        The shapes' values, shape (shape_count, cell_count), and their prior probabilities, shape (shape_count,).
    """
    counts = np.bincount(assign_cells(binning, population), minlength=count_cells(binning))
    counts = counts.reshape([_count_bins(edges) for edges in binning.edges])
    if counts.ndim == 1:
        families = [
            (_append_missing_bin(_build_steps(counts[:-1]), counts), 1.0),
            (_append_missing_bin(_build_windows(counts[:-1]), counts), 1.0),
            (_append_missing_bin(_build_ramps(counts[:-1]), counts), 1.0),
            (_build_missing_indicators(counts), MISSING_PRIOR_WEIGHT),
        ]
    else:
        families = [(_build_step_products(counts), 1.0)]
    weights = np.concatenate([np.full(len(shapes), weight / max(len(shapes), 1)) for shapes, weight in families])
    return np.vstack([shapes for shapes, _ in families]), weights / weights.sum()


def _count_bins(edges: Sequence[float]) -> int:
    """Count one bin up to each edge, one above the last edge, and one for NaN."""
    return len(edges) + 2


def _compute_edges(values: np.ndarray, bin_count: int) -> tuple[float, ...]:
    values = np.sort(values[~np.isnan(values)])
    if not len(values):
        return ()
    edges = values[np.arange(1, bin_count) * len(values) // bin_count]
    # A value that spans several quantiles gets an edge below it too, to separate the few 0s of a column of 1s.
    repeated_edges = edges[1:][edges[1:] == edges[:-1]]
    first_indices = np.searchsorted(values, repeated_edges)
    preceding_values = values[first_indices[first_indices > 0] - 1]
    edges = np.unique([*edges, *preceding_values])
    return tuple(edges[edges < values[-1]].tolist())


def _build_steps(counts: np.ndarray) -> np.ndarray:
    rising = np.triu(np.ones((len(counts), len(counts))))[1:]
    return np.vstack([rising, 1 - rising])


def _build_windows(counts: np.ndarray) -> np.ndarray:
    bounds = np.array(list(combinations(range(1, len(counts)), 2)), int).reshape(-1, 2)
    bins = np.arange(len(counts))
    windows = (bounds[:, :1] <= bins) & (bins < bounds[:, 1:])
    return windows[windows @ counts > MIN_WINDOW_SHARE * counts.sum()].astype(float)


def _build_ramps(counts: np.ndarray) -> np.ndarray:
    if len(counts) < MIN_RAMP_BIN_COUNT:
        return np.empty((0, len(counts)))
    quantiles = (counts.cumsum() - counts / 2) / counts.sum()
    rising = np.array([(quantiles - low) / (high - low) for low, high in combinations(RAMP_QUANTILES, 2)]).clip(0, 1)
    return np.vstack([rising, 1 - rising])


def _build_missing_indicators(counts: np.ndarray) -> np.ndarray:
    """Return the indicator of the last bin and its complement, or no shape if either would be empty."""
    if not 0 < counts[-1] < counts.sum():
        return np.empty((0, len(counts)))
    is_missing = np.eye(len(counts))[-1:]
    return np.vstack([is_missing, 1 - is_missing])


def _build_step_products(counts: np.ndarray) -> np.ndarray:
    """Return every product of one step per axis of `counts`. With no axis, that is the constant 1."""
    shapes = np.ones((1, 1))
    for axis in range(counts.ndim):
        marginal_counts = counts.sum(axis=1 - axis)
        shapes = np.kron(shapes, _append_missing_bin(_build_steps(marginal_counts[:-1]), marginal_counts))
    return shapes


def _append_missing_bin(shapes: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Append the column for missing values, which holds each shape's mean over the other rows."""
    return np.column_stack([shapes, shapes @ counts[:-1] / max(counts[:-1].sum(), 1)])
