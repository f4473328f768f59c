"""Defines what `plan` reports. The field names are the keys of `plan --json`, and uplifts are fractions of spend."""

from tillwise.schemas.base import Record
from tillwise.schemas.campaign_summary import LargerTest


class LargerTestPlan(LargerTest):
    """A larger control group, and the number of campaigns that a decision needs with it."""

    campaign_count: int | None


class DecisionPlan(Record):
    """The number of campaigns like a draft that a decision needs. A count is None if no feasible number suffices."""

    uplift: float  # taken as the truth
    break_even_uplift: float
    detectable_uplift: float | None  # by one campaign; None without a control group
    contacts: int  # of one campaign, as are `control` and `cost`
    control: int
    cost: float
    currency: str | None
    campaign_count: int | None  # to tell `uplift` from `break_even_uplift`
    detection_campaign_count: int | None  # to tell `uplift` from no effect
    larger_tests: tuple[LargerTestPlan, ...]
