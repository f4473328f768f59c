"""Forecasts the strength of the next campaign: its effect as a multiple of the past campaigns' average.

Campaigns differ, and an action may wear out. So a strength is modelled as a Gaussian process: 1, plus a slow drift,
plus independent noise. The two standard deviations are averaged over a grid, weighted by their marginal likelihood.
"""

from itertools import product

import numpy as np

NOISE_STD_PRIOR = {0.05: 0.55, 0.15: 0.38, 0.45: 0.07}  # standard deviation: prior probability
DRIFT_STD_PRIOR = {0.0: 0.85, 0.3: 0.11, 0.9: 0.04}
DRIFT_TIMESCALE_DAYS = 365  # the lag at which the drift's correlation is 1/e


def forecast_strength(age_days: np.ndarray, score: np.ndarray, information: np.ndarray) -> tuple[float, float]:
    """Return the posterior mean and standard deviation of the next campaign's strength.

    Args:
        age_days: Days since the middle of each past campaign, shape (campaign_count,).
        score: A campaign's measured strength is 1 + `score` ÷ `information`, shape (campaign_count,).
        information: The inverse variance of that measurement, which may be 0, shape (campaign_count,).
    """
    inverse_std = np.sqrt(information)
    z_scores = score / np.where(inverse_std > 0, inverse_std, np.inf)
    age_days = np.append(age_days, 0)  # the last element is the next campaign
    identity = np.eye(len(age_days))
    drift_correlation = np.exp(-np.abs(age_days - age_days[:, None]) / DRIFT_TIMESCALE_DAYS)
    # The fitted effect already contains the past campaigns' weighted mean.
    centering = identity - np.append(information, 0) / (information.sum() + 1)

    log_weights = []
    means = []
    second_moments = []
    for noise_std, drift_std in product(NOISE_STD_PRIOR, DRIFT_STD_PRIOR):
        covariance = noise_std**2 * identity + drift_std**2 * drift_correlation
        covariance = centering @ covariance @ centering.T
        observed_covariance = inverse_std * covariance[:-1, :-1] * inverse_std[:, None] + np.eye(len(score))
        cross_covariance = inverse_std * covariance[-1, :-1]
        solution = np.linalg.solve(observed_covariance, np.column_stack([z_scores, cross_covariance]))
        log_prior = np.log(NOISE_STD_PRIOR[noise_std] * DRIFT_STD_PRIOR[drift_std])
        log_likelihood = -(np.linalg.slogdet(observed_covariance).logabsdet + z_scores @ solution[:, 0]) / 2
        log_weights.append(log_prior + log_likelihood)
        means.append(cross_covariance @ solution[:, 0])
        second_moments.append(covariance[-1, -1] - cross_covariance @ solution[:, 1] + means[-1] ** 2)

    weights = np.exp(np.array(log_weights) - max(log_weights))
    mean = np.average(means, weights=weights)
    variance = np.average(second_moments, weights=weights) - mean**2
    return max(1 + float(mean), 0), float(np.sqrt(variance))
