"""Measure how often the health check stops undamaged sales, and how much damage it detects.

Arguments are the paths of further sales: Parquet files with Tillwise's column names.
"""

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.forecast_data import DATA_SETS
from benchmarks.harness import print_table
from tests.simulated_shops import SIMULATED_SHOPS
from tillwise.analysis.periods import define_periods
from tillwise.config.study_settings import PeriodSettings
from tillwise.library import ledger_from_frame
from tillwise.runtime.errors import UserError

PERIOD_LENGTHS = ("7 days", "14 days", "28 days", "10 weeks", "3 months", "6 months")
MIN_SALES_DAYS = 28
CUTOFF_COUNT = 12
SAMPLE_SIZES = (3000, 300)  # customers
SEEDS = range(3)
DATE_PATTERN = re.compile(r"\d{4}-\d\d-\d\d")
MAX_DATE_ERROR = pd.Timedelta(days=14)
# Half-open, in days before the last sale: the last month, the last two, and an earlier month.
DAMAGED_SPANS = ((0, 30), (0, 61), (45, 75))
DAMAGES: dict[str, Callable[[pd.DataFrame, pd.Series], pd.DataFrame]] = {
    "Half missing": lambda sales, rows: sales[~(rows & (sales.customer_draw < 0.5))],
    "All missing": lambda sales, rows: sales[~rows | (sales.date >= sales.date.max() - pd.Timedelta(days=3))],
    "No cards": lambda sales, rows: sales.assign(customer=sales.customer.mask(rows, "")),
    "Leading zeros": lambda sales, rows: sales.assign(customer=sales.customer.mask(rows, "000" + sales.customer)),
    "Renumbered": lambda sales, rows: sales.assign(customer=sales.customer.mask(rows, "K" + sales.customer)),
    "In cents": lambda sales, rows: sales.assign(amount=sales.amount.mask(rows, sales.amount * 100)),
    "Tripled": lambda sales, rows: sales.assign(amount=sales.amount.mask(rows, sales.amount * 3)),
    "Twice": lambda sales, rows: pd.concat([sales, sales[rows]]),
    "13% twice": lambda sales, rows: pd.concat([sales, sales[rows & (sales.line_draw < 0.13)]]),
}


def check_periods(sales: pd.DataFrame, period_lengths: Sequence[str]) -> Iterator[UserError | None]:
    """Yield the health check's error, or None, for each period length of which four fit into the sales."""
    ledger = ledger_from_frame(sales)
    health = ledger.assess_health()
    for length in period_lengths:
        try:
            periods = define_periods(ledger.days.day.to_numpy(), PeriodSettings(length=length))
        except UserError:
            continue
        try:
            health.validate_for_list(periods)
        except UserError as error:
            yield error
        else:
            yield None


def sample_customers(sales: pd.DataFrame, customer_count: int) -> pd.DataFrame:
    """Keep about `customer_count` customers, and add a uniform draw for each customer and for each line."""
    random = np.random.default_rng(0)
    codes, ids = pd.factorize(sales.customer)
    is_sampled = random.random(len(ids))[codes] < customer_count / len(ids)
    sales = sales.assign(customer_draw=random.random(len(ids))[codes], line_draw=random.random(len(sales)))
    return sales[is_sampled].astype({"customer": "str"})


def check_undamaged_sales(sales: pd.DataFrame) -> Iterator[UserError | None]:
    """Check the sales as they would have been exported on each of several dates."""
    first_cutoff = sales.date.min() + pd.Timedelta(days=MIN_SALES_DAYS)
    for cutoff in pd.date_range(first_cutoff, sales.date.max(), periods=CUTOFF_COUNT).normalize():
        yield from check_periods(sales[sales.date.dt.normalize() <= cutoff], PERIOD_LENGTHS)


def check_damaged_sales(sales: pd.DataFrame, damage_name: str) -> Iterator[bool]:
    """Damage each of DAMAGED_SPANS in turn. Yield whether the check stops, with a message that dates the damage."""
    days_before_end = (sales.date.max() - sales.date).dt.days
    length = "3 months" if days_before_end.max() >= 364 else "28 days"
    for span in DAMAGED_SPANS:
        rows = days_before_end.between(*span, "left")
        for error in check_periods(DAMAGES[damage_name](sales, rows), [length]):
            named_dates = pd.to_datetime(DATE_PATTERN.findall(str(error)))
            yield bool((abs(named_dates - sales.date[rows].min()) <= MAX_DATE_ERROR).any())


def format_count(outcomes: Sequence[bool]) -> str:
    return f"{sum(outcomes)} of {len(outcomes)}"


def measure_shop(undamaged_variants: Sequence[pd.DataFrame], sample: pd.DataFrame) -> dict[str, str]:
    stops = [error is not None for sales in undamaged_variants for error in check_undamaged_sales(sales)]
    row = {"Undamaged, stopped": format_count(stops)}
    return row | {name: format_count(list(check_damaged_sales(sample, name))) for name in DAMAGES}


def main() -> None:
    rows = []
    loaders = DATA_SETS | {Path(path).stem: partial(pd.read_parquet, path) for path in sys.argv[1:]}
    for name, load in loaders.items():
        sales = load()
        samples = [sample_customers(sales, size) for size in SAMPLE_SIZES]
        rows.append({"Sales": name, **measure_shop([sales, *samples], samples[0])})
    for name, simulate in SIMULATED_SHOPS.items():
        shops = [simulate(seed) for seed in SEEDS]
        sample = sample_customers(shops[0], shops[0].customer.nunique())
        rows.append({"Sales": f"{name} (simulated)", **measure_shop(shops, sample)})
    print_table(rows)


if __name__ == "__main__":
    main()
