"""Generates candidates among the products that a customer has bought before, and estimates when each is due."""

import numpy as np

from tillwise.analysis.offers.candidates import Candidates, compute_activity_features, select_top_k
from tillwise.analysis.offers.product_features import ProductFeatures
from tillwise.analysis.offers.purchase_features import PairFeatures, PurchaseFeatures

BLEND_WEIGHTS = {"decayed_count": 1.0, "sales_trend": 0.3, "repeat_rate": 0.4}
QUANTITY_ELASTICITY = 0.1  # the interval to the next purchase grows with this power of the quantity bought


class RepeatCandidateGenerator:
    """Selects by a blend of the customer's decayed purchase count, and the product's trend and repeat rate."""

    def __init__(self, product_features: ProductFeatures, is_allowed: np.ndarray) -> None:
        self.product_features = product_features
        self.is_allowed = is_allowed
        demand = product_features.demand
        self.sales_trend = demand["log_sales_share"] - demand["log_usual_sales_share"]

    def generate_candidates(self, features: PurchaseFeatures, count: int) -> Candidates:
        """Return up to `count` candidates per customer."""
        product_features = self.product_features
        demand = product_features.demand
        pairs = features.pairs
        blend_features = {
            "decayed_count": np.log(features.by_pair.medium_count + features.by_pair.slow_count + 1e-6),
            "sales_trend": self.sales_trend[pairs.columns],
            "repeat_rate": demand["log_repeat_rate"][pairs.columns],
        }
        blend_scores = np.sum([weight * blend_features[name] for name, weight in BLEND_WEIGHTS.items()], axis=0)
        selected = self._select_allowed_pairs(features, blend_scores, count)
        rows = pairs.rows[selected].astype(np.intp)
        products = pairs.columns[selected].astype(np.intp)
        history = PairFeatures(*(values[selected] for values in features.by_pair))

        category_fast_count, category_medium_count = product_features.sum_in_category(
            features, rows, products, [features.by_pair.fast_count, features.by_pair.medium_count]
        )
        customer_embeddings = product_features.embed_customers(features)
        space_affinity, factor_affinity = product_features.compute_affinities(customer_embeddings, rows, products)
        interval_days = _estimate_interval_days(history, demand["log_interval"][products])
        relative_quantity = history.last_quantity / history.mean_quantity
        candidate_features = {
            **{name: values[selected] for name, values in blend_features.items()},
            "purchase_count": np.log(history.purchase_count),
            "fast_count": np.log(history.fast_count + 0.05),
            "medium_count": np.log(history.medium_count + 0.05),
            "days_since_last": np.log(history.days_since_last),
            "days_since_first": np.log(history.days_since_first),
            "intervals_since_last": np.log(history.days_since_last / interval_days),
            "visits_since_last": np.log1p(history.visits_since_last),
            "visit_share": np.log(history.purchase_count / (history.visits_since_first + 2)),
            "relative_quantity": np.log(relative_quantity),
            "mean_quantity": np.log(history.mean_quantity),
            "relative_price": (np.log(history.last_price) - demand["log_price"][products]).clip(-1, 1),
            "sales_share": demand["log_sales_share"][products],
            "product_interval": demand["log_interval"][products],
            "space_affinity": space_affinity,
            "factor_affinity": factor_affinity,
            "recent_substitutes": np.log1p(np.maximum(category_fast_count - history.fast_count, 0)),
            "share_of_category": np.log((history.medium_count + 0.1) / (category_medium_count + 0.1)),
            **{name: values[rows] for name, values in compute_activity_features(features).items()},
        }

        days_until_due = interval_days * relative_quantity**QUANTITY_ELASTICITY - history.days_since_last
        due_days = product_features.as_of_day + 1 + np.rint(days_until_due.clip(0)).astype(np.int32)
        is_regular = history.purchase_count > 1
        return Candidates(rows, products, candidate_features, blend_scores[selected], due_days, is_regular)

    def select_baseline(self, features: PurchaseFeatures, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the customer indices and product codes of each customer's highest decayed purchase counts."""
        decayed_counts = features.by_pair.medium_count + features.by_pair.slow_count
        selected = self._select_allowed_pairs(features, decayed_counts, count)
        return features.pairs.rows[selected], features.pairs.columns[selected]

    def _select_allowed_pairs(self, features: PurchaseFeatures, scores: np.ndarray, count: int) -> np.ndarray:
        allowed_pairs = np.flatnonzero(self.is_allowed[features.pairs.columns])
        return allowed_pairs[select_top_k(features.pairs.rows[allowed_pairs], scores[allowed_pairs], count)]


def _estimate_interval_days(history: PairFeatures, product_log_interval: np.ndarray) -> np.ndarray:
    """Return the customer's mean interpurchase interval, with the product's counted as one more observation."""
    observed_days = history.days_since_first - history.days_since_last
    return (observed_days + np.exp(product_log_interval)) / history.purchase_count
