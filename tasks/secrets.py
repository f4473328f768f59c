"""Reads Prefect Secret blocks from the server that this process uses."""

from collections.abc import Collection
from contextlib import suppress
from typing import Any

lazy from prefect.blocks.system import Secret


def read_secret_blocks(block_names: Collection[str]) -> dict[str, str]:
    """Return the value of each of the blocks that exists."""
    values = {}
    for name in block_names:
        with suppress(ValueError):  # Prefect's error for a missing block
            block: Any = Secret.load(name)
            values[name] = str(block.get())
    return values
