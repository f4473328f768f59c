"""Defines the uplift model's tables and records. Money is in the data's currency. An effect is incremental spend."""

from datetime import date

import numpy as np

from tillwise.schemas.base import Record, Schema, Text, column
from tillwise.schemas.notes import AnyNote


class PastMember(Schema):
    """One customer of one finished campaign."""

    campaign: np.int32 = column(ge=0)  # an index into `LearningPlan.campaigns`
    customer: np.int32 = column(ge=0)
    action: Text = column(nullable=True)  # the action received; null for a control
    control_propensity: np.float64 = column(ge=0, le=1)  # the probability of no contact
    propensity: np.float64 = column(alias=r"^propensity_.+$", regex=True, ge=0, le=1)  # one column per action
    discount: np.float64 | None = column(ge=0)  # the mean discount per member, if the sales are net of it


class SampledMember(PastMember):
    """A member in the training sample. Each propensity is multiplied by the probability of being sampled with it."""

    sampling_weight: np.float32 = column(ge=1)  # the inverse of this row's probability of being sampled
    later_action: Text = column(nullable=True)  # received from a later campaign during the follow-up window
    later_days: np.int32 = column(ge=0)  # the days of such campaigns within that window


class UpliftFeatures(Schema):
    """A customer's features at the start of a day. Rates are per `LearningPlan.horizon_days`."""

    customer: np.int32 = column(ge=0)
    recency: np.float32  # days since the last visit
    tenure: np.float32  # days since the first visit
    recency_ratio: np.float32  # recency ÷ the customer's mean interval between visits
    visit_count: np.float32
    long_term_visit_rate: np.float32
    recent_visit_rate: np.float32
    recent_spend_rate: np.float32  # of the goal's spend, if there is a goal
    ticket: np.float32  # the mean spend per visit; on the goal, if there is one
    ticket_visit_count: np.float32  # the effective number of visits in that mean
    goal_recency: np.float32 | None = column(nullable=True)
    goal_visit_rate: np.float32 | None
    age: np.float32 | None = column(nullable=True)
    gender: np.float32 | None = column(nullable=True)
    categories_0: np.uint64 | None  # a bit mask over `LearningPlan.categories`: set for a regular buyer
    categories_1: np.uint64 | None


class TrainingExample(UpliftFeatures, SampledMember):
    """A member's features at the start of a campaign, and their outcomes during and after it."""

    outcome_visits: np.float32 = column(ge=0)
    outcome_spend: np.float32
    follow_up_spend: np.float32 = column(nullable=True)  # null until the sales cover the whole follow-up window


class Responders(Schema):
    """`campaign/responders.parquet`: each tested action's customer segments, in descending order of effect."""

    action: Text
    group: Text  # the segment's description
    customers: np.int64 = column(ge=1)
    effect: np.float64  # the mean per contact
    effect_low: np.float64  # a 95% interval
    effect_high: np.float64
    uplift: np.float64 = column(nullable=True)  # the effect as a share of the segment's expected spend
    uplift_low: np.float64 = column(nullable=True)
    uplift_high: np.float64 = column(nullable=True)
    untested_share: np.float64 = column(ge=0, le=1)  # of the segment, with features outside the training data


class PastCampaign(Record):
    name: str
    start: date
    end: date  # inclusive

    @property
    def days(self) -> int:
        return (self.end - self.start).days + 1


class LearningPlan(Record):
    """The parameters of the feature computation, which are the same for every bucket."""

    campaigns: tuple[PastCampaign, ...]
    first_day: date  # of the sales
    as_of: date  # the first day whose sales are unknown
    horizon_days: int  # the length of the coming campaign, and of the spend forecast
    margin: float | None = None  # as in `LedgerSummary`
    categories: dict[int, str] = {}  # the names of those that the model may use, by code  # noqa: RUF012


class AssumedUplifts(Record):
    """An action's assumed uplifts: effect = bad × spend as a bad customer + good × spend as a good customer."""

    bad: float
    good: float
    channel: str = ""  # the actions of one channel share what is learnt


class Binning(Record):
    """Divides up to two features into cells. A feature has a bin up to each edge, one above, and one for NaN."""

    features: tuple[str, ...]
    edges: tuple[tuple[float, ...], ...]


class EffectPosterior(Record):
    """The posterior of one action's effect. `analysis.uplift.r_learner` describes the model."""

    binnings: tuple[Binning, ...]
    mean: list[float]  # a coefficient for each multiplier and cell, followed by that of the assumed effect
    draws: list[dict[int, float]]  # the non-zero coefficients, by index


class ActionModel(Record):
    """One action's fitted effect, net of carryover, and its training data."""

    posterior: EffectPosterior
    campaigns: tuple[str, ...]  # oldest first; none if the action has learnt only from similar ones
    similar_actions: tuple[str, ...]  # whose fitted effects are part of its prior
    feature_ranges: dict[str, tuple[float, float]]  # the minimum and maximum among its campaigns' members
    max_campaign_days: int
    strength: float  # the next campaign's effect, as a multiple of the past campaigns'
    strength_std: float


class CampaignEffect(Record):
    """The posterior of the incremental spend per contact of one action in one past campaign, pooled over campaigns."""

    carryover: float  # in the follow-up window; negative if spend was pulled forward
    carryover_std: float
    net_effect: float  # during the campaign and the follow-up window together
    net_effect_std: float


class UpliftModel(Record):
    """The uplift model of a run. An action that is not in `action_models` has exactly the assumed effect."""

    assumed: dict[str, AssumedUplifts]  # by action, in the order of the predicted effects' columns
    action_models: dict[str, ActionModel] = {}  # noqa: RUF012
    learnt_from: tuple[str, ...] = ()  # the training campaigns, oldest first
    unused_campaigns: dict[str, AnyNote] = {}  # the other campaigns, each with the reason  # noqa: RUF012
    campaign_effects: dict[str, dict[str, CampaignEffect]] = {}  # by campaign and action  # noqa: RUF012
    horizon_days: int = 0  # as in the `LearningPlan`, if any action is learnt
    categories: tuple[str, ...] = ()
    median_ticket: float = 0.0
    ticket_level: float = 1.0  # the recent spend per visit, as a multiple of the same customers' tickets
    dispersion: float = 1.5  # the visit count's variance as a multiple of the nominal one; by default a typical value


class ListEffect(Record):
    """The expected incremental spend of a whole list, before margin and cost."""

    mean: float
    spread: float  # the standard deviation
    low: float  # a 95% interval
    high: float
    assumed: float  # the effect of the same list under the assumed uplifts
    measured_share: float  # the share of the prior variance that past campaigns have removed, from 0 to 1
    untested_share: float  # of the contacts, with features outside their action's training data
    notes: tuple[AnyNote, ...]  # on extrapolation
