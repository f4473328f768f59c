"""Renders the notes of `launch` and of `measure --holdout`."""

from tillwise.report.messages.base import Message, build_message
from tillwise.schemas.launch_notes import (
    HoldoutComparison,
    HoldoutInconclusive,
    LengthDiffersFromPlan,
    NoControlGroup,
    OffersWithheld,
    StartCoveredBySales,
)


@build_message.register
def _describe_no_control_group(note: NoControlGroup) -> Message:
    return Message("Nobody is held out, so this campaign cannot be measured.", "Set control_share for the next.")


@build_message.register
def _describe_offers_withheld(note: OffersWithheld) -> Message:
    return Message(
        "The mailing names no products or coupons, since they can reveal health.",
        "To send them with the next campaign, list the sensitive categories, or [], as categories under [exclude].",
    )


@build_message.register
def _describe_start_covered_by_sales(note: StartCoveredBySales) -> Message:
    return Message(
        "The campaign starts on a day that the sales already cover. That is right only if the offer was out by then."
    )


@build_message.register
def _describe_length_difference(note: LengthDiffersFromPlan) -> Message:
    return Message(
        f"The list was chosen for a campaign of {note.planned_days} days.",
        "To plan the next for its real days, set length under [campaign].",
    )


@build_message.register
def _describe_holdout_comparison(note: HoldoutComparison) -> Message:
    return Message(
        "This compares the permanent hold-out with every other customer, contacted or not, and charges "
        f"{note.campaign_count} campaigns with their discounts."
    )


@build_message.register
def _describe_holdout_inconclusive(note: HoldoutInconclusive) -> Message:
    return Message("Chance could explain a profit or a loss.", "Measure over more months, or raise holdout_share.")
