"""Renders the notes of the choice space."""

from tillwise.report.messages.base import Message, build_message
from tillwise.schemas.choice_tables import (
    LoweredMinBuyersNote,
    LoweredMinProductsNote,
    NoBetterThanPopularityNote,
    NoHoldoutNote,
    SampledBuyersNote,
)


@build_message.register
def _build_lowered_min_products_message(note: LoweredMinProductsNote) -> Message:
    return Message(f"Too few buyers have {note.default} products, so the minimum was lowered to {note.applied}.")


@build_message.register
def _build_lowered_min_buyers_message(note: LoweredMinBuyersNote) -> Message:
    return Message(f"Too few products have {note.default} buyers, so the minimum was lowered to {note.applied}.")


@build_message.register
def _build_sampled_buyers_message(note: SampledBuyersNote) -> Message:
    return Message(
        f"The space is fitted to about {note.share:.0%} of the buyers with enough products.",
        "Raise max_sales under [choice] to use more.",
    )


@build_message.register
def _build_no_holdout_message(note: NoHoldoutNote) -> Message:
    return Message("The list is too short to hold purchases out, so nothing shows that this space predicts anything.")


@build_message.register
def _build_no_better_than_popularity_message(note: NoBetterThanPopularityNote) -> Message:
    return Message("The space finds held-out purchases no better than popularity does.")
