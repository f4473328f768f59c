"""Copies Prefect Secret blocks into the environment variables from which the client libraries read credentials.

The services do not import Prefect, so the command and the flows each register a function that reads a block.
"""

import os
from collections.abc import Callable, Collection, Mapping

from tillwise.runtime.errors.connection_errors import MissingSecretError

type SecretReader = Callable[[Collection[str]], Mapping[str, str]]
"""Takes the names of blocks, and returns the value of each that exists."""

_secret_reader: SecretReader | None = None
_exported_blocks: dict[str, str] = {}  # the name of the block from which each variable was set


def set_secret_reader(reader: SecretReader) -> None:
    """Register the function that `export_secrets` calls."""
    global _secret_reader
    _secret_reader = reader


def export_secrets(block_names: Mapping[str, str]) -> None:
    """Set each environment variable in `block_names` from its block, unless the user has set it.

    Raises:
        MissingSecretError: A block does not exist.
    """
    pending_names = {
        variable: block_name
        for variable, block_name in block_names.items()
        if not os.environ.get(variable) or _exported_blocks.get(variable, block_name) != block_name
    }
    values = _secret_reader(pending_names.values()) if pending_names and _secret_reader else {}
    for variable, block_name in pending_names.items():
        if block_name not in values:
            raise MissingSecretError(variable, block_name)
        os.environ[variable] = values[block_name]
        _exported_blocks[variable] = block_name
