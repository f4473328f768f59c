"""Fits all forecast models on a sample of customers, and applies them to any bucket.

The steps are `count_customers` per bucket, `plan_sampling` once, `draw_sample` per bucket, `fit_forecaster` once, and
`forecast_customers` per bucket. A run makes each a task, and `forecast_sales` performs them all in memory.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from tillwise.analysis.forecast.customer_sales import CustomerSales, concatenate_sales
from tillwise.analysis.forecast.customer_sampling import (
    compute_inclusion_probabilities,
    count_customers,
    draw_sample,
    plan_sampling,
    select_uniform_visits,
)
from tillwise.analysis.forecast.goal_features import GoalHistory
from tillwise.analysis.forecast.goal_model import fit_goal_model, forecast_goal_spend
from tillwise.analysis.forecast.margin_model import MarginHistory, has_costs
from tillwise.analysis.forecast.mbg_nbd import compute_long_run_rates
from tillwise.analysis.forecast.outliers import cap_outliers, compute_outlier_cap
from tillwise.analysis.forecast.purchase_history import PurchaseHistory
from tillwise.analysis.forecast.spend_level import Trend, build_spend_level, forecast_goal_trend, forecast_shop_trend
from tillwise.analysis.forecast.stages import classify_stages, fit_interpurchase_prior
from tillwise.analysis.forecast.value_model import (
    apply_regressions,
    blend_forecasts,
    build_latest_features,
    fit_value_model,
    forecast_spend,
)
from tillwise.analysis.forecast.visit_model import fit_visit_model, forecast_visits
from tillwise.analysis.ledger.margins import COSTED_COLUMNS
from tillwise.runtime.errors.forecast_errors import LeadTimeTooLongError, TooFewGoalBuyersError
from tillwise.schemas.forecast_records import Forecaster, PeriodModel, SamplingPlan, ValueModel
from tillwise.schemas.ledger_records import MONEY_UNIT
from tillwise.schemas.periods import Periods, to_date

MIN_GOAL_BUYERS = 10
MAX_LEAD_DAYS = 366


def fit_forecaster(
    samples: Sequence[CustomerSales],
    plan: SamplingPlan,
    periods: Periods,
    *,
    top_percent: float,
    back_test: bool = True,
) -> Forecaster:
    """Fit the models for the coming period.

    Args:
        samples: The result of `draw_sample` for each bucket.
        plan: The plan by which they were drawn.
        periods: Periods I to IV and the coming period.
        top_percent: The percentage of a period's buyers who are good customers.
        back_test: Also fit models for Periods III and IV, each on the days before it.

    Raises:
        UserError: The sales are too short, too sparse or too old, or the goal has too few buyers.
    """
    sample = concatenate_sales(samples)
    has_goal = sample.first_purchases is not None
    _validate_inputs(plan, periods, has_goal)
    visits = select_uniform_visits(plan, sample)
    outlier_cap = compute_outlier_cap(visits)
    history = PurchaseHistory(cap_outliers(visits, outlier_cap))
    goal_history = None
    if has_goal:
        goal_history = _build_goal_history(sample, outlier_cap)
        probabilities = compute_inclusion_probabilities(plan, sample)
        weight = probabilities.max() / probabilities

    forecast_periods = (*periods.studied[2:], periods.coming) if back_test else (periods.coming,)
    models = []
    for period in forecast_periods:
        until = min(period.start_day, plan.until)
        value_model = fit_value_model(
            history, period, first_day=plan.counts.first_day, top_percent=top_percent, until=until
        )
        trend = forecast_shop_trend(value_model, history)
        if goal_history is None:
            level = build_spend_level(value_model, trend, history)
            models.append(PeriodModel(value=value_model, goal=None, lag_correction=trend.lag_correction, level=level))
        else:
            models.append(_fit_goal_period_model(value_model, trend, goal_history, weight, top_percent))
    margins = []
    shop_margin = None
    if has_costs(sample.visits):
        margin_history = _build_margin_history(sample)
        margins = [margin_history.fit_model(model.value.until, model.value.period.days) for model in models]
        if has_goal:
            shop_margin = MarginHistory(visits).fit_model(plan.until, periods.coming.days)
    return Forecaster(
        periods=periods,
        plan=plan,
        trading_start=history.find_trading_start(plan.counts.first_day, plan.until),
        models=models,
        visits=fit_visit_model(history, value_model, trend.frequency_ratio),  # of the coming period, which is the last
        interpurchase_prior=fit_interpurchase_prior(history, plan.until),
        outlier_cap=outlier_cap,
        margins=margins,
        shop_margin=shop_margin,
    )


def forecast_customers(forecaster: Forecaster, sales: CustomerSales) -> pd.DataFrame:
    """Build one bucket's `CustomerForecast` table. Periods without a model in `forecaster` have no columns."""
    coming_model = forecaster.models[-1].value
    latest_start = forecaster.periods.studied[3].start_day
    until = coming_model.until
    if sales.first_purchases is None:
        goal_history = None
        shop_history = PurchaseHistory(cap_outliers(sales.visits, forecaster.outlier_cap))
        target_history = shop_history
    else:
        goal_history = _build_goal_history(sales, forecaster.outlier_cap)
        shop_history = goal_history.shop
        target_history = goal_history.goal

    features = build_latest_features(coming_model, shop_history)
    regression = apply_regressions(coming_model, features)
    span = shop_history.get_visit_span(until)
    columns = {
        "customer": shop_history.customers,
        "first_day": span.first_day.astype(np.int32),
        "last_day": span.last_day.astype(np.int32),
        "visits": span.visit_count.astype(np.int32),
        "visits_iv": shop_history.count_visits(latest_start, until).astype(np.int32),
        "spend": shop_history.sum_values(sales.visits.spend.to_numpy(), until).clip(min=0) / MONEY_UNIT,
        "shop_spend_iv": shop_history.sum_spend(latest_start, until),
        "stage": classify_stages(shop_history, until, forecaster.interpurchase_prior).astype("str"),
        "stage_iv": classify_stages(shop_history, latest_start, forecaster.interpurchase_prior).astype("str"),
    }
    for period in forecaster.periods.studied[1:]:
        columns[f"spend_{period.name.lower()}"] = target_history.sum_spend(period.start_day, period.end_day)
    for model in forecaster.models:
        value_model = model.value
        suffix = value_model.period.name.lower()
        tenure = ((value_model.until - span.first_day) / value_model.period.days).clip(min=1)
        columns[f"average_{suffix}"] = target_history.sum_spend(value_model.first_day, value_model.until) / tenure
        if value_model is coming_model:
            spend = blend_forecasts(value_model, features, regression)
        else:
            spend = forecast_spend(value_model, shop_history)
        if goal_history is not None:
            spend = forecast_goal_spend(model.goal, value_model, goal_history, spend.sum(axis=0))
        columns[f"bad_{suffix}"], columns[f"good_{suffix}"] = spend * model.lag_correction
    if forecaster.margins:
        columns |= _forecast_margin_columns(forecaster, sales)
    visit_probability, next_visit = forecast_visits(forecaster.visits, coming_model, features)
    period_days = coming_model.period.days
    spend_rate, decay_rate = compute_long_run_rates(coming_model.mbg_nbd, features.mbg_nbd_inputs) / period_days
    return pd.DataFrame(columns)[features.is_known].assign(
        chance_active=visit_probability,
        next_visit=next_visit,
        regression_rate=regression.spend / period_days,
        long_run_rate=spend_rate * coming_model.median_spend,
        decay_rate=decay_rate,
    )


def forecast_sales(
    sales: CustomerSales, periods: Periods, *, top_percent: float, seed: int
) -> tuple[Forecaster, pd.DataFrame]:
    """Sample, fit and forecast the coming period in memory. Return the models and the `CustomerForecast` table."""
    until = periods.studied[3].end_day
    plan = plan_sampling([count_customers(sales, until)], until, seed)
    forecaster = fit_forecaster([draw_sample(plan, sales)], plan, periods, top_percent=top_percent, back_test=False)
    return forecaster, forecast_customers(forecaster, sales)


def _fit_goal_period_model(
    value_model: ValueModel, shop_trend: Trend, history: GoalHistory, weight: np.ndarray, top_percent: float
) -> PeriodModel:
    trend, revenue_share = forecast_goal_trend(value_model, shop_trend, history.shop, history.goal, weight)
    goal_model = fit_goal_model(
        history,
        value_model,
        weight=weight,
        shop_forecast=forecast_spend(value_model, history.shop).sum(axis=0),
        revenue_share=revenue_share,
        top_percent=top_percent,
    )
    level = build_spend_level(value_model, trend, history.goal)
    return PeriodModel(value=value_model, goal=goal_model, lag_correction=trend.lag_correction, level=level)


def _build_goal_history(sales: CustomerSales, outlier_cap: int) -> GoalHistory:
    return GoalHistory(CustomerSales(cap_outliers(sales.visits, outlier_cap), sales.first_purchases))


def _build_margin_history(sales: CustomerSales) -> MarginHistory:
    return MarginHistory(sales.visits, "" if sales.first_purchases is None else "goal_")


def _forecast_margin_columns(forecaster: Forecaster, sales: CustomerSales) -> dict[str, np.ndarray]:
    history = _build_margin_history(sales)
    rates_by_suffix = {}
    for model, margin_model in zip(forecaster.models, forecaster.margins, strict=True):
        rates_by_suffix[model.value.period.name.lower()] = history.forecast_rates(margin_model, model.value.until)
    if forecaster.shop_margin is not None:
        shop_history = MarginHistory(sales.visits)
        rates_by_suffix["shop"] = shop_history.forecast_rates(forecaster.shop_margin, forecaster.plan.until)
    columns: dict[str, np.ndarray] = {}
    for suffix, rates in rates_by_suffix.items():
        columns |= {f"{name}_{suffix}": values for name, values in zip(COSTED_COLUMNS, rates, strict=True)}
    return columns


def _validate_inputs(plan: SamplingPlan, periods: Periods, has_goal: bool) -> None:
    last_date = to_date(plan.until - 1)
    if periods.coming.start_day - plan.until > MAX_LEAD_DAYS:
        raise LeadTimeTooLongError(str(periods.coming), last_date)
    if has_goal and plan.counts.goal_buyer_count < MIN_GOAL_BUYERS:
        raise TooFewGoalBuyersError(plan.counts.goal_buyer_count, MIN_GOAL_BUYERS, last_date)
