"""Defines what `explain` reports about one customer. The field names are the keys of `explain --json`."""

from datetime import date
from enum import StrEnum
from pathlib import Path
from typing import Any

from pydantic import Field

from tillwise.schemas.base import Record


class DraftList(StrEnum):
    """One of a run's two lists. The value is also the stem of its file names."""

    TARGETS = "targets"
    CONTROL = "control"


class CampaignMembership(Record):
    """The customer's assignment in one campaign."""

    name: str
    start: date
    end: date
    contacted: bool  # False in the control group
    action: str  # "control" in the control group
    reason: str
    drawn_at_random: bool  # for exploration, from the customers who would not have been selected
    propensity: float | None = None  # the probability of this assignment; None if it was not recorded
    withdrawn: bool = False  # the campaign was never sent, whatever the assignment
    bounced: bool = False  # the contact was not delivered, so its channel is suppressed
    offers: tuple[str, ...] = ()  # as they were sent
    coupons: tuple[str, ...] = ()


class RunMembership(Record):
    """The customer's presence in one run, which is a draft until it is launched."""

    run: Path
    listed: DraftList | None = None
    action: str | None = None
    reason: str | None = None


class CachedSales(Record):
    """The totals of the customer's sales lines in the cache, which are copies of those in the user's files."""

    lines: int
    days: int
    purchases: int
    spend: float  # in currency units
    first_day: date | None
    last_day: date | None
    left_out: bool  # by an opt-out, a refusal of consent or an exclusion
    details: dict[str, Any]  # gender, age, date of birth, store and consent, where they are known


class Explanation(Record):
    """All that a project holds on one customer."""

    customer: str
    erased: bool = False
    campaigns: tuple[CampaignMembership, ...] = ()  # oldest first
    runs: tuple[RunMembership, ...] = ()  # newest first
    sales: CachedSales | None = None
    tables: dict[str, list[dict[str, Any]]] = Field(default_factory=dict)  # the rows in the newest run, by file name
