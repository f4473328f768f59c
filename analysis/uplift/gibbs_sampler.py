"""Averages a sparse linear regression over its choice of terms, by collapsed Gibbs sampling.

The regression has a few slots, each empty or holding one of many candidate terms, with a spike-and-slab prior. A step
empties one slot and samples its new content from all candidates at once, with every coefficient integrated out. It
needs only the sufficient statistics, so its cost does not depend on the number of rows. Slot 0 is reserved for the
assumed effect.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

SLOT_COUNT = 10  # besides the slot of the assumed effect
CHAIN_PAIR_COUNT = 2
SWEEP_COUNT = 16  # a sweep updates every slot once
THINNING_STEP = 2  # between the stored draws
BURN_IN_SWEEP_COUNT = 2
OCCUPANCY_ALPHA = 1.0  # the share of occupied slots has a Beta(alpha, beta) prior
OCCUPANCY_BETA = 2.5
SIGN_CONCENTRATION = 0.3  # the share of positive terms has a symmetric beta prior; below 1, signs tend to agree
SLAB_RELATIVE_STD = 0.7  # a slab component's standard deviation ÷ |mean|
MIN_LOG_ODDS = -45  # avoids float32 underflow
RANDOM_STREAM = 14  # separates these random numbers from others with the same seed


class Slab(NamedTuple):
    """A coefficient's prior: a normal mixture. Each array has shape (component_count,).

    The probabilities sum to less than 1. The remainder is the probability of exactly 0.
    """

    mean: np.ndarray
    std: np.ndarray
    probability: np.ndarray


ASSUMPTION_SLAB = Slab(mean=np.array([1.0, 1.8]), std=np.array([0.3, 1.0]), probability=np.array([0.55, 0.25]))
"""The prior of the factor on the assumed effect. Its mean is 1."""


@dataclass(frozen=True)
class CandidateTerms:
    """The sufficient statistics of a regression of y on terms x, with a noise variance of 1, and the terms' prior.

    Attributes:
        score: Σ x y, shape (term_count,).
        information: Σ x², shape (term_count,).
        compute_gram_row: Maps a term's index to its Σ x x′ with every term, shape (term_count,).
        prior_weight: Sums to about 1 over the assumption's terms, and over the others, shape (term_count,).
        assumption_count: The number of terms, at the end, that are variants of the assumed effect.
        magnitude_prior: Maps the absolute mean of a slab component to its probability.
    """

    score: np.ndarray
    information: np.ndarray
    compute_gram_row: Callable[[int], np.ndarray]
    prior_weight: np.ndarray
    assumption_count: int
    magnitude_prior: dict[float, float]


class Draw(NamedTuple):
    """A sparse posterior draw. If a term occurs twice, its coefficients add up."""

    terms: list[int]
    coefficients: np.ndarray


class _ActiveTerm(NamedTuple):
    term: int
    prior_mean: float
    prior_variance: float


class _SlotConditional(NamedTuple):
    """The distribution of an emptied slot's content, given the active terms of the other slots."""

    slab: Slab
    first_term: int  # the index of the first eligible term
    probability: np.ndarray  # shape (slab_component_count, eligible_count)
    cumulative_probability: np.ndarray  # shape (eligible_count,)
    coefficient: np.ndarray  # the posterior mean if selected, shape (slab_component_count, eligible_count)
    information: np.ndarray  # shape (eligible_count,)
    projection: np.ndarray  # how each eligible coefficient lowers the active ones, shape (active_count, eligible_count)
    active_mean: np.ndarray  # if the slot stays empty, shape (active_count,)
    active_cholesky: np.ndarray  # of their covariance
    mean: np.ndarray  # of all coefficients, shape (term_count,)


def sample_posterior(
    candidates: CandidateTerms, seed: int, sweep_count: int = SWEEP_COUNT
) -> tuple[np.ndarray, list[Draw]]:
    """Return each term's posterior mean coefficient, shape (term_count,), and draws from the posterior.

    Without data, the mean must be the prior's and not sampling error. So the chains form antithetic pairs with
    opposite signs, and the uniform variates of the assumption's slot are stratified.
    """
    rng = np.random.default_rng([RANDOM_STREAM, seed])
    candidates = replace(candidates, compute_gram_row=cache(candidates.compute_gram_row))
    uniforms = rng.random((CHAIN_PAIR_COUNT, BURN_IN_SWEEP_COUNT + sweep_count, 1 + SLOT_COUNT)).repeat(2, axis=0)
    stratified = uniforms[:, BURN_IN_SWEEP_COUNT:, 0]
    stratified[:] = (rng.permutation(stratified.size).reshape(stratified.shape) + 0.5) / stratified.size

    coefficient_sums = np.zeros(len(candidates.score))
    draws = []
    for chain_index, chain_uniforms in enumerate(uniforms):
        sign = (-1) ** chain_index
        for conditional_mean, draw in _run_chain(candidates, chain_uniforms, sign, rng):
            coefficient_sums += conditional_mean
            draws.append(draw)
    return coefficient_sums / len(draws), draws[::THINNING_STEP]


def _run_chain(
    candidates: CandidateTerms, uniforms: np.ndarray, sign: int, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, Draw]]:
    """Yield the Rao-Blackwellised mean of the coefficients, and a draw, for each step after the burn-in.

    Args:
        candidates: The regression.
        uniforms: The variate that selects each slot's content, shape (sweep_count, slot_count).
        sign: 1 or −1, the sign of the slab components that come first.
        rng: Draws the coefficients.
    """
    slots: list[_ActiveTerm | None] = [None] * (1 + SLOT_COUNT)

    # Most slots are empty and stay so. Consecutive steps on such slots have the same conditional distribution.
    @lru_cache(maxsize=2)
    def get_conditional(active: tuple[_ActiveTerm, ...], is_assumption_slot: bool) -> _SlotConditional:
        if is_assumption_slot:
            return _compute_conditional(candidates, active, ASSUMPTION_SLAB, is_assumption_slot)
        slab = _compute_conditional_slab(slots[1:], candidates.magnitude_prior, sign)
        return _compute_conditional(candidates, active, slab, is_assumption_slot)

    for (sweep, slot), uniform in np.ndenumerate(uniforms):
        slots[slot] = None
        active = tuple(content for content in slots if content is not None)
        conditional = get_conditional(active, slot == 0)
        terms = [content.term for content in active]
        coefficients = conditional.active_mean + conditional.active_cholesky @ rng.standard_normal(len(terms))
        selection = _select_term(conditional, uniform)
        if selection is not None:
            component, index = selection
            slab = conditional.slab
            added = _ActiveTerm(conditional.first_term + index, slab.mean[component], slab.std[component] ** 2)
            slots[slot] = added
            std = (1 / added.prior_variance + conditional.information[index]) ** -0.5
            value = rng.normal(conditional.coefficient[component, index], std)
            terms.append(added.term)
            coefficients = np.append(coefficients - conditional.projection[:, index] * value, value)
        if sweep >= BURN_IN_SWEEP_COUNT:
            yield conditional.mean, Draw(terms, coefficients)


def _compute_conditional(
    candidates: CandidateTerms, active: tuple[_ActiveTerm, ...], slab: Slab, is_assumption_slot: bool
) -> _SlotConditional:
    term_count = len(candidates.score)
    first_assumption = term_count - candidates.assumption_count
    eligible = slice(first_assumption, term_count) if is_assumption_slot else slice(0, first_assumption)
    terms = [content.term for content in active]
    gram_rows = np.array([candidates.compute_gram_row(term) for term in terms]).reshape(len(terms), term_count)
    active_mean, covariance = _compute_active_posterior(active, gram_rows, candidates.score)

    # Each eligible term's statistics, conditional on the active terms.
    cross_products = gram_rows[:, eligible]
    projection = covariance @ cross_products
    information = candidates.information[eligible] - np.einsum("ij,ij->j", projection, cross_products)
    information = information.clip(min=0)
    score = candidates.score[eligible] - active_mean @ cross_products
    probability, coefficient = _compute_slot_posterior(score, information, candidates.prior_weight[eligible], slab)

    mean = np.zeros(term_count)
    mean[eligible] = np.einsum("ij,ij->j", probability, coefficient)
    np.add.at(mean, terms, active_mean - projection @ mean[eligible])
    return _SlotConditional(
        slab=slab,
        first_term=eligible.start,
        probability=probability,
        cumulative_probability=probability.sum(axis=0).cumsum(dtype=float),
        coefficient=coefficient,
        information=information,
        projection=projection,
        active_mean=active_mean,
        active_cholesky=np.linalg.cholesky(covariance),
        mean=mean,
    )


def _select_term(conditional: _SlotConditional, uniform: float) -> tuple[int, int] | None:
    """Sample a (component, term) index by inverting the CDF. None leaves the slot empty."""
    cumulative = conditional.cumulative_probability
    index = int(np.searchsorted(cumulative, uniform))
    if index == len(cumulative):
        return None
    component = int(np.searchsorted(conditional.probability[:, index].cumsum(), cumulative[index] - uniform))
    return min(component, len(conditional.probability) - 1), index


def _compute_active_posterior(
    active: tuple[_ActiveTerm, ...], gram_rows: np.ndarray, score: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the posterior mean and covariance of the active terms' coefficients."""
    terms = [content.term for content in active]
    prior_mean = np.array([content.prior_mean for content in active])
    prior_precision = np.array([1 / content.prior_variance for content in active])
    covariance = np.linalg.inv(gram_rows[:, terms] + np.diag(prior_precision))
    return covariance @ (score[terms] + prior_precision * prior_mean), covariance


def _compute_conditional_slab(slots: list[_ActiveTerm | None], magnitude_prior: dict[float, float], sign: int) -> Slab:
    """Return the prior of the emptied slot given the others: the beta-binomial predictives of occupancy and sign."""
    has_sign = [content.prior_mean * sign > 0 for content in slots if content is not None]
    occupancy = (len(has_sign) + OCCUPANCY_ALPHA) / (len(slots) - 1 + OCCUPANCY_ALPHA + OCCUPANCY_BETA)
    sign_probability = (sum(has_sign) + SIGN_CONCENTRATION) / (len(has_sign) + 2 * SIGN_CONCENTRATION)
    mean = np.outer([sign, -sign], list(magnitude_prior)).ravel()
    probability = np.outer([sign_probability, 1 - sign_probability], list(magnitude_prior.values())).ravel()
    return Slab(mean, SLAB_RELATIVE_STD * np.abs(mean), occupancy * probability)


def _compute_slot_posterior(
    score: np.ndarray, information: np.ndarray, prior_weight: np.ndarray, slab: Slab
) -> tuple[np.ndarray, np.ndarray]:
    """Return the posterior probability and mean coefficient of each option, shape (component_count, term_count).

    The remaining probability is that of an empty slot.
    """
    # These arrays take most of the sampler's time, so they are float32 and are updated in place.
    prior_precision = slab.std**-2
    empty_probability = 1 - slab.probability.sum()
    log_prior_odds = np.log(slab.probability / slab.std / empty_probability) - (slab.mean / slab.std) ** 2 / 2
    precision = np.add.outer(prior_precision.astype(np.float32), information.astype(np.float32))
    log_odds = np.add.outer((slab.mean * prior_precision).astype(np.float32), score.astype(np.float32))
    coefficient = log_odds / precision
    log_odds *= coefficient
    log_odds /= 2
    log_odds += log_prior_odds.astype(np.float32)[:, None]
    max_log_odds = log_odds.max(initial=0)
    log_odds -= max_log_odds
    odds = np.exp(log_odds.clip(min=MIN_LOG_ODDS, out=log_odds), out=log_odds)
    odds /= np.sqrt(precision, out=precision)
    odds *= prior_weight.astype(np.float32)
    odds /= odds.sum() + np.exp(-max_log_odds)
    return odds, coefficient
