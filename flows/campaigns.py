"""The flows that follow a draft: launch, deliver and measure. An unattended run calls their steps too."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from prefect import State, flow, get_run_logger

from tillwise.report.campaign_artifacts import describe_launch
from tillwise.runtime.errors import UserError
from tillwise.runtime.errors.lifecycle_errors import NoDestinationError
from tillwise.schemas.run_context import RunContext
from tillwise.schemas.summary import RunSummary
from tillwise.services.campaign_lifecycle import list_delivered_destinations
from tillwise.services.drafts import find_run_directory
from tillwise.services.run_lifecycle import open_run
from tillwise.services.unattended import UNATTENDED_ACTOR, list_campaigns_to_measure
from tillwise.storage.campaign_repository import read_campaign, validate_campaign_name
from tillwise.storage.layout import RUNS_DIRECTORY
from tillwise.storage.run_repository import LATEST_LINK
from tillwise.tasks.campaign_steps import (
    approve_automatically,
    deliver_mailing,
    find_last_sale,
    launch_draft,
    measure_campaign,
    report_delivery,
)
from tillwise.tasks.cancellation import abort_if_cancelled
from tillwise.tasks.flow_states import build_final_state, convert_errors_to_state
from tillwise.tasks.options import FLOW_OPTIONS
lazy from tillwise.services.deliver import list_destinations

DEFAULT_ACTOR = "Prefect"  # Prefect does not tell a flow who started it


@dataclass
class TaskOutcomes:
    """Collects the results of tasks that are independent, so that one failure does not hold up the others."""

    lines: list[str] = field(default_factory=list)
    errors: list[Exception] = field(default_factory=list)

    def run_task(self, subject: str, task: Callable[..., str], *arguments: Any) -> None:
        """Call a task that returns a line of text, unless the run was cancelled. `subject` labels its error."""
        abort_if_cancelled()
        try:
            self.lines.append(task(*arguments))
        except Exception as error:
            self.lines.append(f"{subject}: {error}")
            self.errors.append(error)

    def build_state(self) -> State[Any]:
        """Return the flow's final state, whose message has every line."""
        state = build_final_state(None, self.errors, "")
        state.message = "\n".join(self.lines) or "No campaign is due."
        return state


@flow(name="tillwise-launch", flow_run_name="Launch a draft", **FLOW_OPTIONS)
@convert_errors_to_state
def launch(config: str, draft: str | None = None) -> State[Any]:
    """Turn an approved draft into a campaign. Its name and dates are those of the approval.

    Args:
        config: The settings file.
        draft: The name or the path of a run directory. By default, the latest run.
    """
    with open_run(Path(config).expanduser(), None, for_campaign=True) as run:
        path = run.out / RUNS_DIRECTORY / draft if draft else run.out / LATEST_LINK
        abort_if_cancelled()
        campaign_directory = launch_draft(run, find_run_directory(path, run.settings_file))
    return build_final_state(campaign_directory, [], describe_launch(read_campaign(campaign_directory)))


@flow(name="tillwise-deliver", flow_run_name="Deliver {campaign}", **FLOW_OPTIONS)
@convert_errors_to_state
def deliver(config: str, campaign: str, actor: str = DEFAULT_ACTOR) -> State[Any]:
    """Send a campaign's mailing to each destination that does not have it yet.

    Args:
        config: The settings file.
        campaign: The campaign's name.
        actor: Who sends it, for the audit trail.
    """
    validate_campaign_name(campaign)
    with open_run(Path(config).expanduser(), None, for_campaign=False) as run:
        return _deliver_campaign(run, run.settings.campaigns / campaign, actor).build_state()


@flow(name="tillwise-measure", flow_run_name="Measure campaigns", **FLOW_OPTIONS)
@convert_errors_to_state
def measure(config: str, campaign: str | None = None, actor: str = DEFAULT_ACTOR) -> State[Any]:
    """Measure campaigns, and store their results.

    Args:
        config: The settings file.
        campaign: A campaign's name. By default, every finished campaign without a final result.
        actor: Who measures, for the audit trail.
    """
    with open_run(Path(config).expanduser(), None, for_campaign=False) as run:
        if campaign:
            validate_campaign_name(campaign)
            directories = [run.settings.campaigns / campaign]
        else:
            directories = list_campaigns_to_measure(run.settings, find_last_sale(run))
        return _measure_campaigns(run, directories, actor).build_state()


def measure_finished_campaigns(run: RunContext, summary: RunSummary) -> list[Exception]:
    """Measure what has finished by the end of a run's sales, and return the errors that should fail the run.

    A campaign whose sales cannot be measured has an artifact that says so. It must not fail every later run.
    """
    directories = list_campaigns_to_measure(run.settings, summary.ledger.last_sale)
    outcomes = _measure_campaigns(run, directories, UNATTENDED_ACTOR)
    for line in outcomes.lines:
        get_run_logger().info("%s", line)
    return [error for error in outcomes.errors if not isinstance(error, UserError)]


def launch_within_limit(run: RunContext, summary: RunSummary) -> list[Exception]:
    """Launch and deliver a run's draft as far as [auto_launch] allows, and return the errors."""
    auto_launch = run.settings.auto_launch
    if auto_launch is None:
        return []
    abort_if_cancelled()
    try:
        if not approve_automatically(summary):
            return []
        campaign_directory = launch_draft(run, summary.run_dir)
        if auto_launch.deliver:
            return _deliver_campaign(run, campaign_directory, UNATTENDED_ACTOR).errors
    except UserError as error:  # the run has published its draft, so its summary must still be returned
        return [error]
    return []


def _deliver_campaign(run: RunContext, campaign_directory: Path, actor: str) -> TaskOutcomes:
    """Run one task for each destination that lacks the mailing, so that a retry runs only those that failed."""
    destinations = list_destinations(campaign_directory)
    if not destinations:
        raise NoDestinationError
    delivered_destinations = list_delivered_destinations(campaign_directory)
    outcomes = TaskOutcomes()
    for destination in destinations:
        if destination in delivered_destinations:
            outcomes.lines.append(f"{destination}: already delivered.")
        else:
            outcomes.run_task(destination, deliver_mailing, campaign_directory, destination, actor)
    report_delivery(run, campaign_directory.name, outcomes.lines)
    return outcomes


def _measure_campaigns(run: RunContext, directories: Sequence[Path], actor: str) -> TaskOutcomes:
    outcomes = TaskOutcomes()
    for directory in directories:
        outcomes.run_task(directory.name, measure_campaign, run, directory, actor)
    return outcomes
