"""Resolves each line's cost of goods, and computes gross margins from the costs.

A line is costed if it has a plausible cost. In the ledger's tables a cost of 0 means that it has none. The ledger
keeps the costed lines' sums apart from the rest, so that it does not depend on the margin that is assumed for the rest.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from tillwise.analysis.ledger.text import get_indices, map_distinct_values
from tillwise.schemas.ledger_records import MONEY_UNIT

COSTED_COLUMNS = ("costed_spend", "costed_margin")
# A ratio of cost to amount beyond these bounds is a placeholder, another currency unit, or the cost of a whole case.
MIN_COST_RATIO = 0.01
MAX_COST_RATIO = 3.0


class LineCosts(NamedTuple):
    """Arrays of shape (line_count,). A line whose amount is 0 has no cost, and is neither missing nor implausible."""

    cost: np.ndarray  # in the ledger's integer money, with the sign of the amount; 0 unless the line is costed
    is_missing: np.ndarray
    is_implausible: np.ndarray


def compute_gross_margin[T: (np.ndarray, pd.Series)](
    spend: T, costed_spend: T, costed_margin: T, fallback_margin: float
) -> T:
    """Compute the gross margin of lines, visits or any sums of them, in the unit of the arguments.

    Args:
        spend: The amount of all lines.
        costed_spend: The amount of the costed lines.
        costed_margin: Their amount less their cost.
        fallback_margin: The gross margin of the other lines, as a fraction of their amount.

    >>> compute_gross_margin(np.array([100.0]), np.array([60.0]), np.array([6.0]), 0.5)
    array([26.])
    """
    return costed_margin + fallback_margin * (spend - costed_spend)


def build_costed_columns(amount: np.ndarray, cost: np.ndarray) -> dict[str, np.ndarray]:
    """Return each line's term of the `COSTED_COLUMNS`. The arrays have shape (line_count,)."""
    costed_spend = np.where(cost != 0, amount, 0)
    return {"costed_spend": costed_spend, "costed_margin": costed_spend - cost}


def select_plausible_costs(amount: np.ndarray, *candidates: np.ndarray) -> LineCosts:
    """Give each line the first of `candidates` that is plausible for its amount.

    Args:
        amount: In the ledger's integer money, shape (line_count,).
        *candidates: Costs in the same unit and of either sign, with 0 or NaN for none, each of shape (line_count,).
    """
    magnitude = np.abs(amount)
    cost = np.zeros(len(amount), np.int64)
    has_candidate = np.zeros(len(amount), bool)
    for candidate in map(np.abs, reversed(candidates)):
        is_plausible = (candidate >= MIN_COST_RATIO * magnitude) & (candidate <= MAX_COST_RATIO * magnitude)
        is_plausible &= candidate > 0
        cost[is_plausible] = np.rint(candidate[is_plausible])
        has_candidate |= candidate > 0
    lacks_cost = (cost == 0) & (amount != 0)
    return LineCosts(cost * np.sign(amount), lacks_cost & ~has_candidate, lacks_cost & has_candidate)


def resolve_line_costs(columns: Mapping[str, pa.Array], product_table: pd.DataFrame | None) -> LineCosts | None:
    """Take each line's own cost, or else its product's cost per unit times its quantity.

    Args:
        columns: The columns of a `Sale` table. Without `quantity`, a line is one unit.
        product_table: The `ListedProduct` table. A product with several costs has their median.

    Returns:
        None if neither table has costs, or if the sales have no amounts.
    """
    candidates = []
    if "cost" in columns:
        candidates.append(columns["cost"].to_numpy())
    if product_table is not None and "cost" in product_table and "product" in columns:
        unit_costs = product_table.groupby("product").cost.median()
        padded_costs = np.append(unit_costs.to_numpy() * MONEY_UNIT, np.nan)  # index −1 selects NaN
        product_ids = unit_costs.index.to_series()
        line_costs = map_distinct_values(columns["product"], lambda ids: padded_costs[get_indices(ids, product_ids)])
        quantity = columns["quantity"].to_numpy() if "quantity" in columns else 1
        candidates.append(line_costs * quantity)
    if not candidates or "amount" not in columns:
        return None
    return select_plausible_costs(columns["amount"].to_numpy(), *candidates)


def compute_product_margins(
    product_codes: np.ndarray, costed_spend: np.ndarray, costed_margin: np.ndarray, product_count: int
) -> np.ndarray:
    """Compute each product's gross margin as a fraction of its costed sales, or NaN if those are not positive.

    Args:
        product_codes: Each row's product, or −1, shape (row_count,).
        costed_spend: Shape (row_count,).
        costed_margin: In the same unit, shape (row_count,).
        product_count: The length of the result.
    """
    spend = np.bincount(product_codes + 1, costed_spend, product_count + 1)[1:]
    margin = np.bincount(product_codes + 1, costed_margin, product_count + 1)[1:]
    return np.divide(margin, spend, out=np.full(product_count, np.nan), where=spend > 0)
