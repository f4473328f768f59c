"""Holds the inputs of a campaign's assignment, and reduces them to a weighted sample."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tillwise.analysis.campaign.limits import build_usage_matrix


@dataclass(frozen=True, kw_only=True)
class AssignmentProblem:
    """The customers who can be assigned, in random order. Amounts are per contact, in currency units.

    Attributes:
        gains: The expected profit, or NaN if the action is forbidden, shape (row_count, action_count).
        assumed_gains: The same under the assumed uplifts alone. It sizes a fixed share of exploration.
        information_values: See `propensity_rule`, shape (row_count, action_count).
        costs: Shape (action_count,).
        weights: The number of customers that each row represents, shape (row_count,).
    """

    gains: np.ndarray
    assumed_gains: np.ndarray
    information_values: np.ndarray
    costs: np.ndarray
    weights: np.ndarray

    def take_rows(self, rows: np.ndarray) -> Self:
        return replace(
            self,
            gains=self.gains[rows],
            assumed_gains=self.assumed_gains[rows],
            information_values=self.information_values[rows],
            weights=self.weights[rows],
        )

    def restrict_pairs(self, is_allowed: np.ndarray) -> Self:
        """Forbid the (row, action) pairs where `is_allowed`, broadcast to the shape of `gains`, is false."""
        return replace(self, gains=np.where(is_allowed, self.gains, np.nan))

    def scale_effects(self, factor: float) -> Self:
        """Multiply every effect, and with it the value of information, by `factor`."""
        return replace(
            self,
            gains=factor * (self.gains + self.costs) - self.costs,
            assumed_gains=factor * (self.assumed_gains + self.costs) - self.costs,
            information_values=factor * self.information_values,
        )

    def compute_usage(self, propensities: np.ndarray) -> np.ndarray:
        """Return the expected use of each limit."""
        return np.asarray(self.weights @ propensities @ build_usage_matrix(self.costs))

    def compute_profit(self, propensities: np.ndarray) -> float:
        """Return the expected profit."""
        return float(self.weights @ np.nansum(propensities * self.gains, axis=1))

    def sample_rows(self, max_row_count: int) -> Self:
        """Return one weighted row from each of at most `max_row_count` strata of rank.

        The strata are smallest among the best customers, so that a tight limit is represented as well as a loose one.
        """
        row_count = len(self.gains)
        if row_count <= max_row_count:
            return self
        upper_bounds = np.nan_to_num(self.gains + self.information_values / 2, nan=-np.inf)
        best_ranks = np.full(row_count, row_count)
        for action_bounds in upper_bounds.T:
            order = np.argsort(-action_bounds)
            best_ranks[order] = np.minimum(best_ranks[order], np.arange(row_count))
        order = np.argsort(best_ranks)
        edges = np.unique(np.rint(row_count * np.linspace(0, 1, max_row_count + 1) ** 2).astype(int))
        rows = order[(edges[:-1] + edges[1:]) // 2]
        weights = np.add.reduceat(self.weights[order], edges[:-1])
        original_order = rows.argsort()
        return replace(self.take_rows(rows[original_order]), weights=weights[original_order])
