"""Wires the uplift model: compute the features bucket by bucket, and then train one model."""

from collections.abc import Sequence

from prefect import unmapped

from tillwise.schemas.forecast_records import Forecasts, Goal
from tillwise.schemas.references import Ref
from tillwise.schemas.stored_ledger import Ledger
from tillwise.schemas.uplift_handoffs import StoredUpliftModel
from tillwise.schemas.uplift_records import AssumedUplifts, PastCampaign, PastMember
from tillwise.services.uplift_model import build_learning_plan
from tillwise.tasks.uplift_training import compute_uplift_features, sample_training_members, train_uplift_model


def learn_uplift(
    ledger: Ledger,
    forecasts: Forecasts,
    assumed: dict[str, AssumedUplifts],
    campaigns: Sequence[PastCampaign],
    members: Ref[PastMember] | None,
    *,
    level: float,
    goal: Goal | None = None,
    seed: int = 0,
    currency: str | None = None,
) -> StoredUpliftModel:
    """Train the model on `campaigns`. Without any, no task runs. `level` scales `forecasts` to the coming period."""
    if not campaigns or members is None:
        return StoredUpliftModel(assumed=assumed)
    plan = build_learning_plan(campaigns, ledger, forecasts.periods)
    sample = sample_training_members(plan, members, ledger.buckets, ledger.categories, ledger.summary.customers, seed)
    buckets = compute_uplift_features.map(ledger.buckets, unmapped(sample), unmapped(ledger.customers), unmapped(goal))
    return train_uplift_model(assumed, sample.plan, tuple(buckets.result()), forecasts.parts, level, seed, currency)
