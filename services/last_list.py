"""Compares a run's list with the last one of the same settings file."""

from pathlib import Path

from pydantic import ValidationError

from tillwise.analysis.campaign.list_change import compare_lists
from tillwise.schemas.campaign_handoffs import CampaignPlan
from tillwise.schemas.campaign_summary import CampaignSummary
from tillwise.schemas.list_change import ListChange
from tillwise.schemas.summary import SUMMARY_FILE_NAME, RunSummary
from tillwise.storage.campaign_repository import list_campaigns
from tillwise.storage.run_repository import iterate_targeting_runs


def add_list_change(
    plan: CampaignPlan, output_directory: Path, settings_file: Path, campaigns_directory: Path
) -> CampaignPlan:
    """Return `plan` with the result of `compare_with_last_list` in its summary."""
    change = compare_with_last_list(plan.summary, output_directory, settings_file, campaigns_directory)
    return plan.model_copy(update={"summary": plan.summary.model_copy(update={"change": change})})


def compare_with_last_list(
    summary: CampaignSummary, output_directory: Path, settings_file: Path, campaigns_directory: Path
) -> ListChange | None:
    """Compare `summary` with the newest list that was launched, or else with the newest one for an earlier start.

    Other drafts for the same days are passed over, so that running again gives the same comparison.

    Returns:
        None if `output_directory` has no such run of `settings_file`.
    """
    campaign_names = {
        campaign.run_dir.name: campaign.name for _, campaign in list_campaigns(campaigns_directory) if campaign.run_dir
    }
    directories = [
        directory
        for directory, run in iterate_targeting_runs(output_directory)
        if run.uses_settings_file(settings_file, output_directory)
    ]
    for directory in sorted(directories, key=lambda directory: directory.name not in campaign_names):
        last_summary = _read_list_summary(directory)
        campaign_name = campaign_names.get(directory.name)
        if last_summary is not None and (campaign_name or last_summary.period.start < summary.period.start):
            return compare_lists(last_summary, summary, campaign_name)
    return None


def _read_list_summary(run_directory: Path) -> CampaignSummary | None:
    """Return None for a run that is damaged, or that does not list its actions."""
    try:
        summary = RunSummary.model_validate_json((run_directory / SUMMARY_FILE_NAME).read_bytes()).campaign
    except OSError, ValidationError:
        return None
    return summary if summary is not None and summary.actions else None
