"""Fits ridge-penalised generalised linear models with an offset, by Newton's method.

scikit-learn's `LogisticRegression` takes neither an offset nor a fractional outcome, and the forecast and the ranker
need both. The Poisson family shares the solver: on 100,000 rows of 40 terms it takes 0.10 s, against 0.13 s for
`PoissonRegressor(solver="newton-cholesky")`. A plain logistic regression should use scikit-learn.
"""

from collections.abc import Callable
from typing import Literal

import numpy as np

MAX_STEPS = 100  # about ten are usual
MAX_STEP_HALVINGS = 40
MIN_RELATIVE_CURVATURE = 1e-7  # of the Hessian's largest eigenvalue
MAX_LOG_MEAN = 50.0  # keeps the loss finite after a step that overshoots, so that the step can be halved
MIN_LOG_ODDS = -80  # exp(80) is finite in float32
MEAN_SMOOTHING = 1e-9  # keeps the initial intercept finite when the outcome is constant

type Derivatives = Callable[[], tuple[np.ndarray, np.ndarray]]
"""Computes a gradient and a Hessian."""

type Objective = Callable[[np.ndarray], tuple[float, Derivatives]]
"""Returns the loss at a point, and a function that computes its derivatives there."""


def fit_regression(
    family: Literal["logistic", "poisson"],
    terms: np.ndarray,
    outcome: np.ndarray,
    *,
    penalty: float,
    weight: np.ndarray | None = None,
    offset: np.ndarray | float = 0.0,
    tolerance: float = 1e-4,
) -> np.ndarray:
    """Minimise Σ weight × negative log likelihood + penalty × ‖coefficients‖² ÷ 2. The intercept is not penalised.

    Args:
        family: Selects the likelihood and its canonical link.
        terms: The features, shape (term_count, row_count).
        outcome: A non-negative amount for "poisson", or a share in [0, 1] for "logistic", shape (row_count,).
        penalty: The ridge penalty.
        weight: Sample weights, shape (row_count,).
        offset: Added to each row's log odds or log mean.
        tolerance: The solver stops after a step whose expected decrease of the loss is smaller.

    Returns:
        The intercept followed by the coefficients, shape (1 + term_count,).

    >>> fit_regression("poisson", np.array([[0.0, 0, 1]]), np.array([1, 3, 8]), penalty=0).round(3)  # ln 2, ln 4
    array([0.693, 1.386])
    """
    design = np.empty((len(terms) + 1, len(outcome)))
    design[0] = 1
    design[1:] = terms
    design_float32 = design.astype(np.float32)  # the Hessian is most of the work, and only sets the step's direction
    weights = np.ones(len(outcome)) if weight is None else weight
    penalties = np.append(0, np.full(len(terms), penalty))
    compute_moments = _compute_logistic_moments if family == "logistic" else _compute_poisson_moments

    def evaluate_objective(coefficients: np.ndarray) -> tuple[float, Derivatives]:
        linear_predictor = coefficients @ design + offset
        cumulant, mean, variance = compute_moments(linear_predictor)

        def compute_derivatives() -> tuple[np.ndarray, np.ndarray]:
            gradient = design @ (weights * (mean - outcome)) + penalties * coefficients
            scaled_design = design_float32 * np.sqrt(weights * variance).astype(np.float32)
            hessian = scaled_design @ scaled_design.T + np.diag(penalties)
            return gradient, hessian

        loss = weights @ (cumulant - outcome * linear_predictor) + penalties @ coefficients**2 / 2
        return loss, compute_derivatives

    mean_outcome = (weights @ outcome + MEAN_SMOOTHING) / (weights.sum() + 2 * MEAN_SMOOTHING)
    link_argument = mean_outcome / (1 - mean_outcome) if family == "logistic" else mean_outcome
    initial_coefficients = np.zeros(len(design))
    initial_coefficients[0] = np.log(link_argument) - np.mean(offset)
    return minimize_with_newton(evaluate_objective, initial_coefficients, tolerance)


def minimize_with_newton(objective: Objective, start: np.ndarray, tolerance: float) -> np.ndarray:
    """Find a local minimum by Newton's method with step halving.

    Args:
        objective: The loss and its derivatives.
        start: The initial point, shape (parameter_count,).
        tolerance: The search stops after a step whose expected decrease of the loss is smaller.
    """
    point = start
    loss, compute_derivatives = objective(point)
    for _ in range(MAX_STEPS):
        gradient, hessian = compute_derivatives()
        # Absolute eigenvalues make the step a descent direction, also where the loss is not convex.
        eigenvalues, eigenvectors = np.linalg.eigh(hessian)
        min_curvature = MIN_RELATIVE_CURVATURE * eigenvalues.max() + np.finfo(float).tiny
        curvatures = np.abs(eigenvalues).clip(min=min_curvature)
        step = eigenvectors @ (gradient @ eigenvectors / curvatures)
        has_converged = gradient @ step / 2 < tolerance
        for _ in range(MAX_STEP_HALVINGS):
            trial_loss, compute_derivatives = objective(point - step)
            if trial_loss <= loss:
                break
            step = step / 2
        else:
            return point
        point = point - step
        loss = trial_loss
        if has_converged:
            break
    return point


def compute_sigmoid(log_odds: np.ndarray) -> np.ndarray:
    """Convert log odds to probabilities."""
    return 1 / (1 + np.exp(-np.maximum(log_odds, MIN_LOG_ODDS)))


def _compute_logistic_moments(log_odds: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the cumulant function ln(1 + eˣ) and its two derivatives, the mean and the variance, without overflow."""
    smaller_odds = np.exp(-np.abs(log_odds))
    larger_probability = 1 / (1 + smaller_odds)
    cumulant = log_odds.clip(min=0) + np.log1p(smaller_odds)
    mean = np.where(log_odds > 0, larger_probability, 1 - larger_probability)
    return cumulant, mean, smaller_odds * larger_probability**2


def _compute_poisson_moments(log_mean: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the cumulant function, the mean and the variance, which are all eˣ."""
    mean = np.exp(log_mean.clip(max=MAX_LOG_MEAN))
    return mean, mean, mean
