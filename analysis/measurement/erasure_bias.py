"""Bounds the bias that erasure can cause, since it is the only event that removes a member after the assignment.

Erasures that are equally common in both groups are taken to be unrelated to the contact. An excess in one group may be
its best or its worst customers, so trimming the same share from either end of the other group bounds the effect (Lee,
2009: Training, wages, and sample selection).
"""

from collections.abc import Sequence
from math import sqrt

import numpy as np

from tillwise.analysis.measurement.comparisons import ADJUSTED_MARGIN, Stratum
from tillwise.schemas.campaign_records import Campaign, Interval

MAX_TRAINING_EXCESS_SHARE = 0.01
MIN_EXCESS_Z_SCORE = 3


def compute_excess_erased_share(campaign: Campaign) -> float:
    """Return the share of one group that was erased beyond the other's rate: positive for the contacted group."""
    contact_retention = campaign.contacted / max(campaign.contacted + campaign.erased, 1)
    control_retention = campaign.control / max(campaign.control + campaign.erased_control, 1)
    return (control_retention - contact_retention) / (max(contact_retention, control_retention) or 1)


def has_selective_erasure(campaign: Campaign) -> bool:
    """Return whether the erasures differ between the groups by too much to train on, and by more than chance."""
    excess_share = abs(compute_excess_erased_share(campaign))
    if excess_share <= MAX_TRAINING_EXCESS_SHARE:
        return False
    contact_count = campaign.contacted + campaign.erased
    control_count = campaign.control + campaign.erased_control
    erased_share = (campaign.erased + campaign.erased_control) / (contact_count + control_count)
    variance = erased_share * (1 - erased_share) * (1 / max(contact_count, 1) + 1 / max(control_count, 1))
    return excess_share > MIN_EXCESS_Z_SCORE * sqrt(variance)


def bound_erasure_bias(campaign: Campaign, strata: Sequence[Stratum]) -> Interval:
    """Return the range of the correction to a campaign's profit, in currency units. Its `value` is 0."""
    excess_share = compute_excess_erased_share(campaign)
    low = 0.0
    high = 0.0
    for stratum in strata:
        if not excess_share or not stratum.is_estimable:
            continue
        rows = stratum.estimate_lift(ADJUSTED_MARGIN).residuals
        is_trimmed_group = rows.weight < 0 if excess_share > 0 else rows.weight > 0
        terms = (rows.residual * np.sign(rows.weight))[is_trimmed_group].to_numpy()
        weights = rows.weight.abs()[is_trimmed_group].to_numpy()
        low += len(stratum.contacted) * _trim_largest(terms, weights, abs(excess_share))
        high -= len(stratum.contacted) * _trim_largest(-terms, weights, abs(excess_share))
    return Interval(value=0, low=low, high=high)


def _trim_largest(values: np.ndarray, weights: np.ndarray, share: float) -> float:
    """Return the weighted mean of `values` without the largest `share` of the weight, which sums to 1."""
    order = np.argsort(values)
    kept_weights = np.diff(weights[order].cumsum().clip(max=1 - share), prepend=0)
    return float(np.average(values[order], weights=kept_weights))
