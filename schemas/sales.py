"""Defines the schemas of the parsed input tables, with ids as text. Days and money are in the ledger's units."""

from typing import Annotated

import numpy as np
import pandas as pd
import pyarrow as pa

from tillwise.schemas.base import Schema, Text, column

CONSENT = r"^consent(_.+)?$"  # to any contact, or `consent_email` on one channel: YES, NO, or empty for no answer
YES = "yes"
NO = "no"
PRESUMED = "presumed"  # in the sales, an opt-out column that is not ticked: a yes that any other answer overrides

DICTIONARY = pa.dictionary(pa.int32(), pa.string())
DictionaryText = Annotated[pd.ArrowDtype, DICTIONARY]
"""Dictionary-encoded text. pandas' categorical type takes far longer to validate."""


class Sale(Schema):
    """One readable line of one input file, before ids become codes. Text that is missing is empty."""

    customer: DictionaryText
    day: np.int32 | None
    basket: Text | None
    product: DictionaryText | None
    product_name: DictionaryText | None
    brand: DictionaryText | None
    parent_product: DictionaryText | None
    category: DictionaryText | None
    store: DictionaryText | None
    quantity: np.float64 | None
    amount: np.int64 | None
    cost: np.int64 | None  # as written, with either sign; 0 if it is blank or unreadable
    gender: DictionaryText | None
    age: DictionaryText | None
    consent: DictionaryText | None = column(alias=CONSENT, regex=True)


class SetAside(Schema):
    """A line that does not count, with its raw cells."""

    file: Text
    line: np.int64 = column(ge=1)
    reason: Text
    column_at_fault: Text
    customer: Text | None
    date: Text | None
    amount: Text | None
    basket: Text | None
    product: Text | None
    quantity: Text | None
    unit_price: Text | None
    discount: Text | None


class Fingerprint(Schema):
    """A line with its ids hashed, for comparison with the lines of other files."""

    day: np.int32
    amount: np.int64
    quantity: np.float64
    customer: np.uint64
    order: np.uint64  # hash of the day, the store, the customer and the basket
    line: np.uint64  # hash of those, the product and the amount
    numbered: np.bool_  # whether it has a basket id
    carded: np.bool_  # whether it has a customer id


class Reversal(Fingerprint):
    """A line that is set aside as cancelled, or whose status is "refunded"."""

    refunded: np.bool_
    cancelled: np.bool_


class SetAsideRefusal(Schema):
    """A refusal of consent on a line that is set aside."""

    customer: Text
    field: Text
    day: np.int32


class ListedProduct(Schema):
    """A distinct row of the user's product table. A product may have several."""

    product: Text
    product_name: Text
    category: Text
    brand: Text | None
    parent_product: Text | None
    cost: np.float64 | None = column(nullable=True)  # per unit, in currency units


class ListedCustomer(Schema):
    """A distinct row of the user's customer table."""

    customer: Text
    gender: Text
    age: Text
    consent: Text | None = column(alias=CONSENT, regex=True)


class OptOut(Schema):
    """A non-blank cell of a do_not_contact file. The id columns are identified later, by matching the sales."""

    customer: Text
    file: Text
    sheet: Text  # in brackets, if the file has several
    line: np.int64
    position: np.int64  # of its column, from 1
    headed: np.bool_  # whether its column's header names a customer id
    in_header: np.bool_  # whether it is in the header row or above it
