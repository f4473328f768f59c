"""Renders the notes of the offers domain."""

from tillwise.report.messages.base import Message, build_message
from tillwise.schemas.offers import ShortHistoryNote


@build_message.register
def _build_short_history_message(note: ShortHistoryNote) -> Message:
    return Message(f"Ranking needs {note.min_weeks} weeks of sales to known customers. The space ranks instead.")
