"""Connects this process to the Prefect server, and converts HTTP failures to `ServerError`."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import httpx
from prefect.client.orchestration import SyncPrefectClient
from prefect.context import SyncClientContext

from tillwise.runtime.errors.server_errors import ServerError
from tillwise.server import history, prefect_compat
from tillwise.server.home import get_log_file
from tillwise.server.launcher import STOP_TIMEOUT_SECONDS, Server


@contextmanager
def open_client(server: Server) -> Iterator[SyncPrefectClient]:
    """Wait for the server and yield a client. On exit, flush the queued logs and task states."""
    server.wait_until_ready()
    with _convert_http_errors(server), ExitStack() as stack:
        try:
            client = stack.enter_context(SyncClientContext.get_or_create()).client
        except RuntimeError as error:  # the server's version is unreadable or incompatible
            raise _build_server_error(server, error.__cause__ or error) from None
        history.end_abandoned_runs(client)
        try:
            with history.held_run_locks:
                yield client
        except KeyboardInterrupt:  # the sub-flows' threads are still working, so their runs would stay Running
            history.end_abandoned_runs(client)
            raise
        finally:
            prefect_compat.flush_client_queues(STOP_TIMEOUT_SECONDS)


@contextmanager
def _convert_http_errors(server: Server) -> Iterator[None]:
    try:
        yield
    except httpx.HTTPError as error:
        raise _build_server_error(server, error) from None


def _build_server_error(server: Server, error: BaseException) -> ServerError:
    cause = str(error).partition("\n")[0] or type(error).__name__
    if server.is_external:
        return ServerError(
            f"Your Prefect settings name the server {server.api_url}, which cannot be used: {cause}. "
            "Fix that, or unset PREFECT_API_URL to let Tillwise start its own."
        )
    return ServerError(f"The Prefect server failed: {cause}. Its log is {get_log_file()}.")
