"""Defines the uplift model's notes, and the definitions of its customer segments."""

from datetime import date
from enum import StrEnum

from tillwise.schemas.base import Record
from tillwise.schemas.notes import Note, Severity


class UnfinishedCampaignNote(Note):
    """A campaign is not used for training, because it ends after Period IV."""

    code = "uplift.unfinished_campaign"
    end: date


class NoMemberHistoryNote(Note):
    """A campaign is not used for training, because no sales precede it."""

    code = "uplift.no_member_history"
    first_day: date  # of the sales


class DiscountAccountingNote(Note):
    """Training campaigns had discounts, and their sales amounts may be gross or net of them."""

    code = "uplift.discount_accounting_unknown"
    severity = Severity.WARNING
    campaigns: tuple[str, ...]  # oldest first


class NoMatchingActionNote(Note):
    """A campaign is not used for training, because none of its actions is configured."""

    code = "uplift.no_matching_action"
    actions: tuple[str, ...]


class NoMemberPurchasesNote(Note):
    """A campaign is not used for training, because every member's outcome is 0."""

    code = "uplift.no_member_purchases"


class TooFewMembersNote(Note):
    """A campaign is not used for training, because its treatment or control group is too small."""

    code = "uplift.too_few_members"
    min_group_size: int


class UntestedActionNote(Note):
    """The list uses an action whose effect is only assumed."""

    code = "uplift.untested_action"
    action: str


class BorrowedEffectNote(Note):
    """The list uses an untested action, whose effect is inferred from similar actions."""

    code = "uplift.borrowed_effect"
    action: str
    similar_actions: tuple[str, ...]


class UntestedCustomersNote(Note):
    """The effect is extrapolated to customers whose features lie outside the training data."""

    code = "uplift.untested_customers"
    action: str
    share: float  # of the action's contacts


class LongerCampaignNote(Note):
    """The effect is extrapolated to a campaign that is much longer than any past one."""

    code = "uplift.longer_campaign"
    action: str
    measured_days: int
    campaign_days: int


class SegmentFeature(StrEnum):
    """The columns of `UpliftFeatures` that are simple enough to define a segment."""

    RECENCY = "recency"
    TENURE = "tenure"
    VISIT_COUNT = "visit_count"
    RECENT_VISIT_RATE = "recent_visit_rate"
    RECENT_SPEND_RATE = "recent_spend_rate"
    TICKET = "ticket"
    GOAL_RECENCY = "goal_recency"
    GOAL_VISIT_RATE = "goal_visit_rate"
    AGE = "age"
    GENDER = "gender"


class RangeCondition(Record):
    """Selects the customers with `low` < feature ≤ `high`. None is no bound."""

    feature: SegmentFeature
    low: float | None
    high: float | None


class CategoryCondition(Record):
    """Selects the regular buyers of a category, or all other customers."""

    category: str
    is_regular_buyer: bool


class SegmentDefinition(Record):
    """Selects the customers who meet all `conditions`."""

    conditions: tuple[RangeCondition | CategoryCondition, ...]
    horizon_days: int  # the unit of time of the rates
