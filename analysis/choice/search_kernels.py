"""Implements the queries of `search.ProductIndex` as compiled kernels.

They compare reduced distances: the Manhattan distance, or the squared Euclidean one. The index's arrays are:

    blocks                        coordinates, shape (block_count, k, BLOCK_SIZE)
    block_products                product indices, shape (block_count, BLOCK_SIZE)
    lower_bounds, upper_bounds    bounding boxes, shape (k, block_count)
"""

import numpy as np

from tillwise.analysis.heap import replace_top, sort_heap
from tillwise.analysis.kernels import kernel

BLOCK_SIZE = 64
PADDING_COORDINATE = 1e100  # fills the last block's unused slots
MAX_DISTANCE = PADDING_COORDINATE / 2  # nearer than any padding, and farther than any product
TIE_RATIO = 1 + 1e-12  # no radius separates two distances within this ratio
OUTERMOST_RADIUS_FACTOR = 1.01  # for a radius that contains every product


@kernel
def compute_reduced_distance(
    buyers: np.ndarray, buyer: int, products: np.ndarray, product: int, is_manhattan: bool
) -> float:
    """Return the reduced distance between `buyers[buyer]` and `products[product]`."""
    total = 0.0
    for axis in range(buyers.shape[1]):
        difference = buyers[buyer, axis] - products[product, axis]
        total += abs(difference) if is_manhattan else difference * difference
    return total


@kernel
def rank_options(
    buyers: np.ndarray,
    products: np.ndarray,
    is_manhattan: bool,
    rows: np.ndarray,
    columns: np.ndarray,
    category_bounds: np.ndarray,
    max_rank: int,
    ranks: np.ndarray,
) -> None:
    """Increment each choice's element of `ranks` for every nearer option of its category, up to `max_rank`."""
    for sale in range(len(rows)):
        buyer = np.int64(rows[sale])
        chosen = np.int64(columns[sale])
        chosen_distance = compute_reduced_distance(buyers, buyer, products, chosen, is_manhattan)
        for option in range(category_bounds[chosen, 0], category_bounds[chosen, 1]):
            distance = compute_reduced_distance(buyers, buyer, products, option, is_manhattan)
            if option != chosen and (distance < chosen_distance or (distance == chosen_distance and option < chosen)):
                ranks[sale] += 1
                if ranks[sale] >= max_rank:
                    break


@kernel
def _fill_box_distances(
    point: np.ndarray, lower_bounds: np.ndarray, upper_bounds: np.ndarray, is_manhattan: bool, distances: np.ndarray
) -> None:
    for block in range(len(distances)):
        distances[block] = 0.0
    for axis in range(len(point)):
        coordinate = point[axis]
        for block in range(len(distances)):
            excess = max(max(lower_bounds[axis, block] - coordinate, coordinate - upper_bounds[axis, block]), 0.0)
            distances[block] += excess if is_manhattan else excess * excess


@kernel
def _fill_block_distances(
    point: np.ndarray, blocks: np.ndarray, block: int, is_manhattan: bool, distances: np.ndarray
) -> None:
    for slot in range(len(distances)):
        distances[slot] = 0.0
    for axis in range(len(point)):
        coordinate = point[axis]
        for slot in range(len(distances)):
            difference = coordinate - blocks[block, axis, slot]
            distances[slot] += abs(difference) if is_manhattan else difference * difference


@kernel
def count_within(
    points: np.ndarray,
    reduced_radii: np.ndarray,
    blocks: np.ndarray,
    lower_bounds: np.ndarray,
    upper_bounds: np.ndarray,
    is_manhattan: bool,
    bin_count: int,
    counts: np.ndarray,
) -> np.ndarray:
    """Add the products within each point's radius to `counts`, and return their histogram of distance ÷ radius."""
    histogram = np.zeros(bin_count, np.int64)
    box_distances = np.empty(len(blocks))
    distances = np.empty(BLOCK_SIZE)
    for row in range(len(points)):
        point = points[row]
        radius = reduced_radii[row]
        _fill_box_distances(point, lower_bounds, upper_bounds, is_manhattan, box_distances)
        for block in range(len(blocks)):
            if box_distances[block] <= radius:
                _fill_block_distances(point, blocks, block, is_manhattan, distances)
                inside_count = 0
                for slot in range(len(distances)):
                    inside_count += distances[slot] <= radius
                counts[row] += inside_count
                if bin_count == 0 or inside_count == 0:
                    continue
                for slot in range(BLOCK_SIZE):
                    if distances[slot] <= radius:
                        ratio = distances[slot] / max(radius, 1e-300)
                        fraction = ratio if is_manhattan else np.sqrt(ratio)
                        histogram[min(int(bin_count * fraction), bin_count - 1)] += 1
    return histogram


@kernel
def _find_minimum_index(values: np.ndarray) -> int:
    minimum_index = 0
    for index in range(len(values)):
        if values[index] < values[minimum_index]:
            minimum_index = index
    return minimum_index


@kernel
def _get_visited_block(nearest_block: int, step: int, block_count: int) -> int:
    """Permute the blocks so that the tree's branches around `nearest_block` come first, which prunes the most."""
    block = nearest_block ^ step
    return block if block < block_count else step


@kernel
def find_nearest(
    points: np.ndarray,
    blocks: np.ndarray,
    block_products: np.ndarray,
    lower_bounds: np.ndarray,
    upper_bounds: np.ndarray,
    is_manhattan: bool,
    excluded_starts: np.ndarray,
    excluded_columns: np.ndarray,
    result_starts: np.ndarray,
    neighbours: np.ndarray,
    neighbour_distances: np.ndarray,
) -> None:
    """Fill each point's slice of `neighbours` and `neighbour_distances`, which starts as a max-heap of infinities."""
    box_distances = np.empty(len(blocks))
    distances = np.empty(BLOCK_SIZE)
    excluded_by = np.zeros(block_products.size, np.int64)  # row + 1, so that it needs no reset
    for row in range(len(points)):
        point = points[row]
        heap_size = result_starts[row + 1] - result_starts[row]
        if heap_size == 0:
            continue
        heap_products = neighbours[result_starts[row] : result_starts[row + 1]]
        heap = neighbour_distances[result_starts[row] : result_starts[row + 1]]
        for sale in range(excluded_starts[row], excluded_starts[row + 1]):
            excluded_by[excluded_columns[sale]] = row + 1
        _fill_box_distances(point, lower_bounds, upper_bounds, is_manhattan, box_distances)
        nearest_block = _find_minimum_index(box_distances)
        for step in range(len(blocks)):
            block = _get_visited_block(nearest_block, step, len(blocks))
            if box_distances[block] < heap[0]:
                _fill_block_distances(point, blocks, block, is_manhattan, distances)
                for slot in range(BLOCK_SIZE):
                    if distances[slot] < heap[0] and distances[slot] < MAX_DISTANCE:
                        product = block_products[block, slot]
                        if excluded_by[product] != row + 1:
                            replace_top(heap, heap_products, heap_size, distances[slot], product)
        sort_heap(heap, heap_products)


@kernel
def find_best_radii(
    points: np.ndarray,
    products: np.ndarray,
    blocks: np.ndarray,
    block_products: np.ndarray,
    lower_bounds: np.ndarray,
    upper_bounds: np.ndarray,
    is_manhattan: bool,
    starts: np.ndarray,
    columns: np.ndarray,
    radii: np.ndarray,
) -> None:
    """Fill `radii` with the radius that contains the most purchases minus unbought products.

    An optimal radius ends just beyond a purchase, so the purchases divide the distances into rings. The search counts
    the unbought products in each ring, and drops the outermost ring once they are at least as many as the purchases.
    """
    box_distances = np.empty(len(blocks))
    distances = np.empty(BLOCK_SIZE)
    bought_by = np.zeros(block_products.size, np.int64)  # row + 1, so that it needs no reset
    for row in range(len(points)):
        ring_count = starts[row + 1] - starts[row]
        unbought_total = 0
        ring_edges = np.full(ring_count + 1, MAX_DISTANCE)
        unbought_counts = np.zeros(ring_count + 1, np.int64)
        for ring in range(ring_count):
            product = np.int64(columns[starts[row] + ring])
            bought_by[product] = row + 1
            ring_edges[ring] = compute_reduced_distance(points, row, products, product, is_manhattan)
        ring_edges.sort()
        ring_minima = ring_edges.copy()  # the distance to the nearest product in each ring
        _fill_box_distances(points[row], lower_bounds, upper_bounds, is_manhattan, box_distances)
        nearest_block = _find_minimum_index(box_distances)
        for step in range(len(blocks)):
            block = _get_visited_block(nearest_block, step, len(blocks))
            if box_distances[block] >= ring_minima[ring_count] * TIE_RATIO:
                continue
            _fill_block_distances(points[row], blocks, block, is_manhattan, distances)
            for slot in range(BLOCK_SIZE):
                is_in_range = distances[slot] < ring_minima[ring_count] * TIE_RATIO
                if is_in_range and bought_by[block_products[block, slot]] != row + 1:
                    ring = 0
                    bound = distances[slot] / TIE_RATIO
                    for edge_index in range(ring_count):
                        ring += ring_edges[edge_index] < bound
                    ring_minima[ring] = min(ring_minima[ring], distances[slot])
                    unbought_counts[ring] += 1
                    unbought_total += ring < ring_count
                    while ring_count and unbought_total >= ring_count:
                        ring_count -= 1
                        unbought_total -= unbought_counts[ring_count]

        exponent = 1.0 if is_manhattan else 0.5
        gain = 0
        best_gain = 0
        radii[row] = ring_minima[0] ** exponent / 2
        for ring in range(ring_count):
            gain += 1 - unbought_counts[ring]
            if gain > best_gain:
                best_gain = gain
                inner = ring_edges[ring] ** exponent
                next_distance = ring_minima[ring + 1]
                outer = (
                    next_distance**exponent if next_distance < MAX_DISTANCE else inner * OUTERMOST_RADIUS_FACTOR + 1e-9
                )
                radii[row] = (inner + outer) / 2
