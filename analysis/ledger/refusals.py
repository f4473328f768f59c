"""Combines the answers on consent from the sales and from the customer table."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tillwise.analysis.ledger.text import get_indices, is_blank, is_in
from tillwise.schemas.sales import NO, PRESUMED, YES

NEVER = -1  # the day of the latest yes of a customer who gave none


def collect_refusals(sales: pa.Table) -> pa.Table | None:
    """Return each customer's latest refusal for each consent field of a `Sale` table, or None if there is none.

    Returns:
        The columns `customer`, `field` and `day`. Without dates, `day` is 0.
    """
    tables = []
    for field in sales.column_names:
        if not field.startswith("consent"):
            continue
        id_columns = [name for name in ("customer", "day") if name in sales.column_names]
        rows = sales.select(id_columns).filter(pc.equal(sales[field], NO))
        rows = rows.filter(~is_blank(rows["customer"]))
        if not len(rows):
            continue
        days = rows["day"] if "day" in id_columns else np.zeros(len(rows), np.int32)
        refusals = pa.table({"customer": rows["customer"].cast(pa.string()), "day": days})
        latest = refusals.group_by("customer", use_threads=False).aggregate([("day", "max")])
        fields = pa.repeat(field, len(latest))
        tables.append(pa.table({"customer": latest["customer"], "field": fields, "day": latest["day_max"]}))
    return pa.concat_tables(tables) if tables else None


def resolve_answers(
    customer_ids: pd.Series,
    field: str,
    details: pd.DataFrame,
    refusals: pd.DataFrame | None,
    customer_table: pd.DataFrame | None,
    *,
    requires_opt_in: bool,
    first_day: int,
) -> tuple[np.ndarray, pd.Series]:
    """Find who has agreed on one consent field, and whose refusal is in force.

    A refusal in the sales is withdrawn only by a yes on a later day under exactly the same id. A refusal without a
    valid date, or in the customer table, cannot be shown to be older than a yes, so it always stays in force.

    Args:
        customer_ids: All ids of the sales, shape (customer_count,).
        field: "consent", or a channel's field such as "consent_email".
        details: A `CardDetail` table whose `customer` is an index into `customer_ids`.
        refusals: `customer`, `field` and `day` of the refusals on all lines that were read, kept or not.
        customer_table: The `ListedCustomer` table.
        requires_opt_in: If false, a blank in an opt-out column counts as a yes.
        first_day: The first day of sales, in days since 1970-01-01. An earlier day is not a valid date.

    Returns:
        Whether each customer has given a yes, shape (customer_count,), and the ids whose refusal is in force, spelled
        as their source has them. The refusals take precedence.
    """
    positive_answers = [YES] if requires_opt_in else [YES, PRESUMED]
    answers = details[details.field == field]
    has_agreed = np.zeros(len(customer_ids), bool)
    has_agreed[answers.customer[answers.value.isin(positive_answers)]] = True
    refused_ids = [customer_ids[:0]]

    if refusals is not None:
        explicit = answers[answers.value == YES]
        last_yes_day = np.full(len(customer_ids) + 1, NEVER)  # the last element is for ids that are not in the sales
        np.maximum.at(last_yes_day, explicit.customer.to_numpy(), explicit.last_day.to_numpy())
        refusals = refusals[refusals.field == field]
        days = refusals.day.to_numpy()
        is_withdrawn = (days >= first_day) & (days < last_yes_day[get_indices(refusals.customer, customer_ids)])
        refused_ids.append(refusals.customer[~is_withdrawn])

    if customer_table is not None and field in customer_table:
        has_agreed |= is_in(customer_ids, customer_table.customer[customer_table[field].isin(positive_answers)])
        refused_ids.append(customer_table.customer[customer_table[field] == NO])
    return has_agreed, pd.concat(refused_ids, ignore_index=True)
