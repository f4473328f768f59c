import pickle
from datetime import date

import pytest

from tillwise.report.messages import Message, build_message, dump_published_json
from tillwise.runtime.errors import UserError
from tillwise.schemas.base import Record
from tillwise.schemas.notes import NOTE_TYPES, AnyNote, Note


class ExampleNote(Note):
    code = "test.example"
    day: date


class ExampleRecord(Record):
    notes: tuple[AnyNote, ...]


class ExampleError(UserError):
    def __init__(self, *, row_count):
        super().__init__(f"{row_count} rows are invalid.", ["row 1"])


@build_message.register
def build_example_message(note: ExampleNote):
    return Message(f"No sales on {note.day}.", "Set closed_days.")


RECORD = ExampleRecord(notes=[ExampleNote(day=date(2024, 3, 1))])


def test_a_note_keeps_its_type_through_the_cache():
    assert ExampleRecord.model_validate_json(RECORD.model_dump_json()) == RECORD


def test_published_json_holds_notes_as_text():
    published = ExampleRecord.model_validate_json(dump_published_json(RECORD))
    assert published.notes == ("No sales on 2024-03-01. Set closed_days.",)


def test_every_note_type_has_a_message():
    default = build_message.dispatch(object)
    assert [code for code, note_type in NOTE_TYPES.items() if build_message.dispatch(note_type) is default] == []


def test_a_duplicate_code_is_rejected():
    with pytest.raises(TypeError, match="already used by ExampleNote"):

        class DuplicateNote(Note):
            code = "test.example"


def test_an_error_subclass_survives_pickling():
    restored = pickle.loads(pickle.dumps(UserError("Invalid.", ["row 1"])))
    assert (str(restored), restored.examples) == ("Invalid.", ("row 1",))
    constructor, arguments, state = ExampleError(row_count=3).__reduce__()
    assert str(constructor(*arguments)) == "3 rows are invalid."
    assert state == {"examples": ("row 1",)}
