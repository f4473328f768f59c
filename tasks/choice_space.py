"""Tasks that select and fit the choice space, map its products, and embed every buyer in it."""

from prefect import task

from tillwise.config.choice_settings import SolverSettings
from tillwise.schemas.choice_handoffs import StoredDesign, StoredFit, StoredModel, StoredProductTables, StoredSalesList
from tillwise.schemas.choice_tables import BuyerPoint, Design, ErrorCounts, Item
from tillwise.schemas.references import Ref
from tillwise.schemas.stored_buyers import StoredBuyers
from tillwise.storage import store
from tillwise.storage.buyers import load_buyers
from tillwise.storage.choice_models import (
    load_choice_model,
    load_sales_list,
    write_design,
    write_fit,
    write_product_tables,
)
from tillwise.tasks.options import CACHED_TASK, with_task_context
lazy from tillwise.analysis.choice.design_selection import select_design
lazy from tillwise.analysis.choice.fitting import fit_shuffled, fit_space
lazy from tillwise.analysis.choice.product_tables import build_product_tables


@task(task_run_name="Validate the space on held-out purchases", **CACHED_TASK)
@with_task_context
def choose_design(
    sales_list: StoredSalesList, dimensions: int | str, settings: SolverSettings, seed: int
) -> StoredDesign:
    """Select the dimension if `dimensions` is "auto", and otherwise only score it."""
    return write_design(select_design(load_sales_list(sales_list), dimensions, settings, seed))


@task(task_run_name="Fit the space in {design.dimensions} dimensions", **CACHED_TASK)
@with_task_context
def fit_model(sales_list: StoredSalesList, design: Design, settings: SolverSettings, seed: int) -> StoredFit:
    """Fit the space to the whole sales list."""
    fit = fit_space(load_sales_list(sales_list), design, settings, seed)
    return write_fit(fit, sales_list, settings, seed)


@task(task_run_name="Fit a shuffled list", **CACHED_TASK)
@with_task_context
def fit_shuffled_list(sales_list: StoredSalesList, design: Design, settings: SolverSettings, seed: int) -> ErrorCounts:
    """Repeat the fit on a random list with the same marginals, as a baseline."""
    return fit_shuffled(load_sales_list(sales_list), design, settings, seed)


@task(task_run_name="Cluster and map the products", **CACHED_TASK)
@with_task_context
def map_products(
    model: StoredModel, catalogue: Ref[Item], cluster_count: int | None, neighbour_count: int
) -> StoredProductTables:
    """Compute each product's cluster, neighbours and map coordinates."""
    tables = build_product_tables(load_choice_model(model), store.read_frame(catalogue), cluster_count, neighbour_count)
    return write_product_tables(tables)


@task(task_run_name="Embed the buyers in the space", **CACHED_TASK)
@with_task_context
def embed_bucket(bucket: StoredBuyers, model: StoredModel) -> Ref[BuyerPoint]:
    """Compute the points of one bucket's buyers."""
    return store.write_table(load_choice_model(model).locate_buyers(load_buyers(bucket)), BuyerPoint)


@task(task_run_name="Concatenate the buyers' points", **CACHED_TASK)
@with_task_context
def concatenate_points(bucket_points: tuple[Ref[BuyerPoint], ...]) -> Ref[BuyerPoint]:
    """Write every bucket's points to one file."""
    with store.open_table_writer(BuyerPoint) as writer:
        for points in bucket_points:
            writer.append(store.read_arrow(points))
        return writer.finish()
