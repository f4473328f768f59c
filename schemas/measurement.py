"""Defines the results of campaigns. Money is in the data's currency, and `end` is a campaign's last day."""

from datetime import date
from enum import StrEnum

from tillwise.schemas.base import Record
from tillwise.schemas.campaign_records import CampaignState, Interval
from tillwise.schemas.notes import AnyNote
from tillwise.schemas.offers import CouponResult


class Verdict(StrEnum):
    """Whether a campaign was profitable."""

    PAID = "paid"
    DID_NOT_PAY = "did not pay"
    INCONCLUSIVE = "inconclusive: keep your assumptions"
    INCONCLUSIVE_UNEXPECTED = "inconclusive: not as expected"  # the interval excludes the assumed uplift
    RUNNING = "still running"
    NO_VERDICT = "no verdict: not shown to be random"  # the balance check failed, or could not be run

    @property
    def is_inconclusive(self) -> bool:
        return self in (Verdict.INCONCLUSIVE, Verdict.INCONCLUSIVE_UNEXPECTED)


class Decision(StrEnum):
    """The recommended next step."""

    REPEAT = "repeat"
    CHANGE = "change"
    STOP = "stop"
    RETEST = "test with more held out"


class Breakdown(StrEnum):
    """The attribute by which members are split into subgroups."""

    ACTION = "action"
    PURPOSE = "purpose"
    STAGE = "stage"
    SPEND = "spend"
    STORE = "store"


class Purpose(StrEnum):
    """The subgroups of `Breakdown.PURPOSE`."""

    LIST = "the list"
    EXPLORATION = "exploration"


class SpendBand(StrEnum):
    """The subgroups of `Breakdown.SPEND`: terciles of pre-campaign spend, in ascending order."""

    LOW = "lowest third"
    MIDDLE = "middle third"
    HIGH = "highest third"


class CampaignResult(Record):
    """The result of one campaign."""

    name: str
    start: date
    end: date
    measured_until: date | None = None  # set while the campaign is running
    provisional: bool = False  # the sales do not yet reach `final_on`
    final_on: date | None = None  # the last of the days after the campaign in which its carryover is measured
    contacted: int
    control: int
    bounced: int = 0  # of the contacted, who still count
    mean_contacted: float  # unadjusted mean spend during the campaign, including non-buyers
    mean_control: float
    lift: Interval  # incremental spend per contacted customer
    carryover: Interval | None = None  # the same after the campaign: negative if spend was pulled forward
    carryover_profit: Interval | None = None  # its share of `profit`
    profit: Interval  # net of the carryover
    probability_paid: float | None = None
    promised: float | None = None  # the profit that its run expected
    cost: float  # of all contacts
    discounts: float  # charged once, in full
    verdict: Verdict
    decision: Decision | None = None  # only where `measure` measured this campaign by itself


class GroupResult(Record):
    """The result of one subgroup. The intervals of a breakdown are simultaneous at 95%; a small subgroup has none."""

    by: Breakdown
    name: str
    contacted: int
    control: int
    lift: Interval | None
    profit: Interval | None


class ActionComparison(Record):
    """The profit per contact of `action` less that of `baseline`, for customers who could have received either.

    The intervals of a measurement's comparisons are simultaneous at 95%.
    """

    action: str
    baseline: str
    value: float
    low: float
    high: float
    contacted: int  # the compared customers who received `action`
    baseline_contacted: int

    @property
    def interval(self) -> Interval:
        return Interval(value=self.value, low=self.low, high=self.high)


class MeasurementSummary(Record):
    """The output of `tillwise measure --json`: the pooled result, followed by the result of each campaign."""

    format_version: int
    shop: str | None = None
    currency: str | None
    decision: Decision | None = None  # None while a campaign is running
    advice: tuple[AnyNote, ...] = ()  # the reason for the decision, followed by recommendations
    verdict: Verdict
    probability_paid: float | None = None  # None without a verdict
    retained_share: float | None = None  # of the contacts: still worth one, by the next run's model; None without that
    provisional: bool = False  # the sales do not yet reach `final_on`
    final_on: date | None = None
    random: bool = True  # False: a campaign's balance check failed, or could not be run
    holdout: bool = False  # True: the whole programme is compared with the global holdout
    goal: str | None = None  # the products whose spend is measured; None for the whole shop
    lift: float  # incremental spend per contacted customer
    lift_low: float
    lift_high: float
    shop_lift: Interval | None = None  # with a goal: the lift in the whole shop
    carryover: Interval | None = None  # the lift after the campaign: negative if spend was pulled forward
    profit: float  # net of the carryover
    profit_low: float
    profit_high: float
    uplift: Interval | None  # the lift as a fraction of the counterfactual spend; None unless that is clearly positive
    assumed_uplift: float | None  # the same fraction, as the runs forecast it
    break_even_lift: float
    plain_lift: Interval  # the difference of means, without covariate adjustment
    contacted: int
    control: int
    cost: float
    discounts: float
    discount_per_contact: dict[str, float] = {}  # the actual value for each action  # noqa: RUF012
    groups: tuple[GroupResult, ...] = ()
    comparisons: tuple[ActionComparison, ...] = ()
    actions_comparable: bool = True  # False: the actions went to different kinds of customer
    coupons: tuple[CouponResult, ...] = ()  # empty unless a redemptions file was read
    campaigns: tuple[CampaignResult, ...]
    notes: tuple[AnyNote, ...]

    @property
    def lift_interval(self) -> Interval:
        return Interval(value=self.lift, low=self.lift_low, high=self.lift_high)

    @property
    def profit_interval(self) -> Interval:
        return Interval(value=self.profit, low=self.profit_low, high=self.profit_high)

    @property
    def measured_until(self) -> date | None:
        """The earliest last measured day among the running campaigns, or None if all have finished."""
        return min((result.measured_until for result in self.campaigns if result.measured_until), default=None)


class TrackRecord(Record):
    """The state and result of one campaign."""

    name: str
    start: date
    end: date
    actions: tuple[str, ...]
    contacted: int
    control: int
    state: CampaignState
    imported: bool
    random: bool = True  # False: the balance check failed or could not be run, so there is no result
    promised: float | None
    result: CampaignResult | None = None
    remark: AnyNote | None = None  # why there is no result
