"""Estimates one action's heterogeneous treatment effect from a randomised trial.

The residual of a pre-trial forecast is regressed on (treated − propensity) × effect. This is Nie and Wager's
R-learner: a poor forecast adds noise, but no bias, and no weight grows as a propensity nears 0 or 1. The effect is

    a × assumed effect + Σ b × multiplier × shape(features),

with only a few terms in the sum. `effect_terms` lists the candidates. The result is the Bayesian model average over
the choice of terms, so it stays near the assumed effect unless the data contradict it.

Every term is a linear combination of "cell coefficients": one per multiplier and cell, followed by a.
"""

from collections.abc import Sequence
from itertools import combinations_with_replacement, pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from tillwise.analysis.uplift.binning import assign_cells, count_cells
from tillwise.analysis.uplift.effect_terms import Terms
from tillwise.analysis.uplift.gibbs_sampler import SWEEP_COUNT, CandidateTerms, sample_posterior
from tillwise.analysis.uplift.trial import TINY, Trial
from tillwise.schemas.uplift_records import Binning, EffectPosterior

BLOCK_ROW_COUNT = 32_768  # fits in the CPU cache
CONTRAST_VARIANCE_FLOOR = 1e-6  # as a share of the total information


class TrialStatistics(NamedTuple):
    """The sufficient statistics of each component's regression on the cell coefficients' regressors x.

    Attributes:
        grams: Σ x x′, shape (component_count, coefficient_count, coefficient_count).
        scores: Σ x × residual, shape (component_count, coefficient_count).
        variances: The residuals' variances, shape (component_count,).
    """

    grams: np.ndarray
    scores: np.ndarray
    variances: np.ndarray


class EffectFit(NamedTuple):
    """The posterior of the cell coefficients, by component of the outcome.

    Attributes:
        binnings: The binnings that define the cells.
        mean: Shape (component_count, coefficient_count).
        draws: Shape (draw_count, component_count, coefficient_count).
    """

    binnings: tuple[Binning, ...]
    mean: np.ndarray
    draws: np.ndarray

    def sum_components(self) -> EffectPosterior:
        """Return the posterior of the effect on the sum of all components."""
        draws = []
        for coefficients in self.draws.sum(axis=1):
            indices = np.flatnonzero(coefficients)
            draws.append(dict(zip(indices.tolist(), coefficients[indices].tolist(), strict=True)))
        return EffectPosterior(binnings=self.binnings, mean=self.mean.sum(axis=0).tolist(), draws=draws)


def compute_statistics(trial: Trial, binnings: Sequence[Binning], grams: np.ndarray | None = None) -> TrialStatistics:
    """Reduce `trial` to its sufficient statistics. `grams` may be reused from a trial with other residuals."""
    cells = [assign_cells(binning, trial.features) for binning in binnings]
    cell_counts = [count_cells(binning) for binning in binnings]
    regressors = trial.treatment_residual * np.vstack([trial.multipliers, trial.assumed_effect])
    residuals, variances = trial.standardized_residuals
    scores = np.array([_compute_cross_products(cells, cell_counts, regressors, values) for values in residuals])
    if grams is None:
        # The rows are grouped by which components they have, so that each row is summed only once.
        is_observed = ~np.isnan(trial.residuals)
        patterns = 2 ** np.arange(len(is_observed)) @ is_observed
        grams = np.zeros((*scores.shape, scores.shape[1]))
        for pattern in np.flatnonzero(np.bincount(patterns)):
            rows = np.flatnonzero(patterns == pattern)
            row_cells = [indices[rows] for indices in cells]
            grams[is_observed[:, rows[0]]] += _compute_gram_matrix(row_cells, cell_counts, regressors[:, rows])
    return TrialStatistics(grams, scores, variances)


def fit_effect(statistics: TrialStatistics, terms: Terms, seed: int, sweep_count: int = SWEEP_COUNT) -> EffectFit:
    """Sample the posterior of the effect, in the units of the trial's residuals."""
    grams = statistics.grams / statistics.variances[:, None, None]
    scores = statistics.scores / statistics.variances[:, None]
    matrix = terms.matrix

    def compute_gram_row(term: int) -> np.ndarray:
        entries = slice(matrix.indptr[term], matrix.indptr[term + 1])
        components, coefficients = np.divmod(matrix.indices[entries], scores.shape[1])
        loadings = np.eye(len(scores))[:, components] * matrix.data[entries]
        return matrix @ (loadings @ grams[components, coefficients]).ravel()

    # The cells of one binning are disjoint, so a shape's sum of squares needs only the diagonals.
    information = matrix.power(2) @ np.diagonal(grams, axis1=1, axis2=2).ravel()
    for term in range(len(information) - terms.assumption_count, len(information)):
        information[term] = compute_gram_row(term)[term]
    candidates = CandidateTerms(
        score=matrix @ scores.ravel(),
        information=information,
        compute_gram_row=compute_gram_row,
        prior_weight=terms.prior_weight,
        assumption_count=terms.assumption_count,
        magnitude_prior=terms.magnitude_prior,
    )
    mean, draws = sample_posterior(candidates, seed, sweep_count)

    term_indices = np.concatenate([draw.terms for draw in draws]).astype(int)
    values = np.concatenate([draw.coefficients for draw in draws])
    offsets = np.cumsum([0, *(len(draw.terms) for draw in draws)])
    cell_draws = sparse.csr_array((values, term_indices, offsets), (len(draws), len(information))) @ matrix
    return EffectFit(
        binnings=terms.binnings,
        mean=(mean @ matrix).reshape(scores.shape),
        draws=cell_draws.toarray().reshape(len(draws), *scores.shape),
    )


def compute_contrasts(trial: Trial, candidates: Sequence[tuple[np.ndarray, np.ndarray]]) -> list[np.ndarray]:
    """Screen shapes with a score test of each one's effect against a constant effect.

    Args:
        trial: The training data.
        candidates: Pairs of the rows' cell indices, shape (row_count,), and shapes, shape (shape_count, cell_count).

    Returns:
        For each pair, the shapes' z² with their best multiplier, shape (shape_count,).
    """
    residuals, variances = trial.standardized_residuals
    pooled_residual = (residuals / variances[:, None]).sum(axis=0) / np.sqrt((1 / variances).sum())
    contrasts = [np.zeros(len(shapes)) for _, shapes in candidates]
    for regressor in trial.treatment_residual * trial.multipliers:
        information = np.square(regressor)
        total_information = information.sum() + TINY
        score = regressor * pooled_residual - information * (regressor @ pooled_residual) / total_information
        for contrast, (cells, shapes) in zip(contrasts, candidates, strict=True):
            cell_information = np.bincount(cells, information, shapes.shape[1])
            variance = shapes**2 @ cell_information - (shapes @ cell_information) ** 2 / total_information
            shape_scores = shapes @ np.bincount(cells, score, shapes.shape[1])
            z_squared = shape_scores**2 / (variance + CONTRAST_VARIANCE_FLOOR * total_information)
            np.maximum(contrast, z_squared, out=contrast)
    return contrasts


def _compute_cross_products(
    cells: Sequence[np.ndarray], cell_counts: Sequence[int], regressors: np.ndarray, values: np.ndarray
) -> np.ndarray:
    """Return Σ x × `values` for each cell coefficient's regressor x. The arguments are `_compute_gram_matrix`'s."""
    products = regressors * values
    cell_sums = [
        np.bincount(indices, product, cell_count)
        for product in products[:-1]
        for indices, cell_count in zip(cells, cell_counts, strict=True)
    ]
    return np.concatenate([*cell_sums, [products[-1].sum()]])


def _compute_gram_matrix(cells: Sequence[np.ndarray], cell_counts: Sequence[int], regressors: np.ndarray) -> np.ndarray:
    """Return Σ x x′ over the rows, where x is each regressor times the one-hot encoding of each binning's cells.

    Args:
        cells: For each binning, the rows' cell indices, shape (row_count,).
        cell_counts: For each binning, its number of cells.
        regressors: Those of the multipliers, and last the assumed effect's, which is not multiplied by the cells.
            Shape (multiplier_count + 1, row_count).
    """
    offsets = np.cumsum([0, *cell_counts])
    spans = [slice(start, stop) for start, stop in pairwise(offsets)]
    regressor_indices = range(len(regressors) - 1)
    regressor_pairs = list(combinations_with_replacement(regressor_indices, 2))
    upper_triangles = np.zeros((len(regressor_pairs), offsets[-1], offsets[-1]))
    for start in range(0, regressors.shape[1], BLOCK_ROW_COUNT):
        rows = slice(start, start + BLOCK_ROW_COUNT)
        products = [regressors[i, rows] * regressors[j, rows] for i, j in regressor_pairs]
        for first, second in combinations_with_replacement(range(len(cells)), 2):
            joint_cells = (cells[first][rows] * np.uint16(cell_counts[second]) + cells[second][rows]).astype(np.intp)
            for sums, product in zip(upper_triangles[:, spans[first], spans[second]], products, strict=True):
                sums += np.bincount(joint_cells, product, sums.size).reshape(sums.shape)
    symmetric = upper_triangles + np.triu(upper_triangles, 1).swapaxes(1, 2)
    blocks = dict(zip(regressor_pairs, symmetric, strict=True))
    cell_gram = np.block([[blocks[min(i, j), max(i, j)] for j in regressor_indices] for i in regressor_indices])
    gram = np.pad(cell_gram, (0, 1))
    gram[-1] = _compute_cross_products(cells, cell_counts, regressors, regressors[-1])
    gram[:, -1] = gram[-1]
    return gram
