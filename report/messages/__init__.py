"""Renders notes as the sentences that users read. Each module registers the wording of one domain."""

from pydantic import BaseModel

from tillwise.report.messages import (  # noqa: F401
    campaign_messages,
    choice_messages,
    customer_base_messages,
    drift_messages,
    forecast_messages,
    health_messages,
    launch_messages,
    ledger_messages,
    measurement_messages,
    offers_messages,
    parsing_messages,
    threshold_study_messages,
    uplift_messages,
)
from tillwise.report.messages.base import Message, build_message
from tillwise.schemas.notes import RENDER_NOTE, Note

__all__ = ["Message", "build_message", "dump_published_json", "render_note"]


def render_note(note: Note | str) -> str:
    """Return the note's text, followed by its advice."""
    return str(build_message(note))


def dump_published_json(record: BaseModel) -> str:
    """Serialize a record for users, with each note as text."""
    return record.model_dump_json(indent=2, context={RENDER_NOTE: render_note})
