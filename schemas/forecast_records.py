"""Defines the forecast's tables and models. Amounts are in currency units, and days are the ledger's day numbers."""

from enum import StrEnum
from typing import Self

import numpy as np

from tillwise.config.campaign_settings import Stage
from tillwise.schemas.base import Record, Schema, Text, column
from tillwise.schemas.ledger_records import Visit
from tillwise.schemas.notes import AnyNote, Note
from tillwise.schemas.periods import Period, Periods
from tillwise.schemas.references import Ref

STAGES = tuple(stage.value for stage in Stage)


class ForecastDriver(StrEnum):
    """A group of related features."""

    RECENT_SPEND = "recent_spend"
    LONG_SPEND = "long_spend"
    FREQUENCY = "frequency"
    TICKET = "ticket"  # spend per visit
    ABSENCE = "absence"  # time since the last visit
    TENURE = "tenure"  # time since the first visit
    GOAL = "goal"


class SpendLevelSource(StrEnum):
    SETTING = "setting"
    YEAR_EARLIER = "year_earlier"
    RECENT = "recent"


class SpendLevelExtrapolated(Note):
    code = "spend_level_extrapolated"

    ratio: float
    is_season_known: bool


class CustomerForecast(Schema):
    """One bucket's customers at the end of Period IV. A period's forecast uses only the days before that period."""

    customer: np.int32 = column(ge=0)
    first_day: np.int32
    last_day: np.int32
    visits: np.int32 = column(ge=1)  # over the whole history
    visits_iv: np.int32
    spend: np.float64  # over the whole history
    shop_spend_iv: np.float64
    stage: Text = column(isin=STAGES)
    chance_active: np.float64 = column(ge=0, le=1)  # the probability of a purchase in the coming period
    next_visit: np.float64 = column(nullable=True)  # the median day of the next visit, if within two periods
    stage_iv: Text = column(nullable=True, isin=STAGES)  # at the start of Period IV; null before the first visit
    regression_rate: np.float64  # the daily spend in the whole shop, by the coming period's regression
    long_run_rate: np.float64  # the same by the MBG/NBD model
    decay_rate: np.float64  # per day: the relative fall of the expected spend through dropout
    # With a goal, the remaining columns are spend on the goal. Outlier visits are capped.
    spend_ii: np.float64
    spend_iii: np.float64
    spend_iv: np.float64
    average_iii: np.float64  # the mean spend per period, from the first visit until Period III
    average_iv: np.float64
    average_v: np.float64
    bad_iii: np.float64  # the forecast spend as a bad customer, at the previous period's spend level
    bad_iv: np.float64
    bad_v: np.float64
    good_iii: np.float64
    good_iv: np.float64
    good_v: np.float64
    # With costs, the forecast `costed_spend` and `costed_margin` of a `Visit` per unit of spend, for each period.
    # With a goal, the suffix `shop` is for the coming period in the whole shop.
    costed: np.float64 | None = column(alias=r"^costed_(spend|margin)_(iii|iv|v|shop)$", regex=True)


class GoalVisit(Visit):
    """A visit and, if there is a goal, its spend on the goal."""

    goal_spend: np.int64 | None
    goal_costed_spend: np.int64 | None
    goal_costed_margin: np.int64 | None


class FirstPurchase(Schema):
    """The day of a customer's first purchase of each item outside the goal: a category, or else a product."""

    customer: np.int32 = column(ge=0)
    item: np.int32 = column(ge=0)
    day: np.int32


class Goal(Record):
    """Selects the lines whose spend is forecast: those with any of these ledger codes."""

    products: tuple[int, ...] = ()
    categories: tuple[int, ...] = ()


class CustomerCounts(Record):
    """The size of the sales up to the end of Period IV."""

    customer_count: int
    visit_count: int
    goal_buyer_count: int
    goal_buyer_visit_count: int  # including visits without the goal
    first_day: int


class SamplingPlan(Record):
    """Determines which customers of any bucket are sampled."""

    counts: CustomerCounts  # of the whole shop
    until: int  # the first day that is excluded
    seed: int


class BucketSample(Record):
    """The sales of one bucket's sampled customers."""

    visits: Ref[GoalVisit]
    first_purchases: Ref[FirstPurchase] | None  # only with a goal


class MbgNbdParameters(Record):
    """The modified BG/NBD model with log-normal spend. Time is in periods, and spend in median visits."""

    r: float  # the shape of the visit rates' gamma distribution
    alpha: float  # its rate
    a: float  # with b, the beta distribution of the probability of dropout after a visit
    b: float
    mean_spend: float  # per visit
    mean_log_spend: float
    within_variance: float  # of the log spend, between one customer's visits
    between_variance: float  # of the log spend, between customers


class SplineScaling(Record):
    """Each feature's statistics in the training data."""

    mean: list[float]
    scale: list[float]
    minimum: list[float]
    maximum: list[float]


class ValueModel(Record):
    """The spend forecast for one period; see `analysis.forecast.value_model`."""

    period: Period
    until: int  # the first day that is excluded: the period's first, or earlier by the lead time
    first_day: int  # of the shop's sales
    median_spend: float  # per visit
    spend_unit: float  # a good customer's minimum spend in the latest period
    scaling: SplineScaling
    spend_coefficients: list[float]  # the intercept, then one per term
    good_share_coefficients: list[float]
    mbg_nbd: MbgNbdParameters
    drivers: dict[ForecastDriver, float]  # shares of the variance of the log forecast

    @property
    def lead_periods(self) -> float:
        """The time from `until` to the period's start, in periods."""
        return (self.period.start_day - self.until) / self.period.days


class VisitModel(Record):
    """The probability of a purchase within each of several horizons."""

    scaling: SplineScaling
    coefficients: dict[int, list[float]]  # by horizon in days; the last is that of the prior log odds
    immediate_frequency_ratio: float  # the effect of season and trend on the visit rate, directly after the last sale
    coming_frequency_ratio: float  # the same in the coming period


class GoalAffinity(Record):
    """A linear score of the propensity to buy the goal, from the other items that a customer has bought."""

    items: list[int]
    coefficients: list[float]
    mean: float
    scale: float


class GoalBaseline(Record):
    """The population's statistics, with which each customer's purchases of the goal are compared."""

    goal_ticket: float  # the mean spend on the goal in a visit that includes it
    spend_unit: float  # a good customer's minimum spend on the goal in the latest period
    shop_ticket: float  # the mean spend of any visit
    spend_share: list[float]  # one per half-life
    visit_share: list[float]
    affinity: GoalAffinity


class GoalModel(Record):
    """The goal's share of each customer's spend in one period."""

    baseline: GoalBaseline
    share_coefficients: list[float]
    calibration_factor: float  # scales the shares to the latest period's total
    driver_share: float  # of the variance of the log forecast; the rest is due to the whole shop's forecast
    good_share_coefficients: list[float]  # empty if the goal is newer than every training period


class InterpurchasePrior(Record):
    """The shop's typical time between visits, to which a customer with few visits is shrunk."""

    median_gap_days: float
    first_day: int  # of the shop's sales


class SpendLevel(Record):
    """The assumed spend of a buyer in the coming period."""

    ratio: float  # to Period IV
    spend_per_buyer: float
    source: SpendLevelSource
    reason: AnyNote
    spread: float = 0.3  # the standard deviation of ln(actual ÷ forecast spend), for the total of the top tenth


class MarginModel(Record):
    """The prior to which each customer's gross margin is shrunk; see `analysis.forecast.margin_model`."""

    shop_rates: list[float]  # `costed_spend` and `costed_margin` per unit of spend
    prior_spend: float  # the prior's weight


class PeriodModel(Record):
    """The models that forecast one period's spend."""

    value: ValueModel
    goal: GoalModel | None
    lag_correction: float  # multiplies the value model's forecast, to bring it to the latest period's level
    level: SpendLevel


class Forecaster(Record):
    """All models fitted on the sample. They forecast each bucket independently of the others."""

    periods: Periods
    plan: SamplingPlan
    trading_start: int  # the first day of regular trading
    models: tuple[PeriodModel, ...]  # for Periods III and IV if they are back-tested, and then the coming period
    visits: VisitModel
    interpurchase_prior: InterpurchasePrior
    outlier_cap: int  # in the ledger's integer money
    margins: tuple[MarginModel, ...] = ()  # one for each of `models`, if the sales have costs
    shop_margin: MarginModel | None = None  # the whole shop's, if there is also a goal

    @property
    def drivers(self) -> dict[ForecastDriver, float]:
        """Each driver's share of the variance of the coming period's log forecast."""
        model = self.models[-1]
        if model.goal is None:
            return model.value.drivers
        goal_share = model.goal.driver_share
        shop_shares = {driver: share * (1 - goal_share) for driver, share in model.value.drivers.items()}
        return shop_shares | {ForecastDriver.GOAL: goal_share}


class Forecasts(Record):
    """Every known customer's forecast."""

    periods: Periods
    parts: tuple[Ref[CustomerForecast], ...]  # one per bucket
    levels: tuple[SpendLevel, ...]  # for Periods III, IV and V
    drivers: dict[ForecastDriver, float]

    @classmethod
    def from_forecaster(cls, forecaster: Forecaster, parts: list[Ref[CustomerForecast]]) -> Self:
        levels = [model.level for model in forecaster.models]
        return cls(periods=forecaster.periods, parts=parts, levels=levels, drivers=forecaster.drivers)
