"""Defines notes: observations about a run, held as a code, a severity and typed parameters.

Each domain subclasses `Note` beside its other records. `report.messages` renders them as sentences.
"""

from enum import StrEnum
from typing import Annotated, Any, ClassVar

from pydantic import PlainSerializer, PlainValidator, SerializationInfo

from tillwise.schemas.base import Record


class Severity(StrEnum):
    INFO = "info"
    WARNING = "warning"  # may change the decision to send a list, or to trust a result


class Note(Record):
    """Base class of notes. A subclass sets a unique `code`, and declares its parameters as fields."""

    code: ClassVar[str]
    severity: ClassVar[Severity] = Severity.INFO

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        if "code" in vars(cls) and NOTE_TYPES.setdefault(cls.code, cls) is not cls:
            raise TypeError(f"The note code {cls.code!r} is already used by {NOTE_TYPES[cls.code].__name__}.")


NOTE_TYPES: dict[str, type[Note]] = {}
RENDER_NOTE = "render_note"  # serialization context key of the function that turns a note into text


def _parse_note(value: Any) -> Note | str:
    if isinstance(value, Note | str):
        return value
    return NOTE_TYPES[value["code"]].model_validate(value["parameters"])


def _serialize_note(note: Note | str, info: SerializationInfo) -> Any:
    if isinstance(note, str):
        return note
    if info.context and RENDER_NOTE in info.context:
        return info.context[RENDER_NOTE](note)
    return {"code": note.code, "parameters": note.model_dump(mode=info.mode)}


type AnyNote = Annotated[Note | str, PlainValidator(_parse_note), PlainSerializer(_serialize_note)]
"""A note as a record's field. Published JSON holds rendered text, so a note that is read back from it is a `str`."""
