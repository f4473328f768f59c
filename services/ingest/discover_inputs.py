"""Finds and hashes the input files, completes their settings from their headers, and stores the lookup tables."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path

from tillwise.config.settings import Settings
from tillwise.config.sources import Customers, Products, Transactions
from tillwise.schemas.ingest import FileBatch, LedgerInputs, LookupTables, SalesFile, SalesInputs, SalesLayout
from tillwise.schemas.ledger_notes import AbsentConsentColumnNote
from tillwise.schemas.parsing import InputFile, ParseFormat, SalesSource
from tillwise.schemas.references import Ref
from tillwise.schemas.sales import ListedCustomer, ListedProduct, OptOut
from tillwise.services.erasure.pending import apply_pending_erasures
from tillwise.services.ingest.ledger_customers import build_exclusion_rules
from tillwise.services.ingest.parse_sales import detect_parse_format
from tillwise.sources.consent_columns import FileHeader, add_consent_columns, find_absent_consent_columns
from tillwise.sources.formats.database import QUERY_RESULT_NAME, write_query_result
from tillwise.sources.formats.input_files import digest_cache, find_inputs, verify_unchanged
from tillwise.sources.lookup_tables import read_lookup_table
from tillwise.sources.opt_outs import find_opt_out_files, read_opt_outs
from tillwise.sources.sales.exports import add_implied_settings
from tillwise.sources.sales.joins import find_sales_source
from tillwise.sources.sales.layout_checks import build_layout_notes, validate_unit_price
from tillwise.sources.sales.previews import read_first_line, read_header, read_preview
from tillwise.sources.unused_columns import list_unused_names, select_scanned_columns, validate_customer_file
from tillwise.storage import store
from tillwise.storage.cache import memoize
from tillwise.storage.erasure.table_filters import redact_query_result
from tillwise.storage.ledger.input_digests import read_input_digests, write_input_digests

# Small files share a task, up to either limit.
MAX_BATCH_FILES = 64
MAX_BATCH_BYTES = 32 << 20

LOCATION_SETTINGS = ("database", "query", "query_timeout", "sheet")


def discover_inputs(
    settings: Settings, earlier_format: ParseFormat | None = None, *, ignore_refusals: bool = False
) -> LedgerInputs:
    """Describe the inputs as they are now. Pending erasures are applied to the open store first.

    Args:
        settings: The project's settings. If they name a database, it is queried.
        earlier_format: How an earlier run parsed the same source. A short export then need not determine the date
            format or the decimal mark, nor contain a sale of every excluded category.
        ignore_refusals: If true, opt-outs and missing consent exclude no customer.
    """
    apply_pending_erasures(settings)
    stored_digests = read_input_digests()
    digest_cache.update(stored_digests | digest_cache)

    sales_files = _find_sales_files(settings.transactions)
    opt_out_files = find_opt_out_files(settings.exclude.do_not_contact)
    product_files = _find_table_files(settings.products)
    customer_files = _find_table_files(settings.customers)

    source, sales = _describe_sales(settings.transactions, sales_files, earlier_format, bool(settings.customers))
    if settings.transactions.path and (source.settings.whole_orders or source.settings.reads_orders):
        # A Delta table may split an order across its data files.
        whole_tables = find_inputs(settings.transactions.path, settings.transactions.sheet, whole_delta_tables=True)
        if whole_tables != sales_files:
            sales_files = whole_tables
            source, sales = _describe_sales(
                settings.transactions, sales_files, earlier_format, bool(settings.customers)
            )
    roles = list(source.settings.columns.headers_by_role)
    products = None
    if settings.products:
        products = _store_products(product_files, _normalize_table(settings.products, source.settings))
    customers = None
    if settings.customers:
        table = _normalize_table(settings.customers, source.settings)
        headers = _read_headers(customer_files, table.columns.headers_by_role, table.encoding)
        table = add_consent_columns(table, headers)
        if not ignore_refusals:
            _validate_unused_customer_columns(customer_files, headers, table)
        roles += table.columns.headers_by_role
        customers = _store_customers(customer_files, table)
    opt_outs = None
    if opt_out_files and not ignore_refusals:
        opt_outs = _store_opt_outs(opt_out_files, settings.exclude.encoding)
    rules = build_exclusion_rules(
        settings.exclude.inline_exclusions,
        settings.health.real_customers,
        roles=() if ignore_refusals else roles,
        prefers_customer_table=bool(source.settings.consent_at_purchase and not source.settings.columns.opt_out),
        validate_categories=earlier_format is None,
    )

    files = chain(sales_files, *source.joined.values(), product_files, customer_files, opt_out_files)
    digests = {QUERY_RESULT_NAME if file.name == QUERY_RESULT_NAME else str(file.path): file.digest for file in files}
    current_digests = {path: digest_cache[path] for path in digests if path in digest_cache}
    if any(stored_digests.get(path) != entry for path, entry in current_digests.items()):
        write_input_digests(stored_digests | current_digests)
    lookups = LookupTables(products=products, customers=customers, opt_outs=opt_outs)
    return LedgerInputs(sales=sales, lookups=lookups, rules=rules, digests=digests)


def _find_sales_files(settings: Transactions) -> tuple[InputFile, ...]:
    """Find the sales files, or save the result of the database query as one."""
    if settings.path is not None:
        return find_inputs(settings.path, settings.sheet)

    def save_query_result(path: Path) -> None:
        write_query_result(settings, path)
        redact_query_result(path, settings, store.read_store_register())

    ref = store.write_file(save_query_result)
    path = store.get_path(ref)
    return (InputFile(name=QUERY_RESULT_NAME, path=path, size=path.stat().st_size, digest=ref.sha256, kind="parquet"),)


def _find_table_files(table: Products | Customers | None) -> tuple[InputFile, ...]:
    return find_inputs(table.path, table.sheet) if table else ()


def _describe_sales(
    settings: Transactions, files: tuple[InputFile, ...], earlier_format: ParseFormat | None, has_customer_table: bool
) -> tuple[SalesSource, SalesInputs]:
    """Complete the settings from the files' headers, detect the parse format, and group the files into batches."""
    # A file's parse does not depend on the glob or the query that selected it, so they stay out of its cache key.
    defaults = {name: Transactions.model_fields[name].default for name in LOCATION_SETTINGS}
    settings = settings.model_copy(update={"path": Path(), **defaults})
    layout = _inspect_layout(settings, files[-1], has_customer_table)
    settings = layout.settings
    joined_files = find_sales_source(settings).joined

    sales_headers = _read_headers(files, settings.get_table_mapping(None), settings.encoding)
    joined_headers = {
        name: _read_headers(joined_files[name], settings.get_join_mapping(name), settings.get_encoding(name), name)
        for name in settings.join
    }
    settings = add_consent_columns(settings, [*sales_headers, *chain(*joined_headers.values())])
    absent_columns = find_absent_consent_columns(settings, sales_headers)
    unused_columns = _select_unused_columns(
        files, sales_headers, settings.get_table_mapping(None), settings.ignore_columns, settings.encoding
    )
    unused_joined_columns = _select_unused_joined_columns(settings, joined_files, joined_headers)
    sales_files = [
        SalesFile(file=file, absent_columns=roles, unused_columns=(*headers, *unused_joined_columns))
        for file, roles, headers in zip(files, absent_columns, unused_columns, strict=True)
    ]

    source = SalesSource(settings=settings, joined=joined_files)
    parse_format = detect_parse_format(files, source, earlier_format, read_all_cells=False)
    batches = [FileBatch(files=batch, source=source, parse_format=parse_format) for batch in _batch_files(sales_files)]
    notes = [*_build_absent_column_notes(sales_files, settings), *layout.notes]
    return source, SalesInputs(batches=batches, earlier_format=earlier_format, notes=notes)


def _normalize_table[T: (Products, Customers)](table: T, sales: Transactions) -> T:
    """Remove the path from a table's cache key, and default its encoding to that of the sales."""
    return table.model_copy(update={"path": Path(), "encoding": table.encoding or sales.encoding})


def _batch_files(files: Iterable[SalesFile]) -> Iterator[list[SalesFile]]:
    batch: list[SalesFile] = []
    byte_count = 0
    for sales_file in files:
        batch.append(sales_file)
        byte_count += sales_file.file.size
        if len(batch) >= MAX_BATCH_FILES or byte_count >= MAX_BATCH_BYTES:
            yield batch
            batch = []
            byte_count = 0
    if batch:
        yield batch


def _build_absent_column_notes(files: Sequence[SalesFile], settings: Transactions) -> list[AbsentConsentColumnNote]:
    notes = []
    for role, header in settings.columns.headers_by_role.items():
        names = [sales_file.file.name for sales_file in files if role in sales_file.absent_columns]
        if names:
            notes.append(AbsentConsentColumnNote(header=header, first_file=names[0], file_count=len(names)))
    return notes


def _read_headers(
    files: Sequence[InputFile], columns: dict[str, str | int], encoding: str | None, joined_table: str | None = None
) -> list[FileHeader]:
    """Files that start with the same header line share one parse, which is far slower than reading that line."""
    names_by_line: dict[bytes | None, tuple[str, ...]] = {}
    headers = []
    for file in files:
        first_line = read_first_line(file) if isinstance(file.path, Path) else None  # avoids a download
        names = names_by_line.get(first_line) or _read_header(file, columns, encoding)
        if first_line and all(name.encode() in first_line for name in names):  # the line is the header, not a title
            names_by_line[first_line] = names
        headers.append(FileHeader(file.name, names, joined_table))
    return headers


@memoize
def _read_header(file: InputFile, columns: dict[str, str | int], encoding: str | None) -> tuple[str, ...]:
    with verify_unchanged(file):
        return read_header(file, columns, encoding)


@memoize
def _inspect_layout(settings: Transactions, newest_file: InputFile, has_customer_table: bool) -> SalesLayout:
    with verify_unchanged(newest_file):
        preview = read_preview(newest_file, settings.columns.headers_by_role, settings.encoding)
    settings = add_implied_settings(settings, preview)
    validate_unit_price(settings, preview, newest_file.name)
    return SalesLayout(settings=settings, notes=build_layout_notes(settings, preview, has_customer_table))


def _select_unused_columns(
    files: Sequence[InputFile],
    headers: Sequence[FileHeader],
    columns: dict[str, str | int],
    ignored_names: Sequence[str],
    encoding: str | None,
) -> list[tuple[str, ...]]:
    """Return each file's unused columns to scan. The first file with a header decides for all files that share it."""
    selections: dict[tuple[str, ...], tuple[str, ...]] = {}
    for file, header in zip(files, headers, strict=True):
        if header.names in selections:
            continue
        allowed_names = header.drop_columns(ignored_names).names
        names = tuple(name for name in list_unused_names(header.names, columns.values()) if name in allowed_names)
        present_columns = {role: name for role, name in columns.items() if header.has_column(name)}
        scanned_names = _select_scanned_columns(file, present_columns, names, encoding) if names else ()
        selections[header.names] = tuple(map(header.qualify_name, scanned_names))
    return [selections[header.names] for header in headers]


def _select_unused_joined_columns(
    settings: Transactions, files: Mapping[str, Sequence[InputFile]], headers: Mapping[str, Sequence[FileHeader]]
) -> list[str]:
    """A joined table is read as a whole, so only the columns that all its files have can be scanned."""
    names = []
    for table in settings.join:
        mapping = settings.get_join_mapping(table)
        selections = _select_unused_columns(
            files[table], headers[table], mapping, settings.ignore_columns, settings.get_encoding(table)
        )
        names += [name for name in selections[0] if all(name in selection for selection in selections)]
    return names


def _validate_unused_customer_columns(
    files: Sequence[InputFile], headers: Sequence[FileHeader], table: Customers
) -> None:
    mapping = table.columns.headers_by_role
    selections = _select_unused_columns(files, headers, mapping, table.ignore_columns, table.encoding)
    for file, names in zip(files, selections, strict=True):
        if names:
            _validate_customer_file(file, table, names)


@memoize
def _select_scanned_columns(
    file: InputFile, columns: dict[str, str | int], unused_names: tuple[str, ...], encoding: str | None
) -> tuple[str, ...]:
    with verify_unchanged(file):
        cells = read_preview(file, columns, encoding).cells
    return select_scanned_columns({name: cells[name] for name in unused_names if name in cells})


@memoize
def _validate_customer_file(file: InputFile, table: Customers, unused_names: tuple[str, ...]) -> None:
    validate_customer_file(file, table, unused_names)


@memoize
def _store_products(files: tuple[InputFile, ...], table: Products) -> Ref[ListedProduct]:
    return store.write_table(read_lookup_table(files, table), ListedProduct)


@memoize
def _store_customers(files: tuple[InputFile, ...], table: Customers) -> Ref[ListedCustomer]:
    return store.write_table(read_lookup_table(files, table), ListedCustomer)


@memoize
def _store_opt_outs(files: tuple[InputFile, ...], encoding: str | None) -> Ref[OptOut]:
    return store.write_table(read_opt_outs(files, encoding), OptOut)
