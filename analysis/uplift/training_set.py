"""Selects the members of past campaigns on which the uplift model is trained."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pandas as pd

from tillwise.analysis.campaign.members import PROPENSITY_PREFIX
from tillwise.schemas import uplift_notes as notes
from tillwise.schemas.notes import Note
from tillwise.schemas.uplift_records import LearningPlan, PastCampaign

MAX_EXAMPLE_COUNT = 400_000  # or the number of customers, if that is larger
MIN_GROUP_SIZE = 5  # of both the treated and the control members of a campaign
RANDOM_STREAM = 15  # separates these random numbers from others with the same seed


class TrialRows(NamedTuple):
    """The examples that test one action. All arrays have shape (row_count,)."""

    indices: np.ndarray
    is_treated: np.ndarray
    propensity: np.ndarray


def sample_members(members: pd.DataFrame, customer_count: int, seed: int) -> pd.DataFrame:
    """Bound the size of a `PastMember` table, and add `sampling_weight`. Small campaigns are kept whole.

    In a large campaign, a member is kept with the probability min(1, limit ÷ the propensity of their assignment). That
    keeps the rare assignments, which hold most of the information, and clips every propensity at the limit.
    """
    max_row_count = max(MAX_EXAMPLE_COUNT, customer_count)
    if len(members) <= max_row_count:
        return members.assign(sampling_weight=np.float32(1))
    campaign = members.campaign.to_numpy()
    sorted_sizes = np.sort(np.bincount(campaign))
    remaining_row_counts = max_row_count - sorted_sizes.cumsum() + sorted_sizes
    max_campaign_size = (remaining_row_counts / np.arange(len(sorted_sizes), 0, -1)).max()

    propensities = members.filter(regex=f"^{PROPENSITY_PREFIX}|^control_propensity$")
    assigned_propensity = members.control_propensity.to_numpy(copy=True)
    for action, rows in members.groupby("action").indices.items():
        assigned_propensity[rows] = members[f"{PROPENSITY_PREFIX}{action}"].to_numpy()[rows]
    limits = np.ones(len(members))
    for rows in members.groupby("campaign").indices.values():
        limits[rows] = _find_propensity_limit(assigned_propensity[rows], max_campaign_size)
    weights = (assigned_propensity / limits).clip(min=1)

    # A row's variate depends on its customer and campaign, and not on the order of the rows.
    rng = np.random.default_rng([RANDOM_STREAM, seed])
    customer_uniforms = rng.random(members.customer.max() + 1)
    campaign_uniforms = rng.random(campaign.max() + 1)
    uniforms = (customer_uniforms[members.customer.to_numpy()] + campaign_uniforms[campaign]) % 1
    clipped = {str(name): np.minimum(values, limits) for name, values in propensities.items()}
    return members.assign(sampling_weight=weights.astype(np.float32), **clipped)[uniforms * weights < 1]


def select_trial_rows(examples: pd.DataFrame, plan: LearningPlan, action: str) -> TrialRows:
    """Select the rows of a `TrainingExample` table that could have received either `action` or no contact, and did.

    A row's propensity is its probability of `action`, conditional on being one of these two.
    """
    campaign = examples.campaign.to_numpy()
    action_propensity = examples[f"{PROPENSITY_PREFIX}{action}"].to_numpy()
    control_propensity = examples.control_propensity.to_numpy()
    is_finished = np.array([past_campaign.end < plan.as_of for past_campaign in plan.campaigns], bool)
    has_overlap = (action_propensity > 0) & (control_propensity > 0) & is_finished[campaign]
    is_treated = has_overlap & (examples.action == action).to_numpy()
    is_control = has_overlap & examples.action.isna().to_numpy()
    smaller_group_sizes = np.minimum(np.bincount(campaign, is_treated), np.bincount(campaign, is_control))
    rows = np.flatnonzero((is_treated | is_control) & (smaller_group_sizes >= MIN_GROUP_SIZE)[campaign])
    propensity = action_propensity[rows] / (action_propensity[rows] + control_propensity[rows])
    return TrialRows(rows, is_treated[rows], propensity)


def add_back_discounts(examples: pd.DataFrame) -> pd.DataFrame:
    """Return `examples` with `outcome_spend` before discounts. Only buyers got one, so it is allocated by spend."""
    if "discount" not in examples or not examples.discount.any():
        return examples
    groups = examples.assign(paid=examples.outcome_spend.clip(lower=0)).groupby(["campaign", "action"], dropna=False)
    rate = groups.discount.transform("sum") / groups.paid.transform("sum")
    return examples.assign(outcome_spend=examples.outcome_spend * (1 + rate.where(np.isfinite(rate), 0)))


def diagnose_unused_campaign(
    campaign: PastCampaign, plan: LearningPlan, examples: pd.DataFrame, actions: Collection[str]
) -> Note:
    """Return the reason why `campaign`, whose rows are `examples`, tests none of `actions`."""
    if campaign.end >= plan.as_of:
        return notes.UnfinishedCampaignNote(end=campaign.end)
    if campaign.start <= plan.first_day:
        return notes.NoMemberHistoryNote(first_day=plan.first_day)
    tested_actions = sorted(examples.action.dropna().unique())
    if tested_actions and set(tested_actions).isdisjoint(actions):
        return notes.NoMatchingActionNote(actions=tested_actions)
    if len(examples) and not examples.outcome_visits.any():
        return notes.NoMemberPurchasesNote()
    return notes.TooFewMembersNote(min_group_size=MIN_GROUP_SIZE)


def _find_propensity_limit(propensities: np.ndarray, sample_size: float) -> float:
    """Solve Σ min(1, limit ÷ propensity) = `sample_size` for the limit. It is 1 if all rows fit."""
    if len(propensities) <= sample_size:
        return 1.0
    inverses = 1 / np.sort(propensities)
    # If the first k rows are kept for certain, the limit is (sample_size − k) ÷ the other rows' sum of inverses.
    remaining_sums = inverses[::-1].cumsum()[::-1]
    return float(((sample_size - np.arange(len(inverses))) / remaining_sums).max())
