"""Defines the notes on drift: changes in the customers, or in the scores' behavior, since the models were fitted."""

from tillwise.schemas.notes import Note
from tillwise.schemas.summary import CurveDrift


class DriftNote(Note):
    """Base class of the notes on drift."""


class ProfileDriftNote(DriftNote):
    code = "drift.profiles"
    stability_indices: dict[str, float]  # of the shifted components, largest first


class ScoreDriftNote(DriftNote):
    code = "drift.scores"
    curve: CurveDrift
