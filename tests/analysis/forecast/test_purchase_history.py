import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from shoppers import OPENING_DAY, build_visit_table

from tillwise.analysis.forecast.purchase_history import PurchaseHistory

VISIT_ROWS = st.lists(st.tuples(st.integers(0, 5), st.integers(0, 20), st.integers(-9, 30)), min_size=1, max_size=30)


@given(VISIT_ROWS, st.integers(OPENING_DAY - 2, OPENING_DAY + 22), st.integers(0, 10))
def test_aggregates_match_a_loop_over_the_rows(rows, since, day_count):
    table = build_visit_table(rows)
    history = PurchaseHistory(table)
    until = since + day_count
    span = history.get_visit_span(until)
    decayed_counts = history.sum_decayed(np.ones(len(table), np.float32), until, np.array([2.0]))[0]
    for index, customer in enumerate(history.customers):
        customer_rows = table[(table.customer == customer) & (table.day < until)]
        visit_days = customer_rows.day[customer_rows.purchases > 0].tolist()
        days_in_range = [day for day in visit_days if day >= since]
        expected_spend = max(customer_rows.spend[customer_rows.day >= since].sum(), 0) / 10_000
        expected_decayed_count = sum(0.5 ** ((until - 1 - day) / 2) for day in customer_rows.day)
        assert history.sum_spend(since, until)[index] == expected_spend
        assert history.count_visits(since, until)[index] == len(days_in_range)
        assert history.find_next_visit(since, until)[index] == min(days_in_range, default=until)
        assert span.visit_count[index] == len(visit_days)
        assert span.first_day[index] == min(visit_days, default=until)
        assert span.last_day[index] == max(visit_days, default=until)
        assert decayed_counts[index] == pytest.approx(expected_decayed_count, rel=1e-5)
