"""Tests the complete forecast: sampling, buckets, goals and outlier visits."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from shoppers import OPENING_DAY, build_period, build_visit_table, simulate_steady_shop

from tillwise.analysis.forecast import customer_sampling
from tillwise.analysis.forecast.customer_sales import CustomerSales, split_sales_by_goal
from tillwise.analysis.forecast.customer_sampling import count_customers, draw_sample, plan_sampling
from tillwise.analysis.forecast.forecaster import fit_forecaster, forecast_customers
from tillwise.analysis.forecast.outliers import cap_outliers
from tillwise.runtime.errors.forecast_errors import TooFewGoalBuyersError
from tillwise.schemas.forecast_records import CustomerForecast, ForecastDriver, Goal
from tillwise.schemas.periods import Periods

pytestmark = pytest.mark.filterwarnings("error")
UNTIL = OPENING_DAY + 240
STUDIED_PERIODS = [build_period(60 * index, 60, name) for index, name in enumerate(("I", "II", "III", "IV"))]
PERIODS = Periods(length="60 days", studied=STUDIED_PERIODS, coming=build_period(240, 60))
NAPPIES = 0
BABY_FOOD = 1
BREAD = 2


def run_forecast(sales, bucket_count=1):
    customers = sales.visits.customer.unique()
    buckets = [sales.select_customers(customers[customers % bucket_count == index]) for index in range(bucket_count)]
    plan = plan_sampling([count_customers(bucket, UNTIL) for bucket in buckets], UNTIL, seed=0)
    forecaster = fit_forecaster([draw_sample(plan, bucket) for bucket in buckets], plan, PERIODS, top_percent=10)
    table = pd.concat([CustomerForecast.validate(forecast_customers(forecaster, bucket)) for bucket in buckets])
    table = table.assign(forecast=(table.bad_v + table.good_v) * forecaster.models[-1].level.ratio)
    return forecaster, table.set_index("customer").sort_index()


def build_nappy_sales(visits, lines):
    return split_sales_by_goal(visits, lines, Goal(categories=[NAPPIES]))


@pytest.fixture(scope="module")
def shop():
    """Every fifth customer is a parent, who buys nappies on a tenth of their visits and baby food on half."""
    visits, daily_spend = simulate_steady_shop(4000, 300)
    draw = np.random.default_rng(1).random(len(visits))
    is_parent = visits.customer % 5 == 0
    category = np.select([is_parent & (draw < 0.1), is_parent & (draw < 0.6)], [NAPPIES, BABY_FOOD], BREAD)
    lines = visits[["customer", "day"]].assign(category=category.astype(np.int32), amount=visits.spend)
    return visits, lines, daily_spend


def test_a_goal_is_forecast_for_its_buyers_and_for_similar_customers(shop):
    visits, lines, daily_spend = shop
    forecaster, table = run_forecast(build_nappy_sales(visits, lines))
    assert table.forecast.sum() == pytest.approx(0.1 * 60 * daily_spend[::5].sum(), rel=0.15)
    assert sum(forecaster.drivers.values()) == pytest.approx(1)
    assert forecaster.drivers[ForecastDriver.GOAL] == max(forecaster.drivers.values())
    non_buyers = table[table.average_v == 0]
    is_parent = non_buyers.index % 5 == 0
    assert non_buyers.forecast[is_parent].mean() > 5 * non_buyers.forecast[~is_parent].mean()

    future_spend = lines[(lines.category == NAPPIES) & (lines.day >= UNTIL)].groupby("customer").amount.sum()
    top_share = future_spend.nlargest(len(future_spend) // 10).sum() / future_spend.sum()
    assert table.good_v.sum() / (table.good_v + table.bad_v).sum() == pytest.approx(top_share, abs=0.1)
    latest_lines = lines[(lines.category == NAPPIES) & STUDIED_PERIODS[3].contains(lines.day)]
    assert table.spend_iv.sum() == pytest.approx(latest_lines.amount.sum() / 10_000)

    _, shop_table = run_forecast(CustomerSales(visits))
    shared_columns = ["stage", "chance_active", "next_visit", "spend", "visits"]
    assert table[shared_columns].equals(shop_table[shared_columns])


def test_the_forecast_of_a_rare_or_new_goal_matches_its_past_volume(shop):
    visits, lines, _ = shop
    for is_kept in (lines.customer < 120, lines.day >= UNTIL - 40):
        sparse_lines = lines.assign(category=lines.category.where(is_kept | (lines.category != NAPPIES), BABY_FOOD))
        goal_lines = sparse_lines[(sparse_lines.category == NAPPIES) & (sparse_lines.day < UNTIL)]
        spend_per_period = goal_lines.amount.sum() / 10_000 * 60 / (UNTIL - goal_lines.day.min())
        _, table = run_forecast(build_nappy_sales(visits, sparse_lines))
        assert spend_per_period / 2 < table.forecast.sum() < spend_per_period * 2
        assert (table.forecast.nlargest(10).index % 5 == 0).all()


def test_a_goal_with_three_buyers_is_rejected(shop):
    visits, lines, _ = shop
    buyers = lines.customer[(lines.category == NAPPIES) & (lines.day < UNTIL)].unique()[:3]
    sales = build_nappy_sales(visits, lines[lines.customer.isin(buyers) | (lines.category != NAPPIES)])
    with pytest.raises(TooFewGoalBuyersError, match=r"Only 3 of the known customers .* Widen the goal"):
        run_forecast(sales)


@pytest.mark.parametrize("has_goal", [False, True])
def test_a_sample_is_representative_and_independent_of_buckets_and_later_sales(shop, monkeypatch, has_goal):
    visits, lines, _ = shop
    sales = build_nappy_sales(visits, lines) if has_goal else CustomerSales(visits)
    _, unsampled_table = run_forecast(sales)
    monkeypatch.setattr(customer_sampling, "SAMPLE_SIZE_BOUNDS", (1500, 1500))
    forecaster, table = run_forecast(sales.select_before(UNTIL))
    bucketed_forecaster, bucketed_table = run_forecast(sales, bucket_count=7)
    assert forecaster == bucketed_forecaster
    assert table.equals(bucketed_table)
    assert table.forecast.sum() == pytest.approx(unsampled_table.forecast.sum(), rel=0.1)


def test_the_sample_is_bounded_and_includes_all_buyers_of_a_rare_goal():
    visits = pd.DataFrame({"customer": np.repeat(np.arange(400_000), 2), "day": OPENING_DAY})
    sales = CustomerSales(visits.assign(goal_spend=visits.customer % 1000 == 0))
    plan = plan_sampling([count_customers(sales, UNTIL)], UNTIL, seed=0)
    sampled_visits = draw_sample(plan, sales).visits
    assert sampled_visits.customer.nunique() == pytest.approx(150_000, rel=0.01)
    assert sampled_visits.goal_spend.sum() == 800


@pytest.mark.parametrize("has_goal", [False, True])
@pytest.mark.parametrize("rows", [[], [(3, 250, 5)], [(3, 10, -5)]])
def test_a_bucket_without_a_known_customer_gives_an_empty_table(shop, rows, has_goal):
    visits, lines = (table[table.customer < 500] for table in shop[:2])
    forecaster, _ = run_forecast(build_nappy_sales(visits, lines) if has_goal else CustomerSales(visits))
    bucket_visits = build_visit_table([(0, 0, 1), *rows])[1:]
    bucket_lines = bucket_visits.assign(category=BREAD, amount=bucket_visits.spend)
    bucket = build_nappy_sales(bucket_visits, bucket_lines) if has_goal else CustomerSales(bucket_visits)
    assert CustomerForecast.validate(forecast_customers(forecaster, bucket)).empty


@settings(max_examples=25)
@given(
    st.lists(st.tuples(st.integers(0, 14), st.integers(0, 239), st.sampled_from([-50, 0, 0.01, 1e7]), st.booleans())),
    st.integers(0, 239),
)
def test_any_tiny_goal_has_a_finite_non_negative_forecast(random_rows, launch_day):
    regular_rows = [(0, day, 5, False) for day in range(0, 240, 20)]
    goal_rows = [(customer, launch_day, 5, True) for customer in range(15, 25)]
    rows = [*random_rows, *regular_rows, *goal_rows]
    customer, day, amount, is_goal = map(np.array, zip(*rows, strict=True))
    category = np.where(is_goal, NAPPIES, BABY_FOOD)
    lines = pd.DataFrame(
        {"customer": customer, "day": OPENING_DAY + day, "category": category, "amount": (amount * 10_000).astype(int)}
    )
    forecaster, table = run_forecast(build_nappy_sales(build_visit_table([row[:3] for row in rows]), lines))
    assert (table.filter(regex="bad|good|forecast") >= 0).all(axis=None)
    assert np.isfinite([table.forecast.sum(), *(model.level.spread for model in forecaster.models)]).all()


@pytest.mark.parametrize("day", [100, 170, 235])
def test_one_line_of_49_million_does_not_distort_the_forecast(shop, day):
    visits, _, _ = shop
    clean_forecaster, clean_table = run_forecast(CustomerSales(visits))
    outlier_visits = build_visit_table([(9000, 5, 20), (9000, day, 49e6)])
    forecaster, table = run_forecast(CustomerSales(pd.concat([visits, outlier_visits])))
    assert table.forecast[9000] < table.forecast.quantile(0.9)
    columns = ["forecast", "spend_iii", "spend_iv"]
    assert table[columns].sum().tolist() == pytest.approx(clean_table[columns].sum(), rel=0.01)
    for field in ("ratio", "spend_per_buyer", "spread"):
        expected = getattr(clean_forecaster.models[-1].level, field)
        assert getattr(forecaster.models[-1].level, field) == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize(
    ("amounts", "expected"),
    [
        ([5, 1e6, 5], [5, 10, 5]),
        ([5, 1e6, -1e6], [5, 10, -10]),
        ([-1e6, 1e6], [-10, 10]),
        ([1000, 1200, -1200], [10, 1200, -1200]),  # a wholesale customer
        ([100, 400], [100, 400]),
    ],
)
def test_an_outlier_visit_is_capped_unless_it_repeats_an_earlier_one(amounts, expected):
    visits = build_visit_table([(0, 0, 1e9), *((1, day, amount) for day, amount in enumerate(amounts))])
    assert (cap_outliers(visits, 10 * 10_000).spend[1:] / 10_000).tolist() == expected
