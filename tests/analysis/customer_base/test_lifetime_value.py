"""Tests lifetime value and margins on simulated customers whose true spend rates are known."""

from datetime import date

import numpy as np
import pandas as pd
import pytest
from shoppers import OPENING_DAY, build_visit_table, simulate_steady_shop

from tillwise.library import UserError, forecast_lifetime_value
from tillwise.schemas.ledger_records import MONEY_UNIT

HISTORY_DAYS = 200
OPTIONS = {"length": "40 days", "margin": 0.5}


@pytest.fixture(scope="module")
def shop():
    return simulate_steady_shop(1500, HISTORY_DAYS)


@pytest.fixture(scope="module")
def visits(shop):
    return shop[0]


@pytest.fixture(scope="module")
def base(visits):
    return forecast_lifetime_value(visits, horizon="180 days", discount_rate=0, **OPTIONS)


def test_horizon_spend_recovers_the_true_rates(shop, base):
    true_spend = 180 * shop[1][base.customers.customer]
    total = base.summary.horizon_spend
    assert total.value == pytest.approx(true_spend.sum(), rel=0.05)
    assert 0.7 * total.value < total.low < true_spend.sum() < total.high < 1.4 * total.value
    assert np.corrcoef(base.customers.horizon_spend, true_spend)[0, 1] > 0.9
    assert set(base.customers.as_of) == {date(2023, 7, 20)}


def test_lifetime_value_is_the_discounted_margin(visits, base):
    np.testing.assert_allclose(base.customers.lifetime_value, 0.5 * base.customers.horizon_spend)
    discounted = forecast_lifetime_value(visits, horizon="180 days", discount_rate=0.2, **OPTIONS)
    mean_discount_factor = np.mean(1.2 ** -((np.arange(180) + 0.5) / 365.25))
    expected = base.summary.lifetime_value.value * mean_discount_factor
    assert discounted.summary.lifetime_value.value == pytest.approx(expected, rel=1e-3)


def test_the_backtest_compares_with_the_spend_of_the_customers_known_at_its_start(visits, base):
    backtest = base.summary.backtests[0]
    origin = OPENING_DAY + HISTORY_DAYS // 2
    is_counted = visits.customer.isin(visits.customer[visits.day < origin]) & (visits.day >= origin)
    assert backtest.actual == pytest.approx(visits.spend[is_counted].sum() / MONEY_UNIT)
    assert backtest.forecast.low < backtest.actual < backtest.forecast.high


def test_the_backtest_forecast_does_not_depend_on_the_days_that_it_is_tested_on(visits, base):
    is_tested = visits.day >= OPENING_DAY + HISTORY_DAYS // 2
    doubled = visits.assign(spend=visits.spend * (1 + is_tested))
    backtest = forecast_lifetime_value(doubled, horizon="180 days", **OPTIONS).summary.backtests[0]
    assert backtest.forecast.value == pytest.approx(base.summary.backtests[0].forecast.value, rel=1e-3)
    assert backtest.actual > backtest.forecast.high


def test_the_default_horizon_is_shortened_and_a_configured_one_is_extrapolated(visits, base):
    default = forecast_lifetime_value(visits, **OPTIONS).summary
    assert default.horizon_length == "6 months"
    assert "shortened to 6 months" in default.notes[0]
    extended = forecast_lifetime_value(visits, horizon="24 months", **OPTIONS).summary
    assert extended.horizon.days == 731
    assert "extrapolation" in extended.notes[0]
    usual = base.summary.horizon_spend
    assert extended.horizon_spend.high / extended.horizon_spend.value > usual.high / usual.value


def test_one_year_of_annual_buyers_gets_a_warning(base):
    first_purchases = [(customer, customer % 365, 50) for customer in range(1000)]
    second_purchases = [(customer, (customer + 100) % 365, 50) for customer in range(0, 1000, 20)]
    [note] = forecast_lifetime_value(build_visit_table(first_purchases + second_purchases), **OPTIONS).summary.notes
    assert "Only 5% of the customers bought on a second day" in note
    assert not base.summary.notes


def test_a_trial_order_long_before_the_opening_does_not_count_as_history(visits, base):
    with_trial = pd.concat([build_visit_table([(0, -900, 5)]), visits])
    result = forecast_lifetime_value(with_trial, horizon="180 days", **OPTIONS)
    assert result.summary.horizon_spend.value == pytest.approx(base.summary.horizon_spend.value, rel=0.03)
    assert result.cohorts.revenue.sum() == pytest.approx(base.cohorts.revenue.sum())


def test_customers_who_stop_coming_migrate_to_lapsed(visits):
    frequent_customers = visits.customer.value_counts().index[:100]
    has_left = visits.customer.isin(frequent_customers) & (visits.day >= OPENING_DAY + HISTORY_DAYS - 60)
    base = forecast_lifetime_value(visits[~has_left], **OPTIONS)
    moves = base.migration.set_index(["from_stage", "to_stage"])
    assert moves.customers["slipping", "lapsed"] >= 90
    assert moves.customers.sum() == len(base.customers)
    slipping = base.customers[base.customers.stage == "slipping"]
    assert base.summary.at_risk.customers == len(slipping)
    assert base.summary.at_risk.lifetime_value == pytest.approx(slipping.lifetime_value.sum())


def test_each_customer_has_the_margin_of_their_own_lines_and_others_fall_back(visits):
    amount = visits.spend / MONEY_UNIT
    cost_ratio = np.array([0.9, 0.2, np.nan])[visits.customer % 3]
    dates = pd.to_datetime(visits.day, unit="D")
    sales = pd.DataFrame({"customer": visits.customer, "date": dates, "amount": amount, "cost": amount * cost_ratio})
    customers = forecast_lifetime_value(sales, discount_rate=0, **OPTIONS).customers
    totals = customers.groupby(customers.customer % 3)[["lifetime_value", "horizon_spend"]].sum()
    np.testing.assert_allclose(totals.lifetime_value / totals.horizon_spend, [0.1, 0.8, 0.5], atol=0.01)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"horizon": "61 months"}, "at most five years"),
        ({"horizon": "1 year"}, "whole number and a unit"),
        ({"discount_rate": 10}, "discount_rate"),
        ({"margin": 30}, "Write 30% as 0.3"),
    ],
)
def test_an_invalid_argument_is_named(visits, options, message):
    with pytest.raises(UserError, match=message):
        forecast_lifetime_value(visits, **OPTIONS | options)
