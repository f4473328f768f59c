"""Sums each customer's visits and spend before and during many campaigns at once."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from tillwise.analysis.uplift.carryover import FOLLOW_UP_DAYS
from tillwise.schemas.ledger_records import MONEY_UNIT

RECENT_HALF_LIFE = 1  # in time scales
LONG_TERM_HALF_LIFE = 8
CAMPAIGN_BATCH_SIZE = 16  # bounds the memory of the sums


@dataclass(frozen=True)
class Snapshots:
    """Pairs of a customer and a campaign, at whose start the customer's features are computed.

    Attributes:
        customer_index: A row of the `VisitMatrix`, shape (snapshot_count,).
        campaign_index: An index into `start_days` and `end_days`, shape (snapshot_count,).
        start_days: Each campaign's first day number, shape (campaign_count,).
        end_days: The day number after its last day, shape (campaign_count,).
    """

    customer_index: np.ndarray
    campaign_index: np.ndarray
    start_days: np.ndarray
    end_days: np.ndarray


class VisitSums(NamedTuple):
    """Float32 arrays of shape (snapshot_count,). Spend is in currency units.

    The `recent` and `long_term` sums are exponentially weighted over the days before the campaign. The `outcome` sums
    are over the campaign's days, and `follow_up_spend` is over the `FOLLOW_UP_DAYS` after them.
    """

    visit_count: np.ndarray
    recent_visits: np.ndarray
    long_term_visits: np.ndarray
    outcome_visits: np.ndarray
    recent_spend: np.ndarray
    long_term_spend: np.ndarray
    outcome_spend: np.ndarray
    follow_up_spend: np.ndarray
    recency: np.ndarray  # days since the last visit; NaN if there was none


class VisitMatrix:
    """A `Visit` table as sparse matrices of customers by days, so that any weighted sum over days is one product.

    Attributes:
        first_days: The day number of each customer's first purchase, or the largest int32 if there is none.
    """

    def __init__(self, visits: pd.DataFrame, customers: np.ndarray) -> None:
        """Index `visits`, sorted by customer and day, with one row for each of the sorted codes in `customers`."""
        codes = visits.customer.to_numpy()
        days = visits.day.to_numpy()
        has_purchase = visits.purchases.to_numpy() > 0
        self._days = np.arange(days.min(), days.max() + 1) if len(days) else np.zeros(1, int)
        columns = days - np.int32(self._days[0])

        def build_matrix(values: np.ndarray, rows: np.ndarray | slice) -> sparse.csr_array:
            offsets = np.append(np.searchsorted(codes[rows], customers), len(values)).astype(np.int32)
            shape = (len(customers), len(self._days))
            return sparse.csr_array((values.astype(np.float32), columns[rows], offsets), shape)

        self._spend = build_matrix(visits.spend.to_numpy() / MONEY_UNIT, slice(None))
        self._visits = build_matrix(has_purchase[has_purchase], has_purchase)
        self._visit_days = np.append(days[has_purchase], 0)  # padded for customers without a visit
        has_visit = np.diff(self._visits.indptr) > 0
        self.first_days = np.where(has_visit, self._visit_days[self._visits.indptr[:-1]], np.iinfo(np.int32).max)

    def compute_sums(self, snapshots: Snapshots, time_scale_days: int) -> VisitSums:
        """Return the sums of each snapshot. The half-lives are multiples of `time_scale_days`."""
        customer_index = snapshots.customer_index
        campaign_index = snapshots.campaign_index
        visit_sums = np.empty((4, len(customer_index)), np.float32)
        spend_sums = np.empty((4, len(customer_index)), np.float32)
        for first in range(0, len(snapshots.start_days), CAMPAIGN_BATCH_SIZE):
            batch = slice(first, first + CAMPAIGN_BATCH_SIZE)
            weights = self._build_day_weights(snapshots.start_days[batch], snapshots.end_days[batch], time_scale_days)
            rows = np.flatnonzero((campaign_index >= first) & (campaign_index < batch.stop))
            pair_indices = customer_index[rows] * weights.shape[1] + campaign_index[rows] - first
            visit_sums[:, rows] = _compute_weighted_sums(self._visits, weights[..., :-1], pair_indices)
            spend_sums[:, rows] = _compute_weighted_sums(self._spend, weights[..., 1:], pair_indices)

        visit_counts = visit_sums[0]
        last_days = self._visit_days[self._visits.indptr[customer_index] + visit_counts.astype(int) - 1]
        recency = np.where(visit_counts > 0, snapshots.start_days[campaign_index] - last_days, np.nan)
        return VisitSums._make([*visit_sums, *spend_sums, recency.astype(np.float32)])

    def _build_day_weights(self, start_days: np.ndarray, end_days: np.ndarray, time_scale_days: int) -> np.ndarray:
        """Return the total, recent, long-term, outcome and follow-up weights, shape (day_count, campaign_count, 5)."""
        age_days = start_days - self._days[:, None]
        is_before = age_days > 0
        is_during = ~is_before & (self._days[:, None] < end_days)
        is_follow_up = (self._days[:, None] >= end_days) & (self._days[:, None] < end_days + FOLLOW_UP_DAYS)
        recent = is_before * 0.5 ** (age_days.clip(min=0) / (RECENT_HALF_LIFE * time_scale_days))
        long_term = is_before * 0.5 ** (age_days.clip(min=0) / (LONG_TERM_HALF_LIFE * time_scale_days))
        return np.stack([is_before, recent, long_term, is_during, is_follow_up], axis=2).astype(np.float32)


def _compute_weighted_sums(matrix: sparse.csr_array, weights: np.ndarray, pair_indices: np.ndarray) -> np.ndarray:
    """Return the sums of the flattened (customer, campaign) pairs in `pair_indices`, shape (sum_count, pair_count)."""
    sums = matrix @ weights.reshape(len(weights), -1)
    return sums.reshape(-1, weights.shape[2]).take(pair_indices, axis=0).T
