"""Builds the appendix section on targeting: the back-test of every policy, then the study of Mizuno et al. (2005)."""

from typing import Any

import pandas as pd

from tillwise.report import figures, formatting
from tillwise.report.blocks import Block, Chart, Notes, PlotlySpec, Section, Table
from tillwise.report.component_charts import build_component_blocks
from tillwise.report.figures import BLUE, GREY, SKY_BLUE, build_axis
from tillwise.report.formatting import capitalize_first, format_count
from tillwise.report.messages import render_note
from tillwise.report.note_selection import render_drift_notes
from tillwise.report.run_data import RunData
from tillwise.report.study_blocks import build_study_blocks
from tillwise.report.terminal import describe_list_threshold
from tillwise.report.track_record import is_back_tested
from tillwise.schemas.campaign_summary import CampaignSummary
from tillwise.schemas.study_tables import StudySummary

REFERENCE_POLICY_KINDS = ("baseline", "default_cut")

# The limits of a truncated profit axis, as multiples of the highest upper bound.
AXIS_LOWER_FACTOR = -0.4
AXIS_UPPER_FACTOR = 1.05


def build_study_section(run: RunData, study: StudySummary, campaign: CampaignSummary) -> Section:
    """Build the section "The study"."""
    blocks: list[Block] = [_build_policy_chart(run, campaign)]
    threshold_description = describe_list_threshold(campaign)
    if threshold_description:
        remark = (
            "It was fitted on Periods III and IV. Those below are a period older, so that Period IV can judge them."
        )
        blocks.append(Notes(threshold_description, [remark]))
    blocks += build_study_blocks(run, study)
    blocks += build_component_blocks(run, study)
    sentences = [render_note(note) for note in study.notes]
    sentences += render_drift_notes(run.results)
    if sentences:
        blocks.append(Notes("Notes on the study", sentences))
    return Section("study", "The study", _describe_study(run, study, campaign), blocks)


def _describe_study(run: RunData, study: StudySummary, campaign: CampaignSummary) -> str:
    test_period = study.periods.studied[-1]
    dates = formatting.format_date_range(test_period.start, test_period.last)
    sentences = [
        f"Each way of choosing was set up on earlier sales, then judged on Period IV, {dates}.",
        "The spend is what happened, and the uplift is the assumed one.",
    ]
    if not is_back_tested(run, campaign):
        action = campaign.actions[0].name if len(campaign.actions) > 1 else "one contact"
        sentences.append(f"The study sends {action} to anybody for a whole period, so its profits are not this list's.")
    sentences.append("The decision is on the first screen alone.")
    return " ".join(sentences)


def _build_policy_chart(run: RunData, campaign: CampaignSummary) -> Chart:
    policies = run.read_table("campaign/policies.parquet").sort_values("profit", ascending=False, kind="stable")
    labels = [_format_policy_label(policy) for policy in policies.itertuples()]
    rows = [
        (
            label,
            format_count(policy.contacts),
            run.format_money(policy.profit),
            run.format_money(policy.profit_low),
            run.format_money(policy.profit_high),
        )
        for label, policy in zip(labels, policies.itertuples(), strict=True)
    ]
    has_limits = campaign.budget is not None or campaign.max_contacts is not None
    limits_clause = ", and each list cut to your limits" if has_limits else ""
    return Chart(
        "policies",
        _describe_policy_choice(run, campaign, policies),
        f"At the assumed uplift, with nobody held out{limits_clause}. {campaign.verdict.reason} "
        "Grey bars are the default cuts and simple rules, and whiskers are 95% intervals.",
        _build_policy_figure(run, policies, labels),
        Table(("Policy", "Contacts", "Profit", "At least", "At most"), rows),
    )


def _describe_policy_choice(run: RunData, campaign: CampaignSummary, policies: pd.DataFrame) -> str:
    verdict = campaign.verdict
    chosen_profit = policies.profit[policies.chosen].iloc[0]
    subject = "The chosen policy" if chosen_profit == verdict.backtest_profit else "The automatic choice"
    if verdict.backtest_contacts:
        title = f"{subject} would have made {run.format_money(verdict.backtest_profit)}"
    else:
        title = f"{subject} would have contacted nobody"
    if verdict.default_cut_profit is not None:
        title += f", where the default cut gives {run.format_money(verdict.default_cut_profit)}"
    return title


def _build_policy_figure(run: RunData, policies: pd.DataFrame, labels: list[str]) -> PlotlySpec:
    """Build the bars. The axis is truncated if one large loss would flatten the other bars."""
    x_axis = build_axis(run.append_currency("Profit in Period IV"))
    lower_limit = float("-inf")
    maximum = policies.profit_high.max()
    if maximum > 0 and policies.profit.min() < -maximum:
        lower_limit = AXIS_LOWER_FACTOR * maximum
        x_axis["range"] = [lower_limit, AXIS_UPPER_FACTOR * maximum]
    colours = [_get_policy_colour(policy) for policy in policies.itertuples()]
    bounds = (policies.profit_low, policies.profit_high)
    spec = figures.build_bar_figure(labels, policies.profit, x_axis, colours, error_bounds=bounds, row_height=42)

    # The value of a truncated or zero-length bar cannot be read from the axis.
    annotations = []
    for index, profit in enumerate(policies.profit):
        if profit < lower_limit or profit == 0:
            arrow = "← " if profit < 0 else ""
            text = arrow + run.format_money(profit)
            annotations.append(figures.build_annotation(text, 0, index, xanchor="left", yanchor="middle", xshift=4))
    spec["layout"]["annotations"] = annotations
    return spec


def _format_policy_label(policy: Any) -> str:
    label = capitalize_first(policy.label)
    return f"{label} (chosen)" if policy.chosen else label


def _get_policy_colour(policy: Any) -> str:
    if policy.chosen:
        return BLUE
    if policy.kind in REFERENCE_POLICY_KINDS:
        return GREY
    return SKY_BLUE
