"""Reads from the uplift model what it says about past campaigns, so that results and lists share one posterior."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from tillwise.analysis.campaign.past_campaigns import match_actions
from tillwise.analysis.ledger.text import get_indices
from tillwise.analysis.measurement.comparisons import estimate_follow_up_lift
from tillwise.analysis.measurement.posterior import CampaignPosterior, SpendEffect
from tillwise.analysis.measurement.results import ObservedCampaign
from tillwise.analysis.uplift.carryover import FOLLOW_UP_DAYS, shrink_carryover
from tillwise.config.campaign_settings import Action
from tillwise.schemas.campaign_records import Campaign
from tillwise.schemas.uplift_records import UpliftModel


def extract_posterior(
    campaign: Campaign, model: UpliftModel, actions: Mapping[str, Action]
) -> CampaignPosterior | None:
    """Return the model's estimates for `campaign`, or None if it has not learnt from it. `actions` are the current."""
    campaign_effects = model.campaign_effects.get(campaign.name, {})
    current_names = match_actions(campaign, actions)
    effects = {
        name: campaign_effects[current] for name, current in current_names.items() if current in campaign_effects
    }
    if not effects:
        return None
    return CampaignPosterior(
        carryover={name: SpendEffect(effect.carryover, effect.carryover_std) for name, effect in effects.items()},
        net_effects={name: SpendEffect(effect.net_effect, effect.net_effect_std) for name, effect in effects.items()},
    )


def attach_posterior(observed: ObservedCampaign, posterior: CampaignPosterior | None) -> ObservedCampaign:
    """Return `observed` with the pooled `posterior`, or without one, with the carryover that its own groups show."""
    if observed.until or observed.balance_issue:
        return observed
    if posterior is not None:
        return replace(observed, posterior=posterior)
    if not observed.has_follow_up:
        return observed
    lift = estimate_follow_up_lift(observed.strata)
    contacts = observed.members[observed.members.contacted]
    baseline_spend = max(contacts.spend.mean(), 0) * FOLLOW_UP_DAYS / observed.campaign.days
    carryover = SpendEffect(*shrink_carryover(lift.mean, lift.std**2, baseline_spend))
    return replace(observed, posterior=CampaignPosterior(dict.fromkeys(observed.campaign.actions, carryover)))


def compute_retained_share(observed: ObservedCampaign, gains: pd.DataFrame, actions: Mapping[str, Action]) -> float:
    """Return the share of a campaign's contacts from whom the next run expects a profit with one of its actions.

    Args:
        observed: The campaign.
        gains: The next run's expected net gains, indexed by customer id, with a column for each action. A contact
            without a row can no longer be contacted.
        actions: The current actions.
    """
    contacts = observed.members[observed.members.contacted]
    best_gains = gains[list(match_actions(observed.campaign, actions).values())].max(axis="columns").to_numpy()
    rows = get_indices(contacts.customer, gains.index.to_series())
    contact_gains = np.append(best_gains, -np.inf)[rows]  # index −1 selects the last element
    return float(np.mean(contact_gains > contacts.coupon_cost.to_numpy()))
