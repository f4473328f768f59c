"""Wraps every private Prefect API that Tillwise uses. Review this module when upgrading Prefect.

The third-party imports are lazy: a client process must not load the server's modules, and the server process sets
Prefect's environment variables after importing this module. It imports nothing from Tillwise, so `tasks` may use it.
"""

import asyncio
import os
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from datetime import datetime
from typing import Any
from uuid import UUID

lazy import sqlalchemy as sa
lazy from fastapi import FastAPI
lazy from prefect import Flow, State
lazy from prefect.context import FlowRunContext
lazy from prefect.events.worker import EventsWorker
lazy from prefect.logging.handlers import APILogWorker
lazy from prefect.server.api import server as server_api
lazy from prefect.server.database import orm_models, provide_database_interface
lazy from prefect.server.orchestration.instrumentation_policies import drain_pending_flow_run_state_events
lazy from prefect.server.schemas.schedules import CronSchedule
lazy from prefect.server.schemas.states import TERMINAL_STATES
lazy from prefect.server.services.base import RunInEphemeralServers
lazy from prefect.server.utilities.messaging.memory import METRICS
lazy from prefect.utilities.engine import link_state_to_flow_run_result
lazy from pydantic_core import to_jsonable_python
lazy from sqlalchemy.ext.asyncio import AsyncEngine, AsyncSession

RUN_ROUTE_PREFIXES = ("/flows", "/flow_runs", "/task_runs", "/logs", "/artifacts", "/events", "/csrf-token", "/admin")
DELETE_BATCH_SIZE = 100  # top-level runs per transaction


# Client side


def flush_client_queues(timeout_seconds: float) -> None:
    """Wait until this process has sent its queued logs and task states."""
    APILogWorker.drain_all(timeout=timeout_seconds)
    EventsWorker.drain_all(timeout=timeout_seconds)


def link_result_to_subflow(result: Any, state: State[Any]) -> None:
    """Make the UI's graph show an edge from the sub-flow that ended in `state` to whatever receives `result`."""
    link_state_to_flow_run_result(state, result)


def get_submitted_run_id() -> UUID | None:
    """Return the id of the flow run for which a runner or a worker has started this process."""
    run_id = os.environ.get("PREFECT__FLOW_RUN_ID")
    return UUID(run_id) if run_id else None


def treat_resumption_as_retry() -> None:
    """Make a resumed flow run its sub-flows again, as a retried one does.

    Prefect counts a resumption as the first attempt, and would return the sub-flows' earlier states, without results.
    """
    context = FlowRunContext.get()
    if context is not None and context.flow_run is not None and context.flow_run.empirical_policy.resuming:
        context.flow_run.run_count += 1


def serialize_parameters_with_pydantic(flow: Flow[..., Any]) -> None:
    """Replace the flow's parameter encoder, for which Prefect would import FastAPI in every run."""
    flow.serialize_parameters = to_jsonable_python  # type: ignore[assignment]


def compute_next_cron_time(cron: str, timezone: str, after: datetime | None) -> datetime:
    """Return the next time as Prefect's scheduler computes it.

    Raises:
        ValueError: Prefect rejects the expression.
    """
    schedule = CronSchedule(cron=cron, timezone=timezone)
    return asyncio.run(schedule.get_dates(n=1, start=after))[0]


# Server side


def create_server_app(*, has_ui: bool) -> FastAPI:
    """Create Prefect's ASGI application. Without the UI, its lifespan starts no service that records runs."""
    # FastAPI builds each router that precedes the matching one, which takes a third of a second for all of them.
    routers = sorted(server_api.API_ROUTERS, key=lambda router: router.prefix not in RUN_ROUTE_PREFIXES)
    server_api.API_ROUTERS = tuple(routers)  # type: ignore[assignment]
    return server_api.create_app(ephemeral=not has_ui, webserver_only=not has_ui)


def run_recording_services() -> AbstractAsyncContextManager[None]:
    """Return a context in which the services that record task runs are running."""
    return RunInEphemeralServers.running()


async def publish_pending_state_events() -> None:
    """Publish the state-change events that the server has deferred."""
    await drain_pending_flow_run_state_events()


def has_unconsumed_events() -> bool:
    """Return whether the in-memory broker holds messages that no service has consumed yet."""
    return any(counts["consumed"] < counts["published"] for counts in METRICS.values())


# Database


async def get_database_engine() -> AsyncEngine:
    """Return the server's SQLAlchemy engine."""
    return await provide_database_interface().engine()


async def migrate_database() -> None:
    """Apply Prefect's schema migrations."""
    await provide_database_interface().create_db()


def read_flow_names(connection: sa.Connection) -> set[str]:
    """Return the names of the flows in a database, which may be empty or have an older schema."""
    if not sa.inspect(connection).has_table(orm_models.Flow.__tablename__):
        return set()
    return set(connection.scalars(sa.select(orm_models.Flow.name)))


async def delete_flow_runs(flow_names: Sequence[str], ended_before: datetime) -> None:
    """Delete the named flows' old top-level runs, with their sub-flow runs, task runs, logs and artifacts."""
    FlowRun = orm_models.FlowRun
    select_expired = (
        sa.select(FlowRun.id)
        .join(orm_models.Flow, orm_models.Flow.id == FlowRun.flow_id)
        .where(
            orm_models.Flow.name.in_(flow_names),
            FlowRun.parent_task_run_id.is_(None),
            FlowRun.state_type.in_(TERMINAL_STATES),
            sa.func.coalesce(FlowRun.end_time, FlowRun.state_timestamp) < ended_before,
        )
        .limit(DELETE_BATCH_SIZE)
    )
    database = provide_database_interface()
    while True:
        async with database.session_context(begin_transaction=True, with_for_update=True) as session:
            root_ids = list(await session.scalars(select_expired))
            if not root_ids:
                return
            run_ids = root_ids + await _read_descendant_ids(session, root_ids)
            # Task runs and states cascade from their flow run. These tables have no foreign key.
            for table in (orm_models.Log, orm_models.Artifact, orm_models.ArtifactCollection):
                await session.execute(sa.delete(table).where(table.flow_run_id.in_(run_ids)))
            await session.execute(sa.delete(FlowRun).where(FlowRun.id.in_(run_ids)))


async def _read_descendant_ids(session: AsyncSession, parent_ids: Sequence[UUID]) -> list[UUID]:
    select_children = (
        sa.select(orm_models.FlowRun.id)
        .join(orm_models.TaskRun, orm_models.TaskRun.id == orm_models.FlowRun.parent_task_run_id)
        .where(orm_models.TaskRun.flow_run_id.in_(parent_ids))
    )
    child_ids = list(await session.scalars(select_children))
    if not child_ids:
        return []
    return child_ids + await _read_descendant_ids(session, child_ids)
