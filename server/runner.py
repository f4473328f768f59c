"""Starts the runs of the served deployments when they are due, and reports how they end."""

import asyncio
import signal
import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import redirect_stderr, redirect_stdout, suppress
from contextvars import Context, copy_context
from typing import Any
from uuid import UUID

import httpx
from prefect import get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.sorting import FlowRunSort
from prefect.runner import Runner
from prefect.settings import PREFECT_CLIENT_MAX_RETRIES, temporary_settings

from tillwise.runtime.process import list_stop_signals
from tillwise.server import history
from tillwise.server.deployment import ServedProject
from tillwise.server.home import get_log_file
from tillwise.server.launcher import Server

type Printer = Callable[[str], None]

POLL_INTERVAL_SECONDS = 3
RUNNER_POLL_SECONDS = 1  # a person on the review site waits for the run to start
SPARE_PROCESS_COUNT = 2  # beyond one per settings file, so that an approval need not wait for a pipeline
MONITORED_RUN_COUNT = 20  # the most recent runs, whose final states are printed
TERMINAL_STATES = {"type": {"any_": ["COMPLETED", "FAILED", "CRASHED", "CANCELLED"]}}
OUTAGE_MESSAGE = "The server {api_url} does not respond. Waiting for it."
RECOVERY_MESSAGE = "The server responds again."
REGISTERED_AGAIN_MESSAGE = "The deployment {name} was deleted, so it has been registered again."


def wait_for_external_server(server: Server, print_line: Printer) -> None:
    """Wait, without a timeout, while an external server is unavailable."""
    with temporary_settings({PREFECT_CLIENT_MAX_RETRIES: 0}), get_client(sync_client=True) as client:
        if _is_outage(client.api_healthcheck()):
            print_line(OUTAGE_MESSAGE.format(api_url=server.api_url))
            while _is_outage(client.api_healthcheck()):
                time.sleep(POLL_INTERVAL_SECONDS)


class CancellingRunner(Runner):
    """A runner that calls `cancel_runs` when it is told to stop, before any run's process can be seen to exit.

    Prefect reports a process that a signal has ended as Crashed, which raises an alert, unless its run is Cancelling.
    """

    def __init__(self, process_limit: int, cancel_runs: Callable[[], None]) -> None:
        super().__init__(
            "tillwise", RUNNER_POLL_SECONDS, prefetch_seconds=0, limit=process_limit, pause_on_shutdown=False
        )
        self._cancel_runs = cancel_runs

    def handle_sigterm(self, *args: Any, **kwargs: Any) -> None:
        """This blocks the event loop, which matters when the signal also reaches the runs' processes."""
        if not self.stopping:
            self._cancel_runs()
        super().handle_sigterm(*args, **kwargs)


class Supervisor:
    """Registers the projects' deployments, and keeps a runner up for them.

    The runner starts a process per run, so each run reads the current settings, files and code.
    """

    def __init__(self, projects: Sequence[ServedProject], server: Server, client: SyncPrefectClient) -> None:
        self._projects = projects
        self._server = server
        self._client = client
        self._create_runner()
        for project in projects:
            project.cancel_missed_runs(client)
        self._reported_attempts = set(self._describe_finished_runs())

    def serve_runs(self, print_line: Printer) -> None:
        """Start runs and print their final states, until Ctrl-C or SIGTERM. The runner's output goes to the log."""
        runner_context = copy_context()  # keeps client retries, since the runner passes its settings to the runs
        for stop_signal in list_stop_signals():
            signal.signal(stop_signal, lambda *_: self._runner.handle_sigterm())
        with (
            get_log_file().open("a", buffering=1, encoding="utf-8") as log,
            redirect_stdout(log),
            redirect_stderr(log),
            temporary_settings({PREFECT_CLIENT_MAX_RETRIES: 0}),
        ):
            with suppress(KeyboardInterrupt, SystemExit):
                asyncio.run(self._supervise_runner(runner_context, print_line))
            with suppress(httpx.HTTPError):
                history.end_runs_without_process(self._client, self._deployment_ids)
                self._report_finished_runs(print_line)

    @property
    def _deployment_ids(self) -> list[UUID]:
        return [deployment_id for project in self._projects for deployment_id in project.deployment_ids]

    def _create_runner(self) -> None:
        self._runner = CancellingRunner(len(self._projects) + SPARE_PROCESS_COUNT, self._request_cancellation)
        for project in self._projects:
            project.register_deployments(self._runner, self._client)
        history.end_runs_without_process(self._client, self._deployment_ids)

    def _request_cancellation(self) -> None:
        with suppress(httpx.HTTPError), temporary_settings({PREFECT_CLIENT_MAX_RETRIES: 0}):
            history.request_cancellation(self._client, self._deployment_ids)

    async def _supervise_runner(self, runner_context: Context, print_line: Printer) -> None:
        """Prefect's runner exits during a long outage, so a new one starts when the server responds again."""
        runner_task = asyncio.create_task(self._runner.start(), context=runner_context)
        was_unavailable = False
        while not self._runner.stopping:
            is_unavailable = False
            try:
                await asyncio.to_thread(self._report_finished_runs, print_line)
                await asyncio.to_thread(self._restore_deleted_deployments, print_line)
                if runner_task.done() and not self._runner.stopping:
                    traceback.print_exception(runner_task.exception())
                    await asyncio.to_thread(self._create_runner)
                    runner_task = asyncio.create_task(self._runner.start(), context=runner_context)
            except httpx.HTTPError as error:
                has_local_server_exited = not self._server.is_external and isinstance(error, httpx.ConnectError)
                if has_local_server_exited or not _is_outage(error):
                    raise
                is_unavailable = True
            if is_unavailable != was_unavailable:
                print_line(OUTAGE_MESSAGE.format(api_url=self._server.api_url) if is_unavailable else RECOVERY_MESSAGE)
            was_unavailable = is_unavailable
            if runner_task.done():
                await asyncio.sleep(POLL_INTERVAL_SECONDS)
            else:
                await asyncio.wait([runner_task], timeout=POLL_INTERVAL_SECONDS)
        await asyncio.wait([runner_task])

    def _restore_deleted_deployments(self, print_line: Printer) -> None:
        for project in self._projects:
            deleted_names = project.list_deleted_deployments(self._client)
            if deleted_names:
                project.register_deployments(self._runner, self._client)
            for name in deleted_names:
                print_line(REGISTERED_AGAIN_MESSAGE.format(name=name))

    def _report_finished_runs(self, print_line: Printer) -> None:
        history.end_abandoned_runs(self._client)
        for attempt, description in self._describe_finished_runs().items():
            if attempt not in self._reported_attempts:
                self._reported_attempts.add(attempt)
                print_line(description)

    def _describe_finished_runs(self) -> dict[tuple[UUID, int], str]:
        """Return a line for each recently finished run, keyed by its id and attempt number."""
        runs = self._client.read_flow_runs(
            flow_run_filter=FlowRunFilter(deployment_id={"any_": self._deployment_ids}, state=TERMINAL_STATES),
            sort=FlowRunSort.START_TIME_DESC,
            limit=MONITORED_RUN_COUNT,
        )
        return {
            (run.id, run.run_count): f"{run.name}: {run.state.name}. {run.state.message or ''}"
            for run in reversed(runs)
            if run.state
        }


def _is_outage(error: Exception | None) -> bool:
    if isinstance(error, httpx.HTTPStatusError):
        return error.response.is_server_error or error.response.status_code == httpx.codes.TOO_MANY_REQUESTS
    return isinstance(error, httpx.TransportError) and not isinstance(error, httpx.UnsupportedProtocol)
