"""Tests the spend level on simulated shops with a known season and trend."""

import numpy as np
import pandas as pd
import pytest
from shoppers import OPENING_DAY, build_period, simulate_steady_shop

from tillwise.analysis.forecast.gaussian_process import WeeklySeries, extrapolate_series
from tillwise.library.forecast_api import score_customers

pytestmark = pytest.mark.filterwarnings("error")


def score_period(visits, start_offset, period_days):
    return score_customers(visits, length=f"{period_days} days", start=build_period(start_offset, period_days).start)


def forecast_level(visits, start_offset, period_days):
    return score_period(visits, start_offset, period_days).attrs["level"]


@pytest.mark.parametrize("history_days", [365, 800])
@pytest.mark.parametrize("monthly_growth", [1.02, 0.98])
@pytest.mark.parametrize("cause", ["prices", "traffic"])
def test_a_trend_is_not_mistaken_for_a_season(history_days, monthly_growth, cause):
    trend = monthly_growth ** ((np.arange(history_days + 91) - history_days) / 30.4)
    traffic = trend[:history_days] if cause == "traffic" else None
    visits, daily_spend = simulate_steady_shop(5000, history_days, traffic=traffic)
    if cause == "prices":
        visits["spend"] = (visits.spend * trend[visits.day - OPENING_DAY]).astype(np.int64)
    scores = score_period(visits, history_days, 91)
    assert scores.attrs["level"]["ratio"] == pytest.approx(monthly_growth**3, abs=0.04)
    assert scores.expected_spend.sum() == pytest.approx(daily_spend.sum() * trend[history_days:].sum(), rel=0.07)


def test_a_growing_number_of_customers_does_not_change_the_level():
    visits, _ = simulate_steady_shop(4000, 365)
    visits = visits[visits.day - OPENING_DAY >= visits.customer * 0.12 - 150]
    assert forecast_level(visits, 365, 56)["ratio"] == pytest.approx(1, abs=0.06)


@pytest.mark.parametrize("years", [1, 2])
def test_a_december_peak_is_not_extrapolated_into_january(years):
    day_count = 364 * years
    visits, daily_spend = simulate_steady_shop(
        3000, day_count, traffic=np.where(np.arange(day_count) % 364 >= 336, 2, 1)
    )
    scores = score_period(visits, day_count, 28)
    level = scores.attrs["level"]
    assert level["source"] == "year_earlier"
    assert level["reason"].endswith("level, going by its trend and the same days in earlier years.")
    assert 0.45 < level["ratio"] < 0.72
    assert scores.expected_spend.sum() == pytest.approx(28 * daily_spend.sum(), rel=0.3)


def test_a_peak_of_infrequent_customers_is_not_extrapolated():
    day_count = 364 + 56
    is_peak = (np.arange(day_count) - day_count) % 364 >= 308
    regular_visits, daily_spend = simulate_steady_shop(300, day_count, traffic=np.where(is_peak, 1.3, 1))
    seasonal_visits, _ = simulate_steady_shop(6000, day_count, traffic=0.1 * is_peak)
    visits = pd.concat([regular_visits, seasonal_visits.assign(customer=seasonal_visits.customer + 300)])
    total = score_period(visits, day_count, 56).expected_spend.sum()
    assert total == pytest.approx(56 * daily_spend.sum(), rel=0.6)  # the peak's revenue was 3.3 times that


def test_a_later_start_uses_its_season_and_the_lead_time_does_not_count_as_absence():
    traffic = np.where(np.isin(np.arange(420), range(100, 128)), 2, 1)
    visits, daily_spend = simulate_steady_shop(3000, 420, traffic=traffic)
    immediate = score_period(visits, 420, 28)
    delayed = score_period(visits, 464, 28)
    assert immediate.expected_spend.sum() == pytest.approx(28 * daily_spend.sum(), rel=0.1)
    assert delayed.expected_spend.sum() == pytest.approx(2 * 28 * daily_spend.sum(), rel=0.2)
    assert delayed[["stage", "next_visit"]].equals(immediate[["stage", "next_visit"]])


def test_some_customers_drop_out_during_the_lead_time():
    visits, _ = simulate_steady_shop(3000, 240)
    lifetime_days = np.random.default_rng(1).exponential(200, 3000)
    visits = visits[visits.day - OPENING_DAY < lifetime_days[visits.customer]]
    immediate = score_period(visits, 240, 60)
    delayed = score_period(visits, 300, 60)
    assert 0.7 < delayed.chance_active.sum() / immediate.chance_active.sum() < 0.95
    assert 0.65 < delayed.expected_spend.sum() / immediate.expected_spend.sum() < 0.95


def test_without_last_years_days_the_season_is_unknown_and_the_spread_is_wider():
    visits, _ = simulate_steady_shop(5000, 420)
    short = forecast_level(visits, 300, 28)
    interrupted = forecast_level(visits[~visits.day.between(OPENING_DAY + 60, OPENING_DAY + 75)], 420, 28)
    complete = forecast_level(visits, 420, 28)
    assert [level["source"] for level in (short, interrupted, complete)] == ["recent", "recent", "year_earlier"]
    assert short["reason"].endswith("going by its trend alone: the sales do not cover these days a year earlier.")
    assert (short["ratio"], complete["ratio"]) == pytest.approx((1, 1), abs=0.06)
    assert short["spread"] > complete["spread"]


def test_the_spread_follows_the_shops_volatility():
    traffic = np.repeat(np.random.default_rng(0).lognormal(0, 0.4, 15), 28)
    stable_visits, _ = simulate_steady_shop(3000, 420)
    volatile_visits, _ = simulate_steady_shop(3000, 420, traffic=traffic)
    assert forecast_level(stable_visits, 420, 28)["spread"] < 0.14
    assert forecast_level(volatile_visits, 420, 28)["spread"] > 0.25


def test_the_variance_of_an_extrapolation_is_calibrated():
    generator = np.random.default_rng(0)
    weeks = np.arange(64)
    standardized_errors = []
    for _ in range(60):
        trend = generator.normal(0, 0.002) * weeks
        season = 0.1 * np.sin(weeks / 52.18 * 2 * np.pi + generator.uniform(0, 7))
        values = trend + season + generator.normal(0, 0.05, 64)
        series = WeeklySeries(weeks[:60], values[:60], np.zeros(60))
        level, variance = extrapolate_series(series, weeks[60:], np.full(4, 0.25))
        standardized_errors.append((values[60:].mean() - level) / variance**0.5)
    assert 0.6 < np.std(standardized_errors) < 1.3
