"""Forecasts each product's share of the coming weeks' purchases, from the whole shop's half-weekly sums.

A promotion or a holiday moves a product for every customer at once, so a few weeks of customers say little about how
trends continue. This model learns that separately from the ranker, on many earlier forecast origins.

Steps count back from the last sale, so the history at an `origin` is the steps from `origin` up. A small constant
that is added to a count is additive smoothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from tillwise.analysis.kernels import split_by_size
from tillwise.analysis.offers.demand_sums import (
    FIXED_POINT_SCALE,
    STEP_COUNT,
    STEPS_PER_WEEK,
    STEPS_PER_YEAR,
    SUM_COLUMNS,
)
from tillwise.analysis.regression import fit_regression

HALF_LIFE_DAYS = (3, 10, 30, 120)  # a feature's numeric suffix is one of these
HALF_LIFE_STEPS = np.array(HALF_LIFE_DAYS) * STEPS_PER_WEEK / 7
TARGET_COLUMNS = ("purchases", "first_purchases")
MEDIAN_WEEKS = 12
MAX_ORIGINS = 13
WEEKS_BETWEEN_ORIGINS = 2
MIN_HISTORY_WEEKS = 3
TRAINING_PRODUCT_COUNT = 300  # the best sellers, since most offers are among them
PRIOR_COEFFICIENTS = {
    "share_3": 0.1,
    "share_10": 0.1,
    "share_30": 0.05,
    "trial_share_10": 0.2,
    "trial_share_120": 0.4,
    "median_share": 0.1,
    "decline_3": 0.1,
    "decline_10": 0.15,
    "price_change_3": -0.08,
    "price_change_30": 0.2,
    "age": -0.15,
    "category_trend": 0.2,
    "season": 0.5,
}
PRIOR_STRENGTH = 0.1  # in forecast origins
DISCONTINUED_WEEKS = 13
DISCONTINUED_MISSED_SALES = 4
INTERVAL_PRIOR_COUNT = 3  # a product's mean interval counts the shop's as this many repeat purchases
SEASON_PRIOR_COUNT = 20  # purchases
MAX_LOG_SEASON = 2
MAX_LOG_PRICE_CHANGE = 0.3
PRICE_CHANGE_SCALE = 5
PRODUCT_BATCH_SIZE = 20_000


@dataclass(frozen=True)
class TrainingSet:
    """The best sellers' features at one origin, and their later counts for each of `TARGET_COLUMNS`."""

    features: pd.DataFrame
    targets: dict[str, np.ndarray]


class DemandForecaster:
    """Forecasts demand from the last sale, or from an earlier origin without reading anything after it.

    Args:
        sums: The `DemandSum` table of all customers.
        categories: Each product's category code, or −1.
        horizon_weeks: The length of the forecast.
    """

    def __init__(self, sums: pd.DataFrame, categories: np.ndarray, horizon_weeks: int) -> None:
        product_count = len(categories)
        self.category_rows = categories + 1
        self.horizon_steps = horizon_weeks * STEPS_PER_WEEK
        self.step_count = int(sums.step.max()) + 1
        row_starts = np.searchsorted(sums["product"], np.arange(product_count + 1))
        self.matrices = {
            name: csr_array((sums[name].to_numpy(np.float32), sums.step, row_starts), (product_count, self.step_count))
            for name in SUM_COLUMNS
        }
        self.shop_totals = {name: self.matrices[name].sum(axis=0) for name in TARGET_COLUMNS}
        membership = csr_array((np.ones(product_count, np.float32), (self.category_rows, np.arange(product_count))))
        self.category_purchases = (membership @ self.matrices["purchases"]).toarray()
        self._training_sets: dict[int, TrainingSet] = {}

    def forecast_demand(self, weeks_ago: int) -> pd.DataFrame:
        """Return the `Demand` table as of `weeks_ago` weeks before the last sale."""
        origin = weeks_ago * STEPS_PER_WEEK
        products = np.arange(len(self.category_rows))
        batches = split_by_size(len(products), PRODUCT_BATCH_SIZE)
        features = pd.concat([self._compute_features(products[batch], origin) for batch in batches])

        is_history = (np.arange(self.step_count) >= origin).astype(np.float32)
        totals = {name: matrix @ is_history for name, matrix in self.matrices.items()}
        buyer_counts = totals["first_purchases"]
        repeat_counts = totals["purchases"] - buyer_counts
        if repeat_counts.any():
            shop_log_interval = totals["log_interval"].sum() / repeat_counts.sum()
        else:
            shop_log_interval = FIXED_POINT_SCALE * np.log(7 * is_history.sum() / STEPS_PER_WEEK)
        log_interval_sums = totals["log_interval"] + INTERVAL_PRIOR_COUNT * shop_log_interval

        columns = {
            "buyer_count": buyer_counts,
            "log_trial_share": features.to_numpy()
            @ self._fit_coefficients("first_purchases", origin, features.columns),
            "log_usual_trial_share": features.trial_share_120,
            "log_sales_share": features.to_numpy() @ self._fit_coefficients("purchases", origin, features.columns),
            "log_usual_sales_share": features.share_120,
            "log_recent_sales_share": features.share_10,
            "log_repeat_rate": np.log((repeat_counts + 1) / (buyer_counts + 5)),
            "log_price": totals["log_price"] / FIXED_POINT_SCALE / np.maximum(totals["purchases"], 1),
            "log_interval": log_interval_sums / FIXED_POINT_SCALE / (repeat_counts + INTERVAL_PRIOR_COUNT),
        }
        return pd.DataFrame(
            {
                "category": (self.category_rows - 1).astype(np.int32),
                "is_selling": self._detect_selling_products(origin),
                **{name: np.asarray(values, np.float32) for name, values in columns.items()},
            }
        )

    def _detect_selling_products(self, origin: int) -> np.ndarray:
        """Return a mask of the products that are still sold.

        A product is discontinued after `DISCONTINUED_WEEKS` without a sale, or after a week or more in which its
        earlier share of the shop's purchases predicts `DISCONTINUED_MISSED_SALES`.
        """
        purchases = self.matrices["purchases"][:, origin:]
        cumulative_totals = np.cumsum(np.append(0, self.shop_totals["purchases"][origin:]))
        sold_products = np.flatnonzero(np.diff(purchases.indptr))
        idle_steps = purchases.indices[purchases.indptr[sold_products]]
        oldest_steps = purchases.indices[purchases.indptr[sold_products + 1] - 1]
        total_while_sold = cumulative_totals[oldest_steps + 1] - cumulative_totals[idle_steps]
        missed_sales = purchases.sum(axis=1)[sold_products] / total_while_sold * cumulative_totals[idle_steps]
        is_slow_seller = (idle_steps < DISCONTINUED_WEEKS * STEPS_PER_WEEK) & (missed_sales < DISCONTINUED_MISSED_SALES)
        is_selling = np.zeros(purchases.shape[0], bool)
        is_selling[sold_products] = (idle_steps < STEPS_PER_WEEK) | is_slow_seller
        return is_selling

    def _fit_coefficients(self, target_column: str, origin: int, feature_names: Sequence[str]) -> np.ndarray:
        """Fit a Poisson regression of the best sellers' later shares, shrunk towards `PRIOR_COEFFICIENTS`."""
        prior = np.array([PRIOR_COEFFICIENTS.get(name, 0.0) for name in feature_names])
        oldest_origin = min(self.step_count - MIN_HISTORY_WEEKS * STEPS_PER_WEEK, STEP_COUNT - 1)
        origins = range(origin + self.horizon_steps, oldest_origin + 1, WEEKS_BETWEEN_ORIGINS * STEPS_PER_WEEK)
        shares = []
        centred_features = []
        for training_origin in origins[:MAX_ORIGINS]:
            training_set = self._get_training_set(training_origin)
            counts = training_set.targets[target_column]
            if counts.any():
                features = training_set.features.to_numpy()
                shares.append(counts / counts.sum())
                centred_features.append(features - counts @ features / counts.sum())
        if not shares:
            return prior
        design = np.vstack(centred_features)
        fitted = fit_regression(
            "poisson", design.T, np.concatenate(shares), penalty=PRIOR_STRENGTH, offset=design @ prior
        )
        return prior + fitted[1:]  # without the intercept

    def _get_training_set(self, origin: int) -> TrainingSet:
        if origin not in self._training_sets:
            self._training_sets[origin] = self._build_training_set(origin)
        return self._training_sets[origin]

    def _build_training_set(self, origin: int) -> TrainingSet:
        steps_ago = np.arange(self.step_count) - origin
        decay = (steps_ago >= 0) * np.exp2(-np.abs(steps_ago) / HALF_LIFE_STEPS[-1])
        decayed_counts = self.matrices["purchases"] @ decay.astype(np.float32)
        product_count = min(TRAINING_PRODUCT_COUNT, (decayed_counts > 0).sum())
        best_sellers = np.argsort(-decayed_counts, kind="stable")[:product_count]
        horizon = slice(origin - self.horizon_steps, origin)
        targets = {name: self.matrices[name][best_sellers][:, horizon].sum(axis=1) for name in TARGET_COLUMNS}
        return TrainingSet(self._compute_features(best_sellers, origin), targets)

    def _compute_features(self, products: np.ndarray, origin: int) -> pd.DataFrame:
        """Return one row per product: log shares of the shop's purchases, price changes, age and seasonality."""
        purchases = self.matrices["purchases"][products].toarray()[:, origin:]
        trials = self.matrices["first_purchases"][products].toarray()[:, origin:]
        log_price_sums = self.matrices["log_price"][products].toarray()[:, origin:]
        shop_purchases = self.shop_totals["purchases"][origin:]
        shop_trials = self.shop_totals["first_purchases"][origin:]
        category_purchases = self.category_purchases[:, origin:]
        category_rows = self.category_rows[products]
        history_steps = len(shop_purchases)

        decay = np.exp2(-np.arange(history_steps)[:, None] / HALF_LIFE_STEPS).astype(np.float32)
        decayed_purchases = purchases @ decay
        decayed_total = shop_purchases @ decay + 1
        shares = _split_by_half_life(np.log((decayed_purchases + 0.5) / decayed_total))
        trial_shares = _split_by_half_life(np.log((trials @ decay + 0.5) / (shop_trials @ decay + 1)))
        category_shares = _split_by_half_life(np.log((category_purchases @ decay + 5) / decayed_total)[category_rows])
        median_share = _compute_median_log_share(purchases, shop_purchases)

        mean_log_price = log_price_sums.sum(axis=1, keepdims=True) / np.maximum(purchases.sum(axis=1, keepdims=True), 1)
        price_deviations = log_price_sums @ decay - decayed_purchases * mean_log_price
        mean_deviations = price_deviations / FIXED_POINT_SCALE / (decayed_purchases + 1)
        clipped_deviations = mean_deviations.clip(-MAX_LOG_PRICE_CHANGE, MAX_LOG_PRICE_CHANGE)
        price_changes = _split_by_half_life(PRICE_CHANGE_SCALE * clipped_deviations)
        steps_on_sale = history_steps - np.argmax(purchases[:, ::-1] > 0, axis=1)
        return pd.DataFrame(
            {
                **{f"share_{days}": values for days, values in shares.items()},
                "trial_share_10": trial_shares[10],
                "trial_share_120": trial_shares[120],
                "median_share": median_share,
                "decline_3": np.minimum(shares[3] - shares[30], 0),
                "decline_10": np.minimum(shares[10] - median_share, 0),
                "price_change_3": price_changes[3],
                "price_change_30": price_changes[30],
                "age": np.log((steps_on_sale + 1) / (history_steps + 1)),
                "category_trend": category_shares[10] - category_shares[120],
                "season": self._compute_seasonality(purchases, category_purchases[category_rows], shop_purchases),
            }
        )

    def _compute_seasonality(
        self, purchases: np.ndarray, category_purchases: np.ndarray, shop_purchases: np.ndarray
    ) -> np.ndarray:
        """Return the log change in each product's share over the horizon a year ago, shrunk towards its category's."""
        history_steps = len(shop_purchases)
        if history_steps < STEPS_PER_YEAR:
            return np.zeros(len(purchases), np.float32)
        season = slice(max(STEPS_PER_YEAR - self.horizon_steps, 0), STEPS_PER_YEAR)
        reference = slice(STEPS_PER_YEAR, STEPS_PER_YEAR + self.horizon_steps)
        if history_steps < reference.stop:
            reference = slice(0, self.horizon_steps)
        shop_ratio = (shop_purchases[season].sum() + 1) / (shop_purchases[reference].sum() + 1)
        category_actual = category_purchases[:, season].sum(axis=1)
        category_expected = shop_ratio * category_purchases[:, reference].sum(axis=1)
        category_ratio = (category_actual + SEASON_PRIOR_COUNT) / (category_expected + SEASON_PRIOR_COUNT)
        actual = purchases[:, season].sum(axis=1)
        expected = shop_ratio * purchases[:, reference].sum(axis=1)
        product_ratio = (actual + SEASON_PRIOR_COUNT * category_ratio) / (expected + SEASON_PRIOR_COUNT)
        return np.log(np.where(actual > 0, product_ratio, category_ratio)).clip(-MAX_LOG_SEASON, MAX_LOG_SEASON)


def _split_by_half_life(values: np.ndarray) -> dict[int, np.ndarray]:
    """Key the columns of a (product_count, len(HALF_LIFE_DAYS)) array by half-life in days."""
    return dict(zip(HALF_LIFE_DAYS, values.T, strict=True))


def _compute_median_log_share(purchases: np.ndarray, shop_purchases: np.ndarray) -> np.ndarray:
    """Return each product's median log share of the shop's weekly purchases over the last `MEDIAN_WEEKS`."""
    recent_steps = slice(0, MEDIAN_WEEKS * STEPS_PER_WEEK)
    week_starts = np.arange(0, len(shop_purchases[recent_steps]), STEPS_PER_WEEK)
    weekly_purchases = np.add.reduceat(purchases[:, recent_steps], week_starts, axis=1)
    weekly_totals = np.add.reduceat(shop_purchases[recent_steps], week_starts)
    return np.median(np.log((weekly_purchases + 0.3) / (weekly_totals + 1)), axis=1)
