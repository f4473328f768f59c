"""Generates candidates among the products that a customer has never bought."""

import numpy as np

from tillwise.analysis.heap import replace_top
from tillwise.analysis.kernels import kernel
from tillwise.analysis.offers.candidates import MAX_COST, Candidates, compute_activity_features
from tillwise.analysis.offers.product_features import ProductFeatures
from tillwise.analysis.offers.product_similarity import CUSTOMER_NEIGHBOUR_COUNT, EMBEDDING_SIZE, SPACE_DIMENSIONS
from tillwise.analysis.offers.purchase_features import INTEREST_HALF_LIFE_DAYS, PurchaseFeatures
from tillwise.schemas.ledger_records import NO_CODE

POOL_SIZE = 1500  # this many products in most demand are scored for every customer; others enter as neighbours
RETRIEVAL_WEIGHTS = {"trial_share": 0.65, "space_affinity": 0.15, "factor_affinity": 0.3, "customer_neighbours": 0.45}
# The blend that orders the retrieved candidates adds features that are computed only for those.
BLEND_WEIGHTS = RETRIEVAL_WEIGHTS | {
    "factors_by_penetration": 0.15,
    "repeat_rate": 0.1,
    "category_lift": 0.3,
    "price_distance": -0.3,
}
QUANTIZATION_STEPS = 128  # products of multiples of 1/128 sum exactly, in whatever order BLAS adds them
BASELINE_POOL_SIZE = 500
EXCLUDED_SCORE = -2 * MAX_COST
MIN_NEIGHBOUR_WEIGHT = 1e-30


class NewCandidateGenerator:
    """Retrieves by a blend of demand, both embeddings and the neighbours of the customer's products."""

    def __init__(self, product_features: ProductFeatures, is_allowed: np.ndarray) -> None:
        demand = product_features.demand
        self.product_features = product_features
        self.is_allowed = is_allowed & (demand["buyer_count"] > 0)
        demand_scores = RETRIEVAL_WEIGHTS["trial_share"] * demand["log_trial_share"]
        self.demand_scores = np.where(self.is_allowed, demand_scores, EXCLUDED_SCORE)
        pool_size = min(POOL_SIZE, self.is_allowed.sum())
        self.pool = np.argsort(-self.demand_scores, kind="stable")[:pool_size].astype(np.uint32)

        axis_weights = np.full(EMBEDDING_SIZE, RETRIEVAL_WEIGHTS["factor_affinity"], np.float32)
        axis_weights[:SPACE_DIMENSIONS] = RETRIEVAL_WEIGHTS["space_affinity"]
        pool_embeddings = product_features.embeddings[product_features.model_rows[self.pool]]
        self.pool_embeddings = _quantize_values(pool_embeddings * axis_weights).T

    def generate_candidates(self, features: PurchaseFeatures, count: int) -> Candidates:
        """Return up to `count` candidates per customer."""
        product_features = self.product_features
        demand = product_features.demand
        customer_embeddings = product_features.embed_customers(features)
        interest_norms = np.sqrt(features.sum_by_customer(features.interest) + 2)
        rows, products, neighbour_sums = self._retrieve_products(features, customer_embeddings, interest_norms, count)
        customer_neighbour_sum, visit_neighbour_sum = neighbour_sums
        space_affinity, factor_affinity = product_features.compute_affinities(customer_embeddings, rows, products)
        penetration = product_features.penetration[products]
        candidate_features = {
            "trial_share": demand["log_trial_share"][products],
            "usual_trial_share": demand["log_usual_trial_share"][products],
            "repeat_rate": demand["log_repeat_rate"][products],
            "penetration": -np.log(1.01 - penetration),
            "space_affinity": space_affinity,
            "factor_affinity": factor_affinity,
            "factors_by_penetration": np.arcsinh(2 * factor_affinity * np.sqrt(penetration)),
            "customer_neighbours": np.sqrt(customer_neighbour_sum),
            "total_customer_neighbours": np.log1p(customer_neighbour_sum * interest_norms[rows]),
            "total_visit_neighbours": np.log1p(visit_neighbour_sum * interest_norms[rows]),
            **self._compute_category_features(features, rows, products),
            **{name: values[rows] for name, values in compute_activity_features(features).items()},
        }
        blend_scores = np.sum([weight * candidate_features[name] for name, weight in BLEND_WEIGHTS.items()], axis=0)
        return Candidates(rows, products, candidate_features, blend_scores)

    def select_baseline(self, features: PurchaseFeatures, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the customer indices and product codes of the recent best sellers that each has not bought."""
        allowed_products = np.flatnonzero(self.is_allowed)
        recent_shares = self.product_features.demand["log_recent_sales_share"][allowed_products]
        best_sellers = allowed_products[np.argsort(-recent_shares, kind="stable")[:BASELINE_POOL_SIZE]]
        is_new = ~features.pairs.matrix[:, best_sellers].astype(bool).toarray()
        rows, columns = np.nonzero(is_new & (np.cumsum(is_new, axis=1, dtype=np.int16) <= count))
        return rows, best_sellers[columns]

    def _retrieve_products(
        self, features: PurchaseFeatures, customer_embeddings: np.ndarray, interest_norms: np.ndarray, count: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the candidates' customer indices, product codes and neighbour sums, shape (2, candidate_count)."""
        pairs = features.pairs
        top_products = np.full((features.customer_count, count), NO_CODE, np.int32)
        neighbour_sums = np.zeros((2, *top_products.shape), np.float32)
        _fill_top_products(
            pairs.starts,
            pairs.columns.astype(np.uint32),
            features.interest / interest_norms[pairs.rows],
            self.pool,
            _quantize_values(customer_embeddings) @ self.pool_embeddings,
            self.demand_scores,
            np.float32(RETRIEVAL_WEIGHTS["customer_neighbours"]),
            self.product_features.model_rows,
            self.product_features.neighbours,
            self.product_features.similarities,
            CUSTOMER_NEIGHBOUR_COUNT,
            top_products,
            neighbour_sums,
        )
        filled_slots = np.flatnonzero(top_products.ravel() != NO_CODE)
        products = top_products.ravel()[filled_slots].astype(np.intp)
        return filled_slots // count, products, neighbour_sums.reshape(2, -1).take(filled_slots, axis=1)

    def _compute_category_features(
        self, features: PurchaseFeatures, rows: np.ndarray, products: np.ndarray
    ) -> dict[str, np.ndarray]:
        """Describe what each candidate's customer has bought in the candidate's category."""
        product_features = self.product_features
        history = features.by_pair
        log_prices = product_features.demand["log_price"]
        pair_values = [
            history.fast_count,
            history.slow_count,
            np.exp2(history.days_since_first / -INTEREST_HALF_LIFE_DAYS),
            history.slow_count * log_prices[features.pairs.columns],
            product_features.share_of_category[features.pairs.columns],
        ]
        category_sums = product_features.sum_in_category(features, rows, products, pair_values)
        fast_count, slow_count, trial_count, log_price_sum, coverage = category_sums
        expected_count = features.sum_by_customer(history.slow_count)[rows] * product_features.category_share[products]
        relative_price = (slow_count * log_prices[products] - log_price_sum) / (slow_count + 1)
        return {
            "category_purchases": np.log1p(slow_count),
            "recent_category_purchases": np.log1p(fast_count),
            "category_lift": np.log((slow_count + 1) / (expected_count + 1)),
            "category_trials": np.log1p(trial_count),
            "category_coverage": coverage,
            "relative_price": relative_price,
            "price_distance": np.abs(relative_price),
        }


def _quantize_values(values: np.ndarray) -> np.ndarray:
    return np.rint(values * QUANTIZATION_STEPS) / QUANTIZATION_STEPS


@kernel
def _fill_top_products(
    pair_starts: np.ndarray,
    pair_products: np.ndarray,
    pair_weights: np.ndarray,
    pool: np.ndarray,
    pool_affinities: np.ndarray,
    demand_scores: np.ndarray,
    neighbour_weight: np.float32,
    model_rows: np.ndarray,
    neighbours: np.ndarray,
    similarities: np.ndarray,
    customer_neighbour_count: int,
    top_products: np.ndarray,
    neighbour_sums: np.ndarray,
) -> None:
    """Fill `top_products` with each customer's best by the retrieval blend, unordered.

    `neighbour_sums` gets each one's weighted similarity to the customer's products: by customers, then by visits.
    """
    product_count = len(demand_scores)
    customer_sums = np.zeros(product_count, np.float32)
    visit_sums = np.zeros(product_count, np.float32)
    scores = demand_scores.copy()
    is_in_pool = np.zeros(product_count, np.bool_)
    is_in_pool[pool] = True
    touched = np.zeros(product_count + 1, np.uint32)  # the products for which either sum is not 0
    heap_costs = np.zeros(top_products.shape[1], np.float32)
    for customer in range(len(pair_starts) - 1):
        # Accumulate the neighbours of the customer's products.
        touched_count = 0
        for pair in range(pair_starts[customer], pair_starts[customer + 1]):
            model_row = model_rows[pair_products[pair]]
            pair_weight = pair_weights[pair]
            for column in range(neighbours.shape[1]):
                neighbour = neighbours[model_row, column]
                weight = pair_weight * similarities[model_row, column]
                is_untouched = customer_sums[neighbour] + visit_sums[neighbour] == 0
                touched[touched_count] = neighbour
                touched_count += is_untouched & (weight > MIN_NEIGHBOUR_WEIGHT)  # branch-free append
                if weight > MIN_NEIGHBOUR_WEIGHT:
                    if column < customer_neighbour_count:
                        customer_sums[neighbour] += weight
                    else:
                        visit_sums[neighbour] += weight
        for product in touched[:touched_count]:
            scores[product] += neighbour_weight * np.sqrt(customer_sums[product])
        for pair in range(pair_starts[customer], pair_starts[customer + 1]):
            scores[pair_products[pair]] = EXCLUDED_SCORE

        # Select among the pool and those neighbours.
        heap_products = top_products[customer]
        heap_costs[:] = MAX_COST
        for index in range(len(pool)):
            cost = -scores[pool[index]] - pool_affinities[customer, index]
            if cost < heap_costs[0]:
                replace_top(heap_costs, heap_products, len(heap_costs), cost, pool[index])
        for product in touched[:touched_count]:
            if -scores[product] < heap_costs[0] and not is_in_pool[product]:
                replace_top(heap_costs, heap_products, len(heap_costs), -scores[product], product)
        for slot in range(len(heap_products)):
            neighbour_sums[0, customer, slot] = customer_sums[heap_products[slot]]
            neighbour_sums[1, customer, slot] = visit_sums[heap_products[slot]]

        # Reset the buffers.
        for product in touched[:touched_count]:
            customer_sums[product] = 0
            visit_sums[product] = 0
            scores[product] = demand_scores[product]
        for pair in range(pair_starts[customer], pair_starts[customer + 1]):
            scores[pair_products[pair]] = demand_scores[pair_products[pair]]
