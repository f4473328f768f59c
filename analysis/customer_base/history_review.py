"""Makes one pass over all customers' visits, for the cohorts and the horizon's back-test."""

from collections.abc import Iterable
from typing import NamedTuple

import pandas as pd

from tillwise.analysis.customer_base.cohorts import CohortCounter
from tillwise.analysis.customer_base.horizon import fit_horizon_model
from tillwise.analysis.forecast.customer_sales import CustomerSales, concatenate_sales
from tillwise.analysis.forecast.customer_sampling import select_uniform_visits
from tillwise.analysis.forecast.outliers import cap_outliers
from tillwise.analysis.forecast.purchase_history import PurchaseHistory
from tillwise.schemas.customer_base import CohortInterval, HorizonModel
from tillwise.schemas.forecast_records import Forecaster

VISIT_COLUMNS = ["customer", "day", "purchases", "spend"]


class HistoryReview(NamedTuple):
    model: HorizonModel
    cohort_interval: CohortInterval
    cohorts: pd.DataFrame  # `Cohort`


def review_history(bucket_visits: Iterable[pd.DataFrame], forecaster: Forecaster, horizon: str | None) -> HistoryReview:
    """Count the cohorts, and fit the horizon's model on the forecast's sample of customers.

    Args:
        bucket_visits: The `VISIT_COLUMNS` of each bucket's `Visit` table. One is in memory at a time.
        forecaster: The fitted forecast.
        horizon: As for `fit_horizon_model`.
    """
    plan = forecaster.plan
    counter = CohortCounter(forecaster.trading_start, plan.until, forecaster.interpurchase_prior.median_gap_days)
    samples = []
    for visits in bucket_visits:
        sales = CustomerSales(visits[VISIT_COLUMNS]).select_before(plan.until)
        counter.add_customers(PurchaseHistory(sales.visits))
        samples.append(CustomerSales(select_uniform_visits(plan, sales)))
    history = PurchaseHistory(cap_outliers(concatenate_sales(samples).visits, forecaster.outlier_cap))
    sample_weight = plan.counts.customer_count / len(history.customers)
    value_model = forecaster.models[-1].value
    model = fit_horizon_model(
        history, value_model, horizon, first_day=forecaster.trading_start, sample_weight=sample_weight
    )
    return HistoryReview(model, counter.interval, counter.build_table())
