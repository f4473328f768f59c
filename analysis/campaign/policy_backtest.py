"""Back-tests every policy, and chooses the one that selects the targets.

`auto` keeps the value policy unless another beats it significantly. The back-test that is reported for `auto` is that
of the policy which the same rule chose a period earlier, so it has no selection bias.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from statistics import NormalDist

import numpy as np
import pandas as pd

from tillwise.analysis.campaign.policies import Policy, PolicyInputs, build_policies, compute_threshold
from tillwise.analysis.forecast.period_forecast import PeriodForecast
from tillwise.config.campaign_settings import CampaignSettings
from tillwise.schemas.campaign_summary import PolicyName, PolicyReason
from tillwise.schemas.campaign_tables import PolicyKind

BOOTSTRAP_SAMPLE_COUNT = 1000
BOOTSTRAP_BLOCK_COUNT = 400  # resampling random blocks of customers gives the same variance at a fixed cost
INTERVAL_QUANTILES = (0.025, 0.975)
FALSE_SWITCH_PROBABILITY = 0.01  # that noise alone replaces the value policy, over all challengers
CALIBRATION_QUANTILES = (0.2, 0.4, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95, 0.98)


@dataclass(frozen=True)
class BacktestResult:
    """The result of one policy in one period."""

    contact_count: int
    profit: float
    bootstrap_profits: np.ndarray  # all policies share the same bootstrap samples

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% bootstrap interval of the profit."""
        low, high = np.quantile(self.bootstrap_profits, INTERVAL_QUANTILES)
        return float(low), float(high)


@dataclass(frozen=True)
class PolicyBacktest:
    """Every policy's result in Period IV, and the choice that follows."""

    policies: dict[str, Policy]
    results: dict[str, BacktestResult]
    auto_result: BacktestResult  # of the policy that `auto` chose before Period IV
    chosen: Policy
    reported_result: BacktestResult  # the unbiased estimate for `chosen`
    reason: PolicyReason
    leader: Policy  # the most profitable of the policies that `auto` can choose
    is_limited: bool  # whether the limits prevent contacting everybody


def backtest_policies(
    period_iii: PolicyInputs,
    period_iv: PolicyInputs,
    campaign: CampaignSettings,
    seed: int,
    *,
    is_decisive: bool = True,
) -> PolicyBacktest:
    """Back-test every policy on Periods III and IV, and choose one.

    Args:
        period_iii: The inputs at the start of Period III, on which the thresholds are tuned.
        period_iv: The inputs at the start of Period IV.
        campaign: The economics, the limits and the requested policy.
        seed: Seeds the bootstrap and the tie-breaking.
        is_decisive: Whether the campaign is like the back-test: one action at its assumed uplift, open to everybody.
            If not, `auto` keeps the value policy.
    """
    policies = build_policies(list(period_iv.scorers))
    earlier_results = _evaluate_policies(policies.values(), period_iii, period_iii, campaign, seed)
    results = _evaluate_policies(policies.values(), period_iv, period_iii, campaign, seed)
    excluded_kinds = (PolicyKind.VALUE, PolicyKind.DEFAULT_THRESHOLD)
    challengers = [name for name, policy in policies.items() if policy.kind not in excluded_kinds]
    auto_result = results[choose_policy(challengers, [earlier_results])]
    leader_name = max([PolicyName.VALUE, *challengers], key=lambda name: results[name].profit)

    if campaign.policy != PolicyName.AUTO:
        chosen_name = campaign.policy
        reported_result = results[chosen_name]
        reason = PolicyReason.REQUESTED
    elif not is_decisive:
        chosen_name = PolicyName.VALUE
        reported_result = results[chosen_name]
        reason = PolicyReason.BACKTEST_NOT_APPLICABLE
    else:
        chosen_name = choose_policy(challengers, [earlier_results, results])
        reported_result = auto_result
        reason = _classify_automatic_choice(chosen_name, leader_name)
    return PolicyBacktest(
        policies=policies,
        results=results,
        auto_result=auto_result,
        chosen=policies[chosen_name],
        reported_result=reported_result,
        reason=reason,
        leader=policies[leader_name],
        is_limited=results[PolicyName.EVERYBODY].contact_count < period_iv.forecast.is_known.sum(),
    )


def choose_policy(challengers: Sequence[str], results_by_period: Sequence[Mapping[str, BacktestResult]]) -> str:
    """Return the best challenger that beat the value policy in every period, significantly in the last, or `value`.

    One period is not enough, however many customers it has: an unusual season affects them all at once.
    """
    latest = results_by_period[-1]
    baseline = latest[PolicyName.VALUE]
    critical_value = NormalDist().inv_cdf(1 - FALSE_SWITCH_PROBABILITY / len(challengers))
    winners = []
    for name in challengers:
        standard_error = (latest[name].bootstrap_profits - baseline.bootstrap_profits).std()
        is_significant = latest[name].profit - baseline.profit > critical_value * standard_error
        is_consistent = all(results[name].profit > results[PolicyName.VALUE].profit for results in results_by_period)
        if is_significant and is_consistent:
            winners.append(name)
    return max(winners, key=lambda name: latest[name].profit, default=PolicyName.VALUE)


def compute_contact_limit(*, cost: float, budget: float | None, max_contacts: int | None) -> int | None:
    """Return the maximum number of contacts at `cost` each, in exact arithmetic, or None if there is no limit.

    >>> compute_contact_limit(cost=0.1, budget=0.3, max_contacts=None)
    3
    """
    if budget is None or cost == 0:
        return max_contacts
    affordable_count = Fraction(str(budget)) // Fraction(f"{cost:.15g}")
    return affordable_count if max_contacts is None else min(affordable_count, max_contacts)


def build_calibration_table(forecast: PeriodForecast) -> pd.DataFrame:
    """Build the `Calibration` table. The bands are narrower at the top, where the threshold usually lies."""
    predicted = forecast.spend[forecast.is_known]
    actual = forecast.actual_spend[forecast.is_known]
    band_indices = np.searchsorted(np.quantile(predicted, CALIBRATION_QUANTILES), predicted)
    bands = pd.DataFrame({"forecast_spend": predicted, "actual_spend": actual}).groupby(band_indices)
    table = bands.mean().assign(customers=bands.size(), band=np.arange(bands.ngroups) + 1)
    return table[["band", "customers", "forecast_spend", "actual_spend"]].reset_index(drop=True)


def _classify_automatic_choice(chosen_name: str, leader_name: str) -> PolicyReason:
    if chosen_name != PolicyName.VALUE:
        return PolicyReason.CHALLENGER_WON
    if leader_name == PolicyName.VALUE:
        return PolicyReason.VALUE_UNBEATEN
    return PolicyReason.LEAD_NOT_SIGNIFICANT


def _evaluate_policies(
    policies: Iterable[Policy], current: PolicyInputs, past: PolicyInputs, campaign: CampaignSettings, seed: int
) -> dict[str, BacktestResult]:
    """Evaluate each policy on the `current` period, within the campaign's limits and without a control group."""
    gains = current.forecast.compute_actual_gain(current.economics, campaign.top_percent) - current.economics.cost
    limit = compute_contact_limit(cost=campaign.cost, budget=campaign.budget, max_contacts=campaign.max_contacts)
    generator = np.random.default_rng(seed)
    block_count = min(BOOTSTRAP_BLOCK_COUNT, len(gains))
    blocks = generator.permutation(len(gains)) % block_count
    samples = generator.integers(block_count, size=(BOOTSTRAP_SAMPLE_COUNT, block_count))
    spend_ratio = 1.0 if current is past else current.forecast.level

    results = {}
    for policy in policies:
        threshold = compute_threshold(policy, current, past, campaign.top_percent, spend_ratio)
        rows = np.flatnonzero(current.compute_scores(policy) >= threshold)
        if limit is not None and len(rows) > limit:
            rows = current.sort_by_score(policy, rows, seed)[:limit]
        block_profits = np.bincount(blocks[rows], gains[rows], block_count).astype(np.float64)
        results[policy.name] = BacktestResult(len(rows), float(block_profits.sum()), block_profits[samples].sum(axis=1))
    return results
