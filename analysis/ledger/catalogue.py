"""Lists the products, categories and stores of all partitions. Memory is proportional to them, not to the lines."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tillwise.analysis.ledger.attributes import resolve_attributes
from tillwise.analysis.ledger.exclusions import validate_excluded_categories
from tillwise.analysis.ledger.margins import compute_product_margins
from tillwise.analysis.ledger.text import (
    get_indices,
    is_in,
    is_in_normalized,
    normalize_column,
    normalize_text,
    to_string_array,
)
from tillwise.schemas.ledger_notes import CostCoverageNote, LowCostCoverageNote
from tillwise.schemas.ledger_records import MONEY_UNIT, ExclusionSummary
from tillwise.schemas.notes import Note

OPTIONAL_ATTRIBUTES = ("brand", "parent_product")
MAX_UNCOSTED_SHARE = 0.2  # of the lines; above it, the note on the costs is a warning


@dataclass(frozen=True)
class ItemCatalogue:
    """The `Product`, `Category` and `Store` tables. One that the sales cannot supply is None.

    Attributes:
        codes: By column, the code of each row of the partitions' concatenated `SoldItem` tables.
        excluded: What the excluded categories matched, if any are configured.
        costs: The totals of the cost of goods, if the sales have one. It is also in `notes`.
    """

    products: pd.DataFrame | None
    categories: pd.DataFrame | None
    stores: pd.DataFrame | None
    codes: dict[str, np.ndarray]
    excluded: ExclusionSummary | None
    notes: list[Note]
    costs: CostCoverageNote | None


def find_excluded_products(product_table: pd.DataFrame | None, excluded_categories: Sequence[str]) -> pa.Array:
    """List the products that any row of the product table assigns to an excluded category."""
    if product_table is None:
        return pa.array([], pa.string())
    is_excluded = is_in_normalized(to_string_array(product_table.category), excluded_categories)
    return to_string_array(product_table["product"][is_excluded]).unique()


def build_catalogue(
    item_tables: Sequence[pa.Table],
    product_table: pd.DataFrame | None,
    excluded_categories: Sequence[str],
    *,
    validate_categories: bool,
) -> ItemCatalogue:
    """Combine the partitions' `SoldItem` tables with the user's `ListedProduct` table.

    Raises:
        UnmatchedCategoryError: `validate_categories` is true, and an excluded category matches no sale.
    """
    items = _fill_categories(pa.concat_tables(item_tables), product_table, excluded_categories)
    kept_items = items.filter(pc.invert(items["excluded"]))
    excluded_items = items.filter(items["excluded"])
    kept_totals = _merge_category_spellings(_sum_items(kept_items, ["category"]))
    excluded_totals = _merge_category_spellings(_sum_items(excluded_items, ["category"]))
    if validate_categories:
        validate_excluded_categories(excluded_categories, [*kept_totals.category, *excluded_totals.category])
    categories = kept_totals[["category"]]
    stores = _sum_items(kept_items, ["store"])[["store"]]

    codes = {}
    products = None
    notes: list[Note] = []
    if "product" in items.column_names:
        listed_ids = find_excluded_products(product_table, excluded_categories)
        excluded_ids = pa.concat_arrays([listed_ids, excluded_items["product"].combine_chunks()])
        products, notes = _build_products(kept_items, excluded_ids, product_table, categories)
        codes["product"] = get_indices(items["product"], products["product"])
    if len(categories):
        codes["category"] = _encode_categories(to_string_array(items["category"]), categories)
    if len(stores):
        codes["store"] = get_indices(items["store"], stores.store)

    costs = None
    if "costed_spend" in items.column_names:
        costs = _summarize_costs(kept_items)
        notes.append(costs)
    if costs is not None and products is not None:
        products["margin"] = compute_product_margins(
            codes["product"], items["costed_spend"].to_numpy(), items["costed_margin"].to_numpy(), len(products)
        )

    excluded = None
    if excluded_categories:
        excluded = summarize_exclusion(len(excluded_categories), excluded_totals.lines, excluded_totals.money)
    return ItemCatalogue(
        products=products,
        categories=categories if len(categories) else None,
        stores=stores if len(stores) else None,
        codes=codes,
        excluded=excluded,
        notes=notes,
        costs=costs,
    )


def summarize_exclusion(listed_count: int, line_counts: pd.Series, amounts: pd.Series) -> ExclusionSummary:
    """Total what one kind of exclusion matched.

    Args:
        listed_count: The number of ids or names that the user gave.
        line_counts: The lines of each matched card or category.
        amounts: The money of each, in the ledger's units.
    """
    money = int(amounts.sum()) / MONEY_UNIT
    return ExclusionSummary(listed=listed_count, matched=len(line_counts), lines=int(line_counts.sum()), money=money)


def _summarize_costs(items: pa.Table) -> CostCoverageNote:
    names = ["lines", "missing_costs", "implausible_costs", "costed_spend", "costed_margin"]
    totals = items.select(names).to_pandas().sum()
    is_coverage_low = totals.missing_costs + totals.implausible_costs > MAX_UNCOSTED_SHARE * totals.lines
    note_type = LowCostCoverageNote if is_coverage_low else CostCoverageNote
    return note_type(
        line_count=totals.lines,
        missing_count=totals.missing_costs,
        implausible_count=totals.implausible_costs,
        margin=totals.costed_margin / totals.costed_spend if totals.costed_spend > 0 else None,
    )


def _build_products(
    kept_items: pa.Table, excluded_ids: pa.Array, product_table: pd.DataFrame | None, categories: pd.DataFrame
) -> tuple[pd.DataFrame, list[Note]]:
    ids = to_string_array(_sum_items(kept_items, ["product"])["product"])
    ids = ids.filter(~is_in(ids, excluded_ids))
    attributes = ["product_name", "category"]
    for attribute in OPTIONAL_ATTRIBUTES:
        if attribute in kept_items.column_names or (product_table is not None and attribute in product_table):
            attributes.append(attribute)
    value_counts = {}
    for attribute in attributes:
        counts = _sum_items(kept_items, ["product", attribute]).rename(columns={attribute: "value"})
        value_counts[attribute] = counts.assign(code=get_indices(counts["product"], ids))
    products, notes = resolve_attributes(ids, "product", value_counts, product_table)
    products = products.rename(columns={"product_name": "name"})
    products["name"] = products["name"].mask(products["name"] == "", products["product"])
    products["category"] = _encode_categories(to_string_array(products.category), categories)
    return products, notes


def _encode_categories(names: pa.Array, categories: pd.DataFrame) -> np.ndarray:
    return get_indices(normalize_column(names), normalize_column(to_string_array(categories.category)))


def _fill_categories(
    items: pa.Table, product_table: pd.DataFrame | None, excluded_categories: Sequence[str]
) -> pa.Table:
    """Fill blank categories from the product table. If that gives several, an excluded one takes precedence."""
    if product_table is None or "product" not in items.column_names:
        return items
    rows = product_table[product_table.category != ""]
    is_excluded = is_in_normalized(to_string_array(rows.category), excluded_categories)
    rows = rows.iloc[np.argsort(~is_excluded, kind="stable")]
    row_indices = pc.index_in(items["product"], to_string_array(rows["product"]))
    categories = to_string_array(rows.category).take(row_indices).fill_null("")
    if "category" in items.column_names:
        categories = pc.if_else(pc.equal(items["category"], ""), categories, items["category"])
        items = items.drop_columns("category")
    return items.append_column("category", categories)


def _sum_items(items: pa.Table, keys: Sequence[str]) -> pd.DataFrame:
    """Sum `lines` and `money` by `keys`, sorted. Rows with a blank key are dropped, so an absent key gives no rows."""
    for key in keys:
        if key not in items.column_names:
            items = items[:0].append_column(key, pa.array([], pa.string()))
    totals = items.group_by(keys, use_threads=False).aggregate([("lines", "sum"), ("money", "sum")])
    for key in keys:
        totals = totals.filter(pc.not_equal(totals[key], ""))
    totals = totals.sort_by([(key, "ascending") for key in keys])
    return totals.rename_columns({"lines_sum": "lines", "money_sum": "money"}).to_pandas()


def _merge_category_spellings(totals: pd.DataFrame) -> pd.DataFrame:
    """Merge categories such as "Drinks" and "DRINKS", under the spelling with the most lines."""
    ranked = totals.sort_values("lines", ascending=False, kind="stable")
    merged = ranked.groupby(ranked.category.map(normalize_text)).agg(
        {"category": "first", "lines": "sum", "money": "sum"}
    )
    return merged.reset_index(drop=True).sort_values("category", ignore_index=True)
