"""Tasks that turn the ledger into the sales list. The analysis is imported lazily, so a cached rerun loads none."""

import numpy as np
import pandas as pd
import pyarrow as pa
from prefect import task

from tillwise.config.choice_settings import Buyer, ListSettings
from tillwise.schemas.choice_handoffs import StoredLineLayout, StoredListing
from tillwise.schemas.choice_tables import BuyerKey, Item, LinePair, LineSummary, LogEntry, ProductTotal
from tillwise.schemas.ledger_records import Category, Customer, Product
from tillwise.schemas.references import Ref
from tillwise.schemas.stored_buyers import BucketBuyers
from tillwise.schemas.stored_ledger import Bucket
from tillwise.storage import store
from tillwise.storage.buyers import load_buyers, read_arrays, read_product_categories
from tillwise.storage.choice_models import write_listing
from tillwise.storage.ledger.buckets import read_lines
from tillwise.tasks.options import CACHED_TASK, with_task_context
lazy from tillwise.analysis.ages import compute_ages
lazy from tillwise.analysis.choice.buyer_keys import deduplicate_buyer_ids, read_buyers
lazy from tillwise.analysis.choice.line import lay_out_categories
lazy from tillwise.analysis.choice.listing import list_sales
lazy from tillwise.analysis.offers.eligibility import build_catalogue

CUSTOMER_LINE_COLUMNS = ["customer", "day", "product", "quantity", "amount"]
LINE_COLUMNS = {"customer": CUSTOMER_LINE_COLUMNS, "basket": [*CUSTOMER_LINE_COLUMNS, "basket"]}


@task(task_run_name="Aggregate purchases by {buyer}", **CACHED_TASK)
@with_task_context
def collect_purchases(
    bucket: Bucket, buyer: Buyer, customers: Ref[Customer], product_count: int, last_day: int | None
) -> BucketBuyers:
    """Build one bucket's purchase log. Customers' ages are as of `last_day`."""
    lines = read_lines(bucket, LINE_COLUMNS[buyer])
    customer_table = store.read_frame(customers, ["customer", "age", "birth_day"])
    keys, log = read_buyers(lines, buyer, customer_table.customer, product_count)
    if buyer == "customer":
        keys["age"] = compute_ages(customer_table.iloc[keys.customer], last_day)
    return BucketBuyers(
        buyers=store.write_table(keys, BuyerKey),
        log=store.write_table(pa.table(log.columns), LogEntry),
        shape=log.shape,
        totals=store.write_table(log.sum_by_product(), ProductTotal),
        pair_count=len(log.pairs),
    )


@task(task_run_name="Deduplicate the basket ids", **CACHED_TASK)
@with_task_context
def deduplicate_basket_ids(buckets: tuple[BucketBuyers, ...]) -> tuple[BucketBuyers, ...]:
    """Make the basket ids unique across all buckets."""
    keys = store.read_parts(bucket.buyers for bucket in buckets)
    keys["buyer"] = deduplicate_buyer_ids(keys)
    renamed_buckets = []
    start = 0
    for bucket in buckets:
        stop = start + bucket.shape[0]
        renamed_buckets.append(bucket.model_copy(update={"buyers": store.write_table(keys[start:stop], BuyerKey)}))
        start = stop
    return tuple(renamed_buckets)


@task(task_run_name="Count each product's buyers", **CACHED_TASK)
@with_task_context
def create_catalogue(
    buckets: tuple[BucketBuyers, ...], products: Ref[Product], categories: Ref[Category] | None
) -> Ref[Item]:
    """Build the catalogue: the ledger's products, with their totals over all buckets."""
    category_names = store.read_frame(categories).category if categories else pd.Series([], dtype="str")
    totals = (store.read_frame(bucket.totals) for bucket in buckets)
    return store.write_table(build_catalogue(store.read_frame(products), category_names, totals), Item)


@task(task_run_name="Build the sales list", **CACHED_TASK)
@with_task_context
def build_sales_list(
    buckets: tuple[BucketBuyers, ...], products: Ref[Product], settings: ListSettings
) -> StoredListing:
    """Select the buyers and products that the space is fitted to."""
    buyer_sizes = np.concatenate([read_arrays(bucket.buyers, ["products"])["products"] for bucket in buckets])
    listing = list_sales(map(load_buyers, buckets), buyer_sizes, read_product_categories(products), settings)
    return write_listing(listing, products)


@task(task_run_name="Lay two categories out on a line", **CACHED_TASK)
@with_task_context
def lay_out_line(
    buckets: tuple[BucketBuyers, ...], catalogue: Ref[Item], categories: tuple[str, str]
) -> StoredLineLayout:
    """Test whether the choices in two categories fit on a line."""
    layout, buyer_count = lay_out_categories(map(load_buyers, buckets), store.read_frame(catalogue), categories)
    summary = LineSummary(categories=categories, buyers=buyer_count, obstacle=layout.obstacle)
    return StoredLineLayout(summary=summary, pairs=store.write_table(layout.pairs, LinePair))
