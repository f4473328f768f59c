"""Measures whether a goal's forecast ranks its buyers better than their past spend on it does.

The goals are evenly spaced among the larger half of the categories, or else among the 500 largest products. Each method
selects a tenth of the known customers, and is scored by their share of the later spend on the goal, with equal weight
per goal. Among customers who have not yet bought the goal, the baseline is the forecast for the whole shop.
"""

import numpy as np
import pandas as pd

from benchmarks.forecast_data import list_test_periods, load_ledgers
from benchmarks.harness import print_table
from tillwise.library import Period, UserError, forecast_value
from tillwise.library.frame_ledger import LedgerFrames
from tillwise.schemas.ledger_records import MONEY_UNIT

GOAL_COUNT = 8
MAX_CANDIDATE_GOALS = 500
TIE_BREAK_WEIGHT = 1e-9


def evaluate_goals(ledger: LedgerFrames, period: Period) -> list[dict[str, float]]:
    """Return one row per goal: each ranking's share of the spend in `period`, and actual ÷ forecast spend."""
    if ledger.categories is None:
        column = "product"
        argument = "products"
        names = ledger.products[column]
    else:
        column = "category"
        argument = "categories"
        names = ledger.categories[column]
    lines = ledger.lines[(ledger.lines.customer >= 0) & (ledger.lines[column] >= 0)]
    past_lines = lines[lines.day < period.start_day]
    future_lines = lines[period.contains(lines.day)]
    candidates = past_lines.groupby(column).amount.sum().nlargest(min(len(names) // 2, MAX_CANDIDATE_GOALS)).index

    def forecast_spend(**goal: str) -> pd.Series:
        return forecast_value(ledger, period, **goal).set_index("customer").sum(axis=1)

    shop_forecast = forecast_spend()

    def sum_goal_spend(period_lines: pd.DataFrame, code: int) -> pd.Series:
        spend = period_lines[period_lines[column] == code].groupby("customer").amount.sum().clip(lower=0) / MONEY_UNIT
        return spend.rename(ledger.customers.customer).reindex(shop_forecast.index, fill_value=0)

    rows = []
    for code in candidates[np.linspace(0, len(candidates) - 1, GOAL_COUNT).astype(int)]:
        try:
            goal_forecast = forecast_spend(**{argument: names[code]})
        except UserError:  # too few buyers
            continue
        past_spend = sum_goal_spend(past_lines, code)
        future_spend = sum_goal_spend(future_lines, code)
        if not future_spend.any():
            continue
        rankings = {
            "goal_forecast": goal_forecast,
            "past_spend": past_spend + TIE_BREAK_WEIGHT * shop_forecast,
            "new_goal_forecast": goal_forecast[past_spend == 0],
            "new_shop_forecast": shop_forecast[past_spend == 0],
        }
        row = {"level": future_spend.sum() / goal_forecast.sum()}
        for name, scores in rankings.items():
            selected = scores.nlargest(len(scores) // 10).index
            row[name] = future_spend[selected].sum() / future_spend.sum()
        rows.append(row)
    return rows


def summarize_ledger(name: str, ledger: LedgerFrames) -> dict[str, object]:
    periods = list_test_periods(ledger, max_splits=3)[1::2]
    table = pd.DataFrame([row for period in periods for row in evaluate_goals(ledger, period)])
    new_buyer_ratio = table.new_goal_forecast.sum() / table.new_shop_forecast.sum()
    quartiles = table.level.quantile([0.25, 0.5, 0.75])
    return {
        "Data": name,
        "Goals and splits": len(table),
        "Over past spend": f"{table.goal_forecast.sum() / table.past_spend.sum():.3f}×",
        "Ahead in": f"{(table.goal_forecast > table.past_spend).mean():.0%}",
        "New buyers, over the whole shop's forecast": f"{new_buyer_ratio:.2f}×",
        "Actual ÷ forecast, quartiles": ", ".join(f"{quartile:.2f}" for quartile in quartiles),
    }


def main() -> None:
    rows = []
    for name, ledger in load_ledgers():
        if ledger.categories is not None or ledger.products is not None:
            rows.append(summarize_ledger(name, ledger))
    print_table(rows)


if __name__ == "__main__":
    main()
