"""Opens an output directory for one run, and keeps the run's journal and error log."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import date
from pathlib import Path
from typing import Literal

from tillwise.config.settings import load_settings
from tillwise.schemas.run_context import RunContext
from tillwise.schemas.summary import TaskCounts
from tillwise.services.erasure.pending import redact_settings
from tillwise.services.output_directory import open_output_directory
from tillwise.storage import cleanup
from tillwise.storage.directories import restrict_file
from tillwise.storage.layout import CACHE_DIRECTORY, ERROR_LOG

current_run: ContextVar[RunContext | None] = ContextVar("current_run", default=None)


@contextmanager
def open_run(
    settings_file: Path,
    out: str | None,
    *,
    for_campaign: bool,
    only: str | None = None,
    unattended: bool = False,
    start: date | None = None,
) -> Iterator[RunContext]:
    """Load the settings, open the store, and make the run the current one for the block.

    Args:
        settings_file: The project's settings.
        out: The output directory, relative to the directory of `settings_file`. None selects the settings' own.
        for_campaign: Whether the campaign's settings must be complete.
        only: The single flow to run, or None for all.
        unattended: Whether a schedule started the run.
        start: The campaign's first day, if it overrides the settings.
    """
    settings = load_settings(settings_file, for_campaign=for_campaign)
    output_directory = (settings_file.parent / out if out else settings.out).resolve()
    with open_output_directory(settings, output_directory, evict_first=True):
        journal = cleanup.create_journal(output_directory / CACHE_DIRECTORY)
        run = RunContext(
            settings=redact_settings(settings),
            settings_file=settings_file.resolve(),
            out=output_directory,
            journal=journal,
            unattended=unattended,
            start=start,
            only=only,
        )
        token = current_run.set(run)
        try:
            yield run
        finally:
            current_run.reset(token)
            if not count_tasks(journal).computed:
                journal.unlink()  # the run added nothing to the cache, so it must not cause an eviction


def record_task_event(journal: Path, event: Literal["needed", "computed"], cache_key: str) -> None:
    """Append a task's event to the run's journal."""
    with journal.open("a", encoding="utf-8") as file:
        file.write(f"{event} {cache_key}\n")


def count_tasks(journal: Path) -> TaskCounts:
    """Count the distinct tasks that a run has computed, and those that it has taken from the cache."""
    events = [line.partition(" ")[0] for line in set(journal.read_text(encoding="utf-8").splitlines())]
    computed_count = events.count("computed")
    return TaskCounts(computed=computed_count, reused=events.count("needed") - computed_count)


def log_traceback(output_directory: Path, error: BaseException) -> None:
    """Append a bug's traceback to the private error log. It may quote the data, so Prefect must not log it."""
    path = output_directory / ERROR_LOG
    run = current_run.get()
    with path.open("a", encoding="utf-8") as file:
        restrict_file(path, run.settings.share_with if run else None)
        traceback.print_exception(error, file=file)
