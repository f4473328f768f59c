"""Renders the notes of the forecast domain."""

from tillwise.report.messages.base import Message, build_message
from tillwise.report.money import format_percent
from tillwise.schemas.forecast_records import SpendLevelExtrapolated


def describe_spend_level(ratio: float) -> str:
    """Return the opening clause of a sentence on the spend level, given its `ratio` to the last period's."""
    return f"Spending is assumed to run at {format_percent(ratio)} of the last period's level"


@build_message.register
def _build_extrapolation_message(note: SpendLevelExtrapolated) -> Message:
    if note.is_season_known:
        basis = "its trend and the same days in earlier years"
    else:
        basis = "its trend alone: the sales do not cover these days a year earlier"
    return Message(f"{describe_spend_level(note.ratio)}, going by {basis}.")
