"""The task that writes the lists in their published formats."""

from prefect import task

from tillwise.schemas.campaign_tables import ListRow
from tillwise.schemas.references import Ref
from tillwise.services.list_export import write_list_files
from tillwise.tasks.options import CACHED_TASK, with_task_context


@task(task_run_name="Write the lists", **CACHED_TASK)
@with_task_context
def export_lists(targets: Ref[ListRow], control: Ref[ListRow], slates: Ref | None) -> dict[str, Ref]:
    """Write the targets and the control group as CSV and Parquet, with their offers if there are `slates`."""
    return write_list_files(targets, control, slates)
