"""Measures the calibration of the purchase probability, also by stage, and of the day of the next visit.

Each split is forecast from the sales before it. The next visit is evaluated where the sales cover two more periods:
half of the customers should have visited by that day, and a visit on the day itself counts as half.
"""

import numpy as np
import pandas as pd

from benchmarks.forecast_data import list_test_periods, load_ledgers
from benchmarks.harness import print_table
from tillwise.library import Period
from tillwise.library.forecast_api import score_customers
from tillwise.schemas.forecast_records import STAGES

PROBABILITY_BINS = (0, 0.1, 0.3, 0.5, 0.7, 0.9, 1)
WAIT_BINS = (0, 7, 21, 56, np.inf)  # in days
MIN_BIN_SIZE = 200  # a smaller bin is left blank
RATE_COLUMNS = ["chance_active", "has_bought"]


def evaluate_visits(visits: pd.DataFrame, period: Period) -> pd.DataFrame:
    """Return each customer's forecast and outcome."""
    scores = score_customers(visits, length=f"{period.days} days", start=period.start).set_index("customer")
    future_visits = visits[(visits.day >= period.start_day) & (visits.purchases > 0)]
    actual_wait = future_visits.groupby("customer").day.min() - period.start_day + 1
    actual_wait = actual_wait.reindex(scores.index).fillna(np.inf)
    forecast_wait = (scores.next_visit - pd.Timestamp(period.start)).dt.days + 1
    if period.start_day + 2 * period.days > visits.day.max():
        forecast_wait[:] = np.nan
    has_visited = (actual_wait < forecast_wait) + (actual_wait == forecast_wait) / 2
    return scores[["stage", "chance_active"]].assign(
        has_bought=actual_wait <= period.days,
        forecast_wait=forecast_wait,
        has_visited=has_visited.where(forecast_wait.notna()),
    )


def format_rates(forecast_rate: float, actual_rate: float) -> str:
    return "" if np.isnan(forecast_rate) else f"{forecast_rate:.0%}, {actual_rate:.0%}"


def summarize_probabilities(name: str, splits: list[pd.DataFrame]) -> dict[str, object]:
    table = pd.concat(splits)
    bins = table.groupby(pd.cut(table.chance_active, PROBABILITY_BINS), observed=False)[RATE_COLUMNS]
    row: dict[str, object] = {"Data": name, "Splits": len(splits)}
    for interval, rates in bins.mean().where(bins.size() >= MIN_BIN_SIZE).iterrows():
        row[f"{interval.left:.0%} to {interval.right:.0%}"] = format_rates(*rates)
    mean_error = np.mean([abs(split.chance_active.mean() - split.has_bought.mean()) for split in splits])
    row["One split's mean is off by"] = f"{100 * mean_error:.1f} points"
    return row


def summarize_stages(name: str, table: pd.DataFrame) -> dict[str, object]:
    stage_rates = table.groupby("stage")[RATE_COLUMNS].mean().reindex(STAGES).dropna()
    return {"Data": name} | {stage: format_rates(*rates) for stage, rates in stage_rates.iterrows()}


def summarize_waits(name: str, table: pd.DataFrame) -> dict[str, object]:
    bins = table.has_visited.groupby(pd.cut(table.forecast_wait, WAIT_BINS))
    row: dict[str, object] = {"Data": name, "All": f"{table.has_visited.mean():.0%}"}
    for interval, share in bins.mean()[bins.size() >= MIN_BIN_SIZE].items():
        row[f"From day {interval.left + 1:.0f}"] = f"{share:.0%}"
    return row


def main() -> None:
    probability_rows = []
    stage_rows = []
    wait_rows = []
    for name, ledger in load_ledgers():
        splits = [evaluate_visits(ledger.visits, period) for period in list_test_periods(ledger)]
        table = pd.concat(splits)
        probability_rows.append(summarize_probabilities(name, splits))
        stage_rows.append(summarize_stages(name, table))
        if table.forecast_wait.notna().any():
            wait_rows.append(summarize_waits(name, table))
    tables = {
        "The mean chance of a purchase, and the share who bought:": probability_rows,
        "The same, by stage:": stage_rows,
        "The share who had come by their next visit:": wait_rows,
    }
    for title, rows in tables.items():
        print(title, end="\n\n")
        print_table(rows)


if __name__ == "__main__":
    main()
