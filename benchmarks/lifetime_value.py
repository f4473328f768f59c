"""Measures the error of the horizon's spend forecast, and the coverage of its total's 95% interval.

Each split forecasts the customers known at an origin. The error is ln(forecast ÷ actual total). The RMSE is per
customer, relative to that of the past spend over the same number of days, with both sides clipped at the 99.9th
percentile of the actual spend.
"""

from math import ceil

import numpy as np
import pandas as pd

from benchmarks.forecast_data import load_ledgers, sum_period_spend
from benchmarks.harness import print_table
from tillwise.library import Period, forecast_lifetime_value
from tillwise.schemas.periods import to_date

HORIZONS = (56, 91, 182, 364)  # in days
MAX_SPLITS = 4  # per horizon
MIN_SPLIT_DISTANCE_DAYS = 28
MIN_HISTORY_DAYS = 56
MAX_PERIOD_DAYS = 91
HISTORY_PERIODS = 4
CLIP_QUANTILE = 0.999


def list_horizons(visits: pd.DataFrame) -> list[Period]:
    """List horizons that lie within the sales, and are no longer than the sales before them."""
    first_day = visits.day.min()
    end_day = visits.day.max()  # exclusive, because the last day is often incomplete
    horizons = []
    for days in HORIZONS:
        origins = np.arange(first_day + max(days, MIN_HISTORY_DAYS), end_day - days + 1, MIN_SPLIT_DISTANCE_DAYS)
        step = max(ceil(len(origins) / MAX_SPLITS), 1)
        horizons += [Period(name="V", start=to_date(day), end=to_date(day + days)) for day in origins[::step]]
    return horizons


def evaluate_horizon(visits: pd.DataFrame, horizon: Period) -> dict[str, float]:
    period_days = min((horizon.start_day - visits.day.min()) // HISTORY_PERIODS, MAX_PERIOD_DAYS)
    base = forecast_lifetime_value(
        visits[visits.day < horizon.start_day], length=f"{period_days} days", margin=1, horizon=f"{horizon.days} days"
    )
    horizon = base.summary.horizon  # it starts earlier if the shop was closed before the origin
    past = Period(name="IV", start=to_date(horizon.start_day - horizon.days), end=horizon.start)
    spend = base.customers.set_index("customer")[["horizon_spend"]]
    spend = spend.assign(actual=sum_period_spend(visits, horizon), past=sum_period_spend(visits, past)).fillna(0)
    clipped = spend.clip(upper=spend.actual.quantile(CLIP_QUANTILE))
    rmse = np.sqrt(clipped.sub(clipped.actual, axis=0).pow(2).mean())
    total = base.summary.horizon_spend
    return {
        "error": np.log(total.value / spend.actual.sum()),
        "width": np.log(total.high / total.value),
        "is_covered": total.low <= spend.actual.sum() <= total.high,
        "rmse_ratio": rmse.horizon_spend / rmse.past,
    }


def summarize_results(name: str, results: list[dict[str, float]]) -> dict[str, object]:
    table = pd.DataFrame(results)
    return {
        "Data": name,
        "Splits": len(table),
        "RMSE ÷ past spend's": f"{table.rmse_ratio.mean():.2f}",
        "Mean error": f"{table.error.mean():+.2f}",
        "Mean absolute error": f"{table.error.abs().mean():.2f}",
        "Mean half-width": f"{table.width.mean():.2f}",
        "Interval holds": f"{table.is_covered.mean():.0%}",
    }


def main() -> None:
    rows = []
    real_results = []
    for name, ledger in load_ledgers():
        results = [evaluate_horizon(ledger.visits, horizon) for horizon in list_horizons(ledger.visits)]
        rows.append(summarize_results(name, results))
        if not name.startswith("Simulated"):
            real_results += results
    print_table([*rows, summarize_results("All real sales", real_results)])


if __name__ == "__main__":
    main()
