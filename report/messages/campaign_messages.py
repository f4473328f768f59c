"""Renders the campaign domain's reasons and audiences as text."""

from tillwise.config.campaign_settings import AudienceSettings
from tillwise.schemas.campaign_summary import EmptyListReason

EXPLORATION_PREFIX = "Drawn at random, to learn who responds. "
EMPTY_LIST_TEXTS = {
    EmptyListReason.BUDGET: "The budget does not allow one contact.",
    EmptyListReason.CONTACT_LIMIT: "The limit on contacts does not allow one contact.",
    EmptyListReason.ALL_SUPPRESSED: (
        "Everybody worth a contact is in a running campaign, is resting, or may not be sent this."
    ),
    EmptyListReason.NOBODY_REQUESTED: "The policy is to contact nobody.",
    EmptyListReason.MEASURED_UNPROFITABLE: (
        "By what the campaigns so far have shown, no customer is expected to earn back the cost of a contact."
    ),
    EmptyListReason.NO_UPLIFT: "With no uplift, a contact earns nothing.",
    EmptyListReason.BACKTEST_LOSS: (
        "Tried on each of the last two periods at the assumed uplift, the list would have lost money."
    ),
    EmptyListReason.ASSUMED_UNPROFITABLE: (
        "At the assumed uplift and margin, no customer is expected to earn back the cost of a contact."
    ),
    EmptyListReason.BELOW_THRESHOLD: (
        "By the way of choosing that was asked for, no contact earns back its cost at the assumed uplift and margin."
    ),
}


def describe_audience(audience: AudienceSettings | None) -> str | None:
    """Describe the conditions of `audience`. Return None if there are none."""
    if audience is None:
        return None
    conditions = []
    if audience.stages:
        conditions.append(" or ".join(stage.replace("_", "-") for stage in audience.stages))
    if audience.stores:
        conditions.append(f"at {' or '.join(audience.stores)}")
    if audience.due_within_days is not None:
        conditions.append(f"due within {audience.due_within_days} days of the start")
    if audience.cards:
        conditions.append(f"in {audience.cards.name}")
    return ", ".join(conditions) or None
