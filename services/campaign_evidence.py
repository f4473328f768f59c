"""Collects a run's training data and track record from the campaigns directory."""

from collections.abc import Mapping, Sequence
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd

from tillwise.analysis.campaign.past_campaigns import (
    apply_actual_discounts,
    build_training_rows,
    check_discount_accounting,
    find_exclusion_reason,
)
from tillwise.analysis.measurement.erasure_bias import compute_excess_erased_share, has_selective_erasure
from tillwise.analysis.measurement.validity import find_duplicates, find_sample_ratio_mismatch, needs_balance_check
from tillwise.config.campaign_settings import Action
from tillwise.config.settings import Settings
from tillwise.schemas.campaign_records import Campaign, CampaignState, Member
from tillwise.schemas.measurement import TrackRecord
from tillwise.schemas.measurement_notes import CampaignLimitReached, DuplicateCampaign, NotRandomized, SelectiveErasure
from tillwise.schemas.notes import AnyNote
from tillwise.schemas.past_campaigns import CampaignEvidence, StoredCampaign
from tillwise.schemas.references import Ref
from tillwise.schemas.stored_ledger import Ledger
from tillwise.schemas.uplift_records import PastCampaign, PastMember, UpliftModel
from tillwise.services.campaign_outcomes import CoveredCampaign, build_track_record, load_campaign, observe_campaigns
from tillwise.services.campaign_posteriors import extract_posterior
from tillwise.services.former_customers import restore_members
from tillwise.storage import campaign_repository, store

TRACK_RECORD_LENGTH = 12
MAX_TRAINING_CAMPAIGNS_PER_ACTION = 36


def collect_evidence(settings: Settings, ledger: Ledger, cutoff: date) -> CampaignEvidence:
    """Select the campaigns to train on, and store their members and those of the most recent campaigns.

    Args:
        cutoff: The first day whose sales may not influence the list.
    """
    all_campaigns = campaign_repository.list_campaigns(settings.campaigns)
    loaded, exclusions = _load_candidates(all_campaigns, settings, ledger, cutoff)
    candidates = [covered for name, covered in loaded.items() if name not in exclusions]
    exclusions |= _find_invalid_campaigns(candidates, ledger)
    training = [covered for covered in candidates if covered.campaign.name not in exclusions]
    redemptions = [(covered.campaign, covered.members, covered.redeemed) for covered in training]
    actions, notes = apply_actual_discounts(settings.every_action, redemptions, settings.currency)
    recent_campaigns = [
        loaded.get(campaign.name) or load_campaign(directory, campaign, ledger, settings)
        for directory, campaign in all_campaigns[-TRACK_RECORD_LENGTH:]
    ]
    training_ledger = restore_members(ledger, [covered.members for covered in training])
    return CampaignEvidence(
        actions=actions,
        recent_campaigns=[_store_campaign(covered) for covered in recent_campaigns],
        campaigns=[PastCampaign.model_validate(covered.campaign, from_attributes=True) for covered in training],
        members=_store_training_rows(training, settings.every_action, training_ledger) if training else None,
        ledger=training_ledger,
        exclusions={
            campaign.name: exclusions[campaign.name] for _, campaign in all_campaigns if campaign.name in exclusions
        },
        notes=[*notes, *check_discount_accounting(redemptions)],
    )


def measure_stored_campaigns(
    stored_campaigns: Sequence[StoredCampaign], ledger: Ledger, model: UpliftModel, actions: Mapping[str, Action]
) -> list[TrackRecord]:
    """Build a run's track record, net of the carryover that its uplift `model` has estimated for its `actions`."""
    loaded = [
        CoveredCampaign(
            campaign=stored.campaign,
            members=store.read_frame(stored.members),
            redeemed=stored.redeemed,
            until=stored.until,
            problem=stored.problem,
            has_follow_up=stored.has_follow_up,
            bounced_count=stored.bounced_count,
        )
        for stored in stored_campaigns
    ]
    posteriors = {covered.campaign.name: extract_posterior(covered.campaign, model, actions) for covered in loaded}
    return build_track_record(loaded, ledger, posteriors)


def _load_candidates(
    all_campaigns: Sequence[tuple[Path, Campaign]], settings: Settings, ledger: Ledger, cutoff: date
) -> tuple[dict[str, CoveredCampaign], dict[str, AnyNote]]:
    """Load the latest finished campaigns whose records qualify for training.

    Returns:
        The loaded campaigns by name, oldest first, and the reason for each finished campaign that is excluded.
    """
    actions = settings.every_action
    remaining_count = MAX_TRAINING_CAMPAIGNS_PER_ACTION * len(actions)
    loaded = {}
    exclusions: dict[str, AnyNote] = {}
    for directory, campaign in reversed(all_campaigns):
        if campaign.get_state(ledger.summary.last_sale) is not CampaignState.FINISHED:
            continue
        reason = find_exclusion_reason(campaign, actions, settings.goal, cutoff)
        if reason or not remaining_count:
            exclusions[campaign.name] = reason or CampaignLimitReached()
            continue
        covered = load_campaign(directory, campaign, ledger, settings)
        loaded[campaign.name] = covered
        if covered.problem:
            exclusions[campaign.name] = covered.problem
        else:
            remaining_count -= 1
    return dict(reversed(loaded.items())), exclusions


def _find_invalid_campaigns(candidates: Sequence[CoveredCampaign], ledger: Ledger) -> dict[str, AnyNote]:
    """Return the reason for each candidate that is a duplicate, not shown to be randomized, or biased by erasure."""
    duplicates = find_duplicates([(covered.campaign, covered.members) for covered in candidates])
    reasons: dict[str, AnyNote] = {name: DuplicateCampaign(original=original) for name, original in duplicates.items()}
    for covered in candidates:
        campaign = covered.campaign
        mismatch = find_sample_ratio_mismatch(campaign, covered.members)
        if mismatch:
            reasons[campaign.name] = NotRandomized(cause=mismatch)
        elif has_selective_erasure(campaign):
            reasons[campaign.name] = SelectiveErasure(excess_share=abs(compute_excess_erased_share(campaign)))
    unchecked = [covered for covered in candidates if needs_balance_check(covered.campaign)]
    for observed in observe_campaigns(unchecked, ledger):
        if observed.balance_issue:
            reasons[observed.campaign.name] = NotRandomized(cause=observed.balance_issue)
    return reasons


def _store_campaign(covered: CoveredCampaign) -> StoredCampaign:
    """Omit the settings and the reasons, which the track record does not read."""
    return StoredCampaign(
        campaign=covered.campaign.model_copy(update={"settings": {}}),
        members=store.write_table(covered.members.assign(reason=""), Member),
        redeemed=covered.redeemed,
        until=covered.until,
        problem=covered.problem,
        has_follow_up=covered.has_follow_up,
        bounced_count=covered.bounced_count,
    )


def _store_training_rows(
    training: Sequence[CoveredCampaign], actions: Mapping[str, Action], ledger: Ledger
) -> Ref[PastMember]:
    customer_ids = store.read_frame(ledger.customers, ["customer"]).customer
    tables = []
    for index, covered in enumerate(training):
        rows = build_training_rows(covered.campaign, covered.members, covered.redeemed, actions, customer_ids)
        tables.append(rows.assign(campaign=np.int32(index)))
    return store.write_table(pd.concat(tables, ignore_index=True), PastMember)
