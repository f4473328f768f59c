"""Stops a run at a column that the settings do not read, if it holds refusals, cancellations or withdrawals.

The first rows only select the columns to scan. Every row of those is then checked, along with the columns in use.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tillwise.analysis.ledger.text import convert_to_text, factorize_column, is_blank
from tillwise.config.sources import Customers, Transactions
from tillwise.runtime.errors.parsing_errors import UnusedColumnError
from tillwise.schemas.parsing import UNUSED_ROLE_PREFIX, InputFile, SignalCount
from tillwise.schemas.sales import NO
from tillwise.sources.cells.consent_answers import read_consent
from tillwise.sources.cells.signals import Signal, detect_signal
from tillwise.sources.formats.input_files import verify_unchanged
from tillwise.sources.formats.row_batch import RowBatch
from tillwise.sources.formats.table_readers import read_row_batches
from tillwise.sources.vocabulary import may_have_role, normalize_header

MAX_PREVIEW_VALUES = 20  # a column with more distinct values in its first rows holds no statuses
MAX_SCANNED_VALUES = 2_000  # per batch and column; the rest of a column of free text or dates adds no evidence
MAX_RECORDED_VALUES = 20  # per file and column
SIGNAL_ROLES = ("status", "cancelled", "consent", "opt_out")
CONSENT_SIGNALS = (Signal.REFUSAL, Signal.NO_CONSENT)

# What a column holds, and how to use it. `section` is the settings table.
REFUSAL_WORDING = ("refusals", "Name it as consent or opt_out under [{section}.columns]")
WORDING_BY_SIGNAL = {
    Signal.REFUSAL: REFUSAL_WORDING,
    Signal.NO_CONSENT: REFUSAL_WORDING,
    Signal.CANCELLATION: ("cancellations", "Name it as status or cancelled under [{section}.columns]"),
    Signal.REFUND: ("refunds", "Name it as status or cancelled under [{section}.columns]"),
    Signal.ACCOUNT_MOVEMENT: (
        "withdrawals or fees, which would be netted as returns",
        "List its values for sales and refunds under [{section}.keep]",
    ),
}

type SignalCounts = dict[str, dict[str, SignalCount]]
"""The counts of one file, by header and value."""


def select_scanned_columns(preview: Mapping[str, Sequence[str]]) -> tuple[str, ...]:
    """Return the headers whose name or first cells allow for statuses or answers, as opposed to ids and numbers."""
    headers = []
    for header, cells in preview.items():
        values = set(cells)
        has_words = len(values) <= MAX_PREVIEW_VALUES and not any(value.lstrip("-")[:1].isdigit() for value in values)
        if has_words or any(may_have_role(header, role) for role in SIGNAL_ROLES):
            headers.append(header)
    return tuple(headers)


def list_unused_names(names: Sequence[str], used_headers: Collection[str | int]) -> list[str]:
    """Return those of a file's column `names` that are unique, and that no used header or position selects."""
    used_keys = set(map(normalize_header, used_headers))
    key_counts = Counter(map(normalize_header, names))
    unused_names = []
    for position, name in enumerate(names, start=1):
        key = normalize_header(name)
        if name.strip() and key_counts[key] == 1 and key not in used_keys and position not in used_headers:
            unused_names.append(name)
    return unused_names


def pop_unused_columns(batch: RowBatch) -> dict[str, pa.Array]:
    """Remove the scanned columns from `batch`, and return them by header."""
    roles = [role for role in batch.columns if role.startswith(UNUSED_ROLE_PREFIX)]
    return {role.removeprefix(UNUSED_ROLE_PREFIX): batch.columns.pop(role) for role in roles}


def count_signals(
    counts: SignalCounts, columns: Mapping[str, pa.Array], line_numbers: np.ndarray, masks: Mapping[Signal, np.ndarray]
) -> None:
    """Add one batch to a file's `counts`.

    Args:
        counts: Updated in place.
        columns: The unused columns, by header.
        line_numbers: Shape (row_count,).
        masks: For each signal to look for, the rows that are misread if they carry it, shape (row_count,).
    """
    for header, column in columns.items():
        values, inverse = factorize_column(column)
        for index, value in enumerate(values[:MAX_SCANNED_VALUES].to_pylist()):
            signal = detect_signal(header, value)
            if signal is None or signal not in masks:
                continue
            value_counts = counts.setdefault(header, {})
            misread_value_count = sum(count.misread_count > 0 for count in value_counts.values())
            if value not in value_counts and misread_value_count >= MAX_RECORDED_VALUES:
                break
            has_value = inverse == index
            misread_lines = line_numbers[has_value & masks[signal]]
            count = value_counts.setdefault(value, SignalCount())
            count.line_count += int(has_value.sum())
            count.misread_count += len(misread_lines)
            if len(misread_lines) and not count.first_line:
                count.first_line = int(misread_lines[0])


def flag_misread_sales(sales: pa.Table, is_kept: np.ndarray, source: Transactions) -> dict[Signal, np.ndarray]:
    """Return the `masks` of `count_signals` for a batch of `Sale` rows, of which `is_kept` count.

    A signal is harmless on a row that the columns in use already treat accordingly.
    """
    answers = {name: sales[name] for name in sales.column_names if name.startswith("consent")}
    masks = _flag_contactable_rows(sales["customer"].combine_chunks(), answers, source)
    amounts = sales["amount"].to_numpy() if "amount" in sales.column_names else np.ones(len(sales))
    columns = source.columns
    masks[Signal.ACCOUNT_MOVEMENT] = is_kept & (amounts < 0)
    if "" not in (columns.status, columns.cancelled):
        masks[Signal.CANCELLATION] = is_kept & (amounts > 0)
        if not (columns.refund or columns.order_refund):
            masks[Signal.REFUND] = is_kept & (amounts > 0)
    return masks


def validate_customer_file(file: InputFile, table: Customers, unused_headers: Sequence[str]) -> None:
    """Raise `UnusedColumnError` if one of `unused_headers` holds refusals in a file of the customer table."""
    mapping = table.columns.headers_by_role | {UNUSED_ROLE_PREFIX + header: header for header in unused_headers}
    counts: SignalCounts = {}
    with verify_unchanged(file):
        for batch in read_row_batches(file, mapping, table.encoding):
            unused_columns = pop_unused_columns(batch)
            answers, _ = read_consent(batch.columns, table.words)
            masks = _flag_contactable_rows(convert_to_text(batch.columns["customer"]), answers, table)
            count_signals(counts, unused_columns, batch.line_numbers, masks)
    validate_signal_counts([(file.name, counts)], "customers")


def validate_signal_counts(files: Sequence[tuple[str, SignalCounts]], section: str) -> None:
    """Raise `UnusedColumnError` for the first column with a misread row.

    Args:
        files: Each file's name and counts.
        section: The settings table that describes the files.
    """
    totals: dict[tuple[str, str], SignalCount] = defaultdict(SignalCount)
    for _, counts in files:
        for header, value_counts in counts.items():
            for value, count in value_counts.items():
                totals[header, value].line_count += count.line_count
                totals[header, value].misread_count += count.misread_count

    for (header, value), total in totals.items():
        signal = detect_signal(header, value)
        assert signal is not None
        # A word such as "transfer" also names a way to pay, and is then mostly on lines with positive amounts.
        min_count = total.line_count / 2 if signal == Signal.ACCOUNT_MOVEMENT else 0
        if total.misread_count <= min_count:
            continue
        first_lines = ((name, counts.get(header, {}).get(value, SignalCount()).first_line) for name, counts in files)
        file_name, first_line = next(location for location in first_lines if location[1])
        content, advice = WORDING_BY_SIGNAL[signal]
        raise UnusedColumnError(
            location=f"{file_name}, line {first_line}",
            header=header,
            content=content,
            advice=advice.format(section=section),
            section=section,
            examples=[f'"{value}": {total.misread_count:,}'],
        )


def _flag_contactable_rows(
    ids: pa.Array, answers: Mapping[str, pa.Array | pa.ChunkedArray], table: Transactions | Customers
) -> dict[Signal, np.ndarray]:
    """Beside a consent column, a no in another one concerns a channel that the user has left out."""
    columns = table.columns
    if "" in (columns.consent, columns.opt_out):
        return {}
    is_contactable = ~is_blank(ids)
    for column in answers.values():
        is_contactable &= np.asarray(pc.not_equal(column.cast(pa.string()), NO))
    return dict.fromkeys([Signal.REFUSAL] if columns.consent else CONSENT_SIGNALS, is_contactable)
