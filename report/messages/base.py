"""Defines the generic function with which each domain registers the wording of its notes."""

from dataclasses import dataclass
from functools import singledispatch

from tillwise.schemas.notes import Note


@dataclass(frozen=True)
class Message:
    """A rendered note.

    Attributes:
        text: What was observed, for any reader.
        advice: What the analyst can do about it. Only this part names settings or options.
    """

    text: str
    advice: str = ""

    def __str__(self) -> str:
        return f"{self.text} {self.advice}".strip()


@singledispatch
def build_message(note: Note | str) -> Message:
    """Return the wording of `note`."""
    raise TypeError(f"No message is registered for {type(note).__name__}.")


@build_message.register
def _build_published_message(note: str) -> Message:
    return Message(note)
