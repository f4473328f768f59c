"""Compares the sampler with the exact posterior of a regression on two correlated terms and one assumed effect."""

from collections import Counter
from itertools import combinations_with_replacement, product
from math import factorial, prod

import numpy as np
import pytest
from scipy import special

from tillwise.analysis.uplift.gibbs_sampler import CandidateTerms, sample_posterior

GRAM = np.array([[9.0, 4.0, 2.0], [4.0, 6.0, 1.0], [2.0, 1.0, 3.0]])
TERM_WEIGHTS = (0.7, 0.3)
MAGNITUDE = 0.4
SEED_COUNT = 12

# The prior, restated so that the expected values do not come from the sampler's module.
SLOT_COUNT = 10
TERM_VARIANCE = (0.7 * MAGNITUDE) ** 2
ASSUMPTION_COMPONENTS = [(0.0, 0.0, 0.2), (1.0, 0.3**2, 0.55), (1.8, 1.0, 0.25)]  # mean, variance, probability


def enumerate_prior():
    """Yield the probability, and the coefficients' means and variances, of every multiset of slot contents."""
    contents = list(product(range(len(TERM_WEIGHTS)), (1, -1)))  # (term, sign)
    for occupied_count in range(SLOT_COUNT + 1):
        empty_count = SLOT_COUNT - occupied_count
        for slots in combinations_with_replacement(contents, occupied_count):
            positive_count = sum(sign > 0 for _, sign in slots)
            negative_count = occupied_count - positive_count
            probability = factorial(SLOT_COUNT) / prod(map(factorial, [empty_count, *Counter(slots).values()]))
            probability *= special.beta(1 + occupied_count, 2.5 + empty_count) / special.beta(1, 2.5)
            probability *= special.beta(0.3 + positive_count, 0.3 + negative_count) / special.beta(0.3, 0.3)
            means = np.zeros(len(TERM_WEIGHTS))
            variances = np.zeros(len(TERM_WEIGHTS))
            for term, sign in slots:
                probability *= TERM_WEIGHTS[term]
                means[term] += sign * MAGNITUDE
                variances[term] += TERM_VARIANCE
            for mean, variance, component_probability in ASSUMPTION_COMPONENTS:
                yield probability * component_probability, np.append(means, mean), np.append(variances, variance)


def compute_exact_posterior(estimate):
    """Return each coefficient's mean, standard deviation and probability of being non-zero.

    The least-squares `estimate` is sufficient, and is normal around the coefficients with the covariance GRAM⁻¹.
    """
    probabilities, prior_means, prior_variances = map(np.array, zip(*enumerate_prior(), strict=True))
    assert probabilities.sum() == pytest.approx(1)
    marginal_covariances = np.linalg.inv(GRAM) + prior_variances[:, :, None] * np.eye(len(GRAM))
    precisions = np.linalg.inv(marginal_covariances)
    errors = estimate - prior_means
    weighted_errors = np.einsum("mij,mj->mi", precisions, errors)
    likelihoods = np.exp(-(errors * weighted_errors).sum(axis=1) / 2) / np.sqrt(np.linalg.det(marginal_covariances))
    weights = probabilities * likelihoods / (probabilities @ likelihoods)

    means = prior_means + prior_variances * weighted_errors
    variances = prior_variances - prior_variances**2 * np.diagonal(precisions, axis1=1, axis2=2)
    mean = weights @ means
    return mean, np.sqrt(weights @ (variances + means**2) - mean**2), weights @ (prior_variances > 0)


def build_candidates(gram, estimate):
    return CandidateTerms(
        score=gram @ estimate,
        information=np.diag(gram),
        compute_gram_row=lambda term: gram[term],
        prior_weight=np.array([*TERM_WEIGHTS, 1.0]),
        assumption_count=1,
        magnitude_prior={MAGNITUDE: 1.0},
    )


@pytest.mark.parametrize("estimate", [(0.0, 0.0, 0.0), (1.2, 0.3, 1.0), (0.9, -1.4, 2.5)])
def test_the_sampled_posterior_matches_exact_enumeration(estimate):
    candidates = build_candidates(GRAM, np.array(estimate))
    means = []
    coefficients = []
    for seed in range(SEED_COUNT):
        mean, draws = sample_posterior(candidates, seed)
        means.append(mean)
        coefficients += [np.bincount(np.array(terms, int), values, len(GRAM)) for terms, values in draws]

    expected_mean, expected_std, expected_inclusion = compute_exact_posterior(np.array(estimate))
    assert np.mean(means, axis=0) == pytest.approx(expected_mean, abs=0.04)
    assert np.mean(coefficients, axis=0) == pytest.approx(expected_mean, abs=0.04)
    assert np.std(coefficients, axis=0) == pytest.approx(expected_std, rel=0.1)
    assert np.mean(np.array(coefficients) != 0, axis=0) == pytest.approx(expected_inclusion, abs=0.06)


def test_without_data_a_single_run_returns_the_prior_mean():
    mean, _ = sample_posterior(build_candidates(np.zeros((3, 3)), np.zeros(3)), seed=0)
    assert mean == pytest.approx([0, 0, 1], abs=0.02)
