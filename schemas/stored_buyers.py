"""Defines the records that refer to stored purchase logs. `storage.buyers` loads them."""

from collections.abc import Iterable

from tillwise.schemas.base import Record
from tillwise.schemas.choice_tables import BuyerKey, LogEntry, ProductTotal
from tillwise.schemas.references import Ref


class StoredBuyers(Record):
    """Some buyers and their purchases, by the ledger's product codes."""

    buyers: Ref[BuyerKey]
    log: Ref[LogEntry]
    shape: tuple[int, int]  # buyer count, product count


class BucketBuyers(StoredBuyers):
    """The buyers of one bucket of the ledger, and their totals."""

    totals: Ref[ProductTotal]
    pair_count: int  # distinct (buyer, product) pairs


def count_pairs(buckets: Iterable[BucketBuyers]) -> int:
    """Return the number of distinct (buyer, product) pairs in all `buckets`."""
    return sum(bucket.pair_count for bucket in buckets)
