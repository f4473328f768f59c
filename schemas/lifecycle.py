"""Defines the life cycle of a draft and its campaign, and the events of its audit trail."""

from datetime import UTC, date, datetime
from enum import StrEnum
from pathlib import Path

from pydantic import Field

from tillwise.schemas.base import Record


class LifecycleState(StrEnum):
    DRAFT = "draft"
    APPROVED = "approved"
    REJECTED = "rejected"
    SUPERSEDED = "superseded"  # a newer run of the same settings file has replaced the draft
    LAUNCHED = "launched"
    DELIVERING = "partly delivered"
    DELIVERED = "delivered"
    FINISHED = "finished"
    MEASURED = "measured"
    WITHDRAWN = "withdrawn"


class Transition(StrEnum):
    DRAFTED = "drafted"
    APPROVED = "approved"
    REJECTED = "rejected"
    LAUNCH_REFUSED = "launch_refused"  # ends an approval, so the draft needs a new decision
    LAUNCHED = "launched"
    IMPORTED = "imported"
    RESCHEDULED = "rescheduled"
    DELIVERY_STARTED = "delivery_started"
    DELIVERED = "delivered"
    MEASURED = "measured"
    WITHDRAWN = "withdrawn"


class AuditEvent(Record):
    """One transition, with who made it, when and why. A field that does not apply to the transition is None."""

    transition: Transition
    actor: str
    time: datetime = Field(default_factory=lambda: datetime.now(UTC))
    reason: str = ""
    campaign_name: str | None = None  # the name that an approval requests
    start: date | None = None
    end: date | None = None
    previous_start: date | None = None
    previous_end: date | None = None
    destination: str | None = None  # None in a delivery: the mailing was sent outside Tillwise
    is_provisional: bool | None = None  # whether later sales will change a measurement


class DraftStatus(Record):
    """The state of one run's list. A draft with a campaign is `LAUNCHED` or `WITHDRAWN`."""

    directory: Path
    published: datetime
    contacts: int
    expected_profit: float
    state: LifecycleState
    trail: tuple[AuditEvent, ...]
    campaign_directory: Path | None = None

    @property
    def name(self) -> str:
        return self.directory.name

    @property
    def is_open(self) -> bool:
        """Whether the draft may be approved or rejected."""
        return self.state in (LifecycleState.DRAFT, LifecycleState.APPROVED)
