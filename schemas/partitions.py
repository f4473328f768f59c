"""Defines the stored form of the ledger: partitions, each a span of days that is independent of the others.

A partition has local indices for its customers and items. `Code` maps them to the ledger's codes when it is read, so a
new or opted-out customer rewrites no partition. A customer's `slot` is a hash of their id, and so never changes.
"""

import numpy as np

from tillwise.schemas.base import Schema, Text

SLOT_COUNT = 1024


class StoredLine(Schema):
    """One line, sorted by slot, customer and day. Lines of excluded categories are omitted."""

    slot: np.int16
    customer: np.int32  # a row of `CardActivity`, or NONE
    item: np.int32  # a row of `SoldItem`
    day: np.int32 | None
    basket: Text | None
    quantity: np.float64 | None
    amount: np.int64 | None
    cost: np.int64 | None


class StoredVisit(Schema):
    """A `Visit`, sorted by slot."""

    slot: np.int16
    customer: np.int32
    day: np.int32
    purchases: np.int32
    spend: np.int64
    items: np.float64 | None
    costed_spend: np.int64 | None
    costed_margin: np.int64 | None


class CardActivity(Schema):
    """The totals and the first and last day of one customer id. Without visits, every number but `lines` is 0."""

    customer: Text
    lines: np.int32
    days: np.int32
    purchases: np.int32
    spend: np.int64
    first_day: np.int32
    last_day: np.int32


class OutlierLine(Schema):
    """A line that is set aside, because its amount is far beyond any other."""

    customer: Text
    day: np.int32 | None
    basket: Text | None
    product: Text | None
    store: Text | None
    quantity: np.float64 | None
    amount: np.int64


class CardDetail(Schema):
    """One value of a customer attribute in the lines, such as a store or a consent answer."""

    customer: np.int32
    field: Text
    value: Text
    lines: np.int64
    last_day: np.int32


class SoldItem(Schema):
    """One distinct combination of the lines' product fields and store."""

    product: Text | None
    product_name: Text | None
    brand: Text | None
    parent_product: Text | None
    category: Text | None
    store: Text | None
    excluded: bool
    lines: np.int64
    money: np.int64
    costed_spend: np.int64 | None  # as in `Visit`
    costed_margin: np.int64 | None
    missing_costs: np.int64 | None  # line counts
    implausible_costs: np.int64 | None


class Code(Schema):
    """The ledger's code for each row of the partitions' concatenated tables, or NONE."""

    customer: np.int32 | None
    product: np.int32 | None
    category: np.int32 | None
    store: np.int32 | None
