"""Defines the inputs and results of parsing the user's files. Days and money are in the ledger's units."""

from collections import Counter
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal

from pydantic import Field

from tillwise.config.locations import UserLocation
from tillwise.config.sources import Transactions
from tillwise.schemas.base import Record
from tillwise.schemas.notes import Note, Severity

type DecimalMark = Literal[".", ","]
type FileKind = Literal["text", "gzip", "bzip2", "xz", "zip", "workbook", "parquet", "delta"]

UNUSED_ROLE_PREFIX = "unused "  # before a header, the role of a column that is only scanned


class InputFile(Record):
    """One input table: a file, a member of a zip archive, a workbook's sheet, or a version of a Delta table."""

    name: str  # as shown in messages
    path: UserLocation
    size: int  # in bytes
    digest: str  # the file's SHA-256
    kind: FileKind
    part: str | None = None  # the member, the sheet or the version

    @property
    def is_text(self) -> bool:
        """Whether the cells are text, after any decompression."""
        return self.kind not in ("workbook", "parquet", "delta")


class FileDescription(Record):
    """What a file's bytes determine. `members` are the tables of a zip archive."""

    size: int
    digest: str
    kind: FileKind
    members: tuple[str, ...]


class RemoteFileRecord(Record):
    """The description of one version of a remote object."""

    version: str | None
    description: FileDescription


class SalesSource(Record):
    """The settings that determine how a sales file is parsed, the joined tables' files, and the columns to scan."""

    settings: Transactions
    joined: dict[str, tuple[InputFile, ...]] = Field(default_factory=dict)
    unused_columns: tuple[str, ...] = ()

    def get_table_mapping(self, table: str | None) -> dict[str, str | int]:
        """Return the headers to read from one joined table, or for None from the sales file, by role."""
        mapping = self.settings.get_table_mapping(table)
        for qualified_header in self.unused_columns:
            source_table, header = self.settings.split_header(qualified_header)
            if source_table == table:
                mapping[UNUSED_ROLE_PREFIX + qualified_header] = header
        return mapping


class ParseFormat(Record):
    """The conventions in which the sales are written. None means that no inspected cell depends on one.

    Attributes:
        date_format: strftime codes.
        decimal: The decimal mark.
        unsigned_returns: A return has a negative quantity but a positive amount. Detected after parsing.
        cancelling_lines: A cancellation is a negative line, and its sale stays in the file. Detected after parsing.
    """

    date_format: str | None = None
    decimal: DecimalMark | None = None
    unsigned_returns: bool | None = None
    cancelling_lines: bool | None = None


class DroppedRows(Record):
    """The lines of one file that a comparison with the other files excludes.

    Attributes:
        days: The reason for each excluded day.
        orders: The `Fingerprint.order` of each order that another file supersedes.
        refunds: The `Fingerprint.line` of each refund whose sale is itself set aside.
    """

    days: dict[int, str] = Field(default_factory=dict)
    orders: tuple[int, ...] = ()
    refunds: tuple[int, ...] = ()


class RowIssue(StrEnum):
    """A kind of line that is counted per file, and evaluated over all files."""

    UNREADABLE = "unreadable"
    UNSIGNED_RETURN = "unsigned return"  # negative quantity, positive amount
    SIGNED_RETURN = "signed return"  # both negative
    CANCELLED_SALE = "cancelled sale"
    CANCELLED_WITH_MINUS = "cancelled with a minus"
    MISSING_CUSTOMER_ID = "cardless"  # no customer id, after a line of the same basket and day that has one
    ROUNDED_ID = "rounded id"  # a basket or product id in scientific notation, which is treated as missing
    NONZERO_AMOUNT = "with money"
    MATCHED_ORDER = "matched order"  # a matched row of the joined table that supplies the date


@dataclass
class UnknownValues:
    """The unrecognised values in one status or consent column of one file."""

    first_line: int = 0
    line_count: int = 0
    value_counts: dict[str, int] = field(default_factory=dict)  # the most frequent values only


@dataclass
class SignalCount:
    """The lines on which an unused column has one value, such as "cancelled"."""

    line_count: int = 0
    misread_count: int = 0  # of those, the lines that the columns in use treat otherwise
    first_line: int = 0  # the first of the misread lines


@dataclass
class ParseStatistics:
    """The line counts and money totals of one parsed file. Without a date column, every line is on day 0."""

    file: str
    days: dict[int, tuple[int, int]] = field(default_factory=dict)  # (line count, money) kept, by day
    set_aside: dict[str, tuple[int, int]] = field(default_factory=dict)  # (line count, money), by reason
    issue_counts: Counter[RowIssue] = field(default_factory=Counter)
    unknown_values: dict[str, UnknownValues] = field(default_factory=dict)  # by the column's role
    signals: dict[str, dict[str, SignalCount]] = field(default_factory=dict)  # by unused header, and value
    currencies: list[str] = field(default_factory=list)  # from the currency column, or else from the amounts
    unterminated_line: int | None = None  # the number of the last line, if no line break terminates it

    @property
    def kept_line_count(self) -> int:
        return sum(line_count for line_count, _ in self.days.values())

    @property
    def read_line_count(self) -> int:
        return self.kept_line_count + sum(line_count for line_count, _ in self.set_aside.values())


class UnknownConsentNote(Note):
    """A few values of a consent column are not recognised, and count as refusals."""

    code = "parsing.unknown_consent"

    file: str
    header: str | int
    first_line: int
    line_count: int


class CustomerNamesNote(Note):
    """The customer column holds names, so namesakes are one customer."""

    code = "parsing.customer_names"

    header: str | int


class MissingCustomerTableNote(Note):
    """The sales are a shop system's export, and the settings lack the export of customers that goes with it."""

    code = "parsing.missing_customer_table"
    severity = Severity.WARNING

    table: str
    reason: str
