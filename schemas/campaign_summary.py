"""Defines the summary of a run's list. Amounts are in the currency of the sales."""

from datetime import date
from enum import StrEnum, auto

from tillwise.config.campaign_settings import Action
from tillwise.schemas.base import Record
from tillwise.schemas.campaign_records import Interval
from tillwise.schemas.forecast_records import SpendLevel
from tillwise.schemas.list_change import ListChange
from tillwise.schemas.measurement import TrackRecord
from tillwise.schemas.notes import AnyNote
from tillwise.schemas.periods import Period


class PolicyName(StrEnum):
    """The values of the `policy` setting that do not name a scorer."""

    AUTO = "auto"
    VALUE = "value"
    LAST_SPEND = "last_spend"
    AVERAGE_SPEND = "average_spend"
    EVERYBODY = "everybody"
    NOBODY = "nobody"


class PolicyReason(StrEnum):
    """Why a policy was chosen."""

    REQUESTED = auto()
    BACKTEST_NOT_APPLICABLE = auto()
    CHALLENGER_WON = auto()
    VALUE_UNBEATEN = auto()
    LEAD_NOT_SIGNIFICANT = auto()


class EmptyListReason(StrEnum):
    """Why nobody was selected, apart from exploration."""

    BUDGET = auto()
    CONTACT_LIMIT = auto()
    ALL_SUPPRESSED = auto()
    NOBODY_REQUESTED = auto()
    MEASURED_UNPROFITABLE = auto()
    NO_UPLIFT = auto()
    BACKTEST_LOSS = auto()
    ASSUMED_UNPROFITABLE = auto()
    BELOW_THRESHOLD = auto()


class LimitKind(StrEnum):
    BUDGET = "budget"
    MAX_CONTACTS = "max_contacts"


class AssumedEconomics(Record):
    """A contact earns margin × (uplift_bad × spend as a bad customer + uplift_good × spend as a good one) − cost."""

    uplift_bad: float
    uplift_good: float
    margin: float
    cost: float  # including the discount


class PolicyChoice(Record):
    """The policy that selects the targets, and its back-test."""

    policy: str  # never "auto"
    label: str
    reason: str
    backtest_contacts: int
    backtest_profit: float  # under "auto", of the policy that it would have chosen before Period IV
    backtest_low: float
    backtest_high: float
    default_cut_profit: float | None  # at the default threshold of the policy's scorer, or else of the first scorer
    default_cut_label: str | None


class BindingLimit(Record):
    """The limit that shortened the list."""

    setting: LimitKind
    contacts_without: int
    profit_given_up: float


class LearningEconomics(Record):
    """What the campaign's control group and exploration cost and are worth, in expectation."""

    cost: float  # the profit given up against a list that randomises nothing
    value: float  # the additional profit of later campaigns


class LargerTest(Record):
    """The same members with a larger control group."""

    control_share: float  # every member's minimum probability of being held out
    control: int
    profit_given_up: float  # expected, in each campaign
    detectable_uplift: float


class Power(Record):
    """The minimum effect that the control group can detect, with 80% power at the 5% level."""

    detectable_lift: float | None  # incremental spend per contact; None without a control group
    detectable_uplift: float | None  # the same, as a fraction of the contacts' spend
    share_needed: float | None  # the control share that would detect the expected uplift; None if none would
    larger_tests: tuple[LargerTest, ...] = ()  # by ascending control share


class ActionSummary(Record):
    """The totals of one action, including its exploration contacts."""

    name: str
    terms: Action  # with the most recently measured discount
    contacts: int
    control: int
    cost: float
    expected_profit: float
    uplift: float | None  # expected, as a fraction of the contacts' spend
    learnt_from: tuple[str, ...] = ()
    mean_uplift: float | None = None  # expected if every known customer got it, so it is comparable between runs


class ListTotals(Record):
    """The totals of a list, or of a subset of its members."""

    contacts: int
    control: int
    cost: float
    expected_profit: float


class SuppressionSummary(Record):
    """The number of customers that one cause, such as a campaign or the contact cap, suppresses."""

    by: str
    customers: int
    worth_a_contact: int  # those with a profitable suppressed action who were assigned no other
    free_from: date | None  # the first start date without this suppression


class CampaignSummary(Record):
    """The list's summary. In a run of format 1, the fields end with `power`."""

    period: Period
    economics: AssumedEconomics  # of the first action, as assumed
    top_percent: float
    control_share: float  # the setting, or under "auto" the drawn share of the members outside the exploration
    budget: float | None
    max_contacts: int | None
    verdict: PolicyChoice
    level: SpendLevel
    candidates: int  # eligible customers
    kept_off: int  # customers in the audience who are not eligible
    contacts: int
    control: int
    cost: float  # the total, which is the loss if there is no uplift
    expected_spend: float  # of the contacts, without the campaign
    expected_spend_good: float  # the part of it that `uplift_good` applies to
    assumed_uplift: float | None  # expected, as a fraction of that spend; None for an empty list
    break_even_uplift: float | None
    expected_profit: float
    empty_reason: str | None  # why nobody was selected, apart from exploration
    limit: BindingLimit | None
    power: Power | None
    cut: float | None = None  # the policy's threshold, such as the coming period's z*
    actions: tuple[ActionSummary, ...] = ()
    exploration: ListTotals | None = None  # included in the list's totals
    explore_share: float = 0  # the setting, or under "auto" the drawn share of the contacts
    learning: LearningEconomics | None = None
    experiment: tuple[str, ...] = ()  # the actions of a split test
    coupon_cost: float = 0  # expected, and included in `cost`
    profit: Interval | None = None  # 95%, over the effect and the spend level
    top_spenders_profit: float | None = None  # expected if the contacts went to the last period's top spenders
    measured_share: float = 0  # the fraction of the expected effect that is measured, not assumed
    learnt_from: tuple[str, ...] = ()  # the campaigns used for training, oldest first
    not_learnt_from: dict[str, AnyNote] = {}  # the reason for each other finished campaign  # noqa: RUF012
    track_record: tuple[TrackRecord, ...] = ()  # the latest campaigns, oldest first
    change: ListChange | None = None  # since the last list of the same settings file
    mean_margin: float | None = None  # of all customers, weighted by their expected spend; None unless positive
    audience: str | None = None  # a description
    goal: str | None = None
    holds: tuple[SuppressionSummary, ...] = ()
    holdout_share: float = 0
    holdout: int = 0  # known customers in the permanent holdout
    notes: tuple[AnyNote, ...] = ()

    def compute_break_even_spend(self, cost: float) -> float:
        """Return the extra spend of a typical customer that repays `cost`."""
        return cost / (self.mean_margin or self.economics.margin)
