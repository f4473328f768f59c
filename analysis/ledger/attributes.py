"""Chooses one value per attribute, such as a brand or an age, for each product or customer."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tillwise.analysis.ledger.text import get_indices, is_blank, to_string_array
from tillwise.schemas.ledger_notes import ConflictingAttributeNote, Entity, UnlistedIdsNote
from tillwise.schemas.ledger_records import NO_CODE
from tillwise.schemas.notes import Note

MAX_EXAMPLE_COUNT = 5


def resolve_attributes(
    ids: pa.Array, entity: Entity, value_counts: Mapping[str, pd.DataFrame], lookup_table: pd.DataFrame | None
) -> tuple[pd.DataFrame, list[Note]]:
    """Give each id the first value in the lookup table, or else the value that most of its lines have.

    Args:
        ids: Distinct ids.
        entity: What the ids stand for, which is also the name of the id column.
        value_counts: For each attribute, a frame of `code` (an index into `ids`, or −1), `value` and `lines`, sorted
            by value.
        lookup_table: The user's product or customer table, sorted.

    Returns:
        A row for each id, with "" for a missing value; and notes on conflicts in, and ids missing from, the table.
    """
    columns: dict[str, pa.Array] = {entity: ids}
    notes: list[Note] = []
    table_codes = np.empty(0, np.int32) if lookup_table is None else get_indices(lookup_table[entity], ids)
    for attribute, counts in value_counts.items():
        listed_codes = np.empty(0, np.int32)
        listed_values = pa.array([], pa.string())
        if lookup_table is not None and attribute in lookup_table:
            table_values = to_string_array(lookup_table[attribute])
            is_usable = (table_codes != NO_CODE) & ~is_blank(table_values)
            listed_codes = table_codes[is_usable]
            listed_values = table_values.filter(is_usable)
        counts = counts.sort_values("lines", ascending=False, kind="stable")
        codes = np.append(listed_codes, counts.code.to_numpy())
        values = pa.concat_arrays([listed_values, to_string_array(counts.value)])
        columns[attribute] = _take_first_values(codes, values, len(ids))

        is_conflict = np.asarray(pc.not_equal(listed_values, columns[attribute].take(listed_codes)))
        conflict_codes = np.unique(listed_codes[is_conflict])
        if len(conflict_codes):
            # Notes reach logs and reports, so they never quote a customer's id.
            examples = ids.take(conflict_codes[:MAX_EXAMPLE_COUNT]).to_pylist() if entity == "product" else []
            notes.append(
                ConflictingAttributeNote(
                    entity=entity, attribute=attribute, id_count=len(conflict_codes), example_ids=examples
                )
            )
    if lookup_table is not None:
        unlisted_count = len(ids) - np.count_nonzero(np.bincount(table_codes[table_codes != NO_CODE]))
        if unlisted_count:
            notes.append(UnlistedIdsNote(entity=entity, unlisted_count=unlisted_count, id_count=len(ids)))
    return pa.table(columns).to_pandas(), notes


def _take_first_values(codes: np.ndarray, values: pa.Array, code_count: int) -> pa.Array:
    """Return the first of `values` for each code from 0 to `code_count` − 1, or "" if it has none."""
    first_rows = np.full(code_count + 1, len(values))  # the last element receives code −1
    np.minimum.at(first_rows, codes, np.arange(len(values)))
    return pa.concat_arrays([values, pa.array([""])]).take(first_rows[:-1])
