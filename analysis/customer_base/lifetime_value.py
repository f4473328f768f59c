"""Computes each customer's spend over the horizon and its discounted margin, and sums them by stage."""

from dataclasses import dataclass
from datetime import timedelta

import numpy as np
import pandas as pd

from tillwise.analysis.customer_base.horizon import DAYS_PER_YEAR, MIN_SPEND, build_interval, integrate_decay
from tillwise.analysis.forecast.period_forecast import compute_shop_margins
from tillwise.config.campaign_settings import Stage
from tillwise.schemas.customer_base import CohortInterval, CustomerBaseSummary, HorizonModel, ValueAtRisk
from tillwise.schemas.forecast_records import STAGES

LONG_RUN_WEIGHT = 0.45  # of the MBG/NBD model in a customer's share of the total; the regression has the rest
LONG_RUN_HALVING_VISITS = 5  # the visit count at which that weight is halved
VALUE_COLUMNS = ["horizon_spend", "lifetime_value"]


@dataclass(frozen=True)
class Valuation:
    """The `CustomerValue`, `StageValue` and `StageMigration` tables, and their summary."""

    values: pd.DataFrame
    stages: pd.DataFrame
    migration: pd.DataFrame
    summary: CustomerBaseSummary


def compute_customer_values(
    table: pd.DataFrame, model: HorizonModel, *, fallback_margin: float, discount_rate: float
) -> pd.DataFrame:
    """Build the `CustomerValue` table.

    A customer's daily spend decays exponentially, so with δ = ln(1 + `discount_rate`) ÷ 365.25:

        lifetime value = margin × daily spend × ∫ exp(−(decay rate + δ) t) dt, over the horizon's days

    Args:
        table: The `CustomerForecast` table of all customers.
        model: The horizon and its calibration.
        fallback_margin: The gross margin of lines without a cost, as a fraction of their amount.
        discount_rate: Per year.
    """
    decay_rate = table.decay_rate.to_numpy()
    effective_days = integrate_decay(decay_rate, model.horizon.days)
    long_run_spend = table.long_run_rate.to_numpy() * effective_days
    regression_spend = table.regression_rate.to_numpy() * effective_days
    weight = LONG_RUN_WEIGHT / (1 + table.visits.to_numpy() / LONG_RUN_HALVING_VISITS)
    shares = _normalize(weight * _normalize(long_run_spend) + (1 - weight) * _normalize(regression_spend))
    horizon_spend = shares * model.calibration * long_run_spend.sum()

    daily_discount = np.log1p(discount_rate) / DAYS_PER_YEAR
    discount_factor = integrate_decay(decay_rate + daily_discount, model.horizon.days) / effective_days
    lifetime_value = compute_shop_margins(table, fallback_margin) * horizon_spend * discount_factor
    as_of_days = pd.Series(model.horizon.start_day - 1, table.index, dtype="int32[pyarrow]")
    return pd.DataFrame(
        {
            "as_of": as_of_days.astype("date32[pyarrow]"),
            "horizon_spend": horizon_spend,
            "lifetime_value": lifetime_value,
        }
    )


def value_customer_base(
    table: pd.DataFrame,
    model: HorizonModel,
    cohort_interval: CohortInterval,
    *,
    fallback_margin: float,
    discount_rate: float,
) -> Valuation:
    """Value every customer and sum the values. The arguments are those of `compute_customer_values`."""
    values = compute_customer_values(table, model, fallback_margin=fallback_margin, discount_rate=discount_rate)
    customers = values[VALUE_COLUMNS].assign(
        from_stage=pd.Categorical(table.stage_iv, STAGES), to_stage=pd.Categorical(table.stage, STAGES), customers=1
    )
    totals = customers.groupby(["from_stage", "to_stage"], dropna=False).sum().reset_index()
    totals["share"] = totals.customers / totals.groupby("from_stage", dropna=False).customers.transform("sum")
    stages = totals.groupby("to_stage", observed=False)[["customers", *VALUE_COLUMNS]].sum()
    migration = totals[["from_stage", "to_stage", "customers", "share", "lifetime_value"]]

    outcomes = migration[migration.from_stage == Stage.SLIPPING]
    at_risk = ValueAtRisk(
        customers=stages.customers[Stage.SLIPPING],
        lifetime_value=stages.lifetime_value[Stage.SLIPPING],
        lapse_rate=None if outcomes.empty else outcomes.share[outcomes.to_stage == Stage.LAPSED].sum(),
    )
    summary = CustomerBaseSummary(
        as_of=model.horizon.start - timedelta(days=1),
        horizon=model.horizon,
        horizon_length=model.length,
        discount_rate=discount_rate,
        customers=len(table),
        horizon_spend=build_interval(values.horizon_spend.sum(), model.spread),
        lifetime_value=build_interval(values.lifetime_value.sum(), model.spread),
        at_risk=at_risk,
        backtests=model.backtests,
        cohort_interval=cohort_interval,
        notes=model.notes,
    )
    return Valuation(
        values=values,
        stages=stages.reset_index(names="stage").astype({"stage": "str"}),
        migration=migration.astype({"from_stage": "str", "to_stage": "str"}),
        summary=summary,
    )


def _normalize(spend: np.ndarray) -> np.ndarray:
    return spend / max(spend.sum(), MIN_SPEND)
