"""Says how a list differs from the last one, and why. It names no settings key, since managers read it."""

from collections.abc import Callable
from datetime import date

from tillwise.report.money import format_money, format_percent
from tillwise.schemas.list_change import InputChange, ListChange, ListInput

MAX_CAUSES_SHOWN = 4
UNCHANGED_INPUTS_TEXT = "the terms and the evidence are about the same, and only the customers' latest sales differ"
INPUT_LABELS = {
    ListInput.UPLIFT: "the expected uplift",
    ListInput.POLICY: "the way of choosing",
    ListInput.GOAL: "the goal",
    ListInput.AUDIENCE: "the audience",
    ListInput.EXPERIMENT: "the split test",
    ListInput.BUDGET: "the budget",
    ListInput.MAX_CONTACTS: "the limit on contacts",
    ListInput.COST: "the cost",
    ListInput.MARGIN: "the margin",
    ListInput.DAYS: "the length in days",
    ListInput.CANDIDATES: "the number who may be contacted",
    ListInput.SPEND_PER_BUYER: "a buyer's expected spend",
    ListInput.CONTROL_SHARE: "the share held out",
    ListInput.EXPLORATION_CONTACTS: "the number of test contacts",
    ListInput.EVIDENCE: "the number of campaigns learnt from",
}
FRACTION_INPUTS = (ListInput.UPLIFT, ListInput.MARGIN, ListInput.CONTROL_SHARE)
MONEY_INPUTS = (ListInput.BUDGET, ListInput.COST, ListInput.SPEND_PER_BUYER)


def describe_list_change(
    change: ListChange, currency: str | None, format_date: Callable[[date], str] = str
) -> list[str]:
    """Return a sentence on the numbers of contacts, and one on the causes."""
    last_list = (
        f'the campaign "{change.campaign}"' if change.campaign else f"the list for {format_date(change.last_start)}"
    )
    has_several_actions = len(change.contacts) > 1
    counts = [
        f"{contacts.action if has_several_actions else 'the list'} goes from {contacts.before:,} to {contacts.after:,}"
        for contacts in change.contacts
        if contacts.before or contacts.after
    ]
    if not counts:
        return []

    causes = change.causes
    clauses = []
    if change.new_campaigns:
        names = ", ".join(f'"{name}"' for name in change.new_campaigns)
        clauses.append(f"the results of {names} have changed who is expected to respond")
        causes = tuple(cause for cause in causes if cause.input != ListInput.EVIDENCE)
    clauses += [_describe_cause(cause, currency, names_action=has_several_actions) for cause in causes]
    explanation = "; ".join(clauses[:MAX_CAUSES_SHOWN]) or UNCHANGED_INPUTS_TEXT
    return [f"Since {last_list}, {', '.join(counts)} contacts.", f"Why: {explanation}."]


def _describe_cause(cause: InputChange, currency: str | None, *, names_action: bool) -> str:
    def format_value(value: float | str | None) -> str:
        if value is None:
            return "none"
        if isinstance(value, str):
            return f'"{value}"'
        if cause.input in FRACTION_INPUTS:
            return format_percent(value)
        return format_money(value, currency) if cause.input in MONEY_INPUTS else f"{value:,.0f}"

    subject = INPUT_LABELS[cause.input]
    if cause.action is not None and names_action:
        subject += f" of {cause.action}"
    if cause.input == ListInput.UPLIFT:
        subject += " over all customers"
    return f"{subject} went from {format_value(cause.before)} to {format_value(cause.after)}"
