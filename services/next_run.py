"""Applies the next run's uplift model to measured campaigns, so that `measure` and the next list agree."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tillwise.analysis.measurement.posterior import CampaignPosterior
from tillwise.analysis.measurement.results import ObservedCampaign
from tillwise.config.settings import Settings, load_settings
from tillwise.runtime.errors import UserError
from tillwise.runtime.secrets import export_secrets
from tillwise.schemas.campaign_records import Campaign
from tillwise.schemas.campaign_summary import PolicyName
from tillwise.schemas.measurement_notes import CarryoverNotPooled
from tillwise.schemas.notes import AnyNote
from tillwise.services.campaign_posteriors import attach_posterior, compute_retained_share, extract_posterior
from tillwise.services.ingest.build_ledger import update_ledger
from tillwise.storage.campaign_repository import read_settings
from tillwise.storage.cleanup import acquire_store
lazy from tillwise.services.next_model import NextModel, fit_next_model

MODEL_POLICIES = (PolicyName.AUTO, PolicyName.VALUE)  # any other policy selects its list without the uplift model


def apply_next_model(
    campaigns: Sequence[ObservedCampaign], directories: Sequence[Path], sales: Path | None
) -> list[ObservedCampaign]:
    """Attach its posterior to each finished campaign. One that no model learns from gets a note with the cause.

    Args:
        campaigns: The measured campaigns.
        directories: Their directories.
        sales: Replaces the sales path of the settings.
    """
    results = list(campaigns)
    indices_by_file = defaultdict(list)
    for index, observed in enumerate(campaigns):
        if observed.until is None and not observed.balance_issue:
            _, settings_file = read_settings(directories[index], observed.campaign)
            indices_by_file[settings_file, directories[index].resolve().parent].append(index)

    for (settings_file, campaigns_directory), indices in indices_by_file.items():
        try:
            settings = load_settings(settings_file).model_copy(update={"campaigns": campaigns_directory})
            export_secrets(settings.secrets)
            with acquire_store(settings.out, settings.share_with):
                next_model = fit_next_model(settings, update_ledger(replace_sales_path(settings, sales)))
        except UserError as error:  # for example, the sales are too short for a run
            for index in indices:
                results[index] = _use_own_groups(campaigns[index], str(error))
            continue
        for index in indices:
            results[index] = _use_model(campaigns[index], next_model, settings.studied_campaign.policy)
    return results


def estimate_posteriors(settings: Settings, campaigns: Sequence[Campaign]) -> dict[str, CampaignPosterior | None]:
    """Return the next run's estimates by campaign name, or nothing if no run is possible. The store must be open."""
    try:
        next_model = fit_next_model(settings, update_ledger(settings))
    except UserError:
        return {}
    return {campaign.name: extract_posterior(campaign, next_model.model, next_model.actions) for campaign in campaigns}


def replace_sales_path(settings: Settings, sales: Path | None) -> Settings:
    """Return `settings` with `sales` as the path of the sales, if it is given."""
    if sales is None:
        return settings
    transactions = settings.transactions.model_copy(update={"path": sales.absolute()})
    return settings.model_copy(update={"transactions": transactions})


def _use_model(observed: ObservedCampaign, next_model: NextModel, policy: str) -> ObservedCampaign:
    posterior = extract_posterior(observed.campaign, next_model.model, next_model.actions)
    if posterior is None:
        return _use_own_groups(observed, next_model.exclusions.get(observed.campaign.name))
    observed = attach_posterior(observed, posterior)
    if not observed.has_net_effects or policy not in MODEL_POLICIES:
        return observed
    retained_share = compute_retained_share(observed, next_model.gains, next_model.actions)
    return attach_posterior(observed, replace(posterior, retained_share=retained_share))


def _use_own_groups(observed: ObservedCampaign, cause: AnyNote | None) -> ObservedCampaign:
    note = CarryoverNotPooled(campaign=observed.campaign.name, cause=cause)
    return attach_posterior(replace(observed, notes=(*observed.notes, note)), None)
