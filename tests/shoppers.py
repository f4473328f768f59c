"""Simulated customers whose true visit rates and spends are known."""

from datetime import date

import numpy as np
import pandas as pd

from tillwise.schemas.ledger_records import MONEY_UNIT
from tillwise.schemas.periods import Period, to_date, to_day

OPENING_DAY = to_day(date(2023, 1, 2))
MAX_VISIT_PROBABILITY = 0.45


def build_period(start_offset, day_count, name="V"):
    """Build the period that starts `start_offset` days after the shop's opening."""
    return Period(
        name=name, start=to_date(OPENING_DAY + start_offset), end=to_date(OPENING_DAY + start_offset + day_count)
    )


def build_visit_table(rows):
    """Build a `Visit` table from rows of (customer, days since the opening, amount)."""
    lines = pd.DataFrame(rows, columns=["customer", "day", "amount"])
    lines = lines.assign(
        day=lines.day + OPENING_DAY, purchases=lines.amount > 0, spend=(lines.amount * MONEY_UNIT).round()
    )
    table = lines.groupby(["customer", "day"], as_index=False).agg({"purchases": "max", "spend": "sum"})
    return table.astype({"customer": np.int32, "day": np.int32, "purchases": np.int32, "spend": np.int64})


def simulate_steady_shop(customer_count, day_count, seed=0, traffic=None):
    """Simulate customers with constant visit rates.

    Args:
        traffic: A factor on each day's visit probability, shape (day_count,).

    Returns:
        The `Visit` table, and each customer's true mean spend per day.
    """
    rng = np.random.default_rng(seed)
    visit_probabilities = rng.gamma(0.9, 0.04, customer_count).clip(max=MAX_VISIT_PROBABILITY)
    mean_amounts = rng.lognormal(3, 0.4, customer_count)
    daily_probabilities = visit_probabilities[:, None] * (1 if traffic is None else traffic)
    customers, days = np.nonzero(rng.random((customer_count, day_count)) < daily_probabilities)
    amounts = (mean_amounts[customers] * rng.gamma(4, 0.25, len(days))).round(2)
    visits = build_visit_table({"customer": customers, "day": days, "amount": amounts})
    return visits, visit_probabilities * mean_amounts
