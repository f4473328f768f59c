"""Detects the rows of a sales file that are not sales: empty rows, repeated headers, totals and footers."""

from collections.abc import Mapping
from functools import cache, cached_property, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tillwise.analysis.ledger.text import is_blank, map_distinct_values
from tillwise.sources.formats.header_row import ColumnMapping
from tillwise.sources.formats.row_batch import RowBatch
from tillwise.sources.sales.joins import BLANK_KEY
from tillwise.sources.vocabulary import contains_total_word, get_words

ID_ROLES = ("customer", "basket", "product")
MAX_FOOTER_LINES = 5
MIN_SUMMED_LINES = 3  # fewer lines may add up to the next one by coincidence


class NonSaleRowDetector:
    """Classifies the rows of one batch. Each `find_` method returns a mask of shape (row_count,).

    For speed, the text of a row is inspected only if it is a candidate, which usually means that it has a fault.

    Args:
        batch: The raw cells.
        headers: The header of each role.
        sales: The batch's typed `Sale` columns.
        has_fault: True for the rows with an invalid cell.
        is_undated: True for the rows without a valid date.
    """

    def __init__(
        self,
        batch: RowBatch,
        headers: ColumnMapping,
        sales: Mapping[str, pa.Array],
        has_fault: np.ndarray,
        is_undated: np.ndarray,
    ) -> None:
        self._batch = batch
        self._headers = headers
        self._sales = sales
        self._has_fault = has_fault
        self._is_undated = is_undated
        self._blank_id_masks = {role: is_blank(sales[role]) for role in ID_ROLES if role in sales}
        blank_key_masks = [rows == BLANK_KEY for rows in batch.joined_rows.values()]
        self._has_no_id = np.logical_and.reduce([*self._blank_id_masks.values(), *blank_key_masks])
        is_candidate = has_fault
        if "date" not in batch.columns:  # without dates, a non-sale row may have no fault
            id_role = "customer" if "customer" in batch.columns else "basket"
            is_candidate = has_fault | self._has_no_id | _match_text(batch.columns[id_role], headers[id_role])
        self._candidate_rows = np.flatnonzero(is_candidate)
        self._candidate_cells: dict[str, pa.Array] = {}
        if len(self._candidate_rows):
            self._candidate_cells = {role: column.take(self._candidate_rows) for role, column in batch.columns.items()}

    def find_empty_rows(self) -> np.ndarray:
        """Flag the rows without any value."""
        return self._expand_mask(self._filled_counts == 0) & ~self._batch.has_extra_cells

    def find_header_rows(self) -> np.ndarray:
        """Flag the rows that repeat the header."""
        matches = [_match_text(cells, self._headers[role]) for role, cells in self._candidate_cells.items()]
        return self._expand_mask(np.all(matches, axis=0))

    def find_total_rows(self, previous_line_count: int, previous_amount: int) -> np.ndarray:
        """Flag totals and footers, given the line count and the amount, in ledger units, of the earlier batches."""
        is_total = self._find_footers() | self._find_total_labels()
        if not self._batch.is_last or "amount" not in self._sales or not len(self._batch):
            return is_total
        # A last line that equals the sum of all others is a total, even without a label.
        amounts = self._sales["amount"].to_numpy()
        last_row = int(np.flatnonzero(amounts).max(initial=0))
        if amounts[last_row] != 0 and (self._has_no_id[last_row] or self._is_undated[last_row]):
            summands = amounts[:last_row][~is_total[:last_row]]
            equals_sum = amounts[last_row] == previous_amount + int(summands.sum())
            if equals_sum and previous_line_count + np.count_nonzero(summands) >= MIN_SUMMED_LINES:
                is_total[last_row] = True
        return is_total

    def _find_footers(self) -> np.ndarray:
        """Flag the undated rows that contain a word such as "total", and the fragments after the last sale."""
        rows = self._candidate_rows
        if not len(rows):
            return self._expand_mask(np.False_)
        has_total_word = np.any(
            [map_distinct_values(cells, _search_total_word) for cells in self._candidate_cells.values()], 0
        )
        last_sale_row = np.delete(np.arange(len(self._batch)), rows).max(initial=-1)
        remaining_line_counts = np.cumsum(self._filled_counts[::-1] > 0)[::-1]
        is_at_end = self._batch.is_last & (rows > last_sale_row) & (remaining_line_counts <= MAX_FOOTER_LINES)
        is_fragment = self._has_fault[rows] & (self._filled_counts == 1)
        if "date" in self._candidate_cells:
            is_fragment |= self._has_no_id[rows] & _match_text(self._candidate_cells["date"], "")
        return self._expand_mask((self._is_undated[rows] & has_total_word) | (is_at_end & is_fragment))

    def _find_total_labels(self) -> np.ndarray:
        """Flag the rows whose first id is "Total". A product of that name follows a customer or a basket."""
        is_total = np.zeros(len(self._batch), bool)
        has_no_earlier_id = np.ones(len(self._batch), bool)
        for role, is_blank_id in self._blank_id_masks.items():
            if has_no_earlier_id.all() and role != "basket":
                is_total |= map_distinct_values(self._sales[role], _is_total_label)
            elif has_no_earlier_id.any():
                is_total[has_no_earlier_id] |= map_distinct_values(
                    self._sales[role].filter(has_no_earlier_id), _is_total_label
                )
            has_no_earlier_id &= is_blank_id
        return is_total

    @cached_property
    def _filled_counts(self) -> np.ndarray:
        """The number of non-blank cells in each candidate row."""
        return np.sum([~_match_text(cells, "") for cells in self._candidate_cells.values()], axis=0)

    def _expand_mask(self, candidate_mask: np.ndarray | np.bool_) -> np.ndarray:
        """Convert a mask over the candidate rows to one over all rows."""
        mask = np.zeros(len(self._batch), bool)
        mask[self._candidate_rows] = candidate_mask
        return mask


def _match_text(column: pa.Array, text: str | int) -> np.ndarray:
    """Return the mask of the cells that equal `text`, ignoring case and surrounding spaces."""
    return map_distinct_values(column, partial(_is_equal_text, expected=str(text).strip().lower()))


def _is_equal_text(values: pa.Array, expected: str) -> np.ndarray:
    return np.asarray(pc.equal(pc.utf8_lower(pc.utf8_trim(values, " \t\u00a0\ufeff")), expected))


@cache
def _get_total_labels() -> pa.Array:
    return pa.array([word + suffix for word in get_words("totals") for suffix in ("", ":")])


def _is_total_label(values: pa.Array) -> np.ndarray:
    return np.asarray(pc.is_in(pc.utf8_lower(values), _get_total_labels()))


def _search_total_word(values: pa.Array) -> np.ndarray:
    return np.array([contains_total_word(text) for text in values.to_pylist()], bool)
