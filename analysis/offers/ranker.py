"""Trains the ranker on the shop's last two windows of weeks, and validates it out of time.

Each window's features use only earlier sales: the demand forecast and the product similarity are refitted as of its
start. A perceptron that is trained on the earlier window is validated on the later one. If it does not beat the fixed
blend there, the blend is used. Otherwise it is trained again on both windows.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from tillwise.analysis.choice.purchases import Buyers, PurchaseLog, sample_buyers
from tillwise.analysis.offers.demand_forecast import DemandForecaster
from tillwise.analysis.offers.demand_sums import merge_demand_sums, sum_demand
from tillwise.analysis.offers.new_candidates import NewCandidateGenerator
from tillwise.analysis.offers.perceptron import fit_perceptron, scale_perceptron
from tillwise.analysis.offers.product_features import ProductFeatures
from tillwise.analysis.offers.product_similarity import fit_product_similarity
from tillwise.analysis.offers.product_status import assess_products
from tillwise.analysis.offers.purchase_features import compute_purchase_features
from tillwise.analysis.offers.repeat_candidates import RepeatCandidateGenerator
from tillwise.analysis.offers.training_window import TrainingWindow
from tillwise.analysis.offers.variants import merge_variants
from tillwise.analysis.regression import compute_sigmoid
from tillwise.config.choice_settings import RANKING_HORIZON_DAYS
from tillwise.runtime.errors.offers_errors import ShortHistoryError
from tillwise.schemas.offer_models import PerceptronWeights, RankingModel
from tillwise.schemas.offers import CandidateKind, HitRates, RankingMethod

CANDIDATE_GENERATORS: dict[CandidateKind, type[NewCandidateGenerator | RepeatCandidateGenerator]] = {
    "new": NewCandidateGenerator,
    "again": RepeatCandidateGenerator,
}
MIN_WINDOWS_IN_HISTORY = 4  # the window is shortened, down to one week, until the sales span this many
SAMPLE_SHARE = 0.2  # of the distinct (customer, product) pairs, within the next two limits
MIN_SAMPLE_PAIRS = 450_000
MAX_SAMPLE_PAIRS = 3_000_000
MAX_ACTIVE_CUSTOMERS = 4000  # per window: customers who bought in it
MAX_INACTIVE_CUSTOMERS = 1000
MIN_POSITIVES = 200  # in the earlier window, to train a perceptron
CORRECTION_FACTORS = (0.5, 1.0)  # validation selects one; the model of both windows uses its midpoint with 1


@dataclass(frozen=True)
class Ranker:
    """The product features as of the last sale, and a model for each kind of candidate."""

    product_features: ProductFeatures
    models: dict[CandidateKind, RankingModel]
    statuses: pd.DataFrame | None = None  # ProductStatus. A ranker of coupons has none

    @property
    def hit_rates(self) -> dict[CandidateKind, HitRates]:
        return {kind: model.hit_rates for kind, model in self.models.items()}


def extract_training_data(
    buyers: Buyers, shop_pair_count: int, last_day: int, parents: np.ndarray | None = None
) -> tuple[Buyers, pd.DataFrame]:
    """Reduce one bucket of customers to the inputs of `fit_ranker`.

    Args:
        shop_pair_count: The number of distinct (customer, product) pairs in all buckets.
        last_day: The day of the last sale, in days since 1970.
        parents: Each product's parent code, by which the demand is summed. The sample keeps the variants apart.

    Returns:
        A sample of the customers, and the `DemandSum` table of all of them.
    """
    sample_pair_count = float(np.clip(SAMPLE_SHARE * shop_pair_count, MIN_SAMPLE_PAIRS, MAX_SAMPLE_PAIRS))
    sample = sample_buyers([buyers], sample_pair_count / max(shop_pair_count, 1))
    if parents is not None:
        buyers = merge_variants(buyers, parents)
    return sample, sum_demand(buyers.log, last_day)


def fit_product_ranker(
    samples: Iterable[Buyers],
    demand_sums: Iterable[pd.DataFrame],
    categories: np.ndarray,
    parents: np.ndarray,
    last_day: int,
    seed: int,
) -> Ranker:
    """Call `fit_ranker` with the variants merged into their `parents`, and add each product's status."""
    sample = sample_buyers(samples, 1)
    parent_sample = merge_variants(sample, parents)
    ranker = fit_ranker([parent_sample], demand_sums, categories, last_day, seed)
    return replace(ranker, statuses=assess_products(sample.log, parent_sample.log, parents, ranker.product_features))


def fit_ranker(
    samples: Iterable[Buyers],
    demand_sums: Iterable[pd.DataFrame],
    categories: np.ndarray,
    last_day: int,
    seed: int,
    horizon_days: int = RANKING_HORIZON_DAYS,
    is_allowed: np.ndarray | None = None,
) -> Ranker:
    """Learn the probability that a customer buys a product within `horizon_days` after `last_day`.

    Args:
        samples: Each bucket's sample from `extract_training_data`.
        demand_sums: Each bucket's sums from `extract_training_data`.
        categories: Each product's category code, or −1.
        last_day: The day of the last sale, in days since 1970.
        is_allowed: A mask of the products to train on. By default, all.

    Raises:
        ShortHistoryError: The sales span less than `MIN_WINDOWS_IN_HISTORY` weeks.
    """
    log = sample_buyers(samples, 1).log
    history_days = last_day + 1 - int(log.day.min(initial=last_day))
    window_weeks = min(max(horizon_days // 7, 1), history_days // (7 * MIN_WINDOWS_IN_HISTORY))
    if not window_weeks:
        raise ShortHistoryError(MIN_WINDOWS_IN_HISTORY)
    if is_allowed is None:
        is_allowed = np.ones(len(categories), bool)
    forecaster = DemandForecaster(merge_demand_sums(demand_sums), categories, window_weeks)
    rng = np.random.default_rng(seed)

    def fit_product_features(past_log: PurchaseLog, weeks_ago: int) -> ProductFeatures:
        as_of_day = last_day - 7 * weeks_ago
        similarity = fit_product_similarity(past_log, compute_purchase_features(past_log, as_of_day), rng)
        return ProductFeatures(as_of_day, forecaster.forecast_demand(weeks_ago), similarity)

    def build_windows(weeks_ago: int) -> dict[CandidateKind, TrainingWindow]:
        as_of_day = last_day - 7 * weeks_ago
        past_log = log.filter_entries(log.day <= as_of_day)
        window_log = log.filter_entries((log.day > as_of_day) & (log.day <= as_of_day + 7 * window_weeks))
        product_features = fit_product_features(past_log, weeks_ago)
        rows, weights = _sample_customers(past_log, window_log)
        features = compute_purchase_features(past_log.select_buyers(rows), as_of_day)
        later_purchases = window_log.select_buyers(rows).pairs
        return {
            kind: TrainingWindow(generator_type(product_features, is_allowed), kind, features, later_purchases, weights)
            for kind, generator_type in CANDIDATE_GENERATORS.items()
        }

    earlier_windows = build_windows(2 * window_weeks)
    later_windows = build_windows(window_weeks)
    models = {
        kind: _fit_ranking_model(earlier_windows[kind], later_windows[kind], horizon_days, window_weeks, rng)
        for kind in CANDIDATE_GENERATORS
    }
    return Ranker(fit_product_features(log, 0), models)


def predict_probabilities(model: RankingModel, scores: np.ndarray, activity: dict[str, np.ndarray]) -> np.ndarray:
    """Convert scores to probabilities of a purchase within the model's horizon.

    Args:
        scores: Shape (candidate_count,).
        activity: `compute_activity_features` of each candidate's customer, each of the same shape.
    """
    terms = {"intercept": np.ones(1), "score": scores, **activity}
    log_odds = np.zeros(len(scores))
    for name, coefficient in model.calibration.items():
        log_odds += coefficient * terms[name]
    return 1 - compute_sigmoid(-log_odds) ** model.windows_per_horizon


def _sample_customers(past_log: PurchaseLog, window_log: PurchaseLog) -> tuple[np.ndarray, np.ndarray]:
    """Sample existing customers, stratified by whether they bought in the window. The logs are in random order.

    Returns:
        Customer indices, and their inverse sampling probabilities.
    """
    is_existing = np.diff(past_log.starts) > 0
    is_active = np.diff(window_log.starts) > 0
    rows = []
    weights = []
    for is_in_stratum, max_count in ((is_active, MAX_ACTIVE_CUSTOMERS), (~is_active, MAX_INACTIVE_CUSTOMERS)):
        stratum = np.flatnonzero(is_existing & is_in_stratum)
        sample = stratum[:max_count]
        rows.append(sample)
        weights.append(np.full(len(sample), len(stratum) / max(len(sample), 1)))
    return np.concatenate(rows), np.concatenate(weights)


def _fit_ranking_model(
    earlier: TrainingWindow, later: TrainingWindow, horizon_days: int, window_weeks: int, rng: np.random.Generator
) -> RankingModel:
    blend_hit_rate = later.compute_hit_rate(None)
    learnt_hit_rate = None
    perceptron = None
    if earlier.labels.sum() >= MIN_POSITIVES:
        trial_perceptron = _fit_on_windows([earlier], rng)
        learnt_hit_rate, best_factor = max(
            (later.compute_hit_rate(scale_perceptron(trial_perceptron, factor)), factor)
            for factor in CORRECTION_FACTORS
        )
        if learnt_hit_rate > blend_hit_rate:
            perceptron = scale_perceptron(_fit_on_windows([earlier, later], rng), (1 + best_factor) / 2)
    hit_rates = HitRates(
        weeks=window_weeks,
        customers=later.buyer_count,
        learnt=learnt_hit_rate,
        blend=blend_hit_rate,
        simple_rule=later.compute_baseline_hit_rate(),
        used=RankingMethod.BLEND if perceptron is None else RankingMethod.LEARNT,
    )
    return RankingModel(
        perceptron=perceptron,
        calibration=later.fit_calibration(perceptron),
        windows_per_horizon=horizon_days / (7 * window_weeks),
        hit_rates=hit_rates,
    )


def _fit_on_windows(windows: list[TrainingWindow], rng: np.random.Generator) -> PerceptronWeights:
    samples = [window.sample_training_rows(rng) for window in windows]
    features = {name: np.concatenate([sample.features[name] for sample in samples]) for name in samples[0].features}
    offsets = np.concatenate([sample.offsets for sample in samples])
    labels = np.concatenate([sample.labels for sample in samples])
    return fit_perceptron(features, offsets, labels, rng)
