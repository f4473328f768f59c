"""Expands features into regression terms: linear splines with two knots."""

import numpy as np

from tillwise.schemas.forecast_records import SplineScaling

KNOTS = (-0.7, 0.7)  # in standard deviations of a feature
HINGE_SCALE = 0.5  # makes the ridge penalty stronger for a hinge term than for a linear term
MIN_SCALE = 0.05


def fit_spline_scaling(values: np.ndarray, weight: np.ndarray) -> SplineScaling:
    """Measure the weighted mean and standard deviation of each feature, which position its knots, and its range.

    Args:
        values: Shape (feature_count, row_count).
        weight: Sample weights, shape (row_count,).
    """
    mean = np.average(values, axis=1, weights=weight)
    scale = np.sqrt(np.average((values.T - mean) ** 2, axis=0, weights=weight)) + MIN_SCALE
    return SplineScaling(
        mean=mean.tolist(),
        scale=scale.tolist(),
        minimum=values.min(axis=1).tolist(),
        maximum=values.max(axis=1).tolist(),
    )


def build_spline_terms(values: np.ndarray, scaling: SplineScaling) -> np.ndarray:
    """Clip `values` to the training range, standardise them, and apply `build_hinge_terms` at `KNOTS`."""
    statistics = np.array([scaling.mean, scaling.scale, scaling.minimum, scaling.maximum], np.float32)
    mean, scale, minimum, maximum = statistics[:, :, None]
    return build_hinge_terms((values.clip(minimum, maximum) - mean) / scale, KNOTS)


def build_hinge_terms(values: np.ndarray, knots: tuple[float, ...]) -> np.ndarray:
    """Stack `values`, of shape (feature_count, row_count), and their scaled excess over each knot.

    Returns:
        Shape ((1 + knot_count) × feature_count, row_count).
    """
    hinges = [(values - knot).clip(min=0) * HINGE_SCALE for knot in knots]
    return np.vstack([values, *hinges])


def compute_linear_predictor(coefficients: list[float] | np.ndarray, terms: np.ndarray) -> np.ndarray:
    """Return the intercept plus the weighted terms, shape (row_count,).

    Args:
        coefficients: The intercept first, shape (1 + term_count,).
        terms: Shape (term_count, row_count).
    """
    # Unlike BLAS, einsum sums a row's terms in an order that does not depend on the other rows of the bucket.
    return coefficients[0] + np.einsum("i,ij->j", np.asarray(coefficients[1:]), terms)
