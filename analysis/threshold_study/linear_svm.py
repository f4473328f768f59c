"""Fits the linear support vector machine of Mizuno et al., Appendix A.2, exactly.

scikit-learn's two solvers do not serve. libsvm (`SVC`) takes minutes on a shop's customers. liblinear (`LinearSVC`) is
fast, but it penalises the intercept, which changes α by a quarter on a small shop, and it shares one random generator
between threads. With a few dozen features, a Newton step on the primal problem is one small linear system.
"""

from typing import Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

SMOOTHING_WIDTHS = (2, 0.4, 0.08, 1e-2, 1e-3, 1e-4, 1e-5)
MAX_NEWTON_STEPS = 200  # for each width; a handful is usual
NEWTON_TOLERANCE = 1e-10
MIN_CURVATURE = 1e-6
MAX_LINE_SEARCH_STEPS = 50
LINE_SEARCH_TOLERANCE = 1e-2  # the remaining slope, relative to the initial slope


class LinearSvm(ClassifierMixin, BaseEstimator):
    """Hinge loss, an unpenalised intercept, and SVM-light's default C = N ÷ Σ xᵀx."""

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        """Fit to features of shape (row_count, feature_count) and boolean labels."""
        squared_norm = np.einsum("ij,ij->", X, X)
        self.C_ = len(X) / (squared_norm or 1)
        weights = _solve_primal(X, np.where(y, 1.0, -1.0), self.C_)
        self.coef_ = weights[None, :-1]
        self.intercept_ = weights[-1:]
        return self

    def decision_function(self, X: np.ndarray) -> np.ndarray:
        return X @ self.coef_[0] + self.intercept_[0]


def _solve_primal(features: np.ndarray, signs: np.ndarray, c: float) -> np.ndarray:
    """Solve problem A.7, with the hinge replaced by a Huber loss of decreasing width.

    Args:
        features: Shape (row_count, feature_count).
        signs: The labels as ±1, shape (row_count,).
        c: The weight of the hinge loss.

    Returns:
        The coefficients followed by the intercept.
    """
    means = features.mean(axis=0)
    signed_columns = np.vstack([(features - means).T, np.ones(len(features))]) * signs
    signed_rows = np.ascontiguousarray(signed_columns.T)
    penalties = np.append(np.full(features.shape[1], 1 / c), 0)
    weights = np.zeros(len(signed_columns))
    slacks = np.ones(len(features))  # 1 − y g(x)
    for width in SMOOTHING_WIDTHS:
        duals = (slacks / width).clip(0, 1)  # the dual variables, divided by C
        is_quadratic = (duals > 0) & (duals < 1)
        quadratic_rows = signed_rows.compress(is_quadratic, axis=0)
        dual_sum = signed_columns @ duals
        gram = quadratic_rows.T @ quadratic_rows
        for _ in range(MAX_NEWTON_STEPS):
            negative_gradient = dual_sum - penalties * weights
            # With no row in the quadratic zone, only MIN_CURVATURE bounds the intercept's step.
            direction = np.linalg.solve(gram / width + np.diag(penalties + MIN_CURVATURE), negative_gradient)
            if negative_gradient @ direction < NEWTON_TOLERANCE * (1 + duals.sum()):
                break
            margin_changes = direction @ signed_columns
            changing = np.flatnonzero(((slacks - margin_changes) / width).clip(0, 1) != duals)
            step_size = _search_step_size(
                slacks=slacks[changing] / width,
                margin_changes=margin_changes[changing] / width,
                descent_rate=negative_gradient @ direction / width,
                penalty_curvature=penalties * direction @ direction / width,
            )
            weights += step_size * direction
            slacks -= step_size * margin_changes

            # Few duals change, and fewer rows enter or leave the quadratic zone, so both sums are updated in place.
            new_duals = (slacks[changing] / width).clip(0, 1)
            dual_sum += (new_duals - duals[changing]) @ signed_rows.take(changing, axis=0)
            duals[changing] = new_duals
            crossing = changing[is_quadratic[changing] != ((new_duals > 0) & (new_duals < 1))]
            is_quadratic[crossing] ^= True
            crossing_rows = signed_rows.take(crossing, axis=0)
            gram += crossing_rows.T * np.where(is_quadratic[crossing], 1, -1) @ crossing_rows
    weights[-1] -= weights[:-1] @ means
    return weights


def _search_step_size(
    slacks: np.ndarray, margin_changes: np.ndarray, descent_rate: float, penalty_curvature: float
) -> float:
    """Minimise the objective along a direction, up to a full step, by Newton's method within a bracket.

    Args:
        slacks: The slacks of the rows whose dual a full step changes, in smoothing widths.
        margin_changes: The increase of those rows' margins after a full step, in smoothing widths.
        descent_rate: The negative slope of the objective at step size 0.
        penalty_curvature: The second derivative of the penalty along the direction.
    """
    initial_dual_term = slacks.clip(0, 1) @ margin_changes
    lower_bound = 0.0
    upper_bound = 1.0
    step_size = 1.0
    for _ in range(MAX_LINE_SEARCH_STEPS):
        new_slacks = slacks - step_size * margin_changes
        duals = new_slacks.clip(0, 1)
        slope = initial_dual_term - duals @ margin_changes + step_size * penalty_curvature - descent_rate
        is_full_step_descending = slope < 0 and step_size == 1
        if is_full_step_descending or abs(slope) < LINE_SEARCH_TOLERANCE * descent_rate:
            break
        if slope < 0:
            lower_bound = step_size
        else:
            upper_bound = step_size
        loss_curvature = (margin_changes * (duals == new_slacks)) @ margin_changes
        step_size -= slope / (penalty_curvature + loss_curvature + np.finfo(float).eps * abs(slope))
        if not lower_bound < step_size < upper_bound:
            step_size = (lower_bound + upper_bound) / 2
    return step_size
