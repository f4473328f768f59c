"""Defines what the uplift model says about a finished campaign, and derives the probability that it was profitable."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import hypot
from typing import NamedTuple

from scipy.special import ndtr, ndtri

from tillwise.analysis.measurement.lift import CONFIDENCE_LEVEL
from tillwise.schemas.campaign_records import Interval


class SpendEffect(NamedTuple):
    """The posterior of incremental spend per contact, in currency units."""

    mean: float
    std: float


@dataclass(frozen=True)
class CampaignPosterior:
    """The pooled estimates for one campaign's contacts. The keys are the campaign's names of its actions.

    Attributes:
        carryover: The effect on spend after the campaign. It is negative if spend was pulled forward.
        net_effects: The effect during and after it. It is empty if the model does not learn from the campaign.
        retained_share: The share of the contacts who are still worth a contact by the next run's model, if known.
    """

    carryover: Mapping[str, SpendEffect] = field(default_factory=dict)
    net_effects: Mapping[str, SpendEffect] = field(default_factory=dict)
    retained_share: float | None = None


class ActionProfit(NamedTuple):
    """The posterior of the total profit of some contacts with one action, in currency units."""

    action: str
    mean: float
    std: float


def compute_posterior_probability(profits: Sequence[ActionProfit]) -> float:
    """Return the probability that the sum is positive. Each action has one model, so its errors add linearly."""
    stds: dict[str, float] = defaultdict(float)
    for profit in profits:
        stds[profit.action] += profit.std
    return _compute_positive_probability(sum(profit.mean for profit in profits), hypot(*stds.values()))


def compute_interval_probability(profit: Interval) -> float:
    """Return the probability that a profit with this 95% interval is positive, under a flat prior."""
    std = (profit.high - profit.low) / 2 / ndtri((1 + CONFIDENCE_LEVEL) / 2)
    return _compute_positive_probability((profit.high + profit.low) / 2, std)


def _compute_positive_probability(mean: float, std: float) -> float:
    return float(ndtr(mean / std)) if std > 0 else float(mean > 0)
