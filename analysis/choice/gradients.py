"""Computes the gradients of the fast solvers' losses, in compiled float32 kernels.

In the product model, a point's row holds its k coordinates followed by a buyer's intercept or a product's bias. A
pair's score is intercept + bias − reduced distance, where the reduced distance is the Manhattan distance or the squared
Euclidean one. The model predicts a purchase where the score is positive.
"""

import numpy as np
from numpy import float32

from tillwise.analysis.choice.search_kernels import compute_reduced_distance
from tillwise.analysis.kernels import kernel

TILE_SIZE = 256  # products processed at once, so that they stay in the L1 cache
GROUP_SIZE = 32  # buyers who share one sample of negatives; each has one bit of a uint32 mask
MAX_LOGIT = 24
SQUARING_COUNT = 8  # exp(−z) ≈ (1 − z ÷ 2⁸) squared 8 times, since a call to exp is not vectorised
SQUARING_STEP = 1 / 2**SQUARING_COUNT
MIN_SOFTMAX_LOGIT = -12  # a less likely alternative gets no gradient
MAX_SOFTMAX_LOGIT = 500.0  # prevents overflow


@kernel
def _accumulate_tile(
    buyer: np.ndarray,
    tile: np.ndarray,
    size: int,
    weights: np.ndarray,
    steepness: np.float32,
    saturation: np.float32,
    is_manhattan: bool,
    slopes: np.ndarray,
    buyer_gradient: np.ndarray,
    tile_gradient: np.ndarray,
) -> None:
    """Add the gradients of one buyer's pairs with `size` products to `buyer_gradient` and `tile_gradient`.

    `tile` has shape (k + 1, TILE_SIZE), so that each inner loop is vectorised. `slopes` is a scratch buffer, which
    first holds the scores. `weights` and `steepness` are negative for sales. With z = steepness × score, a pair's slope
    is weight × σ(z) ÷ (1 + saturation × max(z, 0))²: the logistic loss, damped for badly misclassified pairs.
    """
    dimensions = len(buyer) - 1
    for slot in range(size):
        slopes[slot] = buyer[dimensions] + tile[dimensions, slot]
    for axis in range(dimensions):
        coordinate = buyer[axis]
        for slot in range(size):
            difference = coordinate - tile[axis, slot]
            slopes[slot] -= abs(difference) if is_manhattan else difference * difference
    slope_sum = float32(0)
    weighted_score_sum = float32(0)
    for slot in range(size):
        logit = steepness * slopes[slot]
        exponential = float32(1) - min(max(logit, float32(-MAX_LOGIT)), float32(MAX_LOGIT)) * float32(SQUARING_STEP)
        for _ in range(SQUARING_COUNT):
            exponential *= exponential
        damping = float32(1) + saturation * max(logit, float32(0))
        slope = weights[slot] / ((float32(1) + exponential) * damping * damping)
        slope_sum += slope
        weighted_score_sum += slope * slopes[slot]
        slopes[slot] = slope
        tile_gradient[dimensions, slot] += slope
    for axis in range(dimensions):
        coordinate = buyer[axis]
        term_sum = float32(0)
        for slot in range(size):
            difference = coordinate - tile[axis, slot]
            if is_manhattan:
                term = slopes[slot] if difference > 0 else -slopes[slot]
            else:
                term = float32(2) * slopes[slot] * difference
            term_sum += term
            tile_gradient[axis, slot] += term
        buyer_gradient[axis] -= term_sum
    buyer_gradient[dimensions] += slope_sum
    buyer_gradient[dimensions + 1] += weighted_score_sum


@kernel
def compute_product_gradients(
    starts: np.ndarray,
    columns: np.ndarray,
    buyers: np.ndarray,
    products: np.ndarray,
    steepness: np.ndarray,
    sale_weight: np.float32,
    saturation: np.float32,
    is_manhattan: bool,
    negative_pool: np.ndarray,
    importance_weights: np.ndarray,
    offsets: np.ndarray,
    sample_size: int,
    buyer_gradients: np.ndarray,
) -> np.ndarray:
    """Sum the product model's gradients over every sale, and over each buyer's sampled negatives.

    Args:
        starts: The sales list's CSR row pointers, from the first of `buyers` onwards.
        columns: The sales list's CSR column indices.
        buyers: Shape (buyer_count, k + 1).
        products: Shape (product_count, k + 1).
        steepness: Shape (buyer_count,).
        sale_weight: The weight of a sale.
        saturation: See `_accumulate_tile`.
        is_manhattan: False for the Euclidean distance.
        negative_pool: Shuffled product indices. A sampled product that the buyer bought gets weight 0.
        importance_weights: A sampled product's weight, shape (product_count,).
        offsets: Where each group's sample starts in `negative_pool`, shape (group_count,).
        sample_size: The length of each sample.
        buyer_gradients: Output, shape (buyer_count, k + 2). The last column is Σ slope × score, for fitting radii.

    Returns:
        The products' gradients, shape (product_count, k + 1).
    """
    width = products.shape[1]
    product_gradients = np.zeros(products.shape, float32)
    tile = np.zeros((width, TILE_SIZE), float32)
    tile_gradient = np.zeros((width, TILE_SIZE), float32)
    weights = np.zeros(TILE_SIZE, float32)
    slopes = np.zeros(TILE_SIZE, float32)
    sampled_weights = np.zeros(TILE_SIZE, float32)
    buyer_masks = np.zeros(len(products), np.uint32)  # which of the group's buyers bought each product
    sampled_masks = np.zeros(TILE_SIZE, np.uint32)
    sale_weights = np.zeros(TILE_SIZE, float32)
    for slot in range(TILE_SIZE):
        sale_weights[slot] = -sale_weight
    for group in range(len(offsets)):
        first_row = group * GROUP_SIZE
        end_row = min(len(buyers), (group + 1) * GROUP_SIZE)
        for row in range(first_row, end_row):
            buyer = buyers[row]
            gradient = buyer_gradients[row]
            for start in range(starts[row], starts[row + 1], TILE_SIZE):
                indices = columns[start : min(start + TILE_SIZE, starts[row + 1])]
                for product in indices:
                    buyer_masks[product] |= np.uint32(1 << (row - first_row))
                _gather_tile(products, indices, tile)
                _accumulate_tile(
                    buyer,
                    tile,
                    len(indices),
                    sale_weights,
                    -steepness[row],
                    saturation,
                    is_manhattan,
                    slopes,
                    gradient,
                    tile_gradient,
                )
                _scatter_tile(tile_gradient, indices, product_gradients)
        for start in range(offsets[group], offsets[group] + sample_size, TILE_SIZE):
            indices = negative_pool[start : min(start + TILE_SIZE, offsets[group] + sample_size)]
            for slot in range(len(indices)):
                sampled_masks[slot] = buyer_masks[indices[slot]]
                sampled_weights[slot] = importance_weights[indices[slot]]
            _gather_tile(products, indices, tile)
            for row in range(first_row, end_row):
                bit = np.uint32(1 << (row - first_row))
                for slot in range(len(indices)):
                    weights[slot] = float32(0) if sampled_masks[slot] & bit else sampled_weights[slot]
                buyer = buyers[row]
                gradient = buyer_gradients[row]
                _accumulate_tile(
                    buyer,
                    tile,
                    len(indices),
                    weights,
                    steepness[row],
                    saturation,
                    is_manhattan,
                    slopes,
                    gradient,
                    tile_gradient,
                )
            _scatter_tile(tile_gradient, indices, product_gradients)
        for sale in range(starts[first_row], starts[end_row]):
            buyer_masks[columns[sale]] = 0
    return product_gradients


@kernel
def _gather_tile(products: np.ndarray, indices: np.ndarray, tile: np.ndarray) -> None:
    for axis in range(products.shape[1]):
        for slot in range(len(indices)):
            tile[axis, slot] = products[np.uint32(indices[slot]), axis]


@kernel
def _scatter_tile(tile_gradient: np.ndarray, indices: np.ndarray, gradients: np.ndarray) -> None:
    """Add `tile_gradient` to the rows `indices` of `gradients`, and reset it to zero."""
    for axis in range(gradients.shape[1]):
        for slot in range(len(indices)):
            gradients[np.uint32(indices[slot]), axis] += tile_gradient[axis, slot]
            tile_gradient[axis, slot] = 0


@kernel
def compute_option_gradients(
    starts: np.ndarray,
    columns: np.ndarray,
    category_bounds: np.ndarray,
    buyers: np.ndarray,
    products: np.ndarray,
    steepness: float,
    saturation: float,
    is_manhattan: bool,
    offsets: np.ndarray,
    sample_size: int,
    buyer_gradients: np.ndarray,
) -> np.ndarray:
    """Sum the gradients of the softmax of −steepness × reduced distance, over each choice and sampled alternatives.

    Args:
        starts: The sales list's CSR row pointers, from the first of `buyers` onwards.
        columns: The sales list's CSR column indices.
        category_bounds: See `SalesList.category_bounds`.
        buyers: Coordinates, shape (buyer_count, k).
        products: Coordinates, shape (product_count, k).
        steepness: The softmax's inverse temperature.
        saturation: Damps the gradient of very unlikely choices.
        is_manhattan: False for the Euclidean distance.
        offsets: Where each buyer's sample starts in a category, as a fraction in [0, 1), shape (buyer_count,).
        sample_size: The largest number of alternatives for one choice.
        buyer_gradients: Output, shape (buyer_count, k).

    Returns:
        The products' gradients, shape (product_count, k).
    """
    product_gradients = np.zeros(products.shape, float32)
    options = np.zeros(sample_size + 1, np.int64)
    slopes = np.zeros(sample_size + 1, np.float64)
    for row in range(len(buyers)):
        for sale in range(starts[row], starts[row + 1]):
            chosen = np.int64(columns[sale])
            first_option = category_bounds[chosen, 0]
            alternative_count = category_bounds[chosen, 1] - category_bounds[chosen, 0] - 1
            sampled_count = min(sample_size, alternative_count)
            cursor = int(offsets[row] * alternative_count)
            chosen_distance = compute_reduced_distance(buyers, row, products, chosen, is_manhattan)
            normalizer = 1.0
            for slot in range(sampled_count):
                options[slot] = first_option + cursor + (first_option + cursor >= chosen)
                cursor = cursor + 1 if cursor + 1 < alternative_count else 0
                distance = compute_reduced_distance(buyers, row, products, options[slot], is_manhattan)
                logit = steepness * (chosen_distance - distance)
                if logit > MIN_SOFTMAX_LOGIT:
                    slopes[slot] = np.exp(min(logit, MAX_SOFTMAX_LOGIT)) * alternative_count / sampled_count
                else:
                    slopes[slot] = 0.0
                normalizer += slopes[slot]
            options[sampled_count] = chosen
            slopes[sampled_count] = 1 - normalizer
            scale = 1 / (normalizer * (1 + saturation * np.log(normalizer)) ** 2)
            for slot in range(sampled_count + 1):
                if slopes[slot] != 0:
                    slope = float32(slopes[slot] * scale)
                    product = options[slot]
                    for axis in range(buyers.shape[1]):
                        difference = buyers[row, axis] - products[product, axis]
                        if is_manhattan:
                            term = slope if difference > 0 else -slope
                        else:
                            term = float32(2) * slope * difference
                        buyer_gradients[row, axis] -= term
                        product_gradients[product, axis] += term
    return product_gradients
