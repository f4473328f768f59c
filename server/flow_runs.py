"""Starts a run of a deployment that `serve` has registered, and waits for it. The review site calls this."""

import time
from dataclasses import dataclass
from pathlib import Path

import httpx
from prefect import get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.objects import FlowRun
from prefect.exceptions import ObjectNotFound
from prefect.settings import PREFECT_CLIENT_MAX_RETRIES, temporary_settings
from prefect.utilities.urls import url_for

from tillwise.server.deployment_names import FlowName, get_deployment_name

WAIT_TIMEOUT_SECONDS = 120
POLL_INTERVAL_SECONDS = 0.25
UNFINISHED_MESSAGE = "The run has not finished yet, and continues in Prefect. Reload this page later."
UNAVAILABLE_MESSAGE = "The Prefect server does not respond, or no longer has the run. Try again in a moment."


@dataclass(frozen=True)
class FlowRunOutcome:
    """How a run ended. `url` is its page in the Prefect UI."""

    is_completed: bool
    message: str
    url: str | None = None


def run_launch_flow(settings_file: Path, run_directory: Path) -> FlowRunOutcome:
    """Launch a draft that has been approved."""
    return _run_deployment(FlowName.LAUNCH, settings_file, draft=str(run_directory.resolve()))


def run_deliver_flow(settings_file: Path, campaign_directory: Path, actor: str) -> FlowRunOutcome:
    """Send a campaign's mailing to its destinations."""
    return _run_deployment(FlowName.DELIVER, settings_file, campaign=campaign_directory.name, actor=actor)


def run_measure_flow(settings_file: Path, campaign_directory: Path, actor: str) -> FlowRunOutcome:
    """Measure a campaign, and store the result if it has finished."""
    return _run_deployment(FlowName.MEASURE, settings_file, campaign=campaign_directory.name, actor=actor)


def _run_deployment(flow_name: FlowName, settings_file: Path, **parameters: str) -> FlowRunOutcome:
    """The run has its own process, so it outlives the request, and can be retried in the Prefect UI."""
    full_name = f"{flow_name}/{get_deployment_name(settings_file.resolve())}"
    try:
        with temporary_settings({PREFECT_CLIENT_MAX_RETRIES: 1}), get_client(sync_client=True) as client:
            deployment = client.read_deployment_by_name(full_name)
            run = client.create_flow_run_from_deployment(deployment.id, parameters=parameters)
            return _wait_for_outcome(client, run)
    except httpx.HTTPError, ObjectNotFound:
        return FlowRunOutcome(is_completed=False, message=UNAVAILABLE_MESSAGE)


def _wait_for_outcome(client: SyncPrefectClient, run: FlowRun) -> FlowRunOutcome:
    url = url_for(run)
    deadline = time.monotonic() + WAIT_TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        state = client.read_flow_run(run.id).state
        if state is not None and state.is_final():
            return FlowRunOutcome(state.is_completed(), state.message or f"The run ended as {state.name}.", url)
        time.sleep(POLL_INTERVAL_SECONDS)
    return FlowRunOutcome(is_completed=False, message=UNFINISHED_MESSAGE, url=url)
