"""The tasks that build the ledger from the user's files."""

from collections.abc import Sequence

from prefect import task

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
from tillwise.schemas.references import Ref
from tillwise.schemas.sales import ListedProduct
from tillwise.schemas.stored_ledger import Ledger
from tillwise.services.ingest.assemble_ledger import assemble_ledger
from tillwise.services.ingest.discover_inputs import discover_inputs
from tillwise.services.ingest.parse_sales import parse_batch, reconcile_files
from tillwise.services.ingest.partition_sales import plan_stored_partitions, store_partition
from tillwise.tasks.options import CACHED_TASK, UNCACHED_TASK, with_task_context


@task(task_run_name="Find and hash the inputs", **UNCACHED_TASK)
@with_task_context
def hash_inputs(settings: Settings) -> LedgerInputs:
    return discover_inputs(settings)


@task(task_run_name="Parse {batch.name}", **CACHED_TASK)
@with_task_context
def parse_sales(batch: FileBatch) -> tuple[ParsedFile, ...]:
    return parse_batch(batch)


@task(task_run_name="Reconcile the lines and the money", **CACHED_TASK)
@with_task_context
def reconcile_sales(inputs: SalesInputs, parsed_batches: Sequence[tuple[ParsedFile, ...]]) -> ReconciledSales:
    return reconcile_files(inputs, parsed_batches)


@task(task_run_name="Plan the partitions", **UNCACHED_TASK)  # the plans may hold ids, which no cached result may
@with_task_context
def plan_partitions(
    sales: ReconciledSales, products: Ref[ListedProduct] | None, rules: ExclusionRules
) -> tuple[PartitionPlan, ...]:
    return plan_stored_partitions(sales, products, rules)


@task(task_run_name="Sort lines {plan.name}", **CACHED_TASK)
@with_task_context
def build_partition(plan: PartitionPlan) -> StoredPartition:
    return store_partition(plan)


@task(task_run_name="List customers, products and categories", **CACHED_TASK)
@with_task_context
def join_partitions(
    partitions: Sequence[StoredPartition], sales: ReconciledSales, lookups: LookupTables, rules: ExclusionRules
) -> Ledger:
    return assemble_ledger(partitions, sales, lookups, rules)
