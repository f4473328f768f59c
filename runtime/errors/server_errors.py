"""Defines the errors of the Prefect server and of its history database."""

from collections.abc import Iterable
from pathlib import Path

from tillwise.runtime.errors import UserError


class ServerError(Exception):
    """The Prefect server did not start, or does not respond. The command exits with status 1."""


class PortInUseError(UserError):
    """Another program listens on the port that `serve` was given."""

    def __init__(self, port: int | None) -> None:
        super().__init__(f"Port {port} is in use by another program. Choose another with --port.")


class AlreadyServedError(UserError):
    """Another `serve` process has the same settings file."""

    def __init__(self, settings_file: Path) -> None:
        super().__init__(f"Another `tillwise serve` is serving {settings_file}. Stop that one first.")


class SharedDatabaseError(UserError):
    """The history database that the user configured belongs to another Prefect server."""

    def __init__(self, variable_name: str, flow_names: Iterable[str]) -> None:
        super().__init__(
            f"{variable_name} names a Prefect database that holds other flows ({', '.join(flow_names)}), so it was "
            "left unchanged. Name an empty database, or set PREFECT_API_URL to use the server that owns this one."
        )
