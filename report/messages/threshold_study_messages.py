"""Renders the notes of the threshold study."""

from tillwise.report.messages.base import Message, build_message
from tillwise.schemas.study_tables import SkippedTopPercentNote


@build_message.register
def _build_skipped_top_percent_message(note: SkippedTopPercentNote) -> Message:
    return Message(f"The study leaves out the top {note.top_percent:g}%: too few customers to have both classes.")
