"""Aggregates each customer's visits up to a given day."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from tillwise.schemas.ledger_records import MONEY_UNIT

EARLY_VISIT_SHARE = 0.01
EARLY_DAY_SHARE = 0.03  # of the later days: the longest that regular trading takes to reach that share of the visits


class VisitSpan(NamedTuple):
    """Each customer's visit count, and the days of the first and the last visit, each of shape (customer_count,)."""

    visit_count: np.ndarray
    first_day: np.ndarray
    last_day: np.ndarray


class PurchaseHistory:
    """An index over a `Visit` table in which each customer's rows are contiguous and sorted by day.

    A visit is a day with a purchase. Days are the ledger's day numbers, and `until` is exclusive: no method reads a row
    from that day on. Methods return arrays of shape (customer_count,), in the order of `customers`, unless stated.

    Attributes:
        customers: The ledger's customer codes, shape (customer_count,).
        day: Each row's day, shape (row_count,).
        amount: Each row's net spend, in the ledger's integer money, shape (row_count,).
        purchases: Each row's number of purchases, which is 0 for a return, shape (row_count,).
        items: Each row's item count, if the table has that column, shape (row_count,).
    """

    def __init__(self, visits: pd.DataFrame) -> None:
        codes = visits.customer.to_numpy()
        start_rows = np.flatnonzero(np.diff(codes, prepend=-1))
        self.customers = codes[start_rows]
        self.day = visits.day.to_numpy()
        self.amount = visits.spend.to_numpy()
        self.purchases = visits.purchases.to_numpy()
        self.items = visits["items"].to_numpy() if "items" in visits else None
        self._row_offsets = np.append(start_rows, len(codes)).astype(np.int32)
        self._first_day = int(self.day.min()) if len(codes) else 0
        self._day_index = self.day - np.int32(self._first_day)
        self._first_rows_by_day: dict[int, np.ndarray] = {}

    def sum_spend(self, since: int, until: int) -> np.ndarray:
        """Sum the spend in currency units, net of returns and clipped at 0."""
        return self._sum_range(self._cumulative_amount, since, until).clip(min=0) / MONEY_UNIT

    def count_visits(self, since: int, until: int) -> np.ndarray:
        """Count the days with a purchase."""
        return self._sum_range(self._cumulative_visits, since, until)

    def get_visit_span(self, until: int) -> VisitSpan:
        """Return the span of the visits before `until`. Both days are `until` for a customer with no visit."""
        start_index = self._cumulative_visits.take(self._row_offsets[:-1])
        end_index = self._cumulative_visits.take(self._find_first_rows(until))
        visit_count = end_index - start_index
        first_day = np.where(visit_count > 0, self._visit_days.take(start_index), until)
        last_day = np.where(visit_count > 0, self._visit_days.take(end_index - 1), until)
        return VisitSpan(visit_count, first_day, last_day)

    def find_next_visit(self, since: int, until: int) -> np.ndarray:
        """Return the day of the first visit from `since` on, or `until` if there is none before it."""
        visit_index = self._cumulative_visits[self._find_first_rows(since)]
        return np.where(self.count_visits(since, until) > 0, self._visit_days[visit_index], until)

    def find_trading_start(self, first_day: int, until: int) -> int:
        """Return `first_day`, or a later day if only a few visits, such as trial orders, precede regular trading."""
        early_day = int(np.quantile(self.day[self.day < until], EARLY_VISIT_SHARE, method="lower"))
        return max(first_day, early_day - round(EARLY_DAY_SHARE * (until - early_day)))

    def sum_decayed(self, values: np.ndarray, until: int, half_lives: np.ndarray) -> np.ndarray:
        """Sum `values` per customer with exponential decay. The day before `until` has weight 1.

        Args:
            values: Shape (row_count,).
            until: The first day that is excluded.
            half_lives: In days, shape (half_life_count,).

        Returns:
            Shape (half_life_count, customer_count).
        """
        day_count = self._day_index.max(initial=0) + 1
        age = until - 1 - self._first_day - np.arange(day_count)[:, None]
        decay = np.where(age >= 0, 0.5 ** (age.clip(min=0) / half_lives), 0).astype(np.float32)
        daily_values = csr_array((values, self._day_index, self._row_offsets), shape=(len(self.customers), day_count))
        return (daily_values @ decay).T

    def sum_values(self, values: np.ndarray, until: int) -> np.ndarray:
        """Sum `values`, of shape (row_count,), per customer."""
        return np.add.reduceat(values * (self.day < until), self._row_offsets[:-1], dtype=np.float64)

    @cached_property
    def customer_index(self) -> np.ndarray:
        """The index in `customers` of each row's customer, shape (row_count,)."""
        return np.repeat(np.arange(len(self.customers)), np.diff(self._row_offsets))

    def _sum_range(self, cumulative_values: np.ndarray, since: int, until: int) -> np.ndarray:
        start_rows = self._find_first_rows(since)
        end_rows = self._find_first_rows(until)
        return cumulative_values.take(end_rows) - cumulative_values.take(start_rows)

    def _find_first_rows(self, day: int) -> np.ndarray:
        """Return each customer's first row on or after `day`."""
        if day not in self._first_rows_by_day:
            start_rows = self._row_offsets[:-1]
            self._first_rows_by_day[day] = start_rows + np.add.reduceat(self.day < day, start_rows, dtype=np.int32)
        return self._first_rows_by_day[day]

    @cached_property
    def _cumulative_amount(self) -> np.ndarray:
        # The integer sum may overflow, which leaves its differences exact.
        return np.cumulative_sum(self.amount, include_initial=True)

    @cached_property
    def _cumulative_visits(self) -> np.ndarray:
        return np.cumulative_sum(self.purchases > 0, dtype=np.int64, include_initial=True)

    @cached_property
    def _visit_days(self) -> np.ndarray:
        """The day of each visit, followed by a sentinel that keeps an index past the last visit valid."""
        return np.append(self.day[self.purchases > 0], 0)
