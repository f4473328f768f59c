"""Adds up the parsed files' statistics, so that read = kept + set aside, and rejects sales that cannot be trusted."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import date

import numpy as np
import pandas as pd

from tillwise.analysis.ledger.outlier_dates import find_outlier_days
from tillwise.config.sources import Transactions
from tillwise.runtime.errors import UserError
from tillwise.runtime.errors.ledger_errors import describe_files
from tillwise.schemas import ledger_notes
from tillwise.schemas.ledger_records import MONEY_UNIT, LedgerSummary, MoneyTotals, RowCounts
from tillwise.schemas.notes import Note
from tillwise.schemas.parsing import ParseFormat, ParseStatistics, RowIssue, SalesSource
from tillwise.schemas.periods import to_date, to_day
from tillwise.sources.cells.dates import read_days
from tillwise.sources.cells.line_amounts import normalize_currency
from tillwise.sources.formats.input_files import build_truncation_error
from tillwise.sources.sales.joins import load_joined_table
from tillwise.sources.sales.parser import EXTRA_CELLS_REASON, IMPLAUSIBLE_DATE_REASON, OVERLAP_REASON
from tillwise.sources.unknown_values import validate_unknown_values
from tillwise.sources.unused_columns import validate_signal_counts

MAX_UNREADABLE_SHARE = 0.01
MAX_DAMAGED_SHARE = 0.05  # of the lines with a rounded id, and of the orders without lines
MIN_PATTERN_LINES = 10  # needed to infer a convention of the source system
MIN_COMPARED_FILES = 3  # needed to tell that a missing final line break is unusual
MIN_UNREADABLE_FILE_LINES = 2
MAX_EXAMPLE_COUNT = 5
MAX_EXAMPLE_LENGTH = 60
MAX_LISTED_CURRENCIES = 20
PARSED_FIELDS = ("customer", "date", "amount", "basket", "product", "quantity")


def build_day_table(statistics: Iterable[ParseStatistics]) -> pd.DataFrame:
    """Build the `Day` table."""
    rows = [(day, line_count, money) for file in statistics for day, (line_count, money) in file.days.items()]
    days = pd.DataFrame(np.array(rows, np.int64).reshape(-1, 3), columns=["day", "lines", "amount"])
    return days.groupby("day", as_index=False).sum().astype({"day": np.int32})


def find_implausible_days(statistics: Sequence[ParseStatistics]) -> set[int]:
    """Return the days that are outliers among the days of all files."""
    line_counts = build_day_table(statistics).set_index("day").lines.to_dict()
    return set(find_outlier_days(line_counts, to_day(date.today())))


def revise_parse_format(parse_format: ParseFormat, statistics: Sequence[ParseStatistics]) -> ParseFormat | None:
    """Return the format to parse with again if the lines show one of two conventions, or else None.

    If most lines of negative quantity have a positive amount, all of them are returns. If nearly all cancelled lines
    have a negative amount, they offset sales that remain in the file, and must be kept.
    """
    counts = _sum_issues(statistics)
    conventions = {}
    if counts[RowIssue.UNSIGNED_RETURN] > counts[RowIssue.SIGNED_RETURN]:
        conventions["unsigned_returns"] = True
    if counts[RowIssue.CANCELLED_WITH_MINUS] >= MIN_PATTERN_LINES * (counts[RowIssue.CANCELLED_SALE] + 1):
        conventions["cancelling_lines"] = True
    return parse_format.model_copy(update=conventions) if conventions else None


def validate_line_endings(statistics: Sequence[ParseStatistics]) -> None:
    """Raise `TransientError` if only the newest text file lacks a final line break, since it may be truncated."""
    unterminated = [file for file in statistics if file.unterminated_line]
    if len(unterminated) != 1 or len(statistics) < MIN_COMPARED_FILES:
        return
    last_day = max(max(file.days, default=0) for file in statistics)
    if last_day > 0 and last_day in unterminated[0].days:
        raise build_truncation_error(unterminated[0].file, unterminated[0].unterminated_line)


def validate_readability(
    statistics: Sequence[ParseStatistics], source: Transactions, read_set_aside: Callable[[int], Iterable[pd.DataFrame]]
) -> None:
    """Raise `UserError` if over 1% of all lines are unreadable, or most lines of one file.

    Args:
        statistics: One per file.
        source: The settings of the sales.
        read_set_aside: Returns the `SetAside` rows of the file with an index, in batches.
    """
    unreadable_counts = {index: file.issue_counts[RowIssue.UNREADABLE] for index, file in enumerate(statistics)}
    indices = [index for index, count in unreadable_counts.items() if count]
    read_count = sum(file.read_line_count for file in statistics)
    if sum(unreadable_counts.values()) <= MAX_UNREADABLE_SHARE * read_count:
        indices = [
            index
            for index in indices
            if unreadable_counts[index] >= MIN_UNREADABLE_FILE_LINES
            and 2 * unreadable_counts[index] > statistics[index].read_line_count
        ]
        read_count = sum(statistics[index].read_line_count for index in indices)
    if not indices:
        return

    rows = _find_unreadable_rows(read_set_aside(indices[0]))
    examples = []
    for row in rows:
        role = row["column_at_fault"]
        value = f': "{row[role][:MAX_EXAMPLE_LENGTH]}"' if role in row else ""
        examples.append(f"{_locate_row(row, source)}{value} ({row['reason']})")
    files = _name_files([statistics[index] for index in indices])
    unreadable_count = sum(unreadable_counts[index] for index in indices)
    raise UserError(
        f"{files}: {unreadable_count:,} of {read_count:,} lines cannot be read, which is more than "
        f"{MAX_UNREADABLE_SHARE:.0%}. The first is {_locate_row(rows[0], source)}. "
        f"{_advise_on_column(rows[0]['column_at_fault'])}",
        examples,
    )


def summarize_sales(
    statistics: Sequence[ParseStatistics], source: SalesSource, parse_format: ParseFormat
) -> LedgerSummary:
    """Return the part of the ledger's summary that the parse statistics determine.

    Raises:
        UserError: No line is kept, or the lines are damaged, in several currencies, or have unknown statuses.
    """
    settings = source.settings
    set_aside_lines = Counter[str]()
    set_aside_money = Counter[str]()
    for reason, (line_count, amount) in sorted(item for file in statistics for item in file.set_aside.items()):
        set_aside_lines[reason] += line_count
        set_aside_money[reason] += amount
    days = build_day_table(statistics)
    if days.empty:
        cause = "there is a header and no sales under it"
        if set_aside_lines:
            cause = f"every line was set aside ({', '.join(set_aside_lines)})"
        raise UserError(f"{_name_files(statistics)}: {cause}. Export the sales again.")
    kept_count = int(days.lines.sum())
    kept_money = int(days.amount.sum())

    validate_signal_counts([(file.file, file.signals) for file in statistics], "transactions")
    _validate_currencies(statistics, settings)
    _validate_issue_counts(statistics, settings, kept_count)
    unknown_values = [(file.file, file.unknown_values) for file in statistics]
    notes = [
        *_build_notes(statistics, parse_format),
        *validate_unknown_values(unknown_values, kept_count, settings.column_mapping, "transactions"),
        *_check_orders_have_lines(statistics, source, parse_format, days.day),
    ]

    roles = set(settings.columns.headers_by_role)
    money = None
    if settings.columns.has_money:
        roles.add("amount")
        money = MoneyTotals(
            read=(kept_money + set_aside_money.total()) / MONEY_UNIT,
            kept=kept_money / MONEY_UNIT,
            set_aside={reason: amount / MONEY_UNIT for reason, amount in set_aside_money.items()},
        )
    return LedgerSummary(
        rows=RowCounts(read=kept_count + set_aside_lines.total(), kept=kept_count, set_aside=dict(set_aside_lines)),
        money=money,
        inputs={},
        fields=tuple(field for field in PARSED_FIELDS if field in roles),
        customers=0,
        first_day=to_date(days.day.min()) if "date" in roles else None,
        last_day=to_date(days.day.max()) if "date" in roles else None,
        notes=notes,
        date_format=parse_format.date_format,
        decimal=parse_format.decimal,
    )


def _find_unreadable_rows(batches: Iterable[pd.DataFrame]) -> list[dict]:
    """Return the first few unreadable rows among batches of `SetAside` rows."""
    for rows in batches:
        has_unreadable_cell = (rows.column_at_fault != "") & (rows.reason != IMPLAUSIBLE_DATE_REASON)
        unreadable_rows = rows[(rows.reason == EXTRA_CELLS_REASON) | has_unreadable_cell]
        if len(unreadable_rows):
            return unreadable_rows.head(MAX_EXAMPLE_COUNT).to_dict("records")
    return []


def _locate_row(row: dict, source: Transactions) -> str:
    location = f"{row['file']}, line {row['line']}"
    role = row["column_at_fault"]
    return f'{location}, column "{source.column_mapping[role]}"' if role else location


def _advise_on_column(role: str) -> str:
    if not role:
        return "Put quotes around the cells that hold the delimiter, such as a decimal comma."
    if role.startswith("on "):
        return (
            f"It has no row in the table that is joined as {role.removeprefix('on ')}. Export both for the same days."
        )
    setting = "date_format" if role == "date" else "decimal"
    return f"Correct the file, or check {setting} and the columns under [transactions]."


def _validate_currencies(statistics: Sequence[ParseStatistics], source: Transactions) -> None:
    """A symbol and a code, such as € and EUR, may be one currency. Two symbols, or two codes, are not."""
    first_files = {currency: file.file for file in reversed(statistics) for currency in file.currencies}
    if source.rates:
        invalid_currencies = sorted(first_files.keys() - map(normalize_currency, source.rates))
    else:
        symbols = sorted(currency for currency in first_files if not currency.isalpha())
        codes = sorted(currency for currency in first_files if currency.isalpha())
        invalid_currencies = next((group for group in (symbols, codes) if len(group) > 1), [])
    if not invalid_currencies:
        return
    file_name = first_files[invalid_currencies[-1]]
    examples = [f"{currency} ({first_files[currency]})" for currency in invalid_currencies[:MAX_LISTED_CURRENCIES]]
    header = source.columns.currency
    if not header:
        raise UserError(
            f"{file_name}: amounts in several currencies cannot be added up. Export them in one currency.", examples
        )
    problem = "a currency that has no rate" if source.rates else "several currencies, which cannot be added up"
    raise UserError(
        f'{file_name}: column "{header}" holds {problem}. Under [transactions], say what each is worth, as in '
        f'rates = {{ EUR = 1, USD = 0.9 }}, or keep one, as in keep = {{ "{header}" = "EUR" }}.',
        examples,
    )


def _validate_issue_counts(statistics: Sequence[ParseStatistics], source: Transactions, kept_count: int) -> None:
    counts = _sum_issues(statistics)

    def name_files_with(issue: RowIssue) -> str:
        return _name_files([file for file in statistics if file.issue_counts[issue]])

    files_without_money = [
        file
        for file in statistics
        if file.kept_line_count >= MIN_PATTERN_LINES and not file.issue_counts[RowIssue.NONZERO_AMOUNT]
    ]
    if files_without_money and source.columns.has_money:
        raise UserError(
            f"{_name_files(files_without_money)}: the money of every line is 0. If it is a workbook of formulas that "
            "were never computed, open it in a spreadsheet and save it. Otherwise check the columns under "
            "[transactions]."
        )
    if counts[RowIssue.ROUNDED_ID] > MAX_DAMAGED_SHARE * kept_count:
        raise UserError(
            f"{name_files_with(RowIssue.ROUNDED_ID)}: {counts[RowIssue.ROUNDED_ID]:,} ids of receipts or products were "
            "rounded to the form 2.0002E+12, so they cannot be told apart any more. Export them again, as text."
        )
    is_frequent = counts[RowIssue.MISSING_CUSTOMER_ID] >= max(MIN_PATTERN_LINES, MAX_UNREADABLE_SHARE * kept_count)
    if source.continuation_lines is None and is_frequent:
        raise UserError(
            f"{name_files_with(RowIssue.MISSING_CUSTOMER_ID)}: in {counts[RowIssue.MISSING_CUSTOMER_ID]:,} "
            "baskets a line without a card follows "
            "one with a card. If the card stands only on an order's first line, set continuation_lines = true under "
            "[transactions]. If those lines are really anonymous, set it to false."
        )


def _check_orders_have_lines(
    statistics: Sequence[ParseStatistics], source: SalesSource, parse_format: ParseFormat, days: pd.Series
) -> Iterator[Note]:
    """If a joined table supplies the date, each of its rows is an order, whose lines the sales should have."""
    table_name = source.settings.date_table
    if not table_name:
        return
    order_dates = load_joined_table(source, table_name).columns["date"]
    order_days = read_days(order_dates, parse_format.date_format, source.settings.timezone)
    matched_count = _sum_issues(statistics)[RowIssue.MATCHED_ORDER]
    unmatched_count = len(order_days) - matched_count
    expected_count = np.count_nonzero((order_days >= days.min()) & (order_days <= days.max()))
    order_file = source.joined[table_name][0].name
    if expected_count - matched_count > MAX_DAMAGED_SHARE * expected_count:
        raise UserError(
            f"{order_file}: {unmatched_count:,} of its {len(order_days):,} rows have no line in "
            f"{_name_files(statistics)}, so their sales would be lost. Export both for the same orders."
        )
    if unmatched_count > 0:
        yield ledger_notes.OrdersWithoutLinesNote(
            first_file=statistics[0].file,
            file_count=len(statistics),
            order_file=order_file,
            unmatched_count=unmatched_count,
            order_count=len(order_days),
        )


def _build_notes(statistics: Sequence[ParseStatistics], parse_format: ParseFormat) -> Iterator[Note]:
    counts = _sum_issues(statistics)
    overlapping_files = [file for file in statistics if OVERLAP_REASON in file.set_aside]
    if overlapping_files:
        yield ledger_notes.OverlappingFilesNote(
            first_file=overlapping_files[0].file,
            file_count=len(overlapping_files),
            line_count=sum(file.set_aside[OVERLAP_REASON][0] for file in overlapping_files),
        )
    empty_files = [file for file in statistics if not file.read_line_count]
    if empty_files:
        yield ledger_notes.EmptyFilesNote(first_file=empty_files[0].file, file_count=len(empty_files))
    if parse_format.unsigned_returns:
        yield ledger_notes.UnsignedReturnsNote(line_count=counts[RowIssue.SIGNED_RETURN])
    elif counts[RowIssue.UNSIGNED_RETURN]:
        yield ledger_notes.PositiveReturnsNote(line_count=counts[RowIssue.UNSIGNED_RETURN])
    if parse_format.cancelling_lines:
        yield ledger_notes.NettedCancellationsNote(line_count=counts[RowIssue.CANCELLED_WITH_MINUS])
    if counts[RowIssue.ROUNDED_ID]:
        yield ledger_notes.RoundedIdsNote(id_count=counts[RowIssue.ROUNDED_ID])
    if counts[RowIssue.MISSING_CUSTOMER_ID]:
        yield ledger_notes.PartlyAnonymousBasketsNote(basket_count=counts[RowIssue.MISSING_CUSTOMER_ID])


def _sum_issues(statistics: Iterable[ParseStatistics]) -> Counter[RowIssue]:
    return sum((file.issue_counts for file in statistics), Counter())


def _name_files(statistics: Sequence[ParseStatistics]) -> str:
    return describe_files(statistics[0].file, len(statistics))
