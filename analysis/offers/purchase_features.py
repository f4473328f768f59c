"""Computes the recency, frequency and quantity of each customer's purchases, as of one day."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tillwise.analysis.choice.purchases import PurchaseLog
from tillwise.analysis.choice.sales_list import SalesList
from tillwise.analysis.kernels import kernel

HALF_LIFE_DAYS = (14, 60, 240)  # of the fast, medium and slow exponentially decayed counts
INTEREST_HALF_LIFE_DAYS = 120


class PairFeatures(NamedTuple):
    """Features of each distinct (customer, product) pair: float32 arrays of shape (pair_count,)."""

    purchase_count: np.ndarray
    fast_count: np.ndarray
    medium_count: np.ndarray
    slow_count: np.ndarray
    days_since_last: np.ndarray
    days_since_first: np.ndarray
    visits_since_last: np.ndarray
    visits_since_first: np.ndarray
    last_quantity: np.ndarray
    mean_quantity: np.ndarray
    last_price: np.ndarray


class CustomerFeatures(NamedTuple):
    """Features of each customer: float32 arrays of shape (customer_count,)."""

    fast_visit_count: np.ndarray
    medium_visit_count: np.ndarray
    days_since_last: np.ndarray
    purchase_count: np.ndarray


@dataclass(frozen=True)
class PurchaseFeatures:
    """The distinct (customer, product) pairs of a purchase log, with their features and the customers'."""

    pairs: SalesList
    by_pair: PairFeatures
    by_customer: CustomerFeatures

    @property
    def customer_count(self) -> int:
        return self.pairs.shape[0]

    @cached_property
    def interest(self) -> np.ndarray:
        """A weight for each pair that grows with the recency and the frequency of its purchases."""
        recency_weight = np.exp2(self.by_pair.days_since_last / -INTEREST_HALF_LIFE_DAYS)
        return recency_weight * (1 + np.log(self.by_pair.purchase_count) / 2)

    def sum_by_customer(self, pair_values: np.ndarray) -> np.ndarray:
        """Sum values of shape (pair_count,) into float32 totals of shape (customer_count,)."""
        return np.bincount(self.pairs.rows, pair_values, self.customer_count).astype(np.float32)


def compute_purchase_features(log: PurchaseLog, as_of_day: int) -> PurchaseFeatures:
    """Compute the features of a purchase log.

    Args:
        log: Has no entry after `as_of_day`.
        as_of_day: Days since 1970. A purchase on this day has `days_since_last` = 1.
    """
    days_ago = as_of_day - log.day
    day_range = np.arange(days_ago.max(initial=0) + 1)
    decay = np.exp2(-day_range[:, None] / HALF_LIFE_DAYS).astype(np.float32)
    by_pair = PairFeatures(*np.zeros((len(PairFeatures._fields), len(log.pairs)), np.float32))
    by_customer = CustomerFeatures(*np.zeros((len(CustomerFeatures._fields), log.shape[0]), np.float32))
    # The copies are writable. numba would compile the kernel a second time for read-only arrays.
    _fill_features(
        log.starts, log.is_first, days_ago, log.quantity.copy(), log.spend.copy(), decay, by_pair, by_customer
    )
    return PurchaseFeatures(log.pairs, by_pair, by_customer)


@kernel
def _fill_features(
    entry_starts: np.ndarray,
    is_first_purchase: np.ndarray,
    days_ago: np.ndarray,
    quantity: np.ndarray,
    spend: np.ndarray,
    decay: np.ndarray,
    by_pair: PairFeatures,
    by_customer: CustomerFeatures,
) -> None:
    """Fill the zeroed `by_pair` and `by_customer` from log entries that are sorted by customer, product and day."""
    # Indexed by days ago. It first flags the customer's visit days, and then holds the number of visits after each.
    later_visit_counts = np.zeros(len(decay), np.int32)
    pair = -1
    for customer in range(len(entry_starts) - 1):
        first_entry = entry_starts[customer]
        end_entry = entry_starts[customer + 1]
        max_age = -1
        for entry in range(first_entry, end_entry):
            later_visit_counts[days_ago[entry]] = 1
            max_age = max(max_age, days_ago[entry])

        visit_count = 0
        for age in range(max_age + 1):
            if later_visit_counts[age]:
                if visit_count == 0:
                    by_customer.days_since_last[customer] = age + 1
                later_visit_counts[age] = visit_count
                visit_count += 1
                by_customer.fast_visit_count[customer] += decay[age, 0]
                by_customer.medium_visit_count[customer] += decay[age, 1]
        by_customer.purchase_count[customer] = end_entry - first_entry

        for entry in range(first_entry, end_entry):
            age = days_ago[entry]
            if is_first_purchase[entry]:
                pair += 1
                by_pair.days_since_first[pair] = age + 1
                by_pair.visits_since_first[pair] = later_visit_counts[age]
            by_pair.purchase_count[pair] += 1
            by_pair.fast_count[pair] += decay[age, 0]
            by_pair.medium_count[pair] += decay[age, 1]
            by_pair.slow_count[pair] += decay[age, 2]
            by_pair.days_since_last[pair] = age + 1
            by_pair.visits_since_last[pair] = later_visit_counts[age]
            by_pair.last_quantity[pair] = quantity[entry]
            deviation = quantity[entry] - by_pair.mean_quantity[pair]
            by_pair.mean_quantity[pair] += deviation / by_pair.purchase_count[pair]
            by_pair.last_price[pair] = spend[entry] / quantity[entry]

        for entry in range(first_entry, end_entry):
            later_visit_counts[days_ago[entry]] = 0
