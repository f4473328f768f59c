"""Tasks that read the coupons, predict who would use them, and allocate them to a list."""

from prefect import task

from tillwise.analysis.offers.coupon_allocation import (
    decode_coverage,
    summarize_allocation,
)
from tillwise.config.settings import Settings
from tillwise.runtime.errors.offers_errors import ShortCouponHistoryError, ShortHistoryError
from tillwise.schemas.campaign_handoffs import StoredGains
from tillwise.schemas.campaign_tables import CouponDemand, SelectedMember
from tillwise.schemas.choice_tables import Item
from tillwise.schemas.ledger_records import Customer, Product
from tillwise.schemas.offer_models import Coupon, CouponProbability, CouponProduct, OfferRule
from tillwise.schemas.offers import CouponAssignment, CouponUse, CoveredProduct, CustomerCoupons
from tillwise.schemas.periods import Period
from tillwise.schemas.references import Ref
from tillwise.schemas.stored_buyers import StoredBuyers
from tillwise.schemas.stored_offers import (
    AllocatedCoupons,
    BucketTrainingData,
    CouponPredictions,
    StoredCoupons,
    StoredRanker,
)
from tillwise.services.coupon_stock import add_issued_counts
from tillwise.services.member_coupons import assign_member_coupons, compute_coupon_demand
from tillwise.services.target_selection import load_gains
from tillwise.sources.offer_files import parse_coupons, read_coupon_file, read_unsold_products
from tillwise.storage import store
from tillwise.storage.buyers import load_buyers
from tillwise.storage.rankers import load_coupon_catalogue, load_ranker, write_ranker
from tillwise.tasks.options import CACHED_TASK, UNCACHED_TASK, with_task_context
lazy from tillwise.analysis.offers.ranker import fit_ranker


@task(task_run_name="Read the coupons", **UNCACHED_TASK)
@with_task_context
def read_coupons(
    settings: Settings, products: Ref[Product], catalogue: Ref[Item], rules: Ref[OfferRule], period: Period
) -> StoredCoupons:
    """Read the user's file, and what other campaigns issue during `period`. It is uncached, because both change."""
    assert settings.coupons
    table = read_coupon_file(settings.coupons.path, settings.coupons.encoding, settings.coupons.sheet)
    items = store.read_frame(catalogue)
    unsold_products = read_unsold_products(items, settings)
    decimal = settings.transactions.decimal
    coupons, coverage = parse_coupons(table, items, store.read_frame(rules), decimal, unsold_products)
    coupons = add_issued_counts(coupons, settings.campaigns, period)
    return StoredCoupons(
        coupons=store.write_table(coupons, Coupon),
        coverage=store.write_table(coverage, CouponProduct),
        products=products,
    )


@task(task_run_name="Train the coupon ranker", **CACHED_TASK)
@with_task_context
def train_coupon_ranker(
    buckets: tuple[BucketTrainingData, ...], coupons: StoredCoupons, last_day: int, horizon_days: int, seed: int
) -> StoredRanker:
    """Learn the probability of buying each coupon's products within `horizon_days`."""
    catalogue = load_coupon_catalogue(coupons)
    samples = (load_buyers(bucket.sample) for bucket in buckets)
    demand_sums = (store.read_frame(bucket.demand_sums) for bucket in buckets)
    try:
        ranker = fit_ranker(
            samples, demand_sums, catalogue.item_categories, last_day, seed, horizon_days, catalogue.is_coupon
        )
    except ShortHistoryError as error:
        raise ShortCouponHistoryError(error.min_weeks) from None
    return write_ranker(ranker)


@task(task_run_name="Rank the coupons for each customer", **CACHED_TASK)
@with_task_context
def rank_coupons(bucket: StoredBuyers, coupons: StoredCoupons, ranker: StoredRanker) -> Ref[CouponProbability]:
    """Predict which coupons' products one bucket's customers will buy."""
    probabilities = load_coupon_catalogue(coupons).predict_purchases(load_buyers(bucket), load_ranker(ranker))
    return store.write_table(probabilities, CouponProbability)


@task(task_run_name="Estimate the coupons' cost without a budget", **CACHED_TASK)
@with_task_context
def estimate_coupon_demand(
    predictions: CouponPredictions, gains: StoredGains, customers: Ref[Customer]
) -> CouponDemand:
    """Total the coupons of a list without a budget, for the what-if scenarios."""
    return compute_coupon_demand(predictions, gains, store.read_frame(customers, ["customer"]).customer)


@task(task_run_name="Allocate the coupons within their stock", **CACHED_TASK)
@with_task_context
def allocate_coupons(
    predictions: CouponPredictions, members: Ref[SelectedMember], gains: StoredGains, budget: float | None
) -> AllocatedCoupons:
    """Give the list's `members` their coupons, within the remaining `budget` and each contact's gain."""
    allocation = assign_member_coupons(predictions, store.read_frame(members), load_gains(gains), budget)
    product_ids = store.read_frame(predictions.catalogue.products, ["product"])["product"]
    coverage = decode_coverage(
        store.read_frame(predictions.catalogue.coverage), allocation.by_coupon.coupon, product_ids
    )
    files: dict[str, Ref] = {
        "coupons.parquet": store.write_table(allocation.assignments, CouponAssignment),
        "coupon-use.parquet": store.write_table(allocation.by_coupon, CouponUse),
        "coupon-products.parquet": store.write_table(coverage, CoveredProduct),
    }
    return AllocatedCoupons(
        table=store.write_table(allocation.by_customer, CustomerCoupons),
        summary=summarize_allocation(allocation, predictions.hit_rates),
        files=files,
    )
