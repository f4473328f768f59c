"""Parses in-memory data frames with the same rules as files."""

from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd
import pyarrow as pa

from tillwise.analysis.ledger.overlaps import find_refunds_of_cancelled_sales
from tillwise.config.sources import Columns, Transactions, Words
from tillwise.schemas.ledger_records import LedgerSummary
from tillwise.schemas.parsing import DroppedRows, ParseFormat, SalesSource
from tillwise.sources.formats.row_batch import RowBatch
from tillwise.sources.formats.table_readers import mark_last_batch
from tillwise.sources.lookup_tables import parse_lookup_rows
from tillwise.sources.sales.format_detection import detect_batch_format
from tillwise.sources.sales.parser import IMPLAUSIBLE_DATE_REASON, SalesParser
from tillwise.sources.sales.reconciliation import (
    build_day_table,
    find_implausible_days,
    revise_parse_format,
    summarize_sales,
    validate_readability,
)

BATCH_ROWS = 1_000_000
FRAME_NAME = "sales"  # stands for a file name in messages


@dataclass(frozen=True)
class ParsedFrame:
    """The result of parsing a frame of sales."""

    sales: pa.Table  # Sale
    set_aside: pd.DataFrame | None  # SetAside
    refusals: pd.DataFrame | None  # SetAsideRefusal
    days: pd.DataFrame  # Day
    ledger_summary: LedgerSummary


def parse_frame(sales: pd.DataFrame, source: Transactions) -> ParsedFrame:
    """Parse and reconcile sales lines whose columns are named by role."""
    named_batches = ((FRAME_NAME, batch) for batch in _split_frame(sales, source))
    parse_format = detect_batch_format(named_batches, source, (), thorough=True).resolve_format()
    table, set_aside, parser = _run_parser(sales, source, parse_format, DroppedRows())
    revised_format = revise_parse_format(parse_format, [parser.statistics])
    if revised_format is not None:
        parse_format = revised_format
        table, set_aside, parser = _run_parser(sales, source, parse_format, DroppedRows())
    validate_readability([parser.statistics], source, lambda _: [set_aside])
    dropped = _find_dropped_rows(parser)
    if dropped.days or dropped.refunds:
        table, set_aside, parser = _run_parser(sales, source, parse_format, dropped)
    summary = summarize_sales([parser.statistics], SalesSource(settings=source), parse_format)
    refusals = pa.concat_tables(parser.refusals).to_pandas() if parser.refusals else None
    return ParsedFrame(table, set_aside, refusals, build_day_table([parser.statistics]), summary)


def get_role_columns(frame: pd.DataFrame, model: type[Columns]) -> dict[str, str]:
    """Return the column settings that map each role of `model` to the frame's column of the same name."""
    return {role: role for role in model.model_fields if role in frame.columns}


def read_lookup_frame(frame: pd.DataFrame | None, model: type[Columns], name: str) -> pd.DataFrame | None:
    """Parse a frame of products or customers. `name` stands for a file name in messages."""
    if frame is None:
        return None
    columns = model.model_validate(get_role_columns(frame, model))
    return parse_lookup_rows([_build_batch(frame, columns)], columns, name, Words())


def _run_parser(
    sales: pd.DataFrame, source: Transactions, parse_format: ParseFormat, dropped: DroppedRows
) -> tuple[pa.Table, pd.DataFrame | None, SalesParser]:
    """Return the kept rows, the set-aside rows, and the parser with its statistics."""
    parser = SalesParser(FRAME_NAME, source, parse_format, dropped)
    kept_parts = []
    set_aside_parts = []
    for batch in mark_last_batch(_split_frame(sales, source)):
        kept_rows, set_aside_rows = parser.parse(batch)
        kept_parts.append(kept_rows)
        if set_aside_rows is not None:
            set_aside_parts.append(set_aside_rows)
    set_aside = pd.concat(set_aside_parts, ignore_index=True) if set_aside_parts else None
    return pa.concat_tables(kept_parts), set_aside, parser


def _find_dropped_rows(parser: SalesParser) -> DroppedRows:
    days = dict.fromkeys(find_implausible_days([parser.statistics]), IMPLAUSIBLE_DATE_REASON)
    if not parser.reversals:
        return DroppedRows(days=days)
    refunds = find_refunds_of_cancelled_sales(pd.concat(parser.reversals, ignore_index=True))
    return DroppedRows(days=days, refunds=tuple(refunds.line.tolist()))


def _split_frame(sales: pd.DataFrame, source: Transactions) -> Iterator[RowBatch]:
    """Yield at least one batch, and only one if lines depend on the other lines of their order."""
    row_count = max(len(sales), 1)
    batch_size = row_count if source.reads_orders else BATCH_ROWS
    for start in range(0, row_count, batch_size):
        yield _build_batch(sales.iloc[start : start + batch_size], source.columns, start + 1)


def _build_batch(frame: pd.DataFrame, columns: Columns, first_line: int = 1) -> RowBatch:
    return RowBatch.from_columns({role: _convert_to_arrow(frame[role]) for role in columns.headers_by_role}, first_line)


def _convert_to_arrow(column: pd.Series) -> pa.Array:
    try:
        array = pa.array(column)
    except pa.ArrowException, OverflowError:  # mixed numbers and text
        array = pa.array(column.astype("str"))
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
