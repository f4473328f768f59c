"""Tasks that launch, deliver and measure a campaign. Each calls the service that the command calls."""

from datetime import date
from pathlib import Path
from typing import Any

from prefect import State, get_run_logger, task

from tillwise.report.campaign_artifacts import (
    build_delivery_artifact,
    build_launch_artifact,
    build_measurement_artifact,
    build_unmeasured_artifact,
)
from tillwise.runtime.errors import TransientError, UserError
from tillwise.schemas.run_context import RunContext
from tillwise.schemas.summary import RunSummary
from tillwise.services.approval import launch_approved_draft
from tillwise.services.campaign_lifecycle import record_measurement
from tillwise.services.unattended import approve_within_limit
from tillwise.storage.campaign_repository import read_campaign
from tillwise.tasks.artifacts import publish_artifacts
from tillwise.tasks.options import UNCACHED_TASK, with_task_context
lazy from tillwise.report.delivery_text import describe_receipt
lazy from tillwise.services.deliver import deliver_to_destination
lazy from tillwise.services.exports import export_results
lazy from tillwise.services.measure import measure_campaigns, open_unfiltered_ledger


def _is_destination_unavailable(task: Any, task_run: Any, state: State[Any]) -> bool:
    return isinstance(state.data, TransientError)


DELIVERY_TASK: dict[str, Any] = UNCACHED_TASK | {"retry_condition_fn": _is_destination_unavailable}


@task(task_run_name="Check the draft against the cost limit", **UNCACHED_TASK)
@with_task_context
def approve_automatically(summary: RunSummary) -> bool:
    """Approve a draft if [auto_launch] allows it, and return whether it does."""
    refusal_reason = approve_within_limit(summary)
    if refusal_reason is not None:
        get_run_logger().warning("Nothing is launched automatically. %s", refusal_reason)
    return refusal_reason is None


@task(task_run_name="Launch {run_directory.name}", **UNCACHED_TASK)
@with_task_context
def launch_draft(run: RunContext, run_directory: Path) -> Path:
    """Launch an approved draft, and return the campaign's directory."""
    campaign_directory = launch_approved_draft(run.settings_file, run_directory)
    publish_artifacts([build_launch_artifact(run.settings_file, read_campaign(campaign_directory))])
    return campaign_directory


@task(task_run_name="Deliver to {destination}", **DELIVERY_TASK)
@with_task_context
def deliver_mailing(campaign_directory: Path, destination: str, actor: str) -> str:
    """Send the mailing to one destination, or resume that, and describe the receipt."""
    return describe_receipt(deliver_to_destination(campaign_directory, destination, actor=actor))


@task(task_run_name="Summarize the delivery", **UNCACHED_TASK)
@with_task_context
def report_delivery(run: RunContext, campaign_name: str, lines: list[str]) -> None:
    """Show each destination's line as an artifact."""
    publish_artifacts([build_delivery_artifact(run.settings_file, campaign_name, lines)])


@task(task_run_name="Find the last day of the sales", **UNCACHED_TASK)
@with_task_context
def find_last_sale(run: RunContext) -> date | None:
    """Return the last day of trading in the current sales."""
    with open_unfiltered_ledger(run.settings) as ledger:
        return ledger.summary.last_sale


@task(task_run_name="Measure {campaign_directory.name}", **UNCACHED_TASK)
@with_task_context
def measure_campaign(run: RunContext, campaign_directory: Path, actor: str) -> str:
    """Measure a campaign, show the result, store it if the campaign has finished, and describe the verdict."""
    try:
        summary = measure_campaigns([campaign_directory])
    except UserError as error:
        publish_artifacts([build_unmeasured_artifact(run.settings_file, campaign_directory.name, str(error))])
        raise
    record_measurement(campaign_directory, summary, actor=actor)
    publish_artifacts([build_measurement_artifact(run.settings_file, summary)])
    export_results(campaign_directory)
    return f"{campaign_directory.name}: {summary.verdict}."
