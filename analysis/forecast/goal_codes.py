"""Resolves a goal's category, brand and product names to the ledger's codes."""

from collections.abc import Sequence

import pandas as pd

from tillwise.runtime.errors.forecast_errors import GoalColumnMissingError, UnknownGoalNameError
from tillwise.schemas.forecast_records import Goal


def resolve_goal_codes(
    product_table: pd.DataFrame | None,
    category_table: pd.DataFrame | None,
    *,
    categories: Sequence[str] = (),
    brands: Sequence[str] = (),
    products: Sequence[str] = (),
) -> Goal:
    """Look up names in the ledger's `Product` and `Category` tables. Only product ids are case-sensitive.

    Raises:
        GoalColumnMissingError: The sales have no values for a column that the goal uses.
        UnknownGoalNameError: A name is not in its table.
    """
    product_codes = _find_codes(product_table, "product", products)
    brand_product_codes = _find_codes(product_table, "brand", brands)
    category_codes = _find_codes(category_table, "category", categories)
    return Goal(products=sorted({*product_codes, *brand_product_codes}), categories=category_codes)


def _find_codes(table: pd.DataFrame | None, column: str, names: Sequence[str]) -> list[int]:
    """Return the index of each row of `table` whose `column` is one of `names`."""
    if not names:
        return []
    if table is None or column not in table:
        raise GoalColumnMissingError(column)
    table_names = table[column][table[column] != ""].dropna()
    if table_names.empty:
        raise GoalColumnMissingError(column)
    requested_keys = pd.Series(names, dtype="str").str.strip()
    table_keys = table_names
    if column != "product":
        requested_keys = requested_keys.str.casefold()
        table_keys = table_keys.str.casefold()
    missing_indices = requested_keys.index[~requested_keys.isin(table_keys)]
    if len(missing_indices) > 0:
        raise UnknownGoalNameError(column, names[missing_indices[0]], table_names.unique().tolist())
    return table_names.index[table_keys.isin(requested_keys)].tolist()
