"""Selects the breakdowns of a measurement that add something to its overall result."""

from tillwise.schemas.campaign_records import Interval
from tillwise.schemas.measurement import Breakdown, GroupResult, MeasurementSummary


def get_groups(summary: MeasurementSummary, breakdown: Breakdown) -> list[GroupResult]:
    return [group for group in summary.groups if group.by is breakdown]


def get_profit_per_contact(group: GroupResult) -> Interval | None:
    if group.profit is None:
        return None
    return Interval(**{field: value / group.contacted for field, value in group.profit})


def is_informative(summary: MeasurementSummary, breakdown: Breakdown) -> bool:
    """Return whether two of its groups clearly differ, or one has a clear result that the whole does not have."""
    intervals = [interval for interval in map(get_profit_per_contact, get_groups(summary, breakdown)) if interval]
    if not intervals:
        return False
    highest_low = max(interval.low for interval in intervals)
    lowest_high = min(interval.high for interval in intervals)
    has_other_profit = highest_low > 0 >= summary.profit_low
    has_other_loss = lowest_high <= 0 < summary.profit_high
    return highest_low > lowest_high or has_other_profit or has_other_loss
