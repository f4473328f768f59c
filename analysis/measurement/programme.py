"""Adds up the results of campaigns."""

from collections.abc import Sequence
from math import sqrt

from tillwise.schemas.campaign_records import Interval
from tillwise.schemas.measurement import CampaignResult


def accumulate_profit(results: Sequence[CampaignResult]) -> list[Interval]:
    """Return the running total of the profits, in the order of `results`, with 95% intervals.

    Each campaign has its own draw, so the sampling errors add in quadrature. The carryover is one pooled estimate, so
    its errors add linearly.
    """
    totals = []
    value = 0.0
    carryover_error = 0.0
    squared_error_below = 0.0
    squared_error_above = 0.0
    for result in results:
        profit = result.profit
        shared_error = result.carryover_profit.high - result.carryover_profit.value if result.carryover_profit else 0
        value += profit.value
        carryover_error += shared_error
        squared_error_below += max((profit.value - profit.low) ** 2 - shared_error**2, 0)
        squared_error_above += max((profit.high - profit.value) ** 2 - shared_error**2, 0)
        low = value - sqrt(squared_error_below + carryover_error**2)
        high = value + sqrt(squared_error_above + carryover_error**2)
        totals.append(Interval(value=value, low=low, high=high))
    return totals
