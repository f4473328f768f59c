"""Keeps a run's recorded state correct, however its process ends, and ends the process of a cancelled run."""

import atexit
import logging
import os
import signal
import threading
import time
from contextlib import ExitStack, suppress
from typing import Any
from uuid import UUID

import httpx
from prefect import Flow, get_client
from prefect.client.schemas.objects import FlowRun
from prefect.exceptions import ObjectNotFound

from tillwise.runtime.process import exit_immediately
from tillwise.server import history, prefect_compat, registry
from tillwise.server.environment import SERVER_NAME_VARIABLE
from tillwise.server.launcher import STOP_TIMEOUT_SECONDS
from tillwise.tasks.cancellation import is_run_cancelled
from tillwise.tasks.flow_states import FailedFlowError

CANCELLATION_POLL_SECONDS = 3

_process_lifetime = ExitStack()


def add_process_hooks[**P, R](flow: Flow[P, R]) -> Flow[P, R]:
    """Return a copy of a top-level flow, for a process that exists only to run it."""
    hooked_flow = flow.with_options(on_running=[prepare_run], on_completion=[release_run], on_failure=[release_run])
    prefect_compat.serialize_parameters_with_pydantic(hooked_flow)
    return hooked_flow


def claim_submitted_run() -> None:
    """In a process that `serve` has started for a run, acquire that run's lock. In any other process, do nothing.

    A restarted `serve` marks a pending run as Crashed unless its lock is held. If that has happened, this process
    exits, so that the run does not start after its final state.
    """
    run_id = prefect_compat.get_submitted_run_id()
    server_name = os.environ.get(SERVER_NAME_VARIABLE)
    if run_id is None or server_name is None or history.has_live_process(run_id):
        return
    history.acquire_run_lock(run_id)
    if registry.get_server_kind(server_name):  # keep the local server up, even if `serve` is killed
        _process_lifetime.enter_context(registry.get_client_locks(server_name).hold_lock())
    state = get_client(sync_client=True).read_flow_run(run_id).state
    if state is not None and (state.is_final() or state.is_cancelling()):
        exit_immediately(0)
    threading.Thread(target=_exit_on_cancellation, args=[run_id], daemon=True).start()


def prepare_run(flow: Any, flow_run: FlowRun, state: Any) -> None:
    """The `on_running` hook."""
    if flow_run.deployment_id is None:
        if SERVER_NAME_VARIABLE in os.environ:
            history.acquire_run_lock(flow_run.id)
        return
    # A signal must end the process at once. Otherwise the sub-flows' threads would continue, and then fail.
    for stop_signal in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop_signal, signal.SIG_DFL)
    logging.getLogger("prefect.flow_runs").addFilter(_is_not_duplicate_failure)
    client = get_client(sync_client=True)
    if flow_run.auto_scheduled:  # after a suspend or an outage, this run replaces all that are overdue
        history.cancel_missed_runs(client, flow_run.deployment_id)
    history.cancel_unfinished_children(client, flow_run.id)  # those of an earlier attempt
    atexit.register(_cancel_interrupted_children, flow_run.id)


def release_run(flow: Any, flow_run: FlowRun, state: Any) -> None:
    """The hook of a run whose flow function has returned, so that none of its tasks needs correcting."""
    atexit.unregister(_cancel_interrupted_children)
    history.held_run_locks.close()


def _cancel_interrupted_children(flow_run_id: UUID) -> None:
    """A pause in the UI ends the process, and Prefect leaves the current tasks and sub-flows Running."""
    prefect_compat.flush_client_queues(STOP_TIMEOUT_SECONDS)
    with suppress(httpx.HTTPError, ObjectNotFound):
        history.cancel_unfinished_children(get_client(sync_client=True), flow_run_id)


def _exit_on_cancellation(flow_run_id: UUID) -> None:
    """A runner stops only the processes that it has started, so it cannot cancel a run that outlived a `serve`."""
    client = get_client(sync_client=True)
    while not is_run_cancelled(client, flow_run_id):
        time.sleep(CANCELLATION_POLL_SECONDS)
    exit_immediately(0)


def _is_not_duplicate_failure(record: logging.LogRecord) -> bool:
    """Prefect's engine would log each failed run again, as an unexpected exception with a traceback."""
    return not (record.exc_info and isinstance(record.exc_info[1], FailedFlowError))
