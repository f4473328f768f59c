"""Removes from each customer's outcome the part that was predictable before the campaign.

A forecast that the campaign could not influence leaves an estimate of the lift unbiased, and a good one removes much of
its variance. The forecast is leave-one-out, so neither an outlier nor a small sample can make an interval too narrow.
"""

import numpy as np

MIN_CUSTOMERS_PER_FEATURE = 15
RIDGE_PENALTY = 1e-6  # makes collinear features solvable
GROUP_COUNT = 2


def adjust_for_covariates(
    spend: np.ndarray, is_treated: np.ndarray, covariates: np.ndarray, importance: np.ndarray
) -> np.ndarray:
    """Subtract from `spend` the forecast with the least residual variance, or nothing if no forecast reduces it.

    Args:
        spend: In currency units, shape (customer_count,).
        is_treated: True for the contacted group, shape (customer_count,).
        covariates: Pre-campaign values with the best single predictor first, shape (customer_count, covariate_count).
        importance: The weight of each customer's squared residual in the variance of the lift, shape (customer_count,).
    """
    importance = importance / importance.mean()

    def compute_loss(outcome: np.ndarray) -> float:
        return float(importance @ np.square(center_within_groups(outcome, is_treated, importance)))

    forecasts = _fit_forecasts(spend, is_treated, covariates, importance)
    return min([spend, *(spend - forecast for forecast in forecasts)], key=compute_loss)


def center_within_groups(values: np.ndarray, is_treated: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Subtract from each value the weighted mean of its group."""
    treated_mean = np.average(values[is_treated], weights=weights[is_treated])
    control_mean = np.average(values[~is_treated], weights=weights[~is_treated])
    return values - np.where(is_treated, treated_mean, control_mean)


def _fit_forecasts(
    spend: np.ndarray, is_treated: np.ndarray, covariates: np.ndarray, importance: np.ndarray
) -> list[np.ndarray]:
    """Return a forecast for each of three nested feature sets that the sample size supports."""
    covariates = covariates[:, np.ptp(covariates, axis=0) > 0]
    if not covariates.size:
        return []
    scale = np.abs(covariates[:, 0])
    weights = importance * scale.mean() / (scale + scale.mean())  # large spenders vary more, and would dominate the fit
    feature_sets = (covariates[:, :1], covariates, np.hstack([covariates, np.sqrt(np.abs(covariates))]))
    return [
        _predict_leave_one_out(spend, is_treated, features, weights)
        for features in feature_sets
        if len(spend) >= MIN_CUSTOMERS_PER_FEATURE * features.shape[1]
    ]


def _predict_leave_one_out(
    spend: np.ndarray, is_treated: np.ndarray, features: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return the contribution of `features` to each spend, by weighted least squares on all other rows.

    The Sherman-Morrison formula gives every row's leave-one-out coefficients from one fit. scikit-learn exposes only
    the whole leave-one-out prediction, which includes the group intercepts and so the effect to be estimated.
    """
    deviations = features.std(axis=0)
    features = (features - features.mean(axis=0)) / np.where(deviations > 0, deviations, 1)
    design = np.column_stack([is_treated, ~is_treated, features])
    weighted_design = design.T * weights
    gram_matrix = weighted_design @ design + RIDGE_PENALTY * np.eye(design.shape[1])
    influence = np.linalg.solve(gram_matrix, weighted_design).T
    coefficients = influence.T @ spend
    leverage = np.sum(influence * design, axis=1)
    held_out_residuals = (spend - design @ coefficients) / (1 - leverage)
    held_out_coefficients = coefficients - influence * held_out_residuals[:, None]
    return np.sum(features * held_out_coefficients[:, GROUP_COUNT:], axis=1)
