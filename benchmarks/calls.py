"""Times calls of the flow and the library on a simulated shop. `benchmarks.scale` runs each in its own process."""

from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
lazy from sklearn.linear_model import LogisticRegression

from benchmarks.harness import measure_best_time
lazy from tillwise.flows.pipeline import pipeline
lazy from tillwise.library import ChoiceSpace, OptimalThresholdClassifier, profile_customers, score_customers
lazy from tillwise.server.client import open_client
lazy from tillwise.server.launcher import select_server

PERIOD_LENGTH = "3 months"
GAMMA_GOOD = 1356  # the gain from contacting a good customer, in currency units
GAMMA_BAD = -189  # the same for any other customer


def time_targeting_flow(shop_directory: Path) -> float:
    """Return the seconds of a cold targeting run on a server that is already running."""
    settings_file = str(shop_directory / "tillwise.toml")
    with select_server() as server, TemporaryDirectory() as output_directory, open_client(server):
        return measure_best_time(
            lambda: pipeline(settings_file, out=output_directory, only="targeting"), repeat_count=1
        )


def time_scoring(shop_directory: Path) -> float:
    """Return the seconds of `score_customers`."""
    sales = _read_sales(shop_directory)
    return measure_best_time(lambda: score_customers(sales, length=PERIOD_LENGTH), repeat_count=1)


def time_profiling(shop_directory: Path) -> float:
    """Return the seconds of `profile_customers`."""
    sales = _read_sales(shop_directory)
    return measure_best_time(lambda: profile_customers(sales, length=PERIOD_LENGTH), repeat_count=1)


def time_threshold_classifier(shop_directory: Path) -> float:
    """Return the seconds to fit `OptimalThresholdClassifier` on Period III and predict on Period IV."""
    profiles = profile_customers(_read_sales(shop_directory), length=PERIOD_LENGTH)
    classifier = OptimalThresholdClassifier(LogisticRegression(), gamma_good=GAMMA_GOOD, gamma_bad=GAMMA_BAD)

    def fit_and_predict() -> None:
        classifier.fit(profiles.scaled("III"), profiles.good_next("III"))
        classifier.predict(profiles.scaled("IV"))

    return measure_best_time(fit_and_predict, repeat_count=1)


def time_recommendations(shop_directory: Path) -> float:
    """Return the seconds to fit a `ChoiceSpace` and recommend products to every customer."""
    sales = _read_sales(shop_directory)
    return measure_best_time(lambda: ChoiceSpace.fit(sales).recommend(), repeat_count=1)


def _read_sales(shop_directory: Path) -> pd.DataFrame:
    paths = shop_directory.glob("sales/*")
    sales = pd.concat(pd.read_csv(path, dtype={"card": "Int64"}, parse_dates=["sold_at"]) for path in paths)
    products = pd.read_csv(shop_directory / "products.csv", dtype={"category": "category"})
    sales = sales.merge(products).drop(columns="name")
    return sales.rename(columns={"card": "customer", "sold_at": "date", "receipt": "basket"})
