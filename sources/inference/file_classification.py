"""Decides which of the user's files hold the sales, the products, the customers and the opt-outs."""

from collections.abc import Sequence

from tillwise.config.locations import Location
from tillwise.config.sources import Columns, CustomerColumns, ProductColumns
from tillwise.runtime.errors import UserError
from tillwise.sources.consent_columns import CONSENT_ROLES
from tillwise.sources.formats.chunks import detect_encoding
from tillwise.sources.formats.input_files import find_inputs, get_partition_columns
from tillwise.sources.inference.customer_column import assess_ids
from tillwise.sources.inference.draft_settings import DraftTable
from tillwise.sources.inference.join_inference import MIN_MATCHED_SHARE, find_key_column, infer_joined_sales
from tillwise.sources.inference.proposal import (
    Guess,
    HeaderMatch,
    Proposal,
    find_columns,
    propose_from_headers,
    strip_role_suffix,
    validate_parent_product,
)
from tillwise.sources.inference.table_samples import Column, TableSample, sample_file
from tillwise.sources.vocabulary import contains_role_keyword, load_vocabulary

# Each lookup table's name in the settings, the role of its key, and its column settings.
LOOKUP_TABLES: dict[str, tuple[str, type[Columns]]] = {
    "products": ("product", ProductColumns),
    "customers": ("customer", CustomerColumns),
}
MAX_MIXED_FILES = 12  # a directory with more files is assumed to hold one table
MIN_UNIQUE_KEY_SHARE = 0.7
SEVERAL_OPT_OUT_SOURCES = "Put the opt-outs in a file of their own, or several in a folder, and give that."


def draft_tables(paths: Sequence[Location], encoding: str | None, sheet: str | None) -> dict[str, DraftTable]:
    """Return drafts of "transactions" and, if the files hold them, "products", "customers" and "do_not_contact"."""
    samples = _merge_samples([sample for path in paths for sample in _sample_path(path, encoding, sheet)])
    has_several_tables = len(samples) > 1
    opt_out_samples = [sample for sample in samples if has_several_tables and _is_opt_out_list(sample)]
    other_samples = [sample for sample in samples if sample not in opt_out_samples]
    other_samples.sort(key=_rank_as_sales, reverse=True)
    if not other_samples or (has_several_tables and _is_lookup_table(other_samples[0])):
        raise UserError("None of these files looks like sales. Give the file that has a line for each item sold.")
    sales_sample = other_samples.pop(0)
    if not any(column.values for column in sales_sample.columns):
        raise UserError(f"{sales_sample.file.name}: there is a header and no sales under it. Export the sales again.")

    sales = DraftTable(sales_sample, infer_joined_sales(sales_sample, other_samples))
    _validate_repeat_purchases(sales)
    tables = {"transactions": sales}
    for sample in other_samples:
        _add_lookup_table(tables, sample, sales)
    if len(opt_out_samples) > 1 or any(sample.sheets for sample in opt_out_samples):
        raise UserError(SEVERAL_OPT_OUT_SOURCES)
    for sample in opt_out_samples:
        id_columns = find_columns("customer", sample.columns, HeaderMatch.CERTAIN) or sample.columns
        tables["do_not_contact"] = DraftTable(sample, Proposal({"customer": Guess(id_columns[0])}))
    return tables


def _add_lookup_table(tables: dict[str, DraftTable], sample: TableSample, sales: DraftTable) -> None:
    """Add the sample to `tables` as the product or customer table, or else remark that it is not used."""
    for table_name in LOOKUP_TABLES:
        proposal = None if table_name in tables else _propose_lookup(sample, table_name, sales.proposal)
        if proposal is not None:
            if sample.encoding is None and sales.sample.encoding:
                sample.encoding = "utf-8"  # or the table would inherit the sales' encoding
            tables[table_name] = DraftTable(sample, proposal)
            return
    has_customer_header = bool(find_columns("customer", sample.columns, HeaderMatch.CERTAIN))
    if has_customer_header and not sample.row_count and not sample.sheets:  # its refusals would be missed
        raise UserError(f"{sample.file.name}: there is a header and nothing under it. Export it again.")
    if not sample.sheets and _may_hold_other_sales(sample, sales.proposal):
        raise UserError(
            f"{sample.paths[0]} and {sales.sample.paths[0]} both look like transactions, yet their columns differ. "
            "Give one of them, or export both alike."
        )
    if has_customer_header and not sample.sheets and _is_consent_table(sample):
        raise UserError(
            f"{sample.file.name} holds consent, and its refusals would be missed: only one customer table, with one "
            "row for each customer, is read. Merge it into that table, or give its refusals as a list of opt-outs."
        )
    sales.proposal.remarks.append(f"{' '.join([str(sample.paths[0]), *sample.sheets])} is not used.")


def _may_hold_other_sales(sample: TableSample, sales: Proposal) -> bool:
    """Return whether a table has dated amounts that are not those of the sales' own orders, as payments would be."""
    proposal = propose_from_headers(sample.columns)
    if not {"date", "amount"} <= proposal.guesses.keys() or _has_auxiliary_name(sample):
        return False
    orders = proposal.get_column("basket")
    sales_orders = sales.get_column("basket")
    if orders and sales_orders and "product" not in proposal.guesses:
        shared_count = len(set(orders.values).intersection(sales_orders.values))
        if shared_count >= MIN_MATCHED_SHARE * len(orders.values):
            return False
    return proposal.has_any_role("customer", "product")


def _is_consent_table(sample: TableSample) -> bool:
    proposal = propose_from_headers(sample.columns)
    roles = set(map(strip_role_suffix, proposal.guesses))
    return not roles.isdisjoint(CONSENT_ROLES) and not proposal.has_any_role("basket", "product", "amount")


def _has_auxiliary_name(sample: TableSample) -> bool:
    name = " ".join(sample.sheets) or sample.paths[0].name
    return any(word in name.casefold() for word in load_vocabulary("headers")["auxiliary_files"])


def _validate_repeat_purchases(sales: DraftTable) -> None:
    """Refuse a table with one row per customer, which supports neither a list nor a choice space."""
    proposal = sales.proposal
    sample = sales.sample
    customer = proposal.get_column("customer")
    missing_roles = "".join(f", and its {role}" for role, guess in proposal.guesses.items() if not guess.column)
    advice = f"Give one row for each sale, with an id that stays the same for a person{missing_roles}."
    if customer is not None and not proposal.guesses["customer"].needs_answer:
        if not _is_unique(customer):
            return
        rejection = assess_ids(customer, None, sample).rejection
        if rejection is not None:
            raise UserError(f'{sample.file.name}: the customer column "{customer.header}" {rejection}. {advice}')
    has_order_lines = proposal.has_any_role("basket", "product")
    has_dated_rows = proposal.get_column("date") is not None and not _is_unique(sample.columns[0])
    if has_order_lines or has_dated_rows:
        return
    for column in sample.columns:
        if contains_role_keyword(column.name, "customer", "summary_parts"):
            raise UserError(
                f'{sample.file.name}: with its column "{column.header}", this looks like a table of one row for each '
                f"customer, which shows everybody only once. {advice}"
            )


def _is_unique(column: Column) -> bool:
    return len(column.values) == len(column.cells)


def _sample_path(path: Location, encoding: str | None, sheet: str | None) -> list[TableSample]:
    """Sample a directory or glob as one table, by its largest file, unless it holds a few different tables."""
    files = find_inputs(path, (sheet,) if sheet else None)
    are_separate_files = len({file.path for file in files}) == len(files)
    if are_separate_files and 1 < len(files) <= MAX_MIXED_FILES and not get_partition_columns(files[0]):
        samples = [sample for file in files for sample in _sample_path(file.path, encoding, sheet)]
        tables = _merge_samples(samples)
        sheets_per_file = len(samples) / len(files)
        if len(tables) > sheets_per_file and not all(map(_is_opt_out_list, tables)):
            return tables
    if not encoding:
        encoding = next(filter(None, map(detect_encoding, files)), None)
    largest_file = max(files, key=lambda file: file.size)
    return sample_file(largest_file, path, encoding)


def _merge_samples(samples: Sequence[TableSample]) -> list[TableSample]:
    """Merge files and sheets with the same headers, and sales that differ only in unrecognised headers."""
    tables: dict[object, TableSample] = {}
    for sample in sorted(samples, key=lambda sample: -sample.row_count):
        proposal = propose_from_headers(sample.columns)
        is_sales = "date" in proposal.guesses and proposal.has_any_role("amount", "unit_price")
        columns = [guess.column for guess in proposal.guesses.values() if guess.column] if is_sales else sample.columns
        header_keys = frozenset(column.key or column.header for column in columns)
        table = tables.setdefault((header_keys, _is_opt_out_list(sample)), sample)
        table.paths = sorted({*table.paths, *sample.paths}, key=str)
        table.sheets = list(dict.fromkeys([*table.sheets, *sample.sheets]))
        table.encoding = table.encoding or sample.encoding
    return list(tables.values())


def _is_opt_out_list(sample: TableSample) -> bool:
    if len(sample.columns) == 1 and not sample.sheets:
        return True
    name = " ".join(sample.sheets) or f"{sample.paths[0].name} {sample.file.path.name}"
    if not any(word in name.casefold() for word in load_vocabulary("headers")["opt_out_files"]):
        return False
    return not propose_from_headers(sample.columns).has_any_role("amount", "unit_price", "product", "basket")


def _is_lookup_table(sample: TableSample) -> bool:
    return any(_propose_lookup(sample, table_name, None) for table_name in LOOKUP_TABLES)


def _rank_as_sales(sample: TableSample) -> tuple[int, ...]:
    """Return a sort key that is greatest for the most granular table, so that order lines outrank orders."""
    proposal = propose_from_headers(sample.columns)
    roles = proposal.guesses.keys()
    possible_amounts = find_columns("amount", sample.columns, HeaderMatch.POSSIBLE)
    has_money = proposal.has_any_role("amount", "unit_price") or bool(possible_amounts)
    has_order_lines = {"basket", "product"} <= roles
    is_primary = not _has_auxiliary_name(sample)
    return not _is_lookup_table(sample), has_order_lines, has_money, is_primary, len(roles), sample.row_count


def _propose_lookup(sample: TableSample, table_name: str, sales: Proposal | None) -> Proposal | None:
    """Propose the sample as a product or customer table, if it has one row per id and at least one attribute."""
    key_role, column_settings = LOOKUP_TABLES[table_name]
    proposal = propose_from_headers(sample.columns)
    roles = set(map(strip_role_suffix, proposal.guesses))
    foreign_key = sales.get_column(key_role) if sales else None
    key = find_key_column(sample, foreign_key, key_role) or proposal.get_column(key_role)
    if key is None or len(key.values) < MIN_UNIQUE_KEY_SHARE * max(key.filled_count, 1):
        return None
    other_key_roles = {"customer", "product", "basket"} - {key_role}
    if {"date", "amount"} <= roles or roles & other_key_roles:
        return None

    guesses = {key_role: Guess(key)}
    name_columns = [column for column in sample.columns if column.key in ("name", "title")]
    if key_role == "product" and name_columns:
        guesses["product_name"] = Guess(name_columns[0])
    for name, guess in proposal.guesses.items():
        if name != key_role and strip_role_suffix(name) in column_settings.model_fields:
            guesses[name] = guess
    lookup = Proposal(guesses)
    if key_role == "product":
        unit_costs = find_columns("unit_cost", sample.columns, HeaderMatch.CERTAIN)
        guesses.pop("cost", None)
        if unit_costs:
            guesses["cost"] = Guess(unit_costs[0])
        validate_parent_product(lookup)
    is_expected = key_role == "customer" and sales is not None and bool(sales.export and sales.export.customer_table)
    return lookup if len(guesses) > 1 or is_expected else None
