"""Selects the Prefect server, or starts one. It does not import Prefect, so the server boots during that import.

The order of preference is the user's own server or Cloud workspace, then a running local server, then a new one.
A local server listens on loopback, requires a password, and stops when its last client has exited.
"""

import http.client
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from typing import Any

from filelock import FileLock

from tillwise.runtime.errors import UserError
from tillwise.runtime.errors.server_errors import PortInUseError, ServerError
from tillwise.server import registry
from tillwise.server.environment import HOST, SERVER_NAME_VARIABLE, build_client_environment, find_external_api_url
from tillwise.server.home import get_home_directory, get_log_file
from tillwise.server.registry import ServerKind

PORT_IN_USE_STATUS = 98  # exit status of the server process
START_TIMEOUT_SECONDS = 300  # the first start creates the database, possibly on a slow machine
STOP_TIMEOUT_SECONDS = 30
PROBE_TIMEOUT_SECONDS = 0.05
POLL_INTERVAL_SECONDS = 0.005


@dataclass(frozen=True)
class Server:
    """A Prefect server. An external one is the user's own: its name is its URL, and its port is None."""

    api_url: str
    name: str
    port: int | None = None

    @property
    def is_external(self) -> bool:
        return self.port is None

    @property
    def ui_url(self) -> str | None:
        has_local_ui = registry.get_server_kind(self.name) is ServerKind.UI
        return f"http://{HOST}:{self.port}" if has_local_ui else None

    def is_booting(self) -> bool:
        """Return whether this is a local server that does not respond yet."""
        return not self.is_external and not self._probe_health(PROBE_TIMEOUT_SECONDS)

    def wait_until_ready(self) -> None:
        """Wait until a local server responds.

        Raises:
            UserError: The server refused its database.
            ServerError: The server exited for another reason, or timed out.
        """
        if self.is_external or self._probe_health(START_TIMEOUT_SECONDS):
            return
        error_file = registry.get_error_file(self.name)
        if error_file.exists():
            raise UserError(error_file.read_text(encoding="utf-8"))
        raise _build_start_error()

    def _probe_health(self, timeout_seconds: float) -> bool:
        """The server accepts connections immediately, and responds once it has booted."""
        try:
            with closing(http.client.HTTPConnection(HOST, self.port, timeout=timeout_seconds)) as connection:
                connection.request("GET", "/api/health")
                connection.getresponse()
        except OSError:
            return False
        return True


@contextmanager
def select_server(ui_port: int | None = None) -> Iterator[Server]:
    """Point this process's environment at a server. Call it before Prefect is imported.

    Args:
        ui_port: See `acquire_server`. It does not apply to an external server.
    """
    external_url = find_external_api_url()
    if external_url:
        os.environ[SERVER_NAME_VARIABLE] = external_url
        yield Server(api_url=external_url, name=external_url)
        return
    with acquire_server(ui_port) as server:
        os.environ.pop("PREFECT_PROFILE", None)  # that profile exists only in the user's own Prefect home
        os.environ.update(build_client_environment(server.name, server.api_url))
        yield server


@contextmanager
def acquire_server(ui_port: int | None = None) -> Iterator[Server]:
    """Keep a local server running for the block, starting one if necessary. It may still be booting.

    Args:
        ui_port: If set, require a server with the UI and the scheduler. A new one listens on this port, and 0 selects
            any free port.
    """
    needs_ui = ui_port is not None
    server_locks = registry.get_server_locks()
    process = None
    with ExitStack() as stack:
        with FileLock(get_home_directory() / "starting.lock"):  # concurrent runs share one server
            with server_locks.mutex:
                running_name = registry.find_running_server(server_locks, needs_ui=needs_ui)
                new_kind = ServerKind.UI if needs_ui else ServerKind.EPHEMERAL
                name = running_name or registry.generate_server_name(new_kind)
                stack.callback(lambda: _release_server(name, process))
                stack.enter_context(registry.get_client_locks(name).hold_lock())
            if running_name is None:
                process = _start_server(name, ui_port)
        port = int(registry.get_port_file(name).read_text(encoding="utf-8"))
        yield Server(api_url=f"http://{HOST}:{port}/api", name=name, port=port)


def get_detachment_options() -> dict[str, Any]:
    """Return the `Popen` options that keep Ctrl-C from the server, which must still record how the run ended."""
    if sys.platform == "win32":
        return {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW}
    return {"start_new_session": True}


def _start_server(name: str, ui_port: int | None) -> subprocess.Popen[bytes]:
    """Spawn the server process, and wait until it has bound its port."""
    with get_log_file().open("ab") as log:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "tillwise.server.process", name, str(ui_port or 0)],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            cwd=get_home_directory(),
            **get_detachment_options(),
        )
    while not registry.get_port_file(name).exists():
        if process.poll() == PORT_IN_USE_STATUS:
            raise PortInUseError(ui_port)
        if process.returncode is not None:
            raise _build_start_error()
        time.sleep(POLL_INTERVAL_SECONDS)
    return process


def _release_server(name: str, process: subprocess.Popen[bytes] | None) -> None:
    """Stop the server if this was its last client, and wait while it writes the remaining history."""
    server_locks = registry.get_server_locks()
    with server_locks.mutex:
        if registry.has_clients(name):
            return
        registry.deregister_server(name)
    deadline = time.monotonic() + STOP_TIMEOUT_SECONDS
    while name in server_locks.list_holders() and time.monotonic() < deadline:
        time.sleep(POLL_INTERVAL_SECONDS)
    if process is not None:
        process.kill()
        process.wait()
    server_locks.delete_entry(name)


def _build_start_error() -> ServerError:
    return ServerError(f"The Prefect server did not start. Its log is {get_log_file()}.")
