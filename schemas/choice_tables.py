"""Defines the tables and figures of the choice space. Those that a run publishes name their file."""

from enum import StrEnum
from typing import Literal

import numpy as np

from tillwise.schemas.base import Record, Schema, Text, column
from tillwise.schemas.ledger_records import NO_CODE
from tillwise.schemas.notes import AnyNote, Note
from tillwise.schemas.offers import CandidateKind, HitRates


class BuyerKey(Schema):
    """The buyers of one `LogEntry` table. For a basket, `customer` and `day` distinguish equal ids."""

    buyer: Text
    customer: np.int32 | None
    day: np.int32 | None
    products: np.int64 | None  # distinct products bought
    age: np.float64 | None = column(nullable=True)  # a customer's, on the day of the last sale


class LogEntry(Schema):
    """What a buyer bought of a product on a day, sorted by these three. The first two are indices."""

    buyer: np.int32
    product: np.int32
    day: np.int32
    quantity: np.float32
    spend: np.float32


class ProductTotal(Schema):
    """Each product of the ledger, as one bucket's buyers bought it."""

    buyers: np.int64
    spend: np.int64


class SaleEntry(Schema):
    """A pair of the sales list, first bought on `day`. `buyer` and `product` are indices, and the sort key."""

    buyer: np.int32
    product: np.int32
    day: np.int32 | None


class ListRow(Schema):
    """The buyers of the sales list, in its order."""

    buyer: Text
    products: np.int64


class ListColumn(Schema):
    """What each product of the sales list is in the ledger. NONE is the option of buying nothing in `category`."""

    product: np.int32 = column(ge=NO_CODE)
    category: np.int32 | None = column(ge=0)
    buyers: np.int64


class Item(Schema):
    """Each product of the ledger, with its buyers, light ones included, and their spend.

    Only a shop with variants has the columns from `parent` on.
    """

    product: Text = column(unique=True)
    name: Text
    category: Text = column(nullable=True)
    brand: Text | None
    parent_product: Text | None
    margin: np.float64 | None = column(nullable=True)  # gross margin ÷ sales, over the lines with a plausible cost
    buyers: np.int64 = column(ge=0)
    spend: np.int64
    parent: np.int32 | None  # the lowest product code among its variants
    title: Text | None  # the name without the variant
    size: Text | None
    size_system: np.int8 | None  # a SizeSystem
    option: Text | None  # the rest of the variant's name, such as a colour


class Point(Schema):
    """Coordinates `x1` to `xk`."""

    coordinates: np.float64 = column(alias=r"^x\d+$", regex=True)


class FittedPoint(Point):
    """A buyer or a product of the sales list, in its order."""

    radius: np.float64 | None = column(ge=0)
    bias: np.float64 | None


class BuyerPoint(Point):
    """choice/buyers.parquet"""

    buyer: Text = column(unique=True)
    products: np.int64 = column(ge=0)  # how many of the space's products they bought
    light: bool  # embedded after the fit
    radius: np.float64 = column(nullable=True, ge=0)  # null in the option model


class ProductPoint(Point):
    """choice/products.parquet, the most bought first."""

    product: Text = column(unique=True)
    name: Text
    category: Text = column(nullable=True)
    buyers: np.int64 = column(ge=1)
    cluster: np.int64 = column(ge=1)
    map_x: np.float64
    map_y: np.float64


class NothingPoint(Point):
    """choice/nothing.parquet: the option of buying nothing in a category."""

    category: Text = column(unique=True)


class Cluster(Schema):
    """choice/clusters.parquet, the largest first."""

    cluster: np.int64 = column(unique=True, ge=1)
    name: Text
    products: np.int64 = column(ge=1)
    leading_category: Text = column(nullable=True)
    leading_share: np.float64 = column(nullable=True, ge=0, le=1)  # of the cluster's products
    leading_products: Text


class Neighbour(Schema):
    """choice/neighbours.parquet"""

    product: Text
    rank: np.int64 = column(ge=1)
    neighbour: Text
    distance: np.float64 = column(ge=0)


class Recommendation(Schema):
    """choice/recommendations.parquet. Each customer's rows are together, best first, within one row group."""

    customer: Text
    rank: np.int64 = column(ge=1)
    product: Text


class DimensionTrial(Schema):
    """choice/dimensions.parquet: each dimension tried, fitted without the held-out purchases. See `HeldOutScores`."""

    dimensions: np.int64 = column(unique=True, ge=1)
    error: np.float64 = column(ge=0)  # errors per sale, on the purchases that it was fitted to
    held_out_rank: np.float64 = column(ge=1)  # the dimension is chosen on this
    held_out_error: np.float64 = column(ge=0, le=1)
    held_out_hits: np.float64 = column(ge=0, le=1)
    chosen: bool


class Cycle(Schema):
    """choice/cycles.parquet: the paper's figure 4. On a large list it follows a sample of the buyers."""

    run: np.int64 = column(ge=1)
    cycle: np.int64 = column(ge=0)
    error: np.float64 = column(ge=0)  # errors per sale
    relative_error: np.float64 = column(nullable=True, ge=0)
    kept: bool  # this run's coordinates are the published ones


class LinePair(Schema):
    """choice/line.parquet: each pair of options and its buyers on the line; or the obstacle's edges, unpositioned."""

    first: Text
    second: Text
    buyers: np.int64 = column(ge=1)
    x: np.float64 = column(nullable=True, ge=0, le=1)
    first_x: np.float64 = column(nullable=True, ge=0, le=1)
    second_x: np.float64 = column(nullable=True, ge=0, le=1)


class Design(Record):
    """The structure of a space, selected on held-out purchases."""

    dimensions: int
    popularity_axis: bool = False  # the last coordinate is popularity


class ErrorCounts(Record):
    """The confusion matrix of section 4, over every (buyer, product) pair that the space is fitted to."""

    both_bought: int
    only_reality: int
    only_model: int
    none_bought: int
    errors: int  # only reality + only model
    naive_errors: int  # of buying nothing: the number of sales
    error: float  # errors per sale, so the naive error is 1
    relative_error: float | None  # errors ÷ both bought


class HeldOutScores(Record):
    """How held-out purchases rank among the products that each buyer had not bought.

    In the option model they are ranked among the options of their category.
    """

    rank: float  # the geometric mean rank; 1 is perfect
    error: float  # the share that the model does not predict
    hits: float  # the share among the buyer's first ten


class Validation(Record):
    """The held-out scores of the space and of the popularity baseline."""

    split: Literal["latest", "random"]  # which purchases were held out
    purchases: int
    space: HeldOutScores
    popular: HeldOutScores  # every buyer gets the best sellers, or the most chosen option


class Agreement(Record):
    """Adjusted mutual information of the clusters with the shop's categories: 1 is the same grouping, 0 is random."""

    clusters: float
    shuffled: float  # the highest among shuffles of the clusters


class LineObstacle(StrEnum):
    """A subgraph of the sales graph that prevents a layout on a line."""

    CYCLE = "cycle"
    SUBGRAPH_H = "H"


class LineSummary(Record):
    """Section 3: can two categories be laid out on a line without error?"""

    categories: tuple[str, str]
    buyers: int  # those who bought in both
    obstacle: LineObstacle | None


class LoweredMinProductsNote(Note):
    """The default minimum of products per buyer would have kept too little data."""

    code = "choice.lowered_min_products"
    default: int
    applied: int


class LoweredMinBuyersNote(Note):
    """The default minimum of buyers per product would have kept too little data."""

    code = "choice.lowered_min_buyers"
    default: int
    applied: int


class SampledBuyersNote(Note):
    """The space is fitted to a sample of the eligible buyers."""

    code = "choice.sampled_buyers"
    share: float


class NoHoldoutNote(Note):
    """The sales list is too short for validation."""

    code = "choice.no_holdout"


class NoBetterThanPopularityNote(Note):
    """The space ranks held-out purchases no better than the popularity baseline."""

    code = "choice.no_better_than_popularity"


class ChoiceSummary(Record):
    """The `choice` section of `summary.json`."""

    buyer: Literal["customer", "basket"]
    model: Literal["product", "option"]
    objective: Literal["predict", "fit"]
    radius: Literal["proportional", "fitted"] | None = None  # the option model has none
    dimensions: int
    popularity_axis: bool = False  # the last coordinate is popularity, and the others are preferences
    min_products: int  # as applied
    min_buyers: int
    buyers: int  # in the training list
    light_buyers: int
    products: int
    counts: ErrorCounts
    shuffled: ErrorCounts  # the same fit, on a list shuffled with each buyer's and each product's total kept
    held_out: Validation | None  # None on a list too small to hold any out
    clusters: int
    agreement: Agreement | None  # None without categories
    line: LineSummary | None = None
    recommender: Literal["ranker", "space"] = "space"  # which of them made the recommendations
    hit_rates: dict[CandidateKind, HitRates] = {}  # the ranker's; none without customers and dates  # noqa: RUF012
    notes: tuple[AnyNote, ...] = ()
