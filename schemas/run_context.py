"""Defines the description of a run that its sub-flows and tasks receive."""

from datetime import date
from pathlib import Path

from pydantic import Field

from tillwise.config.settings import Settings
from tillwise.schemas.base import Record


class RunContext(Record):
    """A run in progress. The settings may hold customer ids, so they are never serialised or printed."""

    settings: Settings = Field(exclude=True, repr=False)
    settings_file: Path
    out: Path
    journal: Path  # has a line for each task that was needed, and another if it was computed
    unattended: bool = False
    start: date | None = None
    only: str | None = None  # the single flow that was requested
