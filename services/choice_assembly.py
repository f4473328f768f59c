"""Makes the choice flow's decisions from the ledger and the settings, and assembles its results for publishing."""

from collections.abc import Mapping, Sequence

from tillwise.config.choice_settings import Buyer, ChoiceSettings, choose_buyer
from tillwise.runtime.errors.choice_errors import UnmappedProductColumnError
from tillwise.schemas.choice_handoffs import (
    StoredDesign,
    StoredFit,
    StoredLineLayout,
    StoredListing,
    StoredModel,
    StoredProductTables,
)
from tillwise.schemas.choice_tables import BuyerPoint, ChoiceSummary, ErrorCounts
from tillwise.schemas.ledger_records import Product
from tillwise.schemas.references import Ref
from tillwise.schemas.stored_buyers import BucketBuyers
from tillwise.schemas.stored_ledger import Ledger
from tillwise.schemas.stored_offers import RankerTraining, StoredRanker


def require_products(ledger: Ledger) -> Ref[Product]:
    """Return the ledger's product table, or raise `UnsupportedError` if it has none."""
    if ledger.products is None:
        raise UnmappedProductColumnError
    return ledger.products


def resolve_buyer(ledger: Ledger, settings: ChoiceSettings) -> Buyer:
    """Return the kind of buyer. A customer column without any id counts as absent."""
    fields = set(ledger.summary.fields)
    if not ledger.summary.customers:
        fields.discard("customer")
    return choose_buyer(settings.buyer, fields)


def has_separate_customers(ledger: Ledger, buyer: Buyer) -> bool:
    """Return True if the space is fitted to baskets although there are customers, who still get the offers."""
    return buyer == "basket" and ledger.summary.customers > 0


def can_train_ranker(ledger: Ledger) -> bool:
    """Return True if the ledger has both customers and dates."""
    return ledger.summary.customers > 0 and ledger.summary.last_day is not None


def select_ranking_space(
    model: StoredModel, ranker: StoredRanker | None, settings: ChoiceSettings, *, ignore_buyer_ids: bool
) -> StoredModel | None:
    """Return the model if it ranks the new products, or None if the ranker does."""
    if settings.resolve_recommender(has_ranker=ranker is not None) == "ranker":
        return None
    return model.model_copy(update={"ignore_buyer_ids": ignore_buyer_ids})


def summarize_choice(
    *,
    settings: ChoiceSettings,
    buyer: Buyer,
    buckets: Sequence[BucketBuyers],
    listing: StoredListing,
    selection: StoredDesign,
    fit: StoredFit,
    shuffled_counts: ErrorCounts,
    product_tables: StoredProductTables,
    line: StoredLineLayout | None,
    training: RankerTraining,
) -> ChoiceSummary:
    """Build the `choice` section of `summary.json`."""
    fitted_buyer_count = listing.sales_list.shape[0]
    return ChoiceSummary(
        buyer=buyer,
        model=settings.model,
        objective="fit" if settings.minimizes_list_errors else "predict",
        radius=settings.radius_rule if settings.model == "product" else None,
        dimensions=selection.design.dimensions,
        popularity_axis=selection.design.popularity_axis,
        min_products=listing.min_products,
        min_buyers=listing.min_buyers,
        buyers=fitted_buyer_count,
        light_buyers=sum(bucket.shape[0] for bucket in buckets) - fitted_buyer_count,
        products=product_tables.product_count,
        counts=fit.counts,
        shuffled=shuffled_counts,
        held_out=selection.validation,
        clusters=product_tables.cluster_count,
        agreement=product_tables.agreement,
        line=line.summary if line else None,
        recommender=settings.resolve_recommender(has_ranker=training.ranker is not None),
        hit_rates=training.ranker.hit_rates if training.ranker else {},
        notes=listing.notes + selection.notes + training.notes,
    )


def list_choice_files(
    *,
    buyer_points: Ref[BuyerPoint],
    selection: StoredDesign,
    fit: StoredFit,
    product_tables: StoredProductTables,
    line: StoredLineLayout | None,
    rankings: Mapping[str, Ref],
) -> dict[str, Ref]:
    """Return the tables to publish, by their paths in the run directory."""
    tables: dict[str, Ref | None] = {
        "buyers": buyer_points,
        "cycles": fit.cycles,
        "dimensions": selection.trials,
        "line": line.pairs if line else None,
        "products": product_tables.products,
        "clusters": product_tables.clusters,
        "neighbours": product_tables.neighbours,
        "nothing": product_tables.nothing,
        **rankings,
    }
    return {f"choice/{name}.parquet": table for name, table in tables.items() if table is not None}
