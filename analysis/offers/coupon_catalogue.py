"""Predicts which coupons each customer would use, by treating coupons as products.

To the ranker a coupon is one more item, which is bought whenever any of its products is. So a reward is a repeat
candidate and a trial is a new one, and their probabilities get the same training and validation as other offers.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from tillwise.analysis.choice.purchases import Buyers, PurchaseLog, concatenate_ranges, log_purchases
from tillwise.analysis.choice.search import rank_within_rows
from tillwise.analysis.offers.age_limits import AGE_LIMIT_COLUMNS
from tillwise.analysis.offers.coupon_allocation import compute_available_stock
from tillwise.analysis.offers.ranker import Ranker
from tillwise.analysis.offers.recommenders import RankerRecommender, recommend_by_rules
from tillwise.schemas.ledger_records import NO_CODE
from tillwise.schemas.offers import CANDIDATE_KIND_BY_AIM

RANKED_COUPON_COUNT = 30  # per customer and aim


@dataclass(frozen=True)
class CouponCatalogue:
    """The shop's coupons as items. The item code of coupon `i` is `product_count + i`."""

    coupons: pd.DataFrame  # Coupon
    coverage: pd.DataFrame  # CouponProduct
    product_categories: np.ndarray

    @property
    def product_count(self) -> int:
        return len(self.product_categories)

    @property
    def item_count(self) -> int:
        return self.product_count + len(self.coupons)

    @property
    def item_categories(self) -> np.ndarray:
        """Each item's category code. A coupon has the most frequent category of its products, or −1 without any."""
        coverage = self.coverage.assign(category=self.product_categories[self.coverage["product"]])
        counts = coverage.groupby(["coupon", "category"]).size().sort_values(ascending=False, kind="stable")
        coupon_categories = counts.reset_index().drop_duplicates("coupon").set_index("coupon").category
        return np.append(self.product_categories, coupon_categories.reindex(self.coupons.index, fill_value=NO_CODE))

    @property
    def is_coupon(self) -> np.ndarray:
        """A mask of the coupons among the items."""
        return np.arange(self.item_count) >= self.product_count

    def add_coupon_purchases(self, buyers: Buyers) -> Buyers:
        """Return the buyers with an extra log entry for each coupon that covers a product that they bought."""
        log = buyers.log
        covered_entries, coverage_rows = self._join_coverage(log.product)
        coupon_codes = self.coverage.coupon.to_numpy()[coverage_rows]
        entries = np.append(np.arange(len(log)), covered_entries)
        lines = pd.DataFrame(
            {
                "product": np.append(log.product, self.product_count + coupon_codes),
                "day": log.day[entries],
                "quantity": log.quantity[entries].astype(float),
                "amount": log.spend[entries].astype(float),
            }
        )
        item_log = log_purchases(log.buyer[entries], lines, (len(buyers), self.item_count))
        return Buyers(buyers.ids, item_log, buyers.ages)

    def predict_purchases(self, buyers: Buyers, ranker: Ranker) -> pd.DataFrame:
        """Return the `CouponProbability` table: rewards for past buyers of their products, and trials for others.

        Args:
            buyers: With a log of products only.
            ranker: Fitted to the items of this catalogue.
        """
        item_buyers = self.add_coupon_purchases(buyers)
        is_in_stock = compute_available_stock(self.coupons) > 0
        rankings = []
        for aim, kind in CANDIDATE_KIND_BY_AIM.items():
            coupon_rules = self.coupons[AGE_LIMIT_COLUMNS].assign(allowed=(self.coupons.aim == aim) & is_in_stock)
            # The padding makes every product's `allowed` false.
            item_rules = pd.DataFrame(
                {name: np.pad(coupon_rules[name], (self.product_count, 0)) for name in coupon_rules}
            )
            recommender = RankerRecommender(ranker, kind)
            rankings.append(recommend_by_rules(recommender, item_buyers, item_rules, RANKED_COUPON_COUNT))
        ranking = pd.concat(rankings).sort_values(["row", "probability", "product"], ascending=[True, False, True])
        rows = ranking.row.to_numpy()
        coupon_codes = ranking["product"].to_numpy(np.int32) - np.int32(self.product_count)
        return pd.DataFrame(
            {
                "customer": buyers.ids.array.take(rows),
                "coupon": coupon_codes,
                "probability": ranking.probability.to_numpy(),
                "main_product": self._find_main_products(buyers.log, rows, coupon_codes),
                "preference_rank": rank_within_rows(rows).astype(np.int16),
            }
        )

    def _join_coverage(self, products: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return an index into `products` and a row of `coverage` for each coupon that covers each product."""
        coverage_starts = np.searchsorted(self.coverage["product"], np.arange(self.product_count + 1))
        coupon_counts = np.diff(coverage_starts)[products]
        product_indices = np.repeat(np.arange(len(products)), coupon_counts)
        return product_indices, concatenate_ranges(coverage_starts[products], coupon_counts)

    def _find_main_products(self, log: PurchaseLog, rows: np.ndarray, coupon_codes: np.ndarray) -> np.ndarray:
        """Return the parent of the product on which customer `rows[i]` is likeliest to use `coupon_codes[i]`.

        It is the covered product that they have bought on most days, or else the one with the most buyers.
        """
        best_sellers = self.coverage.sort_values("buyers", ascending=False, kind="stable").drop_duplicates("coupon")
        default_parents = best_sellers.set_index("coupon").parent[coupon_codes].to_numpy()

        purchase_counts = np.diff(np.flatnonzero(log.is_first), append=len(log))
        pairs, coverage_rows = self._join_coverage(log.pairs.columns)
        keys = log.pairs.rows[pairs].astype(np.int64) << 32 | self.coverage.coupon.to_numpy()[coverage_rows]
        parents = pd.Series(self.coverage.parent.to_numpy()[coverage_rows], keys)
        parents = parents.iloc[np.argsort(-purchase_counts[pairs], kind="stable")]
        main_parents = parents[~parents.index.duplicated()].reindex(rows.astype(np.int64) << 32 | coupon_codes)
        return np.where(main_parents.isna(), default_parents, main_parents).astype(np.int32)
