"""Selects a run's notes by type, and renders them for the manager or for the analyst."""

from collections.abc import Iterable

from tillwise.config.campaign_settings import BEST_THRESHOLD_SUFFIX
from tillwise.report.formatting import capitalize_first
from tillwise.report.messages import build_message, render_note
from tillwise.report.run_data import strip_directories
from tillwise.schemas.drift import DriftNote, ProfileDriftNote, ScoreDriftNote
from tillwise.schemas.health_records import MoreAnomaliesNote
from tillwise.schemas.notes import Note
from tillwise.schemas.summary import RunResults


def select_health_notes(results: RunResults) -> list[Note | str]:
    """Return a note on every anomaly in the sales, largest first."""
    notes: list[Note | str] = []
    for note in results.watch.notes:
        if isinstance(note, MoreAnomaliesNote):
            notes.extend(note.notes)
        elif not isinstance(note, DriftNote):
            notes.append(note)
    return notes


def render_largest_anomaly(results: RunResults, full_list_location: str) -> list[str]:
    """Render the largest anomaly, if there is one, and refer to `full_list_location` for any others."""
    notes = select_health_notes(results)
    if not notes:
        return []
    text = build_message(notes[0]).text
    if len(notes) > 1:
        text += f" {full_list_location} lists more such days."
    return [text]


def render_drift_notes(results: RunResults) -> list[str]:
    """Render the drift of the profiles and of every scorer."""
    return [render_note(note) for note in results.watch.notes if isinstance(note, DriftNote)]


def select_list_drift_notes(results: RunResults) -> list[Note]:
    """Return the drift notes that affect the list. There are none unless one of the study's scorers selected it."""
    if results.campaign is None or results.study is None:
        return []
    scorer = results.campaign.verdict.policy.removesuffix(BEST_THRESHOLD_SUFFIX)
    if scorer not in [summary.scorer for summary in results.study.scorers]:
        return []
    return [
        note
        for note in results.watch.notes
        if isinstance(note, ProfileDriftNote) or (isinstance(note, ScoreDriftNote) and note.curve.scorer == scorer)
    ]


def render_for_page(notes: Iterable[Note | str]) -> list[str]:
    """Render each note with its advice, for the analyst's part of a page."""
    return [_format_for_page(render_note(note)) for note in notes]


def render_for_manager(notes: Iterable[Note | str]) -> list[str]:
    """Render each note without its advice, which names settings. Omit a note that consists of advice alone."""
    messages = [build_message(note) for note in notes]
    return [_format_for_page(message.text) for message in messages if message.text]


def _format_for_page(text: str) -> str:
    return capitalize_first(strip_directories(text))
