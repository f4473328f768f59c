"""Checks whether a campaign is valid evidence: randomized, and not a duplicate of another campaign."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from tillwise.analysis.campaign.members import get_propensities
from tillwise.analysis.ledger.text import is_in
from tillwise.analysis.measurement.spend import HISTORY_COLUMNS, SHOP_PREFIX, SPEND_COLUMNS, VISIT_COLUMNS
from tillwise.analysis.uplift.balance import SIGNIFICANCE_LEVEL, run_balance_test
from tillwise.config.campaign_settings import CONTROL, normalize_name
from tillwise.schemas.campaign_records import Campaign
from tillwise.schemas.measurement_notes import BalanceUnchecked, DrawImbalanced, SampleRatioMismatch
from tillwise.schemas.notes import AnyNote

# The balance test accepts any groups if it has too little data. With 30 prior buyers in the smaller group, a split at
# the median of spend gives z ≈ 4.7, which is about what the test needs at its significance level.
MIN_PRIOR_BUYERS_PER_GROUP = 30
MIN_PRIOR_BUYER_SHARE = 0.25
LAUNCHED_SIGNIFICANCE_LEVEL = 1e-7  # a launched campaign was randomized, so only a defect should fail its checks
MIN_SAMPLE_RATIO_Z_SCORE = 5.3  # at that level
MIN_SAMPLE_RATIO_ERROR = 0.05  # as a share of the smaller group's expected size
MIN_BALANCE_INFORMATION = 30  # Σ p (1 − p), below which the χ² approximation is unreliable
MIN_RANK_VARIANCE = 1e-5  # a principal component with less is collinear with the others
MAX_PROPENSITY_RANGE = 0.05  # of members who count as having the same propensity
DUPLICATE_OVERLAP = 0.9  # two groups are the same if more of the smaller one than this is in the larger one

type Assignment = tuple[Campaign, pd.DataFrame]
"""A campaign and its `Member` table."""


def needs_balance_check(campaign: Campaign) -> bool:
    """Return whether `campaign` was imported without a conclusive balance check. A launched one is randomized."""
    is_imported = campaign.run_dir is None
    return is_imported and campaign.has_control and not campaign.balance_checked and not campaign.not_random


def find_balance_issue(campaign: Campaign, members: pd.DataFrame) -> AnyNote | None:
    """Return the reason why `campaign` cannot be treated as randomized, or None if it can.

    Args:
        campaign: A conclusive check that is stored in it takes precedence, since earlier sales may have been removed.
        members: Its `Member` table, joined with the result of `SpendMatrix.sum_by_member`.
    """
    issue = campaign.not_random or find_sample_ratio_mismatch(campaign, members)
    if issue or campaign.balance_checked or not campaign.has_control:
        return issue
    prefixes = ["", SHOP_PREFIX] if campaign.goal else [""]
    covariates = members[[prefix + column for prefix in prefixes for column in HISTORY_COLUMNS]]
    propensity = get_propensities(members, tuple(campaign.actions)).sum(axis=1)
    is_launched = campaign.run_dir is not None
    if is_launched:
        is_intact = not (campaign.erased or campaign.erased_control)  # the effect of erasures is bounded separately
        p_value = compute_balance_p_value(covariates, members.contacted.to_numpy(), propensity) if is_intact else 1
        return DrawImbalanced() if p_value < LAUNCHED_SIGNIFICANCE_LEVEL else None

    quantities = ["spend" if column in SPEND_COLUMNS else "visits" for column in HISTORY_COLUMNS]
    covariates = covariates.set_axis(quantities * len(prefixes), axis="columns")
    imbalance: AnyNote | None = None
    if not has_individual_propensities(propensity):
        imbalance = run_balance_test(covariates, members.action.where(members.contacted, CONTROL)).imbalance
    elif compute_balance_p_value(covariates, members.contacted.to_numpy(), propensity) < SIGNIFICANCE_LEVEL:
        imbalance = DrawImbalanced()
    if imbalance:
        return imbalance

    is_prior_buyer = members[prefixes[-1] + VISIT_COLUMNS[-1]] > 0
    prior_buyer_share = is_prior_buyer.mean()
    smaller_group_size = min(members.contacted.sum(), (~members.contacted).sum())
    if prior_buyer_share < MIN_PRIOR_BUYER_SHARE or prior_buyer_share * smaller_group_size < MIN_PRIOR_BUYERS_PER_GROUP:
        return BalanceUnchecked(member_count=len(members), prior_buyer_count=is_prior_buyer.sum())
    return None


def has_individual_propensities(propensity: np.ndarray) -> bool:
    """Return whether the members' probabilities of a contact differ."""
    return bool(np.ptp(propensity) > MAX_PROPENSITY_RANGE)


def find_sample_ratio_mismatch(campaign: Campaign, members: pd.DataFrame) -> SampleRatioMismatch | None:
    """Test the number of contacts in a `Member` table against its propensities. Erasures may explain a difference."""
    propensity = get_propensities(members, tuple(campaign.actions)).sum(axis=1)
    expected_count = propensity.sum()
    contact_count = members.contacted.sum()
    unexplained_count = abs(contact_count - expected_count) - campaign.erased - campaign.erased_control
    sampling_limit = MIN_SAMPLE_RATIO_Z_SCORE * np.sqrt(propensity @ (1 - propensity) + 1)
    material_limit = MIN_SAMPLE_RATIO_ERROR * min(expected_count, len(members) - expected_count)
    if unexplained_count <= max(sampling_limit, material_limit):
        return None
    return SampleRatioMismatch(contact_count=contact_count, expected_count=round(expected_count))


def compute_balance_p_value(covariates: pd.DataFrame, is_treated: np.ndarray, propensity: np.ndarray) -> float:
    """Test whether the covariates predict the assignment beyond the propensities: a score test on their ranks.

    Args:
        covariates: Pre-campaign values, shape (member_count, covariate_count).
        is_treated: Shape (member_count,).
        propensity: Each member's probability of treatment, shape (member_count,).
    """
    variances = propensity * (1 - propensity)
    if variances.sum() < MIN_BALANCE_INFORMATION:
        return 1.0
    ranks = covariates.rank(pct=True).to_numpy()
    ranks = ranks - np.average(ranks, axis=0, weights=variances)
    scores = ranks.T @ (is_treated - propensity)
    covariance = (ranks.T * variances) @ ranks
    eigenvalues, eigenvectors = np.linalg.eigh(covariance)
    is_kept = eigenvalues > MIN_RANK_VARIANCE * variances.sum()
    if not is_kept.any():
        return 1.0
    statistic = np.sum(np.square(scores @ eigenvectors[:, is_kept]) / eigenvalues[is_kept])
    return float(chdtrc(is_kept.sum(), statistic))


def have_overlapping_dates(first: Campaign, second: Campaign) -> bool:
    return first.start <= second.end and second.start <= first.end


def is_duplicate(first: Assignment, second: Assignment) -> bool:
    """Return whether two campaigns record the same test: the same groups on overlapping days, under any names.

    Campaigns that share only their control group are distinct if their actions differ.
    """
    first_campaign, first_members = first
    second_campaign, second_members = second
    if not have_overlapping_dates(first_campaign, second_campaign):
        return False
    first_actions = {normalize_name(name) for name in first_campaign.actions}
    shares_action = any(normalize_name(name) in first_actions for name in second_campaign.actions)
    if not first_campaign.control or not second_campaign.control:
        return shares_action and _is_same_group(first_members, second_members, contacted=True)
    if not _is_same_group(first_members, second_members, contacted=False):
        return False
    return shares_action or _is_same_group(first_members, second_members, contacted=True)


def find_duplicates(assignments: Sequence[Assignment]) -> dict[str, str]:
    """Map the name of each duplicate to the name of its original: a launched campaign, or else the earlier element."""
    originals: list[Assignment] = []
    duplicates = {}
    for campaign, members in sorted(assignments, key=lambda assignment: assignment[0].run_dir is None):
        for original, original_members in originals:
            if campaign.run_dir is None and is_duplicate((campaign, members), (original, original_members)):
                duplicates[campaign.name] = original.name
                break
        else:
            originals.append((campaign, members))
    return duplicates


def _is_same_group(first_members: pd.DataFrame, second_members: pd.DataFrame, *, contacted: bool) -> bool:
    first_ids = first_members.customer[first_members.contacted == contacted]
    second_ids = second_members.customer[second_members.contacted == contacted]
    return is_in(first_ids, second_ids).sum() > DUPLICATE_OVERLAP * min(len(first_ids), len(second_ids))
