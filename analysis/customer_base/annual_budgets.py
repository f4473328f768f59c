"""Estimates what a year of campaigns like the coming one would earn, at several budgets.

Each budget is divided equally among the year's campaigns, and each campaign is allocated as a run allocates its list.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import ceil, floor, log10

import numpy as np
import pandas as pd

from tillwise.analysis.campaign.allocation import NO_ACTION, allocate_actions
from tillwise.analysis.customer_base.horizon import DAYS_PER_YEAR
from tillwise.config.campaign_settings import CampaignSettings
from tillwise.schemas.customer_base import AnnualBudget

BUDGET_FRACTIONS = (0.1, 0.25, 0.5, 0.75, 1.0)  # of the budget beyond which no contact is profitable
MAX_SAMPLE_SIZE = 10_000
SIGNIFICANT_DIGITS = 2

type RelativeInterval = Callable[[np.ndarray, np.ndarray], tuple[float, float]]
"""Maps customers' rows and action indices to the 95% interval of their total effect, relative to its mean."""


@dataclass(frozen=True)
class TypicalCampaign:
    """The economics of one campaign. Both arrays are in currency units, shape (customer_count, action_count)."""

    gains: np.ndarray  # net of `costs`; NaN if the customer may not receive the action
    costs: np.ndarray
    caps: Sequence[int | None]  # the maximum number of contacts for each action
    max_contacts: int | None


def count_annual_campaigns(campaign: CampaignSettings, campaign_days: int) -> float:
    """Return how many campaigns of `campaign_days` one customer can receive in a year."""
    interval_days = float(campaign_days + campaign.rest_days)
    if campaign.contact_cap is not None:
        interval_days = max(interval_days, campaign.contact_cap.days / campaign.contact_cap.contacts)
    return DAYS_PER_YEAR / interval_days


def build_budget_table(
    campaign: TypicalCampaign, campaign_count: float, current_budget: float | None, estimate_interval: RelativeInterval
) -> pd.DataFrame:
    """Build the `AnnualBudget` table. It is empty if no contact that has a cost is profitable.

    Args:
        campaign: A campaign at a typical spend level.
        campaign_count: The number of campaigns in a year.
        current_budget: One campaign's configured budget, which gets a row too.
        estimate_interval: The uncertainty of a list's effect. The year's campaigns share one error.
    """
    rows, weight = _sample_profitable_customers(campaign.gains)
    gains = campaign.gains[rows]
    costs = campaign.costs[rows]
    annual_weight = weight * campaign_count

    def scale_cap(cap: int | None) -> int | None:
        return None if cap is None else round(cap / weight)

    def allocate(budget: float | None) -> tuple[np.ndarray, np.ndarray]:
        caps = list(map(scale_cap, campaign.caps))
        actions = allocate_actions(
            gains, costs, budget=budget, caps=caps, max_contacts=scale_cap(campaign.max_contacts)
        )
        contacts = np.flatnonzero(actions != NO_ACTION)
        return contacts, actions[contacts]

    max_budget = annual_weight * costs[allocate(None)].sum() if len(rows) else 0
    budgets = set()
    if max_budget > 0:
        budgets = {_round_up(fraction * max_budget) for fraction in BUDGET_FRACTIONS}
        if current_budget:
            budgets.add(current_budget * campaign_count)
    records = []
    for budget in sorted(budgets):
        contacts, actions = allocate(budget / annual_weight)
        cost = annual_weight * costs[contacts, actions].sum()
        profit = annual_weight * gains[contacts, actions].sum()
        low, high = (profit + cost) * np.array(estimate_interval(rows[contacts], actions)) - cost
        records.append((budget, campaign_count, round(annual_weight * len(contacts)), cost, profit, low, high))
    dtypes = {name: str(dtype) for name, dtype in AnnualBudget.to_schema().dtypes.items()}
    return pd.DataFrame(records, columns=list(dtypes)).astype(dtypes)


def _sample_profitable_customers(gains: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the rows at evenly spaced quantiles of the best gain, and the number of customers that each represents."""
    best_gains = np.nan_to_num(gains).max(axis=1)
    rows = np.flatnonzero(best_gains > 0)
    if len(rows) <= MAX_SAMPLE_SIZE:
        return rows, 1.0
    weight = len(rows) / MAX_SAMPLE_SIZE
    ranks = ((np.arange(MAX_SAMPLE_SIZE) + 0.5) * weight).astype(int)
    return rows[best_gains[rows].argsort(kind="stable")[ranks]], weight


def _round_up(amount: float) -> float:
    step = 10.0 ** (floor(log10(amount)) + 1 - SIGNIFICANT_DIGITS)
    return ceil(amount / step) * step
