"""Selects a space's dimension on held-out purchases, because enough dimensions memorise any list."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from tillwise.analysis.choice.descent import run_to_completion
from tillwise.analysis.choice.fitting import fit_space, start_solver
from tillwise.analysis.choice.holdout_scoring import HoldoutScorer, SpaceScore
from tillwise.analysis.choice.sales_list import SalesList
from tillwise.analysis.choice.space import Space
from tillwise.config.choice_settings import SolverSettings
from tillwise.schemas.choice_tables import Design, HeldOutScores, NoBetterThanPopularityNote, NoHoldoutNote, Validation
from tillwise.schemas.notes import Note

MIN_TEST_SALES = 20
FALLBACK_DIMENSIONS = 3  # if there are fewer test sales
MEMORISED_ERROR = 0.001  # errors per sale at which further dimensions have nothing left to explain
MIN_EARLY_STOP_DIMENSIONS = 8
LOG_RANK_TOLERANCE = 0.005  # a dimension must improve the rank by half a percent

# When a space without a popularity axis is tried, and when it is preferred. Gains are in log rank, over popularity.
STRONG_GAIN = np.log(2.5)
MAX_PROBE_DIMENSIONS = 8
REPRODUCED_ERROR = 0.1  # errors per sale
MIN_GAIN_SHARE = 0.8


@dataclass(frozen=True)
class SearchGrid:
    """How the dimension is searched."""

    doublings: tuple[int, ...]
    cycle_share: float  # of the final fit's cycles
    resolution: float  # intervals are bisected down to this share of the dimension


POPULARITY_GRID = SearchGrid((3, 6, 12, 24, 48), cycle_share=0.1, resolution=1 / 3)  # a map needs two further axes
PLAIN_GRID = SearchGrid((1, 2, 4, 8, 16, 32), cycle_share=0.3, resolution=1 / 6)


@dataclass(frozen=True)
class DesignSelection:
    """The selected design, and the evidence for it if the list is long enough to hold sales out."""

    design: Design
    validation: Validation | None
    trials: pd.DataFrame | None  # schemas.choice.DimensionTrial
    notes: tuple[Note, ...] = ()


@dataclass(frozen=True)
class Trial:
    """A design and its score."""

    design: Design
    score: SpaceScore

    def is_as_good_as(self, other: Trial) -> bool:
        """Compare mean log ranks, to within the tolerance or one standard error of the paired differences."""
        differences = self.score.log_ranks - other.score.log_ranks
        standard_error = differences.std() / np.sqrt(len(differences))
        return differences.mean() <= max(LOG_RANK_TOLERANCE, standard_error)

    def compute_gain(self, baseline: HeldOutScores) -> float:
        """Return the improvement in mean log rank over `baseline`."""
        return np.log(baseline.rank / self.score.held_out.rank)


class DimensionSearch:
    """Fits and scores designs that differ only in their dimension, each at most once."""

    def __init__(self, scorer: HoldoutScorer, popularity_axis: bool, settings: SolverSettings, seed: int) -> None:
        self.scorer = scorer
        self.popularity_axis = popularity_axis
        self.settings = settings
        self.seed = seed
        self.grid = POPULARITY_GRID if popularity_axis else PLAIN_GRID
        self._trials: dict[int, Trial] = {}

    @property
    def trials(self) -> list[Trial]:
        """The trials so far, in ascending order of dimension."""
        return [self._trials[dimensions] for dimensions in sorted(self._trials)]

    def run_trial(self, dimensions: int) -> Trial:
        if dimensions not in self._trials:
            design = Design(dimensions=dimensions, popularity_axis=self.popularity_axis)
            self._trials[dimensions] = Trial(design, self.scorer.score_space(self._fit_design(design)))
        return self._trials[dimensions]

    def find_best_trial(self) -> Trial:
        """Double the dimension while the score improves, and then bisect the intervals on both sides of the best."""
        for dimensions in self.grid.doublings:
            is_memorised = self.run_trial(dimensions).score.training_error <= MEMORISED_ERROR
            best_dimensions = self._select_smallest_adequate().design.dimensions
            has_stalled = dimensions >= MIN_EARLY_STOP_DIMENSIONS and best_dimensions < dimensions
            if has_stalled or is_memorised or dimensions >= min(self.scorer.training.shape):
                break
        while True:
            best = self._select_smallest_adequate()
            midpoint = self._find_midpoint(best.design.dimensions)
            if midpoint is None:
                return best
            self.run_trial(midpoint)

    def _find_midpoint(self, dimensions: int) -> int | None:
        """Return the midpoint to an adjacent trial that is farther away than the grid's resolution, if there is one."""
        tried_dimensions = sorted(self._trials)
        index = tried_dimensions.index(dimensions)
        for adjacent in tried_dimensions[max(index - 1, 0) : index + 2]:
            if abs(adjacent - dimensions) > max(1, adjacent * self.grid.resolution):
                return (dimensions + adjacent) // 2
        return None

    def _select_smallest_adequate(self) -> Trial:
        best = min(self.trials, key=lambda trial: trial.score.held_out.rank)
        return next(trial for trial in self.trials if trial.is_as_good_as(best))

    def _fit_design(self, design: Design) -> Space:
        """Make one short run of the fast solver, or all the network's runs, since their hyperparameters differ."""
        training = self.scorer.training
        if self.settings.solver == "network":
            return fit_space(training, design, self.settings, self.seed, record_curve=False).space
        return run_to_completion(
            start_solver(training, design, self.settings, self.seed, cycle_share=self.grid.cycle_share)
        )


def select_design(sales: SalesList, dimensions: int | str, settings: SolverSettings, seed: int) -> DesignSelection:
    """Select the dimension if `dimensions` is "auto", and for prediction whether one axis encodes popularity."""
    scorer = HoldoutScorer(sales, settings.radius_rule, seed)
    fixed_dimensions = dimensions if isinstance(dimensions, int) else None
    popularity_axis = not settings.minimizes_list_errors and sales.categories is None
    if len(scorer.ranked_sales) < MIN_TEST_SALES:
        design = Design(dimensions=fixed_dimensions or FALLBACK_DIMENSIONS, popularity_axis=popularity_axis)
        return DesignSelection(design, validation=None, trials=None, notes=(NoHoldoutNote(),))

    search = DimensionSearch(scorer, popularity_axis, settings, seed)
    best = search.run_trial(fixed_dimensions) if fixed_dimensions else search.find_best_trial()
    baseline = scorer.score_popularity()
    if popularity_axis and best.compute_gain(baseline) >= STRONG_GAIN:
        plain_search = DimensionSearch(scorer, False, settings, seed)
        plain = plain_search.run_trial(fixed_dimensions or min(best.design.dimensions, MAX_PROBE_DIMENSIONS))
        if fixed_dimensions is None and plain.compute_gain(baseline) >= STRONG_GAIN:
            plain = plain_search.find_best_trial()
        if _is_plain_preferred(plain, best, baseline):
            search = plain_search
            best = plain

    validation = Validation(
        split="latest" if scorer.is_temporal else "random",
        purchases=len(scorer.ranked_sales),
        space=best.score.held_out,
        popular=baseline,
    )
    notes = (NoBetterThanPopularityNote(),) if best.score.held_out.rank >= baseline.rank else ()
    return DesignSelection(best.design, validation, _tabulate_trials(search.trials, best), notes)


def _is_plain_preferred(plain: Trial, logistic: Trial, baseline: HeldOutScores) -> bool:
    """Compare the paper's radius model, which has no popularity axis, with the logistic model.

    Strong preferences may really follow the radius model, which a logistic fit needs many more dimensions to imitate.
    So it is preferred if it predicts as well, or if it reproduces the list in fewer dimensions and predicts nearly as
    well.
    """
    if plain.is_as_good_as(logistic):
        return True
    return (
        plain.design.dimensions < logistic.design.dimensions
        and plain.score.training_error <= REPRODUCED_ERROR
        and plain.compute_gain(baseline) >= MIN_GAIN_SHARE * logistic.compute_gain(baseline)
    )


def _tabulate_trials(trials: list[Trial], selected: Trial) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "dimensions": trial.design.dimensions,
            "error": trial.score.training_error,
            "chosen": trial is selected,
            "held_out_rank": trial.score.held_out.rank,
            "held_out_error": trial.score.held_out.error,
            "held_out_hits": trial.score.held_out.hits,
        }
        for trial in trials
    )
