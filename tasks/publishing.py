"""Tasks that render the report, and publish the run directory and its Prefect artifacts."""

from prefect import task
from prefect.runtime import flow_run

from tillwise.report.artifacts import build_artifacts
from tillwise.schemas.references import Ref
from tillwise.schemas.run_context import RunContext
from tillwise.schemas.summary import RunResults, RunSummary
from tillwise.services.run_results import publish_results
from tillwise.storage import store
from tillwise.tasks.artifacts import publish_artifacts
from tillwise.tasks.options import CACHED_TASK, UNCACHED_TASK, with_task_context
lazy from tillwise.report.render import render_page
lazy from tillwise.report.run_data import RunData
lazy from tillwise.report.run_page import build_run_page


@task(task_run_name="Write the report", **CACHED_TASK)
@with_task_context
def write_report(results: RunResults, files: dict[str, Ref]) -> Ref[bytes]:
    """Render the HTML report, and store it."""
    paths = {name: store.get_path(ref) for name, ref in files.items()}
    html = render_page(build_run_page(RunData(results, paths)))
    return store.write_file(lambda path: path.write_bytes(html.encode()))


@task(task_run_name="Publish the run directory", **UNCACHED_TASK)
@with_task_context
def publish_run(run: RunContext, results: RunResults, files: dict[str, Ref]) -> RunSummary:
    """Create the run directory, and show its main results as artifacts in the Prefect UI."""
    summary = publish_results(run, results, files, flow_run_id=str(flow_run.id))
    publish_artifacts(build_artifacts(summary))
    return summary
