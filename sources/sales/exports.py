"""Detects the shop systems' exports of exports.toml, and adds the settings that their layouts imply."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tillwise.config.sources import Transactions, Words
from tillwise.sources.cells.numbers import ORDER_SUMS
from tillwise.sources.sales.previews import TablePreview
from tillwise.sources.vocabulary import get_header_keys, load_vocabulary, normalize_header, normalize_word

CANCELLATION_ROLES = ("basket", "cancelled")  # without them and the statuses, cancelled orders would count
ADJUSTMENT_ROLES = ("discount", "refund", *ORDER_SUMS)  # valid only with the export's standard amount column
OPTIONAL_SETTINGS = ("whole_orders", "consent_at_purchase")


@dataclass(frozen=True)
class CustomerTable:
    """A shop system's export of customers, without which its sales give a wrong list.

    Attributes:
        name: What the system calls it, and where it is.
        reason: What goes wrong without it.
        channel: The channel that the sales' own consent column is about.
        address: The header of the address that each channel needs.
    """

    name: str
    reason: str
    channel: str | None = None
    address: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Export:
    """A known export, as found in one file.

    Attributes:
        remark: Tells the user of `init` what was detected.
        columns: By role, the file's matching headers, best first. A second status column has the role `status.1`.
        settings: The [transactions] settings that the export needs.
        customer_table: The system's export of customers, if a correct list needs it.
    """

    remark: str
    columns: dict[str, list[str]]
    settings: dict[str, Any]
    customer_table: CustomerTable | None

    @property
    def money_headers(self) -> list[str]:
        return self.columns.get("amount") or self.columns["unit_price"]


def detect_exports(headers: Iterable[str | int]) -> list[Export]:
    """List the exports that have these headers, best first. Several differ in their columns of money."""
    headers_by_key = {normalize_header(header): str(header) for header in headers}
    exports = []
    for layout in load_vocabulary("exports")["exports"]:
        marks = ([mark] if isinstance(mark, str) else mark for mark in layout["marks"])
        if any(headers_by_key.keys().isdisjoint(map(normalize_header, alternatives)) for alternatives in marks):
            continue
        columns = {}
        for role, candidates in layout["columns"].items():
            matches = [headers_by_key[key] for key in map(normalize_header, candidates) if key in headers_by_key]
            if matches:
                columns[role] = matches
        if "basket" in columns and columns.keys() & {"amount", "unit_price"}:
            export = Export(
                remark=f"This is {layout['name']}. {layout['money']}",
                columns=columns,
                settings=layout["settings"],
                customer_table=CustomerTable(**layout["customer_table"]) if "customer_table" in layout else None,
            )
            exports.append(export)
    return exports


def find_configured_export(source: Transactions, headers: Iterable[str]) -> Export | None:
    """Return the export with these headers, preferably one whose money column `source` names."""
    if source.columns.basket == "":
        return None
    exports = detect_exports(headers)
    return max(exports, key=lambda export: _uses_standard_money(source, export), default=None)


def add_implied_settings(source: Transactions, preview: TablePreview) -> Transactions:
    """Add a file's currency column, and the columns and settings of its export, where `source` has none."""
    implied_columns = {}
    currency_headers = [header for header in preview.names if normalize_header(header) in get_header_keys("currency")]
    if currency_headers:
        implied_columns["currency"] = currency_headers[0]
    export = find_configured_export(source, preview.names)
    if export:
        source = _merge_export_settings(source, export, preview)
        implied_columns |= _select_export_columns(source, export)

    used_keys = _get_reserved_keys(source)
    new_columns = {
        role: header
        for role, header in implied_columns.items()
        if getattr(source.columns, role) is None and normalize_header(header) not in used_keys
    }
    return source.model_copy(update={"columns": source.columns.model_copy(update=new_columns)})


def select_matching_filters(keep: Mapping[str, Sequence[str]], cells: Iterable[str]) -> dict[str, tuple[str, ...]]:
    """Return those of an export's `keep` rules that match any of `cells`. The user may have filtered the rows."""
    if not keep:
        return {}
    cell_keys = set(map(normalize_word, set(cells)))
    return {
        header: tuple(values)
        for header, values in keep.items()
        if not cell_keys.isdisjoint(map(normalize_word, values))
    }


def _get_reserved_keys(source: Transactions) -> set[str]:
    return set(map(normalize_header, [*source.columns.headers_by_role.values(), *source.ignore_columns]))


def _uses_standard_money(source: Transactions, export: Export) -> bool:
    money_header = source.columns.amount or source.columns.unit_price or ""
    return normalize_header(money_header) in map(normalize_header, export.money_headers)


def _select_export_columns(source: Transactions, export: Export) -> dict[str, str]:
    roles = list(CANCELLATION_ROLES)
    if _uses_standard_money(source, export):
        roles += [*ADJUSTMENT_ROLES, "currency"]
    return {role: export.columns[role][0] for role in roles if role in export.columns}


def _merge_export_settings(source: Transactions, export: Export, preview: TablePreview) -> Transactions:
    """The user's settings take precedence, except for `continuation_lines`, which is a property of the layout."""
    user_word_keys = {normalize_word(word) for _, user_words in source.words for word in user_words}
    words = {}
    for meaning, user_words in source.words:
        export_words = export.settings.get("words", {}).get(meaning, ())
        words[meaning] = (*user_words, *(word for word in export_words if normalize_word(word) not in user_word_keys))
    cells = (cell for column in preview.cells.values() for cell in column)
    changes = {
        "columns": source.columns.model_copy(update=_correct_export_columns(source, export)),
        "words": Words(**words),
        "keep": source.keep or select_matching_filters(export.settings.get("keep", {}), cells),
        "continuation_lines": export.settings.get("continuation_lines", source.continuation_lines),
    }
    for name in OPTIONAL_SETTINGS:
        if getattr(source, name) is None:
            changes[name] = export.settings.get(name)
    return source.model_copy(update=changes)


def _correct_export_columns(source: Transactions, export: Export) -> dict[str, Any]:
    """Add the export's status columns, and reassign an order's discount that the settings name as a line's."""
    columns = source.columns
    changes: dict[str, Any] = {}
    reserved_keys = _get_reserved_keys(source)
    export_statuses = [headers[0] for role, headers in export.columns.items() if role.startswith("status")]
    new_statuses = [header for header in export_statuses if normalize_header(header) not in reserved_keys]
    if new_statuses and columns.status != "":
        statuses = [header for role, header in columns.headers_by_role.items() if role.startswith("status")]
        changes["status"] = (*statuses, *new_statuses)
    order_discount_keys = map(normalize_header, export.columns.get("order_discount", ()))
    if columns.discount and normalize_header(columns.discount) in order_discount_keys:
        changes |= {"discount": None, "order_discount": columns.discount}
    return changes
