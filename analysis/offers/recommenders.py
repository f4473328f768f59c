"""Ranks products for customers through one interface, by the ranker or by the choice space."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pandas as pd
import pyarrow as pa

from tillwise.analysis.choice.model import ChoiceModel
from tillwise.analysis.choice.purchases import Buyers
from tillwise.analysis.choice.search import ProductIndex, rank_within_rows
from tillwise.analysis.choice.space import get_coordinates
from tillwise.analysis.kernels import map_in_threads, split_by_size
from tillwise.analysis.offers.age_limits import group_by_age
from tillwise.analysis.offers.candidates import compute_activity_features, select_top_k
from tillwise.analysis.offers.purchase_features import compute_purchase_features
from tillwise.analysis.offers.ranker import CANDIDATE_GENERATORS, Ranker, predict_probabilities
from tillwise.analysis.offers.training_window import CANDIDATES_PER_CUSTOMER, score_candidates
from tillwise.analysis.offers.variant_selection import select_variants
from tillwise.analysis.offers.variants import get_parents, merge_variants
from tillwise.schemas.ledger_records import NO_CODE
from tillwise.schemas.offers import CandidateKind

CUSTOMER_BATCH_SIZE = 1000
CANDIDATES_PER_RECOMMENDATION = 1.5
PARENTS_PER_RECOMMENDATION = 2  # some have no variant that suits the customer
VARIANTS_PER_RECOMMENDATION = 10  # the nearest in the space are often variants of one parent


class Recommender(Protocol):
    """Ranks products for customers. A customer's ranking does not depend on the other customers in the call."""

    def recommend(self, buyers: Buyers, is_allowed: np.ndarray, count: int) -> pd.DataFrame:
        """Rank up to `count` products per buyer, among those of the mask `is_allowed`.

        Returns:
            `row`, the buyer's index, and `product`, a code, sorted by buyer and rank. The ranker adds `probability`
            and, for products bought before, `due_day` and `is_regular`. A shop with variants also has
            `is_size_guessed` and, for those products, `is_substitute`.
        """


type Recommenders = dict[CandidateKind, Recommender]
"""Always has "new". It has "again" only if there is a ranker."""


@dataclass(frozen=True)
class RankerRecommender:
    """Recommends one kind of candidate by the ranker."""

    ranker: Ranker
    kind: CandidateKind

    def recommend(self, buyers: Buyers, is_allowed: np.ndarray, count: int) -> pd.DataFrame:
        product_features = self.ranker.product_features
        model = self.ranker.models[self.kind]
        generator = CANDIDATE_GENERATORS[self.kind](product_features, is_allowed)
        as_of_day = max(product_features.as_of_day, int(buyers.log.day.max(initial=0)))
        candidate_count = max(CANDIDATES_PER_CUSTOMER, int(CANDIDATES_PER_RECOMMENDATION * count))

        def rank_batch(batch: slice) -> dict[str, np.ndarray]:
            features = compute_purchase_features(
                buyers.log.select_buyers(np.arange(batch.start, batch.stop)), as_of_day
            )
            candidates = generator.generate_candidates(features, candidate_count)
            scores = score_candidates(model.perceptron, candidates)
            top_indices = select_top_k(candidates.rows, scores, count)
            rows = candidates.rows[top_indices]
            activity = {name: values[rows] for name, values in compute_activity_features(features).items()}
            columns = {
                "row": rows + batch.start,
                "product": candidates.products[top_indices],
                "probability": predict_probabilities(model, scores[top_indices], activity),
            }
            if candidates.due_days is not None and candidates.is_regular is not None:
                columns["due_day"] = candidates.due_days[top_indices]
                columns["is_regular"] = candidates.is_regular[top_indices]
            return columns

        batches = split_by_size(len(buyers), CUSTOMER_BATCH_SIZE) or [slice(0, 0)]
        results = map_in_threads(rank_batch, batches)
        return pd.DataFrame({name: np.concatenate([result[name] for result in results]) for name in results[0]})


@dataclass(frozen=True)
class SpaceRecommender:
    """Recommends the products nearest to each buyer in the choice space, among those that they have not bought.

    Attributes:
        fallback_order: Product codes, best first, for the buyers to whom the space offers no allowed product.
    """

    model: ChoiceModel
    fallback_order: np.ndarray | None = None

    def recommend(self, buyers: Buyers, is_allowed: np.ndarray, count: int) -> pd.DataFrame:
        ranking = self._rank_nearest(buyers, is_allowed, count)
        if self.fallback_order is None:
            return ranking
        unranked_rows = np.setdiff1d(np.arange(len(buyers)), ranking.row)
        fallback_products = self.fallback_order[is_allowed[self.fallback_order]][:count]
        rows = np.repeat(unranked_rows, len(fallback_products))
        products = np.tile(fallback_products, len(unranked_rows))
        fallbacks = pd.DataFrame({"row": rows, "product": products})[~buyers.log.pairs.contains_pairs(rows, products)]
        return pd.concat([ranking, fallbacks]).sort_values("row", kind="stable", ignore_index=True)

    def _rank_nearest(self, buyers: Buyers, is_allowed: np.ndarray, count: int) -> pd.DataFrame:
        space = self.model.space
        assortment = self.model.assortment
        is_candidate = assortment.is_product & is_allowed[assortment.products]
        if not is_candidate.any() or not len(buyers):
            return pd.DataFrame({"row": np.zeros(0, int), "product": np.zeros(0, int)})
        purchases = assortment.list_purchases(buyers.log.sum_by_pair()).select_submatrix(products=is_candidate)
        index = ProductIndex(space.products[is_candidate], space.is_manhattan)
        rows, columns, _ = index.find_nearest(get_coordinates(self.model.locate_buyers(buyers)), count, purchases)
        return pd.DataFrame({"row": rows, "product": assortment.products[is_candidate][columns].astype(int)})


@dataclass(frozen=True)
class VariantRecommender:
    """Recommends each parent once, as the variant that suits the buyer. Guessed sizes come last.

    Attributes:
        catalogue: An `Item` table with the variant columns.
        is_available: A mask that excludes the variants that are sold out while a sibling sells.
        allow_substitutes: Whether a repeat may be a variant that the buyer never bought, if theirs is not allowed.
    """

    recommender: RankerRecommender | SpaceRecommender
    catalogue: pd.DataFrame
    is_available: np.ndarray
    allow_substitutes: bool

    def recommend(self, buyers: Buyers, is_allowed: np.ndarray, count: int) -> pd.DataFrame:
        is_allowed = is_allowed & self.is_available
        ranking = self._rank_parents(buyers, is_allowed, count)
        selection = select_variants(self.catalogue, buyers.log, ranking, is_allowed)
        ranking = ranking.assign(product=selection.products, is_size_guessed=selection.is_size_guessed)
        is_kept = selection.products != NO_CODE
        if "is_regular" in ranking:
            ranking["is_regular"] = selection.purchase_counts > 1
            ranking["is_substitute"] = selection.purchase_counts == 0
            is_kept &= (selection.purchase_counts > 0) | self.allow_substitutes
        ranking = ranking[is_kept].sort_values(["row", "is_size_guessed"])
        return ranking[rank_within_rows(ranking.row.to_numpy()) <= count].reset_index(drop=True)

    def _rank_parents(self, buyers: Buyers, is_allowed: np.ndarray, count: int) -> pd.DataFrame:
        parents = get_parents(self.catalogue)
        parent_buyers = merge_variants(buyers, parents)
        if isinstance(self.recommender, RankerRecommender):
            is_parent_allowed = np.bincount(parents[is_allowed], minlength=len(parents)) > 0
            return self.recommender.recommend(parent_buyers, is_parent_allowed, PARENTS_PER_RECOMMENDATION * count)
        ranking = self.recommender.recommend(buyers, is_allowed, VARIANTS_PER_RECOMMENDATION * count)
        ranking = ranking.assign(product=parents[ranking["product"]]).drop_duplicates()
        return ranking[~parent_buyers.log.pairs.contains_pairs(ranking.row.to_numpy(), ranking["product"].to_numpy())]


def build_recommenders(
    ranker: Ranker | None, space: ChoiceModel | None, catalogue: pd.DataFrame, *, allow_substitutes: bool = False
) -> Recommenders:
    """Rank new products by `space` if it is given, and everything else by `ranker`. At least one is required.

    Args:
        catalogue: The `Item` table.
        allow_substitutes: As for `VariantRecommender`. Best sellers also substitute for an empty ranking by `space`.
    """
    recommenders: dict[CandidateKind, RankerRecommender | SpaceRecommender] = {}
    if ranker is not None:
        recommenders = {kind: RankerRecommender(ranker, kind) for kind in CANDIDATE_GENERATORS}
    if space is not None:
        fallback_order = np.argsort(-catalogue.buyers.to_numpy(), kind="stable") if allow_substitutes else None
        recommenders["new"] = SpaceRecommender(space, fallback_order)
    if "parent" not in catalogue:
        return {**recommenders}
    is_available = np.ones(len(catalogue), bool)
    if ranker is not None and ranker.statuses is not None:
        is_selling = ranker.statuses.is_selling
        is_available = (is_selling | ~is_selling.groupby(catalogue.parent).transform("any")).to_numpy()
    return {
        kind: VariantRecommender(recommender, catalogue, is_available, allow_substitutes)
        for kind, recommender in recommenders.items()
    }


def recommend_by_rules(recommender: Recommender, buyers: Buyers, rules: pd.DataFrame, count: int) -> pd.DataFrame:
    """Call `recommender` with the products that the `OfferRule` table allows at each buyer's age."""
    if not len(buyers):
        return recommender.recommend(buyers, rules.allowed.to_numpy(), count)
    ages = np.full(len(buyers), np.nan) if buyers.ages is None else buyers.ages
    age_groups = group_by_age(rules, ages)
    if len(age_groups) == 1:
        _, is_allowed = age_groups[0]
        return recommender.recommend(buyers, is_allowed, count)
    rankings = []
    for rows, is_allowed in age_groups:
        ranking = recommender.recommend(buyers.take(rows), is_allowed, count)
        rankings.append(ranking.assign(row=rows[ranking.row]))
    return pd.concat(rankings).sort_values("row", kind="stable", ignore_index=True)


def decode_ranking(ranking: pd.DataFrame, customer_ids: pd.Series, product_ids: pd.Series) -> pd.DataFrame:
    """Convert a recommender's result to a `Recommendation` table or, if it has `due_day`, to a `BuyAgain` table."""
    rows = ranking.row.to_numpy()
    columns = {
        "customer": customer_ids.array.take(rows),
        "rank": rank_within_rows(rows),
        "product": product_ids.array.take(ranking["product"].to_numpy()),
    }
    if "due_day" in ranking:
        columns["chance"] = ranking.probability.to_numpy(float)
        columns["due"] = pd.arrays.ArrowExtensionArray(pa.array(ranking.due_day.to_numpy(np.int32), pa.date32()))
    return pd.DataFrame(columns)
