"""Evaluates a fitted effect on any customers. `r_learner` describes the model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from tillwise.analysis.uplift.binning import Features, assign_cells, count_cells
from tillwise.schemas.uplift_records import Binning, EffectPosterior

INTERVAL_QUANTILES = (0.025, 0.975)


@dataclass(frozen=True)
class EffectInputs:
    """The customers for whom an effect is predicted.

    Attributes:
        features: At least the features that the posterior's binnings name.
        multipliers: As in the training data, shape (multiplier_count, row_count).
        assumed_effect: The prior mean of the effect, in the outcome's units, shape (row_count,).
    """

    features: Features
    multipliers: np.ndarray
    assumed_effect: np.ndarray

    def select_rows(self, rows: np.ndarray) -> Self:
        """Return the subset that `rows`, a mask or indices, selects."""
        features = {name: values[rows] for name, values in self.features.items()}
        return type(self)(features, self.multipliers[:, rows], self.assumed_effect[rows])

    def scale(self, factors: np.ndarray) -> Self:
        """Return the inputs whose effects are multiplied by `factors`, shape (row_count,)."""
        return type(self)(self.features, self.multipliers * factors, self.assumed_effect * factors)


def predict_effect(posterior: EffectPosterior, inputs: EffectInputs) -> np.ndarray:
    """Return each row's posterior mean effect, in the outcome's units, shape (row_count,)."""
    return evaluate_coefficients(posterior.binnings, np.array(posterior.mean), inputs)


def predict_total_effect(posterior: EffectPosterior, inputs: EffectInputs) -> tuple[float, np.ndarray]:
    """Return the posterior mean of the effect summed over all rows, and its draws, shape (draw_count,)."""
    loadings = sum_loadings(posterior.binnings, inputs)
    draws = np.array([loadings[list(draw)] @ list(draw.values()) for draw in posterior.draws])
    return float(loadings @ posterior.mean), draws


def evaluate_coefficients(binnings: Sequence[Binning], coefficients: np.ndarray, inputs: EffectInputs) -> np.ndarray:
    """Return the effects of cell `coefficients`, shape (coefficient_count, ...), in the shape (row_count, ...)."""
    cell_count = sum(map(count_cells, binnings))
    effects = np.multiply.outer(inputs.assumed_effect, coefficients[-1])
    cells = np.column_stack(_assign_global_cells(binnings, inputs.features))
    row_offsets = np.arange(len(cells) + 1) * len(binnings)
    for index, multiplier in enumerate(inputs.multipliers):
        entries = (multiplier.repeat(len(binnings)), cells.ravel(), row_offsets)
        design = sparse.csr_array(entries, (len(cells), cell_count))
        effects += design @ coefficients[index * cell_count : (index + 1) * cell_count]
    return effects


def sum_loadings(binnings: Sequence[Binning], inputs: EffectInputs) -> np.ndarray:
    """Return the derivative of the rows' total effect by each cell coefficient, shape (coefficient_count,)."""
    cell_indices = _assign_global_cells(binnings, inputs.features)
    cell_count = sum(map(count_cells, binnings))
    multiplier_sums = [
        sum(np.bincount(indices, multiplier, cell_count) for indices in cell_indices)
        for multiplier in inputs.multipliers
    ]
    return np.append(np.array(multiplier_sums), inputs.assumed_effect.sum())


def build_draw_matrix(posterior: EffectPosterior) -> np.ndarray:
    """Return the posterior's draws, shape (coefficient_count, draw_count)."""
    matrix = np.zeros((len(posterior.mean), len(posterior.draws)))
    for index, draw in enumerate(posterior.draws):
        matrix[list(draw), index] = list(draw.values())
    return matrix


def _assign_global_cells(binnings: Sequence[Binning], features: Features) -> list[np.ndarray]:
    """Return, for each binning, the rows' indices into the concatenated cells of all binnings."""
    offsets = np.cumsum([0, *map(count_cells, binnings)], dtype=np.int32)[:-1]
    return [assign_cells(binning, features) + offset for binning, offset in zip(binnings, offsets, strict=True)]
