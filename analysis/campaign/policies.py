"""Defines the targeting policies. Each scores every customer, and contacts those at or above a threshold."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tillwise.analysis.forecast.period_forecast import PeriodForecast
from tillwise.analysis.threshold_study.economics import Economics
from tillwise.config.campaign_settings import BASELINES, BEST_THRESHOLD_SUFFIX
from tillwise.schemas.campaign_summary import PolicyName
from tillwise.schemas.campaign_tables import PolicyKind

DEFAULT_THRESHOLD_SUFFIX = "_default_cut"
TIE_BREAK_STREAM = 6  # keeps these random numbers independent of the seed's other uses
FIXED_THRESHOLDS: dict[str, float] = {
    PolicyName.VALUE: np.nextafter(0, 1),  # any positive gain
    PolicyName.EVERYBODY: -np.inf,
    PolicyName.NOBODY: np.inf,
}


@dataclass(frozen=True)
class ScorerOutput:
    """The output of one of the paper's scorers at the start of a period."""

    scores: np.ndarray  # shape (customer_count,); NaN for a customer without a profile
    z_star: float
    default_threshold: float


@dataclass(frozen=True)
class Policy:
    """A rule that selects customers. `scorer` is set if it uses one of the paper's scorers."""

    name: str
    kind: PolicyKind
    scorer: str | None = None

    @property
    def is_tuned(self) -> bool:
        """Whether its threshold is the one that was most profitable in the previous period."""
        return self.kind == PolicyKind.BEST_THRESHOLD or self.name in (PolicyName.LAST_SPEND, PolicyName.AVERAGE_SPEND)


@dataclass(frozen=True)
class PolicyInputs:
    """The information that is available to the policies at the start of a period."""

    forecast: PeriodForecast
    scorers: Mapping[str, ScorerOutput]
    economics: Economics

    def compute_scores(self, policy: Policy) -> np.ndarray:
        """Return each customer's score, or NaN if `policy` can never select them."""
        if policy.scorer:
            return self.scorers[policy.scorer].scores
        if policy.is_tuned:
            spend = self.forecast.last_spend if policy.name == PolicyName.LAST_SPEND else self.forecast.average_spend
            return np.where(self.forecast.is_known & (spend > 0), spend, np.nan)
        return np.where(self.forecast.is_known, self.forecast.compute_expected_gain(self.economics), np.nan)

    def get_fixed_threshold(self, policy: Policy) -> float:
        """Return the threshold of a policy that is not tuned."""
        if policy.scorer is None:
            return FIXED_THRESHOLDS[policy.name]
        output = self.scorers[policy.scorer]
        return output.z_star if policy.kind == PolicyKind.Z_STAR else output.default_threshold

    def sort_by_score(self, policy: Policy, rows: np.ndarray, seed: int) -> np.ndarray:
        """Sort `rows` by descending score. Ties are broken by the forecast gain and then at random, never by id."""
        tie_breakers = np.random.default_rng([TIE_BREAK_STREAM, seed]).random(len(self.forecast.table))
        gains = self.forecast.compute_expected_gain(self.economics)
        scores = self.compute_scores(policy)
        return rows[np.lexsort([tie_breakers[rows], -gains[rows], -scores[rows]])]


def build_policies(scorers: Sequence[str]) -> dict[str, Policy]:
    """Return, by name, the value policy, each scorer at its three thresholds, and the baselines."""
    policies = [Policy(PolicyName.VALUE.value, PolicyKind.VALUE)]
    for scorer in scorers:
        policies.append(Policy(scorer, PolicyKind.Z_STAR, scorer))
        policies.append(Policy(scorer + BEST_THRESHOLD_SUFFIX, PolicyKind.BEST_THRESHOLD, scorer))
        policies.append(Policy(scorer + DEFAULT_THRESHOLD_SUFFIX, PolicyKind.DEFAULT_THRESHOLD, scorer))
    policies.extend(Policy(name, PolicyKind.BASELINE) for name in BASELINES)
    return {policy.name: policy for policy in policies}


def compute_threshold(
    policy: Policy, current: PolicyInputs, past: PolicyInputs, top_percent: float, spend_ratio: float
) -> float:
    """Return the threshold of `policy`. A tuned one is fitted on `past`, with its spend scaled by `spend_ratio`."""
    if not policy.is_tuned:
        return current.get_fixed_threshold(policy)
    gains = past.forecast.compute_actual_gain(past.economics, top_percent) * spend_ratio - past.economics.cost
    return find_best_threshold(past.compute_scores(policy), gains)


def find_best_threshold(scores: np.ndarray, gains: np.ndarray) -> float:
    """Find the threshold that maximizes the total gain of those at or above it, or infinity if none is profitable.

    >>> find_best_threshold(np.array([0.9, 0.5, 0.5, 0.1]), np.array([3.0, 2.0, -4.0, 1.0]))
    0.9

    Args:
        scores: Shape (customer_count,). A customer with NaN is never selected.
        gains: Each customer's realized gain net of cost.
    """
    is_scored = ~np.isnan(scores)
    negated_thresholds, ranks = np.unique(-scores[is_scored], return_inverse=True)
    thresholds = np.append(np.inf, -negated_thresholds)
    profits = np.append(0, np.bincount(ranks, gains[is_scored]).cumsum())
    return float(thresholds[profits.argmax()])
