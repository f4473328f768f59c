"""Reads the stored ledger, one bucket of customers at a time."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from tillwise.analysis.ledger.bucket_codes import LINE_COLUMNS, encode_lines, encode_visits
from tillwise.schemas.stored_ledger import Bucket
from tillwise.storage import store

ITEM_COLUMNS = ("product", "category", "store")


def read_lines(bucket: Bucket, columns: Sequence[str] = LINE_COLUMNS) -> pd.DataFrame:
    """Read those `columns` of the bucket's `Line` table that the sales have."""
    item_columns = [name for name in ITEM_COLUMNS if name in columns]
    stored_columns = [*columns, "item"] if item_columns else columns
    item_code_tables = None
    if bucket.item_codes and item_columns:
        item_code_tables = store.read_batches(bucket.item_codes, item_columns)
    tables = []
    for lines_ref, card_codes in zip(bucket.stored_lines, _read_card_codes(bucket), strict=True):
        codes = {"customer": card_codes} if "customer" in columns else {}
        if item_code_tables is not None:
            item_codes = next(item_code_tables)
            codes |= {name: item_codes[name].to_numpy() for name in item_codes.column_names}
        stored_lines = store.read_range(lines_ref, "slot", *bucket.slots, stored_columns)
        tables.append(encode_lines(stored_lines, codes))
    return pa.concat_tables(tables).to_pandas(split_blocks=True)


def read_visits(bucket: Bucket, columns: Sequence[str] | None = None) -> pd.DataFrame:
    """Read the bucket's `Visit` table. If `columns` are given, read only those, `customer` and `day`."""
    if columns:
        columns = list(dict.fromkeys(["customer", "day", *columns]))
    stored_visits = (store.read_range(ref, "slot", *bucket.slots, columns) for ref in bucket.stored_visits)
    return encode_visits(zip(stored_visits, _read_card_codes(bucket), strict=True))


def _read_card_codes(bucket: Bucket) -> Iterator[np.ndarray]:
    return (table["customer"].to_numpy() for table in store.read_batches(bucket.card_codes))
