"""The parent flow, from the sales to a published run directory.

    ledger ─┬─► targeting ─┬─► slates ─► lists ─► drift ─► report ─► publish
            └─► choice ────┘

A step that fails is recorded, and the outputs of the other steps are still published.
"""

from concurrent.futures import Future
from datetime import date
from pathlib import Path
from typing import Any, Literal

from prefect import State, flow
from prefect.task_runners import TaskRunner

from tillwise.flows.choice import choice
from tillwise.flows.ledger import read_sales
from tillwise.flows.run_name import generate_run_name
from tillwise.flows.slates import make_slates
from tillwise.flows.targeting import run_targeting
from tillwise.schemas.run_context import RunContext
from tillwise.schemas.summary import Step
from tillwise.services.run_lifecycle import open_run
from tillwise.services.run_results import StepErrors, StepOutputs, assemble_results, collect_files
from tillwise.tasks.caching import persist_results_in_store
from tillwise.tasks.cancellation import abort_if_cancelled
from tillwise.tasks.exporting import export_scores
from tillwise.tasks.flow_states import build_final_state, convert_errors_to_state
from tillwise.tasks.guards import check_freshness, report_drift
from tillwise.tasks.lists import export_lists
from tillwise.tasks.options import FLOW_OPTIONS
from tillwise.tasks.publishing import publish_run, write_report
from tillwise.tasks.runners import open_task_runner, submit_subflow, wait_for_result
lazy from tillwise.flows.campaigns import launch_within_limit, measure_finished_campaigns


@flow(name="tillwise", flow_run_name=generate_run_name, **FLOW_OPTIONS)
@convert_errors_to_state
def pipeline(
    config: str,
    out: str | None = None,
    only: Literal["targeting", "choice"] | None = None,
    unattended: bool = False,
    start: date | None = None,
) -> State[Any]:
    """From till lines to a campaign: whom to contact, what it should earn, and what to offer.

    Args:
        config: The settings file. Each run reads it again.
        out: The output directory. By default, the one in the settings.
        only: Run one of the two flows.
        unattended: Publish no list if neither the sales nor the settings have changed since the last good run, or if
            the sales have a gap since then. Also measure the finished campaigns, and apply [auto_launch].
        start: The day on which the first offer arrives. By default, `lead_days` after the last sale.
    """
    settings_file = Path(config).expanduser()
    has_targeting = only != Step.CHOICE
    with (
        open_run(settings_file, out, for_campaign=has_targeting, only=only, unattended=unattended, start=start) as run,
        open_task_runner(run.settings.cluster) as task_runner,
    ):
        persist_results_in_store()
        ledger, input_hashes = wait_for_result(submit_subflow(read_sales, task_runner, run))
        outputs = StepOutputs(ledger, input_hashes)
        errors = StepErrors()

        if unattended and has_targeting:
            errors.run_guard(check_freshness, ledger, run)
        if errors.stop_reason is None:
            _run_analysis_steps(run, task_runner, outputs, errors)
            results = assemble_results(run.settings, outputs, errors)
            outputs.report = errors.run_step(Step.REPORT, write_report, results, collect_files(outputs))

        abort_if_cancelled()
        summary = publish_run(run, assemble_results(run.settings, outputs, errors), collect_files(outputs))
        if summary.campaign is not None and run.settings.database_destinations:
            errors.run_step(Step.EXPORT, export_scores, run.settings, summary.run_dir)
        if unattended and has_targeting:
            errors.exceptions += measure_finished_campaigns(run, summary)
            errors.exceptions += launch_within_limit(run, summary)
    return build_final_state(summary, errors.exceptions, f"Published {summary.run_dir}")


def _run_analysis_steps(
    run: RunContext, task_runner: TaskRunner[Any], outputs: StepOutputs, errors: StepErrors
) -> None:
    """Run the steps between the ledger and the report, and record them in `outputs` and `errors`."""
    ledger = outputs.ledger
    futures: dict[Step, Future[Any]] = {}
    for step, subflow in ((Step.TARGETING, run_targeting), (Step.CHOICE, choice)):
        if run.only in (None, step):
            futures[step] = submit_subflow(subflow, task_runner, ledger, run)
        else:
            errors.skip_unrequested(step)
    subflow_results = {step: errors.run_step(step, wait_for_result, future) for step, future in futures.items()}
    targeting_result = subflow_results.get(Step.TARGETING)
    choice_result = subflow_results.get(Step.CHOICE)
    if targeting_result is None and choice_result is None:
        raise errors.get_primary_error()
    outputs.choice = choice_result
    if targeting_result is None:
        return

    campaign = targeting_result.campaign
    outputs.study = targeting_result.study
    outputs.campaign = campaign
    outputs.customer_base = targeting_result.customer_base
    outputs.coupons = targeting_result.coupons
    slates = None
    if choice_result is not None:
        slates_future = submit_subflow(make_slates, task_runner, targeting_result, choice_result, run)
        slates = errors.run_step(Step.SLATES, wait_for_result, slates_future)
    outputs.slates = slates
    offers = slates.table if slates else None
    outputs.list_files = errors.run_step(Step.LISTS, export_lists, campaign.targets, campaign.control, offers)
    outputs.drift = errors.run_step(Step.DRIFT, report_drift, ledger, targeting_result.study, run)
