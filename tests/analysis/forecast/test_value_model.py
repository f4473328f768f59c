"""Tests the spend forecast on simulated shops with known parameters."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import approx_fprime
from scipy.special import expit
from shoppers import OPENING_DAY, build_period, build_visit_table, simulate_steady_shop

from tillwise.analysis.forecast import training, value_model
from tillwise.analysis.forecast.mbg_nbd import compute_negative_log_posterior, fit_mbg_nbd
from tillwise.analysis.forecast.purchase_history import PurchaseHistory
from tillwise.library.forecast_api import forecast_value
from tillwise.runtime.errors.forecast_errors import HistoryTooShortError, TooFewBuyersError

COMING = build_period(240, 60)
pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(scope="module")
def shop():
    return simulate_steady_shop(6000, 300)


def get_total_spend(forecast):
    return forecast.spend_bad + forecast.spend_good


def test_the_forecast_is_closer_to_the_true_means_than_past_spend_is(shop):
    visits, daily_spend = shop
    forecast = forecast_value(visits, COMING)
    true_mean = 60 * daily_spend[forecast.customer]
    past_mean = visits[visits.day < COMING.start_day].groupby("customer").spend.sum().to_numpy() / 10_000 / 4
    assert get_total_spend(forecast).sum() == pytest.approx(true_mean.sum(), rel=0.05)
    assert ((get_total_spend(forecast) - true_mean) ** 2).mean() < 0.95 * ((past_mean - true_mean) ** 2).mean()


@pytest.mark.parametrize("top_percent", [5, 20])
def test_the_good_spend_matches_the_future_spend_of_the_top_customers(shop, top_percent):
    future_spend = shop[0][shop[0].day >= COMING.start_day].groupby("customer").spend.sum() / 10_000
    top_spend = future_spend[future_spend >= future_spend.quantile(1 - top_percent / 100)].sum()
    assert forecast_value(shop[0], COMING, top_percent=top_percent).spend_good.sum() == pytest.approx(
        top_spend, rel=0.12
    )


def test_a_lapsed_regular_keeps_some_value_and_a_large_customer_is_not_capped(shop):
    lapsed_rows = [(9000, day, 40) for day in range(0, 175, 7)]
    large_rows = [(9001, day, 2000) for day in range(0, 240, 6)]
    visits = pd.concat([shop[0], build_visit_table(lapsed_rows + large_rows)])
    spend = get_total_spend(forecast_value(visits, COMING).set_index("customer"))
    assert 20 < spend[9000] < 40 * 60 / 7
    assert spend[9001] == pytest.approx(20_000, rel=0.35)


def test_the_currency_changes_nothing_but_the_scale(shop):
    yen_forecast = forecast_value(shop[0].assign(spend=shop[0].spend * 128), COMING)
    assert get_total_spend(yen_forecast).to_numpy() == pytest.approx(
        128 * get_total_spend(forecast_value(shop[0], COMING)), rel=1e-3
    )


def test_the_forecast_is_independent_of_later_sales_and_of_the_buckets(shop):
    visits = shop[0]
    full_history = PurchaseHistory(visits)
    earlier_history = PurchaseHistory(visits[visits.day < COMING.start_day])
    model = value_model.fit_value_model(full_history, COMING, first_day=OPENING_DAY, top_percent=10)
    assert model == value_model.fit_value_model(earlier_history, COMING, first_day=OPENING_DAY, top_percent=10)
    bucket = PurchaseHistory(visits[visits.customer % 7 == 3])
    expected = value_model.forecast_spend(model, full_history)[:, full_history.customers % 7 == 3]
    assert np.array_equal(expected, value_model.forecast_spend(model, bucket))


def test_subsampling_the_rows_does_not_bias_the_forecast(shop, monkeypatch):
    monkeypatch.setattr(training, "MAX_ROWS", 10**9)
    unsampled_total = get_total_spend(forecast_value(shop[0], COMING)).sum()
    monkeypatch.setattr(training, "MAX_ROWS", 4000)
    assert get_total_spend(forecast_value(shop[0], COMING)).sum() == pytest.approx(unsampled_total, rel=0.03)


@given(st.lists(st.tuples(st.integers(1, 8), st.integers(0, 27), st.sampled_from([-50, 0, 0.01, 5, 5, 80, 1e7]))))
def test_any_tiny_shop_gets_a_finite_forecast_without_a_warning(rows):
    visits = build_visit_table([(0, day, 5) for day in (0, 7, 14, 21)] + rows)
    spend = forecast_value(visits, build_period(28, 7))[["spend_bad", "spend_good"]].to_numpy()
    assert np.isfinite(spend).all()
    assert (spend >= 0).all()


@pytest.mark.parametrize(
    ("first_day", "error_type", "message"),
    [(25, HistoryTooShortError, "hold 2 days before"), (0, TooFewBuyersError, "Too few customers")],
)
def test_a_short_or_sparse_history_is_rejected(first_day, error_type, message):
    with pytest.raises(error_type, match=message):
        forecast_value(build_visit_table([(0, first_day, 5), (1, 26, 5)]), build_period(28, 7))


def test_the_mbg_nbd_fit_recovers_the_simulated_parameters():
    generator = np.random.default_rng(0)
    rows = []
    for customer in range(4000):
        visit_rate = generator.gamma(2, 1 / 1.5)
        dropout_probability = generator.beta(1.5, 6)
        mean_log_spend = generator.normal(0, 0.5)
        day = 0.0
        while day < 4000:
            rows.append((customer, int(day), np.exp(mean_log_spend + generator.normal(0, 0.3))))
            if generator.random() < dropout_probability:
                break
            day += 1 + generator.exponential(500 / visit_rate)
    history = PurchaseHistory(build_visit_table(rows))
    model = fit_mbg_nbd(history, np.log(history.amount / 10_000), OPENING_DAY + 4000, 500)
    assert model.r / model.alpha == pytest.approx(2 / 1.5, rel=0.1)
    assert model.a / (model.a + model.b) == pytest.approx(0.2, rel=0.1)
    assert (model.within_variance, model.between_variance) == pytest.approx((0.09, 0.25), rel=0.1)


def test_the_mbg_nbd_gradient_matches_finite_differences():
    frequency = np.array([0.0, 3, 3, 12])
    recency = np.array([0, 1, 2.5, 3.9])
    age = np.array([2.0, 4, 3, 4])
    log_parameters = np.log([1, 2, 0.5, 3])
    _, gradient = compute_negative_log_posterior(log_parameters, frequency, recency, age)
    expected = approx_fprime(
        log_parameters, lambda point: compute_negative_log_posterior(point, frequency, recency, age)[0]
    )
    assert gradient == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(("spend", "expected_share"), [(0.5, 0.1 / 50.2), (2.0, 200.1 / 200.2), (0.0, 0.5)])
def test_the_good_share_is_finite_with_one_class_or_no_buyer(spend, expected_share):
    # With constant terms, the fit is the weighted share of good spend, with a pseudo-observation of 0.1 per class.
    intercept, coefficient = training.fit_good_share(np.zeros((1, 100)), np.full(100, spend), np.ones(100))
    assert expit(intercept) == pytest.approx(expected_share, abs=2e-4)
    assert coefficient == 0
