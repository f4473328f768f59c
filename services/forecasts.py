"""Reads the forecast's inputs from the stored ledger, and stores and reads its samples and results."""

import pandas as pd

from tillwise.analysis.forecast.customer_sales import GOAL_COLUMNS, CustomerSales, split_sales_by_goal
from tillwise.schemas.forecast_records import BucketSample, FirstPurchase, Forecasts, Goal, GoalVisit
from tillwise.schemas.stored_ledger import Bucket
from tillwise.storage import store
from tillwise.storage.ledger.buckets import read_lines, read_visits


def read_customer_sales(bucket: Bucket, goal: Goal | None) -> CustomerSales:
    """Read one bucket's visits. Its lines are read only if there is a `goal`."""
    visits = read_visits(bucket)
    if goal is None:
        return CustomerSales(visits)
    return split_sales_by_goal(visits, read_lines(bucket, GOAL_COLUMNS), goal)


def write_sample(sales: CustomerSales) -> BucketSample:
    first_purchases = None
    if sales.first_purchases is not None:
        first_purchases = store.write_table(sales.first_purchases, FirstPurchase)
    return BucketSample(visits=store.write_table(sales.visits, GoalVisit), first_purchases=first_purchases)


def read_sample(sample: BucketSample) -> CustomerSales:
    visits = store.read_frame(sample.visits)
    if sample.first_purchases is None:
        return CustomerSales(visits)
    return CustomerSales(visits, store.read_frame(sample.first_purchases))


def read_forecast_table(forecasts: Forecasts) -> pd.DataFrame:
    """Read the `CustomerForecast` table of all buckets, sorted by customer."""
    return store.read_parts(forecasts.parts).sort_values("customer", kind="stable", ignore_index=True)
