"""Forecasts each customer: trains on a sample of all buckets, and then applies the models to each bucket."""

from prefect import unmapped
from prefect.futures import PrefectFuture, PrefectFutureList

from tillwise.analysis.forecast.customer_sampling import plan_sampling
from tillwise.schemas.forecast_records import CustomerForecast, Forecaster, Goal
from tillwise.schemas.periods import Periods
from tillwise.schemas.references import Ref
from tillwise.schemas.stored_ledger import Ledger
from tillwise.tasks.customer_forecasting import count_bucket_customers, forecast_bucket, sample_bucket, train_forecaster


def submit_forecast_training(
    ledger: Ledger, periods: Periods, top_percent: float, seed: int, goal: Goal | None = None
) -> PrefectFuture[Forecaster]:
    """Draw the sample and submit the training, which can then run concurrently with the threshold study."""
    until = periods.studied[3].end_day
    bucket_counts = count_bucket_customers.map(ledger.buckets, unmapped(goal), unmapped(until)).result()
    plan = plan_sampling(bucket_counts, until, seed)
    samples = sample_bucket.map(ledger.buckets, unmapped(goal), unmapped(plan)).result()
    return train_forecaster.submit(tuple(samples), plan, periods, top_percent)


def submit_forecasts(
    ledger: Ledger, forecaster: Forecaster, goal: Goal | None = None
) -> PrefectFutureList[Ref[CustomerForecast]]:
    """Submit each bucket's forecast. `goal` must be the one with which `forecaster` was trained."""
    return forecast_bucket.map(ledger.buckets, unmapped(goal), unmapped(forecaster))
