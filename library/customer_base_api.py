"""Values the customer base from a frame of sales, in its ids, dates and currency."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np
import pandas as pd

from tillwise.analysis.customer_base.annual_budgets import TypicalCampaign, build_budget_table
from tillwise.analysis.customer_base.history_review import review_history
from tillwise.analysis.customer_base.lifetime_value import value_customer_base
from tillwise.config.lifetime_value import DEFAULT_DISCOUNT_RATE, LifetimeValueSettings
from tillwise.library.forecast_api import forecast_next_period
from tillwise.library.frame_ledger import LedgerFrames
from tillwise.library.uplift_arguments import convert_to_floats, parse_costs
from tillwise.library.validation import parse_arguments
from tillwise.report.messages import render_note
from tillwise.runtime.errors import UserError
from tillwise.schemas.customer_base import CustomerBaseSummary


@dataclass(frozen=True)
class CustomerBaseFrames:
    """The value of the customer base. The tables have the columns of a run's files in `customer_base/`.

    Attributes:
        customers: One row per known customer: `customer`, `stage`, `as_of`, `horizon_spend` and `lifetime_value`.
        stages: The totals by stage.
        migration: The customers by their stage a period ago and now.
        cohorts: Retention and revenue by acquisition cohort.
        summary: The totals with their 95% intervals, the value at risk, the back-tests, and the notes as sentences.
    """

    customers: pd.DataFrame
    stages: pd.DataFrame
    migration: pd.DataFrame
    cohorts: pd.DataFrame
    summary: CustomerBaseSummary


def forecast_lifetime_value(
    sales: pd.DataFrame | LedgerFrames,
    *,
    length: str,
    margin: float,
    horizon: str | None = None,
    discount_rate: float = DEFAULT_DISCOUNT_RATE,
    start: date | str | None = None,
    top_percent: float = 10,
    seed: int = 0,
    country: str | None = None,
    closed_days: Sequence[date | str] = (),
    accepted_days: Sequence[str] = (),
) -> CustomerBaseFrames:
    """Forecast each customer's spend over a horizon and its discounted gross margin, as a run does.

    Args:
        sales: A frame with the columns customer, date, amount and optionally cost, or the result of
            `ledger_from_frame`.
        length: The length of the forecast's periods, such as "3 months". Migration between stages covers one period.
        margin: The gross margin of the lines without a cost, as a fraction of their amount.
        horizon: A length such as "24 months". The default is 12 months, shortened to the length of the sales.
        discount_rate: Per year, as a fraction.
        start: Sales from this day on are not used. The horizon begins the day after the last sale that is used.
        top_percent: As for `score_customers`.
        seed: Selects the training sample of a large shop.
        country: For the health check, as the setting of this name.
        closed_days: For the health check, as the setting of this name.
        accepted_days: For the health check, as the setting of this name.

    Raises:
        UserError: An argument is invalid, or the sales fail the health check or are too few for a forecast.
    """
    settings = parse_arguments(LifetimeValueSettings, horizon=horizon, discount_rate=discount_rate)
    if not 0 < margin <= 1:
        raise UserError(f"margin must be above 0 and at most 1, and is {margin}. Write 30% as 0.3.")
    forecast = forecast_next_period(
        sales,
        length=length,
        start=start,
        top_percent=top_percent,
        seed=seed,
        country=country,
        closed_days=closed_days,
        accepted_days=accepted_days,
    )
    review = review_history([forecast.source.sales.visits], forecast.forecaster, settings.horizon)
    valuation = value_customer_base(
        forecast.table,
        review.model,
        review.cohort_interval,
        fallback_margin=margin,
        discount_rate=settings.discount_rate,
    )
    notes = tuple(map(render_note, valuation.summary.notes))
    return CustomerBaseFrames(
        customers=forecast.source.decode_customers(forecast.table[["customer", "stage"]].join(valuation.values)),
        stages=valuation.stages,
        migration=valuation.migration,
        cohorts=review.cohorts,
        summary=valuation.summary.model_copy(update={"notes": notes}),
    )


def estimate_annual_budgets(
    gains: pd.DataFrame,
    *,
    costs: Mapping[str, float] | pd.Series | pd.DataFrame | float,
    campaigns_per_year: float,
    effect_bounds: tuple[float, float],
) -> pd.DataFrame:
    """Estimate what a year of equal campaigns would earn at several budgets, as a run does.

    Args:
        gains: One campaign's expected profits net of `costs`, as for `allocate`.
        costs: The cost per contact, as for `allocate`.
        campaigns_per_year: The number of campaigns among which each budget is divided.
        effect_bounds: The 95% interval of the effect, as multiples of its mean, such as (0.5, 1.5).

    Returns:
        The columns of a run's `budgets.parquet`, by ascending budget. It is empty if no contact with a cost pays.

    Raises:
        UserError: An argument is invalid.
    """
    if not isinstance(gains, pd.DataFrame) or not len(gains.columns):
        raise UserError("gains must be a frame with a row for each customer and a column for each action.")
    if not 0 < campaigns_per_year < np.inf:
        raise UserError(f"campaigns_per_year must be above 0, and is {campaigns_per_year}.")
    if len(effect_bounds) != 2 or not effect_bounds[0] <= 1 <= effect_bounds[1]:
        raise UserError(f"effect_bounds must be two numbers on either side of 1, and is {effect_bounds}.")
    gain_values = convert_to_floats(gains, "gains")
    cost_values = parse_costs(costs, gains, is_allowed=~np.isnan(gain_values))
    campaign = TypicalCampaign(gain_values, cost_values, caps=[None] * len(gains.columns), max_contacts=None)
    return build_budget_table(campaign, campaigns_per_year, None, lambda _rows, _actions: effect_bounds)
