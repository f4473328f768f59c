"""Measures the default list's profit in a held-out fifth period, and compares it with common baselines.

Profit is the sum over the contacted customers of (spend × their class's uplift) − cost. It is reported as a share of
the profit of perfect foresight among the known customers, averaged over scenarios (a) and (b) of figure 4.4 and over
several splits of each data set. A baseline uses the threshold that was most profitable one period earlier.
Command-line arguments select the data sets.
"""

import io
import json
import sys
import tempfile
import warnings
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import asdict
from datetime import timedelta
from pathlib import Path

import numpy as np
import pandas as pd
from lifetimes import BetaGeoFitter
from sklearn.ensemble import HistGradientBoostingRegressor

from benchmarks.forecast_data import DATA_SETS
from benchmarks.harness import TILLWISE, print_table, time_command
from tillwise.analysis.campaign.policies import find_best_threshold
from tillwise.analysis.profiles.labels import flag_good_customers
from tillwise.analysis.threshold_study.economics import Economics, build_paper_scenarios

TOP_PERCENT = 10
TEST_PERIOD = 4  # the index of the held-out period
DEFAULT_METHOD = "Tillwise"
PAPER_METHOD = "LRM at z*"
POLICIES = {"SVM at z*": "svm", PAPER_METHOD: "lrm", DEFAULT_METHOD: "auto"}

# Each split is the number of days skipped at the start of the data, and the period length in days.
SPLITS = {
    "Complete Journey": [(0, 42), (140, 42), (70, 56), (0, 70)],
    "CDNOW": [(0, 56), (140, 56), (0, 91), (84, 91)],
    "Simulated drugstore": [(0, 56), (140, 56), (0, 91), (84, 91)],
}


class Split:
    """Five periods, indexed from 0. Only `compute_gains(TEST_PERIOD, ...)` reads the last."""

    def __init__(self, sales: pd.DataFrame, skipped_days: int, period_days: int) -> None:
        self.start = sales.date.min().normalize() + timedelta(skipped_days)
        self.period_days = period_days
        sales = sales.assign(day=(sales.date - self.start).dt.days)
        test_start_day = TEST_PERIOD * period_days
        self.training_sales = sales[sales.day.between(0, test_start_day - 1)].drop(columns="day")
        sales = sales[sales.day.between(0, test_start_day + period_days - 1)]
        self.visits = sales.groupby(["customer", "day"]).amount.sum().reset_index()
        period_index = self.visits.day // period_days
        self.spend = self.visits.groupby(["customer", period_index]).amount.sum().unstack(fill_value=0)

    def compute_gains(self, period: int, economics: Economics) -> pd.Series:
        """Return the profit of contacting each customer in `period`."""
        spend = self.spend[period].clip(lower=0)
        spend_good = spend * flag_good_customers(spend.to_numpy(), TOP_PERCENT)
        return economics.gain(spend - spend_good, spend_good) - economics.cost

    def summarize_history(self, period: int) -> pd.DataFrame:
        """Return the recency, frequency and spend of each customer who bought before `period`."""
        end_day = period * self.period_days
        visits = self.visits[(self.visits.day < end_day) & (self.visits.amount > 0)]
        table = visits.groupby("customer").agg(
            first_day=("day", "min"), last_day=("day", "max"), visit_count=("day", "size"), spend=("amount", "sum")
        )
        return table.assign(
            age=end_day - table.first_day, absence=end_day - table.last_day, last_spend=self.spend[period - 1]
        )


def score_by_last_spend(split: Split, period: int) -> pd.Series:
    return split.summarize_history(period).last_spend


def build_tree_features(split: Split, period: int) -> pd.DataFrame:
    history = split.summarize_history(period)
    return history[["absence", "last_spend"]].assign(
        ticket=history.spend / history.visit_count,
        visit_rate=history.visit_count / period,
        spend_rate=history.spend / period,
    )


def score_by_boosted_trees(split: Split, period: int) -> pd.Series:
    """Forecast spend by Poisson gradient boosting, trained on every earlier period but the first."""
    training_features = {index: build_tree_features(split, index) for index in range(1, period)}
    spend = pd.concat([split.spend[index][table.index] for index, table in training_features.items()]).clip(lower=0)
    model = HistGradientBoostingRegressor(loss="poisson", learning_rate=0.05, max_depth=3, random_state=0)
    model.fit(pd.concat(training_features.values()), spend)
    features = build_tree_features(split, period)
    return pd.Series(model.predict(features), features.index)


def score_by_bg_nbd(split: Split, period: int) -> pd.Series:
    """Multiply the expected visits from `lifetimes` by the mean ticket, with a pseudo-count of one average visit."""
    history = split.summarize_history(period)
    frequency = history.visit_count - 1
    recency = history.last_day - history.first_day
    with redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        model = BetaGeoFitter(penalizer_coef=0.001).fit(frequency, recency, history.age)
        visits = model.conditional_expected_number_of_purchases_up_to_time(
            split.period_days, frequency, recency, history.age
        )
    mean_ticket = history.spend.sum() / history.visit_count.sum()
    return visits.fillna(0) * (history.spend + mean_ticket) / (history.visit_count + 1)


BASELINES: dict[str, Callable[[Split, int], pd.Series]] = {
    "Last period's spend": score_by_last_spend,
    "Boosted trees": score_by_boosted_trees,
    "BG/NBD": score_by_bg_nbd,
}


def run_targeting(directory: Path, split: Split, economics: Economics, policy: str) -> pd.Index:
    """Run the command on the training sales in `directory`, and return the ids of its targets."""
    economic_settings = asdict(economics)
    economic_settings["cost_per_contact"] = economic_settings.pop("cost")
    settings = {
        "transactions": {"path": "sales.parquet"},
        "transactions.columns": {name: name for name in split.training_sales},
        "periods": {"start": str(split.start.date()), "length": f"{split.period_days} days"},
        "study": {"top_percents": [TOP_PERCENT]},
        "campaign": economic_settings | {"policy": policy, "control_share": 0},
    }
    with (directory / "tillwise.toml").open("w", encoding="utf-8") as file:
        for table, values in settings.items():
            file.write(f"[{table}]\n")
            file.writelines(f"{key} = {json.dumps(value)}\n" for key, value in values.items())
    timing = time_command([*TILLWISE, "run", "tillwise.toml", "--only", "targeting", "--json"], directory)
    run_directory = directory / json.loads(timing.output)["run_dir"]
    return pd.Index(pd.read_parquet(run_directory / "targets.parquet").customer.astype(np.int64))


def compute_profit_shares(split: Split) -> pd.Series:
    """Return each method's profit as a share of the profit of perfect foresight."""
    latest_period = TEST_PERIOD - 1
    past_scores = {name: score(split, latest_period) for name, score in BASELINES.items()}
    test_scores = {name: score(split, TEST_PERIOD) for name, score in BASELINES.items()}
    latest_spend = split.spend[latest_period]
    scenarios = build_paper_scenarios(latest_spend[latest_spend > 0].mean())
    rows = []
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        split.training_sales.to_parquet(directory / "sales.parquet", index=False)
        for economics in (scenarios["a"], scenarios["b"]):
            past_gains = split.compute_gains(latest_period, economics)
            gains = split.compute_gains(TEST_PERIOD, economics)
            targets = {}
            for name, scores in past_scores.items():
                threshold = find_best_threshold(scores.to_numpy(), past_gains[scores.index].to_numpy())
                targets[name] = test_scores[name].index[test_scores[name] >= threshold]
            for name, policy in POLICIES.items():
                targets[name] = run_targeting(directory, split, economics, policy)
            max_profit = gains[split.training_sales.customer.unique()].clip(lower=0).sum()
            rows.append({name: gains[customers].sum() / max_profit for name, customers in targets.items()})
    return pd.DataFrame(rows).mean()


def compare_methods(data_set: str) -> dict[str, object]:
    sales = DATA_SETS[data_set]()
    table = pd.DataFrame([compute_profit_shares(Split(sales, *split)) for split in SPLITS[data_set]])
    best_other_shares = table.drop(columns=DEFAULT_METHOD).max(axis=1)
    mean_shares = table.mean()
    return {
        "Data": data_set,
        **{method: f"{share:.3f}" for method, share in mean_shares.items()},
        "Over each split's best peer": f"{mean_shares[DEFAULT_METHOD] / best_other_shares.mean():.2f}×",
        "Over LRM": f"{mean_shares[DEFAULT_METHOD] / mean_shares[PAPER_METHOD]:.2f}×",
        "Splits ahead": f"{(table[DEFAULT_METHOD] > best_other_shares).sum()} of {len(table)}",
    }


if __name__ == "__main__":
    print_table([compare_methods(data_set) for data_set in sys.argv[1:] or DATA_SETS])
