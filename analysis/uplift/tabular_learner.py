"""Estimates each action's effect on any outcome, from any matrix of numeric features."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from tillwise.analysis.regression import fit_regression
from tillwise.analysis.uplift.binning import Features, assign_cells, build_binning, build_shapes
from tillwise.analysis.uplift.effect_prediction import EffectInputs
from tillwise.analysis.uplift.effect_terms import TermFamily, TermPrior, build_terms
from tillwise.analysis.uplift.r_learner import compute_contrasts, compute_statistics, fit_effect
from tillwise.analysis.uplift.trial import Trial, clip_outliers
from tillwise.schemas.uplift_records import Binning, EffectPosterior

RIDGE_PENALTIES = np.geomspace(1e-5, 1e2, 15)  # per row
KNOT_QUANTILES = np.array([0.002, 0.25, 0.5, 0.75, 0.998])  # a feature is clipped at the outer two
MAX_BASELINE_TERM_COUNT = 600  # with more features, each gets only a linear term
MIN_RELATIVE_MULTIPLIER = 0.1  # the floor of the expected outcome as a multiplier, as a share of its mean

NOISE_KNOT_QUANTILES = (0, 0.2, 0.5, 0.8, 0.95, 0.99, 1)
NOISE_PENALTY = 5
NOISE_TOLERANCE = 0.01
VARIANCE_FLOOR = 0.1  # as a share of the mean variance
EPSILON = 1e-9

MAX_SINGLE_COUNT = 16  # features that pass the screening
MAX_PAIRED_FEATURE_COUNT = 12  # features whose pairs are screened
MAX_PAIR_COUNT = 5  # pairs that pass the screening

# The prior over terms; see `TermPrior`. With arbitrary features, a constant effect is by far the most likely term.
CONSTANT_WEIGHT = 3.5
SINGLE_FEATURE_WEIGHT = 0.55
FEATURE_PAIR_WEIGHT = 0.15
MAGNITUDE_PRIOR = {0.05: 0.48, 0.2: 0.44, 0.6: 0.08}
TERM_FAMILIES = (  # an absolute effect, and one relative to the expected outcome
    TermFamily(loadings=(1,), multiplier=0, weight=0.75),
    TermFamily(loadings=(1,), multiplier=1, weight=0.25),
)


@dataclass(frozen=True)
class RidgeBaseline:
    """A ridge regression of the outcome on linear splines of the features, over all groups together.

    Attributes:
        knots: Shape (knot_count, feature_count).
        term_means: Shape (term_count,).
        coefficients: Shape (term_count,).
        outcome_mean: The intercept.
        is_non_negative: Whether the outcome is never negative, so that an effect may be a share of it.
    """

    knots: np.ndarray
    term_means: np.ndarray
    coefficients: np.ndarray
    outcome_mean: float
    is_non_negative: bool

    def predict(self, values: np.ndarray) -> np.ndarray:
        """Return the expected outcome of each row of `values`, shape (row_count, feature_count)."""
        return self.outcome_mean + (_build_splines(values, self.knots) - self.term_means) @ self.coefficients

    def build_multipliers(self, expected_outcome: np.ndarray) -> np.ndarray:
        """Stack 1 and, if it is non-negative, the expected outcome, shape (multiplier_count, row_count)."""
        multipliers = [np.ones(len(expected_outcome))]
        if self.is_non_negative:
            multipliers.append(expected_outcome.clip(min=MIN_RELATIVE_MULTIPLIER * self.outcome_mean))
        return np.array(multipliers)


@dataclass(frozen=True)
class TabularModel:
    """The baseline, and each action's posterior and prior mean effect."""

    baseline: RidgeBaseline
    posteriors: list[EffectPosterior]
    assumed_effects: np.ndarray

    def build_inputs(self, values: np.ndarray) -> list[EffectInputs]:
        """Return each action's inputs for `values`, shape (row_count, feature_count)."""
        features = _split_columns(values)
        multipliers = self.baseline.build_multipliers(self.baseline.predict(values))
        return [EffectInputs(features, multipliers, np.full(len(values), effect)) for effect in self.assumed_effects]


def fit_tabular_model(
    values: np.ndarray,
    outcome: np.ndarray,
    group: np.ndarray,
    probabilities: np.ndarray,
    assumed_effects: np.ndarray,
    seed: int,
) -> TabularModel:
    """Fit each action's effect against the control group.

    Args:
        values: The features, with NaN for missing values, shape (row_count, feature_count).
        outcome: In any unit, shape (row_count,).
        group: 0 for a control, and otherwise 1 + the action's index, shape (row_count,).
        probabilities: Each row's probability of each group, shape (row_count, 1 + action_count).
        assumed_effects: Each action's prior mean effect, in the outcome's unit, shape (action_count,).
        seed: Seeds the Gibbs sampler.
    """
    median = np.median(outcome)
    baseline, residuals = _fit_ridge_baseline(values, median + clip_outliers(outcome - median))
    expected_outcome = baseline.predict(values)
    multipliers = baseline.build_multipliers(expected_outcome)
    noise_std = _estimate_noise_std(expected_outcome, residuals)
    features = _split_columns(values)
    binnings = [build_binning(features, [name]) for name in features]
    singles = [binning for binning in binnings if build_shapes(binning, features)[0].size]

    posteriors = []
    for group_code, assumed_effect in enumerate(assumed_effects, 1):
        rows = np.flatnonzero((group == 0) | (group == group_code))
        # The baseline includes the other actions' effects, which would add noise here.
        centered_residuals = residuals[rows] - np.average(residuals[rows], weights=noise_std[rows] ** -2)
        trial = Trial(
            features={name: column[rows] for name, column in features.items()},
            multipliers=multipliers[:, rows],
            assumed_effect=np.full(len(rows), assumed_effect),
            is_treated=group[rows] == group_code,
            propensity=probabilities[rows, group_code] / (probabilities[rows, group_code] + probabilities[rows, 0]),
            residuals=centered_residuals[None],
            noise_std=noise_std[rows],
            weight=np.ones(len(rows)),
        )
        terms = build_terms(_build_prior(trial, singles, features, multipliers / noise_std))
        posteriors.append(fit_effect(compute_statistics(trial, terms.binnings), terms, seed).sum_components())
    return TabularModel(baseline, posteriors, assumed_effects)


def _split_columns(values: np.ndarray) -> Features:
    """Return the columns of `values`, named by their indices."""
    return {str(index): column for index, column in enumerate(np.ascontiguousarray(values.T))}


def _build_prior(
    trial: Trial, singles: list[Binning], population: Features, relative_multipliers: np.ndarray
) -> TermPrior:
    """Screen out the terms with a negligible posterior. The others keep the weights that they had among all terms."""
    ranked_singles = _rank_by_contrast(trial, singles, population)
    paired_names = [binning.features[0] for binning in ranked_singles[:MAX_PAIRED_FEATURE_COUNT]]
    pairs = [build_binning(population, names) for names in combinations(paired_names, 2)]
    selected_singles = ranked_singles[:MAX_SINGLE_COUNT]
    selected_pairs = _rank_by_contrast(trial, pairs, population)[:MAX_PAIR_COUNT]
    single_weights = [SINGLE_FEATURE_WEIGHT / len(singles) for _ in selected_singles]
    pair_weights = [FEATURE_PAIR_WEIGHT / len(pairs) for _ in selected_pairs]
    return TermPrior(
        binnings=[build_binning(population, []), *selected_singles, *selected_pairs],
        binning_weights=[CONSTANT_WEIGHT, *single_weights, *pair_weights],
        families=TERM_FAMILIES[: len(trial.multipliers)],
        magnitude_prior=MAGNITUDE_PRIOR,
        assumption_splits={(1,): 1.0},
        population=population,
        relative_multipliers=relative_multipliers,
    )


def _rank_by_contrast(trial: Trial, binnings: list[Binning], population: Features) -> list[Binning]:
    """Sort `binnings` in descending order of their best shape's z²."""
    candidates = [(assign_cells(binning, trial.features), build_shapes(binning, population)[0]) for binning in binnings]
    best_contrasts = np.array([contrasts.max(initial=0) for contrasts in compute_contrasts(trial, candidates)])
    # In a small trial, two shapes can select the same rows. Single precision keeps rounding from breaking that tie.
    return [binnings[index] for index in np.argsort(-best_contrasts.astype(np.float32), kind="stable")]


def _fit_ridge_baseline(values: np.ndarray, outcome: np.ndarray) -> tuple[RidgeBaseline, np.ndarray]:
    """Return the baseline at the penalty with the least leave-one-out error, and its leave-one-out residuals."""
    quantiles = KNOT_QUANTILES
    if len(quantiles) * values.shape[1] > MAX_BASELINE_TERM_COUNT:
        quantiles = quantiles[[0, -1]]
    is_empty_column = np.isnan(values).all(axis=0)
    knots = np.nanquantile(np.where(is_empty_column, 0, values), quantiles, axis=0)
    terms = _build_splines(values, knots)
    term_means = terms.mean(axis=0)
    terms -= term_means
    outcome_mean = float(outcome.mean())
    centered_outcome = outcome - outcome_mean

    # One eigendecomposition serves all penalties. The last axis of the arrays below is the penalty.
    eigenvalues, eigenvectors = np.linalg.eigh(terms.T @ terms)
    rotated_terms = terms @ eigenvectors
    shrinkage = 1 / (eigenvalues[:, None].clip(min=0) + RIDGE_PENALTIES * len(outcome))
    coefficients = shrinkage * (rotated_terms.T @ centered_outcome)[:, None]
    errors = centered_outcome[:, None] - rotated_terms @ coefficients
    residuals = errors / (1 - 1 / len(outcome) - rotated_terms**2 @ shrinkage)
    best = np.square(residuals).sum(axis=0).argmin()
    is_non_negative = bool(outcome.min() >= 0 and outcome_mean > 0)
    baseline = RidgeBaseline(knots, term_means, eigenvectors @ coefficients[:, best], outcome_mean, is_non_negative)
    return baseline, residuals[:, best]


def _build_splines(values: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Return a ramp from 0 to 1 between each two knots, and missing-value indicators, shape (row_count, term_count)."""
    widths = np.diff(knots, axis=0)
    ramps = ((values[:, None] - knots[:-1]) / np.where(widths > 0, widths, np.inf)).clip(0, 1)
    return np.column_stack([np.nan_to_num(ramps, nan=0.5).reshape(len(values), widths.size), np.isnan(values)])


def _estimate_noise_std(expected_outcome: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """Return each row's standard deviation, as a smooth function of its expected outcome."""
    mean_variance = np.mean(residuals**2) or 1.0
    knots = np.quantile(expected_outcome, NOISE_KNOT_QUANTILES)[:, None]
    terms = _build_splines(expected_outcome[:, None], knots).T
    relative_squares = residuals**2 / mean_variance + EPSILON
    coefficients = fit_regression("poisson", terms, relative_squares, penalty=NOISE_PENALTY, tolerance=NOISE_TOLERANCE)
    return np.sqrt(mean_variance * (np.exp(coefficients[0] + coefficients[1:] @ terms) + VARIANCE_FLOOR))
