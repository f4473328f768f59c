"""Selects the finished campaigns that can train the uplift model, and converts their groups to training rows."""

from collections.abc import Mapping, Sequence
from datetime import date

import numpy as np
import pandas as pd

from tillwise.analysis.campaign.discounts import (
    compute_actual_discounts,
    compute_discount_costs,
    compute_reimbursement_per_contact,
)
from tillwise.analysis.campaign.members import PROPENSITY_PREFIX, get_propensities
from tillwise.analysis.ledger.text import get_indices
from tillwise.config.campaign_settings import Action, GoalSettings, normalize_name
from tillwise.schemas import measurement_notes as notes
from tillwise.schemas.campaign_records import Campaign, Redeemed
from tillwise.schemas.notes import Note
from tillwise.schemas.uplift_notes import DiscountAccountingNote

DISCOUNT_DECIMALS = 4


def map_action_names(actions: Mapping[str, Action]) -> dict[str, str]:
    """Map each current or former name of an action, in its `normalize_name` form, to its current name."""
    former_names = {normalize_name(former): name for name, action in actions.items() for former in action.formerly}
    return former_names | {normalize_name(name): name for name in actions}


def match_actions(campaign: Campaign, actions: Mapping[str, Action]) -> dict[str, str]:
    """Map each action of `campaign` that is still among `actions` to its current name."""
    current_names = map_action_names(actions)
    return {
        name: current_names[normalize_name(name)] for name in campaign.actions if normalize_name(name) in current_names
    }


def find_exclusion_reason(
    campaign: Campaign, actions: Mapping[str, Action], goal: GoalSettings | None, cutoff: date
) -> Note | None:
    """Return why the record of a finished campaign excludes it from training, or None if it does not.

    Args:
        actions: The current actions.
        goal: The current goal.
        cutoff: The first day whose sales the run may not use.
    """
    if not campaign.has_control:
        return notes.NoControlGroup()
    if campaign.not_random:
        return notes.NotRandomized(cause=campaign.not_random)
    if campaign.end >= cutoff:
        return notes.EndedAfterCutoff()
    if campaign.goal != goal:
        return notes.DifferentGoal(goal=str(campaign.goal) if campaign.goal else None)
    if not match_actions(campaign, actions):
        return notes.UnknownAction(action=next(iter(campaign.actions)))
    return None


def build_training_rows(
    campaign: Campaign,
    members: pd.DataFrame,
    redeemed: Redeemed,
    actions: Mapping[str, Action],
    customer_ids: pd.Series,
) -> pd.DataFrame:
    """Convert a `Member` table to `PastMember` rows, without the `campaign` column.

    Members who are not among the ledger's `customer_ids`, or who got an action that is not in `actions`, are dropped.
    """
    current_names = match_actions(campaign, actions)
    past_propensities = get_propensities(members, campaign.actions)
    propensities = {PROPENSITY_PREFIX + name: np.zeros(len(members)) for name in actions}
    for past_name, values in zip(campaign.actions, past_propensities.T, strict=True):
        if past_name in current_names:
            propensities[PROPENSITY_PREFIX + current_names[past_name]] += values
    received_actions = members.action.where(members.contacted).astype("category").map(current_names).astype("str")
    has_net_discount = members.contacted & bool(redeemed.net)
    face_values = _compute_face_values(campaign, members, redeemed)
    rows = pd.DataFrame(
        {
            "customer": get_indices(members.customer, customer_ids),
            "action": received_actions,
            "control_propensity": (1 - past_propensities.sum(axis=1)).clip(0, 1),
            **{name: values.clip(max=1) for name, values in propensities.items()},
            "discount": face_values.where(has_net_discount, 0.0),
        }
    )
    return rows[(rows.customer >= 0) & (received_actions.notna() | ~members.contacted)]


def check_discount_accounting(
    campaigns: Sequence[tuple[Campaign, pd.DataFrame, Redeemed]],
) -> list[DiscountAccountingNote]:
    """Return a note if any campaign has discounts and no `Redeemed.net`. Its training rows assume gross amounts."""
    names = [
        campaign.name
        for campaign, members, redeemed in campaigns
        if redeemed.net is None and _compute_face_values(campaign, members, redeemed)[members.contacted].sum() > 0
    ]
    return [DiscountAccountingNote(campaigns=names)] if names else []


def apply_actual_discounts(
    actions: Mapping[str, Action], campaigns: Sequence[tuple[Campaign, pd.DataFrame, Redeemed]], currency: str | None
) -> tuple[dict[str, Action], list[notes.DiscountOverridden]]:
    """Replace each action's discount with its latest actual value, unless the user has changed the setting since.

    Args:
        campaigns: Each campaign with its `Member` table and redemptions, oldest first.

    Returns:
        The updated actions, and a note for each change.
    """
    latest = {}
    for campaign, members, redeemed in campaigns:
        current_names = match_actions(campaign, actions)
        for former_name, discount in compute_actual_discounts(campaign, members, redeemed).items():
            name = current_names.get(former_name)
            if name and actions[name].discount_per_contact == campaign.stated_discounts[former_name]:
                latest[name] = notes.DiscountOverridden(
                    action=name,
                    discount_per_contact=round(discount, DISCOUNT_DECIMALS),
                    currency=currency,
                    campaign=campaign.name,
                )
    changes = [note for name, note in latest.items() if note.discount_per_contact != actions[name].discount_per_contact]
    updated_actions = dict(actions)
    for change in changes:
        update = {"discount_per_contact": change.discount_per_contact}
        updated_actions[change.action] = actions[change.action].model_copy(update=update)
    return updated_actions, changes


def _compute_face_values(campaign: Campaign, members: pd.DataFrame, redeemed: Redeemed) -> pd.Series:
    """Return the amount of each member's discount and coupons, whoever pays for them."""
    reimbursement = compute_reimbursement_per_contact(campaign, members, redeemed)
    return compute_discount_costs(campaign, members, redeemed) + reimbursement
