import json

import numpy as np
import pandas as pd
import pytest
from flow_runner import run_in_flow
from shoppers import build_period, simulate_steady_shop

from tillwise.analysis.forecast import customer_sampling
from tillwise.analysis.forecast.goal_codes import resolve_goal_codes
from tillwise.analysis.forecast.period_forecast import build_customer_scores
from tillwise.analysis.periods import define_periods
from tillwise.config.settings import Settings
from tillwise.flows.forecast_steps import submit_forecast_training, submit_forecasts
from tillwise.library import UserError, forecast_value, ledger_from_frame
from tillwise.library.forecast_api import score_customers
from tillwise.report.messages import dump_published_json
from tillwise.schemas.forecast_records import Forecasts, Goal
from tillwise.services.forecasts import read_forecast_table
from tillwise.services.ingest.build_ledger import update_ledger
from tillwise.storage import store

COMING = build_period(160, 40)


@pytest.fixture(scope="module")
def sales():
    visits, _ = simulate_steady_shop(900, 160)
    product = np.random.default_rng(0).integers(6, size=len(visits))
    return pd.DataFrame(
        {
            "customer": visits.customer.astype(np.int64) + 95,
            "date": pd.to_datetime(visits.day, unit="D"),
            "product": product,
            "category": np.where(product < 2, "Shampoo", "Tea"),
            "amount": visits.spend / 10_000,
        }
    )


@pytest.mark.slow
@pytest.mark.parametrize("goal", [None, Goal(categories=[0])])
def test_the_library_and_a_run_agree_also_on_a_sample(sales, tmp_path, monkeypatch, goal):
    monkeypatch.setattr(customer_sampling, "SAMPLE_SIZE_BOUNDS", (200, 200))
    sales.to_csv(tmp_path / "sales.csv", index=False)
    source = {"path": "sales.csv", "columns": {name: name for name in sales}}
    settings = Settings.model_validate(
        {"transactions": source, "periods": {"length": "40 days"}}, context={"settings_directory": tmp_path}
    )

    def forecast_spend(ledger, periods):
        forecaster = submit_forecast_training(ledger, periods, 10, 7, goal).result()
        return Forecasts.from_forecaster(forecaster, submit_forecasts(ledger, forecaster, goal).result())

    with store.open_store(tmp_path / "cache"):
        ledger = update_ledger(settings)
        periods = define_periods(store.read_frame(ledger.days).day.to_numpy(), settings.periods)
        forecasts = run_in_flow(forecast_spend, ledger, periods)
        run_scores = build_customer_scores(read_forecast_table(forecasts), forecasts.levels[-1].ratio)
        run_scores["customer"] = store.read_frame(ledger.customers).customer[run_scores.customer].astype(np.int64).array
    library_scores = score_customers(sales, length="40 days", categories="shampoo" if goal else (), seed=7)
    pd.testing.assert_frame_equal(library_scores[list(run_scores)], run_scores)
    assert library_scores.attrs["level"] == json.loads(dump_published_json(forecasts.levels[-1]))


@pytest.mark.parametrize("format_id", [int, float, "{:06}".format, " c{}".format])
def test_results_use_the_callers_ids_dates_and_currency(sales, format_id):
    sales = sales.assign(customer=sales.customer.map(format_id))
    scores = score_customers(sales, length="40 days")
    assert scores.customer.dtype == sales.customer.dtype
    scores = scores.set_index("customer")
    past_spend = sales.groupby("customer").amount.sum()
    assert set(scores.index) == set(past_spend.index)
    assert scores.expected_spend.corr(past_spend) > 0.9
    assert scores.expected_spend.sum() == pytest.approx(past_spend.sum() / 4, rel=0.1)
    assert scores.next_visit.min() > sales.date.max()
    assert scores.attrs["period"] == {"start": "2023-06-11", "end": "2023-07-21"}


def test_a_frame_a_ledger_and_its_visits_give_the_same_forecast(sales):
    ledger = ledger_from_frame(sales)
    from_frame = forecast_value(sales, COMING)
    from_ledger = forecast_value(ledger, COMING)
    from_visits = forecast_value(ledger.visits, COMING)
    assert from_frame.astype({"customer": "str"}).equals(from_ledger)
    assert ledger.customers.customer[from_visits.customer].tolist() == from_ledger.customer.tolist()
    assert from_visits.spend_good.equals(from_frame.spend_good)


def test_a_brand_resolves_to_its_products():
    products = pd.DataFrame({"product": list("abcd"), "brand": ["Kao", "", "Kao", "Lion"]})
    assert resolve_goal_codes(products, None, brands=["KAO"], products=["b"]) == Goal(products=[0, 1, 2])


def test_a_goal_of_products_is_the_same_spend_as_their_category(sales):
    by_products = forecast_value(sales.drop(columns="category"), COMING, products=[0, 1]).set_index("customer")
    assert by_products.sum(axis=None) == pytest.approx(sales.amount[sales.category == "Shampoo"].sum() / 4, rel=0.15)


@pytest.mark.parametrize(
    ("dropped_columns", "options", "message"),
    [
        (["date"], {}, "Add or rename: date"),
        ([], {"categories": "Shampo"}, '"Shampo", which has no sale.*nearest category is "Shampoo"'),
        (["product"], {"products": 3}, "the sales have none"),
        ([], {"length": "soon"}, "whole number and a unit"),
        ([], {"length": "6 months"}, "hold 160 days before .* a shorter length"),
        ([], {"start": "2025-01-01"}, "more than a year after 2023-06-10"),
        ([], {"start": "2020-01-01"}, "hold 0 days before"),
        ([], {"top_percent": 0}, "between 0 and 100"),
    ],
)
def test_invalid_input_raises_an_error_that_names_the_cause(sales, dropped_columns, options, message):
    with pytest.raises(UserError, match=message):
        score_customers(sales.drop(columns=dropped_columns), **{"length": "40 days"} | options)
