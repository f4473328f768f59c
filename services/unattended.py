"""Makes the decisions of an unattended run: which campaigns to measure, and whether the settings approve its draft."""

from datetime import date
from pathlib import Path

from tillwise.config.settings import Settings
from tillwise.schemas.campaign_records import CampaignState
from tillwise.schemas.lifecycle import LifecycleState
from tillwise.schemas.summary import RunStatus, RunSummary
from tillwise.services.approval import approve_draft, list_drafts
from tillwise.services.campaign_lifecycle import read_measurement
from tillwise.storage.campaign_repository import list_campaigns
from tillwise.storage.run_repository import get_run_number, read_run

UNATTENDED_ACTOR = "unattended run"
DECIDED_STATES = (LifecycleState.REJECTED, LifecycleState.LAUNCHED, LifecycleState.WITHDRAWN)


def list_campaigns_to_measure(settings: Settings, last_sale: date | None) -> list[Path]:
    """List the campaigns that have a control group and ended by `last_sale`, and that have no final result yet."""
    directories = []
    for directory, campaign in list_campaigns(settings.campaigns):
        if not campaign.has_control or campaign.get_state(last_sale) is not CampaignState.FINISHED:
            continue
        measurement = read_measurement(directory, campaign)
        if measurement is None or measurement.provisional:
            directories.append(directory)
    return directories


def approve_within_limit(summary: RunSummary) -> str | None:
    """Approve a run's draft if [auto_launch] allows it, and return None. Otherwise return the reason why not."""
    auto_launch = summary.settings.auto_launch
    plan = summary.campaign
    if auto_launch is None:
        return "The settings have no [auto_launch] table."
    if summary.status is not RunStatus.DONE or plan is None or not plan.contacts:
        return "The run failed in part, or selected nobody."
    if plan.cost > auto_launch.max_cost:
        return f"The draft costs {plan.cost:,.2f}, which exceeds max_cost = {auto_launch.max_cost:,.2f}."
    if _has_decision_on_same_sales(summary):
        return "A draft from the same sales has already been launched or rejected."
    approve_draft(
        summary.settings_file,
        summary.run_dir,
        name=f"{plan.period.start}-run-{get_run_number(summary.run_dir)}",
        actor=UNATTENDED_ACTOR,
        reason=f"It costs {plan.cost:,.2f}, within max_cost = {auto_launch.max_cost:,.2f} under [auto_launch].",
    )
    return None


def _has_decision_on_same_sales(summary: RunSummary) -> bool:
    """A retry, or a run after a change of settings, must neither spend the limit again nor undo a rejection."""
    for draft in list_drafts(summary.settings_file, summary.run_dir.parent.parent):
        run = read_run(draft.directory) if draft.state in DECIDED_STATES else None
        if run is not None and run.ledger.last_sale == summary.ledger.last_sale:
            return True
    return False
