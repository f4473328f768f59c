"""Estimates carryover: a campaign's effect on spend after its end, which is negative if spend was pulled forward.

A member's spend in the follow-up window is one more component of the outcome in the action's regression. So the
estimate is pooled over all of the action's campaigns, and one term can explain both a rise during a campaign and the
dip after it. The features are those from before the campaign, because later ones depend on the contact.

The follow-up window usually holds the next campaign, whose assignment may depend on this one's. Its fitted effect is
subtracted from the spend of the members whom it contacted.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import softmax

from tillwise.analysis.uplift.effect_prediction import EffectInputs, evaluate_coefficients, sum_loadings
from tillwise.analysis.uplift.r_learner import EffectFit
from tillwise.schemas.uplift_records import CampaignEffect, PastCampaign

FOLLOW_UP_DAYS = 28
FOLLOW_UP_COMPONENT = -1  # its index among the outcome's components
# A standard deviation of the carryover, as a share of the usual spend, and its prior probability. This approximates the
# marginal prior that `effect_prior` implies.
CARRYOVER_STD_PRIOR = {0.0: 0.86, 0.04: 0.08, 0.16: 0.06}
TINY = 1e-12


def add_later_contacts(members: pd.DataFrame, campaigns: Sequence[PastCampaign]) -> pd.DataFrame:
    """Add `later_action` and `later_days` to a `PastMember` table. Of several later actions, the longest is named."""
    customers = members.customer.to_numpy()
    action_codes, action_names = pd.factorize(members.action)  # −1 for a control
    rows_by_campaign = members.groupby("campaign").indices
    later_codes = np.full(len(members), -1)
    later_days = np.zeros(len(members), np.int32)
    for index, rows in rows_by_campaign.items():
        overlaps = {other: _count_overlap_days(campaigns[index], campaigns[other]) for other in rows_by_campaign}
        for later_index in sorted(overlaps, key=overlaps.__getitem__):
            if not overlaps[later_index]:
                continue
            later_rows = rows_by_campaign[later_index]
            code_by_customer = np.full(customers.max() + 1, -1)
            code_by_customer[customers[later_rows]] = action_codes[later_rows]
            contacted_rows = rows[code_by_customer[customers[rows]] >= 0]
            later_codes[contacted_rows] = code_by_customer[customers[contacted_rows]]
            later_days[contacted_rows] += overlaps[later_index]
    later_actions = action_names.array.take(later_codes, allow_fill=True)
    return members.assign(later_action=later_actions, later_days=later_days)


def predict_gross_effect(fit: EffectFit, inputs: EffectInputs) -> np.ndarray:
    """Return each row's posterior mean effect during a campaign, without carryover, shape (row_count,)."""
    return evaluate_coefficients(fit.binnings, fit.mean[:FOLLOW_UP_COMPONENT].sum(axis=0), inputs)


def estimate_campaign_effect(fit: EffectFit, contacts: EffectInputs, sampling_weight: np.ndarray) -> CampaignEffect:
    """Return the posterior of the mean carryover and net effect of a past campaign's `contacts`."""
    loadings = sum_loadings(fit.binnings, contacts.scale(sampling_weight / sampling_weight.sum()))
    means = fit.mean @ loadings
    draws = fit.draws @ loadings
    return CampaignEffect(
        carryover=means[FOLLOW_UP_COMPONENT],
        carryover_std=draws[:, FOLLOW_UP_COMPONENT].std(),
        net_effect=means.sum(),
        net_effect_std=draws.sum(axis=1).std(),
    )


def shrink_carryover(estimate: float, variance: float, baseline_spend: float) -> tuple[float, float]:
    """Return the posterior mean and standard deviation of the carryover of a campaign that no model has learnt from.

    Args:
        estimate: The measured lift in the follow-up window, in currency units per contact.
        variance: Its variance. Infinity gives the prior.
        baseline_spend: A contact's usual spend in `FOLLOW_UP_DAYS`.

    >>> [round(value) for value in shrink_carryover(-250, 20**2, baseline_spend=1000)]
    [-246, 20]
    >>> [round(value) for value in shrink_carryover(-20, 20**2, baseline_spend=1000)]
    [-1, 6]
    """
    prior_variances = np.square(baseline_spend * np.array(list(CARRYOVER_STD_PRIOR)))
    precision = 1 / max(variance, TINY)
    shrinkage = prior_variances * precision / (1 + prior_variances * precision)
    log_weights = np.log(list(CARRYOVER_STD_PRIOR.values())) - np.log1p(prior_variances * precision) / 2
    log_weights -= estimate**2 / (max(variance, TINY) + prior_variances) / 2
    weights = softmax(log_weights)
    means = shrinkage * estimate
    mean = weights @ means
    return float(mean), float(np.sqrt(weights @ (prior_variances * (1 - shrinkage) + (means - mean) ** 2)))


def _count_overlap_days(campaign: PastCampaign, other: PastCampaign) -> int:
    """Count the days of `other` in the follow-up window of `campaign`, if it started later."""
    if other.start <= campaign.start:
        return 0
    first_offset = max((other.start - campaign.end).days, 1)
    last_offset = min((other.end - campaign.end).days, FOLLOW_UP_DAYS)
    return max(last_offset - first_offset + 1, 0)
