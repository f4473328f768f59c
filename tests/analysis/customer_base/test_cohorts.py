"""Tests the cohort table on a few visits. The sales begin on 2 January 2023."""

from datetime import date

import pandas as pd
from shoppers import OPENING_DAY, build_visit_table

from tillwise.analysis.customer_base.cohorts import CohortCounter
from tillwise.analysis.forecast.purchase_history import PurchaseHistory
from tillwise.schemas.customer_base import Cohort

JANUARY, FEBRUARY, MARCH, APRIL, MAY = 0, 35, 65, 95, 125  # days since the opening
VISITS = build_visit_table(
    [
        (0, JANUARY, 10),
        (0, APRIL, 20),
        (1, FEBRUARY, 30),
        (2, MARCH, 40),
        (2, APRIL, 5),
        (2, APRIL + 1, 6),
        (3, MARCH, 50),
        (3, APRIL, -50),
        (4, MAY, 60),
        (5, APRIL, -7),
    ]
)


def count_cohorts(*parts, median_gap_days=11):
    counter = CohortCounter(OPENING_DAY, OPENING_DAY + 135, median_gap_days)
    for visits in parts:
        counter.add_customers(PurchaseHistory(visits))
    return Cohort.validate(counter.build_table())


def test_a_cohort_counts_distinct_buyers_and_net_revenue_in_complete_months():
    table = count_cohorts(VISITS)
    march = table[table.cohort == date(2023, 3, 1)]
    assert march[["age", "customers", "active", "retention", "revenue"]].to_numpy().tolist() == [
        [0, 2, 2, 1, 90],
        [1, 2, 1, 0.5, -39],
    ]
    assert table.start.max() == date(2023, 4, 1)


def test_customers_who_appear_within_three_gaps_form_the_censored_cohort():
    assert count_cohorts(VISITS).query("is_censored").customers.tolist() == [2] * 4
    assert count_cohorts(VISITS, median_gap_days=5).query("is_censored").customers.tolist() == [1] * 4


def test_the_table_does_not_depend_on_the_buckets():
    is_even = VISITS.customer % 2 == 0
    pd.testing.assert_frame_equal(count_cohorts(VISITS[is_even], VISITS[:0], VISITS[~is_even]), count_cohorts(VISITS))
