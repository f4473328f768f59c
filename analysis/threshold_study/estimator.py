"""Provides theorem 3.4 of Mizuno et al. as a scikit-learn meta-estimator."""

from collections.abc import Iterable
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.model_selection import StratifiedShuffleSplit, check_cv
from sklearn.utils import Tags, _safe_indexing, get_tags, indexable
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_is_fitted, column_or_1d

from tillwise.analysis.threshold_study.scorers import UnitScorer
from tillwise.analysis.threshold_study.threshold import fit_cells, optimal_threshold


class OptimalThresholdClassifier(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):
    """A binary classifier that predicts the good class where a contact is expected to be profitable.

    The greater of the two labels is the good class. α and β are fitted to held-out scores, and z* follows from them in
    closed form (Mizuno et al., 2005).

    Args:
        estimator: Any classifier with `predict_proba` or `decision_function`.
        gamma_good: The gain from contacting a good customer, net of the cost, in currency units.
        gamma_bad: The same for a bad customer. It is usually negative.
        cv: The share of rows to hold out once; or a number of folds, or a splitter, as in scikit-learn. The estimator
            is then refitted on all rows. With "prefit", it is not refitted and all rows are held out, as in the paper,
            where they come from a later period.
        random_state: Seeds the single split.

    Attributes:
        threshold_: z*.
        alpha_: The bad customers' rate in equation 3.1.
        beta_: The good customers' rate in equation 3.1.
        good_share_: The share of good customers among the held-out rows.
        reason_: A sentence that names the case of the theorem that applies.
    """

    def __init__(
        self, estimator: Any, *, gamma_good: float, gamma_bad: float, cv: Any = 0.3, random_state: int | None = 0
    ) -> None:
        self.estimator = estimator
        self.gamma_good = gamma_good
        self.gamma_bad = gamma_bad
        self.cv = cv
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Fit the estimator and the threshold to features `X` of shape (n_samples, n_features) and labels `y`."""
        if not np.isfinite([self.gamma_good, self.gamma_bad]).all():
            raise ValueError("gamma_good and gamma_bad must be finite sums of money.")
        X, y = indexable(X, column_or_1d(y, warn=True))
        target_type = type_of_target(y, input_name="y", raise_unknown=True)
        if target_type != "binary":
            raise ValueError(f"Only binary classification is supported. The target is {target_type}.")
        is_prefit = isinstance(self.cv, str) and self.cv == "prefit"
        self.estimator_ = self.estimator if is_prefit else clone(self.estimator).fit(X, y)
        self.classes_ = self.estimator_.classes_
        self._scorer = UnitScorer.from_classifier(self.estimator_, X)
        scores, labels = self._compute_held_out_scores(X, y, is_prefit)
        is_good = labels == self.classes_[-1]
        if is_good.all() or not is_good.any():
            raise ValueError("The held-out rows hold one class only, and the threshold needs both.")

        fit = fit_cells(scores, is_good)
        self.alpha_ = fit.alpha
        self.beta_ = fit.beta
        self.good_share_ = fit.good_share
        optimum = optimal_threshold(
            alpha=fit.alpha,
            beta=fit.beta,
            good_share=fit.good_share,
            gamma_bad=self.gamma_bad,
            gamma_good=self.gamma_good,
        )
        self.threshold_ = optimum.z
        self.reason_ = optimum.reason.value
        for name in ("n_features_in_", "feature_names_in_"):
            if hasattr(self.estimator_, name):
                setattr(self, name, getattr(self.estimator_, name))
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        """Return the score minus z*. It is positive for customers to contact, including a score of exactly z*."""
        check_is_fitted(self)
        return self._scorer.compute_scores(X) - np.nextafter(self.threshold_, -1)

    def predict(self, X: Any) -> np.ndarray:
        """Return the good class's label for the customers to contact, and the other label for the rest."""
        is_contacted = self.decision_function(X) > 0
        return self.classes_[is_contacted.astype(int)]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags = get_tags(self.estimator).input_tags
        return tags

    def _compute_held_out_scores(self, X: Any, y: np.ndarray, is_prefit: bool) -> tuple[np.ndarray, np.ndarray]:
        if is_prefit:
            return self._scorer.compute_scores(X), y
        scores = []
        labels = []
        for train, test in self._split_rows(X, y):
            training_features = _safe_indexing(X, train)
            scorer = UnitScorer.from_classifier(
                clone(self.estimator).fit(training_features, y[train]), training_features
            )
            scores.append(scorer.compute_scores(_safe_indexing(X, test)))
            labels.append(y[test])
        return np.concatenate(scores), np.concatenate(labels)

    def _split_rows(self, X: Any, y: np.ndarray) -> Iterable[tuple[np.ndarray, np.ndarray]]:
        if isinstance(self.cv, Real) and 0 < float(self.cv) < 1:
            return StratifiedShuffleSplit(1, test_size=self.cv, random_state=self.random_state).split(X, y)
        return check_cv(self.cv, y, classifier=True).split(X, y)
