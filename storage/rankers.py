"""Loads and stores fitted rankers, their inputs and their rankings."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from tillwise.schemas.base import Schema
from tillwise.schemas.offer_models import Demand, ProductStatus, RankedProduct, SimilarityRow
from tillwise.schemas.references import Ref
from tillwise.schemas.stored_buyers import StoredBuyers
from tillwise.schemas.stored_offers import StoredCoupons, StoredRanker
from tillwise.storage import store
from tillwise.storage.buyers import read_product_categories
lazy from tillwise.analysis.offers.coupon_catalogue import CouponCatalogue
lazy from tillwise.analysis.offers.product_features import ProductFeatures
lazy from tillwise.analysis.offers.product_similarity import ProductSimilarity
lazy from tillwise.analysis.offers.ranker import Ranker
lazy from tillwise.analysis.offers.recommenders import decode_ranking

CUSTOMERS_PER_ROW_GROUP = 10_000  # with at most 100 rows each, one batch is one Parquet row group


def write_ranker(ranker: Ranker) -> StoredRanker:
    """Store the ranker's arrays as tables. The returned record holds its models."""
    product_features = ranker.product_features
    similarity = product_features.similarity
    columns = {name: _convert_to_arrow(getattr(similarity, name)) for name in SimilarityRow.to_schema().columns}
    return StoredRanker(
        last_day=product_features.as_of_day,
        demand=store.write_table(pa.table(product_features.demand), Demand),
        similarity=store.write_table(pa.table(columns), SimilarityRow),
        prior_strength=similarity.prior_strength,
        models=ranker.models,
        statuses=None if ranker.statuses is None else store.write_table(ranker.statuses, ProductStatus),
    )


def load_ranker(stored: StoredRanker) -> Ranker:
    """Load a ranker that `write_ranker` stored."""
    table = store.read_arrow(stored.similarity)
    arrays = {name: _convert_to_numpy(table[name].combine_chunks()) for name in table.column_names}
    similarity = ProductSimilarity(**arrays, prior_strength=stored.prior_strength)
    product_features = ProductFeatures(stored.last_day, store.read_frame(stored.demand), similarity)
    return Ranker(product_features, stored.models, read_statuses(stored))


def read_statuses(stored: StoredRanker | None) -> pd.DataFrame | None:
    """Read the `ProductStatus` table, if there is a ranker of products."""
    if stored is None or stored.statuses is None:
        return None
    return store.read_frame(stored.statuses)


def load_coupon_catalogue(stored: StoredCoupons) -> CouponCatalogue:
    """Load the coupons, the products that they cover and the products' categories."""
    categories = read_product_categories(stored.products)
    return CouponCatalogue(store.read_frame(stored.coupons), store.read_frame(stored.coverage), categories)


def write_bucket_ranking(ranking: pd.DataFrame) -> Ref[RankedProduct]:
    """Store the columns of a recommender's result that are published."""
    table = ranking[["row", "product"]].astype(np.int32)
    if "due_day" in ranking:
        table = table.join(ranking[["probability", "due_day"]])
    return store.write_table(table, RankedProduct)


def write_joined_ranking(
    buckets: Sequence[StoredBuyers],
    rankings: Sequence[Ref[RankedProduct]],
    product_ids: pd.Series,
    schema: type[Schema],
) -> Ref:
    """Store the buckets' rankings as one table with the user's ids, holding one bucket in memory at a time."""
    with store.open_table_writer(schema) as writer:
        for bucket, ranking_ref in zip(buckets, rankings, strict=True):
            ranking = store.read_frame(ranking_ref)
            customer_ids = store.read_frame(bucket.buyers, ["buyer"]).buyer
            for first_row in range(0, max(len(customer_ids), 1), CUSTOMERS_PER_ROW_GROUP):
                start, end = ranking.row.searchsorted([first_row, first_row + CUSTOMERS_PER_ROW_GROUP])
                writer.append(decode_ranking(ranking[start:end], customer_ids, product_ids))
        return writer.finish()


def _convert_to_arrow(array: np.ndarray) -> pa.Array:
    if array.ndim == 2:
        return pa.FixedSizeListArray.from_arrays(array.ravel(), array.shape[1])
    return pa.array(array)


def _convert_to_numpy(column: pa.Array) -> np.ndarray:
    if pa.types.is_fixed_size_list(column.type):
        return column.flatten().to_numpy().reshape(-1, column.type.list_size)
    return column.to_numpy()
