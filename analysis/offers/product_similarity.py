"""Learns product similarity in three ways: choice-space embeddings, low-rank regression and nearest neighbours."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from tillwise.analysis.choice.purchases import PurchaseLog
from tillwise.analysis.choice.sales_list import SalesList
from tillwise.analysis.choice.solver_logistic import compute_ridge_penalty, fit_logistic
from tillwise.analysis.heap import replace_top
from tillwise.analysis.kernels import kernel
from tillwise.analysis.offers.purchase_features import PurchaseFeatures

MAX_PRODUCTS = 20_000
MIN_BUYERS = 2
SPACE_DIMENSIONS = 11
SPACE_CYCLES = 8
FACTOR_COUNT = 48
EMBEDDING_SIZE = SPACE_DIMENSIONS + FACTOR_COUNT
SVD_OVERSAMPLES = 8
SVD_ITERATIONS = 4
RANK_TOLERANCE = 1e-4  # relative to the largest squared singular value
RIDGE_INDEX = 10  # the ridge penalty is twice the squared singular value at this index
COUNT_SMOOTHING = 10.0  # added to a count that scales a weight
PRODUCT_DAMPING_POWER = -0.25
CUSTOMER_DAMPING_POWER = -0.3
CUSTOMER_NEIGHBOUR_COUNT = 20  # products bought by the same customers
VISIT_NEIGHBOUR_COUNT = 12  # products bought on the same visits
MAX_GROUP_SIZE = 128  # only this many of a customer's or a visit's products count towards neighbours
VISIT_HALF_LIFE_DAYS = 180
MIN_WEIGHT = 1e-6
EPSILON = 1e-30


@dataclass(frozen=True)
class ProductSimilarity:
    """Embeddings and neighbours of the products that enough sampled customers bought. Each array has a row for each.

    Attributes:
        products: Product codes, ascending.
        penetration: The share of customers who have bought the product, weighted by their activity.
        embeddings: Shape (product_count, EMBEDDING_SIZE): the choice space, then the regression's factors. A customer's
            affinity for a product is the dot product of their embeddings.
        input_embeddings: What one purchase adds to the customer's embedding. Same shape.
        neighbours: Product codes: `CUSTOMER_NEIGHBOUR_COUNT` columns, then `VISIT_NEIGHBOUR_COUNT` columns.
        similarities: Of the neighbours, scaled to a mean of 1. It is 0 where a product has fewer neighbours.
        prior_strength: The number of purchases that moves a customer halfway from the centre to their products.
    """

    products: np.ndarray
    penetration: np.ndarray
    embeddings: np.ndarray
    input_embeddings: np.ndarray
    neighbours: np.ndarray
    similarities: np.ndarray
    prior_strength: float


def fit_product_similarity(log: PurchaseLog, features: PurchaseFeatures, rng: np.random.Generator) -> ProductSimilarity:
    """Fit to a sample of customers' `log` and its `features`, in time linear in the number of purchases."""
    pairs = features.pairs
    is_modelled = np.zeros(pairs.shape[1], bool)
    is_modelled[np.argsort(-pairs.popularity, kind="stable")[:MAX_PRODUCTS]] = True
    is_modelled &= pairs.popularity >= MIN_BUYERS
    has_several_products = features.sum_by_customer(is_modelled[pairs.columns]) >= 2
    is_used_pair = is_modelled[pairs.columns] & has_several_products[pairs.rows]
    is_modelled &= np.bincount(pairs.columns[is_used_pair], minlength=len(is_modelled)) > 0
    products = np.flatnonzero(is_modelled).astype(np.int32)
    if not len(products):
        return _build_empty_similarity()

    sales = pairs.select_submatrix(has_several_products, is_modelled)
    interest = features.interest[is_used_pair].clip(MIN_WEIGHT)
    interest_matrix = csr_array((interest, sales.columns, sales.starts.astype(np.int32)), sales.shape)
    activity = features.sum_by_customer(features.interest)[has_several_products] + np.float32(MIN_WEIGHT)
    space_embeddings, space_inputs, prior_strength = _fit_space_embeddings(sales, rng)
    factor_embeddings, factor_inputs = _fit_factor_embeddings(sales, interest_matrix, rng)
    customer_neighbours, customer_similarities = find_neighbours(interest_matrix, CUSTOMER_NEIGHBOUR_COUNT)
    visit_neighbours, visit_similarities = find_neighbours(_build_visit_matrix(log, is_modelled), VISIT_NEIGHBOUR_COUNT)
    return ProductSimilarity(
        products=products,
        penetration=sales.matrix.T @ (activity / activity.sum()),
        embeddings=np.hstack([space_embeddings, factor_embeddings], dtype=np.float32),
        input_embeddings=np.hstack([space_inputs, factor_inputs], dtype=np.float32),
        neighbours=products[np.hstack([customer_neighbours, visit_neighbours])],
        similarities=np.hstack([customer_similarities, visit_similarities]),
        prior_strength=prior_strength,
    )


def find_neighbours(groups: csr_array, neighbour_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Find each product's nearest neighbours by squared cosine similarity, shrunk for rarely bought products.

    Args:
        groups: Weights of shape (group_count, product_count). A group is a customer or a visit.

    Returns:
        The neighbours' column indices and their similarities, unordered, each (product_count, neighbour_count).
    """
    groups = groups.copy()
    group_sizes = np.diff(groups.indptr)
    for row in np.flatnonzero(group_sizes > MAX_GROUP_SIZE):
        weights = groups.data[groups.indptr[row] : groups.indptr[row + 1]]
        weights[np.argsort(-weights, kind="stable")[MAX_GROUP_SIZE:]] = 0
    groups.data *= np.repeat(((group_sizes + COUNT_SMOOTHING) ** -0.5).astype(np.float32), group_sizes)
    groups.eliminate_zeros()

    by_product = groups.tocsc()
    squared_norms = np.bincount(groups.indices, groups.data**2, groups.shape[1])
    inverse_norms = (1 / (squared_norms + np.median(squared_norms) / 2 + 1e-12)).astype(np.float32)
    neighbours = np.zeros((groups.shape[1], neighbour_count), np.int32)
    costs = np.zeros(neighbours.shape, np.float32)
    _fill_neighbours(
        by_product.indptr,
        by_product.indices.astype(np.uint32),
        by_product.data,
        groups.indptr,
        groups.indices.astype(np.uint32),
        groups.data,
        inverse_norms,
        neighbours,
        costs,
    )
    mean_cost = squared_norms @ costs.mean(axis=1) / squared_norms.sum()
    return neighbours, costs / np.float32(mean_cost - EPSILON)


def _build_empty_similarity() -> ProductSimilarity:
    embeddings = np.zeros((0, EMBEDDING_SIZE), np.float32)
    similarities = np.zeros((0, CUSTOMER_NEIGHBOUR_COUNT + VISIT_NEIGHBOUR_COUNT), np.float32)
    return ProductSimilarity(
        products=np.zeros(0, np.int32),
        penetration=np.zeros(0, np.float32),
        embeddings=embeddings,
        input_embeddings=embeddings,
        neighbours=similarities.astype(np.int32),
        similarities=similarities,
        prior_strength=1.0,
    )


def _fit_space_embeddings(sales: SalesList, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, float]:
    """Fit the logistic choice space, and return its embeddings, input embeddings and prior strength.

    The input embeddings locate a customer by one Newton step from the centre of the space.
    """
    checkpoints = list(fit_logistic(sales, SPACE_DIMENSIONS + 1, False, SPACE_CYCLES, 1, rng))
    _, get_space = checkpoints[-1]
    embeddings = get_space().products[:, :-1]  # without the popularity axis
    product_shares = sales.popularity / len(sales)
    embeddings = embeddings - product_shares @ embeddings
    variance = (product_shares @ embeddings**2).mean() + 1e-9
    return embeddings, embeddings / variance, compute_ridge_penalty(sales) / (2 * variance)


def _fit_factor_embeddings(
    sales: SalesList, interest_matrix: csr_array, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Fit a low-rank ridge regression of each product on all products, as in EASE.

    Returns:
        The embeddings and the input embeddings, each of shape (product_count, FACTOR_COUNT).
    """
    product_damping = ((sales.popularity + COUNT_SMOOTHING) ** PRODUCT_DAMPING_POWER).astype(np.float32)[:, None]
    customer_damping = ((sales.sizes + COUNT_SMOOTHING) ** CUSTOMER_DAMPING_POWER).astype(np.float32)
    damped_matrix = interest_matrix.copy()
    damped_matrix.data *= customer_damping[sales.rows] * product_damping[sales.columns, 0]
    vectors, eigenvalues = _compute_right_singular_vectors(damped_matrix, rng)

    embeddings = vectors * product_damping  # the prediction divided by the square root of the product's buyer count
    embeddings /= np.sqrt(sales.popularity @ (embeddings**2).mean(axis=1) / len(sales)) + EPSILON
    ridge_penalty = 2 * eigenvalues[RIDGE_INDEX]
    return embeddings, vectors * product_damping * eigenvalues / (eigenvalues + ridge_penalty + EPSILON)


def _compute_right_singular_vectors(matrix: csr_array, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return the leading `FACTOR_COUNT` right singular vectors and squared singular values, by subspace iteration.

    It skips the left vectors, and pads a matrix of lower rank with zeros. On 450,000 simulated purchases of 10,000
    products it takes 0.09 s, where scikit-learn's `randomized_svd` takes 0.14 s.
    """
    vectors = rng.standard_normal((matrix.shape[1], FACTOR_COUNT + SVD_OVERSAMPLES), np.float32)
    for _ in range(SVD_ITERATIONS):
        projection = (matrix.T @ (matrix @ vectors)).astype(float)
        ascending_squares, ascending_rotation = np.linalg.eigh(projection.T @ projection)
        eigenvalues = np.sqrt(ascending_squares[::-1].clip(0))
        is_in_rank = eigenvalues > RANK_TOLERANCE * eigenvalues[0]
        rotation = ascending_rotation[:, ::-1] * is_in_rank / (eigenvalues + EPSILON)
        vectors = (projection @ rotation).astype(np.float32)
    return vectors[:, :FACTOR_COUNT], eigenvalues[:FACTOR_COUNT]


def _build_visit_matrix(log: PurchaseLog, is_modelled: np.ndarray) -> csr_array:
    """Return recency weights with one row per customer and day, and one column per modelled product."""
    entries = np.flatnonzero(is_modelled[log.product])
    days_ago = log.day.max() - log.day[entries]
    day_count = days_ago.max() + 1
    visit_keys = log.buyer[entries].astype(np.int64) * day_count + days_ago
    sorted_keys = np.sort(visit_keys * len(is_modelled) + log.product[entries])
    visit_keys, products = np.divmod(sorted_keys, len(is_modelled))
    row_starts = np.flatnonzero(np.diff(visit_keys, prepend=-1, append=-1)).astype(np.int32)
    weights = np.exp2((visit_keys % day_count).astype(np.float32) / -VISIT_HALF_LIFE_DAYS).clip(MIN_WEIGHT)
    column_indices = np.cumsum(is_modelled, dtype=np.int32) - 1
    return csr_array((weights, column_indices[products], row_starts), (len(row_starts) - 1, is_modelled.sum()))


@kernel
def _fill_neighbours(
    csc_starts: np.ndarray,
    csc_groups: np.ndarray,
    csc_weights: np.ndarray,
    csr_starts: np.ndarray,
    csr_products: np.ndarray,
    csr_weights: np.ndarray,
    inverse_norms: np.ndarray,
    neighbours: np.ndarray,
    costs: np.ndarray,
) -> None:
    """Fill `neighbours` and `costs`, which are negated similarities, from one matrix in CSC and in CSR form.

    It computes one row of the Gram matrix at a time, so the product-by-product matrix is never stored. Unsigned
    indices spare numba's check for negative ones.
    """
    dot_products = np.zeros(len(inverse_norms), np.float32)
    touched = np.zeros(len(inverse_norms) + 1, np.uint32)  # the indices at which dot_products is not 0
    for product in range(len(inverse_norms)):
        touched_count = 0
        for entry in range(csc_starts[product], csc_starts[product + 1]):
            weight = csc_weights[entry]
            group = csc_groups[entry]
            for index in range(np.uint32(csr_starts[group]), np.uint32(csr_starts[group + 1])):
                other = csr_products[index]
                touched[touched_count] = other
                touched_count += dot_products[other] == 0  # branch-free append
                dot_products[other] += weight * csr_weights[index]
        heap_costs = costs[product]
        heap_products = neighbours[product]
        for other in touched[:touched_count]:
            cost = -dot_products[other] * dot_products[other] * inverse_norms[other] * inverse_norms[product]
            dot_products[other] = 0
            if cost < heap_costs[0] and other != product:
                replace_top(heap_costs, heap_products, len(heap_costs), cost, other)
