"""Sums each member's spend during a campaign, and their purchase history before it."""

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from tillwise.analysis.ledger.margins import COSTED_COLUMNS
from tillwise.analysis.uplift.carryover import FOLLOW_UP_DAYS
from tillwise.schemas.ledger_records import MONEY_UNIT, NO_CODE

HALF_LIFE_DAYS = (30, 120, 480)
YEAR_DAYS = 364  # whole weeks, so that weekdays align
SPEND_COLUMNS = (*(f"spend_{half_life}" for half_life in HALF_LIFE_DAYS), "spend_year_earlier")
VISIT_COLUMNS = tuple(f"visits_{half_life}" for half_life in HALF_LIFE_DAYS)
HISTORY_COLUMNS = (*SPEND_COLUMNS, *VISIT_COLUMNS)
USUAL_SPEND = "spend_120"  # the history column that stands for the size of a customer
FOLLOW_UP_SPEND = "follow_up_spend"  # in the `FOLLOW_UP_DAYS` after a campaign
SHOP_PREFIX = "shop_"  # with a goal, marks the columns that cover all products


class SpendMatrix:
    """Holds visits as sparse matrices of customers by days, so that a campaign's sums are one matrix product.

    Args:
        visits: A `Visit` or `GoalVisit` table, sorted by customer and day.
    """

    def __init__(self, visits: pd.DataFrame) -> None:
        customer_codes = visits.customer.to_numpy()
        days = visits.day.to_numpy()
        row_starts = np.flatnonzero(np.diff(customer_codes, prepend=NO_CODE))
        first_day = days.min() if len(days) else 0
        self._customers = pd.Index(customer_codes[row_starts])
        self._days = np.arange(first_day, days.max(initial=first_day) + 1)
        column_indices = days - first_day
        row_pointers = np.append(row_starts, len(days))

        def build_matrix(values: pd.Series) -> csr_array:
            shape = (len(self._customers), len(self._days))
            return csr_array((values.to_numpy(float), column_indices, row_pointers), shape)

        shop_matrices = (build_matrix(visits.spend / MONEY_UNIT), build_matrix(visits.purchases > 0))
        self._matrices = {"": shop_matrices}
        if "goal_spend" in visits:
            goal_matrices = (build_matrix(visits.goal_spend / MONEY_UNIT), build_matrix(visits.goal_spend > 0))
            self._matrices = {"": goal_matrices, SHOP_PREFIX: shop_matrices}
        goal_prefix = "goal_" if "goal_spend" in visits else ""
        self._costed_matrices = {
            name: build_matrix(visits[goal_prefix + name] / MONEY_UNIT)
            for name in COSTED_COLUMNS
            if goal_prefix + name in visits
        }

    def sum_by_member(self, customer_codes: np.ndarray, start_day: int, last_day: int) -> pd.DataFrame:
        """Sum the spend from `start_day` to `last_day`, and the exponentially weighted history before `start_day`.

        Args:
            customer_codes: The members' ledger codes, shape (member_count,).
            start_day: The campaign's first day, in days since 1970-01-01.
            last_day: The last day to include.

        Returns:
            The columns `spend`, `FOLLOW_UP_SPEND` and `HISTORY_COLUMNS`, with money in currency units. With a goal
            they cover its products, and are repeated with `SHOP_PREFIX` for all products. Sales with costs add the
            `COSTED_COLUMNS`. The index is the position in `customer_codes`, and members without a visit have no row.
        """
        rows = self._customers.get_indexer(customer_codes)
        member_indices = np.flatnonzero(rows >= 0)
        rows = rows[member_indices]
        days = self._days
        is_before = days < start_day
        is_during = (start_day <= days) & (days <= last_day)
        is_follow_up = (last_day < days) & (days <= last_day + FOLLOW_UP_DAYS)
        is_year_earlier = (start_day - YEAR_DAYS <= days) & (days <= last_day - YEAR_DAYS) & is_before
        decay_weights = [is_before * 0.5 ** (np.abs(start_day - days) / half_life) for half_life in HALF_LIFE_DAYS]

        columns = {name: matrix[rows] @ is_during for name, matrix in self._costed_matrices.items()}
        for prefix, (spend, visits) in self._matrices.items():
            spend_sums = spend[rows] @ np.column_stack([is_during, is_follow_up, *decay_weights, is_year_earlier])
            visit_sums = visits[rows] @ np.column_stack(decay_weights)
            for name, sums in zip(
                ("spend", FOLLOW_UP_SPEND, *HISTORY_COLUMNS), (*spend_sums.T, *visit_sums.T), strict=True
            ):
                columns[prefix + name] = sums
        return pd.DataFrame(columns, member_indices)
