"""Lists the candidate terms of an effect, and their prior.

A term is a multiplier × a shape, in one or more components of the outcome. A multiplier is an amount that effects tend
to grow with, such as expected spend. `binning` defines the shapes.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from tillwise.analysis.uplift.binning import Features, assign_cells, build_shapes, count_cells
from tillwise.schemas.uplift_records import Binning

SCALE_PRIOR_ROW_COUNT = 8.0  # shrinks a shape's prior scale toward that of all rows


class TermFamily(NamedTuple):
    """The terms that differ only in their shape.

    Attributes:
        loadings: The term's factor in each component of the outcome.
        multiplier: An index into the multipliers.
        weight: The prior weight, which is divided among the shapes.
        is_constant: Whether the only shape is the constant.
        scale: A factor on the prior's magnitudes.
    """

    loadings: tuple[float, ...]
    multiplier: int
    weight: float
    is_constant: bool = False
    scale: float = 1.0


@dataclass(frozen=True)
class TermPrior:
    """The prior over terms. Weights that sum to less than 1 make all terms less likely; to more than 1, more likely.

    Attributes:
        binnings: The features and pairs of features that the effect may depend on. The first has no feature.
        binning_weights: One prior weight per binning.
        families: The combinations of components and multipliers.
        magnitude_prior: Maps a term's effect, in standard deviations of the outcome, to its probability.
        assumption_splits: Maps the assumed effect's share in each component to the probability of that split.
        population: A sample of the customers for whom the effect will be predicted.
        relative_multipliers: Their multipliers ÷ the noise's standard deviation, shape (multiplier_count, row_count).
    """

    binnings: Sequence[Binning]
    binning_weights: Sequence[float]
    families: Sequence[TermFamily]
    magnitude_prior: dict[float, float]
    assumption_splits: dict[tuple[float, ...], float]
    population: Features
    relative_multipliers: np.ndarray


@dataclass(frozen=True)
class Terms:
    """The candidate terms. The last `assumption_count` are the variants of the prior mean effect.

    Attributes:
        matrix: Each term's cell coefficients, shape (term_count, component_count × coefficient_count).
        prior_weight: Shape (term_count,).
    """

    binnings: tuple[Binning, ...]
    matrix: sparse.csr_array
    prior_weight: np.ndarray
    assumption_count: int
    magnitude_prior: dict[float, float]

    def add_assumptions(self, effects: Sequence[np.ndarray], probability: float) -> Self:
        """Add `effects` as variants of the prior mean effect, which together have this prior `probability`.

        Args:
            effects: Cell coefficients, each of shape (component_count, coefficient_count).
            probability: Between 0 and 1.
        """
        if not effects:
            return self
        weights = self.prior_weight.copy()
        weights[-self.assumption_count :] *= 1 - probability
        return replace(
            self,
            matrix=sparse.vstack([self.matrix, sparse.csr_array(np.reshape(effects, (len(effects), -1)))], "csr"),
            prior_weight=np.append(weights, np.full(len(effects), probability / len(effects))),
            assumption_count=self.assumption_count + len(effects),
        )


def build_terms(prior: TermPrior) -> Terms:
    """List the terms, each scaled so that a coefficient of 1 moves its customers by one standard deviation of noise.

    The scale comes from the population and not from the trial, so the prior does not depend on who was randomised.
    """
    shape_blocks = []
    weight_blocks = []
    for binning, binning_weight in zip(prior.binnings, prior.binning_weights, strict=True):
        binning_shapes, probabilities = build_shapes(binning, prior.population)
        shape_blocks.append(sparse.csr_array(binning_shapes))
        weight_blocks.append(binning_weight * probabilities)
    shapes = sparse.block_diag(shape_blocks, "csr")
    shape_weights = np.concatenate(weight_blocks)
    cells = [assign_cells(binning, prior.population) for binning in prior.binnings]

    def sum_by_shape(values: np.ndarray) -> np.ndarray:
        """Return Σ shape² × `values`, with `SCALE_PRIOR_ROW_COUNT` average rows added."""
        cell_sums = [
            np.bincount(indices, values, count_cells(binning))
            for indices, binning in zip(cells, prior.binnings, strict=True)
        ]
        return shapes.power(2) @ np.concatenate(cell_sums) + SCALE_PRIOR_ROW_COUNT * values.mean()

    row_counts = sum_by_shape(np.ones(len(cells[0])))
    cell_count = shapes.shape[1]
    coefficient_count = len(prior.relative_multipliers) * cell_count + 1
    term_blocks = []
    term_weights = []
    for family in prior.families:
        relative_multiplier = prior.relative_multipliers[family.multiplier]
        if not relative_multiplier.any():
            continue
        scales = family.scale * np.sqrt(row_counts / sum_by_shape(relative_multiplier**2))
        scaled = sparse.diags_array(scales) @ shapes
        entries = (scaled.data, scaled.indices + family.multiplier * cell_count, scaled.indptr)
        coefficients = sparse.csr_array(entries, (len(shape_weights), coefficient_count))
        if family.is_constant:
            coefficients = coefficients[:1]
        term_blocks.append(sparse.kron(sparse.csr_array([family.loadings]), coefficients, "csr"))
        term_weights.append(family.weight * (np.ones(1) if family.is_constant else shape_weights))

    is_assumption = np.arange(coefficient_count) == coefficient_count - 1
    term_blocks.append(sparse.csr_array(np.kron(list(prior.assumption_splits), is_assumption)))
    term_weights.append(np.array(list(prior.assumption_splits.values())))
    return Terms(
        binnings=tuple(prior.binnings),
        matrix=sparse.vstack(term_blocks, "csr"),
        prior_weight=np.concatenate(term_weights),
        assumption_count=len(prior.assumption_splits),
        magnitude_prior=prior.magnitude_prior,
    )
