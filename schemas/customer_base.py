"""Defines the customer base's tables and summary. Amounts are in currency units."""

from datetime import date
from enum import StrEnum

import numpy as np

from tillwise.schemas.base import Date, Record, Schema, Text, column
from tillwise.schemas.campaign_records import Interval
from tillwise.schemas.forecast_records import STAGES
from tillwise.schemas.notes import AnyNote, Note, Severity
from tillwise.schemas.periods import Period
from tillwise.schemas.references import Ref

COHORTS_FILE = "customer_base/cohorts.parquet"
STAGES_FILE = "customer_base/stages.parquet"
MIGRATION_FILE = "customer_base/migration.parquet"
BUDGETS_FILE = "customer_base/budgets.parquet"


class CohortInterval(StrEnum):
    """The calendar unit of the cohorts and of their ages."""

    WEEK = "week"
    MONTH = "month"
    QUARTER = "quarter"
    YEAR = "year"


class HorizonShortenedNote(Note):
    """The default horizon is longer than the sales, and was shortened."""

    code = "customer_base.horizon_shortened"

    horizon: str
    history_days: int


class HorizonExtrapolatedNote(Note):
    """The configured horizon is longer than the sales."""

    code = "customer_base.horizon_extrapolated"
    severity = Severity.WARNING

    horizon: str
    history_days: int


class FewRepeatBuyersNote(Note):
    """The sales are too short to tell customers who buy rarely from those who bought once and left."""

    code = "customer_base.few_repeat_buyers"
    severity = Severity.WARNING

    repeat_share: float  # of the customers, with purchases on at least two days
    history_days: int


class CustomerValue(Schema):
    """The lifetime value's columns of `scores.parquet`, in the order of the forecasts."""

    as_of: Date
    horizon_spend: np.float64 = column(ge=0)
    lifetime_value: np.float64


class Cohort(Schema):
    """`cohorts.parquet`: the customers of each acquisition cohort, in each complete calendar interval."""

    cohort: Date  # the first day of the interval of the first purchase
    is_censored: bool  # the earliest cohort, whose customers may have bought before the sales begin
    start: Date  # the first day of the interval that the row describes
    age: np.int64 = column(ge=0)  # in intervals since `cohort`
    customers: np.int64 = column(ge=1)  # the cohort's size
    active: np.int64 = column(ge=0)  # those with a purchase in the interval
    retention: np.float64 = column(ge=0, le=1)
    revenue: np.float64  # net of returns


class StageValue(Schema):
    """`stages.parquet`: the customer base by current stage."""

    stage: Text = column(unique=True, isin=STAGES)
    customers: np.int64 = column(ge=0)
    horizon_spend: np.float64 = column(ge=0)
    lifetime_value: np.float64


class StageMigration(Schema):
    """`migration.parquet`: the customers by their stage at the start of Period IV and at its end."""

    from_stage: Text = column(nullable=True, isin=STAGES)  # null: the first purchase was in Period IV
    to_stage: Text = column(isin=STAGES)
    customers: np.int64 = column(ge=1)
    share: np.float64 = column(gt=0, le=1)  # of `from_stage`
    lifetime_value: np.float64


class AnnualBudget(Schema):
    """`budgets.parquet`: what a year of campaigns would earn, by ascending budget."""

    budget: np.float64 = column(gt=0)
    campaigns: np.float64 = column(gt=0)  # per year
    contacts: np.int64 = column(ge=0)
    cost: np.float64 = column(ge=0)
    profit: np.float64  # net of `cost`
    profit_low: np.float64  # a 95% interval
    profit_high: np.float64


class HorizonBacktest(Record):
    """The total spend of the customers known at an earlier date, as forecast on that date and as it turned out."""

    period: Period
    forecast: Interval
    actual: float


class HorizonModel(Record):
    """What the shop's own history says about the total over the horizon."""

    horizon: Period
    length: str  # the horizon's, such as "12 months"
    calibration: float  # multiplies the long-run rates
    spread: float  # the standard deviation of ln(actual ÷ forecast total)
    backtests: tuple[HorizonBacktest, ...]  # latest first
    notes: tuple[AnyNote, ...] = ()


class CustomerHistory(Record):
    """The results of one pass over all customers' visits."""

    model: HorizonModel
    cohort_interval: CohortInterval
    cohorts: Ref[Cohort]


class ValueAtRisk(Record):
    """The slipping customers."""

    customers: int
    lifetime_value: float  # lost if they all lapse
    lapse_rate: float | None  # the share of those who were slipping at the start of Period IV who have since lapsed


class CustomerBaseSummary(Record):
    """The `customer_base` section of summary.json. It covers the known customers, and no future ones."""

    as_of: date  # the last day of the sales that were used
    horizon: Period
    horizon_length: str
    discount_rate: float  # per year
    customers: int
    horizon_spend: Interval
    lifetime_value: Interval
    at_risk: ValueAtRisk
    backtests: tuple[HorizonBacktest, ...]
    cohort_interval: CohortInterval
    notes: tuple[AnyNote, ...] = ()


class CustomerBase(Record):
    """The customer base's stored results."""

    values: Ref[CustomerValue]
    summary: CustomerBaseSummary
    files: dict[str, Ref]
