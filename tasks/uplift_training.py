"""Tasks that train the uplift model on the finished campaigns."""

from prefect import task

from tillwise.schemas.forecast_records import CustomerForecast, Goal
from tillwise.schemas.ledger_records import Category, Customer
from tillwise.schemas.references import Ref
from tillwise.schemas.stored_ledger import Bucket
from tillwise.schemas.uplift_handoffs import StoredUpliftModel, TrainingSample, UpliftBucket
from tillwise.schemas.uplift_records import AssumedUplifts, LearningPlan, PastMember
from tillwise.services.uplift_model import build_training_sample, build_uplift_bucket, fit_and_store_model
from tillwise.storage import store
from tillwise.tasks.options import CACHED_TASK, with_task_context


@task(task_run_name="Sample the finished campaigns' members", **CACHED_TASK)
@with_task_context
def sample_training_members(
    plan: LearningPlan,
    members: Ref[PastMember],
    buckets: tuple[Bucket, ...],
    categories: Ref[Category] | None,
    customer_count: int,
    seed: int,
) -> TrainingSample:
    return build_training_sample(plan, members, buckets, categories, customer_count, seed)


@task(task_run_name="Compute the uplift features of bucket {bucket.number}", **CACHED_TASK)
@with_task_context
def compute_uplift_features(
    bucket: Bucket, sample: TrainingSample, customers: Ref[Customer], goal: Goal | None
) -> UpliftBucket:
    return build_uplift_bucket(bucket, sample, customers, goal)


@task(task_run_name="Train the uplift model", **CACHED_TASK)
@with_task_context
def train_uplift_model(
    assumed: dict[str, AssumedUplifts],
    plan: LearningPlan,
    buckets: tuple[UpliftBucket, ...],
    forecast_parts: tuple[Ref[CustomerForecast], ...],
    level: float,
    seed: int,
    currency: str | None,
) -> StoredUpliftModel:
    forecast = store.read_parts(forecast_parts, ["customer", "bad_v", "good_v"])
    return fit_and_store_model(assumed, plan, buckets, forecast, level, seed, currency)
