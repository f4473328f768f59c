"""Scores how likely each customer is to be good in the next period: the paper's D(x), in [0, 1)."""

import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
lazy from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
lazy from sklearn.ensemble import HistGradientBoostingClassifier
lazy from sklearn.kernel_approximation import Nystroem
lazy from sklearn.neural_network import MLPClassifier
lazy from sklearn.pipeline import make_pipeline
lazy from sklearn.preprocessing import StandardScaler
lazy from sklearn.tree import DecisionTreeClassifier

from tillwise.analysis.profiles.labels import NextPeriodLabels
from tillwise.analysis.profiles.pruning import scale_components
from tillwise.config.study_settings import ScorerName
from tillwise.schemas.periods import Period
lazy from tillwise.analysis.threshold_study.linear_svm import LinearSvm
lazy from tillwise.analysis.threshold_study.logistic_scorer import WhitenedLogisticRegression

MAX_SCORE = 1 - 1e-9  # the paper's 1 − ε
MIN_DECISION_RANGE = 0.01  # the SVM's margin is 2 wide. With a smaller range, equation 4.3 would only magnify noise
KERNEL_FEATURE_COUNT = 200
COEFFICIENT_TYPES = {"scorer": "str", "top_percent": np.float64, "component": "str", "weight": np.float64}

_import_lock = threading.Lock()  # two threads that resolve lazy imports at once can see a half-imported package


def create_classifier(name: ScorerName, seed: int) -> Any:
    """Return an unfitted scikit-learn classifier."""
    match name:
        case "lrm":
            return WhitenedLogisticRegression()
        case "svm":
            return LinearSvm()
        case "tree":
            return DecisionTreeClassifier(max_depth=8, min_samples_leaf=0.005, random_state=seed)
        case "neural_network":
            network = MLPClassifier(hidden_layer_sizes=16, alpha=0.1, max_iter=500, random_state=seed)
            return make_pipeline(StandardScaler(), network)
        case "discriminant":
            return LinearDiscriminantAnalysis()
        case "kernel_svm":
            # The exact Gaussian kernel takes time quadratic in the number of customers.
            kernel_features = Nystroem(n_components=KERNEL_FEATURE_COUNT, random_state=seed)
            return make_pipeline(StandardScaler(), kernel_features, LinearSvm())
        case "boosted_trees":
            return HistGradientBoostingClassifier(learning_rate=0.05, max_depth=4, random_state=seed)


@dataclass(frozen=True)
class UnitScorer:
    """Maps a fitted binary classifier's output to [0, 1): its probability, or else equation 4.3 on its g(x).

    Attributes:
        classifier: A fitted scikit-learn classifier.
        decision_range: The minimum and maximum of g over the training rows. None if it predicts probabilities.
    """

    classifier: Any
    decision_range: tuple[float, float] | None

    @classmethod
    def from_classifier(cls, classifier: Any, training_features: Any) -> UnitScorer:
        if hasattr(classifier, "predict_proba"):
            return cls(classifier, None)
        decisions = classifier.decision_function(training_features)
        return cls(classifier, (float(decisions.min()), float(decisions.max())))

    def compute_scores(self, features: Any) -> np.ndarray:
        """Return a score in [0, 1) for each row of `features`."""
        if self.decision_range is None:
            probabilities = self.classifier.predict_proba(features)[:, 1].astype(np.float64)
            return np.minimum(probabilities, MAX_SCORE)
        low, high = self.decision_range
        decisions = self.classifier.decision_function(features).astype(np.float64)
        if high - low < MIN_DECISION_RANGE:
            return np.zeros(len(decisions))
        return ((decisions - low) / (high - low)).clip(0, MAX_SCORE)

    @property
    def default_threshold(self) -> float:
        """0.5 for a probability, and otherwise the score of g = 0."""
        if self.decision_range is None:
            return 0.5
        low, high = self.decision_range
        if high - low < MIN_DECISION_RANGE:
            return 1.0 if high < 0 else 0.0
        return float(np.clip(-low / (high - low), 0, 1))

    def get_weights(self, feature_names: Iterable[str]) -> dict[str, float]:
        """Return a linear classifier's weights by feature name, and its "intercept". Empty for other classifiers."""
        if not hasattr(self.classifier, "coef_"):
            return {}
        weights = dict(zip(feature_names, self.classifier.coef_[0], strict=True))
        return weights | {"intercept": self.classifier.intercept_[0]}


@dataclass(frozen=True)
class ScorerFit:
    """One kind of scorer, trained at several definitions of a good customer.

    Attributes:
        coefficients: The `Coefficient` table.
        default_thresholds: Pairs of `top_percent` and the default z, by ascending `top_percent`.
        fitting_scores: The `Score` table of the second period's customers.
        applied_scores: The `Score` table of the third period's customers.
    """

    coefficients: pd.DataFrame
    default_thresholds: tuple[tuple[float, float], ...]
    fitting_scores: pd.DataFrame
    applied_scores: pd.DataFrame


def fit_scorer(name: ScorerName, features: np.ndarray, is_good: np.ndarray, seed: int = 0) -> UnitScorer:
    """Train a scorer on `features` of shape (customer_count, component_count) to predict `is_good`."""
    with _import_lock:
        classifier = create_classifier(name, seed)
    classifier.fit(features, is_good)
    return UnitScorer.from_classifier(classifier, features)


def train_and_score(
    name: ScorerName,
    profiles: Sequence[pd.DataFrame],
    periods: Sequence[Period],
    components: pd.DataFrame,
    top_percents: Sequence[float],
    seed: int,
) -> ScorerFit:
    """Learn from the first period's profiles and the second's spend, then score the second and the third.

    Args:
        name: The kind of scorer.
        profiles: Three consecutive periods' `Profile` tables, with `customer`, `spend` and the kept components.
        periods: Those three periods.
        components: The `Component` table's kept rows.
        top_percents: The definitions of a good customer. The first must leave both classes a member.
        seed: Seeds the classifier.
    """
    training_profile, fitting_profile, applied_profile = profiles
    labels = NextPeriodLabels.from_profiles(training_profile, fitting_profile)
    features = scale_components(training_profile, components)
    scorers = {
        top_percent: fit_scorer(name, features, labels.flag_good(top_percent), seed)
        for top_percent in sorted(labels.select_top_percents(top_percents, periods[0], periods[1]))
    }
    coefficient_rows = [
        (name, top_percent, component, weight)
        for top_percent, scorer in scorers.items()
        for component, weight in scorer.get_weights(components.component).items()
    ]
    return ScorerFit(
        coefficients=pd.DataFrame(coefficient_rows, columns=list(COEFFICIENT_TYPES)).astype(COEFFICIENT_TYPES),
        default_thresholds=tuple((top_percent, scorer.default_threshold) for top_percent, scorer in scorers.items()),
        fitting_scores=_score_profile(scorers, fitting_profile, components),
        applied_scores=_score_profile(scorers, applied_profile, components),
    )


def _score_profile(scorers: dict[float, UnitScorer], profile: pd.DataFrame, components: pd.DataFrame) -> pd.DataFrame:
    features = scale_components(profile, components)
    tables = []
    for top_percent, scorer in scorers.items():
        scores = scorer.compute_scores(features)
        tables.append(pd.DataFrame({"top_percent": top_percent, "customer": profile.customer, "score": scores}))
    return pd.concat(tables, ignore_index=True)
