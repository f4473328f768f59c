"""A max-heap for numba kernels, which keeps the k products of lowest cost without allocating."""

import numpy as np

from tillwise.analysis.kernels import kernel


@kernel
def replace_top(costs: np.ndarray, products: np.ndarray, size: int, cost: float, product: int) -> None:
    """Replace the entry of highest cost, and restore the heap order in place.

    Args:
        costs: The heap's keys, shape (capacity,).
        products: The product index of each key, shape (capacity,).
        size: The number of leading entries that form the heap.
        cost: The new entry's key.
        product: The new entry's product index.
    """
    parent = 0
    while 2 * parent + 1 < size:
        child = 2 * parent + 1
        if child + 1 < size and costs[child + 1] > costs[child]:
            child += 1
        if costs[child] <= cost:
            break
        costs[parent] = costs[child]
        products[parent] = products[child]
        parent = child
    costs[parent] = cost
    products[parent] = product


@kernel
def sort_heap(costs: np.ndarray, products: np.ndarray) -> None:
    """Sort a full heap of `replace_top` in place, by ascending cost."""
    for last in range(len(costs) - 1, 0, -1):
        top_cost = costs[0]
        top_product = products[0]
        replace_top(costs, products, last, costs[last], products[last])
        costs[last] = top_cost
        products[last] = top_product
