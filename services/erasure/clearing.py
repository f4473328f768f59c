"""Removes erased customer ids from an output directory or a campaigns directory.

Each file is replaced atomically, and every function may be repeated after an interruption.
"""

import hashlib
import json
import re
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain, compress
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from tillwise.config.operations import WORKER_THREAD_COUNT
from tillwise.runtime.errors.erasure_errors import DamagedFileError
from tillwise.schemas.health_records import StoreDay
from tillwise.schemas.partitions import CardActivity, CardDetail, OutlierLine, SoldItem, StoredLine, StoredVisit
from tillwise.schemas.sales import Reversal, Sale, SetAside, SetAsideRefusal
from tillwise.schemas.summary import SUMMARY_FILE_NAME
from tillwise.storage import campaign_repository, store
from tillwise.storage.atomic import TEMPORARY_FILE_PATTERN, write_atomically
from tillwise.storage.audit_trail import DECISIONS_FILE
from tillwise.storage.cache import list_referenced_files
from tillwise.storage.directories import STAGING_DIRECTORY, TRASH_DIRECTORY, lock_directory, restrict_file
from tillwise.storage.erasure.published_files import Annotator, filter_recorded_settings, filter_table_file
from tillwise.storage.erasure.reasons import redact_reasons
from tillwise.storage.erasure.register import REGISTER_FILE, ErasureRegister, add_to_register
from tillwise.storage.erasure.table_filters import is_set_aside_table, match_erased_rows
from tillwise.storage.layout import (
    CACHE_DIRECTORY,
    CHECK_DIRECTORY,
    DOWNLOADS_DIRECTORY,
    ERROR_LOG,
    FILES_DIRECTORY,
    RECORDS_DIRECTORY,
    RUNS_DIRECTORY,
    TEMPORARY_DIRECTORY,
)
from tillwise.storage.outputs import ID_COLUMNS
from tillwise.storage.run_repository import list_run_copies, list_run_directories

CAMPAIGN_TABLES = (
    campaign_repository.MAILING_FILE,
    campaign_repository.CONTROL_FILE,
    campaign_repository.BOUNCES_FILE,
    campaign_repository.COUPON_FILES[0],
    campaign_repository.GROUPS_FILE,
)

# The cached result of a parsed file or of a partition has a table with the id of every customer in it, so it can be
# searched. Any other result may refer to a customer by a row index alone, and is always deleted.
ID_LISTING_SCHEMAS = (Sale, CardActivity)
ACCOMPANYING_SCHEMAS = (
    SetAside,
    Reversal,
    SetAsideRefusal,
    StoredLine,
    StoredVisit,
    CardDetail,
    SoldItem,
    StoreDay,
    OutlierLine,
)
REF_SCHEMA_PATTERN = re.compile(rb'"schema":"?(\w+)')  # the `schema` of a serialised `Ref`, or its null


def clear_output_directory(output_directory: Path, register: ErasureRegister) -> list[Path]:
    """Remove the erased ids from an output directory, and return the changed files outside its cache."""
    _clear_cache(output_directory / CACHE_DIRECTORY, register)
    changed_files = []
    for name, id_column in ID_COLUMNS.items():
        path = output_directory / CHECK_DIRECTORY / name
        if _clear_table(path, id_column, register):
            changed_files.append(path)
    error_log = output_directory / ERROR_LOG
    if error_log.exists():  # a traceback may quote any value
        error_log.unlink()
        changed_files.append(error_log)
    with _lock_and_delete_leftovers(output_directory / RUNS_DIRECTORY), ThreadPoolExecutor(WORKER_THREAD_COUNT) as pool:
        changed_files += chain(
            *pool.map(partial(_clear_run, register=register), list_run_directories(output_directory))
        )
        for run_copy in list_run_copies(output_directory):
            changed_files += _clear_run(run_copy, register)
    return changed_files


def mark_output_directory_cleared(output_directory: Path, register: ErasureRegister, group: str | None) -> None:
    """Record that the ids of `register` have been removed from an output directory."""
    add_to_register([output_directory], register)
    restrict_file(output_directory / REGISTER_FILE, group)


def clear_campaigns_directory(campaigns_directory: Path, register: ErasureRegister) -> list[Path]:
    """Remove the erased ids from every campaign, and return the changed files."""
    changed_files = []
    with _lock_and_delete_leftovers(campaigns_directory):
        for campaign_directory in campaign_repository.iterate_campaign_directories(campaigns_directory):
            changed_files += _clear_campaign(campaign_directory, register)
        decisions_path = campaigns_directory / DECISIONS_FILE
        with _handle_read_errors(decisions_path):
            decisions = json.loads(decisions_path.read_bytes())
            if redact_reasons(chain(*decisions.values()), register):
                _replace_file(decisions_path, _dump_record(decisions))
                changed_files.append(decisions_path)
    return changed_files


def _clear_campaign(campaign_directory: Path, register: ErasureRegister) -> list[Path]:
    changed_files = []
    for name in CAMPAIGN_TABLES:
        annotate = campaign_repository.record_erased_counts if name == campaign_repository.GROUPS_FILE else None
        if _clear_table(campaign_directory / name, "customer", register, annotate):
            changed_files.append(campaign_directory / name)
    record_path = campaign_directory / campaign_repository.RECORD_FILE
    with _handle_read_errors(record_path):
        record = json.loads(record_path.read_bytes())
        has_new_reasons = redact_reasons(record.get(campaign_repository.TRAIL_KEY, ()), register)
        if filter_recorded_settings(record["settings"], register) or has_new_reasons:
            _replace_file(record_path, _dump_record(record))
            changed_files.append(record_path)
    return changed_files


def _clear_run(run_directory: Path, register: ErasureRegister) -> list[Path]:
    """Write the summary's new hashes before the tables, so that a repeat has only the tables left to write."""
    new_contents = {}
    for name, id_column in ID_COLUMNS.items():
        with _handle_read_errors(run_directory / name):
            content = filter_table_file(run_directory / name, id_column, register)
            if content is not None:
                new_contents[name] = content
    with _handle_read_errors(run_directory / SUMMARY_FILE_NAME):
        summary = json.loads((run_directory / SUMMARY_FILE_NAME).read_bytes())
        for name, content in new_contents.items():
            # A file that the user has edited keeps its mismatching hash.
            if summary["files"].get(name) == store.hash_file(run_directory / name):
                summary["files"][name] = hashlib.sha256(content).hexdigest()
        has_new_settings = filter_recorded_settings(summary["settings"], register)
        if has_new_settings or new_contents:
            new_contents = {SUMMARY_FILE_NAME: _dump_record(summary)} | new_contents
    for name, content in new_contents.items():
        _replace_file(run_directory / name, content)
    return [run_directory / name for name in new_contents]


def _clear_table(path: Path, id_column: str, register: ErasureRegister, annotate: Annotator | None = None) -> bool:
    """Remove the rows of erased ids from a file, and return whether it had any."""
    content = None
    with _handle_read_errors(path):
        content = filter_table_file(path, id_column, register, annotate)
    if content is None:
        return False
    _replace_file(path, content)
    return True


def _clear_cache(cache_directory: Path, register: ErasureRegister) -> None:
    """Delete everything except the parsed files and the partitions that hold no erased id."""
    files_directory = cache_directory / FILES_DIRECTORY
    records = list((cache_directory / RECORDS_DIRECTORY).glob("*"))
    with ThreadPoolExecutor(WORKER_THREAD_COUNT) as pool:
        is_kept = pool.map(partial(_can_keep_record, files_directory=files_directory, register=register), records)
        kept_records = set(compress(records, is_kept))
    kept_files = {
        files_directory / name for record in kept_records for name in list_referenced_files(record.read_bytes())
    }
    entries = set(records)
    for name in (FILES_DIRECTORY, TEMPORARY_DIRECTORY, DOWNLOADS_DIRECTORY):
        entries.update((cache_directory / name).glob("*"))
    for path in entries - kept_records - kept_files:
        path.unlink(missing_ok=True)


def _can_keep_record(record_path: Path, files_directory: Path, register: ErasureRegister) -> bool:
    record = record_path.read_bytes()
    schema_names = {name.decode() for name in REF_SCHEMA_PATTERN.findall(record)}
    id_listing_names = {schema.__name__ for schema in ID_LISTING_SCHEMAS}
    accompanying_names = {schema.__name__ for schema in ACCOMPANYING_SCHEMAS}
    if schema_names.isdisjoint(id_listing_names) or schema_names - id_listing_names - accompanying_names:
        return False
    return not any(_may_hold_erased_id(files_directory / name, register) for name in list_referenced_files(record))


def _may_hold_erased_id(path: Path, register: ErasureRegister) -> bool:
    """Return whether a cached table holds an erased id, or cannot be read."""
    try:
        with pq.ParquetFile(path) as file:
            names = file.schema_arrow.names
            if "customer" not in names or pa.types.is_integer(file.schema_arrow.field("customer").type):
                return False
            columns = None if is_set_aside_table(names) else ["customer"]
            for index in range(file.num_row_groups):
                table = file.read_row_group(index, columns, use_threads=False)
                if pa.types.is_dictionary(table["customer"].type):  # it may list an id that no row uses
                    table = pa.table({"customer": table["customer"].combine_chunks().dictionary})
                if match_erased_rows(table, register).any():
                    return True
    except OSError, pa.ArrowException:
        return True
    return False


def _dump_record(record: dict[str, Any]) -> bytes:
    return (json.dumps(record, indent=2, ensure_ascii=False) + "\n").encode()


def _replace_file(path: Path, content: bytes) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)


@contextmanager
def _handle_read_errors(path: Path) -> Iterator[None]:
    """Skip the block if the file is missing. Stop if it cannot be parsed, since it may hold an erased id."""
    try:
        with suppress(FileNotFoundError):
            yield
    except ValueError, KeyError, pa.ArrowException:
        raise DamagedFileError(path) from None


@contextmanager
def _lock_and_delete_leftovers(directory: Path) -> Iterator[None]:
    """Lock a runs or campaigns directory, and delete the temporary files that killed commands left in it."""
    if not directory.is_dir():
        yield
        return
    with lock_directory(directory):
        for name in (STAGING_DIRECTORY, TRASH_DIRECTORY):
            with suppress(FileNotFoundError):
                shutil.rmtree(directory / name)
        for path in list(directory.glob(f"*/**/{TEMPORARY_FILE_PATTERN}")):
            if path.is_dir():  # holds an upload to the review site
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)
        yield
