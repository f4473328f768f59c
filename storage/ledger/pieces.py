"""Stores one file's sales as pieces: one table for each block of days."""

from collections.abc import Iterable
from contextlib import ExitStack

import pyarrow as pa

from tillwise.schemas.references import Ref
from tillwise.schemas.sales import Sale
from tillwise.storage import store


def write_pieces(batches: Iterable[tuple[int, pa.Table]]) -> dict[int, Ref[Sale]]:
    """Append each batch of `Sale` rows to the piece of its block, and return the pieces by block."""
    writers: dict[int, store.TableWriter[Sale]] = {}
    with ExitStack() as stack:
        for block, sales in batches:
            if block not in writers:
                writers[block] = stack.enter_context(store.open_table_writer(Sale))
            writers[block].append(sales)
        return {block: writers[block].finish() for block in sorted(writers)}
