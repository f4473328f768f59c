"""Defines the records that the uplift tasks exchange."""

from tillwise.schemas.base import Record
from tillwise.schemas.references import Ref
from tillwise.schemas.uplift_records import (
    AssumedUplifts,
    LearningPlan,
    Responders,
    SampledMember,
    TrainingExample,
    UpliftFeatures,
)


class TrainingSample(Record):
    plan: LearningPlan
    members: Ref[SampledMember]  # a sample, if there are very many
    customer_count: int  # higher codes are former customers, such as opt-outs, who are only training examples


class UpliftBucket(Record):
    """One bucket's features at the start of each past campaign, and of the coming one."""

    examples: Ref[TrainingExample]
    features: Ref[UpliftFeatures]


class StoredUpliftModel(Record):
    """A run's uplift model, and the features to which it is applied. `services.uplift_model` loads both."""

    assumed: dict[str, AssumedUplifts]
    fitted: Ref[bytes] | None = None  # the model as JSON; None if there is no past campaign
    features: tuple[Ref[UpliftFeatures], ...] = ()  # one table per bucket; empty if no action is learnt
    responders: Ref[Responders] | None = None
