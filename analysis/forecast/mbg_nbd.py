"""Fits and applies the modified BG/NBD model (Batislam, Denizel and Filiztekin, 2007), with log-normal spend per visit.

Each customer visits at an individual rate, and may drop out after any visit. The model has seven parameters, and is
fitted to all visits rather than to a few periods' outcomes, so it stabilises the regressions where repeat customers are
few. Time is in periods, and spend in median visits.
"""

from math import ceil

import numpy as np
from scipy.special import betaln, digamma, expit, gammaincc, gammaln

from tillwise.analysis.forecast.purchase_history import PurchaseHistory
from tillwise.analysis.forecast.spend_features import MbgNbdInputs
from tillwise.analysis.regression import Derivatives, minimize_with_newton
from tillwise.schemas.forecast_records import MbgNbdParameters

MAX_CUSTOMERS = 4000
PRIOR_STRENGTH = 0.1  # penalises the log parameters, which keeps them finite if nobody drops out or nobody returns
MAX_LOG_PARAMETER = 10  # in absolute value
INITIAL_LOG_PARAMETERS = (0.0, 0.0, 0.0, 1.0)
SOLVER_TOLERANCE = 1e-3
FINITE_DIFFERENCE_STEP = 1e-5  # for the Hessian
PERMANENT_DROPOUT_SHARE = 0.5  # of the model's dropout during a lead time: in real sales, other customers return
LONG_RUN_DROPOUT_SHARE = 0.1  # the same over a long horizon, in which more of them return
MIN_VARIANCE = 0.02
LOG_VARIANCE_SHARE = 0.7  # of a visit's log variance applies to a period's sum: real tails are lighter than log-normal


def fit_mbg_nbd(history: PurchaseHistory, log_spend: np.ndarray, until: int, period_days: int) -> MbgNbdParameters:
    """Fit the model by maximum a posteriori estimation.

    Args:
        history: The customers' visits.
        log_spend: The log spend of each row of `history`, and 0 for a return, shape (row_count,).
        until: The first day that is excluded.
        period_days: The unit of time, in days.
    """
    span = history.get_visit_span(until)
    known_indices = np.flatnonzero(span.visit_count)
    known_indices = known_indices[np.argsort(history.customers[known_indices])]
    sample = known_indices[:: ceil(len(known_indices) / MAX_CUSTOMERS)]
    r, alpha, a, b = _fit_visit_process(
        frequency=span.visit_count[sample] - 1.0,
        recency=(span.last_day - span.first_day)[sample] / period_days,
        age=(until - span.first_day)[sample] / period_days,
    )

    # One-way analysis of variance, weighted so that the most frequent customers do not dominate.
    is_known = span.visit_count > 0
    visit_count = span.visit_count[is_known]
    mean = history.sum_values(log_spend, until)[is_known] / visit_count
    mean_square = history.sum_values(log_spend**2, until)[is_known] / visit_count
    sum_of_squares = (mean_square - mean**2) @ np.sqrt(visit_count) + MIN_VARIANCE
    degrees_of_freedom = (visit_count - 1) @ visit_count**-0.5 + 1
    within_variance = sum_of_squares / degrees_of_freedom
    between_variance = max(mean.var() - (within_variance / visit_count).mean(), MIN_VARIANCE)
    is_visit = (history.purchases > 0) & (history.day < until)
    return MbgNbdParameters(
        r=r,
        alpha=alpha,
        a=a,
        b=b,
        mean_spend=np.exp(log_spend[is_visit]).mean(dtype=np.float64),
        mean_log_spend=mean.mean(),
        within_variance=within_variance,
        between_variance=between_variance,
    )


def compute_negative_log_posterior(
    log_parameters: np.ndarray, frequency: np.ndarray, recency: np.ndarray, age: np.ndarray
) -> tuple[float, np.ndarray]:
    """Compute the negative log posterior and its gradient.

    With x the frequency, t the recency and T the age, a customer's likelihood is
    Γ(r+x) αʳ ÷ Γ(r) × B(a, b+x+1) ÷ B(a, b) × ((α+T)^−(r+x) + a ÷ (b+x) × (α+t)^−(r+x)).

    Args:
        log_parameters: ln(r, α, a, b), shape (4,).
        frequency: The number of repeat visits, shape (customer_count,).
        recency: The time from the first visit to the last, in periods, shape (customer_count,).
        age: The time since the first visit, in periods, shape (customer_count,).

    Returns:
        The loss, and its gradient with respect to `log_parameters`.
    """
    parameters = np.exp(log_parameters)
    r, alpha, a, b = parameters
    # The special functions depend only on the frequency, so they are evaluated once per distinct value.
    x, customer_counts = np.unique(frequency, return_counts=True)
    log_common_factor = gammaln(r + x) - gammaln(r) + r * np.log(alpha) + betaln(a, b + x + 1) - betaln(a, b)
    log_age = np.log(alpha + age)
    log_recency = np.log(alpha + recency)
    log_alive_term = -(r + frequency) * log_age
    log_dropout_term = np.log(a / (b + frequency)) - (r + frequency) * log_recency
    log_likelihood = customer_counts @ log_common_factor + np.logaddexp(log_alive_term, log_dropout_term).sum()

    dropout_probability = expit(log_dropout_term - log_alive_term)
    alive_probability = 1 - dropout_probability
    beta_derivative = digamma(a + b) - digamma(a + b + x + 1)
    gradient_r = (
        customer_counts @ (digamma(r + x) - digamma(r) + np.log(alpha))
        - alive_probability @ log_age
        - dropout_probability @ log_recency
    )
    mean_inverse_time = alive_probability / (alpha + age) + dropout_probability / (alpha + recency)
    gradient_alpha = len(frequency) * r / alpha - (r + frequency) @ mean_inverse_time
    gradient_a = customer_counts @ beta_derivative + dropout_probability.sum() / a
    gradient_b = customer_counts @ (beta_derivative + digamma(b + x + 1) - digamma(b))
    gradient_b -= dropout_probability @ (1 / (b + frequency))
    likelihood_gradient = parameters * [gradient_r, gradient_alpha, gradient_a, gradient_b]

    loss = PRIOR_STRENGTH * log_parameters @ log_parameters - log_likelihood
    return loss, 2 * PRIOR_STRENGTH * log_parameters - likelihood_gradient


def compute_expected_spend(model: MbgNbdParameters, inputs: MbgNbdInputs, *, threshold: float) -> np.ndarray:
    """Compute one period's expected spend, split into outcomes below and above `threshold`.

    Returns:
        Spend in median visits, like `threshold`, shape (2, known_count).
    """
    posterior_shape = model.r + inputs.decayed_repeats
    expected_visits = posterior_shape / (model.alpha + inputs.decayed_exposure)

    # Two estimates of a customer's mean spend per visit, each shrunk to the population's.
    prior_visits = model.within_variance / model.between_variance
    effective_visits = inputs.decayed_visits + prior_visits
    posterior_variance = model.within_variance / effective_visits
    population_mean = float(np.exp(model.mean_log_spend + (model.within_variance + model.between_variance) / 2))
    arithmetic_estimate = (inputs.decayed_spend + prior_visits * population_mean) / effective_visits
    mean_log_spend = (inputs.decayed_log_spend + prior_visits * model.mean_log_spend) / effective_visits
    log_normal_estimate = np.exp(mean_log_spend + (model.within_variance + posterior_variance) / 2)
    spend = expected_visits * np.sqrt(arithmetic_estimate * log_normal_estimate)

    # The period's spend is approximated as gamma, with the variance of a Poisson sum of uncertain rate and mean.
    relative_variance = (
        float(np.exp(LOG_VARIANCE_SHARE * model.within_variance)) / expected_visits
        + 1 / posterior_shape
        + posterior_variance * (1 + 1 / posterior_shape)
    )
    gamma_shape = 1 / relative_variance
    share_above = gammaincc(gamma_shape + 1, gamma_shape * threshold / spend)
    return _compute_alive_probability(model, inputs) * spend * np.array([1 - share_above, share_above])


def compute_retention(model: MbgNbdParameters, inputs: MbgNbdInputs, lead_periods: float) -> np.ndarray:
    """Compute the share of expected spend that remains after dropout during `lead_periods`, shape (known_count,)."""
    dropout_probability = PERMANENT_DROPOUT_SHARE * model.a / (model.a + model.b + inputs.visit_count)
    posterior_shape = model.r + inputs.decayed_repeats
    posterior_rate = model.alpha + inputs.decayed_exposure
    return (1 + lead_periods * dropout_probability / posterior_rate) ** -(posterior_shape + 1)


def compute_long_run_rates(model: MbgNbdParameters, inputs: MbgNbdInputs) -> np.ndarray:
    """Compute each customer's current spend rate, and the rate at which dropout reduces it.

    The spend per visit is an arithmetic mean, so that the customers' total is unbiased.

    Returns:
        Median visits per period, and the relative fall per period, shape (2, known_count).
    """
    posterior_shape = model.r + inputs.decayed_repeats
    posterior_rate = model.alpha + inputs.decayed_exposure
    prior_visits = model.within_variance / model.between_variance
    visit_spend = (inputs.decayed_spend + prior_visits * model.mean_spend) / (inputs.decayed_visits + prior_visits)
    spend_rate = _compute_alive_probability(model, inputs) * posterior_shape / posterior_rate * visit_spend
    dropout_probability = LONG_RUN_DROPOUT_SHARE * model.a / (model.a + model.b + inputs.visit_count)
    return np.array([spend_rate, dropout_probability * (posterior_shape + 1) / posterior_rate], np.float64)


def compute_visit_probability(model: MbgNbdParameters, inputs: MbgNbdInputs, horizon_periods: float) -> np.ndarray:
    """Compute the probability of a visit within `horizon_periods`, shape (known_count,)."""
    posterior_shape = model.r + inputs.decayed_repeats
    posterior_rate = model.alpha + inputs.decayed_exposure
    no_visit_probability = (1 + horizon_periods / posterior_rate) ** -posterior_shape
    return _compute_alive_probability(model, inputs) * (1 - no_visit_probability)


def _fit_visit_process(frequency: np.ndarray, recency: np.ndarray, age: np.ndarray) -> np.ndarray:
    """Return the (r, α, a, b) that minimise `compute_negative_log_posterior`."""

    def evaluate_objective(log_parameters: np.ndarray) -> tuple[float, Derivatives]:
        clipped_parameters = log_parameters.clip(-MAX_LOG_PARAMETER, MAX_LOG_PARAMETER)
        loss, gradient = compute_negative_log_posterior(clipped_parameters, frequency, recency, age)

        def compute_derivatives() -> tuple[np.ndarray, np.ndarray]:
            points = log_parameters + FINITE_DIFFERENCE_STEP * np.eye(len(log_parameters))
            gradients = [compute_negative_log_posterior(point, frequency, recency, age)[1] for point in points]
            hessian = (np.array(gradients) - gradient) / FINITE_DIFFERENCE_STEP
            return gradient, hessian

        is_in_bounds = np.abs(log_parameters).max() <= MAX_LOG_PARAMETER
        return (loss if is_in_bounds else np.inf), compute_derivatives

    return np.exp(minimize_with_newton(evaluate_objective, np.array(INITIAL_LOG_PARAMETERS), SOLVER_TOLERANCE))


def _compute_alive_probability(model: MbgNbdParameters, inputs: MbgNbdInputs) -> np.ndarray:
    """Compute the probability that each customer has not dropped out."""
    frequency = inputs.visit_count - 1
    log_time_ratio = np.log((model.alpha + inputs.tenure) / (model.alpha + inputs.tenure - inputs.absence))
    return expit(-np.log(model.a / (model.b + frequency)) - (model.r + frequency) * log_time_ratio)
