"""Holds a run's loaded forecasts, for the services that select and summarize the targets."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from tillwise.analysis.forecast.period_forecast import PeriodForecast, compute_margins
from tillwise.schemas.forecast_records import ForecastDriver, Forecasts, SpendLevel
from tillwise.schemas.periods import Periods
from tillwise.services.forecasts import read_forecast_table


@dataclass(frozen=True)
class CampaignForecasts:
    """The forecasts of every known customer."""

    table: pd.DataFrame  # the `CustomerForecast` table, sorted by customer code
    periods: Periods
    levels: tuple[SpendLevel, ...]  # for Periods III, IV and V
    drivers: dict[ForecastDriver, float]

    @property
    def period_iii(self) -> PeriodForecast:
        return PeriodForecast(self.table, self.periods.studied[2], self.levels[0].ratio)

    @property
    def period_iv(self) -> PeriodForecast:
        return PeriodForecast(self.table, self.periods.studied[3], self.levels[1].ratio)

    def get_coming_forecast(self, level: SpendLevel) -> PeriodForecast:
        """Return the coming period's forecast at `level`."""
        return PeriodForecast(self.table, self.periods.coming, level.ratio)

    def compute_coming_spend(self, level: SpendLevel) -> pd.DataFrame:
        """Return `customer`, `spend_bad` and `spend_good` for the whole coming period at `level`.

        `ticket` and `ticket_visit_count` stand in for the uplift features, which a first run does not compute.
        """
        forecast = self.get_coming_forecast(level)
        return self.table[["customer"]].assign(
            spend_bad=forecast.spend_bad,
            spend_good=forecast.spend_good,
            ticket=self.table.spend / self.table.visits,
            ticket_visit_count=self.table.visits,
        )

    def get_margins(self, fallback_margin: float) -> np.ndarray:
        """Return each customer's expected gross margin ÷ spend. Lines without a cost have `fallback_margin`."""
        return compute_margins(self.table, fallback_margin)

    def align_customers(self, customers: pd.DataFrame) -> pd.DataFrame:
        """Return the rows of the ledger's `Customer` table in the order of the forecasts."""
        return customers.take(self.table.customer).reset_index(drop=True)


def load_forecasts(forecasts: Forecasts) -> CampaignForecasts:
    """Read the stored forecasts."""
    return CampaignForecasts(read_forecast_table(forecasts), forecasts.periods, forecasts.levels, forecasts.drivers)
