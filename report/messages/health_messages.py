"""Renders the notes of the health check."""

from collections.abc import Sequence

from tillwise.report.messages.base import Message, build_message
from tillwise.runtime.errors.health_errors import KEEP_ID_SPELLING
from tillwise.schemas.health_records import (
    AbsentGroupNote,
    AbsentMembersNote,
    Anomaly,
    AnomalyNote,
    Cause,
    DamagedCampaignSalesNote,
    EarlyEndNote,
    IncompleteSalesNote,
    LateStartNote,
    MoreAnomaliesNote,
    RespelledMembersNote,
    ReturnsAfterEndNote,
)
from tillwise.schemas.notes import Note

MAX_NAMED_STORES = 3
MAX_SUGGESTED_SPANS = 6
MAX_LISTED_SPANS = 12
NOT_MEASURABLE = "The campaign cannot be measured on these sales."
LIST_CLOSED_DAYS = "If the shop was shut, list those days as closed_days under [calendar]."

# The placeholders are filled in `_describe_anomaly`.
TEMPLATES = {
    Cause.GAP: "There are no sales {days}. Files are missing, unless the shop was shut.",
    Cause.STORE_CLOSED: "There are no sales {days}. It is taken to have closed. If it has not, its sales are missing.",
    Cause.LOW_VOLUME: (
        "There are only {ratio:.0%} of the usual lines {days}. The export may lack a store, a till or a channel."
    ),
    Cause.RETURNS_ONLY: (
        "There are as many lines as ever {days}, but hardly any has a positive amount. "
        "The amounts may be blank, or have the wrong sign."
    ),
    Cause.UNIT_CHANGE: (
        "A line is about {factor} its usual amount {days}. "
        "The amounts may be in another unit or currency, or have lost their decimal mark."
    ),
    Cause.MISSING_IDS: (
        "The share of lines with a card is {ratio:.0%} of its usual level {days}. "
        "The card column may be blank, or may have moved."
    ),
    Cause.DUPLICATES: (
        "About {loss:.0%} of the lines are there more than once {days}. Those days may have been exported twice."
    ),
    Cause.RENUMBERED_IDS: (
        "From {first_date} on, {loss:.0%} of the known cards give way to ids never seen before. "
        "The cards may have been renumbered, or be written in another way."
    ),
    Cause.RESPELLED_IDS: (
        "From {first_date} on, known cards come back with other leading zeros, letter case or spacing. "
        "Export every card in one spelling, with any leading zeros."
    ),
}


def describe_damage(notes: Sequence[Note | str], anomalies: Sequence[Anomaly]) -> str:
    """Render the `notes` that summarize `anomalies`, and the remedy, one on each line.

    The text counts the stores and does not name them, since it may be logged. See `list_affected_stores`.
    """
    return "\n".join([*map(_describe_without_store_names, notes), _format_remedy(anomalies)])


def list_affected_stores(notes: Sequence[Note | str]) -> list[str]:
    """Return a line with the dates and the store names of each note that has any."""
    return [
        f"{_format_dates(note.anomaly).capitalize()}: {_format_stores(note.stores)}"
        for note in notes
        if isinstance(note, AnomalyNote) and note.stores
    ]


@build_message.register
def _build_anomaly_message(note: AnomalyNote) -> Message:
    location = f" at {_format_stores(note.stores)}" if note.stores else ""
    return Message(_describe_anomaly(note.anomaly, location))


@build_message.register
def _build_more_anomalies_message(note: MoreAnomaliesNote) -> Message:
    spans = [_format_dates(smaller_note.anomaly) for smaller_note in note.notes[:MAX_LISTED_SPANS]]
    if len(note.notes) > MAX_LISTED_SPANS:
        spans.append(f"and in {len(note.notes) - MAX_LISTED_SPANS} more stretches")
    return Message(f"The sales are also unusual {', '.join(spans)}.")


@build_message.register
def _build_damaged_campaign_sales_message(note: DamagedCampaignSalesNote) -> Message:
    lines = [NOT_MEASURABLE, *map(_describe_without_store_names, note.notes)]
    lines += [f"{line}." for line in list_affected_stores(note.notes)]
    return Message("\n".join(lines), _format_remedy(note.anomalies))


@build_message.register
def _build_respelled_members_message(note: RespelledMembersNote) -> Message:
    finding = f"From {note.since} on, the cards of {note.member_count:,} members are spelled in another way."
    return Message(f"{NOT_MEASURABLE} {finding}", KEEP_ID_SPELLING)


@build_message.register
def _build_absent_members_message(note: AbsentMembersNote) -> Message:
    return Message("None of the campaign's cards is in these sales.", KEEP_ID_SPELLING)


@build_message.register
def _build_absent_group_message(note: AbsentGroupNote) -> Message:
    group = "contacted" if note.is_contacted else "held out"
    return Message(f"Nobody {group} in the campaign is in these sales.", "Export the sales of all customers.")


@build_message.register
def _build_late_start_message(note: LateStartNote) -> Message:
    text = f"{_format_campaign(note)}, but the sales begin on {note.sales_dates[0]}."
    return Message(text, f"Add the earlier ones. {LIST_CLOSED_DAYS}")


@build_message.register
def _build_returns_after_end_message(note: ReturnsAfterEndNote) -> Message:
    text = f"{_format_campaign(note)}, but the sales end on {note.sales_dates[1]}, while returns go on."
    return Message(text, "Export the later sales too.")


@build_message.register
def _build_early_end_message(note: EarlyEndNote) -> Message:
    text = f"{_format_campaign(note)}, but the sales end on {note.sales_dates[1]}."
    return Message(text, f"Add the later ones, or name a later export with --sales. {LIST_CLOSED_DAYS}")


def _describe_without_store_names(note: Note | str) -> str:
    if isinstance(note, AnomalyNote) and note.stores:
        return _describe_anomaly(note.anomaly, f" at {len(note.stores)} of the stores")
    return str(build_message(note))


def _describe_anomaly(anomaly: Anomaly, location: str) -> str:
    return TEMPLATES[anomaly.cause].format(
        days=_format_dates(anomaly) + location,
        first_date=anomaly.first_date,
        ratio=anomaly.ratio,
        loss=1 - anomaly.ratio,
        factor=_format_factor(anomaly.ratio),
    )


def _format_factor(ratio: float) -> str:
    factor = ratio if ratio > 1 else 1 / max(ratio, 1e-9)
    number = f"{factor:,.1f}" if factor < 10 else f"{factor:,.0f}"
    return f"{number} times" if ratio > 1 else f"1/{number} of"


def _format_dates(anomaly: Anomaly) -> str:
    if anomaly.first_date == anomaly.last_date:
        return f"on {anomaly.first_date}"
    return f"from {anomaly.first_date} to {anomaly.last_date}"


def _format_stores(stores: Sequence[str]) -> str:
    names = ", ".join(f'"{store}"' for store in stores[:MAX_NAMED_STORES])
    if len(stores) > MAX_NAMED_STORES:
        names += f" and {len(stores) - MAX_NAMED_STORES} more"
    return f"stores {names}" if len(stores) > 1 else f"store {names}"


def _format_remedy(anomalies: Sequence[Anomaly]) -> str:
    spans = sorted(set(map(_format_accepted_days, anomalies)))[:MAX_SUGGESTED_SPANS]
    values = ", ".join(f'"{span}"' for span in spans)
    return f"Fix the export. If the sales really were so, set accepted_days = [{values}] under [health]."


def _format_accepted_days(anomaly: Anomaly) -> str:
    """Return the element of `accepted_days` that accepts `anomaly`."""
    if anomaly.is_lasting:
        return f"from {anomaly.first_date}"
    if anomaly.first_date == anomaly.last_date:
        return str(anomaly.first_date)
    return f"{anomaly.first_date} to {anomaly.last_date}"


def _format_campaign(note: IncompleteSalesNote) -> str:
    first_date, last_date = note.campaign_dates
    return f"The campaign runs from {first_date} to {last_date}"
