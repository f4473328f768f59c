"""Converts batches of cells to sales. Every line is either kept, or set aside with a reason."""

from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tillwise.analysis.ledger.overlaps import compute_fingerprints
from tillwise.analysis.ledger.text import (
    clean_and_encode,
    convert_to_text,
    factorize_column,
    is_blank,
    map_distinct_values,
)
from tillwise.config.sources import Transactions
from tillwise.schemas.parsing import DroppedRows, ParseFormat, ParseStatistics, RowIssue
from tillwise.schemas.sales import NO
from tillwise.sources.cells import dates
from tillwise.sources.cells.consent_answers import read_consent
from tillwise.sources.cells.ids import (
    clean_codes,
    clean_ids,
    clean_labels,
    clean_product_ids,
    coalesce_ids,
    is_rounded_id,
    validate_ids_not_rounded,
)
from tillwise.sources.cells.line_amounts import FaultMasks, normalize_currency, read_money
from tillwise.sources.cells.numbers import find_currencies
from tillwise.sources.cells.statuses import Status, read_statuses
from tillwise.sources.formats.input_files import build_truncation_error
from tillwise.sources.formats.row_batch import RowBatch
from tillwise.sources.sales.continuation_lines import fill_order_fields, flag_zero_rows
from tillwise.sources.sales.joins import BLANK_KEY, UNMATCHED_KEY
from tillwise.sources.sales.non_sale_rows import NonSaleRowDetector
from tillwise.sources.sales.parse_statistics import (
    count_issue,
    count_kept_lines,
    count_set_aside_lines,
    get_column_or_zeros,
)
from tillwise.sources.unknown_values import count_unknown_values
from tillwise.sources.unused_columns import count_signals, flag_misread_sales, pop_unused_columns
from tillwise.sources.vocabulary import normalize_word

# Reasons for setting a line aside, as they are published. An invalid cell's reason is built from its column's role.
EXTRA_CELLS_REASON = "more cells than the header"
IMPLAUSIBLE_DATE_REASON = "implausible date"
OVERLAP_REASON = "also in another file"
TOTALS_REASON = "totals or footer"
HEADER_REASON = "repeated header"
CANCELLED_REASON = "cancelled"
FILTERED_REASON = "of a kind that is not kept"
NOTE_REASON = "section or note"
EMPTY_REASON = "empty"  # an empty row is not counted as a line

CLEANERS_BY_ROLE = {
    "customer": clean_ids,
    "product": clean_product_ids,
    "store": clean_product_ids,
    "product_name": clean_labels,
    "brand": clean_labels,
    "parent_product": clean_product_ids,
    "category": clean_labels,
    "gender": clean_labels,
    "age": clean_labels,
}
SET_ASIDE_ROLES = ("customer", "date", "amount", "basket", "product", "quantity", "unit_price", "discount")
FIRST_PLAUSIBLE_DAY = 366  # databases write 1900-01-01 or 1970-01-01 for a missing date


class SalesParser:
    """Parses one file, batch by batch.

    Attributes:
        statistics: The statistics of the batches parsed so far.
        reversals: Their `Reversal` rows.
        refusals: Their `SetAsideRefusal` rows.
    """

    def __init__(self, file_name: str, source: Transactions, parse_format: ParseFormat, dropped: DroppedRows) -> None:
        self._source = source
        self._format = parse_format
        self._dropped = dropped
        self._headers = source.column_mapping
        self._matched_orders = set[int]()
        self.statistics = ParseStatistics(file_name)
        self.reversals: list[pd.DataFrame] = []
        self.refusals: list[pa.Table] = []

    def parse(self, batch: RowBatch) -> tuple[pa.Table, pd.DataFrame | None]:
        """Return the batch's `Sale` rows, and its `SetAside` rows if it has any."""
        unused_columns = pop_unused_columns(batch)
        if "customer_fallback" in batch.columns:
            batch.columns["customer"] = coalesce_ids(batch.columns["customer"], batch.columns["customer_fallback"])
        if self._source.continuation_lines and len(batch):
            batch.columns.update(fill_order_fields(batch.columns))
        if batch.is_unterminated:
            self.statistics.unterminated_line = int(batch.line_numbers[-1])
        statuses_by_role = read_statuses(batch.columns, self._source.words)
        status = np.maximum.reduce([np.zeros(len(batch), np.int8), *statuses_by_role.values()])
        consent_columns, unknown_masks = read_consent(batch.columns, self._source.words)
        unknown_masks |= {role: statuses == Status.UNKNOWN for role, statuses in statuses_by_role.items()}
        passes_filter = self._apply_keep_filter(batch)
        columns, faults = self._convert_columns(batch, status == Status.REFUND, passes_filter)
        sales = pa.table(columns | consent_columns)
        passes_filter &= (status != Status.PAYMENT) | (get_column_or_zeros(sales, "amount", np.int64) >= 0)
        is_cancelled = self._find_cancelled_rows(sales, status, passes_filter)
        reasons = self._find_reasons(batch, columns, faults, ~passes_filter, is_cancelled)

        set_aside = None
        is_kept = np.ones(len(batch), bool)
        if reasons is not None:
            is_kept[reasons.index] = False
        if unused_columns:
            misread_masks = flag_misread_sales(sales, is_kept, self._source)
            count_signals(self.statistics.signals, unused_columns, batch.line_numbers, misread_masks)
        if reasons is not None:
            set_aside = self._build_set_aside_rows(batch, sales, reasons[reasons.reason != EMPTY_REASON])
            self._record_reversals(sales, status, is_kept, reasons.index[reasons.reason == CANCELLED_REASON])
            self._record_refusals(sales.take(reasons.index.to_numpy()), reasons.reason, list(consent_columns))
            sales = sales.filter(is_kept)
        elif statuses_by_role:
            self._record_reversals(sales, status, is_kept, pd.Index([]))
        for role, is_unknown in unknown_masks.items():
            count_unknown_values(self.statistics.unknown_values, batch, role, is_unknown & is_kept)
        self._record_currencies(batch.columns, is_kept)
        count_kept_lines(self.statistics, sales)
        return sales, set_aside

    def _apply_keep_filter(self, batch: RowBatch) -> np.ndarray:
        """Return the mask of the rows that satisfy every rule of the `keep` setting."""
        passes_filter = np.ones(len(batch), bool)
        for header, values in self._source.keep.items():
            is_allowed = partial(_is_allowed, allowed_keys=set(map(normalize_word, values)))
            passes_filter &= map_distinct_values(batch.columns[f"keep {header}"], is_allowed)
        return passes_filter

    def _convert_columns(
        self, batch: RowBatch, is_refund: np.ndarray, passes_filter: np.ndarray
    ) -> tuple[dict[str, pa.Array], FaultMasks]:
        """Return the typed `Sale` columns, and the masks of the rows with an invalid cell."""
        columns = self._clean_text_columns(batch)
        faults = self._find_join_faults(batch)
        if "date" in batch.columns:
            days = dates.read_days(batch.columns["date"], self._format.date_format, self._source.timezone)
            faults["no date", "date"] = days == dates.BLANK
            faults["unreadable date", "date"] = days == dates.UNREADABLE
            columns["day"] = pa.array(days)
        money_columns, money_faults = read_money(
            batch.columns,
            self._format.decimal,
            is_refund=is_refund,
            is_counted=passes_filter,
            rates=self._source.rates,
            unsigned_returns=bool(self._format.unsigned_returns),
        )
        return columns | money_columns, faults | money_faults

    def _clean_text_columns(self, batch: RowBatch) -> dict[str, pa.Array]:
        """Clean ids and names. A rounded id is an error where it identifies a customer or an order, else blank."""
        columns = {"customer": pa.DictionaryArray.from_arrays(np.zeros(len(batch), np.int32), pa.array([""]))}
        for role, clean in CLEANERS_BY_ROLE.items():
            if role in batch.columns:
                columns[role] = clean_and_encode(batch.columns[role], clean)
        if "basket" in batch.columns:
            columns["basket"] = clean_codes(convert_to_text(batch.columns["basket"]))
        for role in ("customer", "basket", "product"):
            if role not in batch.columns:
                continue
            if role == "customer" or (role == "basket" and self._source.reads_orders):
                validate_ids_not_rounded(columns[role], batch.line_numbers, self.statistics.file, self._headers[role])
                continue
            is_rounded = is_rounded_id(columns[role])
            if is_rounded.any():
                count_issue(self.statistics, RowIssue.ROUNDED_ID, is_rounded)
                columns[role] = pc.if_else(is_rounded, "", convert_to_text(columns[role])).cast(columns[role].type)
        return columns

    def _find_join_faults(self, batch: RowBatch) -> FaultMasks:
        """Flag the unmatched keys. A blank key is a fault only for the table that supplies the date."""
        faults: FaultMasks = {}
        for table, rows in batch.joined_rows.items():
            is_fault = rows == UNMATCHED_KEY
            if table == self._source.date_table:
                is_fault |= rows == BLANK_KEY
                self._matched_orders.update(np.unique(rows[rows >= 0]).tolist())
                self.statistics.issue_counts[RowIssue.MATCHED_ORDER] = len(self._matched_orders)
            faults[f"not in {table}", f"on {table}"] = is_fault
        return faults

    def _find_cancelled_rows(self, sales: pa.Table, status: np.ndarray, passes_filter: np.ndarray) -> np.ndarray:
        """Flag the rows that their status excludes. A negative line is netted instead, unless its sale is excluded."""
        is_cancelled = status == Status.CANCELLED
        is_refunded = status == Status.REFUNDED
        if "amount" not in sales.column_names or not status.any():
            return is_cancelled | is_refunded
        is_negative = sales["amount"].to_numpy() < 0
        count_issue(self.statistics, RowIssue.CANCELLED_SALE, is_cancelled & ~is_negative & passes_filter)
        count_issue(self.statistics, RowIssue.CANCELLED_WITH_MINUS, is_cancelled & is_negative & passes_filter)
        is_netted = is_negative & is_refunded
        if self._format.cancelling_lines:
            is_netted |= is_negative & is_cancelled
        if self._dropped.refunds:
            is_netted &= ~compute_fingerprints(sales).line.isin(np.array(self._dropped.refunds, np.uint64)).to_numpy()
        return (is_cancelled | is_refunded) & ~is_netted

    def _find_reasons(
        self,
        batch: RowBatch,
        columns: dict[str, pa.Array],
        faults: FaultMasks,
        is_filtered: np.ndarray,
        is_cancelled: np.ndarray,
    ) -> pd.DataFrame | None:
        """Return the first applicable `reason` and its `column` for each row to set aside, indexed by row."""
        has_fault = np.logical_or.reduce([batch.has_extra_cells, *faults.values()])
        if "day" in columns:
            days = columns["day"].to_numpy()
            is_undated = days <= dates.UNREADABLE
        else:
            days = np.zeros(len(batch), np.int32)
            is_undated = has_fault
        detector = NonSaleRowDetector(batch, self._headers, columns, has_fault, is_undated)
        masks = {
            (EMPTY_REASON, ""): detector.find_empty_rows(),
            (HEADER_REASON, ""): detector.find_header_rows(),
            (TOTALS_REASON, ""): detector.find_total_rows(*self._sum_previous_lines()),
            (EXTRA_CELLS_REASON, ""): batch.has_extra_cells,
            (FILTERED_REASON, ""): is_filtered,
            (CANCELLED_REASON, ""): is_cancelled,
            (NOTE_REASON, ""): self._find_note_rows(batch, columns),
            **faults,
        }
        if "day" in columns:
            masks[IMPLAUSIBLE_DATE_REASON, "date"] = days < FIRST_PLAUSIBLE_DAY
        masks |= self._find_dropped_rows(columns, days)
        rows = np.flatnonzero(np.logical_or.reduce(list(masks.values())))
        if not len(rows):
            return None
        first_mask = np.argmax([mask[rows] for mask in masks.values()], axis=0)
        reasons = pd.DataFrame(list(masks), columns=["reason", "column"]).iloc[first_mask].set_axis(rows)
        is_unreadable = reasons.reason.isin([EXTRA_CELLS_REASON, *(reason for reason, _ in faults)])
        if batch.is_unterminated and is_unreadable.get(len(batch) - 1) and not batch.has_extra_cells[-1]:
            raise build_truncation_error(self.statistics.file, self.statistics.unterminated_line)
        count_issue(self.statistics, RowIssue.UNREADABLE, is_unreadable.to_numpy())
        return reasons

    def _find_note_rows(self, batch: RowBatch, columns: dict[str, pa.Array]) -> np.ndarray:
        """Flag an order's section headings and notes, which have no product, quantity or money."""
        if not (self._source.continuation_lines and "product" in columns and "quantity" in columns):
            return np.zeros(len(batch), bool)
        return is_blank(columns["product"]) & flag_zero_rows(batch.columns)

    def _sum_previous_lines(self) -> tuple[int, int]:
        """Return the line count and the money of the earlier batches, without their totals rows."""
        sums = list(self.statistics.days.values())
        sums += [reason_sums for reason, reason_sums in self.statistics.set_aside.items() if reason != TOTALS_REASON]
        return sum(line_count for line_count, _ in sums), sum(amount for _, amount in sums)

    def _find_dropped_rows(self, columns: dict[str, pa.Array], days: np.ndarray) -> FaultMasks:
        """Flag the days and orders that the comparison with other files excludes."""
        masks: FaultMasks = {}
        for reason in sorted(set(self._dropped.days.values())):
            dropped_days = [day for day, day_reason in self._dropped.days.items() if day_reason == reason]
            masks[reason, ""] = np.isin(days, dropped_days)
        if self._dropped.orders:
            order_hashes = compute_fingerprints(pa.table(columns)).order
            is_superseded = order_hashes.isin(np.array(self._dropped.orders, np.uint64)).to_numpy()
            masks[OVERLAP_REASON, ""] = masks.get((OVERLAP_REASON, ""), False) | is_superseded
        return masks

    def _build_set_aside_rows(self, batch: RowBatch, sales: pa.Table, reasons: pd.DataFrame) -> pd.DataFrame | None:
        rows = reasons.index.to_numpy()
        if not len(rows):
            return None
        count_set_aside_lines(self.statistics, reasons.reason, get_column_or_zeros(sales, "amount", np.int64)[rows])
        reasons = reasons.reset_index(drop=True)
        columns = {
            "file": self.statistics.file,
            "line": batch.line_numbers[rows],
            "reason": reasons.reason,
            "column_at_fault": reasons.column,
        }
        for role in SET_ASIDE_ROLES:
            if role in batch.columns:
                columns[role] = convert_to_text(batch.columns[role].take(rows)).to_pandas()
        return pd.DataFrame(columns)

    def _record_reversals(
        self, sales: pa.Table, status: np.ndarray, is_kept: np.ndarray, cancelled_rows: pd.Index
    ) -> None:
        is_refunded = status == Status.REFUNDED
        rows = np.union1d(np.flatnonzero(is_kept & is_refunded), cancelled_rows).astype(int)
        if len(rows):
            reversals = compute_fingerprints(sales.take(rows)).assign(
                refunded=is_refunded[rows], cancelled=~is_kept[rows]
            )
            self.reversals.append(reversals)

    def _record_refusals(self, set_aside: pa.Table, reasons: pd.Series, fields: list[str]) -> None:
        """Record the refusals on set-aside lines: a customer who refuses on a cancelled order has still refused.

        The cells of a line with extra cells may have shifted, so its answer is unknown and counts as a refusal.
        """
        for field in fields:
            is_refusal = (
                np.asarray(pc.equal(set_aside[field].cast(pa.string()), NO))
                | (reasons == EXTRA_CELLS_REASON).to_numpy()
            )
            rows = set_aside.filter(is_refusal)
            rows = rows.filter(~is_blank(rows["customer"].combine_chunks()))
            if len(rows):
                columns = {
                    "customer": rows["customer"].cast(pa.string()),
                    "field": pa.repeat(field, len(rows)),
                    "day": get_column_or_zeros(rows, "day", np.int32).clip(0),
                }
                self.refusals.append(pa.table(columns))

    def _record_currencies(self, columns: dict[str, pa.Array], is_kept: np.ndarray) -> None:
        currencies = set(self.statistics.currencies)
        money_role = "amount" if "amount" in columns else "unit_price"
        if "currency" in columns:
            codes, _ = factorize_column(convert_to_text(columns["currency"].filter(is_kept)))
            currencies.update(map(normalize_currency, codes.to_pylist()))
        elif money_role in columns:
            currencies |= find_currencies(columns[money_role])
        self.statistics.currencies = sorted(currencies - {""})


def _is_allowed(values: pa.Array, allowed_keys: set[str]) -> np.ndarray:
    return np.array([normalize_word(value) in allowed_keys for value in values.to_pylist()], bool)
