"""Renders the notes on the customer base."""

from tillwise.report.messages.base import Message, build_message
from tillwise.schemas.customer_base import FewRepeatBuyersNote, HorizonExtrapolatedNote, HorizonShortenedNote


@build_message.register
def _build_shortened_horizon_message(note: HorizonShortenedNote) -> Message:
    return Message(f"The horizon is shortened to {note.horizon}, because the sales cover {note.history_days:,} days.")


@build_message.register
def _build_extrapolated_horizon_message(note: HorizonExtrapolatedNote) -> Message:
    return Message(
        f"The horizon of {note.horizon} is longer than the {note.history_days:,} days of sales, so the lifetime value "
        "is an extrapolation.",
        "Shorten horizon under [lifetime_value], or export earlier sales.",
    )


@build_message.register
def _build_few_repeat_buyers_message(note: FewRepeatBuyersNote) -> Message:
    return Message(
        f"Only {note.repeat_share:.0%} of the customers bought on a second day in the {note.history_days:,} days of "
        "sales. Customers who buy once a year look lost in so short a time, so the lifetime value and its whole "
        "interval may be far too low.",
        "Export at least two years of sales.",
    )
