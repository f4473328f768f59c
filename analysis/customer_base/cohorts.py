"""Counts retention and revenue by acquisition cohort, in complete calendar intervals.

The sales are left-censored: a customer of long standing also has a first recorded purchase. Most of those fall in the
first few interpurchase times, so all customers who appear by then form one censored cohort.
"""

import numpy as np
import pandas as pd

from tillwise.analysis.forecast.purchase_history import PurchaseHistory
from tillwise.analysis.ledger.aggregation import flag_run_starts
from tillwise.schemas.customer_base import CohortInterval
from tillwise.schemas.ledger_records import MONEY_UNIT
from tillwise.schemas.periods import to_date

# The shortest history, in days, that is counted in each interval.
MIN_DAYS_BY_INTERVAL = {
    CohortInterval.YEAR: 1830,
    CohortInterval.QUARTER: 560,
    CohortInterval.MONTH: 110,
    CohortInterval.WEEK: 0,
}
PANDAS_FREQUENCIES = {
    CohortInterval.YEAR: "Y",
    CohortInterval.QUARTER: "Q",
    CohortInterval.MONTH: "M",
    CohortInterval.WEEK: "W",
}
CENSORED_GAPS = 3  # the censored cohort spans this many of the shop's median gaps between visits
MAX_CENSORED_SHARE = 0.25  # of the history
MAX_UNCOVERED_SHARE = 0.07  # of an interval's days, for it to count as complete


class CohortCounter:
    """Accumulates the cohorts of any number of disjoint sets of customers.

    Args:
        first_day: The first day of regular trading. Earlier intervals are not counted.
        until: The first day that is excluded.
        median_gap_days: The shop's median time between a customer's visits.
    """

    def __init__(self, first_day: int, until: int, median_gap_days: float) -> None:
        history_days = until - first_day
        self.interval = next(interval for interval, days in MIN_DAYS_BY_INTERVAL.items() if history_days >= days)
        periods = pd.period_range(to_date(first_day), to_date(until - 1), freq=PANDAS_FREQUENCIES[self.interval])
        periods = periods.append(periods[-1:] + 1)
        self._boundaries = periods.asfreq("D", "start").asi8  # day numbers, shape (interval_count + 1,)
        self._until = until
        covered_days = np.diff(self._boundaries.clip(first_day, until))
        self._is_complete = covered_days >= (1 - MAX_UNCOVERED_SHARE) * np.diff(self._boundaries)

        censored_days = min(CENSORED_GAPS * median_gap_days, MAX_CENSORED_SHARE * history_days)
        self._censored_count = int(self._boundaries.searchsorted(first_day + censored_days))
        interval_count = len(covered_days)
        self._sizes = np.zeros(interval_count, np.int64)
        self._active = np.zeros((interval_count, interval_count), np.int64)  # by cohort and interval
        self._revenue = np.zeros((interval_count, interval_count), np.int64)

    def add_customers(self, history: PurchaseHistory) -> None:
        """Add customers whose visits are all before `until`. Those who only returned goods are ignored."""
        span = history.get_visit_span(self._until)
        is_buyer = span.visit_count > 0
        cohorts = self._get_interval_indices(span.first_day)
        cohorts[cohorts < self._censored_count] = 0
        self._sizes += np.bincount(cohorts[is_buyer], minlength=len(self._sizes))

        customer_index = history.customer_index
        intervals = self._get_interval_indices(history.day)
        cells = cohorts[customer_index] * len(self._sizes) + intervals
        is_counted = is_buyer[customer_index] & (history.day >= self._boundaries[0])
        np.add.at(self._revenue.reshape(-1), cells, history.amount * is_counted)
        purchase_rows = np.flatnonzero(is_counted & (history.purchases > 0))
        is_first_purchase = flag_run_starts(customer_index[purchase_rows], intervals[purchase_rows])
        np.add.at(self._active.reshape(-1), cells[purchase_rows[is_first_purchase]], 1)

    def build_table(self) -> pd.DataFrame:
        """Build the `Cohort` table, sorted by cohort and age."""
        cohorts, intervals = np.nonzero(np.triu(np.outer(self._sizes > 0, self._is_complete)))
        dates = pd.array(self._boundaries, "int32[pyarrow]").astype("date32[pyarrow]")
        active = self._active[cohorts, intervals]
        return pd.DataFrame(
            {
                "cohort": dates[cohorts],
                "is_censored": cohorts == 0,
                "start": dates[intervals],
                "age": (intervals - cohorts).astype(np.int64),
                "customers": self._sizes[cohorts],
                "active": active,
                "retention": active / self._sizes[cohorts],
                "revenue": self._revenue[cohorts, intervals] / MONEY_UNIT,
            }
        )

    def _get_interval_indices(self, days: np.ndarray) -> np.ndarray:
        indices_by_day = np.repeat(np.arange(len(self._sizes)), np.diff(self._boundaries))
        return indices_by_day.take(days - self._boundaries[0], mode="clip")
