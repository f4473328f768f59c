"""Trains, stores and loads a run's uplift model."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from tillwise.analysis.forecast.customer_sales import GOAL_COLUMNS, split_sales_by_goal
from tillwise.analysis.ledger.margins import COSTED_COLUMNS
from tillwise.analysis.uplift.carryover import add_later_contacts
from tillwise.analysis.uplift.history_features import (
    MAX_CATEGORY_COUNT,
    compute_bucket_features,
    select_largest_categories,
)
from tillwise.analysis.uplift.model_fitting import fit_uplift_model
from tillwise.analysis.uplift.responder_segments import ResponderSegment, find_responder_segments
from tillwise.analysis.uplift.training_set import sample_members
from tillwise.report.messages.uplift_messages import describe_segment
from tillwise.schemas.forecast_records import Goal
from tillwise.schemas.ledger_records import Category, Customer
from tillwise.schemas.periods import Periods
from tillwise.schemas.references import Ref
from tillwise.schemas.stored_ledger import Bucket, Ledger
from tillwise.schemas.uplift_handoffs import StoredUpliftModel, TrainingSample, UpliftBucket
from tillwise.schemas.uplift_records import (
    AssumedUplifts,
    LearningPlan,
    PastCampaign,
    PastMember,
    Responders,
    SampledMember,
    TrainingExample,
    UpliftFeatures,
    UpliftModel,
)
from tillwise.storage import store
from tillwise.storage.ledger.buckets import read_lines, read_visits


def build_learning_plan(campaigns: Sequence[PastCampaign], ledger: Ledger, periods: Periods) -> LearningPlan:
    """Plan to learn from `campaigns` with the sales until the end of Period IV."""
    return LearningPlan(
        margin=ledger.summary.margin,
        campaigns=campaigns,
        first_day=ledger.summary.first_day,
        as_of=periods.studied[-1].end,
        horizon_days=periods.coming.days,
    )


def build_training_sample(
    plan: LearningPlan,
    members: Ref[PastMember],
    buckets: Sequence[Bucket],
    categories: Ref[Category] | None,
    customer_count: int,
    seed: int,
) -> TrainingSample:
    """Add the largest categories to `plan`, and bound the number of `members`."""
    names = store.read_frame(categories).category.tolist() if categories else []
    line_counts = np.zeros(len(names), int)
    if len(names) > MAX_CATEGORY_COUNT:
        for bucket in buckets:
            codes = read_lines(bucket, ["category"]).category  # −1 is no category
            line_counts += np.bincount(codes + 1, minlength=len(names) + 1)[1:]
    plan = plan.model_copy(update={"categories": select_largest_categories(names, line_counts)})

    all_members = add_later_contacts(store.read_frame(members), plan.campaigns)
    sample = sample_members(all_members, customer_count, seed)
    return TrainingSample(plan=plan, members=store.write_table(sample, SampledMember), customer_count=customer_count)


def build_uplift_bucket(
    bucket: Bucket, sample: TrainingSample, customers: Ref[Customer], goal: Goal | None
) -> UpliftBucket:
    """Compute and store one bucket's training examples, and its current customers' features."""
    visits = read_visits(bucket, ["purchases", "spend", *COSTED_COLUMNS])
    lines = None
    if goal:
        lines = read_lines(bucket, GOAL_COLUMNS)
        visits = split_sales_by_goal(visits, lines, goal).visits
    elif sample.plan.categories:
        lines = read_lines(bucket, ["customer", "day", "category"])
    members = store.read_frame(sample.members)
    demographics = store.read_frame(customers, ["gender", "age", "birth_day"])
    examples, features = compute_bucket_features(sample.plan, members, visits, lines=lines, demographics=demographics)
    features = features[features.customer < sample.customer_count]
    return UpliftBucket(
        examples=store.write_table(examples, TrainingExample), features=store.write_table(features, UpliftFeatures)
    )


def fit_and_store_model(
    assumed: dict[str, AssumedUplifts],
    plan: LearningPlan,
    buckets: Sequence[UpliftBucket],
    forecast: pd.DataFrame,
    level: float,
    seed: int,
    currency: str | None = None,
) -> StoredUpliftModel:
    """Fit the model, and store it with its `Responders` table.

    Args:
        assumed: The user's assumed uplifts, by action.
        plan: The plan with which the features were computed.
        buckets: The features of all buckets.
        forecast: The spend forecast's `customer`, `bad_v` and `good_v`.
        level: The factor that scales the forecast to the coming period.
        seed: Seeds the Gibbs sampler.
        currency: Formats the amounts in the segments' descriptions.
    """
    features = [bucket.features for bucket in buckets]
    spend = forecast[["customer"]].assign(spend_bad=level * forecast.bad_v, spend_good=level * forecast.good_v)
    customers = _join_features(features, spend)
    model = fit_uplift_model(assumed, plan, store.read_parts(bucket.examples for bucket in buckets), customers, seed)
    fitted = store.write_file(lambda path: path.write_text(model.model_dump_json(), encoding="utf-8"))
    if not model.action_models:
        return StoredUpliftModel(assumed=assumed, fitted=fitted)
    responders = store.write_table(build_responder_table(model, customers, currency), Responders)
    return StoredUpliftModel(assumed=assumed, fitted=fitted, features=features, responders=responders)


def build_responder_table(model: UpliftModel, customers: pd.DataFrame, currency: str | None = None) -> pd.DataFrame:
    """Return the `Responders` table. `customers` is as `join_uplift_features` returns it, for all customers."""
    segments = find_responder_segments(model, customers)
    table = pd.DataFrame(segments, columns=ResponderSegment._fields)
    table["group"] = [describe_segment(segment.group, currency) for segment in segments]
    dtypes = {name: str(dtype) for name, dtype in Responders.to_schema().dtypes.items()}
    return table.astype(dtypes | {"action": "str", "group": "str"})


def load_uplift_model(stored: StoredUpliftModel) -> UpliftModel:
    """Return the fitted model, or one with only the assumed uplifts if none was fitted."""
    if stored.fitted is None:
        return UpliftModel(assumed=stored.assumed)
    return UpliftModel.model_validate_json(store.get_path(stored.fitted).read_bytes())


def join_uplift_features(stored: StoredUpliftModel, spend: pd.DataFrame) -> pd.DataFrame:
    """Add the model's features to a frame of `customer`, `spend_bad` and `spend_good`, and keep its row order."""
    return _join_features(stored.features, spend) if stored.features else spend


def _join_features(parts: Sequence[Ref[UpliftFeatures]], spend: pd.DataFrame) -> pd.DataFrame:
    features = store.read_parts(parts)
    row_by_customer = np.empty(features.customer.max() + 1, np.intp)
    row_by_customer[features.customer.to_numpy()] = np.arange(len(features))
    aligned = features.take(row_by_customer[spend.customer.to_numpy()]).set_axis(spend.index)
    return aligned.assign(spend_bad=spend.spend_bad, spend_good=spend.spend_good)
