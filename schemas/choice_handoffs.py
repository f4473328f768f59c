"""Defines the records that the choice flow's tasks exchange. `storage.choice_models` loads and stores them."""

from tillwise.config.choice_settings import SolverSettings
from tillwise.schemas.base import Record
from tillwise.schemas.choice_tables import (
    Agreement,
    ChoiceSummary,
    Cluster,
    Cycle,
    Design,
    DimensionTrial,
    ErrorCounts,
    FittedPoint,
    Item,
    LinePair,
    LineSummary,
    ListColumn,
    ListRow,
    Neighbour,
    NothingPoint,
    ProductPoint,
    SaleEntry,
    Validation,
)
from tillwise.schemas.ledger_records import Product
from tillwise.schemas.notes import AnyNote
from tillwise.schemas.offer_models import OfferRule
from tillwise.schemas.references import Ref
from tillwise.schemas.stored_buyers import BucketBuyers
from tillwise.schemas.stored_offers import StoredRanker


class StoredSalesList(Record):
    """The sales list, with the buyers and products of its rows and columns."""

    sales: Ref[SaleEntry]
    rows: Ref[ListRow]
    columns: Ref[ListColumn]
    products: Ref[Product]
    shape: tuple[int, int]  # buyer count, column count


class StoredListing(Record):
    """The sales list, with the filters as they were applied."""

    sales_list: StoredSalesList
    min_products: int
    min_buyers: int
    notes: tuple[AnyNote, ...]


class StoredLineLayout(Record):
    """The result of the test on a line."""

    summary: LineSummary
    pairs: Ref[LinePair]


class StoredDesign(Record):
    """The selected design, and the evidence for it."""

    design: Design
    validation: Validation | None
    trials: Ref[DimensionTrial] | None
    notes: tuple[AnyNote, ...]


class StoredModel(Record):
    """A fitted space, with its training list."""

    buyers: Ref[FittedPoint]
    products: Ref[FittedPoint]
    radius_per_product: float | None
    sales_list: StoredSalesList
    settings: SolverSettings
    seed: int
    ignore_buyer_ids: bool = False  # True if it was fitted to baskets and embeds customers, whose ids may collide


class StoredFit(Record):
    """A fitted model, with its errors and learning curves."""

    model: StoredModel
    counts: ErrorCounts
    cycles: Ref[Cycle]


class StoredProductTables(Record):
    """The published tables about products."""

    products: Ref[ProductPoint]
    clusters: Ref[Cluster]
    neighbours: Ref[Neighbour]
    nothing: Ref[NothingPoint] | None
    product_count: int
    cluster_count: int
    agreement: Agreement | None


class Choice(Record):
    """The choice flow's result."""

    customers: tuple[BucketBuyers, ...]
    ranker: StoredRanker | None
    ranking_space: StoredModel | None  # only if the space ranks the new products
    rules: Ref[OfferRule]
    catalogue: Ref[Item]
    summary: ChoiceSummary
    files: dict[str, Ref]  # by path in the run directory
