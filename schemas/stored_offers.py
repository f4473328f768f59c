"""Defines the records that the tasks of ranking, slates and coupons pass to each other."""

from tillwise.config.coupons import CouponTerms
from tillwise.schemas.base import Record
from tillwise.schemas.ledger_records import Product
from tillwise.schemas.notes import AnyNote
from tillwise.schemas.offer_models import (
    Coupon,
    CouponProbability,
    CouponProduct,
    Demand,
    DemandSum,
    ProductStatus,
    RankingModel,
    SimilarityRow,
)
from tillwise.schemas.offers import CandidateKind, CouponSummary, CustomerCoupons, HitRates, Slate, SlateSummary
from tillwise.schemas.references import Ref
from tillwise.schemas.stored_buyers import StoredBuyers


class BucketTrainingData(Record):
    """What the ranker's training reads from one bucket."""

    sample: StoredBuyers
    demand_sums: Ref[DemandSum]


class StoredRanker(Record):
    """A fitted `Ranker`."""

    last_day: int  # days since 1970
    demand: Ref[Demand]
    similarity: Ref[SimilarityRow]
    prior_strength: float
    models: dict[CandidateKind, RankingModel]
    statuses: Ref[ProductStatus] | None = None

    @property
    def hit_rates(self) -> dict[CandidateKind, HitRates]:
        return {kind: model.hit_rates for kind, model in self.models.items()}


class RankerTraining(Record):
    """The product ranker, or None with a note that gives the reason."""

    ranker: StoredRanker | None = None
    notes: tuple[AnyNote, ...] = ()


class StoredSlates(Record):
    """The listed customers' offers, and the tables to publish by their path in the run's directory."""

    table: Ref[Slate]
    summary: SlateSummary
    files: dict[str, Ref]


class StoredCoupons(Record):
    """A `CouponCatalogue`."""

    coupons: Ref[Coupon]
    coverage: Ref[CouponProduct]
    products: Ref[Product]


class CouponPredictions(Record):
    """Every known customer's probability of buying the products of each coupon that they may get."""

    buckets: tuple[Ref[CouponProbability], ...]
    catalogue: StoredCoupons
    terms: CouponTerms
    hit_rates: dict[CandidateKind, HitRates]


class AllocatedCoupons(Record):
    """The listed customers' coupons, and the tables to publish by their path in the run's directory."""

    table: Ref[CustomerCoupons]
    summary: CouponSummary
    files: dict[str, Ref]
