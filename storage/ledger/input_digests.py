"""Persists the digests of input files, so that a later process hashes only the files that have changed."""

import json
from collections.abc import Mapping
from pathlib import Path

from tillwise.storage import store
from tillwise.storage.atomic import write_atomically

FILE_NAME = "inputs.json"

type DigestEntry = tuple[list[int], str]  # the file's `stat` fields, and its SHA-256 at that time


def read_input_digests() -> dict[str, DigestEntry]:
    """Return the open store's entries by absolute path. A missing or damaged file has none."""
    try:
        entries = json.loads((store.get_cache_directory() / FILE_NAME).read_bytes())
        return {path: (stamp, digest) for path, (stamp, digest) in entries.items()}
    except FileNotFoundError, ValueError:
        return {}


def write_input_digests(entries: Mapping[str, DigestEntry]) -> None:
    """Replace the open store's entries with those of `entries` whose file still exists."""
    existing_entries = {path: entry for path, entry in entries.items() if Path(path).exists()}
    with write_atomically(store.get_cache_directory() / FILE_NAME, durable=False) as temporary_path:
        temporary_path.write_text(json.dumps(existing_entries))
