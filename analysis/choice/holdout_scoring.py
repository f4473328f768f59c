"""Splits a sales list into training and test sales, and scores spaces by how they rank the test sales."""

from dataclasses import dataclass, replace

import numpy as np

from tillwise.analysis.choice.error_counts import count_errors, fit_radii, flag_predicted_sales
from tillwise.analysis.choice.sales_list import SalesList
from tillwise.analysis.choice.search import ProductIndex, rank_chosen_options
from tillwise.analysis.choice.space import Space
from tillwise.config.choice_settings import RadiusRule
from tillwise.schemas.choice_tables import HeldOutScores

# A longer list is reduced to a sample of its buyers.
MAX_SALES = 300_000
MAX_BUYERS = 50_000

FIRST_DAY_QUANTILE = 0.001  # ignores stray early dates
TEST_DAY_SHARE = 0.25
LEAD_DAYS = 7  # between training and test sales, because an offer takes about a week to reach a customer
MIN_TEMPORAL_TEST_SALES = 500
MIN_TEMPORAL_TEST_SHARE = 0.02
MIN_TEMPORAL_TRAINING_SHARE = 0.4
RANDOM_TEST_SHARE = 0.1

MAX_SCORED_BUYERS = 4000
MAX_SCORED_TRAINING_SALES = 400_000
MAX_RANKED_SALES = 10_000
MAX_RANKED_PAIRS = 1e8  # ranked sales × products
MAX_ERROR_SAMPLE_SALES = 50_000
HIT_RANK = 10


@dataclass(frozen=True)
class SpaceScore:
    """A space's results on the training and test sales."""

    training_error: float  # errors per sale
    held_out: HeldOutScores
    log_ranks: np.ndarray  # of each ranked test sale


def split_sales(sales: SalesList, rng: np.random.Generator) -> tuple[SalesList, SalesList, bool]:
    """Return the training sales, the test sales, and True if the split is by date, or False if it is random."""
    if sales.days is not None:
        first_day, last_day = np.quantile(sales.days, [FIRST_DAY_QUANTILE, 1])
        cutoff_day = last_day - int(TEST_DAY_SHARE * (last_day - first_day))
        training, test = _split_by_masks(sales, sales.days <= cutoff_day, sales.days > cutoff_day + LEAD_DAYS)
        min_test_count = max(MIN_TEMPORAL_TEST_SALES, MIN_TEMPORAL_TEST_SHARE * len(sales))
        if len(test) >= min_test_count and len(training) >= MIN_TEMPORAL_TRAINING_SHARE * len(sales):
            return training, test, True
    is_test = rng.random(len(sales)) < RANDOM_TEST_SHARE
    training, test = _split_by_masks(replace(sales, days=None), ~is_test, is_test)
    return training, test, False


def _split_by_masks(sales: SalesList, is_training: np.ndarray, is_test: np.ndarray) -> tuple[SalesList, SalesList]:
    """Split the sales, and drop the buyers, and in the product model the products, without a training sale."""
    training = sales.filter_sales(is_training)
    buyers = training.sizes > 0
    products = training.popularity > 0 if sales.categories is None else None
    return training.select_submatrix(buyers, products), sales.filter_sales(is_test).select_submatrix(buyers, products)


def rank_test_sales(space: Space, all_sales: SalesList, test: SalesList) -> np.ndarray:
    """Rank each test sale: 1, plus the products at least as near that the buyer does not have in `all_sales`."""
    if test.categories is not None:
        return rank_chosen_options(space, test, max_rank=test.shape[1])
    radii = space.compute_distances(test.rows, test.columns) * (1 + 1e-9) + 1e-12  # robust to rounding
    nearer_counts = ProductIndex(space.products, space.is_manhattan).count_within(space.buyers[test.rows], radii)
    # Complex numbers sort lexicographically: here by buyer, and then by distance.
    sale_keys = np.sort(all_sales.rows + 1j * space.compute_distances(all_sales.rows, all_sales.columns))
    bought_counts = np.searchsorted(sale_keys, test.rows + 1j * radii, side="right") - all_sales.starts[test.rows]
    return 1 + nearer_counts - bought_counts


class HoldoutScorer:
    """One split of a sales list, which scores every space on the same samples.

    Attributes:
        training: The list to fit spaces to.
        is_temporal: True if the test sales are the latest ones, and False if they are random.
        ranked_sales: The sample of the test sales that is ranked.
    """

    def __init__(self, sales: SalesList, radius_rule: RadiusRule, seed: int) -> None:
        rng = np.random.default_rng(seed)
        self._radius_rule = radius_rule
        sample = sales.select_submatrix(sales.draw_buyer_mask(rng, max_sales=MAX_SALES, max_buyers=MAX_BUYERS))
        self.training, test, self.is_temporal = split_sales(sample, rng)

        has_test_sales = test.sizes > 0
        self._is_scored = has_test_sales.copy()
        self._is_scored[has_test_sales] = self.training.select_submatrix(has_test_sales).draw_buyer_mask(
            rng, max_buyers=MAX_SCORED_BUYERS, max_sales=MAX_SCORED_TRAINING_SALES
        )
        scored_training = self.training.select_submatrix(self._is_scored)
        scored_test = test.select_submatrix(self._is_scored)
        ranked_count = min(MAX_RANKED_SALES, MAX_RANKED_PAIRS / test.shape[1])
        self.ranked_sales = scored_test.filter_sales(rng.permutation(len(scored_test)) < ranked_count)
        self._all_sales = SalesList.from_pairs(
            np.append(scored_training.rows, scored_test.rows),
            np.append(scored_training.columns, scored_test.columns),
            scored_training.shape,
        )
        self._in_error_sample = scored_training.draw_buyer_mask(rng, max_sales=MAX_ERROR_SAMPLE_SALES)
        self._error_training = scored_training.select_submatrix(self._in_error_sample)
        self._error_test = scored_test.select_submatrix(self._in_error_sample)

    def score_space(self, space: Space) -> SpaceScore:
        """Score a space that was fitted to `training`."""
        space = space.select_buyers(self._is_scored)
        ranks = rank_test_sales(space, self._all_sales, self.ranked_sales)
        space = fit_radii(space.select_buyers(self._in_error_sample), self._error_training, self._radius_rule)
        is_missed = ranks > 1 if space.radii is None else ~flag_predicted_sales(space, self._error_test)
        log_ranks = np.log(ranks)
        held_out = HeldOutScores(rank=np.exp(log_ranks.mean()), error=is_missed.mean(), hits=(ranks <= HIT_RANK).mean())
        return SpaceScore(count_errors(space, self._error_training).error, held_out, log_ranks)

    def score_popularity(self) -> HeldOutScores:
        """Score the baseline: all buyers at one point, and the products on a line in order of popularity."""
        popularity_ranks = np.argsort(np.argsort(-self.training.popularity, kind="stable")) + 1.0
        space = Space(np.zeros((self.training.shape[0], 1)), popularity_ranks[:, None], is_manhattan=True)
        return self.score_space(space).held_out
