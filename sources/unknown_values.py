"""Counts the unrecognised values of status and consent columns, and rejects them where they matter."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from tillwise.analysis.ledger.text import convert_to_text
from tillwise.runtime.errors import UserError
from tillwise.runtime.errors.parsing_errors import describe_unknown_values
from tillwise.schemas.parsing import UnknownConsentNote, UnknownValues
from tillwise.sources.formats.header_row import ColumnMapping
from tillwise.sources.formats.row_batch import RowBatch

MAX_LISTED_VALUES = 20  # distinct values kept per column
MAX_VALUE_LENGTH = 60
MAX_UNKNOWN_CONSENT_SHARE = 0.01  # of the rows: up to this share, unknown answers count as refusals without an error


def count_unknown_values(unknown: dict[str, UnknownValues], batch: RowBatch, role: str, is_unknown: np.ndarray) -> None:
    """Add the rows of column `role` that the mask `is_unknown` selects to `unknown[role]`."""
    if not is_unknown.any():
        return
    counts = unknown.setdefault(role, UnknownValues())
    if not counts.first_line:
        counts.first_line = int(batch.line_numbers[is_unknown][0])
    counts.line_count += int(is_unknown.sum())
    values = convert_to_text(batch.columns[role].filter(is_unknown)).to_pylist()
    value_counts = Counter(value.strip()[:MAX_VALUE_LENGTH] for value in values)
    value_counts.update(counts.value_counts)
    counts.value_counts = dict(value_counts.most_common(MAX_LISTED_VALUES))


def validate_unknown_values(
    files: Sequence[tuple[str, Mapping[str, UnknownValues]]], row_count: int, headers: ColumnMapping, table: str
) -> list[UnknownConsentNote]:
    """Return a note for each consent column that has a few unknown values.

    Args:
        files: Each file's name, and its unknown values by role.
        row_count: The number of rows in all files.
        headers: The header of each role.
        table: The settings table whose `words` can define the values.

    Raises:
        UserError: A status is unknown, or more than `MAX_UNKNOWN_CONSENT_SHARE` of the consent answers are.
    """
    notes = []
    for role in sorted({role for _, unknown in files for role in unknown}):
        affected_files = [(file_name, unknown[role]) for file_name, unknown in files if role in unknown]
        file_name, first_counts = affected_files[0]
        first_line = first_counts.first_line
        line_count = sum(counts.line_count for _, counts in affected_files)
        is_status = role.startswith("status")
        if not is_status and line_count <= MAX_UNKNOWN_CONSENT_SHARE * row_count:
            notes.append(
                UnknownConsentNote(file=file_name, header=headers[role], first_line=first_line, line_count=line_count)
            )
            continue
        value_counts = Counter[str]()
        for _, counts in affected_files:
            value_counts.update(counts.value_counts)
        location = describe_unknown_values(file_name, headers[role], first_line, line_count)
        meanings = "sale, cancelled or refund" if is_status else "agrees or refuses"
        example_key = "sale" if is_status else "agrees"
        raise UserError(
            f'{location} List each as {meanings} under [{table}.words], as in {example_key} = ["..."].',
            [f'"{value}": {count:,}' for value, count in value_counts.most_common(MAX_LISTED_VALUES)],
        )
    return notes
