"""Prices the information from randomising each customer, by the later decisions that it would improve.

An action's uncertain effects are approximated as mean + L z, with a few standard normal factors z. Randomising customer
i with the information w adds w lᵢ lᵢ′ ÷ noise² to the precision of z. A customer j whose best action is in doubt has an
expected value of perfect information, and learning is taken to earn the share of it by which their variance falls. The
information value is the derivative of those earnings by w, over a horizon of later campaigns. This is a Bayesian
A-optimal design with the decisions' stakes as weights.

The derivative falls as the campaign randomises more, so the values and the propensities are iterated to a fixed point.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from tillwise.analysis.campaign.propensity_rule import compute_information, compute_propensities
from tillwise.analysis.uplift.effect_prediction import build_draw_matrix, evaluate_coefficients
from tillwise.analysis.uplift.effect_scoring import predict_effects
from tillwise.analysis.uplift.model_inputs import (
    build_effect_inputs,
    compute_assumed_effect,
    compute_median_ticket,
    estimate_noise_std,
    estimate_ticket,
)
from tillwise.schemas.uplift_records import AssumedUplifts, UpliftModel

# The number of later campaigns that profit from what this one teaches. An action is taken to have a limited life, so
# the horizon falls by one with each campaign that has tested it.
MAX_LEARNING_HORIZON = 12
MIN_LEARNING_HORIZON = 3
SAMPLE_SIZE = 2000  # customers on whom the fixed point is computed
BLOCK_ROW_COUNT = 65_536  # bounds the memory of the factors
DRAW_COUNT = 352
FACTOR_COUNT = 32
RANDOM_STREAM = 17  # the same in every run
ITERATION_COUNT = 24
TINY = 1e-12

# The prior of an action without a model: a factor on the assumed effect, and bumps over the rank of expected spend.
ASSUMPTION_STD = 0.8
BUMP_CENTERS = np.linspace(0, 1, 7)
BUMP_WIDTH = 0.15
BUMP_PROBABILITY = 0.25  # that a bump is not 0
BUMP_STD = 0.07  # overall, in standard deviations of the noise


class _Uncertainty(NamedTuple):
    """The deviations of one action's effects from their posterior mean, in currency units.

    Attributes:
        sample_draws: For the sampled customers, shape (sample_size, `DRAW_COUNT`).
        compute_factors: Maps row indices to the rows' loadings L, shape (row_count, factor_count).
    """

    sample_draws: np.ndarray
    compute_factors: Callable[[np.ndarray], np.ndarray]


def predict_information_values(
    model: UpliftModel, customers: pd.DataFrame, break_even_effects: np.ndarray
) -> np.ndarray:
    """Return the information values that `propensity_rule` needs, in the units of `predict_effects`.

    Args:
        model: The fitted model.
        customers: As for `predict_effects`, for all customers, and with `ticket` and `ticket_visit_count`.
        break_even_effects: The effect at which a contact pays for itself, or NaN if the action is forbidden, shape
            (customer_count, action_count).

    Returns:
        Shape (customer_count, action_count).
    """
    values = np.zeros(break_even_effects.shape)
    eligible_rows = np.flatnonzero(~np.isnan(break_even_effects).all(axis=1))
    if not len(eligible_rows):
        return values
    spend = (customers.spend_bad + customers.spend_good).to_numpy()
    ticket = estimate_ticket(customers, model.median_ticket or compute_median_ticket(customers))
    noise_std = estimate_noise_std(ticket, spend, model.dispersion)
    # A systematic sample by expected spend is stratified, and does not depend on the order of the rows.
    step = len(eligible_rows) // SAMPLE_SIZE + 1
    sample = eligible_rows[np.argsort(spend[eligible_rows], kind="stable")][step // 2 :: step]
    rng = np.random.default_rng(RANDOM_STREAM)
    uncertainties = [
        _summarize_posterior(model, action, customers, sample, rng)
        if action in model.action_models
        else _summarize_prior(model.assumed[action], customers, noise_std, sample, rng)
        for action in model.assumed
    ]
    gains = predict_effects(model, customers.take(sample)) - break_even_effects[sample]
    stakes = _compute_stakes(gains, np.array([uncertainty.sample_draws for uncertainty in uncertainties]))
    value_matrices = _solve_design(
        gains=gains,
        stakes=stakes * [_compute_horizon(model, action) for action in model.assumed],
        factors=[uncertainty.compute_factors(sample) for uncertainty in uncertainties],
        noise_std=noise_std[sample],
        row_weight=len(eligible_rows) / len(sample),
    )
    for rows in np.array_split(eligible_rows, len(eligible_rows) // BLOCK_ROW_COUNT + 1):
        for index, uncertainty in enumerate(uncertainties):
            relative_factors = uncertainty.compute_factors(rows) / noise_std[rows, None]
            values[rows, index] = _evaluate_quadratic_form(relative_factors, value_matrices[index])
    return np.where(np.isnan(break_even_effects), 0, values)


def _compute_horizon(model: UpliftModel, action: str) -> int:
    campaign_count = len(model.action_models[action].campaigns) if action in model.action_models else 0
    return max(MAX_LEARNING_HORIZON - campaign_count, MIN_LEARNING_HORIZON)


def _summarize_posterior(
    model: UpliftModel, action: str, customers: pd.DataFrame, sample: np.ndarray, rng: np.random.Generator
) -> _Uncertainty:
    """The factors are the leading principal components of the posterior's draws, over the rows in `sample`."""
    action_model = model.action_models[action]
    binnings = action_model.posterior.binnings
    inputs = build_effect_inputs(model, action, customers)
    draws = build_draw_matrix(action_model.posterior)
    draws = draws[:, np.resize(rng.permutation(draws.shape[1]), DRAW_COUNT)]  # shuffled, so actions are independent
    deviations = draws - draws.mean(axis=1, keepdims=True)
    sample_draws = evaluate_coefficients(binnings, deviations, inputs.select_rows(sample))
    normalized_draws = sample_draws / (np.linalg.norm(sample_draws, axis=1, keepdims=True) + TINY)
    components = np.linalg.eigh(normalized_draws.T @ normalized_draws).eigenvectors[:, -FACTOR_COUNT:]
    coefficients = deviations @ components / np.sqrt(DRAW_COUNT)
    return _Uncertainty(
        sample_draws, lambda rows: evaluate_coefficients(binnings, coefficients, inputs.select_rows(rows))
    )


def _summarize_prior(
    uplifts: AssumedUplifts,
    customers: pd.DataFrame,
    noise_std: np.ndarray,
    sample: np.ndarray,
    rng: np.random.Generator,
) -> _Uncertainty:
    """Approximate `effect_prior` from the forecast alone, since a first run computes no uplift features."""
    spend_bad = customers.spend_bad.to_numpy()
    spend_good = customers.spend_good.to_numpy()
    assumed_effect = compute_assumed_effect(uplifts, spend_bad, spend_good)
    ranks = pd.Series(spend_bad + spend_good).rank(pct=True).to_numpy()

    def compute_factors(rows: np.ndarray) -> np.ndarray:
        bumps = np.exp(-(((ranks[rows, None] - BUMP_CENTERS) / BUMP_WIDTH) ** 2) / 2)
        return np.column_stack([ASSUMPTION_STD * assumed_effect[rows], BUMP_STD * noise_std[rows, None] * bumps])

    # Every factor has the same quantiles, in another order, so that the draws' tails do not depend on the seed.
    bump_count = round(BUMP_PROBABILITY * DRAW_COUNT)
    bump_values = np.zeros(DRAW_COUNT)
    bump_values[:bump_count] = _list_normal_quantiles(bump_count) * np.sqrt(DRAW_COUNT / bump_count)
    factor_draws = np.array([_list_normal_quantiles(DRAW_COUNT), *[bump_values] * len(BUMP_CENTERS)])
    return _Uncertainty(compute_factors(sample) @ rng.permuted(factor_draws, axis=1), compute_factors)


def _list_normal_quantiles(count: int) -> np.ndarray:
    return np.asarray(ndtri((np.arange(count) + 0.5) / count))


def _compute_stakes(gains: np.ndarray, deviations: np.ndarray) -> np.ndarray:
    """Return the expected value of perfect information on each action's effect, if the others' were known.

    It comes from draws, since a normal approximation would miss the rare, large effects that a sparse prior allows.

    Args:
        gains: The expected effect minus the break-even one, or NaN, shape (row_count, action_count).
        deviations: Draws of the effect minus its mean, shape (action_count, row_count, draw_count).
    """
    means = np.nan_to_num(gains.T, nan=-np.inf)[..., None]
    draws = means + deviations
    best_draws = draws.max(axis=0, initial=0)
    stakes = np.empty(gains.shape)
    for index, mean in enumerate(means):
        best_alternatives = np.delete(draws, index, axis=0).max(axis=0, initial=0)
        uninformed_draws = np.where(mean > best_alternatives, draws[index], best_alternatives)
        stakes[:, index] = (best_draws - uninformed_draws).mean(axis=1)
    return stakes


def _solve_design(
    *, gains: np.ndarray, stakes: np.ndarray, factors: list[np.ndarray], noise_std: np.ndarray, row_weight: float
) -> list[np.ndarray]:
    """Return each action's matrix B, such that a customer's information value is l′ B l ÷ noise².

    Args:
        gains: As for `_compute_stakes`.
        stakes: Its result, summed over the horizon.
        factors: Each action's loadings, shape (row_count, factor_count).
        noise_std: Shape (row_count,).
        row_weight: The number of customers that each row stands for.
    """
    stake_matrices = []
    for action_stakes, loadings in zip(stakes.T, factors, strict=True):
        stakes_per_variance = action_stakes / (np.square(loadings).sum(axis=1) + TINY)
        stake_matrices.append(row_weight * (loadings.T * stakes_per_variance) @ loadings)
    relative_factors = [loadings / noise_std[:, None] for loadings in factors]
    information = np.zeros(gains.shape)
    values = np.empty(gains.shape)
    for iteration in range(ITERATION_COUNT):
        value_matrices = []
        for index, loadings in enumerate(relative_factors):
            precision = np.eye(loadings.shape[1]) + row_weight * (loadings.T * information[:, index]) @ loadings
            covariance = np.linalg.inv(precision)
            value_matrices.append(covariance @ stake_matrices[index] @ covariance)
            values[:, index] = _evaluate_quadratic_form(loadings, value_matrices[index])
        step_size = 2 / (iteration + 3)  # as in the Frank-Wolfe algorithm
        information += step_size * (compute_information(compute_propensities(gains, values)) - information)
    return value_matrices


def _evaluate_quadratic_form(rows: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", rows @ matrix, rows).clip(min=0)
