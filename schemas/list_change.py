"""Defines how a run's list differs from the last one, and why."""

from datetime import date
from enum import StrEnum, auto

from tillwise.schemas.base import Record


class ListInput(StrEnum):
    """A quantity that determines a list, in descending order of its usual influence."""

    UPLIFT = auto()  # an action's, as a fraction of all customers' spend
    EVIDENCE = auto()  # the number of campaigns learnt from
    POLICY = auto()
    GOAL = auto()
    AUDIENCE = auto()
    EXPERIMENT = auto()
    BUDGET = auto()
    MAX_CONTACTS = auto()  # of an action, or of all
    COST = auto()  # of one contact with an action
    MARGIN = auto()
    DAYS = auto()
    CANDIDATES = auto()
    SPEND_PER_BUYER = auto()
    CONTROL_SHARE = auto()
    EXPLORATION_CONTACTS = auto()


class InputChange(Record):
    """One cause of a list's change. A value is None if it is not set."""

    input: ListInput
    action: str | None = None  # None: it applies to the whole campaign
    before: float | str | None
    after: float | str | None


class ContactChange(Record):
    """The number of contacts with one action on both lists."""

    action: str
    before: int
    after: int


class ListChange(Record):
    """A list beside the last one of its settings file."""

    campaign: str | None  # the name under which the last list was launched, if it was
    last_start: date  # the first day that the last list was for
    contacts: tuple[ContactChange, ...]
    new_campaigns: tuple[str, ...]  # learnt from since
    causes: tuple[InputChange, ...]  # in the order of `ListInput`
