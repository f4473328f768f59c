"""Tasks that forecast each customer. They take no cost or uplift, so a change of economics reuses their cache."""

from prefect import task

from tillwise.analysis.forecast.customer_sampling import count_customers, draw_sample
from tillwise.analysis.forecast.forecaster import fit_forecaster, forecast_customers
from tillwise.schemas.forecast_records import (
    BucketSample,
    CustomerCounts,
    CustomerForecast,
    Forecaster,
    Goal,
    SamplingPlan,
)
from tillwise.schemas.periods import Periods
from tillwise.schemas.references import Ref
from tillwise.schemas.stored_ledger import Bucket
from tillwise.services.forecasts import read_customer_sales, read_sample, write_sample
from tillwise.storage import store
from tillwise.tasks.options import CACHED_TASK, with_task_context


@task(task_run_name="Count the customers of bucket {bucket.number}", **CACHED_TASK)
@with_task_context
def count_bucket_customers(bucket: Bucket, goal: Goal | None, until: int) -> CustomerCounts:
    return count_customers(read_customer_sales(bucket, goal), until)


@task(task_run_name="Sample bucket {bucket.number}", **CACHED_TASK)
@with_task_context
def sample_bucket(bucket: Bucket, goal: Goal | None, plan: SamplingPlan) -> BucketSample:
    sales = read_customer_sales(bucket, goal)
    return write_sample(draw_sample(plan, sales))


@task(task_run_name="Train the forecast models", **CACHED_TASK)
@with_task_context
def train_forecaster(
    samples: tuple[BucketSample, ...], plan: SamplingPlan, periods: Periods, top_percent: float
) -> Forecaster:
    sales = [read_sample(sample) for sample in samples]
    return fit_forecaster(sales, plan, periods, top_percent=top_percent)


@task(task_run_name="Forecast bucket {bucket.number}", **CACHED_TASK)
@with_task_context
def forecast_bucket(bucket: Bucket, goal: Goal | None, forecaster: Forecaster) -> Ref[CustomerForecast]:
    sales = read_customer_sales(bucket, goal)
    return store.write_table(forecast_customers(forecaster, sales), CustomerForecast)
