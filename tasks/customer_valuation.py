"""Tasks that value the customer base."""

from prefect import task

from tillwise.analysis.customer_base.history_review import VISIT_COLUMNS, review_history
from tillwise.analysis.customer_base.lifetime_value import value_customer_base
from tillwise.schemas.campaign_handoffs import CampaignPlan, StoredGains
from tillwise.schemas.customer_base import AnnualBudget, Cohort, CustomerBase, CustomerHistory, CustomerValue
from tillwise.schemas.forecast_records import Forecaster, Forecasts
from tillwise.schemas.ledger_records import Customer
from tillwise.schemas.references import Ref
from tillwise.schemas.stored_ledger import Bucket
from tillwise.schemas.uplift_handoffs import StoredUpliftModel
from tillwise.services.campaign_forecasts import load_forecasts
from tillwise.services.customer_base import append_values_to_scores, compute_annual_budgets, store_customer_base
from tillwise.services.forecasts import read_forecast_table
from tillwise.services.target_selection import load_gains
from tillwise.services.uplift_model import join_uplift_features, load_uplift_model
from tillwise.storage import store
from tillwise.storage.ledger.buckets import read_visits
from tillwise.tasks.options import CACHED_TASK, with_task_context


@task(task_run_name="Count the cohorts and back-test the horizon", **CACHED_TASK)
@with_task_context
def review_customer_history(
    buckets: tuple[Bucket, ...], forecaster: Forecaster, horizon: str | None
) -> CustomerHistory:
    review = review_history((read_visits(bucket, VISIT_COLUMNS) for bucket in buckets), forecaster, horizon)
    cohorts = store.write_table(review.cohorts, Cohort)
    return CustomerHistory(model=review.model, cohort_interval=review.cohort_interval, cohorts=cohorts)


@task(task_run_name="Compute the lifetime values", **CACHED_TASK)
@with_task_context
def value_customers(
    forecasts: Forecasts, history: CustomerHistory, margin: float, discount_rate: float
) -> CustomerBase:
    valuation = value_customer_base(
        read_forecast_table(forecasts),
        history.model,
        history.cohort_interval,
        fallback_margin=margin,
        discount_rate=discount_rate,
    )
    return store_customer_base(valuation, history)


@task(task_run_name="Add the lifetime values to the scores", **CACHED_TASK)
@with_task_context
def add_lifetime_values(plan: CampaignPlan, values: Ref[CustomerValue]) -> CampaignPlan:
    return append_values_to_scores(plan, values)


@task(task_run_name="Compare annual budgets", **CACHED_TASK)
@with_task_context
def compare_annual_budgets(
    gains: StoredGains,
    forecasts: Forecasts,
    history: CustomerHistory,
    uplift_model: StoredUpliftModel,
    customers: Ref[Customer],
    *,
    has_goal: bool,
) -> Ref[AnnualBudget]:
    loaded_forecasts = load_forecasts(forecasts)
    table = compute_annual_budgets(
        gains.spec,
        load_gains(gains),
        loaded_forecasts,
        horizon_model=history.model,
        has_goal=has_goal,
        uplift_model=load_uplift_model(uplift_model),
        uplift_features=join_uplift_features(uplift_model, loaded_forecasts.compute_coming_spend(gains.spec.level)),
        customers=store.read_frame(customers),
    )
    return store.write_table(table, AnnualBudget)
