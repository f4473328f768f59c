"""Finds the inputs that differ between two runs' lists."""

from math import isclose

from tillwise.analysis.campaign.past_campaigns import map_action_names
from tillwise.config.campaign_settings import normalize_name
from tillwise.schemas.campaign_summary import ActionSummary, CampaignSummary
from tillwise.schemas.list_change import ContactChange, InputChange, ListChange, ListInput

# Estimates move a little in every run. A smaller relative change is not reported.
RELATIVE_TOLERANCES = {
    ListInput.UPLIFT: 0.1,
    ListInput.DAYS: 0.1,
    ListInput.CANDIDATES: 0.1,
    ListInput.SPEND_PER_BUYER: 0.05,
    ListInput.CONTROL_SHARE: 0.25,
    ListInput.EXPLORATION_CONTACTS: 0.25,
}

type InputValues = dict[tuple[ListInput, str | None], float | str | None]


def compare_lists(before: CampaignSummary, after: CampaignSummary, campaign_name: str | None) -> ListChange:
    """Compare two lists. `campaign_name` is that under which `before` was launched, if it was."""
    actions_after = {action.name: action for action in after.actions}
    current_names = map_action_names({name: action.terms for name, action in actions_after.items()})
    actions_before = {current_names.get(normalize_name(action.name), action.name): action for action in before.actions}
    contacts = [
        ContactChange(
            action=name,
            before=actions_before[name].contacts if name in actions_before else 0,
            after=actions_after[name].contacts if name in actions_after else 0,
        )
        for name in actions_after | actions_before
    ]

    values_before = _collect_inputs(before, actions_before)
    values_after = _collect_inputs(after, actions_after)
    changes = [
        InputChange(input=name, action=action, before=values_before[name, action], after=value)
        for (name, action), value in values_after.items()
        if (name, action) in values_before
    ]
    causes = [change for change in changes if _is_material(change)]
    if before.limit is None and after.limit is None:
        causes = [cause for cause in causes if cause.input not in (ListInput.BUDGET, ListInput.MAX_CONTACTS)]
    return ListChange(
        campaign=campaign_name,
        last_start=before.period.start,
        contacts=contacts,
        new_campaigns=[name for name in after.learnt_from if name not in before.learnt_from],
        causes=sorted(causes, key=lambda cause: list(ListInput).index(cause.input)),
    )


def _collect_inputs(summary: CampaignSummary, actions: dict[str, ActionSummary]) -> InputValues:
    campaign_values: dict[ListInput, float | str | None] = {
        ListInput.EVIDENCE: len(summary.learnt_from),
        ListInput.POLICY: summary.verdict.label,
        ListInput.GOAL: summary.goal,
        ListInput.AUDIENCE: summary.audience,
        ListInput.EXPERIMENT: ", ".join(summary.experiment) or None,
        ListInput.BUDGET: summary.budget,
        ListInput.MAX_CONTACTS: summary.max_contacts,
        ListInput.MARGIN: summary.economics.margin,
        ListInput.DAYS: summary.period.days,
        ListInput.CANDIDATES: summary.candidates,
        ListInput.SPEND_PER_BUYER: summary.level.spend_per_buyer,
        ListInput.EXPLORATION_CONTACTS: summary.exploration.contacts if summary.exploration else 0,
    }
    values: InputValues = {(name, None): value for name, value in campaign_values.items()}
    if not summary.empty_reason:
        values[ListInput.CONTROL_SHARE, None] = summary.control_share
    for name, action in actions.items():
        values[ListInput.COST, name] = action.terms.cost
        values[ListInput.MAX_CONTACTS, name] = action.terms.max_contacts
        if action.mean_uplift is not None:
            values[ListInput.UPLIFT, name] = action.mean_uplift
    return values


def _is_material(change: InputChange) -> bool:
    if isinstance(change.before, float) and isinstance(change.after, float):
        return not isclose(change.before, change.after, rel_tol=RELATIVE_TOLERANCES.get(change.input, 0))
    return change.before != change.after
