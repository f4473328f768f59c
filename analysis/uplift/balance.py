"""Tests covariate balance: whether the groups of a campaign were alike before its start, as in a randomized test."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from tillwise.config.campaign_settings import CONTROL
from tillwise.schemas.measurement_notes import GroupsImbalanced

SIGNIFICANCE_LEVEL = 1e-4  # the fraction of randomized campaigns that are flagged
MIN_ASYMPTOTIC_GROUP_SIZE = 300  # the χ² approximation is unreliable for smaller groups, so they are resampled
RESAMPLE_COUNT = 40_000
MIN_EIGENVALUE = 1e-3  # a principal component with less variance is collinear with the others
RANDOM_SEED = 17


@dataclass(frozen=True)
class BalanceTest:
    p_value: float  # Bonferroni-corrected for the number of actions
    imbalance: GroupsImbalanced | None = None  # None unless the p-value is below `SIGNIFICANCE_LEVEL`


def run_balance_test(covariates: pd.DataFrame, groups: pd.Series) -> BalanceTest:
    """Compare each action's group with the control group, on all covariates jointly.

    The test is Hotelling's T² on ranks, so that a few outliers neither hide a difference nor cause one.

    Args:
        covariates: Pre-campaign values, shape (member_count, covariate_count). NaN ranks lowest.
        groups: "control" or the name of an action, for each row of `covariates`.
    """
    labels = groups.to_numpy()
    values = covariates.to_numpy(float)
    is_control = labels == CONTROL
    actions = sorted(pd.unique(labels[~is_control]))
    if not actions or not is_control.any():
        return BalanceTest(p_value=1.0)

    tests = []
    for action in actions:
        is_treated = labels == action
        is_compared = is_control | is_treated
        p_value, column_index = _run_rank_test(values[is_compared], is_treated[is_compared])
        tests.append((p_value, column_index, action))
    p_value, column_index, action = min(tests)
    p_value = min(p_value * len(tests), 1)
    if p_value >= SIGNIFICANCE_LEVEL:
        return BalanceTest(p_value)

    covariate = covariates.iloc[:, column_index]
    treated_mean = covariate[labels == action].mean()
    control_mean = covariate[is_control].mean()
    ratio = treated_mean / control_mean if treated_mean > 0 and control_mean > 0 else None
    return BalanceTest(p_value, GroupsImbalanced(action=action, covariate=str(covariate.name), ratio=ratio))


def _run_rank_test(values: np.ndarray, is_treated: np.ndarray) -> tuple[float, int]:
    """Return the p-value, and the index of the column with the largest difference."""
    ranks = pd.DataFrame(values).rank(na_option="top").to_numpy()
    ranks = (ranks - ranks.mean(axis=0)) / (ranks.std(axis=0) + 1e-12)
    row_count = len(ranks)
    eigenvalues, eigenvectors = np.linalg.eigh(ranks.T @ ranks / row_count)
    is_kept = eigenvalues > MIN_EIGENVALUE
    if not is_kept.any():
        return 1.0, 0
    whitened = ranks @ (eigenvectors[:, is_kept] / np.sqrt(eigenvalues[is_kept]))

    in_smaller_group = is_treated if is_treated.mean() < 0.5 else ~is_treated
    group_size = int(in_smaller_group.sum())
    sum_variance = group_size * (row_count - group_size) / (row_count - 1)
    statistic = np.square(whitened[in_smaller_group].sum(axis=0)).sum() / sum_variance
    p_value = float(chdtrc(is_kept.sum(), statistic))
    if p_value < SIGNIFICANCE_LEVEL and group_size < MIN_ASYMPTOTIC_GROUP_SIZE:
        p_value = max(p_value, _resample_p_value(whitened, group_size, statistic))
    return p_value, int(np.abs(ranks[in_smaller_group].sum(axis=0)).argmax())


def _resample_p_value(whitened: np.ndarray, group_size: int, statistic: float) -> float:
    """Return the fraction of random groups, drawn with replacement, whose statistic is at least `statistic`."""
    rng = np.random.default_rng(RANDOM_SEED)
    sums = np.zeros((RESAMPLE_COUNT, whitened.shape[1]))
    for _ in range(group_size):
        sums += whitened[rng.integers(len(whitened), size=RESAMPLE_COUNT)]
    return float(np.mean(np.square(sums).sum(axis=1) / group_size >= statistic))
