"""Defines the sequence of steps that builds the stored ledger. The flow runs them as tasks, and commands directly."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass
from functools import partial

from tillwise.config.operations import WORKER_THREAD_COUNT
from tillwise.config.settings import Settings
from tillwise.schemas.ingest import (
    ExclusionRules,
    FileBatch,
    LedgerInputs,
    LookupTables,
    ParsedFile,
    PartitionPlan,
    ReconciledSales,
    SalesInputs,
    StoredPartition,
)
from tillwise.schemas.parsing import ParseFormat
from tillwise.schemas.references import Ref
from tillwise.schemas.sales import ListedProduct
from tillwise.schemas.stored_ledger import Ledger
from tillwise.services.ingest.assemble_ledger import assemble_ledger
from tillwise.services.ingest.discover_inputs import discover_inputs
from tillwise.services.ingest.parse_sales import parse_batch, reconcile_files
from tillwise.services.ingest.partition_sales import plan_stored_partitions, store_partition


@dataclass(frozen=True)
class LedgerSteps:
    """How each step is executed. `parse_batches` and `build_partitions` map over their argument."""

    discover_inputs: Callable[[Settings], LedgerInputs]
    parse_batches: Callable[[Sequence[FileBatch]], Sequence[tuple[ParsedFile, ...]]]
    reconcile_files: Callable[[SalesInputs, Sequence[tuple[ParsedFile, ...]]], ReconciledSales]
    plan_partitions: Callable[[ReconciledSales, Ref[ListedProduct] | None, ExclusionRules], Sequence[PartitionPlan]]
    build_partitions: Callable[[Sequence[PartitionPlan]], Sequence[StoredPartition]]
    assemble_ledger: Callable[[Sequence[StoredPartition], ReconciledSales, LookupTables, ExclusionRules], Ledger]


def build_ledger(settings: Settings, steps: LedgerSteps) -> tuple[Ledger, dict[str, str]]:
    """Bring the open store's ledger up to date.

    Returns:
        The ledger, and each input's SHA-256. They are separate so that the ledger, which is in the cache keys of later
        tasks, stays the same if an input changes without effect.
    """
    inputs = steps.discover_inputs(settings)
    parsed_batches = steps.parse_batches(inputs.sales.batches)
    sales = steps.reconcile_files(inputs.sales, parsed_batches)
    plans = steps.plan_partitions(sales, inputs.lookups.products, inputs.rules)
    partitions = steps.build_partitions(plans)
    ledger = steps.assemble_ledger(partitions, sales, inputs.lookups, inputs.rules)
    return ledger, inputs.digests


def update_ledger(
    settings: Settings, earlier_format: ParseFormat | None = None, *, ignore_refusals: bool = False
) -> Ledger:
    """Bring the open store's ledger up to date without Prefect. A later run reuses the results.

    Args:
        settings: The project's settings.
        earlier_format: How an earlier run parsed these sales. See `discover_inputs`.
        ignore_refusals: If true, opt-outs and missing consent exclude no customer.
    """
    steps = LedgerSteps(
        discover_inputs=partial(discover_inputs, earlier_format=earlier_format, ignore_refusals=ignore_refusals),
        parse_batches=partial(_map_in_threads, parse_batch),
        reconcile_files=reconcile_files,
        plan_partitions=plan_stored_partitions,
        build_partitions=partial(_map_in_threads, store_partition),
        assemble_ledger=assemble_ledger,
    )
    ledger, digests = build_ledger(settings, steps)
    summary = ledger.summary.model_copy(update={"inputs": digests})
    return ledger.model_copy(update={"summary": summary})


def _map_in_threads[T, R](function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Each call runs in a copy of the current context, which holds the open store."""
    context = copy_context()
    with ThreadPoolExecutor(WORKER_THREAD_COUNT) as pool:
        return list(pool.map(lambda item: context.copy().run(function, item), items))
