"""Searches the customer ids that a project has stored, for `explain` and `forget`.

Two ids are similar if they differ only in formatting, as `8` and `008` do. An opt-out matches both, but they may be
two customers.
"""

from collections import defaultdict
from collections.abc import Generator, Iterable, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tillwise.analysis.ledger.exclusions import match_ids_approximately, normalize_ids
from tillwise.runtime.errors import find_closest_name
from tillwise.runtime.errors.erasure_errors import MAX_EXAMPLES, UnknownCustomerError
from tillwise.schemas.stored_ledger import Ledger
from tillwise.services.erasure.project import Project
from tillwise.sources.cells.ids import clean_ids
from tillwise.storage import campaign_repository, store
from tillwise.storage.cache import iterate_results
from tillwise.storage.layout import CACHE_DIRECTORY

# The first of these that a run has published lists all its customers.
CUSTOMER_TABLES = ("scores.parquet", "profiles.parquet", "choice/buyers.parquet")
ID_COLUMN_NAMES = ("customer", "buyer")
MAX_LEDGER_COUNT = 4  # for each cache, since several settings files may share one
NEAREST_ID_CANDIDATE_COUNT = 100
SPREADSHEET_DIGITS = 15  # a spreadsheet replaces any further digit by zero


def iterate_ledgers(project: Project) -> Generator[Ledger]:
    """Yield the most recently used ledgers of each output directory. A ledger's store is open until the next one."""
    for output_directory in project.output_directories:
        cache_directory = output_directory / CACHE_DIRECTORY
        for ledger in islice(iterate_results(cache_directory, Ledger), MAX_LEDGER_COUNT):
            with store.open_store(cache_directory):
                if store.is_intact(ledger.cards):
                    yield ledger


def find_customer_table(run_directory: Path) -> Path | None:
    """Return the table that lists all of a run's customers, or None if the run published none."""
    paths = (run_directory / name for name in CUSTOMER_TABLES)
    return next(filter(Path.exists, paths), None)


def read_stored_ids(project: Project) -> pa.Array:
    """Return the distinct customer ids of the cached sales, the campaigns and the runs."""
    paths = [store.get_path(ledger.cards) for ledger in iterate_ledgers(project)]
    paths += [directory / campaign_repository.GROUPS_FILE for directory in project.list_campaign_directories()]
    paths += filter(None, map(find_customer_table, project.list_run_directories()))
    return clean_ids(merge_ids(map(_read_id_column, paths))).unique()


def merge_ids(id_arrays: Iterable[pa.Array]) -> pa.Array:
    """Return the distinct ids of all arrays. Only the ids not yet seen are copied, since most arrays overlap."""
    merged_ids = pa.array([], pa.string())
    for ids in id_arrays:
        new_ids = ids.filter(pc.invert(pc.is_in(ids, merged_ids))).unique()
        merged_ids = pa.concat_arrays([merged_ids, new_ids])
    return merged_ids


def find_similar_ids(customer_ids: Sequence[str], known_ids: pa.Array) -> dict[str, list[str]]:
    """Map each of `customer_ids` to the `known_ids` that it would match as an opt-out, itself included."""
    requested_ids = pa.array(customer_ids, pa.string())
    candidates = known_ids.filter(match_ids_approximately(known_ids, requested_ids))
    candidates_by_key = defaultdict(list)
    for key, candidate in zip(normalize_ids(candidates).to_pylist(), candidates.to_pylist(), strict=True):
        candidates_by_key[key].append(candidate)
    similar_ids = {}
    for key, customer_id in zip(normalize_ids(requested_ids).to_pylist(), customer_ids, strict=True):
        may_be_rounded = len(key) > SPREADSHEET_DIGITS and key.endswith("0")
        if may_be_rounded:
            matches = candidates.filter(match_ids_approximately(candidates, pa.array([customer_id]))).to_pylist()
        else:
            matches = candidates_by_key[key]
        similar_ids[customer_id] = sorted(matches)
    return similar_ids


def build_unknown_customer_error(unknown_ids: Sequence[str], known_ids: pa.Array) -> UnknownCustomerError:
    """Return the error for `unknown_ids`, with the nearest of `known_ids` for the first few."""
    nearest_ids = {customer_id: _find_nearest_id(customer_id, known_ids) for customer_id in unknown_ids[:MAX_EXAMPLES]}
    return UnknownCustomerError(len(unknown_ids), nearest_ids)


def _find_nearest_id(customer_id: str, known_ids: pa.Array) -> str | None:
    """Shortlist by the length of the common prefix and suffix, since `difflib` is too slow for every id."""
    common_length = np.zeros(len(known_ids), np.int16)
    for length in range(1, len(customer_id) + 1):
        common_length += np.asarray(pc.starts_with(known_ids, customer_id[:length]))
        common_length += np.asarray(pc.ends_with(known_ids, customer_id[-length:]))
    shortlist = np.argsort(-common_length, kind="stable")[:NEAREST_ID_CANDIDATE_COUNT]
    return find_closest_name(customer_id, known_ids.take(shortlist).to_pylist())


def _read_id_column(path: Path) -> pa.Array:
    """Return a table's ids, or none if it is unreadable. Erasure reports such a file when it clears it."""
    try:
        with pq.ParquetFile(path) as file:
            return file.read(ID_COLUMN_NAMES)[0].cast(pa.string()).combine_chunks()
    except OSError, pa.ArrowException:
        return pa.array([], pa.string())
