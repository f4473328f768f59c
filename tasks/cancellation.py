"""Stops a cancelled run before it changes anything that users see."""

from uuid import UUID

import httpx
from prefect.client.orchestration import SyncPrefectClient
from prefect.context import FlowRunContext
from prefect.exceptions import Abort, ObjectNotFound


def is_run_cancelled(client: SyncPrefectClient, flow_run_id: UUID) -> bool:
    """Return whether the server has a request to cancel the run. It is False while the server cannot tell."""
    try:
        state = client.read_flow_run(flow_run_id).state
    except httpx.HTTPError, ObjectNotFound:
        return False
    return state is not None and (state.is_cancelling() or state.is_cancelled())


def abort_if_cancelled() -> None:
    """End the current flow, without another state, if it was cancelled. Call it in a flow's body.

    Raises:
        Abort: The run belongs to a deployment, and was cancelled.
    """
    context = FlowRunContext.get()
    if context is None or context.flow_run is None or context.flow_run.deployment_id is None:
        return
    if is_run_cancelled(context.client, context.flow_run.id):  # type: ignore[arg-type]
        raise Abort("The run was cancelled.")
