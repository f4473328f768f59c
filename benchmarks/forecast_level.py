"""Measures the error of the spend level, and the coverage of its 95% interval.

A split's top customers have the highest forecast, and number a tenth of the previous period's buyers. The error is
ln(their actual spend ÷ their forecast). With a lead time, the sales end half a period before the start.
"""

import numpy as np
import pandas as pd

from benchmarks.forecast_data import list_test_periods, load_ledgers, sum_period_spend
from benchmarks.harness import print_table
from tillwise.library import Period
from tillwise.library.forecast_api import score_customers

DAYS_PER_YEAR = 365
DAYS_PER_MONTH = 30.4
MONTHLY_INFLATION_RATES = (-0.02, 0, 0.02)
MIN_TOP_CUSTOMERS = 20
Z_95 = 1.96


def evaluate_level(visits: pd.DataFrame, period: Period, lead_days: int = 0) -> dict[str, float]:
    until = period.start_day - lead_days
    scores = score_customers(visits[visits.day < until], length=f"{period.days} days", start=period.start)
    buyer_count = visits.customer[visits.day.between(until - period.days, until - 1)].nunique()
    top_customers = scores.nlargest(max(buyer_count // 10, MIN_TOP_CUSTOMERS), "expected_spend")
    actual_spend = sum_period_spend(visits, period).reindex(top_customers.customer).sum()
    error = np.log(actual_spend / top_customers.expected_spend.sum())
    return {"error": error, "spread": scores.attrs["level"]["spread"]}


def summarize_results(name: str, results: list[dict[str, float]]) -> dict[str, object]:
    table = pd.DataFrame(results)
    return {
        "Data": name,
        "Splits": len(table),
        "Mean error": f"{table.error.mean():+.2f}",
        "Root mean square": f"{np.sqrt((table.error**2).mean()):.2f}",
        "Mean spread": f"{table.spread.mean():.2f}",
        "Interval holds": f"{(table.error.abs() <= Z_95 * table.spread).mean():.0%}",
    }


def apply_inflation(visits: pd.DataFrame, period: Period, monthly_rate: float) -> pd.DataFrame:
    """Return the visits from one year before `period` on, with spend inflated at `monthly_rate`."""
    visits = visits[visits.day >= period.start_day - DAYS_PER_YEAR]
    months = (visits.day - period.start_day) / DAYS_PER_MONTH
    return visits.assign(spend=(visits.spend * (1 + monthly_rate) ** months).astype(np.int64))


def main() -> None:
    rows = []
    inflation_rows = []
    real_results = []
    for name, ledger in load_ledgers():
        visits = ledger.visits
        periods = list_test_periods(ledger)
        results = [evaluate_level(visits, period) for period in periods]
        lead_results = [evaluate_level(visits, period, lead_days=period.days // 2) for period in periods]
        rows.append(summarize_results(name, results))
        rows.append(summarize_results(f"{name}, with a lead", lead_results))
        if not name.startswith("Simulated"):
            real_results += results
            continue
        periods = [period for period in periods if period.start_day - DAYS_PER_YEAR >= visits.day.min()]
        for rate in MONTHLY_INFLATION_RATES:
            results = [evaluate_level(apply_inflation(visits, period, rate), period) for period in periods]
            inflation_rows.append(summarize_results(f"{name}, one year, prices {rate:+.0%} a month", results))
    print_table([*rows, summarize_results("All real sales, without a lead", real_results), *inflation_rows])


if __name__ == "__main__":
    main()
