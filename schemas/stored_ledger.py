"""Defines the references to a stored ledger's tables."""

from tillwise.schemas.base import Record
from tillwise.schemas.health_records import CustomerDay, StoreDay
from tillwise.schemas.ledger_records import Category, Customer, Day, LedgerSummary, Product, Store
from tillwise.schemas.partitions import CardActivity, Code, StoredLine, StoredVisit
from tillwise.schemas.references import Ref


class Bucket(Record):
    """A subset of the customers, with all their lines. The lines of an anonymous basket share a bucket too."""

    number: int  # from 1
    slots: tuple[int, int]  # a half-open range of hash slots
    stored_lines: tuple[Ref[StoredLine], ...]  # one per partition
    stored_visits: tuple[Ref[StoredVisit], ...]
    card_codes: Ref[Code]  # one row group per partition
    item_codes: Ref[Code] | None


class Ledger(Record):
    """The stored tables of `schemas.ledger` and `schemas.health`. One that the sales cannot supply is None."""

    buckets: tuple[Bucket, ...]
    customers: Ref[Customer]
    products: Ref[Product] | None
    categories: Ref[Category] | None
    stores: Ref[Store] | None
    cards: Ref[CardActivity]  # every card of the sales, including the excluded ones
    # Only `services.former_customers` reads these two, for past campaigns. They are None if no card is excluded.
    excluded_customers: Ref[Customer] | None = None
    all_card_codes: Ref[Code] | None = None  # like a bucket's, with the excluded cards numbered after `customers`
    days: Ref[Day] | None
    store_days: Ref[StoreDay] | None
    card_days: Ref[CustomerDay] | None
    summary: LedgerSummary
    files: dict[str, Ref]  # the files to publish, by their path in the run directory
