"""Measures whether the customers and the scores still resemble those on which the models were fitted."""

from collections.abc import Mapping, Sequence

import numpy as np

from tillwise.schemas.drift import DriftNote, ProfileDriftNote, ScoreDriftNote
from tillwise.schemas.summary import CurveDrift

BIN_COUNT = 10
PSEUDOCOUNT = 0.5  # added to each bin, so that an empty one does not make the index infinite
MIN_NOTABLE_INDEX = 0.25  # the conventional threshold in credit scoring for a shifted population
# Without drift the index is χ² × (1/n + 1/m). This is the 0.999 quantile of χ² with nine degrees of freedom.
CHI_SQUARE_CRITICAL_VALUE = 28
MIN_NOTABLE_RATIO = 1.5
MIN_GOOD_CUSTOMERS = 300  # with fewer, sampling error alone moves α and β by MIN_NOTABLE_RATIO


def compute_stability_index(reference: np.ndarray, current: np.ndarray) -> float:
    """Compute the population stability index, Σ (a − b) ln(a / b), over the shares in the deciles of `reference`.

    A value that fills several deciles gets a separate bin, and so does NaN.

    Args:
        reference: One feature's earlier values, shape (n,).
        current: Its later values, shape (m,).
    """
    reference = np.sort(reference)
    current = np.sort(current)
    deciles = reference[~np.isnan(reference)]
    if len(deciles):
        deciles = deciles[np.arange(1, BIN_COUNT) * len(deciles) // BIN_COUNT]
    values, multiplicities = np.unique(deciles, return_counts=True)
    edges = np.unique(np.r_[values, np.nextafter(values[multiplicities > 1], np.inf), np.inf])
    counts = np.array(
        [np.diff(np.searchsorted(sample, edges), prepend=0, append=len(sample)) for sample in (reference, current)]
    )
    counts = counts[:, counts.any(axis=0)] + PSEUDOCOUNT
    reference_shares, current_shares = counts / counts.sum(axis=1, keepdims=True)
    return float(np.sum((current_shares - reference_shares) * np.log(current_shares / reference_shares)))


def find_notable_drift(
    stability_indices: Mapping[str, float], curves: Sequence[CurveDrift], *, customer_count: int, top_percent: float
) -> list[DriftNote]:
    """Return a note for each shift that is large, and beyond sampling error.

    Args:
        stability_indices: Each profile component's `compute_stability_index`.
        curves: Each scorer's α and β, with those of an earlier fit.
        customer_count: The number of customers in the smallest period.
        top_percent: The percentage of them that counts as good.
    """
    notes: list[DriftNote] = []
    threshold = MIN_NOTABLE_INDEX + CHI_SQUARE_CRITICAL_VALUE * 2 / customer_count
    descending_indices = sorted(stability_indices.items(), key=lambda item: -item[1])
    shifted_indices = {component: index for component, index in descending_indices if index > threshold}
    if shifted_indices:
        notes.append(ProfileDriftNote(stability_indices=shifted_indices))
    if customer_count * top_percent / 100 < MIN_GOOD_CUSTOMERS:
        return notes
    for curve in curves:
        log_ratios = np.log([curve.alpha / curve.alpha_before, curve.beta / curve.beta_before])
        if np.abs(log_ratios).max() > np.log(MIN_NOTABLE_RATIO):
            notes.append(ScoreDriftNote(curve=curve))
    return notes
