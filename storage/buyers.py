"""Loads and stores buyers with their purchase logs."""

import numpy as np
import pandas as pd
import pyarrow as pa

from tillwise.schemas.choice_tables import BuyerKey, LogEntry
from tillwise.schemas.ledger_records import Product
from tillwise.schemas.references import Ref
from tillwise.schemas.stored_buyers import StoredBuyers
from tillwise.storage import store
lazy from tillwise.analysis.choice.purchases import Buyers, PurchaseLog


def read_arrays(table_ref: Ref, column_names: list[str] | None = None) -> dict[str, np.ndarray]:
    """Read a stored numeric table as one array per column."""
    table = store.read_arrow(table_ref, column_names)
    return {name: table[name].to_numpy() for name in table.column_names}


def read_product_categories(products: Ref[Product]) -> np.ndarray:
    """Read each product's category code."""
    return read_arrays(products, ["category"])["category"]


def load_buyers(stored: StoredBuyers) -> Buyers:
    """Load the buyers' ids, their purchase log and, if they were stored, their ages."""
    keys = store.read_frame(stored.buyers, ["buyer", "age"])
    log = PurchaseLog(**read_arrays(stored.log), shape=stored.shape)
    ages = keys.age.to_numpy() if "age" in keys else None
    return Buyers(keys.buyer, log, ages)


def write_buyer_sample(sample: Buyers) -> StoredBuyers:
    """Store a training sample's ids and purchase log, without ages."""
    return StoredBuyers(
        buyers=store.write_table(pd.DataFrame({"buyer": sample.ids}), BuyerKey),
        log=store.write_table(pa.table(sample.log.columns), LogEntry),
        shape=sample.log.shape,
    )
