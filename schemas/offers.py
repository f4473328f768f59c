"""Defines the published tables and summaries of recommendations, slates and coupons."""

from enum import IntEnum, StrEnum
from typing import Literal

import numpy as np

from tillwise.schemas.base import Date, Record, Schema, Text, column
from tillwise.schemas.notes import Note

CandidateKind = Literal["new", "again"]
"""The kind of a candidate: a product that the customer has never bought, or has bought before."""

CANDIDATE_KIND_BY_AIM: dict[str, CandidateKind] = {"reward": "again", "trial": "new"}


class OfferKind(IntEnum):
    """What an offered product is to the customer. Published tables hold the names in lower case."""

    DUE = 0  # bought on at least two days, and due
    NEW = 1  # never bought
    AGAIN = 2  # bought on one day only, or not due
    SIMILAR = 3  # a near duplicate of a product that they buy


OFFER_KIND_NAMES = tuple(kind.name.lower() for kind in OfferKind)


class RankingMethod(StrEnum):
    LEARNT = "learnt"  # the blend with the perceptron's correction
    BLEND = "blend"


class BuyAgain(Schema):
    """choice/buy_again.parquet. Each customer's rows are contiguous, in rank order, within one row group."""

    customer: Text
    rank: np.int64 = column(ge=1)
    product: Text
    chance: np.float64 = column(ge=0, le=1)  # probability of a purchase in the four weeks after the last sale
    due: Date  # the expected date of the next purchase, and at least the day after the last sale


class Slate(Schema):
    """Each listed customer's offers, in order. There are name columns only if the products have names."""

    customer: Text
    offers: Text = column(alias=r"^offer_\d(_name|_kind)?$", regex=True, nullable=True)


class OfferedProduct(Schema):
    """offers/products.parquet: the products offered to contacted customers, the most offered first."""

    product: Text
    name: Text
    category: Text = column(nullable=True)
    offers: np.int64
    due: np.int64
    new: np.int64
    again: np.int64
    similar: np.int64
    share: np.float64  # of the contacted customers


class OfferedCategory(Schema):
    """offers/categories.parquet: every category, the most offered first."""

    category: Text
    offers: np.int64
    share_of_offers: np.float64
    share_of_sales: np.float64


class CouponAssignment(Schema):
    """coupons.parquet. The control group's coupons are never sent, and use no stock."""

    customer: Text
    rank: np.int64 = column(ge=1)
    coupon: Text
    chance: np.float64 = column(ge=0, le=1)  # probability of a redemption
    expected_cost: np.float64  # to the shop, without the supplier's share
    contacted: bool


class CustomerCoupons(Schema):
    """Each listed customer's coupons in rank order, and their total expected cost."""

    customer: Text
    coupons: Text = column(alias=r"^coupon_\d+$", regex=True, nullable=True)
    coupon_cost: np.float64


class CouponUse(Schema):
    """coupon-use.parquet: how much of each coupon's stock goes to contacted customers."""

    coupon: Text = column(unique=True)
    aim: Text
    value: np.float64
    stock: np.int64
    supplier_share: np.float64 | None
    given_elsewhere: np.int64 | None  # by overlapping campaigns
    skipped_lines: np.int64 | None  # of the file, for products that are not in the sales
    given: np.int64
    expected_uses: np.float64
    expected_cost: np.float64


class CoveredProduct(Schema):
    """coupon-products.parquet: the products for which each coupon is valid."""

    coupon: Text
    product: Text


class HitRates(Record):
    """The share of each customer's top ten that they bought in the last `weeks`, when ranked from earlier sales."""

    weeks: int
    customers: int  # the evaluated sample of those who bought anything of this kind
    learnt: float | None  # None: too few purchases to train on
    blend: float
    simple_rule: float  # the baseline: best sellers for new products, and the customer's favourites for repeats
    used: RankingMethod


class SlateSummary(Record):
    """Totals over the slates of the contacted customers."""

    customers: int
    kinds: dict[str, int]  # the number of offers for each of OFFER_KIND_NAMES
    empty: int  # slots that no product could fill
    products: int  # distinct products offered
    widest_share: float  # the share of the customers who get the most offered product
    no_longer_sold: int  # products excluded as discontinued
    not_merchandise: int  # products excluded as postage, fees and the like
    not_merchandise_examples: tuple[str, ...]  # the names of those with the most buyers
    add_ons: int = 0  # products excluded because they sell like checkout add-ons
    add_on_examples: tuple[str, ...] = ()
    unprofitable: int = 0  # products excluded because their cost leaves no margin
    led_by_goal: int | None = None  # slates whose first offer is one of the goal's products. None without a goal


class CouponSummary(Record):
    """Totals over the coupons of the contacted customers."""

    given: int
    customers: int  # with at least one coupon
    stock: int
    expected_uses: float
    expected_cost: float
    withdrawn: int  # to stay within the budget
    hit_rates: dict[CandidateKind, HitRates]
    expected_reimbursement: float = 0  # by suppliers, in addition to `expected_cost`
    skipped_lines: int = 0  # of the file, for products that are not in the sales


class CouponResult(Record):
    """The redemptions of one coupon of a campaign."""

    campaign: str
    coupon: str
    aim: str
    value: float
    given: int
    expected_uses: float
    redeemers: int  # holders who redeemed it
    redemptions: int  # by holders
    by_others: int  # redemptions by anybody else, including the control group
    cost: float  # of the holders' redemptions, to the shop
    reimbursed: float = 0  # the rest of their value, which the supplier pays


class ShortHistoryNote(Note):
    """The sales are too short to train the ranker, so the choice space ranks the products."""

    code = "offers.short_history"
    min_weeks: int
