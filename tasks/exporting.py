"""The task that copies a published run's scores to the database destinations."""

from pathlib import Path

from prefect import task

from tillwise.config.settings import Settings
from tillwise.tasks.options import UNCACHED_TASK, with_task_context
lazy from tillwise.services import exports


@task(task_run_name="Export the scores", **UNCACHED_TASK)
@with_task_context
def export_scores(settings: Settings, run_directory: Path) -> None:
    """Replace the rows of `tillwise_scores` in each database destination."""
    exports.export_scores(settings, run_directory)
