"""Defines the tasks that read the results of earlier campaigns."""

from datetime import date

from prefect import task

from tillwise.config.campaign_settings import Action
from tillwise.config.settings import Settings
from tillwise.schemas.measurement import TrackRecord
from tillwise.schemas.past_campaigns import CampaignEvidence, StoredCampaign
from tillwise.schemas.stored_ledger import Ledger
from tillwise.schemas.uplift_handoffs import StoredUpliftModel
from tillwise.services.campaign_evidence import collect_evidence, measure_stored_campaigns
from tillwise.services.uplift_model import load_uplift_model
from tillwise.tasks.options import CACHED_TASK, UNCACHED_TASK, with_task_context


@task(task_run_name="Load the finished campaigns", **UNCACHED_TASK)
@with_task_context
def gather_evidence(settings: Settings, ledger: Ledger, cutoff: date) -> CampaignEvidence:
    """Select the campaigns to train on. `cutoff` is the first day whose sales may not influence the list."""
    return collect_evidence(settings, ledger, cutoff)


@task(task_run_name="Measure the latest campaigns", **CACHED_TASK)
@with_task_context
def review_campaigns(
    campaigns: tuple[StoredCampaign, ...],
    ledger: Ledger,
    model: StoredUpliftModel,
    actions: dict[str, Action],
) -> list[TrackRecord]:
    """Build the track record."""
    return measure_stored_campaigns(campaigns, ledger, load_uplift_model(model), actions)
