"""Tests stages, the probability of a purchase, the next visit, and the rendered reasons."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from shoppers import OPENING_DAY, build_period, build_visit_table, simulate_steady_shop

from tillwise.analysis.forecast.purchase_history import PurchaseHistory
from tillwise.analysis.forecast.stages import classify_stages, fit_interpurchase_prior
from tillwise.library.forecast_api import score_customers
from tillwise.schemas.forecast_records import InterpurchasePrior

PRIOR = InterpurchasePrior(median_gap_days=20, first_day=OPENING_DAY)
COMING_PERIOD = build_period(360, 60)


@pytest.mark.parametrize(
    ("days", "stage"),
    [
        (range(0, 360, 7), "regular"),
        (range(0, 335, 7), "slipping"),  # a weekly customer, absent for a month
        (range(29, 335, 60), "regular"),  # equally long absent, but visits every other month
        (range(0, 300, 7), "lapsed"),
        (range(350), "regular"),  # a daily customer on holiday
        ([*range(0, 200, 7), 350], "reactivated"),
        ([*range(0, 100, 7), *range(250, 360, 7)], "regular"),  # returned long ago
        ([10, 355], "reactivated"),
        ([350], "new"),
        ([320, 340, 355], "new"),
        ([100], "one_time"),
    ],
)
def test_a_stage_depends_on_the_customers_interpurchase_time(days, stage):
    assert (
        classify_stages(PurchaseHistory(build_visit_table([(0, day, 5) for day in days])), OPENING_DAY + 360, PRIOR)[0]
        == stage
    )


def test_a_first_visit_in_the_first_weeks_of_the_sales_is_not_new():
    history = PurchaseHistory(build_visit_table([(0, 2, 5), (0, 20, 5), (1, 24, 5), (2, 25, -5), (3, 40, 5)]))
    assert fit_interpurchase_prior(history, OPENING_DAY + 28) == InterpurchasePrior(
        median_gap_days=18, first_day=OPENING_DAY + 2
    )
    assert classify_stages(history, OPENING_DAY + 28, PRIOR).tolist() == ["regular", "new", np.nan, np.nan]


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 400), st.just(5)), min_size=1), st.integers(1, 400))
def test_a_stage_depends_only_on_the_customers_earlier_visits(rows, day):
    history = PurchaseHistory(build_visit_table(rows))
    for customer, stage in zip(history.customers, classify_stages(history, OPENING_DAY + day, PRIOR), strict=True):
        earlier_rows = [row for row in rows if row[0] == customer and row[1] < day]
        if earlier_rows:
            assert (
                stage == classify_stages(PurchaseHistory(build_visit_table(earlier_rows)), OPENING_DAY + day, PRIOR)[0]
            )
        else:
            assert pd.isna(stage)


def test_the_purchase_probability_and_the_next_visit_are_calibrated_under_dropout():
    visits, _ = simulate_steady_shop(6000, 480)
    lifetime_days = np.random.default_rng(1).exponential(600, 6000)
    visits = visits[visits.day - OPENING_DAY < lifetime_days[visits.customer]]
    scores = score_customers(visits, length="60 days", start=COMING_PERIOD.start).set_index("customer")
    actual_day = visits[visits.day >= COMING_PERIOD.start_day].groupby("customer").day.min().reindex(scores.index)
    quintiles = pd.qcut(scores.chance_active, 5)
    purchase_rate = (actual_day < COMING_PERIOD.end_day).groupby(quintiles).mean().to_numpy()
    assert purchase_rate == pytest.approx(scores.chance_active.groupby(quintiles).mean(), abs=0.06)
    assert purchase_rate[-1] - purchase_rate[0] > 0.7

    forecast_day = (scores.next_visit - pd.Timestamp(0)).dt.days
    has_visited = ((actual_day < forecast_day) + (actual_day == forecast_day) / 2)[forecast_day.notna()]
    assert has_visited.groupby(pd.qcut(forecast_day.dropna(), 3)).mean().to_numpy() == pytest.approx(
        [0.5] * 3, abs=0.06
    )
    assert actual_day[forecast_day.isna()].notna().mean() < 0.5
    assert ((forecast_day < COMING_PERIOD.end_day) == (scores.chance_active >= 0.5)).all()


def test_a_reason_states_the_customers_visits_and_spend():
    visits_by_reason = {
        "Top spender: comes about every 5 days, last seen 2023-12-23; spent 14,400 in 72 visits since 2023-01-02": [
            (day, 200) for day in range(0, 360, 5)
        ],
        "Lapsed: used to come about every 7 days, last seen 2023-10-23; spent 4,300 in 43 visits since 2023-01-02": [
            (day, 100) for day in range(0, 300, 7)
        ],
        "Back after a long absence: last seen 2023-12-18; spent 12.50 in 5 visits since 2023-01-02": [
            (day, 2.5) for day in (0, 7, 14, 21, 350)
        ],
        "New customer: spent 30 on 2023-12-18": [(350, 30)],
        "Came once: spent 9.99 on 2023-01-12": [(10, 9.99)],
    }
    rows = [(1000 + index, *visit) for index, visits in enumerate(visits_by_reason.values()) for visit in visits]
    scores = score_customers(pd.concat([simulate_steady_shop(1000, 360)[0], build_visit_table(rows)]), length="60 days")
    assert scores.reason[scores.customer >= 1000].tolist() == list(visits_by_reason)
