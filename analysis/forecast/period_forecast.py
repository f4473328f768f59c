"""Provides views of the `CustomerForecast` table. All amounts are in currency units."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from tillwise.analysis.ledger.margins import COSTED_COLUMNS, compute_gross_margin
from tillwise.analysis.profiles.labels import flag_good_customers
from tillwise.analysis.threshold_study.economics import Economics
from tillwise.schemas.periods import Period

PREVIOUS_PERIOD = {"iii": "ii", "iv": "iii", "v": "iv"}  # by column suffix


def build_customer_scores(table: pd.DataFrame, level: float) -> pd.DataFrame:
    """Build the published scores from a `CustomerForecast` table. `level` is the spend level's ratio to Period IV."""
    return pd.DataFrame(
        {
            "customer": table.customer,
            "stage": table.stage,
            "expected_spend": (table.bad_v + table.good_v) * level,
            "chance_active": table.chance_active,
            "next_visit": pd.to_datetime(table.next_visit, unit="D").astype("datetime64[s]"),
        }
    )


def compute_margins(table: pd.DataFrame, fallback_margin: float, suffix: str = "v") -> np.ndarray:
    """Return each customer's expected gross margin as a fraction of spend, shape (customer_count,).

    Args:
        table: A `CustomerForecast` table.
        fallback_margin: The margin of lines without a cost, and so of all lines if the sales have no costs.
        suffix: Selects the period.
    """
    names = [f"{name}_{suffix}" for name in COSTED_COLUMNS]
    if names[0] not in table:
        return np.full(len(table), fallback_margin)
    costed_spend, costed_margin = table[names].to_numpy().T
    return compute_gross_margin(np.ones(len(table)), costed_spend, costed_margin, fallback_margin)


def compute_shop_margins(table: pd.DataFrame, fallback_margin: float) -> np.ndarray:
    """Return the coming period's `compute_margins` for the whole shop, even if there is a goal."""
    return compute_margins(table, fallback_margin, "shop" if "costed_spend_shop" in table else "v")


@dataclass(frozen=True)
class PeriodForecast:
    """The forecast as of the start of one period. Each array has shape (customer_count,).

    Attributes:
        table: The `CustomerForecast` table.
        period: Period III, IV or V.
        level: The assumed spend level, as a ratio to the previous period's.
    """

    table: pd.DataFrame
    period: Period
    level: float = 1.0

    @property
    def is_known(self) -> np.ndarray:
        """True for a customer who had bought before the period."""
        return self.table.first_day.to_numpy() < self.period.start_day

    @property
    def spend_bad(self) -> np.ndarray:
        return self._get_column("bad") * self.level

    @property
    def spend_good(self) -> np.ndarray:
        return self._get_column("good") * self.level

    @property
    def spend(self) -> np.ndarray:
        return self.spend_bad + self.spend_good

    @property
    def last_spend(self) -> np.ndarray:
        """The actual spend in the previous period."""
        return self.table[f"spend_{PREVIOUS_PERIOD[self.period.name.lower()]}"].to_numpy()

    @property
    def average_spend(self) -> np.ndarray:
        """The mean spend per period since the first visit."""
        return self._get_column("average")

    @property
    def actual_spend(self) -> np.ndarray:
        """The spend in the period, which must have ended."""
        return self._get_column("spend")

    def compute_expected_gain(self, economics: Economics) -> np.ndarray:
        """Compute the expected gain of a contact, net of its cost."""
        margin_ratios = compute_margins(self.table, economics.margin, self.period.name.lower()) / economics.margin
        return margin_ratios * economics.gain(self.spend_bad, self.spend_good) - economics.cost

    def compute_actual_gain(self, economics: Economics, top_percent: float) -> np.ndarray:
        """Compute the gain of a contact from the actual spend and the assumed uplift, before its cost.

        It applies each customer's latest margin, which reflects the period's purchases.
        """
        spend = self.actual_spend
        spend_good = spend * flag_good_customers(spend, top_percent)
        margin_ratios = compute_margins(self.table, economics.margin) / economics.margin
        return margin_ratios * economics.gain(spend - spend_good, spend_good)

    def _get_column(self, prefix: str) -> np.ndarray:
        return self.table[f"{prefix}_{self.period.name.lower()}"].to_numpy()
