"""Parses each sales file into the store independently, then reconciles the files with each other."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa

from tillwise.analysis.ledger.overlaps import find_shared_days
from tillwise.schemas.ingest import FileBatch, ParsedFile, ReconciledSales, SalesFile, SalesInputs
from tillwise.schemas.ledger_records import Day
from tillwise.schemas.parsing import DroppedRows, InputFile, ParseFormat, SalesSource
from tillwise.schemas.references import Ref
from tillwise.schemas.sales import PRESUMED, Reversal, Sale, SetAside, SetAsideRefusal
from tillwise.services.ingest.partition_sales import BlockSplitter, merge_size_counts
from tillwise.sources.cells.consent_answers import map_consent_fields
from tillwise.sources.cells.numbers import UndetectedFormatError
from tillwise.sources.consent_columns import drop_consent_columns
from tillwise.sources.formats.input_files import verify_unchanged
from tillwise.sources.sales import reconciliation
from tillwise.sources.sales.duplicate_rows import find_duplicate_rows
from tillwise.sources.sales.format_detection import detect_file_format
from tillwise.sources.sales.joins import read_sales_batches
from tillwise.sources.sales.parser import IMPLAUSIBLE_DATE_REASON, SalesParser
from tillwise.storage import store
from tillwise.storage.cache import memoize
from tillwise.storage.ledger.pieces import write_pieces
from tillwise.storage.spreadsheet import write_csv

SAMPLE_FILE_COUNTS = (1, 8)


def detect_parse_format(
    files: tuple[InputFile, ...], source: SalesSource, earlier_format: ParseFormat | None, *, read_all_cells: bool
) -> ParseFormat:
    """Determine the date format and the decimal mark of all files, from a sample unless `read_all_cells`.

    The first files usually decide. That result is cached apart, so a new file does not cause them to be read again.
    """
    for file_count in (*SAMPLE_FILE_COUNTS, len(files)):
        is_last = file_count >= len(files)
        parse_format = _detect_format(files[:file_count], source, earlier_format, read_all_cells, is_last)
        if parse_format is not None:
            break
    assert parse_format is not None, "all files together always decide"
    return parse_format


@memoize
def _detect_format(
    files: tuple[InputFile, ...],
    source: SalesSource,
    earlier_format: ParseFormat | None,
    read_all_cells: bool,
    is_last: bool,
) -> ParseFormat | None:
    """Return None if later files could change the result, unless `is_last` says that there are none."""
    consent_roles = map_consent_fields(source.settings.get_table_mapping(None))  # a file may lack these columns
    with verify_unchanged(*files):
        detection = detect_file_format(files, _drop_columns(source, consent_roles), read_all_cells)
        return detection.resolve_format(earlier_format) if detection.is_final or is_last else None


def parse_batch(batch: FileBatch) -> tuple[ParsedFile, ...]:
    """Parse those files of a batch whose result is not cached."""
    return _parse_files(batch.files, batch.source, batch.parse_format)


def reconcile_files(inputs: SalesInputs, parsed_batches: Sequence[Sequence[ParsedFile]]) -> ReconciledSales:
    """Validate the parsed files together, and parse again those that the comparison shows to be misread."""
    files = [file for batch in inputs.batches for file in batch.files]
    source = inputs.batches[0].source
    parse_format, results = _revise_parse_format(inputs, [result for batch in parsed_batches for result in batch])

    statistics = [result.statistics for result in results]
    reconciliation.validate_line_endings(
        [result.statistics for result, file in zip(results, files, strict=True) if file.file.kind == "text"]
    )
    reconciliation.validate_readability(
        statistics, source.settings, lambda index: _read_frames([results[index].set_aside])
    )

    for index, dropped in _find_dropped_lines(results, bool(source.settings.whole_orders)).items():
        results[index] = _parse_file(files[index], source, parse_format, dropped)
    statistics = [result.statistics for result in results]
    summary = reconciliation.summarize_sales(statistics, source, parse_format)

    pieces: dict[int, list[Ref[Sale]]] = defaultdict(list)
    for result in results:
        for block, piece in result.pieces.items():
            pieces[block].append(piece)
    set_aside = tuple(result.set_aside for result in results if result.set_aside)
    return ReconciledSales(
        pieces=dict(sorted(pieces.items())),
        size_counts=merge_size_counts(result.size_counts for result in results),
        days=store.write_table(reconciliation.build_day_table(statistics), Day),
        set_aside=_write_set_aside_csv(set_aside) if set_aside else None,
        refusals=[result.refusals for result in results if result.refusals],
        summary=summary.model_copy(update={"notes": (*summary.notes, *inputs.notes)}),
    )


def _revise_parse_format(inputs: SalesInputs, results: Sequence[ParsedFile]) -> tuple[ParseFormat, list[ParsedFile]]:
    """Return the final parse format, and every file's result under it."""
    files = [file for batch in inputs.batches for file in batch.files]
    source = inputs.batches[0].source
    parse_format = inputs.batches[0].parse_format
    if any(result.is_incomplete for result in results):  # a cell beyond the sample needs a setting that it left open
        input_files = tuple(file.file for file in files)
        parse_format = detect_parse_format(input_files, source, inputs.earlier_format, read_all_cells=True)
        results = _parse_files(files, source, parse_format)
    revised_format = reconciliation.revise_parse_format(parse_format, [result.statistics for result in results])
    if revised_format:
        parse_format = revised_format
        results = _parse_files(files, source, parse_format)
    assert not any(result.is_incomplete for result in results), "reading all cells determines the parse format"
    return parse_format, list(results)


def _find_dropped_lines(results: Sequence[ParsedFile], whole_orders: bool) -> dict[int, DroppedRows]:
    """Return the duplicates and the implausible days, by the index of each file that has any."""
    statistics = [result.statistics for result in results]
    dropped_by_file = {}
    if find_shared_days(file.days for file in statistics) or any(result.reversals for result in results):
        dropped_by_file = _find_duplicates(tuple(results), whole_orders)
    implausible_days = reconciliation.find_implausible_days(statistics)
    for index, file in enumerate(statistics):
        reasons = dict.fromkeys(sorted(implausible_days & file.days.keys()), IMPLAUSIBLE_DATE_REASON)
        if reasons:
            duplicates = dropped_by_file.get(index, DroppedRows())
            dropped_by_file[index] = duplicates.model_copy(update={"days": duplicates.days | reasons})
    return dropped_by_file


@memoize
def _find_duplicates(results: tuple[ParsedFile, ...], whole_orders: bool) -> dict[int, DroppedRows]:
    def read_piece(file_index: int, block: int) -> Iterator[pa.Table]:
        return _read_tables([results[file_index].pieces.get(block)])

    reversals = {index: store.read_frame(result.reversals) for index, result in enumerate(results) if result.reversals}
    return find_duplicate_rows([result.statistics.days for result in results], reversals, read_piece, whole_orders)


def _parse_files(files: Iterable[SalesFile], source: SalesSource, parse_format: ParseFormat) -> tuple[ParsedFile, ...]:
    return tuple(_parse_file(file, source, parse_format, DroppedRows()) for file in files)


@memoize
def _parse_file(
    sales_file: SalesFile, source: SalesSource, parse_format: ParseFormat, dropped: DroppedRows
) -> ParsedFile:
    file = sales_file.file
    fields = sorted(set(map_consent_fields(source.settings.columns.headers_by_role).values()))
    file_source = _drop_columns(source, sales_file.absent_columns)
    file_source = file_source.model_copy(update={"unused_columns": sales_file.unused_columns})
    parser = SalesParser(file.name, file_source.settings, parse_format, dropped)
    splitter = BlockSplitter()
    with verify_unchanged(file), store.open_table_writer(SetAside) as set_aside_writer:

        def parse_blocks() -> Iterator[tuple[int, pa.Table]]:
            for batch in read_sales_batches(file_source, file):
                sales, set_aside = parser.parse(batch)
                if set_aside is not None:
                    set_aside_writer.append(set_aside)
                if sales_file.absent_columns:
                    sales = _add_absent_answers(sales, fields)
                yield from splitter.split(sales)

        try:
            pieces = write_pieces(parse_blocks())
        except UndetectedFormatError:
            return ParsedFile(statistics=parser.statistics, is_incomplete=True)
        return ParsedFile(
            pieces=pieces,
            size_counts=splitter.size_counts,
            set_aside=set_aside_writer.finish() if parser.statistics.set_aside else None,
            reversals=store.write_table(pd.concat(parser.reversals), Reversal) if parser.reversals else None,
            refusals=store.write_table(pa.concat_tables(parser.refusals), SetAsideRefusal) if parser.refusals else None,
            statistics=parser.statistics,
        )


def _drop_columns(source: SalesSource, consent_roles: Collection[str]) -> SalesSource:
    return SalesSource(settings=drop_consent_columns(source.settings, consent_roles), joined=source.joined)


def _add_absent_answers(sales: pa.Table, fields: Sequence[str]) -> pa.Table:
    """Give a `Sale` table all consent `fields`. An absent one is filled like a blank opt-out column."""
    columns = {name: sales[name] for name in sales.column_names if name not in fields}
    blank = pa.DictionaryArray.from_arrays(np.zeros(len(sales), np.int32), [PRESUMED])
    answers = {field: sales[field] if field in sales.column_names else blank for field in fields}
    return pa.table(columns | answers)


@memoize
def _write_set_aside_csv(refs: tuple[Ref[SetAside], ...]) -> Ref[bytes]:
    return store.write_file(partial(write_csv, _read_frames(refs)))


def _read_tables(refs: Sequence[Ref | None]) -> Iterator[pa.Table]:
    return (batch for ref in refs if ref for batch in store.read_batches(ref))


def _read_frames(refs: Sequence[Ref | None]) -> Iterator[pd.DataFrame]:
    return (batch.to_pandas() for batch in _read_tables(refs))
