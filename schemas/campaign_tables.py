"""Defines the tables of a run's list. Amounts are in the currency of the sales."""

from enum import StrEnum

import numpy as np

from tillwise.schemas.base import Date, Record, Schema, Text, column

SCENARIOS_FILE = "campaign/scenarios.parquet"


class PolicyKind(StrEnum):
    AUTO = "auto"
    VALUE = "value"
    Z_STAR = "z_star"
    BEST_THRESHOLD = "best_cut"
    DEFAULT_THRESHOLD = "default_cut"
    BASELINE = "baseline"


class Suppression(Schema):
    """The customers who are suppressed from the coming list."""

    customer: Text
    channel: Text = column(nullable=True)  # null: on every channel
    by: Text  # a campaign's name, or another cause such as the contact cap


class CustomerId(Schema):
    """A set of customer ids."""

    customer: Text


class LastOffer(Schema):
    """The products that the latest campaign offered."""

    customer: Text
    product: Text


class Gain(Schema):
    """Each action's expected effect on each known customer, and whether it is allowed, in the order of the forecast."""

    customer: np.int32 = column(ge=0)
    spend_bad: np.float64 = column(ge=0)  # expected in the campaign's days, as a bad customer
    spend_good: np.float64 = column(ge=0)
    margin: np.float64  # the customer's expected gross margin, as a fraction of spend
    in_audience: bool
    held_by: Text = column(nullable=True)  # the cause of a suppression on any of the actions' channels
    effect: np.float64 = column(alias=r"^effect_.+$", regex=True)  # incremental spend
    information: np.float64 = column(alias=r"^information_.+$", regex=True, ge=0)  # its value, in units of `effect`
    allowed: bool = column(alias=r"^allowed_.+$", regex=True)


class SelectedMember(Schema):
    """The members of both groups, by descending score, with the exploration last."""

    customer: Text = column(unique=True)
    row: np.int64 = column(ge=0)  # the index in the `Gain` table
    action: Text  # for a control, the likeliest one
    contacted: bool
    chance: np.float64 = column(gt=0, le=1)  # the probability of the member's assignment
    propensity: np.float64 = column(alias=r"^propensity_.+$", regex=True, ge=0, le=1)  # of each action
    explore: bool  # decided before the draw
    score: np.float64 = column(nullable=True)


class ListRow(Schema):
    """`targets.parquet` and `control.parquet`, by rank. Offers and coupons are present if the run produced them."""

    customer: Text = column(unique=True)
    rank: np.int64 = column(ge=1)
    action: Text
    score: np.float64 = column(nullable=True)  # the policy's sort key
    expected_spend: np.float64 = column(ge=0)  # in the campaign's days, without a contact
    expected_gain: np.float64  # margin × incremental spend, minus the contact's cost, discount and coupons
    reason: Text
    stage: Text
    store: Text | None = column(nullable=True)
    explore: bool
    chance: np.float64 = column(gt=0, le=1)  # the probability of the member's assignment
    propensity: np.float64 | None = column(alias=r"^propensity_.+$", regex=True, ge=0, le=1)  # of each action
    offer: Text | None = column(alias=r"^offer_\d+(_name|_kind)?$", regex=True, nullable=True)
    coupon: Text | None = column(alias=r"^coupon_\d+$", regex=True, nullable=True)
    coupon_cost: np.float64 | None = column(ge=0)


class CustomerScore(Schema):
    """`scores.parquet`: every known customer, regardless of the audience."""

    customer: Text = column(unique=True)
    stage: Text
    expected_spend: np.float64 = column(ge=0)
    chance_active: np.float64 = column(ge=0, le=1)  # the probability of a purchase in the coming period
    next_visit: Date = column(nullable=True)  # the predicted median date; null if it is beyond the horizon
    store: Text = column(nullable=True)  # the store with most of the customer's lines
    gain: np.float64 = column(alias=r"^gain_.+$", regex=True)  # of each action, net of its cost but not of coupons
    # The columns of `CustomerValue`, which are appended before the table is published.
    as_of: Date | None
    horizon_spend: np.float64 | None = column(ge=0)
    lifetime_value: np.float64 | None


class StoreTotals(Schema):
    """`campaign/stores.parquet`: the list's totals by home store."""

    store: Text = column(unique=True)
    customers: np.int64 = column(ge=0)  # eligible customers
    contacts: np.int64 = column(ge=0)
    expected_spend: np.float64
    expected_profit: np.float64


class PolicyResult(Schema):
    """`campaign/policies.parquet`: the profit in Period IV of each policy, as fitted before that period."""

    policy: Text = column(unique=True)
    label: Text  # the display name
    kind: Text = column(isin=[kind.value for kind in PolicyKind])
    chosen: bool
    contacts: np.int64 = column(ge=0)
    profit: np.float64
    profit_low: np.float64  # a 95% bootstrap interval, over customers
    profit_high: np.float64


class Calibration(Schema):
    """`campaign/calibration.parquet`: mean forecast and actual spend in Period IV, by ascending forecast band."""

    band: np.int64 = column(ge=1)
    customers: np.int64 = column(ge=1)
    forecast_spend: np.float64 = column(ge=0)
    actual_spend: np.float64 = column(ge=0)


class Segment(Schema):
    """`campaign/segments.parquet`: the list's totals by the segment that each row's `reason` names."""

    segment: Text = column(unique=True)
    customers: np.int64 = column(ge=0)  # eligible customers
    contacts: np.int64 = column(ge=0)
    expected_spend: np.float64  # the contacts' total
    expected_profit: np.float64


class Driver(Schema):
    """`campaign/drivers.parquet`: the forecast's feature importances, with the medians of contacts and others."""

    driver: Text = column(unique=True)
    share: np.float64 = column(ge=0, le=1)  # the importances sum to 1
    measure: Text  # the quantity whose medians follow
    contacted: np.float64 = column(nullable=True)
    others: np.float64 = column(nullable=True)


class Sensitivity(Schema):
    """`campaign/sensitivity.parquet`: the campaign's profit under other uplifts and costs."""

    uplift_factor: np.float64 = column(ge=0)  # multiplies every expected effect
    cost_factor: np.float64 = column(ge=0)  # multiplies the cost of a contact and of its coupons
    list_profit: np.float64  # of the unchanged list
    best_contacts: np.int64 = column(ge=0)  # of the optimal list, within the limits and with its exploration
    best_profit: np.float64


class Scenario(Schema):
    """`campaign/scenarios.parquet`: the totals of the list that the `value` policy would draw on other terms."""

    budget: np.float64 = column(ge=0, nullable=True)  # null: no budget
    uplift_factor: np.float64 = column(ge=0)  # as in `Sensitivity`
    cost_factor: np.float64 = column(ge=0)
    contacts: np.int64 = column(ge=0)
    is_test: bool  # whether all the contacts are exploration
    cost: np.float64 = column(ge=0)  # with coupons
    profit: np.float64
    action_contacts: np.int64 = column(alias=r"^contacts_.+$", regex=True, ge=0)


class CouponDemand(Record):
    """The coupons that the list would get without a budget."""

    cost: float
    gross_gain: float  # the list's, before any cost
    stock_ratio: float  # the available stock divided by the coupons given
