"""Registers the flows of one settings file as deployments."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any
from uuid import UUID

from prefect import Flow
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import DeploymentFilter
from prefect.client.schemas.responses import DeploymentResponse
from prefect.deployments.runner import RunnerDeployment
from prefect.runner import Runner
from prefect.schedules import Cron
from prefect.types.entrypoint import EntrypointType

from tillwise.config.operations import CRON_ADVICE, Schedule
from tillwise.config.version import VERSION
from tillwise.runtime.errors import UserError
from tillwise.server import campaigns, history, prefect_compat
from tillwise.server.deployment_names import FlowName, get_deployment_name
from tillwise.server.pipeline import pipeline

FLOWS_BY_ENTRYPOINT: dict[str, Flow[..., Any]] = {
    "tillwise.server.pipeline.pipeline": pipeline,
    "tillwise.server.campaigns.launch": campaigns.launch,
    "tillwise.server.campaigns.deliver": campaigns.deliver,
    "tillwise.server.campaigns.measure": campaigns.measure,
}


def compute_next_run_time(schedule: Schedule, settings_file: Path, after: datetime | None = None) -> datetime:
    """Return the schedule's first time after `after`, which defaults to now.

    Raises:
        UserError: Prefect rejects the cron expression.
    """
    try:
        return prefect_compat.compute_next_cron_time(schedule.cron, schedule.timezone, after)
    except ValueError:
        raise UserError(f"{settings_file}: Prefect cannot run the cron under [schedule]: {CRON_ADVICE}.") from None


@dataclass
class ServedProject:
    """The deployments of one settings file: one for each flow. Only the pipeline's has a schedule.

    Attributes:
        settings_file: An absolute path.
        schedule: Its [schedule] table.
        is_paused: Whether the pipeline's deployment or its schedule was paused at registration.
        missed_run_count: The number of overdue runs that `cancel_missed_runs` found.
    """

    settings_file: Path
    schedule: Schedule | None
    is_paused: bool = False
    missed_run_count: int = 0
    _ids_by_flow: dict[str, UUID] = field(default_factory=dict)

    @property
    def deployment_name(self) -> str:
        return get_deployment_name(self.settings_file)

    @property
    def deployment_ids(self) -> list[UUID]:
        return list(self._ids_by_flow.values())

    def register_deployments(self, runner: Runner, client: SyncPrefectClient) -> None:
        """Create or update the deployments, and add them to `runner`. A pause is kept, also if the cron has changed."""
        stored_deployments = {deployment.entrypoint: deployment for deployment in self._read_deployments(client)}
        for entrypoint, flow in FLOWS_BY_ENTRYPOINT.items():
            stored_deployment = stored_deployments.get(entrypoint)
            is_paused = stored_deployment is not None and stored_deployment.paused
            is_schedule_active = stored_deployment is None or all(entry.active for entry in stored_deployment.schedules)
            deployment = self._build_deployment(flow, is_schedule_active)
            deployment.entrypoint = entrypoint
            deployment.paused = is_paused
            self._ids_by_flow[flow.name] = runner.add_deployment(deployment)  # type: ignore[assignment]
            if flow is pipeline:
                self.is_paused = is_paused or not is_schedule_active

    def list_deleted_deployments(self, client: SyncPrefectClient) -> list[str]:
        """Return the full names of the registered deployments that the server no longer has."""
        stored_ids = {deployment.id for deployment in self._read_deployments(client)}
        return [
            f"{flow_name}/{self.deployment_name}"
            for flow_name, deployment_id in self._ids_by_flow.items()
            if deployment_id not in stored_ids
        ]

    def cancel_missed_runs(self, client: SyncPrefectClient) -> None:
        """Cancel the pipeline's overdue scheduled runs, and set `missed_run_count`."""
        self.missed_run_count = history.cancel_missed_runs(client, self._ids_by_flow[FlowName.PIPELINE])

    def _read_deployments(self, client: SyncPrefectClient) -> Sequence[DeploymentResponse]:
        return client.read_deployments(deployment_filter=DeploymentFilter(name={"any_": [self.deployment_name]}))

    def _build_deployment(self, flow: Flow[..., Any], is_schedule_active: bool) -> RunnerDeployment:
        options: dict[str, Any] = {"parameters": {"config": str(self.settings_file)}}
        if flow is pipeline:
            options["parameters"]["unattended"] = True
            options["concurrency_limit"] = 1
            options["schedules"] = []
            if self.schedule is not None:
                cron = Cron(self.schedule.cron, timezone=self.schedule.timezone, active=is_schedule_active)
                options["schedules"].append(cron)
        return flow.to_deployment(  # type: ignore[return-value]
            name=self.deployment_name, version=VERSION, entrypoint_type=EntrypointType.MODULE_PATH, **options
        )
