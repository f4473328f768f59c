"""Defines the notes of building the ledger."""

import datetime
from typing import Literal

from tillwise.schemas.notes import Note, Severity

type Entity = Literal["product", "customer"]


class FileGroupNote(Note):
    """Base class of the notes on several sales files, of which only the first is named."""

    first_file: str
    file_count: int


class OverlappingFilesNote(FileGroupNote):
    """Lines of these files are set aside, because another file has them too."""

    code = "ledger.overlapping_files"

    line_count: int


class EmptyFilesNote(FileGroupNote):
    """These files have a header and no rows."""

    code = "ledger.empty_files"
    severity = Severity.WARNING


class AbsentConsentColumnNote(FileGroupNote):
    """These files lack a consent or opt-out column that other files have."""

    code = "ledger.absent_consent_column"

    header: str


class OrdersWithoutLinesNote(FileGroupNote):
    """Some rows of the joined table that supplies the date have no line in these files."""

    code = "ledger.orders_without_lines"

    order_file: str
    unmatched_count: int
    order_count: int


class UnsignedReturnsNote(Note):
    """Lines of negative quantity count as returns, although most have a positive amount."""

    code = "ledger.unsigned_returns"

    line_count: int


class PositiveReturnsNote(Note):
    """A minority of the lines of negative quantity have a positive amount, and count as spend."""

    code = "ledger.positive_returns"
    severity = Severity.WARNING

    line_count: int


class NettedCancellationsNote(Note):
    """Cancelled lines with a negative amount are kept, so that they offset their sales."""

    code = "ledger.netted_cancellations"

    line_count: int


class RoundedIdsNote(Note):
    """Basket or product ids in scientific notation are treated as missing."""

    code = "ledger.rounded_ids"

    id_count: int


class PartlyAnonymousBasketsNote(Note):
    """In these baskets, a line without a customer id follows a line that has one."""

    code = "ledger.partly_anonymous_baskets"

    basket_count: int


class OutlierLinesNote(Note):
    """Lines with an implausible amount are set aside."""

    code = "ledger.outlier_lines"

    line_count: int


class LateLinesNote(Note):
    """Lines after the last day of regular trading do not move the periods."""

    code = "ledger.late_lines"

    last_sale: datetime.date
    line_count: int


class ConflictingAttributeNote(Note):
    """The product or customer table gives several values of one attribute for some ids."""

    code = "ledger.conflicting_attribute"

    entity: Entity
    attribute: str
    id_count: int
    example_ids: tuple[str, ...]  # empty for customers


class UnlistedIdsNote(Note):
    """Some ids of the sales are not in the product or customer table."""

    code = "ledger.unlisted_ids"

    entity: Entity
    unlisted_count: int
    id_count: int


class UnreadableAttributeNote(Note):
    """The gender or age of some customers cannot be parsed."""

    code = "ledger.unreadable_attribute"

    attribute: str
    customer_count: int


class SuspectCardsNote(Note):
    """Some cards seem to be shared. They are either excluded, or only reported."""

    code = "ledger.suspect_cards"

    is_excluded: bool
    card_count: int
    line_count: int


class OptOutRowsWithoutIdNote(Note):
    """Some rows of a do_not_contact file hold nothing that resembles a customer id."""

    code = "ledger.opt_out_rows_without_id"
    severity = Severity.WARNING

    file: str  # followed by the sheet, if the file has several
    row_count: int
    first_lines: tuple[int, ...]


class CostCoverageNote(Note):
    """How many lines have no usable cost of goods, and so fall back on the `margin` setting."""

    code = "ledger.cost_coverage"

    line_count: int
    missing_count: int
    implausible_count: int
    margin: float | None  # of the other lines, as a fraction of their amount


class LowCostCoverageNote(CostCoverageNote):
    """So many lines have no usable cost that the column may be the wrong one."""

    code = "ledger.low_cost_coverage"
    severity = Severity.WARNING
