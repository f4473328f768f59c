"""Defines the sliders of the what-if section. Each position is a scenario that the run has computed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from tillwise.analysis.campaign.what_if import COST_FACTORS, UPLIFT_FACTORS
from tillwise.config.campaign_settings import Action
from tillwise.report.run_data import RunData

CAMPAIGN_TABLE = "campaign"
COST_KEYS = ("cost_per_contact", "discount_per_contact")
UPLIFT_COMMENT = "# An effect is no setting once it is measured. Until then, scale the assumed uplifts."


@dataclass(frozen=True)
class Position:
    """One position of a slider."""

    text: str
    settings: dict[str, list[str]] = field(default_factory=dict)  # the TOML lines that select it, by table


@dataclass(frozen=True)
class Control:
    """A slider. The template and `assets/what-if.js` read these fields."""

    id: str  # the HTML id
    label: str
    positions: list[Position]
    initial_index: int  # the run's own position


def build_controls(run: RunData, budgets: Sequence[float | None], actions: Mapping[str, Action]) -> list[Control]:
    """Build the sliders of the budget, the effect and the cost, in that order."""
    run_budget = run.results.settings.studied_campaign.budget
    budget_positions = [_build_budget_position(run, budget) for budget in budgets]
    uplift_positions = [
        Position(format_factor(factor), {CAMPAIGN_TABLE: [UPLIFT_COMMENT]}) for factor in UPLIFT_FACTORS
    ]
    cost_positions = [Position(format_factor(factor), _scale_costs(run, actions, factor)) for factor in COST_FACTORS]
    return [
        Control("budget", "Budget", budget_positions, budgets.index(run_budget)),
        Control("uplift", "Uplift, or margin", uplift_positions, UPLIFT_FACTORS.index(1)),
        Control("cost", "Cost of a contact", cost_positions, COST_FACTORS.index(1)),
    ]


def format_factor(factor: float) -> str:
    """Format a multiple of the run's own value."""
    if factor == 0:
        return "None"
    return "As expected" if factor == 1 else f"× {factor:g}"


def _build_budget_position(run: RunData, budget: float | None) -> Position:
    if budget is None:
        return Position("No limit", {CAMPAIGN_TABLE: ["# delete budget"]})
    return Position(run.format_money(budget), {CAMPAIGN_TABLE: [f"budget = {budget:.12g}"]})


def _scale_costs(run: RunData, actions: Mapping[str, Action], factor: float) -> dict[str, list[str]]:
    lines_by_table = {}
    for name, action in actions.items():
        table = f'actions."{name}"' if run.results.settings.actions else CAMPAIGN_TABLE
        costs = {key: getattr(action, key) for key in COST_KEYS}
        lines_by_table[table] = [f"{key} = {factor * cost:.12g}" for key, cost in costs.items() if cost]
    return lines_by_table
