"""Labels candidates by the purchases of the following weeks, for training, validation and calibration."""

from dataclasses import dataclass

import numpy as np

from tillwise.analysis.choice.sales_list import SalesList
from tillwise.analysis.offers.candidates import CandidateGenerator, Candidates, compute_activity_features, select_top_k
from tillwise.analysis.offers.perceptron import apply_perceptron
from tillwise.analysis.offers.purchase_features import PurchaseFeatures
from tillwise.analysis.regression import fit_regression
from tillwise.schemas.offer_models import PerceptronWeights
from tillwise.schemas.offers import CandidateKind

CANDIDATES_PER_CUSTOMER = 40
HIT_RATE_DEPTH = 10  # the hit rate is the precision of each customer's first 10
NEGATIVES_PER_POSITIVE = 5
MAX_POSITIVES = 15_000
MAX_CALIBRATION_ROWS = 20_000
MIN_CALIBRATION_SLOPE = 0.1
FALLBACK_ODDS = 1 / 200  # of a purchase, for a window without candidates


@dataclass(frozen=True)
class TrainingRows:
    """The arguments of `fit_perceptron`."""

    features: dict[str, np.ndarray]
    offsets: np.ndarray
    labels: np.ndarray


def score_candidates(perceptron: PerceptronWeights | None, candidates: Candidates) -> np.ndarray:
    """Return the blend's scores, plus the perceptron's correction if there is one."""
    if perceptron is None:
        return candidates.blend_scores
    return candidates.blend_scores + apply_perceptron(perceptron, candidates.features)


class TrainingWindow:
    """Some customers' candidates at the start of a window of weeks, labelled by their purchases in it.

    Args:
        features: The customers' purchase features at the start.
        later_purchases: The same customers' distinct purchases in the window.
        customer_weights: Inverse sampling probabilities, shape (customer_count,).

    Attributes:
        relevant_purchases: The later purchases that are allowed, and of this `kind`.
    """

    def __init__(
        self,
        generator: CandidateGenerator,
        kind: CandidateKind,
        features: PurchaseFeatures,
        later_purchases: SalesList,
        customer_weights: np.ndarray,
    ) -> None:
        self.generator = generator
        self.features = features
        self.customer_weights = customer_weights
        is_repeat = features.pairs.contains_pairs(later_purchases.rows, later_purchases.columns)
        matches_kind = is_repeat if kind == "again" else ~is_repeat
        self.relevant_purchases = later_purchases.filter_sales(
            matches_kind & generator.is_allowed[later_purchases.columns]
        )
        self.candidates = generator.generate_candidates(features, CANDIDATES_PER_CUSTOMER)
        self.labels = self.relevant_purchases.contains_pairs(self.candidates.rows, self.candidates.products)

    @property
    def buyer_count(self) -> int:
        """The number of customers with a relevant purchase."""
        return int((self.relevant_purchases.sizes > 0).sum())

    def sample_training_rows(self, rng: np.random.Generator) -> TrainingRows:
        """Sample the candidates of the customers with a relevant purchase.

        The offset includes each customer's number of purchases, so that no capacity goes to predicting visits.
        """
        purchase_counts = self.relevant_purchases.sizes[self.candidates.rows]
        is_buyer = purchase_counts > 0
        positive_count = self.labels.sum()
        negative_count = is_buyer.sum() - positive_count
        positive_rate = min(1.0, MAX_POSITIVES / max(positive_count, 1))
        negative_rate = positive_rate * min(1.0, NEGATIVES_PER_POSITIVE * positive_count / max(negative_count, 1))
        is_sampled = rng.random(len(self.labels)) < np.where(self.labels, positive_rate, negative_rate)
        indices = np.flatnonzero(is_buyer & is_sampled)
        sampling_offset = np.log(positive_rate / max(negative_rate, 1e-9))
        return TrainingRows(
            features={name: values[indices] for name, values in self.candidates.features.items()},
            offsets=self.candidates.blend_scores[indices] + np.log(purchase_counts[indices]) + sampling_offset,
            labels=self.labels[indices],
        )

    def compute_hit_rate(self, perceptron: PerceptronWeights | None) -> float:
        """Return the hit rate of the blend, with the perceptron's correction if there is one."""
        top_indices = select_top_k(self.candidates.rows, score_candidates(perceptron, self.candidates), HIT_RATE_DEPTH)
        return self._compute_precision(self.candidates.rows[top_indices], self.candidates.products[top_indices])

    def compute_baseline_hit_rate(self) -> float:
        """Return the hit rate of the generator's rule without a model."""
        rows, products = self.generator.select_baseline(self.features, HIT_RATE_DEPTH)
        return self._compute_precision(rows, products)

    def fit_calibration(self, perceptron: PerceptronWeights | None) -> dict[str, float]:
        """Regress the labels of every customer's top candidates on their scores and on the customer's activity.

        Returns:
            Logistic coefficients by name: "intercept", "score" and those of `compute_activity_features`.
        """
        scores = score_candidates(perceptron, self.candidates)
        indices = select_top_k(self.candidates.rows, scores, HIT_RATE_DEPTH)
        customer_stride = len(indices) // MAX_CALIBRATION_ROWS + 1
        indices = indices[self.candidates.rows[indices] % customer_stride == 0]
        if not len(indices):
            return {"intercept": float(np.log(FALLBACK_ODDS))}
        rows = self.candidates.rows[indices]
        activity = {name: values[rows] for name, values in compute_activity_features(self.features).items()}
        terms = {"score": scores[indices], **activity}
        # With the score also as the offset, the penalty shrinks its slope towards 1.
        fitted = fit_regression(
            "logistic",
            np.array(list(terms.values())),
            self.labels[indices],
            penalty=1,
            weight=self.customer_weights[rows],
            offset=scores[indices],
        )
        coefficients = dict(zip(["intercept", *terms], fitted.tolist(), strict=True))
        coefficients["score"] = max(coefficients["score"] + 1, MIN_CALIBRATION_SLOPE)
        return coefficients

    def _compute_precision(self, rows: np.ndarray, products: np.ndarray) -> float:
        """Return the share of these pairs that were bought, among customers with a relevant purchase."""
        hit_count = self.relevant_purchases.contains_pairs(rows, products).sum()
        offer_count = (self.relevant_purchases.sizes[rows] > 0).sum()
        return float(hit_count / max(offer_count, 1))
