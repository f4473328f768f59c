"""Simulates a shop month by month, with a known response to each action. Money is in yen."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from tillwise.schemas.ledger_records import MONEY_UNIT

MONTH_DAYS = 30
HISTORY_MONTH_COUNT = 14
CAMPAIGN_COUNT = 12
FIRST_DAY = 19_000
MEDIAN_TICKET = 2000
MONTHLY_CHURN_PROBABILITY = 0.025
NEWCOMER_SHARE = 0.35
SEASONAL_AMPLITUDE = 0.08
STRENGTH_STD = 0.1  # of the logarithm of a factor on each campaign's effect
PULL_FORWARD_DAYS = 21  # visits this soon after a campaign may move into it

type CustomerFunction = Callable[[pd.DataFrame], pd.Series | float]
"""Maps the table of `ResponseShop.describe_customers` to a value per customer."""


@dataclass(frozen=True)
class Response:
    """The true effect of one contact."""

    extra_visits: CustomerFunction = lambda _: 0.0
    basket_uplift: float = 0.0  # the relative increase in the spend per visit
    pull_forward_share: float = 0.0  # of the visits in the next `PULL_FORWARD_DAYS`


class ResponseShop:
    """Customers have log-normal visit rates and tickets, and churn at random. All policies share the baseline sales."""

    def __init__(self, responses: list[Response], customer_count: int, seed: int) -> None:
        self.responses = responses
        self.month = HISTORY_MONTH_COUNT
        self.rng = np.random.default_rng(seed)
        month_count = HISTORY_MONTH_COUNT + CAMPAIGN_COUNT + 1
        is_newcomer = self.rng.random(customer_count) < NEWCOMER_SHARE
        first_month = is_newcomer * self.rng.integers(0, month_count, customer_count)
        last_month = first_month + self.rng.geometric(MONTHLY_CHURN_PROBABILITY, customer_count)
        months = np.arange(month_count)[:, None]
        season = 1 + SEASONAL_AMPLITUDE * np.sin(2 * np.pi * months / 12)
        is_active = (first_month <= months) & (months <= last_month)
        self.visit_rates = is_active * season * self.rng.lognormal(-0.5, 1.0, customer_count).clip(max=8)
        self.tickets = MEDIAN_TICKET * self.rng.lognormal(0, 0.45, customer_count)
        self.strengths = self.rng.lognormal(-(STRENGTH_STD**2) / 2, STRENGTH_STD, month_count)
        self.receipts = pd.concat(
            [self._draw_receipts(rates, month) for month, rates in enumerate(self.visit_rates)], ignore_index=True
        )

    @property
    def start_day(self) -> int:
        """The day number on which the coming month starts."""
        return FIRST_DAY + self.month * MONTH_DAYS

    def list_visits(self) -> pd.DataFrame:
        """Return the `Visit` table of the days before the coming month."""
        past = self.receipts[self.receipts.day < self.start_day]
        matrix = sparse.csr_array((past.amount, (past.customer, past.day))).tocoo()  # sums and sorts
        spend = (matrix.data * MONEY_UNIT).astype(np.int64)
        return pd.DataFrame({"customer": matrix.row, "day": matrix.col, "purchases": np.int32(1), "spend": spend})

    def describe_customers(self) -> pd.DataFrame:
        """Return each known customer's history, and their latent `visit_rate` and `ticket`, indexed by code."""
        past = self.receipts[self.receipts.day < self.start_day]
        age_days = self.start_day - past.day
        grouped = age_days.groupby(past.customer)
        table = pd.DataFrame({"recency": grouped.min(), "tenure": grouped.max()})
        table["half_year_visits"] = (age_days <= 6 * MONTH_DAYS).groupby(past.customer).sum()
        return table.assign(visit_rate=self.visit_rates[self.month, table.index], ticket=self.tickets[table.index])

    def compute_true_effects(self, customers: pd.DataFrame) -> np.ndarray:
        """Return the expected incremental spend net of carryover, shape (customer_count, action_count)."""
        effects = [
            (response.extra_visits(customers) + response.basket_uplift * customers.visit_rate) * customers.ticket
            for response in self.responses
        ]
        return self.strengths[self.month] * np.column_stack(effects)

    def run_month(self, customers: pd.DataFrame, choice: np.ndarray) -> None:
        """Apply each customer's action index, negative for none, to the coming month's sales, and advance."""
        strength = self.strengths[self.month]
        receipts = self.receipts
        extra_rates = np.zeros(len(self.tickets))
        for index, response in enumerate(self.responses):
            contacts = customers[choice == index]
            extra_rates[contacts.index] = strength * response.extra_visits(contacts)
            is_contacted = receipts.customer.isin(contacts.index)
            days_after = receipts.day - self.start_day - MONTH_DAYS
            receipts.loc[is_contacted & days_after.between(-MONTH_DAYS, -1), "amount"] *= (
                1 + strength * response.basket_uplift
            )
            is_moved = is_contacted & days_after.between(0, PULL_FORWARD_DAYS - 1)
            is_moved &= self.rng.random(len(receipts)) < response.pull_forward_share
            receipts.loc[is_moved, "day"] -= PULL_FORWARD_DAYS
        self.receipts = pd.concat([receipts, self._draw_receipts(extra_rates, self.month)], ignore_index=True)
        self.month += 1

    def _draw_receipts(self, visit_rates: np.ndarray, month: int) -> pd.DataFrame:
        customers = np.repeat(np.arange(len(visit_rates), dtype=np.int32), self.rng.poisson(visit_rates))
        days = FIRST_DAY + month * MONTH_DAYS + self.rng.integers(0, MONTH_DAYS, len(customers), np.int32)
        amounts = self.tickets[customers] * self.rng.lognormal(-0.18, 0.6, len(customers))  # the factor's mean is 1
        return pd.DataFrame({"customer": customers, "day": days, "amount": amounts})
