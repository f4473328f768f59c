"""Defines the ledger: the sales as every later step reads them.

Customers, products, categories and stores are codes: row indices into their tables, which are sorted by id, so that
the order of the input changes nothing. A day is the number of days since 1970-01-01 in the shop's time zone. Money is
an integer number of ten-thousandths of the currency unit, so that sums are exact.
"""

import datetime
from enum import StrEnum

import numpy as np
from pydantic import Field

from tillwise.schemas.base import Record, Schema, Text, column
from tillwise.schemas.notes import AnyNote

MONEY_UNIT = 10_000
NO_CODE = -1  # the code of an anonymous customer, or of an unknown product or category
ERASED_ID = "erased-card"  # replaces an erased id among the opt-outs, so that their file still matches the sales


class ExclusionKind(StrEnum):
    """The keys of `LedgerSummary.excluded`."""

    CARDS = "cards"
    DO_NOT_CONTACT = "do_not_contact"
    CONSENT = "consent"
    CATEGORIES = "categories"
    SUSPECT_CARDS = "suspect_cards"


class SuspectReason(StrEnum):
    """The values of `reason` in suspect-cards.csv."""

    MANY_PURCHASES = "several purchases a day, on most days"
    MANY_DAYS = "shops on far more days than the busiest customers"
    MANY_LINES = "ten times the lines of the busiest customers"
    PLACEHOLDER = "the id looks like a placeholder"


class Line(Schema):
    """One kept line of one bucket. A column that the source lacks is absent."""

    customer: np.int32 = column(ge=NO_CODE)
    day: np.int32 | None
    basket: Text | None = column(nullable=True)
    product: np.int32 | None = column(ge=NO_CODE)
    category: np.int32 | None = column(ge=NO_CODE)
    store: np.int32 | None = column(ge=NO_CODE)
    quantity: np.float64 | None
    amount: np.int64 | None
    cost: np.int64 | None  # the cost of goods, with the sign of the amount; 0 if it is missing or implausible


class Visit(Schema):
    """One identified customer's day, sorted by customer and day. A day with only returns has no purchase."""

    customer: np.int32 = column(ge=0)
    day: np.int32
    purchases: np.int32 = column(ge=0)
    spend: np.int64
    items: np.float64 | None
    costed_spend: np.int64 | None  # the amount of the lines that have a cost
    costed_margin: np.int64 | None  # that amount less their cost


class Customer(Schema):
    """One customer. Excluded cards, opt-outs and those without consent are absent, and their lines are anonymous."""

    customer: Text = column(unique=True)
    gender: np.float64 = column(nullable=True, ge=0, le=1)
    age: np.float64 = column(nullable=True, ge=0)
    birth_day: np.float64 = column(nullable=True)
    store: np.int32 | None = column(ge=NO_CODE)  # the store with most of the customer's lines
    consent: np.bool_ | None = column(alias=r"^consent_.+$", regex=True)  # one column per channel


class Product(Schema):
    product: Text = column(unique=True)
    name: Text
    category: np.int32 = column(ge=NO_CODE)
    brand: Text | None
    parent_product: Text | None
    margin: np.float64 | None = column(nullable=True)  # gross margin ÷ sales, over the lines with a plausible cost


class Category(Schema):
    category: Text = column(unique=True)


class Store(Schema):
    store: Text = column(unique=True)


class Day(Schema):
    """The totals of one day's kept lines, anonymous ones included, from the first sale to the last."""

    day: np.int32 = column(unique=True)
    lines: np.int64 = column(ge=1)
    amount: np.int64


class SalesByDay(Schema):
    """`sales-by-day.parquet`: the kept lines of every day, in dates and currency units."""

    date: datetime.date = column(unique=True)
    lines: np.int64 = column(ge=1)
    amount: np.float64


class CategoryDay(Schema):
    """What identified customers spent in one category on one day."""

    day: np.int32
    category: np.int32 = column(ge=0)
    spend: np.int64


class RowCounts(Record):
    """Line counts, where `read` = `kept` + the sum of `set_aside`, which is keyed by reason."""

    read: int
    kept: int
    set_aside: dict[str, int]


class MoneyTotals(Record):
    """The same totals as the line counts, in currency units. An unreadable amount counts as 0."""

    read: float
    kept: float
    set_aside: dict[str, float]


class ExclusionSummary(Record):
    """What one kind of exclusion matched. Its lines are among those kept, since they count in the shop's totals."""

    listed: int  # the number of ids or names that the user gave
    matched: int  # the number of cards or categories in the sales that they match
    lines: int
    money: float


class LedgerSummary(Record):
    """The `ledger` section of summary.json, and the output of `tillwise check --json`."""

    rows: RowCounts
    inputs: dict[str, str]  # each input's SHA-256
    fields: tuple[
        str, ...
    ]  # which of customer, date, amount, basket, product, category, quantity, store and cost exist
    customers: int
    first_day: datetime.date | None
    last_day: datetime.date | None
    last_sale: datetime.date | None = None  # the last day of regular trading, which later returns do not move
    sold: float | None = None  # the positive amounts up to `last_sale`, in currency units
    margin: float | None = None  # gross margin ÷ amount, over the lines that have a cost of goods
    notes: tuple[AnyNote, ...] = ()
    money: MoneyTotals | None = None  # None if the sales have no amounts
    products: int = 0
    categories: int = 0
    anonymous_lines: int = 0  # including those of opt-outs and excluded cards
    excluded: dict[str, ExclusionSummary] = Field(default_factory=dict)  # by `ExclusionKind`
    suspect_cards: int = 0  # the number of rows in suspect-cards.csv
    date_format: str | None = None
    decimal: str | None = None

    @property
    def has_visits(self) -> bool:
        return {"customer", "date", "amount"} <= set(self.fields)
