"""Defines the records that the steps of building the ledger pass to each other."""

from pydantic import Field

from tillwise.config.sources import Exclude, Transactions
from tillwise.schemas.base import Record
from tillwise.schemas.health_records import StoreDay
from tillwise.schemas.ledger_records import Day, LedgerSummary
from tillwise.schemas.notes import AnyNote
from tillwise.schemas.parsing import InputFile, ParseFormat, ParseStatistics, SalesSource
from tillwise.schemas.partitions import CardActivity, CardDetail, OutlierLine, SoldItem, StoredLine, StoredVisit
from tillwise.schemas.periods import to_date
from tillwise.schemas.references import Ref
from tillwise.schemas.sales import ListedCustomer, ListedProduct, OptOut, Reversal, Sale, SetAside, SetAsideRefusal

type SizeCounts = dict[int, dict[int, int]]
"""Line counts by block and by the logarithmic size of the amount. A block is identified by its first day."""


class SalesLayout(Record):
    """The settings as a sales file's header completes them, and the notes on its columns."""

    settings: Transactions
    notes: tuple[AnyNote, ...]


class SalesFile(Record):
    """One file of sales, the roles of the configured consent columns that it lacks, and the columns to scan."""

    file: InputFile
    absent_columns: tuple[str, ...] = ()
    unused_columns: tuple[str, ...] = ()


class FileBatch(Record):
    """The sales files that one task parses."""

    files: tuple[SalesFile, ...]
    source: SalesSource
    parse_format: ParseFormat

    @property
    def name(self) -> str:
        first_name = self.files[0].file.name
        return first_name if len(self.files) == 1 else f"{first_name} and {len(self.files) - 1} more"


class LookupTables(Record):
    """The user's tables other than the sales."""

    products: Ref[ListedProduct] | None
    customers: Ref[ListedCustomer] | None
    opt_outs: Ref[OptOut] | None


class ExclusionRules(Record):
    """The settings that determine which cards, categories and lines are excluded.

    Attributes:
        exclude: The cards and categories that the settings list.
        real_customers: Ids that are never treated as suspect, and whose lines are never outliers.
        consent_fields: The consent fields to obey, such as "consent" or "consent_email".
        opt_in_fields: Those of them that require a yes, as opposed to the absence of an opt-out.
        prefers_customer_table: Whether a yes in the customer table withdraws a no in the sales.
        validate_categories: Whether an excluded category that matches no sale is an error.
    """

    exclude: Exclude
    real_customers: tuple[str, ...]
    consent_fields: tuple[str, ...]
    opt_in_fields: tuple[str, ...]
    prefers_customer_table: bool = False
    validate_categories: bool = True


class SalesInputs(Record):
    """All sales files. `earlier_format` is how an earlier run parsed the same source."""

    batches: tuple[FileBatch, ...]
    earlier_format: ParseFormat | None
    notes: tuple[AnyNote, ...]


class LedgerInputs(Record):
    """Everything that the ledger is built from."""

    sales: SalesInputs
    lookups: LookupTables
    rules: ExclusionRules
    digests: dict[str, str]  # each input's SHA-256


class ParsedFile(Record):
    """The result of parsing one sales file, independently of the others."""

    pieces: dict[int, Ref[Sale]] = Field(default_factory=dict)  # by block
    size_counts: SizeCounts = Field(default_factory=dict)
    set_aside: Ref[SetAside] | None = None
    reversals: Ref[Reversal] | None = None
    refusals: Ref[SetAsideRefusal] | None = None
    statistics: ParseStatistics
    is_incomplete: bool = False  # parsing stopped at a cell that the parse format does not determine


class ReconciledSales(Record):
    """The parsed sales of all files, without duplicates."""

    pieces: dict[int, tuple[Ref[Sale], ...]]  # by block
    size_counts: SizeCounts
    days: Ref[Day]
    set_aside: Ref[bytes] | None  # as CSV
    refusals: tuple[Ref[SetAsideRefusal], ...]
    summary: LedgerSummary


class OutlierThreshold(Record):
    """The largest logarithmic size of a line's amount that is not an outlier."""

    size: int
    exempt_ids: tuple[str, ...] = ()  # customers whose lines are kept at any size


class PartitionSpec(Record):
    """All that one partition depends on, other than its sales."""

    first_day: int
    stop_day: int  # exclusive
    excluded_categories: tuple[str, ...]
    excluded_products: tuple[str, ...]  # those that the product table assigns to the excluded categories
    has_visits: bool
    outlier_threshold: (
        OutlierThreshold | None
    )  # None without outliers, so that a new threshold leaves the cache key unchanged

    @property
    def days(self) -> range:
        return range(self.first_day, self.stop_day)


class PartitionPlan(Record):
    """A partition to build from stored sales."""

    spec: PartitionSpec
    pieces: tuple[Ref[Sale], ...]
    costed_products: Ref[ListedProduct] | None = None  # only if it has costs, since it is part of the cache key

    @property
    def name(self) -> str:
        return f"from {to_date(self.spec.first_day)}" if self.spec.first_day else "of all days"


class StoredPartition(Record):
    """The stored tables of one partition."""

    lines: Ref[StoredLine]
    visits: Ref[StoredVisit] | None
    cards: Ref[CardActivity]
    items: Ref[SoldItem]
    details: Ref[CardDetail] | None
    store_days: Ref[StoreDay] | None
    outliers: Ref[OutlierLine] | None
    refusals: Ref[SetAsideRefusal] | None  # including those on outliers and in excluded categories
    cards_by_day: dict[int, int]
