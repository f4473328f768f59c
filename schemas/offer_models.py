"""Defines the fitted ranker, and the intermediate tables of ranking, slates and coupons. None of them is published."""

import numpy as np

from tillwise.schemas.base import Record, Schema, Text, column
from tillwise.schemas.offers import CANDIDATE_KIND_BY_AIM, HitRates


class DemandSum(Schema):
    """Some customers' purchases of a product in one half week, counted back from the last sale. Sorted by both."""

    product: np.int32
    step: np.int16
    purchases: np.int64  # one per customer and day
    first_purchases: np.int64
    log_price: np.int64  # summed over the purchases, in fixed point
    log_interval: np.int64  # likewise, of the days since the same customer last bought the product


class Demand(Schema):
    """The demand features of each product of the ledger. A trial is a customer's first purchase of a product.

    The sales of variants are in the row of their parent.
    """

    category: np.int32
    is_selling: bool  # false if it appears to be discontinued
    buyer_count: np.float32
    log_trial_share: np.float32  # forecast
    log_usual_trial_share: np.float32
    log_sales_share: np.float32  # forecast
    log_usual_sales_share: np.float32
    log_recent_sales_share: np.float32
    log_repeat_rate: np.float32  # repeat purchases per buyer
    log_price: np.float32
    log_interval: np.float32  # days between one customer's purchases


class ProductStatus(Schema):
    """What the sales show about each product of the ledger. Unlike `Demand`, it has values for every variant."""

    is_selling: bool
    is_add_on: bool
    is_often_repeated: bool  # by its buyers in general
    log_price: np.float32


class SimilarityRow(Schema):
    """The arrays of `ProductSimilarity`. Each row of a matrix is stored as a list."""

    products: np.int32
    penetration: np.float32
    embeddings: object
    input_embeddings: object
    neighbours: object
    similarities: object


class OfferRule(Schema):
    """The terms on which each product of the ledger may be offered."""

    allowed: bool
    is_listed_by_id: bool  # in the user's table, which exempts it from the words of non-merchandise
    min_age: np.float64  # the user's limit, which also excludes customers of unknown age
    default_min_age: np.float64  # the limit of age-restricted goods, for customers of known age
    margin: np.float64 = column(nullable=True)


class RankedProduct(Schema):
    """A `Recommender`'s result for one bucket. Only products bought before have the optional columns."""

    row: np.int32
    product: np.int32
    probability: np.float64 | None
    due_day: np.int32 | None


class ShortlistEntry(Schema):
    """A product that may go into the slate of the customer at `list_index`. Within each kind, the best is first."""

    list_index: np.int32
    product: np.int32
    kind: np.int8  # an OfferKind
    is_reserve: bool  # it only fills a slot that nothing else can
    is_lead_only: bool  # a product of the goal that may fill the first slot, and no other


class Coupon(Schema):
    """The shop's coupons, sorted by id. A coupon's code is its row index."""

    coupon: Text = column(unique=True)
    aim: Text = column(isin=list(CANDIDATE_KIND_BY_AIM))
    value: np.float64 = column(ge=0)
    stock: np.int64 = column(ge=0)
    supplier_share: np.float64 = column(ge=0, le=1)  # of the value
    given_elsewhere: np.int64 = column(ge=0)  # by overlapping campaigns
    skipped_lines: np.int64 = column(ge=0)  # of the file, for products that are not in the sales
    min_age: np.float64  # the highest of its products', as is the next
    default_min_age: np.float64


class CouponProduct(Schema):
    """A product that a coupon covers, sorted by product. Both are codes."""

    coupon: np.int32
    product: np.int32
    parent: np.int32  # the product's
    buyers: np.int64  # likewise


class CouponProbability(Schema):
    """The probability that a customer buys one of a coupon's products during the campaign."""

    customer: Text
    coupon: np.int32
    probability: np.float64
    main_product: np.int32  # the parent code of the product on which the customer is likeliest to use it
    preference_rank: np.int16  # 1 for the customer's most probable coupon


class PerceptronWeights(Record):
    """The parameters of `analysis.offers.perceptron`."""

    feature_names: list[str]
    means: list[float]
    standard_deviations: list[float]
    hidden_weights: list[list[float]]  # for each unit: one weight per feature, then its intercept
    output_weights: list[float]  # one per unit


class RankingModel(Record):
    """The parameters that score one kind of candidate, and convert the scores to probabilities."""

    perceptron: PerceptronWeights | None  # None: the blend alone
    calibration: dict[str, float]  # coefficients of the log odds of a purchase within one training window
    windows_per_horizon: float
    hit_rates: HitRates
