"""Back-tests the targeting policies on stored scores, and ranks the customers under the chosen one."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from tillwise.analysis.campaign.member_list import Ranking
from tillwise.analysis.campaign.policies import Policy, PolicyInputs, ScorerOutput, build_policies, compute_threshold
from tillwise.analysis.campaign.policy_backtest import PolicyBacktest, backtest_policies, build_calibration_table
from tillwise.analysis.forecast.period_forecast import PeriodForecast
from tillwise.analysis.threshold_study.economics import CAMPAIGN_SCENARIO, Economics
from tillwise.config.campaign_settings import CampaignSettings
from tillwise.report.policy_text import describe_policy_choice, get_policy_label
from tillwise.schemas.campaign_handoffs import CampaignSpec, PolicyComparison
from tillwise.schemas.campaign_summary import PolicyChoice, PolicyName
from tillwise.schemas.campaign_tables import Calibration, PolicyKind, PolicyResult
from tillwise.schemas.references import Ref
from tillwise.schemas.study_handoffs import ThresholdRound
from tillwise.schemas.study_tables import Score, Threshold
from tillwise.services.campaign_forecasts import CampaignForecasts
from tillwise.storage import store

AUTO_POLICY = Policy(PolicyName.AUTO.value, PolicyKind.AUTO)


def run_policy_comparison(
    forecasts: CampaignForecasts, past: ThresholdRound, campaign: CampaignSettings, seed: int, *, is_decisive: bool
) -> PolicyComparison:
    """Back-test every policy, store the tables, and choose one. See `backtest_policies` for `is_decisive`."""
    fitting_scores = {scorer.name: scorer.fitting for scorer in past.scorers}
    applied_scores = {scorer.name: scorer.applied for scorer in past.scorers}
    thresholds = _read_thresholds(past.thresholds, campaign)
    period_iii = _load_policy_inputs(forecasts.period_iii, fitting_scores, thresholds, campaign)
    period_iv = _load_policy_inputs(forecasts.period_iv, applied_scores, thresholds, campaign)
    backtest = backtest_policies(period_iii, period_iv, campaign, seed, is_decisive=is_decisive)
    files: dict[str, Ref] = {
        "campaign/policies.parquet": store.write_table(build_policy_table(backtest), PolicyResult),
        "campaign/calibration.parquet": store.write_table(build_calibration_table(period_iv.forecast), Calibration),
    }
    return PolicyComparison(choice=summarize_policy_choice(backtest), files=files)


def build_policy_table(backtest: PolicyBacktest) -> pd.DataFrame:
    """Build the `PolicyResult` table."""
    results = [(AUTO_POLICY, backtest.auto_result)]
    results.extend((policy, backtest.results[name]) for name, policy in backtest.policies.items())
    rows = []
    for policy, result in results:
        low, high = result.interval
        row = {
            "policy": policy.name,
            "label": get_policy_label(policy, is_limited=backtest.is_limited),
            "kind": policy.kind.value,
            "chosen": policy == backtest.chosen,
            "contacts": result.contact_count,
            "profit": result.profit,
            "profit_low": low,
            "profit_high": high,
        }
        rows.append(row)
    return pd.DataFrame(rows)


def summarize_policy_choice(backtest: PolicyBacktest) -> PolicyChoice:
    """Summarize the chosen policy, and a scorer at its default threshold for comparison."""
    default_policy = _find_default_policy(list(backtest.policies.values()), backtest.chosen.scorer)
    low, high = backtest.reported_result.interval
    return PolicyChoice(
        policy=backtest.chosen.name,
        label=get_policy_label(backtest.chosen),
        reason=describe_policy_choice(backtest),
        backtest_contacts=backtest.reported_result.contact_count,
        backtest_profit=backtest.reported_result.profit,
        backtest_low=low,
        backtest_high=high,
        default_cut_profit=backtest.results[default_policy.name].profit if default_policy else None,
        default_cut_label=get_policy_label(default_policy) if default_policy else None,
    )


def rank_customers(
    policy_name: str, forecasts: CampaignForecasts, coming: ThresholdRound, spec: CampaignSpec
) -> Ranking:
    """Return the coming period's scores and threshold under a policy other than `value`."""
    campaign = spec.campaign
    policy = build_policies([scorer.name for scorer in coming.scorers])[policy_name]
    scorers = [scorer for scorer in coming.scorers if scorer.name == policy.scorer]
    fitting_scores = {scorer.name: scorer.fitting for scorer in scorers}
    applied_scores = {scorer.name: scorer.applied for scorer in scorers}
    thresholds = _read_thresholds(coming.thresholds, campaign)
    past = _load_policy_inputs(forecasts.period_iv, fitting_scores, thresholds, campaign)
    current = _load_policy_inputs(forecasts.get_coming_forecast(spec.level), applied_scores, thresholds, campaign)
    spend_ratio = spec.level.ratio * spec.calendar.period.days / forecasts.periods.coming.days
    threshold = compute_threshold(policy, current, past, campaign.top_percent, spend_ratio)
    return Ranking(current.compute_scores(policy), threshold)


def _find_default_policy(policies: Sequence[Policy], scorer: str | None) -> Policy | None:
    """Return the default-threshold policy of `scorer`, or else that of the first scorer."""
    candidates = [policy for policy in policies if policy.kind == PolicyKind.DEFAULT_THRESHOLD]
    for policy in candidates:
        if policy.scorer == scorer:
            return policy
    return candidates[0] if candidates else None


def _read_thresholds(thresholds: Ref[Threshold], campaign: CampaignSettings) -> pd.DataFrame:
    """Read each scorer's thresholds for the campaign's economics, indexed by scorer."""
    table = store.read_frame(thresholds)
    return table[(table.scenario == CAMPAIGN_SCENARIO) & (table.top_percent == campaign.top_percent)].set_index(
        "scorer"
    )


def _load_policy_inputs(
    forecast: PeriodForecast, score_refs: Mapping[str, Ref[Score]], thresholds: pd.DataFrame, campaign: CampaignSettings
) -> PolicyInputs:
    """Read each scorer's scores, aligned with the rows of `forecast`."""
    outputs = {}
    for name, score_ref in score_refs.items():
        table = store.read_arrow(score_ref)
        table = table.filter(pc.equal(table["top_percent"], campaign.top_percent))
        rows = np.searchsorted(forecast.table.customer.to_numpy(), table["customer"].to_numpy())
        scores = np.full(len(forecast.table), np.nan)
        scores[rows] = table["score"].to_numpy()
        outputs[name] = ScorerOutput(scores, thresholds.z_star[name], thresholds.z_default[name])
    return PolicyInputs(forecast, outputs, Economics.from_settings(campaign))
