"""Reads Prefect Secret blocks for a command, and starts the local server for that if necessary."""

import os
from collections.abc import Collection

lazy from tillwise.server.client import open_client
lazy from tillwise.server.environment import SERVER_NAME_VARIABLE
lazy from tillwise.server.launcher import select_server
lazy from tillwise.tasks.secrets import read_secret_blocks


def read_secrets_for_command(block_names: Collection[str]) -> dict[str, str]:
    """Return the value of each of the blocks that exists."""
    if SERVER_NAME_VARIABLE in os.environ:  # the command has selected its server
        return read_secret_blocks(block_names)
    with select_server() as server, open_client(server):
        return read_secret_blocks(block_names)
