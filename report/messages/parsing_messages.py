"""Renders the notes of parsing input files."""

from tillwise.report.messages.base import Message, build_message
from tillwise.runtime.errors.parsing_errors import describe_unknown_values
from tillwise.schemas.parsing import CustomerNamesNote, MissingCustomerTableNote, UnknownConsentNote


@build_message.register
def _build_unknown_consent_message(note: UnknownConsentNote) -> Message:
    location = describe_unknown_values(note.file, note.header, note.first_line, note.line_count)
    return Message(f"{location} They count as a refusal.")


@build_message.register
def _build_customer_names_message(note: CustomerNamesNote) -> Message:
    return Message(
        f'The customer column "{note.header}" holds names, so namesakes count as one customer.',
        "Export a customer id or an e-mail address, and name it as customer under [transactions.columns].",
    )


@build_message.register
def _build_missing_customer_table_message(note: MissingCustomerTableNote) -> Message:
    return Message(note.reason, f"Name {note.table} under [customers], or give it to `tillwise init` with the sales.")
