"""Builds the ledger, by running each step of `services.ingest.build_ledger` as a task."""

import time
from collections.abc import Sequence

from prefect import flow, get_run_logger

from tillwise.runtime.errors import TransientError, UserError
from tillwise.runtime.progress import progress_logger, report_task
from tillwise.schemas.ingest import FileBatch, ParsedFile
from tillwise.schemas.run_context import RunContext
from tillwise.schemas.stored_ledger import Ledger
from tillwise.services.ingest.build_ledger import LedgerSteps, build_ledger
from tillwise.tasks.flow_states import convert_errors_to_state
from tillwise.tasks.ledger_building import (
    build_partition,
    hash_inputs,
    join_partitions,
    parse_sales,
    plan_partitions,
    reconcile_sales,
)
from tillwise.tasks.options import FLOW_OPTIONS

ATTENDED_RETRY_DELAYS = (1, 2, 4)  # seconds
UNATTENDED_RETRY_DELAYS = (2, 10, 30, 60, 180)


@flow(name="ledger", flow_run_name="Read the sales", validate_parameters=False, **FLOW_OPTIONS)
@convert_errors_to_state
def read_sales(run: RunContext) -> tuple[Ledger, dict[str, str]]:
    """Return the ledger, and each input's SHA-256."""
    steps = LedgerSteps(
        discover_inputs=hash_inputs,
        parse_batches=_parse_batches,
        reconcile_files=reconcile_sales,
        plan_partitions=plan_partitions,
        build_partitions=lambda plans: build_partition.map(plans).result(),
        assemble_ledger=join_partitions,
    )
    # A file that is still being copied changes its hash, and so the arguments of every task. A task's own retry would
    # repeat the stale arguments, so the whole sequence is retried.
    for delay in UNATTENDED_RETRY_DELAYS if run.unattended else ATTENDED_RETRY_DELAYS:
        try:
            return build_ledger(run.settings, steps)
        except TransientError as error:
            for logger in (get_run_logger(), progress_logger):
                logger.warning("%s Trying again in %d s.", error, delay)
            time.sleep(delay)
    try:
        return build_ledger(run.settings, steps)
    except TransientError as error:
        raise UserError(str(error)) from None


def _parse_batches(batches: Sequence[FileBatch]) -> list[tuple[ParsedFile, ...]]:
    report_task("Parse the sales")
    return parse_sales.map(batches).result()
