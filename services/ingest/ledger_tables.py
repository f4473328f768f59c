"""Joins the partitions' aggregates and the user's lookup tables into the ledger's tables and summary."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from tillwise.analysis.ledger.aggregation import merge_card_activity
from tillwise.analysis.ledger.catalogue import ItemCatalogue, build_catalogue
from tillwise.analysis.ledger.daily_totals import find_trading_span, sum_customer_days
from tillwise.analysis.ledger.outlier_lines import subtract_outliers
from tillwise.analysis.ledger.partitions import PartitionAggregates
from tillwise.schemas.ingest import ExclusionRules
from tillwise.schemas.ledger_notes import LateLinesNote, OutlierLinesNote
from tillwise.schemas.ledger_records import MONEY_UNIT, ExclusionKind, LedgerSummary, MoneyTotals, RowCounts
from tillwise.schemas.periods import to_date
from tillwise.services.ingest.ledger_customers import (
    CustomerSelection,
    LookupFrames,
    describe_customers,
    select_customers,
)

FIELDS = ("customer", "date", "amount", "basket", "product", "category", "quantity", "store", "cost")
DETAIL_DTYPES = {"customer": np.int32, "field": "str", "value": "str", "lines": np.int64, "last_day": np.int32}
OUTLIER_REASON = "implausible amount"


@dataclass(frozen=True)
class LedgerTables:
    """The tables of `schemas.ledger` and `schemas.health`. One that the sales cannot supply is None.

    Attributes:
        cards: The `CardActivity` of every card, excluded or not.
        card_codes: The customer code of each row of the partitions' concatenated `CardActivity` tables.
        excluded_customers: The `Customer` table of the excluded cards, if there are any.
        all_card_codes: Like `card_codes`, with the excluded cards numbered after the customers.
        all_days: The `Day` table of all kept lines.
        trading_days: Its rows from the first sale to the last.
        suspect_lines: The outliers, in dates and currency units.
    """

    customers: pd.DataFrame
    cards: pd.DataFrame
    card_codes: np.ndarray
    excluded_customers: pd.DataFrame | None
    all_card_codes: np.ndarray
    catalogue: ItemCatalogue
    all_days: pd.DataFrame | None
    trading_days: pd.DataFrame | None
    store_days: pd.DataFrame | None
    card_days: pd.DataFrame | None
    suspect_cards: pd.DataFrame
    suspect_lines: pd.DataFrame | None
    summary: LedgerSummary


def join_partitions(
    partitions: Sequence[PartitionAggregates],
    lookups: LookupFrames,
    rules: ExclusionRules,
    days: pd.DataFrame,
    summary: LedgerSummary,
) -> LedgerTables:
    """Build the ledger's tables, and complete the `Day` table and the summary of the parsed sales."""
    catalogue = build_catalogue(
        [partition.items for partition in partitions],
        lookups.products,
        rules.exclude.categories or (),
        validate_categories=rules.validate_categories,
    )
    outliers = _concatenate_outliers(partitions)
    if outliers is not None:
        days = subtract_outliers(days, outliers)
        summary = _set_outliers_aside(summary, outliers, days)

    activity, card_indices = merge_card_activity([partition.cards for partition in partitions])
    details = _merge_details(partitions, card_indices)
    selection = select_customers(activity, details, lookups, rules, summary, open_day_count=len(days))
    customers, attribute_notes = describe_customers(
        activity.customer, selection, details, lookups.customers, catalogue.stores, summary
    )
    complement = replace(selection, is_kept=~selection.is_kept)
    all_codes = np.where(selection.is_kept, selection.codes, len(customers) + complement.codes).astype(np.int32)
    excluded_customers = None
    if complement.is_kept.any():
        excluded_customers, _ = describe_customers(
            activity.customer, complement, details, lookups.customers, catalogue.stores, summary
        )
    notes = (*summary.notes, *selection.opt_out_notes, *attribute_notes, *catalogue.notes, *selection.suspect_notes)
    summary = _add_counts(summary, activity, selection, catalogue).model_copy(update={"notes": notes})

    trading_days = days
    store_days = None
    card_days = None
    if summary.has_visits:
        store_days = pa.concat_tables(partition.store_days for partition in partitions).to_pandas()
        card_counts = {day: count for partition in partitions for day, count in partition.cards_by_day.items()}
        card_days = sum_customer_days(activity, card_counts)
        trading_days, summary = _restrict_to_trading_days(days, store_days, summary)
    has_dates = "date" in summary.fields
    return LedgerTables(
        customers=customers,
        cards=activity,
        card_codes=selection.codes[card_indices],
        excluded_customers=excluded_customers,
        all_card_codes=all_codes[card_indices],
        catalogue=catalogue,
        all_days=days if has_dates else None,
        trading_days=trading_days if has_dates else None,
        store_days=store_days,
        card_days=card_days,
        suspect_cards=selection.suspect_cards,
        suspect_lines=None if outliers is None else _convert_outlier_units(outliers),
        summary=summary,
    )


def _concatenate_outliers(partitions: Sequence[PartitionAggregates]) -> pd.DataFrame | None:
    tables = [partition.outliers for partition in partitions if partition.outliers is not None]
    if not sum(map(len, tables)):
        return None
    outliers = pa.concat_tables(tables).to_pandas()
    return outliers.sort_values(list(outliers), ignore_index=True)


def _set_outliers_aside(summary: LedgerSummary, outliers: pd.DataFrame, remaining_days: pd.DataFrame) -> LedgerSummary:
    """Move the outliers from the kept lines and money to those set aside."""
    assert summary.money, "only sales with amounts have outliers"
    rows = RowCounts(
        read=summary.rows.read,
        kept=summary.rows.kept - len(outliers),
        set_aside=summary.rows.set_aside | {OUTLIER_REASON: len(outliers)},
    )
    money = MoneyTotals(
        read=summary.money.read,
        kept=int(remaining_days.amount.sum()) / MONEY_UNIT,
        set_aside=summary.money.set_aside | {OUTLIER_REASON: int(outliers.amount.sum()) / MONEY_UNIT},
    )
    note = OutlierLinesNote(line_count=len(outliers))
    return summary.model_copy(update={"rows": rows, "money": money, "notes": (*summary.notes, note)})


def _convert_outlier_units(outliers: pd.DataFrame) -> pd.DataFrame:
    if "day" in outliers:
        outliers = outliers.assign(day=outliers.day.map(to_date)).rename(columns={"day": "date"})
    return outliers.assign(amount=outliers.amount / MONEY_UNIT)


def _merge_details(partitions: Sequence[PartitionAggregates], card_indices: np.ndarray) -> pd.DataFrame:
    """Combine the `CardDetail` tables, sorted by value, with `customer` as an index into all cards."""
    tables = []
    offset = 0
    for partition in partitions:
        if partition.details is not None:
            global_indices = card_indices[offset:][partition.details["customer"].to_numpy()]
            tables.append(partition.details.set_column(0, "customer", pa.array(global_indices)))
        offset += len(partition.cards)
    if not tables:
        return pd.DataFrame(columns=list(DETAIL_DTYPES)).astype(DETAIL_DTYPES)
    grouped = pa.concat_tables(tables).group_by(["customer", "field", "value"], use_threads=False)
    details = grouped.aggregate([("lines", "sum"), ("last_day", "max")])
    details = details.rename_columns({"lines_sum": "lines", "last_day_max": "last_day"})
    return details.sort_by("value").to_pandas()


def _add_counts(
    summary: LedgerSummary, activity: pd.DataFrame, selection: CustomerSelection, catalogue: ItemCatalogue
) -> LedgerSummary:
    excluded = selection.exclusions
    anonymous_line_count = summary.rows.kept - int(activity.lines[selection.is_kept].sum())
    if catalogue.excluded:
        excluded = {ExclusionKind.CATEGORIES.value: catalogue.excluded} | excluded
        anonymous_line_count -= catalogue.excluded.lines
    fields = {*summary.fields, *catalogue.codes}
    if catalogue.costs is not None:
        fields.add("cost")
    counts = {
        "fields": tuple(field for field in FIELDS if field in fields),
        "customers": int(selection.is_kept.sum()),
        "products": 0 if catalogue.products is None else len(catalogue.products),
        "categories": 0 if catalogue.categories is None else len(catalogue.categories),
        "margin": None if catalogue.costs is None else catalogue.costs.margin,
        "excluded": excluded,
        "anonymous_lines": anonymous_line_count,
        "suspect_cards": len(selection.suspect_cards),
        "last_sale": summary.last_day,
    }
    return summary.model_copy(update=counts)


def _restrict_to_trading_days(
    days: pd.DataFrame, store_days: pd.DataFrame, summary: LedgerSummary
) -> tuple[pd.DataFrame, LedgerSummary]:
    """Return the `Day` table from the first sale to the last, and the summary with the figures of that span."""
    first_day, last_day = find_trading_span(store_days) or (days.day.min(), days.day.max())
    sold = float(store_days.money[store_days.day <= last_day].sum() / MONEY_UNIT)
    notes = summary.notes
    late_line_count = int(days.lines[days.day > last_day].sum())
    if late_line_count:
        notes += (LateLinesNote(last_sale=to_date(last_day), line_count=late_line_count),)
    trading_days = days[days.day.between(first_day, last_day)].reset_index(drop=True)
    return trading_days, summary.model_copy(update={"last_sale": to_date(last_day), "sold": sold, "notes": notes})
