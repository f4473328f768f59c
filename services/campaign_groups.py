"""Parses and validates the groups of a campaign that the user supplies, for `import` and for the library."""

from collections.abc import Callable, Collection, Mapping
from datetime import date

import pandas as pd

from tillwise.analysis.ledger.text import normalize_text
from tillwise.config.campaign_settings import CONTROL, MAX_CAMPAIGN_DAYS
from tillwise.runtime.errors import UserError, find_closest_name

CONTROL_LABELS = (CONTROL, "control group", "holdout", "hold-out", "hold out", "held out")
CONTACT_LABELS = ("contacted", "treated", "treatment", "test", "mailed")  # accepted if there is only one action

type RowValidator = Callable[[pd.Series, str, str], None]
"""Takes a mask of invalid rows, a column name and a description of the fault. Raises `UserError` if any row is set."""


def validate_campaign_dates(start: date, end: date) -> None:
    """Raise `UserError` unless `end` is within `MAX_CAMPAIGN_DAYS` on or after `start`."""
    if not 0 <= (end - start).days < MAX_CAMPAIGN_DAYS:
        raise UserError(f"A campaign cannot run from {start} to {end}. Give an end within two years after the start.")


def normalize_group_labels(labels: pd.Series, preferred_names: Collection[object] = ()) -> pd.Series:
    """Merge labels that differ only in letter case, width or spacing.

    Args:
        labels: The group of each customer. Values that are not strings are kept as they are.
        preferred_names: Spellings to use where they match. Any other group takes its most frequent spelling.

    Returns:
        The labels, with "control" for each of `CONTROL_LABELS`, and a missing value for a blank label.
    """
    labels = labels.astype(object)
    counts = labels.value_counts()
    distinct_labels = sorted(counts.index, key=lambda label: (-counts[label], str(label)))
    spellings: dict[str, str | None] = {normalize_text(name): name for name in preferred_names if isinstance(name, str)}
    spellings = dict.fromkeys(CONTROL_LABELS, CONTROL) | spellings | {"": None}
    normalized = {}
    for label in distinct_labels:
        normalized[label] = (
            spellings.setdefault(normalize_text(label), label.strip()) if isinstance(label, str) else label
        )
    return labels.map(pd.Series(normalized, dtype=object))


def parse_groups(
    customer_ids: pd.Series, labels: pd.Series, action_names: Mapping[str, str] | None, reject_rows: RowValidator
) -> pd.Series:
    """Validate the assignment of customers to groups.

    Args:
        customer_ids: Ids as the ledger spells them, with "" for a blank.
        labels: The group in each row, as text.
        action_names: Maps each accepted name to its action. If None, every label but the control's is an action.
        reject_rows: Reports invalid rows in the terms of the caller's input.

    Returns:
        "control" or an action for each distinct customer, indexed and sorted by id.
    """
    groups = normalize_group_labels(labels, list(action_names or ()))
    reject_rows(customer_ids == "", "customer", "is empty. Remove the row, or fill it in")
    reject_rows(groups.isna(), "group", f'is empty. Write "{CONTROL}" or an action, or remove the row')
    if action_names is not None:
        groups = _resolve_actions(groups, action_names, reject_rows)
    assignments = pd.DataFrame({"customer": customer_ids, "group": groups.astype("str")}).drop_duplicates()
    conflicting_ids = assignments.customer[assignments.customer.duplicated()]
    reject_rows(customer_ids.isin(conflicting_ids), "customer", "is in two groups. Keep one")
    if (assignments.group == CONTROL).all():
        raise UserError("Nobody in the groups was contacted. Give the contacted and the control group in one table.")
    return assignments.set_index("customer").group.sort_index()


def _resolve_actions(groups: pd.Series, action_names: Mapping[str, str], reject_rows: RowValidator) -> pd.Series:
    actions = sorted(set(action_names.values()))
    lookup = dict.fromkeys(CONTACT_LABELS, actions[0]) if len(actions) == 1 else {}
    lookup |= {normalize_text(name): action for name, action in action_names.items()}
    lookup[CONTROL] = CONTROL
    resolved = groups.map({label: lookup.get(normalize_text(label)) for label in groups.unique()})
    is_unknown = resolved.isna()
    if is_unknown.any():
        closest_name = find_closest_name(groups[is_unknown].iloc[0], [CONTROL, *actions])
        fault = (
            f'is neither "{CONTROL}" nor an action with a cost. The nearest is "{closest_name}". '
            "Correct it, or add an action of that name"
        )
        reject_rows(is_unknown, "group", fault)
    return resolved
