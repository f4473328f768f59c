"""Corrects the run states that Prefect cannot know: runs whose process has exited, and missed scheduled runs."""

import hashlib
import os
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from datetime import UTC, datetime, timedelta
from typing import Any
from uuid import UUID

from prefect import State
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import FlowRunFilter, TaskRunFilter
from prefect.client.schemas.objects import FlowRun, StateType
from prefect.exceptions import ObjectNotFound
from prefect.states import Cancelled, Cancelling, Crashed

from tillwise.server.environment import SERVER_NAME_VARIABLE
from tillwise.server.home import get_home_directory
from tillwise.server.registry import get_server_kind
from tillwise.storage.locks import LockRegistry

UNFINISHED_STATES = {"type": {"any_": ["PENDING", "RUNNING", "CANCELLING"]}}
ACTIVE_STATES = {"type": {"any_": ["PENDING", "RUNNING"]}}
TRANSITIONAL_STATES = {"type": {"any_": ["PENDING", "CANCELLING"]}}
SCHEDULED_STATES = {"name": {"any_": ["Scheduled", "Late", "AwaitingConcurrencySlot"]}}
CRASHED_MESSAGE = "The run's process was stopped or killed."
CANCELLED_MESSAGE = "The run was cancelled."
STOPPED_MESSAGE = "`tillwise serve` was stopped."
INTERRUPTED_MESSAGE = "The run was paused or interrupted, and its process has exited."
MISSED_MESSAGE = "The scheduled time passed while no runner was available."
CANCELLATION_GRACE_PERIOD = timedelta(seconds=10)  # in which a live runner sets the final state itself
URL_DIGEST_LENGTH = 16

held_run_locks = ExitStack()  # one lock per run of this process; a stale one identifies an abandoned run


def acquire_run_lock(flow_run_id: UUID) -> None:
    """Hold a lock in the run's name, by which another process can detect that this one has exited."""
    held_run_locks.enter_context(_get_run_locks().hold_lock(str(flow_run_id)))


def has_live_process(flow_run_id: UUID) -> bool:
    """Return whether a process holds the run's lock."""
    return str(flow_run_id) in _get_run_locks().list_holders()


def end_abandoned_runs(client: SyncPrefectClient) -> None:
    """End the runs whose process has exited. They would stay Running, and hold their deployment's concurrency slot."""
    run_locks = _get_run_locks()
    for run_id in run_locks.list_stale_entries():
        was_unfinished = False
        with suppress(ObjectNotFound):
            was_unfinished = _end_abandoned_run(client, client.read_flow_run(UUID(run_id)))
        if not was_unfinished:  # otherwise its last tasks may not be recorded yet, so the next call checks again
            run_locks.delete_entry(run_id)


def end_runs_without_process(client: SyncPrefectClient, deployment_ids: Sequence[UUID]) -> None:
    """End the runs that a runner was starting or cancelling when it stopped, unless they have a process."""
    run_locks = _get_run_locks()
    with run_locks.mutex:  # a process that claims its run afterwards finds the final state
        live_run_ids = run_locks.list_holders()
        for run in _read_runs(client, deployment_id={"any_": deployment_ids}, state=TRANSITIONAL_STATES):
            if str(run.id) in live_run_ids:
                continue
            if run.state_type is StateType.CANCELLING:
                _end_run_tree(client, run.id, Cancelled(message=CANCELLED_MESSAGE))
            else:
                _end_run_tree(client, run.id, Crashed(message=CRASHED_MESSAGE))


def request_cancellation(client: SyncPrefectClient, deployment_ids: Sequence[UUID]) -> None:
    """Set the deployments' pending and running runs to Cancelling."""
    for run in _read_runs(client, deployment_id={"any_": deployment_ids}, state=ACTIVE_STATES):
        client.set_flow_run_state(run.id, Cancelling(message=STOPPED_MESSAGE))


def cancel_unfinished_children(client: SyncPrefectClient, flow_run_id: UUID) -> bool:
    """Cancel the sub-flows and tasks that a run's exited process has left unfinished. Return whether there were any."""
    return _end_children(client, flow_run_id, Cancelled(message=INTERRUPTED_MESSAGE))


def cancel_missed_runs(client: SyncPrefectClient, deployment_id: UUID) -> int:
    """Cancel the overdue scheduled runs, and return their count. Each would find no new sales, and fail."""
    conditions = {
        "deployment_id": {"any_": [deployment_id]},
        "state": SCHEDULED_STATES,
        "expected_start_time": {"before_": datetime.now(UTC)},
        "tags": {"all_": ["auto-scheduled"]},
    }
    missed_count = 0
    while True:
        page = _read_runs(client, **conditions)
        if not page:
            return missed_count
        for run in page:
            client.set_flow_run_state(run.id, Cancelled(name="Missed", message=MISSED_MESSAGE), force=True)
        missed_count += len(page)


def _read_runs(client: SyncPrefectClient, **conditions: Any) -> list[FlowRun]:
    return client.read_flow_runs(flow_run_filter=FlowRunFilter(**conditions))


def _end_abandoned_run(client: SyncPrefectClient, run: FlowRun) -> bool:
    """Return whether any part of the run was unfinished."""
    match run.state_type:
        case StateType.RUNNING | StateType.CRASHED:
            return _end_run_tree(client, run.id, Crashed(message=CRASHED_MESSAGE))
        case StateType.CANCELLING if run.state and datetime.now(UTC) - run.state.timestamp < CANCELLATION_GRACE_PERIOD:
            return True
        case StateType.CANCELLING | StateType.CANCELLED:
            return _end_run_tree(client, run.id, Cancelled(message=CANCELLED_MESSAGE))
    return cancel_unfinished_children(client, run.id)  # the run was paused, and may have resumed or expired since


def _end_run_tree(client: SyncPrefectClient, flow_run_id: UUID, state: State[Any]) -> bool:
    """Set `state` on the unfinished parts of a run: sub-flows, tasks and itself. Return whether there were any."""
    had_unfinished_child = _end_children(client, flow_run_id, state)
    is_unfinished = bool(_read_runs(client, id={"any_": [flow_run_id]}, state=UNFINISHED_STATES))
    if is_unfinished:
        client.set_flow_run_state(flow_run_id, state.fresh_copy(), force=True)
    return had_unfinished_child or is_unfinished


def _end_children(client: SyncPrefectClient, flow_run_id: UUID, state: State[Any]) -> bool:
    id_filter = {"any_": [flow_run_id]}
    had_unfinished_subflow = False
    for subflow_run in _read_runs(client, parent_flow_run_id=id_filter):
        had_unfinished_subflow |= _end_run_tree(client, subflow_run.id, state)
    unfinished_tasks = client.read_task_runs(
        flow_run_filter=FlowRunFilter(id=id_filter), task_run_filter=TaskRunFilter(state=UNFINISHED_STATES)
    )
    for task_run in unfinished_tasks:
        client.set_task_run_state(task_run.id, state.fresh_copy(), force=True)
    return had_unfinished_subflow or bool(unfinished_tasks)


def _get_run_locks() -> LockRegistry:
    """All local servers share one database and so one registry. Each external server has its own."""
    server_name = os.environ[SERVER_NAME_VARIABLE]
    if get_server_kind(server_name) is None:
        directory_name = hashlib.sha256(server_name.encode()).hexdigest()[:URL_DIGEST_LENGTH]
    else:
        directory_name = "ours"  # a stored name: it holds the locks of runs that were killed before an upgrade
    return LockRegistry(get_home_directory() / "runs" / directory_name)
