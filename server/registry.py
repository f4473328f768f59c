"""Records which local servers are running, and which client processes use each.

A server holds a lock while it runs, and each client holds one in the server's directory. The server accepts new
clients for as long as its port file exists, and stops when that file is removed.
"""

import shutil
import uuid
from enum import StrEnum
from pathlib import Path

from tillwise.server.home import get_home_directory
from tillwise.storage.locks import LockRegistry


class ServerKind(StrEnum):
    """The prefix of a local server's name."""

    UI = "ui"  # has the UI, the scheduler and automations
    EPHEMERAL = "ephemeral"  # has only the services that record a run


def generate_server_name(kind: ServerKind) -> str:
    """Return a unique name for a new local server."""
    return f"{kind}-{uuid.uuid4().hex}"


def get_server_kind(server_name: str) -> ServerKind | None:
    """Return the kind of a local server, or None for an external server, whose name is its URL."""
    prefix = server_name.partition("-")[0]
    return ServerKind(prefix) if prefix in ServerKind else None


def get_server_locks() -> LockRegistry:
    """Return the locks that running servers hold."""
    return LockRegistry(_get_registry_directory())


def get_client_locks(server_name: str) -> LockRegistry:
    """Return the locks that a server's clients hold."""
    return LockRegistry(_get_registry_directory() / server_name)


def get_port_file(server_name: str) -> Path:
    """Return the file that holds a server's port."""
    return _get_registry_directory() / f"{server_name}.port"


def get_error_file(server_name: str) -> Path:
    """Return the file in which a server tells its clients why it refused to start."""
    return _get_registry_directory() / server_name / "error"


def register_server(server_name: str, port: int) -> None:
    """Publish a server's port. The rename ensures that no client reads a partial file."""
    temporary_file = _get_registry_directory() / server_name / "port"
    temporary_file.write_text(str(port), encoding="utf-8")
    temporary_file.replace(get_port_file(server_name))


def deregister_server(server_name: str) -> None:
    """Remove a server's port file, which signals it to stop, and its clients' directory."""
    get_port_file(server_name).unlink(missing_ok=True)
    shutil.rmtree(_get_registry_directory() / server_name, ignore_errors=True)


def has_clients(server_name: str) -> bool:
    """Return whether any process still uses a server. The locks of processes that have exited are removed."""
    client_locks = get_client_locks(server_name)
    for client_name in client_locks.list_stale_entries():
        client_locks.delete_entry(client_name)
    return bool(client_locks.list_holders())


def find_running_server(server_locks: LockRegistry, *, needs_ui: bool) -> str | None:
    """Return the name of a server that accepts clients, preferring one with the UI. Hold the registry's mutex."""
    for name in server_locks.list_stale_entries():
        server_locks.delete_entry(name)
        deregister_server(name)
    running_names = sorted(name for name in server_locks.list_holders() if get_port_file(name).exists())
    accepted_kinds = [ServerKind.UI] if needs_ui else [ServerKind.UI, ServerKind.EPHEMERAL]
    for kind in accepted_kinds:
        for name in running_names:
            if get_server_kind(name) is kind:
                return name
    return None


def _get_registry_directory() -> Path:
    return get_home_directory() / "servers"
