"""Tasks that train the product ranker, and rank each bucket's products."""

from prefect import task

from tillwise.config.settings import Settings
from tillwise.runtime.errors.offers_errors import ShortHistoryError
from tillwise.schemas.choice_handoffs import StoredModel
from tillwise.schemas.choice_tables import Item, Recommendation
from tillwise.schemas.ledger_records import Product
from tillwise.schemas.offer_models import DemandSum, OfferRule, RankedProduct
from tillwise.schemas.offers import BuyAgain, CandidateKind, ShortHistoryNote
from tillwise.schemas.references import Ref
from tillwise.schemas.stored_buyers import StoredBuyers
from tillwise.schemas.stored_offers import BucketTrainingData, RankerTraining, StoredCoupons, StoredRanker
from tillwise.sources.offer_files import read_offer_rules
from tillwise.storage import store
from tillwise.storage.buyers import load_buyers, read_product_categories, write_buyer_sample
from tillwise.storage.choice_models import load_choice_model
from tillwise.storage.rankers import (
    load_coupon_catalogue,
    load_ranker,
    read_statuses,
    write_bucket_ranking,
    write_joined_ranking,
    write_ranker,
)
from tillwise.tasks.options import CACHED_TASK, UNCACHED_TASK, with_task_context
lazy from tillwise.analysis.offers.merchandise import exclude_add_ons
lazy from tillwise.analysis.offers.ranker import extract_training_data, fit_product_ranker
lazy from tillwise.analysis.offers.recommenders import Recommenders, build_recommenders, recommend_by_rules
lazy from tillwise.analysis.offers.variants import get_parents

RANKING_TABLES = {"new": ("recommendations", Recommendation), "again": ("buy_again", BuyAgain)}


def load_recommenders(
    ranker: StoredRanker | None, space: StoredModel | None, catalogue: Ref[Item], *, allow_substitutes: bool = False
) -> Recommenders:
    """Load the recommenders. `space` is given only if it ranks the new products."""
    return build_recommenders(
        load_ranker(ranker) if ranker else None,
        load_choice_model(space) if space else None,
        store.read_frame(catalogue),
        allow_substitutes=allow_substitutes,
    )


@task(task_run_name="Resolve the offer rules", **UNCACHED_TASK)
@with_task_context
def resolve_offer_rules(catalogue: Ref[Item], settings: Settings) -> Ref[OfferRule]:
    """Apply the settings and the user's table. It is uncached, because that file may have changed."""
    return store.write_table(read_offer_rules(store.read_frame(catalogue), settings), OfferRule)


@task(task_run_name="Sample customers and sum the demand", **CACHED_TASK)
@with_task_context
def sample_bucket(
    bucket: StoredBuyers, shop_pair_count: int, last_day: int, items: Ref[Item] | StoredCoupons
) -> BucketTrainingData:
    """Extract one bucket's training data, for the ranker of a catalogue's products or for that of coupons."""
    buyers = load_buyers(bucket)
    parents = None
    if isinstance(items, StoredCoupons):
        buyers = load_coupon_catalogue(items).add_coupon_purchases(buyers)
    else:
        parents = get_parents(store.read_frame(items))
    sample, demand_sums = extract_training_data(buyers, shop_pair_count, last_day, parents)
    return BucketTrainingData(sample=write_buyer_sample(sample), demand_sums=store.write_table(demand_sums, DemandSum))


@task(task_run_name="Train the product ranker", **CACHED_TASK)
@with_task_context
def train_product_ranker(
    buckets: tuple[BucketTrainingData, ...], products: Ref[Product], catalogue: Ref[Item], last_day: int, seed: int
) -> RankerTraining:
    """Fit the ranker of products. Too short a history is no failure, because the choice space can rank instead."""
    samples = (load_buyers(bucket.sample) for bucket in buckets)
    demand_sums = (store.read_frame(bucket.demand_sums) for bucket in buckets)
    parents = get_parents(store.read_frame(catalogue))
    try:
        ranker = fit_product_ranker(samples, demand_sums, read_product_categories(products), parents, last_day, seed)
    except ShortHistoryError as error:
        return RankerTraining(notes=(ShortHistoryNote(min_weeks=error.min_weeks),))
    return RankerTraining(ranker=write_ranker(ranker))


@task(task_run_name="Rank {count} products for each customer", **CACHED_TASK)
@with_task_context
def rank_products(
    bucket: StoredBuyers,
    ranker: StoredRanker | None,
    space: StoredModel | None,
    catalogue: Ref[Item],
    rules: Ref[OfferRule],
    count: int,
) -> dict[CandidateKind, Ref[RankedProduct]]:
    """Rank one bucket's new products and, if there is a ranker, those bought before."""
    buyers = load_buyers(bucket)
    rule_table = exclude_add_ons(store.read_frame(rules), read_statuses(ranker))
    return {
        kind: write_bucket_ranking(recommend_by_rules(recommender, buyers, rule_table, count))
        for kind, recommender in load_recommenders(ranker, space, catalogue).items()
    }


@task(task_run_name="Write the recommendations", **CACHED_TASK)
@with_task_context
def join_rankings(
    buckets: tuple[StoredBuyers, ...],
    rankings: tuple[dict[CandidateKind, Ref[RankedProduct]], ...],
    products: Ref[Product],
) -> dict[str, Ref]:
    """Join the buckets' rankings into one table per kind, keyed by the table's published name."""
    product_ids = store.read_frame(products, ["product"])["product"]
    tables = {}
    for kind in rankings[0]:
        name, schema = RANKING_TABLES[kind]
        tables[name] = write_joined_ranking(buckets, [ranking[kind] for ranking in rankings], product_ids, schema)
    return tables
