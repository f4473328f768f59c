"""Detects the date format and the decimal mark, once for all sales files.

Detection per file would not do: more than a third of daily files fit both day-first and month-first.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice, zip_longest

import pyarrow as pa
import pyarrow.compute as pc

from tillwise.analysis.ledger.text import factorize_column
from tillwise.config.sources import Transactions
from tillwise.runtime.errors import UserError
from tillwise.runtime.errors.parsing_errors import AmbiguousFormatError
from tillwise.schemas.parsing import DecimalMark, InputFile, ParseFormat, SalesSource
from tillwise.sources.cells.dates import DAY_FIRST, MONTH_FIRST, YEAR_FIRST, DateFormatDetector, is_temporal
from tillwise.sources.cells.numbers import NUMBER_COLUMNS, DecimalMarkDetector, infer_mark_from_columns, is_numeric
from tillwise.sources.formats.row_batch import RowBatch
from tillwise.sources.formats.table_readers import read_rows
from tillwise.sources.sales.joins import read_joined_batches

FORMAT_LABELS = {DAY_FIRST: "day/month", MONTH_FIRST: "month/day", YEAR_FIRST: "year/month/day"}
SAMPLE_LINE_COUNT = 5_000
SAMPLE_BATCH_COUNT = 5


@dataclass
class FormatDetection:
    """The detected format, and an error for each setting that the sales leave ambiguous."""

    parse_format: ParseFormat
    ambiguities: dict[str, AmbiguousFormatError] = field(default_factory=dict)
    is_final: bool = True  # False: the batches ran out, so further ones could change the result

    def resolve_format(self, fallback: ParseFormat | None = None) -> ParseFormat:
        """Return the format, with each ambiguous setting taken from `fallback`, an earlier run's format.

        Raises:
            UserError: A setting remains ambiguous.
        """
        values = fallback.model_dump(include=set(self.ambiguities), exclude_none=True) if fallback else {}
        errors = [error for setting, error in self.ambiguities.items() if setting not in values]
        if errors:
            raise UserError("\n".join(map(str, errors)), [example for error in errors for example in error.examples])
        return self.parse_format.model_copy(update=values)


def detect_file_format(files: Sequence[InputFile], source: SalesSource, thorough: bool = False) -> FormatDetection:
    """Detect the format of sales files, as `detect_batch_format` does."""
    batches = ((file.name, batch) for file in files for batch in read_joined_batches(source, file))
    other_columns = _sample_text_columns(files[0], source.settings.encoding)
    return detect_batch_format(batches, source.settings, other_columns, thorough)


def detect_batch_format(
    batches: Iterable[tuple[str, RowBatch]], source: Transactions, other_columns: Iterable[pa.Array], thorough: bool
) -> FormatDetection:
    """Read batches until the date format and the decimal mark are certain.

    Args:
        batches: Each batch, with its file's name.
        source: The settings, whose `date_format` and `decimal` take precedence.
        other_columns: Text columns that may show the decimal mark, if the configured ones do not.
        thorough: Whether to read on after a sample in which no cell depends on either setting.
    """
    scanner = _FormatScanner(source)
    is_final = True
    if not scanner.is_complete:
        line_count = 0
        for batch_count, (file_name, batch) in enumerate(batches, start=1):
            scanner.scan_batch(file_name, batch)
            line_count += len(batch)
            has_sample = line_count >= SAMPLE_LINE_COUNT or batch_count >= SAMPLE_BATCH_COUNT
            if scanner.is_complete or (has_sample and not thorough and not scanner.needs_more_evidence):
                break
        else:
            is_final = False
    date_format, date_error = scanner.decide_date_format()
    mark, mark_error = scanner.decide_mark(other_columns)
    errors = {"date_format": date_error, "decimal": mark_error}
    ambiguities = {setting: error for setting, error in errors.items() if error is not None}
    return FormatDetection(ParseFormat(date_format=date_format, decimal=mark), ambiguities, is_final)


@dataclass(frozen=True)
class _ExampleCell:
    location: str
    text: str


class _FormatScanner:
    """Feeds the columns of each undecided setting to its detector."""

    def __init__(self, source: Transactions) -> None:
        self._source = source
        self._headers = source.columns.headers_by_role
        self._date_roles = ["date"] if "date" in self._headers and not source.date_format else []
        self._number_roles = [] if source.decimal else [role for role in NUMBER_COLUMNS if role in self._headers]
        self._date_detector = DateFormatDetector()
        self._mark_detector = DecimalMarkDetector()
        self._example_cells: dict[str, _ExampleCell] = {}  # the first ambiguous cell, by setting
        self._file_name = ""

    @property
    def is_complete(self) -> bool:
        return not self._date_roles and not self._number_roles

    @property
    def needs_more_evidence(self) -> bool:
        """Whether a scanned cell depends on a setting that is not yet certain."""
        if self._date_roles and self._date_detector.example:
            return True
        return bool(self._number_roles and (self._mark_detector.example or self._mark_detector.infer_mark()))

    def scan_batch(self, file_name: str, batch: RowBatch) -> None:
        self._file_name = file_name
        for role in self._date_roles:
            self._scan_column(batch, role, self._date_detector, "date_format")
        for role in self._number_roles:
            self._scan_column(batch, role, self._mark_detector, "decimal")
        if self._date_detector.is_certain:
            self._date_roles = []
        if self._mark_detector.is_certain:
            self._number_roles = []

    def decide_date_format(self) -> tuple[str | None, AmbiguousFormatError | None]:
        if self._source.date_format:
            return self._source.date_format, None
        candidates = self._date_detector.get_best_formats()
        if not candidates:  # under any format, the dates that need one are set aside as unreadable
            return (DAY_FIRST if self._date_detector.example else None), None
        if len(candidates) == 1:
            return candidates[0], None
        labels = " and ".join(FORMAT_LABELS[date_format] for date_format in candidates)
        if len(candidates) == 2:
            labels = f"both {labels}"
        return candidates[0], self._build_error("date_format", f"the dates fit {labels}.", candidates)

    def decide_mark(self, other_columns: Iterable[pa.Array]) -> tuple[DecimalMark | None, AmbiguousFormatError | None]:
        detector = self._mark_detector
        mark = self._source.decimal or detector.infer_mark()
        if mark is None and detector.example:
            mark = infer_mark_from_columns(other_columns)
        if mark is None and (detector.example or detector.votes.total()):
            cause = "the numbers do not show whether a point or a comma is the decimal mark."
            return None, self._build_error("decimal", cause, (".", ","))
        return mark, None

    def _scan_column(
        self, batch: RowBatch, role: str, detector: DateFormatDetector | DecimalMarkDetector, setting: str
    ) -> None:
        column = batch.columns[role]
        if is_temporal(column) or is_numeric(column):
            return
        values, inverse = factorize_column(column)
        detector.observe(values)
        if detector.example and setting not in self._example_cells:
            row = pc.starts_with(values, detector.example).to_numpy(zero_copy_only=False)[inverse].argmax()
            location = f'{self._file_name}, line {batch.line_numbers[row]}, column "{self._headers[role]}"'
            self._example_cells[setting] = _ExampleCell(location, values[inverse[row]].as_py().strip())

    def _build_error(self, setting: str, cause: str, choices: Iterable[str]) -> AmbiguousFormatError:
        cell = self._example_cells.get(setting)
        if cell is None:
            return AmbiguousFormatError(f"{self._file_name}: {cause}", setting, choices)
        return AmbiguousFormatError(f"{cell.location}: {cause}", setting, choices, [f"Such as {cell.text}"])


def _sample_text_columns(file: InputFile, encoding: str | None) -> Iterator[pa.Array]:
    """Yield a sample of every column of a text file. The numbers of other formats have no decimal mark."""
    if not file.is_text:
        return
    rows = islice(read_rows(file, encoding)[None], 1, SAMPLE_LINE_COUNT)
    for column in zip_longest(*rows, fillvalue=""):
        yield pa.array(column, pa.string())
