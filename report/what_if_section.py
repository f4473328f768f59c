"""Builds the section that explores other budgets, uplifts and costs. `assets/what-if.js` only looks up its texts."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from tillwise.analysis.campaign.what_if import CONTACTS_PREFIX, COST_FACTORS, UPLIFT_FACTORS, select_budget
from tillwise.report import figures
from tillwise.report.blocks import Chart, Explorer, Section, Table
from tillwise.report.campaign_text import CampaignText
from tillwise.report.figures import BLUE, NEAR_BLACK, ORANGE, build_axis
from tillwise.report.formatting import MISSING_VALUE, format_count
from tillwise.report.money import format_count_with_noun
from tillwise.report.run_data import RunData
from tillwise.report.what_if_controls import CAMPAIGN_TABLE, build_controls, format_factor
from tillwise.schemas.campaign_summary import CampaignSummary, PolicyName
from tillwise.schemas.campaign_tables import SCENARIOS_FILE
from tillwise.storage.migrations import migrate_scenarios

CHART_HEIGHT = 300  # pixels
CURRENT_MARKER_SIZE = 17  # pixels
BEST_MARKER_SIZE = 12  # pixels
HOVER_TEMPLATE = "%{text}<extra></extra>"
BUDGET_TOLERANCE = 1e-9  # relative

type ScenarioRow = Mapping[str, Any]


def build_what_if_section(run: RunData, campaign: CampaignSummary) -> Section:
    """Build the "What if" section."""
    if SCENARIOS_FILE in run.files:
        scenarios = run.read_table(SCENARIOS_FILE)
    else:
        scenarios = migrate_scenarios(run.read_table("campaign/sensitivity.parquet"), campaign.budget)
    budgets = [None if pd.isna(budget) else budget for budget in scenarios.budget.drop_duplicates().sort_values()]
    # The summary of a 0.1.0 run lists no actions.
    actions = {action.name: action.terms for action in campaign.actions} or run.results.settings.every_action
    controls = build_controls(run, budgets, actions)

    is_ranked_by_gain = campaign.verdict.policy == PolicyName.VALUE
    curves = [
        [_build_curve(run, campaign, budgets, rows) for _, rows in uplift_rows.groupby("cost_factor")]
        for _, uplift_rows in scenarios.groupby("uplift_factor")
    ]
    state = {
        "controls": controls,
        "curves": curves,  # by uplift, then by cost
        "sensitivityTables": [_build_sensitivity_table(run, scenarios, budget) for budget in budgets],
        "rowLabels": [
            "Contacts",
            *(f"\u2003{name}" for name in _list_action_names(scenarios)),
            "Cost",
            "Expected profit",
        ],
        "isRankedByGain": is_ranked_by_gain,
        "baseSettings": {} if is_ranked_by_gain else {CAMPAIGN_TABLE: ['policy = "value"']},
    }
    budget_index, uplift_index, cost_index = (control.initial_index for control in controls)
    chart = _build_profit_chart(run, campaign, scenarios, curves[uplift_index][cost_index], budget_index)
    text = "Move a slider, and see the best list on those terms. The list itself stays as it is."
    if not is_ranked_by_gain:
        text += " It was chosen in another way than by each customer's expected gain, so the two differ from the start."
    return Section("what-if", "What if", text, [Explorer("what_if", chart, state)])


def _list_action_names(scenarios: pd.DataFrame) -> list[str]:
    """Return the actions whose contacts are shown apart: none if there is only one."""
    names = [name.removeprefix(CONTACTS_PREFIX) for name in scenarios if name.startswith(CONTACTS_PREFIX)]
    return names if len(names) > 1 else []


def _build_curve(
    run: RunData, campaign: CampaignSummary, budgets: Sequence[float | None], scenarios: pd.DataFrame
) -> dict[str, Any]:
    """Describe the run's list, and the best list at each budget, under one uplift factor and one cost factor."""
    rows = scenarios.sort_values("budget").to_dict("records")
    action_names = _list_action_names(scenarios)
    cost = rows[0]["cost_factor"] * campaign.cost
    profit = rows[0]["uplift_factor"] * (campaign.expected_profit + campaign.cost) - cost
    action_counts = [action.contacts for action in campaign.actions if action.name in action_names]
    current_cells = [*map(format_count, (campaign.contacts, *action_counts)), run.format_money(cost)]
    campaign_text = run.build_campaign_text(campaign)

    points = []
    for budget, row in zip(budgets, rows, strict=True):
        is_over_budget = budget is not None and cost > budget * (1 + BUDGET_TOLERANCE)
        best_counts = [row["contacts"], *(row[CONTACTS_PREFIX + name] for name in action_names)]
        best_cost = MISSING_VALUE if pd.isna(row["cost"]) else _format_cost(run, row["cost"], budget)
        point = {
            "title": _describe_best_list(campaign_text, row),
            "isOverBudget": is_over_budget,
            "currentCells": [*current_cells, "over budget" if is_over_budget else run.format_estimate(profit)],
            "bestCells": [*map(format_count, best_counts), best_cost, run.format_estimate(row["profit"])],
        }
        points.append(point)
    return {
        "points": points,
        "best": _build_trace_data(run, scenarios.sort_values("budget")),
        "current": _build_trace_data(run, pd.DataFrame({"contacts": [campaign.contacts], "profit": [profit]})),
    }


def _build_trace_data(run: RunData, lists: pd.DataFrame) -> dict[str, list[Any]]:
    texts = [
        figures.escape_text(f"{format_count_with_noun(count, 'contact')}: about {run.format_estimate(profit)}")
        for count, profit in zip(lists.contacts, lists.profit, strict=True)
    ]
    return {"x": lists.contacts.tolist(), "y": figures.round_to_list(lists.profit), "text": texts}


def _format_cost(run: RunData, cost: float, budget: float | None) -> str:
    """Format an estimate, which must not be rounded up past the budget."""
    if budget is not None and float(f"{cost:.2g}") > budget:
        return run.format_money(budget)
    return run.format_estimate(cost)


def _describe_best_list(campaign_text: CampaignText, scenario: ScenarioRow) -> str:
    if not scenario["contacts"]:
        return "On these terms, nobody would be on the list"
    contacts = format_count_with_noun(scenario["contacts"], "contact")
    subject = (
        f"only a test of {contacts} would be sent, which" if scenario["is_test"] else f"the best list's {contacts}"
    )
    return f"On these terms, {subject} should {campaign_text.describe_profit(scenario['profit'])}"


def _describe_current_list(run: RunData, campaign: CampaignSummary) -> str:
    if not campaign.contacts:
        return "As it stands, nobody is on the list"
    outcome = run.build_campaign_text(campaign).describe_profit(campaign.expected_profit)
    noun = "test" if campaign.empty_reason else "list"
    return f"As it stands, the {noun}'s {format_count_with_noun(campaign.contacts, 'contact')} should {outcome}"


def _build_profit_chart(
    run: RunData, campaign: CampaignSummary, scenarios: pd.DataFrame, curve: Mapping[str, Any], budget_index: int
) -> Chart:
    """Chart the best list's profit against its size, over the budgets. The script relies on the order of the traces."""
    best_point = {key: [values[budget_index]] for key, values in curve["best"].items()}
    is_best_visible = campaign.verdict.policy != PolicyName.VALUE
    traces = [
        figures.build_line_trace([], [], "Best list at each budget", BLUE) | curve["best"],
        figures.build_marker_trace([], [], "This list", NEAR_BLACK, "circle-open", CURRENT_MARKER_SIZE)
        | curve["current"],
        figures.build_marker_trace([], [], "Best list", ORANGE, "diamond", BEST_MARKER_SIZE, visible=is_best_visible)
        | best_point,
    ]
    profit_figure = figures.build_figure(
        [trace | {"hovertemplate": HOVER_TEMPLATE} for trace in traces],
        build_axis("Customers contacted", showgrid=False, zeroline=False, rangemode="tozero"),
        build_axis(run.append_currency("Expected profit"), rangemode="tozero"),
        height=CHART_HEIGHT,
    )
    run_terms = scenarios.query("uplift_factor == 1 and cost_factor == 1").sort_values("budget")
    rows = [
        (
            "No limit" if pd.isna(row.budget) else run.format_money(row.budget),
            format_count(row.contacts),
            run.format_estimate(row.profit),
        )
        for row in run_terms.itertuples()
    ]
    return Chart(
        "what_if",
        _describe_current_list(run, campaign),
        "Where the curve falls, more budget goes on any coupons, or on testing that should repay in later campaigns.",
        profit_figure,
        Table(("Budget", "Contacts", "Profit"), rows, caption="At the run's own uplift and cost.", text_columns=()),
    )


def _build_sensitivity_table(run: RunData, scenarios: pd.DataFrame, budget: float | None) -> Table:
    profits = select_budget(scenarios, budget).pivot(index="uplift_factor", columns="cost_factor", values="profit")
    header = ("Uplift", *(f"Cost {format_factor(factor).lower()}" for factor in COST_FACTORS))
    rows = [(format_factor(factor), *map(run.format_estimate, profits.loc[factor])) for factor in UPLIFT_FACTORS]
    caption = "With no budget." if budget is None else f"With a budget of {run.format_money(budget)}."
    return Table(header, rows, "The best list's profit under other uplifts and costs", caption, is_collapsed=True)
