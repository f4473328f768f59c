"""Chains the tasks that train the rankers of products and coupons, for the choice and targeting flows."""

from collections.abc import Sequence

from prefect import unmapped
from prefect.futures import PrefectFuture

from tillwise.config.choice_settings import Buyer
from tillwise.config.settings import Settings
from tillwise.runtime.errors.offers_errors import CouponsWithoutProductsError
from tillwise.schemas.choice_tables import Item
from tillwise.schemas.periods import Period, to_day
from tillwise.schemas.references import Ref
from tillwise.schemas.stored_buyers import BucketBuyers, count_pairs
from tillwise.schemas.stored_ledger import Ledger
from tillwise.schemas.stored_offers import BucketTrainingData, CouponPredictions, RankerTraining, StoredCoupons
from tillwise.tasks.choice_list import collect_purchases, create_catalogue, deduplicate_basket_ids
from tillwise.tasks.coupon_assignment import rank_coupons, read_coupons, train_coupon_ranker
from tillwise.tasks.product_ranking import resolve_offer_rules, sample_bucket, train_product_ranker


def collect_buyers(ledger: Ledger, buyer: Buyer) -> tuple[BucketBuyers, ...]:
    """Build each bucket's purchase log."""
    last_day = to_day(ledger.summary.last_day) if ledger.summary.last_day else None
    futures = collect_purchases.map(
        ledger.buckets,
        unmapped(buyer),
        unmapped(ledger.customers),
        unmapped(ledger.summary.products),
        unmapped(last_day),
    )
    buckets = tuple(futures.result())
    if buyer == "basket":
        return deduplicate_basket_ids(buckets)
    return buckets


def submit_product_ranker(
    ledger: Ledger, buckets: Sequence[BucketBuyers], catalogue: Ref[Item], seed: int
) -> PrefectFuture[RankerTraining]:
    """Start to train the product ranker. The `ledger` has dates and products."""
    assert ledger.summary.last_day
    assert ledger.products
    last_day = to_day(ledger.summary.last_day)
    training_data = _sample_buckets(buckets, last_day, catalogue)
    return train_product_ranker.submit(training_data, ledger.products, catalogue, last_day, seed)


def predict_coupon_use(ledger: Ledger, settings: Settings, period: Period) -> CouponPredictions:
    """Predict who would use each coupon in a campaign during `period`."""
    assert settings.coupons
    if ledger.products is None or not ledger.summary.has_visits:
        raise CouponsWithoutProductsError
    assert ledger.summary.last_day
    last_day = to_day(ledger.summary.last_day)
    buckets = collect_buyers(ledger, "customer")
    catalogue = create_catalogue(buckets, ledger.products, ledger.categories)
    rules = resolve_offer_rules(catalogue, settings)
    coupons = read_coupons(settings, ledger.products, catalogue, rules, period)
    training_data = _sample_buckets(buckets, last_day, coupons)
    ranker = train_coupon_ranker(training_data, coupons, last_day, period.days, settings.seed)
    probabilities = rank_coupons.map(buckets, unmapped(coupons), unmapped(ranker)).result()
    return CouponPredictions(
        buckets=tuple(probabilities), catalogue=coupons, terms=settings.coupons.terms, hit_rates=ranker.hit_rates
    )


def _sample_buckets(
    buckets: Sequence[BucketBuyers], last_day: int, items: Ref[Item] | StoredCoupons
) -> tuple[BucketTrainingData, ...]:
    futures = sample_bucket.map(buckets, unmapped(count_pairs(buckets)), unmapped(last_day), unmapped(items))
    return tuple(futures.result())
