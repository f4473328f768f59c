"""Initializes the fast solvers' points. From random points, a low-dimensional space converges to a folded optimum."""

import numpy as np
from scipy.sparse import csr_array, diags_array
from scipy.sparse.csgraph import dijkstra

from tillwise.analysis.choice.sales_list import SalesList

OVERSAMPLING_DIMENSIONS = 6
POWER_ITERATION_COUNT = 3
MIN_RELATIVE_VARIANCE = 1e-5
MIN_VARIANCE = 1e-10
MIN_EIGENVALUE = 1e-9
MAX_ISOMAP_BUYERS = 2000
MAX_ISOMAP_SALES = 300_000
LANDMARK_COUNT = 200
GRAPH_NEIGHBOUR_COUNT = 30
MAX_EDGE_LENGTH = 1.01  # minus the cosine similarity; above 1, because a sparse graph has no edge of length 0


def initialize_spectral(sales: SalesList, dimensions: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Approximate a correspondence analysis by power iteration.

    Returns:
        Buyers (buyer_count, dimensions) and products (product_count, dimensions), with unit variance on each axis.
    """
    buyer_weights = np.maximum(sales.sizes, 1).astype(np.float32)[:, None]
    product_weights = np.maximum(sales.popularity, 1).astype(np.float32)[:, None]
    matrix = sales.matrix
    products = rng.standard_normal((sales.shape[1], dimensions + OVERSAMPLING_DIMENSIONS), np.float32)
    for _ in range(POWER_ITERATION_COUNT):
        buyers = matrix @ _whiten_points(products, product_weights) / buyer_weights
        products = matrix.T @ buyers / product_weights
    buyers = _whiten_points(buyers, buyer_weights)
    products = _whiten_points(products, product_weights)
    return buyers[:, :dimensions], products[:, :dimensions]


def _whiten_points(points: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Apply weighted PCA whitening, with the axis of highest variance first. A degenerate axis becomes 0."""
    points = points - (weights * points).sum(axis=0) / weights.sum()
    covariance = np.einsum("ij,ik->jk", points * weights, points, optimize=True) / weights.sum()
    variances, axes = np.linalg.eigh(covariance)
    has_variance = variances > MIN_RELATIVE_VARIANCE * variances[-1] + MIN_VARIANCE
    scales = np.where(has_variance, np.maximum(variances, MIN_VARIANCE) ** -0.5, 0)
    return points @ (axes * scales)[:, ::-1].astype(np.float32)


def initialize_isomap(sales: SalesList, dimensions: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Embed a sample of buyers by landmark Isomap, and the products and other buyers by averaging.

    Returns:
        Buyers (buyer_count, dimensions) and products (product_count, dimensions).
    """
    is_sampled = sales.draw_buyer_mask(rng, max_buyers=MAX_ISOMAP_BUYERS, max_sales=MAX_ISOMAP_SALES)
    sample = sales.select_submatrix(is_sampled)
    path_lengths, landmarks = _compute_landmark_paths(sample, rng)
    centred_squares = path_lengths**2 - (path_lengths[:, landmarks] ** 2).mean(axis=1, keepdims=True)
    centred_squares -= centred_squares.mean(axis=0)
    eigenvalues, eigenvectors = np.linalg.eigh(-centred_squares[:, landmarks])
    rank = min(dimensions, int((eigenvalues > MIN_EIGENVALUE).sum()))
    projection = eigenvectors[:, ::-1][:, :rank] / np.sqrt(eigenvalues[::-1][:rank])
    sample_points = np.zeros((sample.shape[0], dimensions))
    sample_points[:, :rank] = -centred_squares.T @ projection

    matrix = sales.matrix
    is_sold = sample.popularity > 0
    sold_products = average_points(sample.matrix.T, sample_points)[is_sold]
    buyers = average_points(matrix[:, is_sold], sold_products)
    buyers[is_sampled] = sample_points
    return buyers, average_points(matrix.T, buyers)


def average_points(matrix: csr_array, points: np.ndarray) -> np.ndarray:
    """Average the `points` (column_count, k) that each row of a binary `matrix` selects. An empty row gives 0."""
    return matrix @ points / np.maximum(matrix.sum(axis=1), 1)[:, None]


def _compute_landmark_paths(sales: SalesList, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Find shortest paths in the buyers' nearest-neighbour graph by cosine similarity.

    Returns:
        Path lengths, shape (landmark_count, buyer_count), and the landmarks' buyer indices.
    """
    buyer_count = sales.shape[0]
    neighbour_count = min(GRAPH_NEIGHBOUR_COUNT, buyer_count)
    unit_rows = diags_array(np.maximum(sales.sizes, 1).astype(np.float32) ** -0.5) @ sales.matrix
    similarity_matrix = (unit_rows @ unit_rows.T).toarray()
    rows = np.repeat(np.arange(buyer_count), neighbour_count)
    columns = np.argpartition(similarity_matrix, -neighbour_count, axis=1)[:, -neighbour_count:].ravel()
    similarities = similarity_matrix[rows, columns]
    is_edge = similarities > 0
    edge_lengths = MAX_EDGE_LENGTH - similarities[is_edge]
    graph = csr_array((edge_lengths, (rows[is_edge], columns[is_edge])), (buyer_count, buyer_count))
    landmarks = rng.permutation(buyer_count)[:LANDMARK_COUNT]
    path_lengths = dijkstra(graph, directed=False, indices=landmarks)
    is_reachable = np.isfinite(path_lengths)
    return np.where(is_reachable, path_lengths, path_lengths[is_reachable].max() + 1), landmarks
