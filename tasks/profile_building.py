"""Tasks from the ledger to each period's profiles, and to the components that are kept."""

from datetime import date

import pyarrow as pa
from prefect import task

from tillwise.analysis.ledger.aggregation import aggregate_category_days
from tillwise.analysis.periods import define_periods
from tillwise.analysis.profiles.customer_sums import LINE_COLUMNS, CategorySales, sum_customers
from tillwise.analysis.profiles.population import (
    DEMOGRAPHIC_COLUMNS,
    RFM_COLUMNS,
    choose_rfm_thresholds,
    complete_profile,
)
from tillwise.analysis.profiles.pruning import prune_components, summarize_components
from tillwise.config.study_settings import PeriodSettings, ProfileSettings
from tillwise.schemas.ledger_records import Category, CategoryDay, Customer, Day
from tillwise.schemas.periods import Periods
from tillwise.schemas.profile_tables import BucketSums, Component, Correlation, Profile, PublishedProfile
from tillwise.schemas.references import Ref
from tillwise.schemas.stored_ledger import Bucket
from tillwise.schemas.study_handoffs import BucketProfileSums, ComponentSelection, PeriodProfile, PeriodSums
from tillwise.storage import store
from tillwise.storage.ledger.buckets import read_lines, read_visits
from tillwise.tasks.options import CACHED_TASK, with_task_context


@task(task_run_name="Define Periods I to IV", **CACHED_TASK)
@with_task_context
def split_periods(days: Ref[Day], settings: PeriodSettings, closed_days: tuple[date, ...]) -> Periods:
    return define_periods(store.read_frame(days).day.to_numpy(), settings, closed_days)


@task(task_run_name="Sum the categories for bucket {bucket.number}", **CACHED_TASK)
@with_task_context
def sum_categories(bucket: Bucket) -> Ref[CategoryDay]:
    return store.write_table(
        aggregate_category_days(read_lines(bucket, ["customer", "day", "category", "amount"])), CategoryDay
    )


@task(task_run_name="Sum Periods I to IV for bucket {bucket.number}", **CACHED_TASK)
@with_task_context
def sum_profiles(
    bucket: Bucket,
    periods: Periods,
    categories: Ref[Category] | None,
    category_days: list[Ref[CategoryDay]],
    focus_names: tuple[str, ...] | None,
    country: str | None,
) -> BucketProfileSums:
    category_sales = None
    if categories and category_days:
        names = store.read_frame(categories).category
        category_sales = CategorySales(names, store.read_parts(category_days), read_lines(bucket, LINE_COLUMNS))
    tables, focus_categories = sum_customers(read_visits(bucket), category_sales, periods.studied, focus_names, country)
    sums = tuple(store.write_table(table, BucketSums) for table in tables)
    return BucketProfileSums(sums=sums, focus_categories=focus_categories)


@task(task_run_name="Profile Period {period_sums.period.name}", **CACHED_TASK)
@with_task_context
def build_profile(
    period_sums: PeriodSums, first_period_sums: PeriodSums, customers: Ref[Customer], settings: ProfileSettings
) -> PeriodProfile:
    rfm_inputs = store.read_parts(first_period_sums.sums, RFM_COLUMNS)
    rfm_thresholds = choose_rfm_thresholds(rfm_inputs, first_period_sums.period, settings)
    demographics = store.read_frame(customers, DEMOGRAPHIC_COLUMNS)
    profile = complete_profile(store.read_parts(period_sums.sums), demographics, period_sums.period, rfm_thresholds)
    return PeriodProfile(
        period=period_sums.period,
        table=store.write_table(profile, Profile),
        customer_count=len(profile),
        mean_spend=profile.spend.clip(lower=0).mean(),
        rfm_thresholds=rfm_thresholds,
    )


@task(task_run_name="Prune and scale the components on Period I", **CACHED_TASK)
@with_task_context
def select_components(
    first_profile: PeriodProfile, focus_categories: tuple[str, ...], settings: ProfileSettings
) -> ComponentSelection:
    components, correlations = prune_components(store.read_frame(first_profile.table), settings)
    return ComponentSelection(
        components=store.write_table(components, Component),
        correlations=store.write_table(correlations, Correlation),
        summary=summarize_components(components, settings.components, focus_categories, first_profile.rfm_thresholds),
    )


@task(task_run_name="Export the profiles of Periods I to IV", **CACHED_TASK)
@with_task_context
def export_profiles(profiles: list[PeriodProfile], customers: Ref[Customer]) -> Ref[PublishedProfile]:
    """Concatenate the profiles, with customer ids in place of codes."""
    customer_ids = store.read_arrow(customers, ["customer"])["customer"]
    with store.open_table_writer(PublishedProfile) as writer:
        for profile in profiles:
            for batch in store.read_batches(profile.table):
                batch = batch.set_column(0, "customer", customer_ids.take(batch["customer"]))
                writer.append(batch.add_column(1, "period", pa.repeat(profile.period.name, len(batch))))
        return writer.finish()
