"""Fits the logistic regression model (LRM) of Mizuno et al., Appendix A.1."""

from typing import Self

import numpy as np
from sklearn.linear_model import LogisticRegression

# On whitened features this changes a weight in its sixth digit, and keeps it finite if the classes are separable.
PENALTY = 1e-5
MIN_RELATIVE_VARIANCE = 1e-12  # a direction with less, relative to the largest, is constant
TOLERANCE = 1e-7


class WhitenedLogisticRegression(LogisticRegression):
    """Maximum likelihood that tolerates constant, collinear and separable features.

    The maximum does not depend on the features' basis. So the model is fitted in a whitened basis, where a negligible
    penalty is enough, and `coef_` is converted back to the original features.
    """

    def __init__(self) -> None:
        super().__init__(alpha=PENALTY, solver="newton-cholesky", tol=TOLERANCE)

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        means = X.mean(axis=0)
        centred = X - means
        variances, directions = np.linalg.eigh(centred.T @ centred / len(X))
        is_varying = variances > MIN_RELATIVE_VARIANCE * variances.max()
        whitening = directions[:, is_varying] / np.sqrt(variances[is_varying])
        if not is_varying.any():
            whitening = np.zeros((len(means), 1))  # scikit-learn needs one feature to fit the intercept
        super().fit(centred @ whitening, y)
        self.coef_: np.ndarray = self.coef_ @ whitening.T
        self.intercept_ -= self.coef_ @ means
        self.n_features_in_ = len(means)
        return self
