"""Renders the notes of building the ledger."""

from collections.abc import Sequence

from tillwise.analysis.ledger.margins import MAX_COST_RATIO, MIN_COST_RATIO
from tillwise.report.messages.base import Message, build_message
from tillwise.report.money import format_count_with_noun
from tillwise.runtime.errors.ledger_errors import describe_files
from tillwise.schemas import ledger_notes as notes


@build_message.register
def _build_overlapping_files_message(note: notes.OverlappingFilesNote) -> Message:
    files = describe_files(note.first_file, note.file_count)
    return Message(f"The extracts overlap: for {note.line_count:,} lines of {files}, another file's version counts.")


@build_message.register
def _build_empty_files_message(note: notes.EmptyFilesNote) -> Message:
    return Message(f"There are no sales under the header of {describe_files(note.first_file, note.file_count)}.")


@build_message.register
def _build_absent_consent_column_message(note: notes.AbsentConsentColumnNote) -> Message:
    files = describe_files(note.first_file, note.file_count)
    return Message(f'Column "{note.header}" is missing from {files}, and counts as blank there.')


@build_message.register
def _build_orders_without_lines_message(note: notes.OrdersWithoutLinesNote) -> Message:
    return Message(
        f"{note.order_file}: {note.unmatched_count:,} of its {note.order_count:,} rows have no line in "
        f"{describe_files(note.first_file, note.file_count)}, and count for nothing."
    )


@build_message.register
def _build_unsigned_returns_message(note: notes.UnsignedReturnsNote) -> Message:
    return Message(
        f"Lines of negative quantity count as returns, though their amounts mostly have no minus: {note.line_count:,}."
    )


@build_message.register
def _build_positive_returns_message(note: notes.PositiveReturnsNote) -> Message:
    return Message(
        "Lines of negative quantity that, unlike the returns, have a positive amount count as money spent: "
        f"{note.line_count:,}.",
        "If they are returns too, give their amounts a minus, or name the status column that says so.",
    )


@build_message.register
def _build_netted_cancellations_message(note: notes.NettedCancellationsNote) -> Message:
    return Message(f"Cancelled lines with a minus are netted against their sales: {note.line_count:,}.")


@build_message.register
def _build_rounded_ids_message(note: notes.RoundedIdsNote) -> Message:
    return Message(
        f"Ids of receipts or products that were rounded to the form 2.0002E+12 count as unknown: {note.id_count:,}."
    )


@build_message.register
def _build_partly_anonymous_baskets_message(note: notes.PartlyAnonymousBasketsNote) -> Message:
    return Message(
        f"In {note.basket_count:,} baskets a line without a card follows one with a card, and counts as anonymous.",
        "If the card stands only on an order's first line, set continuation_lines = true under [transactions].",
    )


@build_message.register
def _build_outlier_lines_message(note: notes.OutlierLinesNote) -> Message:
    return Message(
        f"The file suspect-lines.csv lists {format_count_with_noun(note.line_count, 'line')} set aside as far larger "
        "than any other.",
        "If one is real, name its card in real_customers under [health].",
    )


@build_message.register
def _build_late_lines_message(note: notes.LateLinesNote) -> Message:
    return Message(
        f"The sales end on {note.last_sale}. The {note.line_count:,} later lines, mostly returns, move no period."
    )


@build_message.register
def _build_conflicting_attribute_message(note: notes.ConflictingAttributeNote) -> Message:
    examples = f" ({_join_examples(note.example_ids, note.id_count)})" if note.example_ids else ""
    return Message(
        f"The {note.entity} table gives more than one {note.attribute.replace('_', ' ')} for {note.id_count:,} of its "
        f"{note.entity}s{examples}. The first in alphabetical order is used, and no sale counts twice."
    )


@build_message.register
def _build_unlisted_ids_message(note: notes.UnlistedIdsNote) -> Message:
    return Message(
        f"{note.unlisted_count:,} of the {note.id_count:,} {note.entity}s in the sales are not in the "
        f"{note.entity} table."
    )


@build_message.register
def _build_unreadable_attribute_message(note: notes.UnreadableAttributeNote) -> Message:
    return Message(
        f"The {note.attribute} given for {note.customer_count:,} of the customers cannot be read, and counts as "
        "unknown."
    )


@build_message.register
def _build_suspect_cards_message(note: notes.SuspectCardsNote) -> Message:
    cards = format_count_with_noun(note.card_count, "card")
    lines = format_count_with_noun(note.line_count, "line")
    verb = "is left out as" if note.is_excluded else "may be"
    text = f"The file suspect-cards.csv lists {cards}, with {lines}. "
    text += f"Each {verb} a till's, a house card or a placeholder."
    if note.is_excluded:
        return Message(text, "Name any that is a customer's in real_customers under [health].")
    return Message(text, "They count as customers until they are named in cards under [exclude].")


@build_message.register
def _build_opt_out_rows_without_id_message(note: notes.OptOutRowsWithoutIdNote) -> Message:
    lines = _join_examples(note.first_lines, note.row_count)
    rows = format_count_with_noun(note.row_count, "row")
    return Message(f"{note.file} has {rows} without a card (line {lines}). Such a row keeps nobody out.")


@build_message.register
def _build_cost_coverage_message(note: notes.CostCoverageNote) -> Message:
    sentences = []
    if note.margin is not None:
        sentences.append(f"The lines with a cost of goods have a gross margin of {note.margin:.1%}.")
    if note.margin is None or note.missing_count or note.implausible_count:
        sentences.append(
            f"Of {note.line_count:,} lines, {note.missing_count:,} have no cost and {note.implausible_count:,} an "
            "implausible one, and count at the assumed margin."
        )
    text = " ".join(sentences)
    if not note.implausible_count:
        return Message(text)
    return Message(
        text,
        f"A plausible cost is {MIN_COST_RATIO:.0%} to {MAX_COST_RATIO:.0%} of the line's amount. cost is for the whole "
        "line under [transactions.columns], and for one unit under [products.columns].",
    )


def _join_examples(examples: Sequence[str | int], total_count: int) -> str:
    joined = ", ".join(map(str, examples))
    return f"{joined}, ..." if total_count > len(examples) else joined
