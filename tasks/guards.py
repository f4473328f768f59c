"""Tasks that keep damaged or stale sales from making a list, and that report drift."""

from prefect import task
from prefect.runtime import flow_run

from tillwise.config.settings import Settings
from tillwise.schemas.periods import Periods
from tillwise.schemas.references import Ref
from tillwise.schemas.run_context import RunContext
from tillwise.schemas.stored_ledger import Ledger
from tillwise.schemas.study_handoffs import Study
from tillwise.schemas.summary import DriftReport
from tillwise.services.ingest.check_health import validate_sales_for_list
from tillwise.services.monitoring import build_drift_report, validate_freshness
from tillwise.tasks.options import UNCACHED_TASK, with_task_context


@task(task_run_name="Check the health of the sales", **UNCACHED_TASK)
@with_task_context
def check_health(ledger: Ledger, periods: Periods, settings: Settings, running_members: Ref | None = None) -> None:
    """Reject sales that would make a wrong list. `running_members` has the `customer` ids of running campaigns."""
    validate_sales_for_list(ledger, periods, settings, running_members)


@task(task_run_name="Check that the sales have advanced", **UNCACHED_TASK)
@with_task_context
def check_freshness(ledger: Ledger, run: RunContext) -> None:
    """Reject sales that add nothing to those of these settings' last list, or have a gap since then."""
    validate_freshness(ledger, run, str(flow_run.id))


@task(task_run_name="Report anomalies and drift", **UNCACHED_TASK)
@with_task_context
def report_drift(ledger: Ledger, study: Study | None, run: RunContext) -> DriftReport:
    """Report the anomalies in the sales, and the drift of the profiles and of the scores."""
    if study is None:
        return DriftReport()
    return build_drift_report(ledger, study.summary, study.profiles, study.coming.thresholds, run)
