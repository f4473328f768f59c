"""Customer profiles. Money is in the data's currency. A component that the data cannot support is null."""

from enum import StrEnum

import numpy as np

from tillwise.schemas.base import Record, Schema, Text, column

FOCUS_COUNT = 6


class PruningVerdict(StrEnum):
    INDEPENDENT = "independent"
    CORRELATED = "correlated"
    CONSTANT = "constant"
    ABSENT = "absent"  # the sales lack a column that the component needs


class RfmThresholds(Record):
    """A customer is recent up to `recent_days` since the last purchase, and frequent from `frequent_purchases`."""

    recent_days: int
    frequent_purchases: int


class Sums(Schema):
    """The components that depend only on a customer's own lines."""

    days_since_last_purchase: np.float64
    days_since_second_last_purchase: np.float64
    days_since_first_purchase: np.float64
    purchases: np.float64
    purchase_days: np.float64
    off_day_purchases: np.float64
    spend: np.float64
    items: np.float64 = column(nullable=True)
    pattern_similarity: np.float64 = column(nullable=True)
    categories: np.float64 = column(nullable=True)
    top2_spend: np.float64 = column(nullable=True)
    top2_items: np.float64 = column(nullable=True)
    top2_categories: np.float64 = column(nullable=True)
    a_spend: np.float64 = column(nullable=True)
    a_items: np.float64 = column(nullable=True)
    a_categories: np.float64 = column(nullable=True)
    b_spend: np.float64 = column(nullable=True)
    b_items: np.float64 = column(nullable=True)
    b_categories: np.float64 = column(nullable=True)
    c_spend: np.float64 = column(nullable=True)
    c_items: np.float64 = column(nullable=True)
    c_categories: np.float64 = column(nullable=True)


class BucketSums(Sums):
    """The first pass: one period's active customers in one bucket. Their values are checked in the `Profile`."""

    customer: np.int32
    focus_spend: np.float64 | None = column(alias=r"^focus_spend_\d$", regex=True, nullable=True)


class Components(Sums):
    """All 36, unscaled."""

    rfm_rank: np.float64
    spend_per_purchase: np.float64
    items_per_purchase: np.float64 = column(nullable=True)
    spend_per_item: np.float64 = column(nullable=True)
    off_day_share: np.float64
    working_day_purchases: np.float64
    focus_decile: np.float64 = column(alias=r"^focus_decile_\d$", regex=True, nullable=True)
    gender: np.float64 = column(nullable=True)
    age: np.float64 = column(nullable=True)


class Profile(Components):
    """One period's active customers, sorted by their code."""

    customer: np.int32 = column(ge=0)
    days_since_last_purchase: np.float64 = column(ge=0)
    days_since_second_last_purchase: np.float64 = column(ge=0)
    days_since_first_purchase: np.float64 = column(ge=0)
    purchases: np.float64 = column(ge=1)
    purchase_days: np.float64 = column(ge=1)
    rfm_rank: np.float64 = column(ge=0, le=3)
    off_day_share: np.float64 = column(ge=0, le=1)


class PublishedProfile(Components):
    customer: Text
    period: Text  # "I" to "IV"


class Component(Schema):
    """Period I's verdict on each component, in the order in which they were tried, and its scaling."""

    component: Text = column(unique=True)
    paper_number: np.float64 = column(nullable=True)  # in Appendix B
    kept: bool
    verdict: Text = column(isin=[verdict.value for verdict in PruningVerdict])
    closest: Text = column(nullable=True)  # the most correlated of the components kept before it
    correlation: np.float64 = column(nullable=True)
    low: np.float64 = column(nullable=True)
    high: np.float64 = column(nullable=True)
    median: np.float64 = column(nullable=True)


class Correlation(Schema):
    """Every pair of components that vary in Period I."""

    first: Text
    second: Text
    correlation: np.float64


class ComponentSummary(Record):
    mode: str  # "pruned" or "paper"
    kept: tuple[str, ...]
    displaced: dict[str, str]  # each pruned component, and the kept one that it correlates with
    constant: tuple[str, ...]
    absent: tuple[str, ...]  # the data lacks the column that they need
    focus_categories: tuple[str, ...]
    recent_days: int
    frequent_purchases: int
