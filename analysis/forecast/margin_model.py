"""Forecasts each customer's gross margin as a fraction of their spend.

It is the margin of the customer's recent purchases, shrunk to the shop's. The strength of the shrinkage is the one that
best predicts the latest period from the days before it. The costed share of spend is forecast in the same way, so that
the margin that is assumed for lines without a cost can be applied afterwards.
"""

import numpy as np
import pandas as pd

from tillwise.analysis.forecast.purchase_history import PurchaseHistory
from tillwise.analysis.ledger.margins import COSTED_COLUMNS
from tillwise.schemas.forecast_records import MarginModel
from tillwise.schemas.ledger_records import MONEY_UNIT

HALF_LIFE_DAYS = 180
PRIOR_VISIT_COUNTS = (1.0, 0.03, 0.1, 0.3, 3.0, 10.0, 30.0, 100.0)  # the candidates; the first wins a tie
MIN_SPEND = 1e-9  # avoids a division by zero
RATE_BOUNDS = np.array([[0.0, 1.0], [-2.0, 1.0]])  # of each costed column; a return within a visit can exceed them


class MarginHistory:
    """The purchases of a `GoalVisit` table that has the `COSTED_COLUMNS`.

    Args:
        visits: Sorted by customer and day.
        prefix: "goal_" for the spend on the goal.
    """

    def __init__(self, visits: pd.DataFrame, prefix: str = "") -> None:
        self._history = PurchaseHistory(visits)
        values = visits[[prefix + name for name in ("spend", *COSTED_COLUMNS)]].to_numpy().T / MONEY_UNIT
        self._values = values * (values[0] > 0)

    def fit_model(self, until: int, period_days: int) -> MarginModel:
        """Fit the model on the days before `until`."""
        spend = self._values[0, self._history.day < until]
        median_spend = np.median(spend[spend > 0]) if spend.any() else 1.0
        origin = until - period_days
        earlier_sums = self._sum_decayed(origin)
        earlier_rates = _compute_shop_rates(earlier_sums)
        is_latest = self._history.day >= origin
        latest_sums = np.array([self._history.sum_values(values * is_latest, until) for values in self._values])
        latest_spend = latest_sums[0]

        def compute_error(prior_spend: float) -> float:
            rates = _shrink_rates(earlier_sums, earlier_rates, prior_spend)
            residuals = latest_sums[2] - rates[1] * latest_spend
            return float((residuals**2 / (latest_spend + MIN_SPEND)).sum())

        prior_spend = min((count * median_spend for count in PRIOR_VISIT_COUNTS), key=compute_error)
        return MarginModel(shop_rates=_compute_shop_rates(self._sum_decayed(until)), prior_spend=prior_spend)

    def forecast_rates(self, model: MarginModel, until: int) -> np.ndarray:
        """Forecast the `COSTED_COLUMNS` per unit of spend from the days before `until`, shape (2, customer_count)."""
        return _shrink_rates(self._sum_decayed(until), model.shop_rates, model.prior_spend)

    def _sum_decayed(self, until: int) -> np.ndarray:
        """Return the sums of the spend and the `COSTED_COLUMNS`, shape (3, customer_count)."""
        half_lives = np.array([HALF_LIFE_DAYS])
        return np.vstack([self._history.sum_decayed(values, until, half_lives) for values in self._values])


def has_costs(visits: pd.DataFrame) -> bool:
    return COSTED_COLUMNS[0] in visits


def _compute_shop_rates(sums: np.ndarray) -> list[float]:
    totals = sums.sum(axis=1)
    return (totals[1:] / (totals[0] + MIN_SPEND)).tolist()


def _shrink_rates(sums: np.ndarray, shop_rates: list[float], prior_spend: float) -> np.ndarray:
    rates = (sums[1:] + prior_spend * np.array(shop_rates)[:, None]) / (sums[0] + prior_spend)
    return rates.clip(RATE_BOUNDS[:, :1], RATE_BOUNDS[:, 1:])
