"""Finds each product's nearest neighbours, and computes a two-dimensional layout of the assortment."""

import numpy as np

from tillwise.analysis.choice.sales_list import SalesList
from tillwise.analysis.choice.search import ProductIndex
from tillwise.analysis.kernels import kernel

LAYOUT_NEIGHBOUR_COUNT = 10
NEGATIVES_PER_EDGE = 5
EDGE_UPDATE_BUDGET = 8_000_000  # determines the number of epochs, within EPOCH_RANGE
EPOCH_RANGE = (30, 200)
INITIAL_WIDTH = 10.0
INITIAL_JITTER = 1e-3
REPULSION_SOFTENING = 0.05


def find_neighbours(points: np.ndarray, count: int, is_manhattan: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Find the `count` nearest other points for each of `points` (point_count, k). See `ProductIndex.find_nearest`."""
    indices = np.arange(len(points), dtype=np.int32)
    self_pairs = SalesList(indices, indices, (len(points), len(points)))
    return ProductIndex(points, is_manhattan).find_nearest(points, count, excluded=self_pairs)


def compute_map_layout(points: np.ndarray, rows: np.ndarray, neighbours: np.ndarray, seed: int) -> np.ndarray:
    """Project points onto a plane. Points of one or two dimensions keep their coordinates.

    From the first two principal components, neighbours attract and random pairs repel, as in LargeVis and UMAP. So only
    local distances are meaningful.

    Args:
        points: Shape (point_count, k).
        rows: The first point of each edge of the neighbour graph, shape (edge_count,).
        neighbours: The second point of each edge.
        seed: Seeds the jitter and the negative samples.

    Returns:
        Coordinates in arbitrary units, shape (point_count, 2).
    """
    if points.shape[1] <= 2:
        return np.pad(points, ((0, 0), (0, 2 - points.shape[1])))
    rng = np.random.default_rng(seed)
    centred = points - points.mean(axis=0)
    _, eigenvectors = np.linalg.eigh(np.einsum("ij,ik->jk", centred, centred))
    layout = centred @ eigenvectors[:, ::-1][:, :2]
    layout = layout * INITIAL_WIDTH / (np.ptp(layout) or 1)
    layout = np.ascontiguousarray(layout + rng.normal(0, INITIAL_JITTER, layout.shape))
    epoch_count = int(np.clip(EDGE_UPDATE_BUDGET / len(rows), *EPOCH_RANGE))
    for epoch in range(epoch_count):
        _run_layout_epoch(layout, rows, neighbours, rng.permutation(len(layout)), 1 - epoch / epoch_count)
    return layout


@kernel
def _run_layout_epoch(
    layout: np.ndarray, rows: np.ndarray, neighbours: np.ndarray, negatives: np.ndarray, learning_rate: float
) -> None:
    cursor = 0
    for edge in range(len(rows)):
        point = rows[edge]
        other = neighbours[edge]
        attraction = -2 / (1 + (layout[point, 0] - layout[other, 0]) ** 2 + (layout[point, 1] - layout[other, 1]) ** 2)
        for axis in range(2):
            step = learning_rate * attraction * (layout[point, axis] - layout[other, axis]) / 2
            layout[point, axis] += step
            layout[other, axis] -= step
        x = layout[point, 0]
        y = layout[point, 1]
        x_step = 0.0
        y_step = 0.0
        for _ in range(NEGATIVES_PER_EDGE):
            other = negatives[cursor]
            cursor = cursor + 1 if cursor + 1 < len(negatives) else 0
            squared_distance = (x - layout[other, 0]) ** 2 + (y - layout[other, 1]) ** 2
            repulsion = learning_rate / ((REPULSION_SOFTENING + squared_distance) * (1 + squared_distance))
            x_step += repulsion * (x - layout[other, 0])
            y_step += repulsion * (y - layout[other, 1])
        layout[point, 0] = x + x_step
        layout[point, 1] = y + y_step
