"""Computes and stores a run's what-if tables."""

from dataclasses import replace

import numpy as np

from tillwise.analysis.campaign.gains import Gains
from tillwise.analysis.campaign.limits import build_limits
from tillwise.analysis.campaign.member_list import build_design_options, build_problem
from tillwise.analysis.campaign.what_if import DrawnList, build_scenario_table, build_sensitivity_table
from tillwise.schemas.campaign_handoffs import CampaignSpec
from tillwise.schemas.campaign_summary import CampaignSummary, LimitKind, PolicyName
from tillwise.schemas.campaign_tables import SCENARIOS_FILE, CouponDemand, Scenario, Sensitivity
from tillwise.schemas.references import Ref
from tillwise.storage import store


def write_what_if_tables(
    spec: CampaignSpec, gains: Gains, summary: CampaignSummary, coupon_demand: CouponDemand | None
) -> dict[str, Ref]:
    """Store the scenarios and the sensitivity table of the list in `summary`. Return them by their published names."""
    options = build_design_options(gains, spec.campaign, spec.experiment_actions)
    scenarios = build_scenario_table(
        build_problem(gains, np.flatnonzero(gains.eligible)),
        build_limits(spec.actions, spec.campaign),
        replace(options, seed=spec.seed),
        list(spec.actions),
        drawn_list=_summarize_drawn_list(summary) if summary.verdict.policy == PolicyName.VALUE else None,
        coupon_demand=coupon_demand,
    )
    sensitivity = build_sensitivity_table(scenarios, summary.budget, summary.expected_profit, summary.cost)
    return {
        SCENARIOS_FILE: store.write_table(scenarios, Scenario),
        "campaign/sensitivity.parquet": store.write_table(sensitivity, Sensitivity),
    }


def _summarize_drawn_list(summary: CampaignSummary) -> DrawnList:
    return DrawnList(
        action_counts=np.array([action.contacts for action in summary.actions]),
        explored_count=summary.exploration.contacts if summary.exploration else 0,
        gross_gain=summary.expected_profit + summary.cost,
        coupon_cost=summary.coupon_cost,
        is_budget_binding=summary.limit is not None and summary.limit.setting == LimitKind.BUDGET,
    )
