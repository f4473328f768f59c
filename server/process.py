"""The local Prefect server's process, which `launcher` starts as `python -m tillwise.server.process NAME PORT`."""

import asyncio
import os
import socket
import sys
import time
from collections.abc import Sized
from contextlib import AsyncExitStack

lazy import uvicorn

from tillwise.runtime.errors import UserError
from tillwise.runtime.process import exit_immediately, resume_garbage_collection, suspend_garbage_collection
from tillwise.server import prefect_compat, registry
from tillwise.server.environment import HOST, build_server_environment
from tillwise.server.launcher import PORT_IN_USE_STATUS
from tillwise.server.middleware import RetryOnBusyMiddleware
from tillwise.server.registry import ServerKind
lazy from tillwise.server import database  # imports Prefect, which must see the environment that `main` sets

LISTEN_BACKLOG = 256
REQUEST_TIMEOUT_SECONDS = 2  # at shutdown; a browser's connection never ends
FLUSH_TIMEOUT_SECONDS = 10
FLUSH_POLL_SECONDS = 0.005
STOP_POLL_SECONDS = 0.02
CLIENT_CHECK_INTERVAL_SECONDS = 1
VACUUM_INTERVAL_SECONDS = 3600


def main(name: str, requested_port: int) -> None:
    """Listen at once, so that clients can connect while Prefect is imported, and serve until no client is left."""
    suspend_garbage_collection()
    try:
        listener = socket.create_server((HOST, requested_port), backlog=LISTEN_BACKLOG)
    except OSError:
        sys.exit(PORT_IN_USE_STATUS)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    port = listener.getsockname()[1]
    has_ui = registry.get_server_kind(name) is ServerKind.UI
    environment = build_server_environment(os.environ, port, has_ui=has_ui)
    os.environ.clear()
    os.environ.update(environment)
    with registry.get_server_locks().hold_lock(name):
        registry.register_server(name, port)
        # Neither the loop nor an ephemeral server's lifespan is closed: that would wait for idle services.
        loop = asyncio.new_event_loop()
        lifespan = AsyncExitStack()
        try:
            loop.run_until_complete(serve_api(name, listener, lifespan, has_ui=has_ui))
        except UserError as error:
            registry.get_error_file(name).write_text(str(error), encoding="utf-8")
    exit_immediately(0)  # the last client is waiting


async def serve_api(name: str, listener: socket.socket, lifespan: AsyncExitStack, *, has_ui: bool) -> None:
    """Serve requests until the server is deregistered, then flush the queued events to the database."""
    await database.prepare_database()
    await database.delete_expired_runs()
    app = prefect_compat.create_server_app(has_ui=has_ui)
    resume_garbage_collection()
    config = uvicorn.Config(
        RetryOnBusyMiddleware(app),
        log_level="warning",
        lifespan="off",
        timeout_graceful_shutdown=REQUEST_TIMEOUT_SECONDS,
        ws_per_message_deflate=False,
    )
    http_server = uvicorn.Server(config)
    await lifespan.enter_async_context(app.router.lifespan_context(app))
    services = lifespan if has_ui else prefect_compat.run_recording_services()
    async with services:
        vacuum_task = asyncio.create_task(delete_expired_runs_periodically())
        serve_task = asyncio.create_task(http_server.serve([listener]))
        stop_task = asyncio.create_task(wait_until_deregistered(name))
        await asyncio.wait([serve_task, stop_task], return_when=asyncio.FIRST_COMPLETED)
        vacuum_task.cancel()
        await flush_events(http_server.server_state.tasks)
    with registry.get_server_locks().mutex:
        registry.deregister_server(name)


async def delete_expired_runs_periodically() -> None:
    """Apply the retention period to a server that runs for a long time."""
    while True:
        await asyncio.sleep(VACUUM_INTERVAL_SECONDS)
        await database.delete_expired_runs()


async def wait_until_deregistered(name: str) -> None:
    """Wait until the last client deregisters the server. A killed client cannot, so the clients are also polled."""
    port_file = registry.get_port_file(name)
    server_locks = registry.get_server_locks()
    next_check = time.monotonic() + CLIENT_CHECK_INTERVAL_SECONDS
    while port_file.exists():
        await asyncio.sleep(STOP_POLL_SECONDS)
        if time.monotonic() < next_check:
            continue
        next_check = time.monotonic() + CLIENT_CHECK_INTERVAL_SECONDS
        with server_locks.mutex:
            if port_file.exists() and not registry.has_clients(name):
                registry.deregister_server(name)


async def flush_events(open_requests: Sized) -> None:
    """Wait until the services have consumed every event. Prefect drops the queued ones when it stops."""
    start_time = time.monotonic()
    while open_requests and time.monotonic() < start_time + REQUEST_TIMEOUT_SECONDS:
        await asyncio.sleep(FLUSH_POLL_SECONDS)
    await prefect_compat.publish_pending_state_events()
    while prefect_compat.has_unconsumed_events() and time.monotonic() < start_time + FLUSH_TIMEOUT_SECONDS:
        await asyncio.sleep(FLUSH_POLL_SECONDS)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
