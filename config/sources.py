"""Defines the settings of the input tables: their location, format, columns and exclusions."""

import re
from datetime import datetime
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo, available_timezones

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Discriminator,
    Field,
    StrictInt,
    StrictStr,
    Tag,
    field_validator,
    model_validator,
)

from tillwise.config.base import SettingsTable
from tillwise.config.locations import DatabaseUrl, UserLocation
from tillwise.runtime.errors import find_closest_name


def _validate_encoding(encoding: str) -> str:
    try:
        "".encode(encoding)
    except LookupError:
        raise ValueError(f'"{encoding}" is not an encoding. Usual ones are "cp1252", "cp932" and "utf-16"') from None
    return encoding


def _coerce_to_texts(value: Any) -> Any:
    """Accept a single value for a list, and integers for ids."""
    items = value if isinstance(value, list | tuple) else [value]
    return tuple(str(item) if type(item) is int else item for item in items)


def _validate_header(value: Any) -> Any:
    if isinstance(value, str) or (type(value) is int and value >= 1):
        return value
    raise ValueError("write the column's header in quotes, or its position from 1")


def _validate_not_blank(header: str | int) -> str | int:
    if not str(header).strip():
        raise ValueError("name the column that holds the ids")
    return header


def _get_headers_by_suffix(value: Any) -> dict[str, Any]:
    """Key a role's headers by channel, or by number from the second one on."""
    if isinstance(value, dict):
        return value
    if isinstance(value, tuple):
        return {str(number) if number > 1 else ALL_CHANNELS: header for number, header in enumerate(value, 1)}
    return {ALL_CHANNELS: value}


Encoding = Annotated[str, AfterValidator(_validate_encoding)]
Texts = Annotated[tuple[str, ...], BeforeValidator(_coerce_to_texts)]
Paths = Annotated[
    Annotated[UserLocation, Tag("<one>")] | Annotated[tuple[UserLocation, ...], Field(min_length=1), Tag("<several>")],
    Discriminator(lambda value: "<several>" if isinstance(value, list | tuple) else "<one>"),
]
QueryTimeout = Annotated[float, Field(gt=0, le=86_400, strict=True)]  # seconds
Header = Annotated[StrictStr | StrictInt, BeforeValidator(_validate_header)]
IdHeader = Annotated[Header, AfterValidator(_validate_not_blank)]
ByChannel = Header | dict[str, Header]
ALL_CHANNELS = "all"
DEFAULT_QUERY_TIMEOUT_SECONDS = 600.0


class Columns(SettingsTable):
    """Maps each role, Tillwise's name for a column, to the file's header or to its position from 1.

    A mapping of positions only means that the file has no header line. An empty header means that the column is not
    read, even if the file has one that would be recognised.
    """

    @property
    def headers_by_role(self) -> dict[str, str | int]:
        """The configured headers. Further columns of one role get a suffix, as in `consent_email` or `status_2`."""
        headers = {}
        for role, value in self:
            for suffix, header in _get_headers_by_suffix(value).items():
                if header and str(header).strip():
                    key = role if suffix.casefold() == ALL_CHANNELS else f"{role}_{suffix.casefold()}"
                    headers[key] = header
        return headers


class SalesColumns(Columns):
    """The [transactions.columns] table."""

    customer: Header | None = None
    customer_fallback: Header | None = None  # the id of a line whose `customer` is blank, such as a guest's address
    date: Header | None = None
    amount: Header | None = None
    basket: Header | None = None
    product: Header | None = None
    product_name: Header | None = None
    brand: Header | None = None
    parent_product: Header | None = None  # what the sizes and colours of one product share
    category: Header | None = None
    store: Header | None = None
    quantity: Header | None = None
    unit_price: Header | None = None
    discount: Header | None = None  # the amount off the whole line
    refund: Header | None = None  # the amount refunded on the line
    cost: Header | None = None  # the whole line's cost of goods
    currency: Header | None = None
    cancelled: Header | None = None  # a date or a flag: anything but blank, 0 or no
    status: Header | tuple[Header, ...] | None = None  # "voided" sets the line aside, and "return" makes it negative
    order_subtotal: Header | None = None  # the total of the order's goods, after all discounts
    order_discount: Header | None = None  # the amount off the whole order, on one of its lines or on each
    order_shipping: Header | None = None  # these three show whether prices include the tax
    order_tax: Header | None = None
    order_total: Header | None = None
    order_refund: Header | None = None
    gender: Header | None = None
    age: Header | None = None
    consent: ByChannel | None = None
    opt_out: ByChannel | None = None  # the opposite of consent, such as "Unsubscribed"

    @property
    def has_money(self) -> bool:
        return bool(self.amount or self.unit_price or self.order_subtotal)

    @property
    def has_order_sums(self) -> bool:
        return any(header for role, header in self if role.startswith("order_"))

    @model_validator(mode="after")
    def _validate_combination(self) -> Self:
        if not (self.customer or self.basket):
            raise ValueError("name a customer column or, for anonymous orders, a basket column")
        if self.customer_fallback and not self.customer:
            raise ValueError("customer_fallback needs a customer column")
        if self.unit_price and not (self.amount or self.quantity):
            raise ValueError("unit_price needs quantity. If the column holds the whole line's money, call it amount")
        if (self.discount or self.refund or self.has_order_sums) and not self.has_money:
            raise ValueError("a discount, a refund or an order's sum needs amount, or unit_price and quantity")
        if self.has_order_sums and not self.basket:
            raise ValueError("an order's sums need a basket column, to tell which lines they are for")
        return self


class Words(SettingsTable):
    """The shop's custom status and consent values, in addition to the built-in ones."""

    sale: Texts = ()  # in a status column
    payment: Texts = ()  # a sale if it is positive, and otherwise the shop's own spending
    cancelled: Texts = ()
    refund: Texts = ()
    agrees: Texts = ()  # in a consent or opt_out column
    refuses: Texts = ()


class Source(SettingsTable):
    """The options for opening a file."""

    encoding: Encoding | None = None
    sheet: Annotated[Texts, Field(min_length=1)] | None = None


class Join(Source):
    """A table with one row for each `key`, such as the orders. Its columns are named as in "orders.status"."""

    path: Paths
    on: IdHeader  # the column of the sales, or of an earlier joined table, that holds the key
    key: Header | None = None  # the joined table's key column, if its header differs


class Transactions(Source):
    """The [transactions] table."""

    path: Paths | None = None
    database: DatabaseUrl | None = None
    query: str | None = None
    query_timeout: QueryTimeout = DEFAULT_QUERY_TIMEOUT_SECONDS
    columns: SalesColumns
    date_format: str | None = None
    decimal: Literal[".", ","] | None = None
    timezone: str | None = None
    continuation_lines: bool | None = None  # an order's customer, date and status are only on its first line
    whole_orders: bool | None = None  # no order is split across files, so a later file can supersede it
    consent_at_purchase: bool | None = None  # the customer table's answer is newer than that of any sale
    ignore_columns: Texts = ()  # unused columns that hold no refusals or cancellations, whatever their cells say
    keep: dict[str, Annotated[Texts, Field(min_length=1)]] = Field(default_factory=dict)  # allowed values, by header
    rates: dict[str, Annotated[float, Field(gt=0, strict=True)]] = Field(default_factory=dict)  # by currency code
    words: Words = Field(default_factory=Words)
    join: dict[str, Join] = Field(default_factory=dict)

    @property
    def column_mapping(self) -> dict[str, str | int]:
        """The header of every column that is read, by role. `keep` and `join` add the roles `keep X` and `on X`."""
        filter_headers = {f"keep {header}": int(header) if header.isdecimal() else header for header in self.keep}
        key_headers = {f"on {name}": join.on for name, join in self.join.items()}
        return self.columns.headers_by_role | filter_headers | key_headers

    @property
    def date_table(self) -> str | None:
        """The name of the joined table that supplies the date, if one does."""
        table, _ = self.split_header(self.columns.date or "")
        return table

    @property
    def reads_orders(self) -> bool:
        """Whether a line's values depend on the other lines of its order."""
        return bool(self.continuation_lines) or self.columns.has_order_sums

    def split_header(self, header: str | int) -> tuple[str | None, str | int]:
        """Split "orders.status" into the joined table and its header. The table is None for the sales files."""
        table, dot, column = str(header).partition(".")
        if dot and table in self.join:
            return table, column
        return None, header

    def get_table_mapping(self, table: str | None) -> dict[str, str | int]:
        """Return the part of `column_mapping` that is read from one joined table, or for None from the sales files."""
        locations = {role: self.split_header(header) for role, header in self.column_mapping.items()}
        return {role: header for role, (source_table, header) in locations.items() if source_table == table}

    def get_join_mapping(self, table: str) -> dict[str, str | int]:
        """Return the headers that are read from a joined table, by role. That of its key has the role `key`."""
        join = self.join[table]
        _, foreign_key = self.split_header(join.on)
        return {"key": join.key or foreign_key, **self.get_table_mapping(table)}

    def get_encoding(self, table: str) -> str | None:
        """Return the encoding of a joined table, which defaults to that of the sales."""
        return self.join[table].encoding or self.encoding

    @field_validator("timezone")
    @classmethod
    def _validate_timezone(cls, timezone: str | None) -> str | None:
        if not timezone:
            return timezone
        try:
            return ZoneInfo(timezone).key
        except KeyError, ValueError, OSError:
            closest_name = find_closest_name(timezone, available_timezones())
            raise ValueError(f'no such zone. Did you mean "{closest_name}"?') from None

    @field_validator("date_format")
    @classmethod
    def _validate_date_format(cls, pattern: str | None) -> str | None:
        """Require that a date survives a round trip through the format."""
        example = datetime(2024, 3, 25, tzinfo=ZoneInfo("UTC"))
        try:
            if pattern is None or datetime.strptime(example.strftime(pattern), pattern).date() == example.date():
                return pattern
        except ValueError, re.error:
            pass
        raise ValueError('write the year, month and day in strftime codes, such as "%d/%m/%Y" or "%m/%d/%y"')

    @model_validator(mode="after")
    def _validate_combination(self) -> Self:
        if self.path is None and not (self.database and self.query):
            raise ValueError("set path, or both database and query")
        if (self.continuation_lines or self.whole_orders) and not self.columns.basket:
            raise ValueError("continuation_lines and whole_orders need a basket column, to tell where an order ends")
        if self.rates and not self.columns.currency:
            raise ValueError("rates need a currency column")
        for index, (name, join) in enumerate(self.join.items()):
            key_table, _ = self.split_header(join.on)
            if key_table in list(self.join)[index:]:
                raise ValueError(f"join.{name}: on must be a column of the sales, or of a table that is joined above")
        return self


class ProductColumns(Columns):
    """The [products.columns] table."""

    product: IdHeader
    product_name: Header | None = None
    brand: Header | None = None
    parent_product: Header | None = None  # what the sizes and colours of one product share
    category: Header | None = None
    cost: Header | None = None  # the cost of goods per unit


class Products(Source):
    """The [products] table."""

    path: UserLocation
    columns: ProductColumns


class CustomerColumns(Columns):
    """The [customers.columns] table."""

    customer: IdHeader
    gender: Header | None = None
    age: Header | None = None
    consent: ByChannel | None = None
    opt_out: ByChannel | None = None


class Customers(Source):
    """The [customers] table."""

    path: UserLocation
    columns: CustomerColumns
    ignore_columns: Texts = ()  # unused columns that hold no refusals, whatever their cells say
    words: Words = Field(default_factory=Words)


class Exclude(SettingsTable):
    """The [exclude] table."""

    cards: Texts = ()
    do_not_contact: UserLocation | None = None
    encoding: Encoding | None = None  # of the do_not_contact file
    categories: Texts | None = None  # None: not configured; (): explicitly none

    @property
    def inline_exclusions(self) -> Exclude:
        """The exclusions that the settings list directly, without the `do_not_contact` file."""
        return Exclude(cards=self.cards, categories=self.categories)
