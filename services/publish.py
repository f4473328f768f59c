"""Publishes a run's directory atomically. An existing run is never replaced."""

import shutil
from collections.abc import Callable
from datetime import date
from pathlib import Path

from tillwise.report.messages import dump_published_json
from tillwise.schemas.references import Ref
from tillwise.schemas.summary import SUMMARY_FILE_NAME, RunSummary
from tillwise.storage import store
from tillwise.storage.directories import add_directory_atomically, create_private_directory, lock_directory
from tillwise.storage.layout import RUNS_DIRECTORY
from tillwise.storage.outputs import validate_output
from tillwise.storage.run_repository import find_last_successful_run, get_run_number, list_run_directories, write_latest


def publish_run_directory(
    output_directory: Path, files: dict[str, Ref], build_summary: Callable[[Path], RunSummary], group: str | None = None
) -> RunSummary:
    """Copy `files` from the store into a new run directory, write its summary, and update `latest`.

    Args:
        output_directory: Contains `runs/`.
        files: The stored files, by their relative path in the run directory.
        build_summary: Returns the summary, given the path of the run directory.
        group: The `share_with` setting.
    """
    runs_directory = output_directory / RUNS_DIRECTORY

    def write_files(temporary_directory: Path) -> str:
        for name, reference in files.items():
            validate_output(name, reference)
            _copy_stored_file(reference, temporary_directory / name)
        last_run_number = max(map(get_run_number, list_run_directories(output_directory)), default=0)
        run_name = f"{last_run_number + 1:04}_{date.today()}"
        summary_json = dump_published_json(build_summary(runs_directory / run_name))
        (temporary_directory / SUMMARY_FILE_NAME).write_text(summary_json + "\n", encoding="utf-8")
        return run_name

    run_directory = add_directory_atomically(create_private_directory(runs_directory, group), write_files)
    with lock_directory(runs_directory):
        latest_directory = find_last_successful_run(output_directory)
        if latest_directory is not None:
            write_latest(output_directory, latest_directory)
    return build_summary(run_directory)


def _copy_stored_file(reference: Ref, destination: Path) -> None:
    """Copy rather than hard-link, so that editing one run's file cannot change another's."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(store.get_path(reference), destination)
    if store.hash_file(destination) != reference.sha256:
        raise OSError(f"The stored copy of {destination.name} was damaged during the run. Run again to recompute it.")
