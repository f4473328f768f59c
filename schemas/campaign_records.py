"""Defines the contents of the campaigns directory. Money is in the data's currency, and `end` is inclusive."""

from collections.abc import Mapping
from datetime import date, datetime
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from pydantic import Field

from tillwise.config.campaign_settings import Action, GoalSettings
from tillwise.config.version import FORMAT_VERSION
from tillwise.schemas.base import Record, Schema, Text, column
from tillwise.schemas.lifecycle import AuditEvent, Transition

MIN_COMPARABLE_MEMBERS = 3  # with fewer, the variance of a difference of means is undefined


class Member(Schema):
    """`groups.parquet`: each selected customer's assignment. An imported campaign has no forecast, stage or store."""

    customer: Text = column(unique=True)
    contacted: np.bool_  # False: in the control group
    action: Text = column(nullable=True)  # received or withheld; null for a control that all actions share
    chance: np.float64 = column(gt=0, le=1)  # the probability of this assignment, conditional on selection
    propensity: np.float64 | None = column(alias=r"^propensity_.+$", regex=True, ge=0, le=1)  # of each action
    explore: np.bool_  # selected at random, outside the policy
    reason: Text
    expected_spend: np.float64 = column(nullable=True)  # without a contact, over the planned days
    expected_gain: np.float64 = column(nullable=True)
    stage: Text = column(nullable=True)
    store: Text = column(nullable=True)
    coupon_cost: np.float64 = column(ge=0)  # expected
    offer: Text | None = column(alias=r"^offer_\d$", regex=True, nullable=True)  # counterfactual for a control


class Interval(Record):
    """An estimate and its 95% interval."""

    value: float
    low: float
    high: float


class CampaignState(StrEnum):
    PLANNED = "planned"
    RUNNING = "running"
    FINISHED = "finished"
    WITHDRAWN = "withdrawn"


class Campaign(Record):
    """`campaign.json`. Create a new one with `from_members`."""

    format_version: int
    name: str
    start: date
    end: date
    contacted: int
    control: int
    erased: int = Field(0, exclude_if=lambda count: not count)  # erased contacts; derived on reading, never stored
    erased_control: int = Field(0, exclude_if=lambda count: not count)  # erased controls, likewise
    withdrawn: int = 0  # selected, but opted out between the run and the launch: in neither group
    unreachable: int = 0  # selected, but without an address on the action's channel: in neither group
    offers: bool = False  # whether mailing.csv names products
    actions: dict[str, Action]  # with the terms that the selection used
    stated_discounts: dict[str, float]  # each action's discount_per_contact as configured, not as measured
    margin: float
    goal: GoalSettings | None = None
    holdout_share: float = 0
    promised: float | None = None  # the expected profit
    not_random: str | None = None  # how the groups of an imported campaign differed before its start
    balance_checked: bool = False  # imported campaigns only: the groups were compared before the start, and balanced
    sales_until: date  # the last day of the run's sales
    run_dir: Path | None = None  # None: imported
    settings_file: Path
    settings: dict[str, Any]  # the run's
    date_format: str | None = None  # as the run inferred it
    decimal: str | None = None  # as the run inferred it
    notes: tuple[str, ...] = ()  # rendered
    # Oldest first. Only `storage` serializes it, so that an event neither changes a cache key nor reaches Prefect.
    trail: tuple[AuditEvent, ...] = Field((), exclude=True, repr=False)

    @classmethod
    def from_members(cls, members: pd.DataFrame, *, actions: Mapping[str, Action], **fields: Any) -> Self:
        """Create a record in the current format, with the group sizes of `members`.

        Args:
            members: One row per member, with the columns `contacted` and `action`.
            actions: The available actions. Only those that a member is assigned are recorded.
            **fields: The other fields. `stated_discounts` defaults to the discounts of `actions`, and `settings` and
                `settings_file` are empty by default.
        """
        assigned_names = set(members.action.dropna().unique())
        assigned_names.update(name for name in actions if np.any(members.get(f"propensity_{name}", 0)))
        defaults = {
            "stated_discounts": {name: action.discount_per_contact for name, action in actions.items()},
            "settings_file": Path(),
            "settings": {},
        }
        return cls(
            format_version=FORMAT_VERSION,
            contacted=members.contacted.sum(),
            control=(~members.contacted).sum(),
            actions={name: action for name, action in actions.items() if name in assigned_names},
            **(defaults | fields),
        )

    @property
    def days(self) -> int:
        return (self.end - self.start).days + 1

    @property
    def has_control(self) -> bool:
        return min(self.contacted, self.control) > 0 and self.contacted + self.control >= MIN_COMPARABLE_MEMBERS

    @property
    def is_withdrawn(self) -> bool:
        return self.find_event(Transition.WITHDRAWN) is not None

    @property
    def launched_dates(self) -> tuple[date, date]:
        """The start and end before any rescheduling."""
        event = self.find_event(Transition.RESCHEDULED)
        if event is None or event.previous_start is None or event.previous_end is None:
            return self.start, self.end
        return event.previous_start, event.previous_end

    @property
    def share_with(self) -> str | None:
        return self.settings.get("share_with")

    def find_event(self, transition: Transition) -> AuditEvent | None:
        """Return the first event of a transition."""
        return next((event for event in self.trail if event.transition is transition), None)

    def was_launched_from(self, run_name: str, published: datetime) -> bool:
        """Return whether this is the campaign of a run. Without a trail, only the run's name identifies it."""
        drafted = self.find_event(Transition.DRAFTED)
        if drafted is not None:
            return drafted.time == published
        return self.run_dir is not None and self.run_dir.name == run_name

    def get_state(self, last_sale: date | None) -> CampaignState:
        """Return the state as of the last day of trading in the sales. The system clock is never used."""
        if self.is_withdrawn:
            return CampaignState.WITHDRAWN
        if last_sale is None or last_sale < self.start:
            return CampaignState.PLANNED
        if last_sale < self.end:
            return CampaignState.RUNNING
        return CampaignState.FINISHED


class Redeemed(Record):
    """`redeemed.json`: the discount totals that were passed to `measure`. None: not provided."""

    discounts: float | None = None  # the total, without coupons
    coupons: float | None = None  # the shop's share of the total in the redemptions file
    reimbursed: float | None = None  # the suppliers' share
    net: bool | None = None  # whether the sales' amounts are net of both


class GlobalHoldout(Record, extra="forbid"):
    """`holdout.json`: the share of all customers that no campaign of the directory contacts."""

    shares: dict[str, Annotated[float, Field(ge=0, le=0.5)]] = Field(default_factory=dict)  # by settings file

    @property
    def share(self) -> float:
        return max(self.shares.values(), default=0)

    def with_share(self, settings_key: str, share: float) -> GlobalHoldout:
        """Return a copy in which one settings file asks for `share`."""
        return GlobalHoldout(shares=self.shares | {settings_key: share})
