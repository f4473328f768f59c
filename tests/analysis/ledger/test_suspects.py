"""Detects shared cards and outlier lines."""

from datetime import date

import numpy as np
import pandas as pd
import pytest
from simulated_sales import FIRST_DATE, simulate_year

from tillwise.library import ledger_from_frame

SALES = simulate_year(3000, visits=2)


def make_frequent_card(customer_id, day_count):
    dates = FIRST_DATE + pd.to_timedelta(np.linspace(0, 364, day_count).astype(int), "D")
    return SALES.head(day_count).assign(
        customer=customer_id, date=dates.to_numpy(), basket=-1 - np.arange(day_count), store="S1"
    )


def test_a_card_that_shops_most_days_where_customers_come_twice_is_excluded_unless_it_is_a_real_customer():
    sales = pd.concat([SALES, make_frequent_card("house", 191)])
    ledger = ledger_from_frame(sales)
    assert ledger.suspect_cards[["customer", "days", "left_out"]].to_numpy().tolist() == [["house", 191, True]]
    assert ledger.customers.customer.tolist() == sorted(set(SALES.customer))
    assert ledger.summary.anonymous_lines == ledger.summary.excluded["suspect_cards"].lines == 191
    assert "house" not in ledger.summary.model_dump_json().replace("house card", "")
    kept = ledger_from_frame(sales, real_customers=["house"])
    assert "house" in set(kept.customers.customer)
    assert kept.summary.suspect_cards == 0


@pytest.mark.parametrize("day_counts", [[150, 120, 100, 80, 60] + [40] * 40, [180] * 60])
def test_the_busiest_of_a_long_tail_of_heavy_buyers_is_a_customer(day_counts):
    other_cards = [make_frequent_card(f"w{index}", day_count) for index, day_count in enumerate(day_counts)]
    sales = pd.concat([SALES, make_frequent_card("top", 191), *other_cards])
    assert ledger_from_frame(sales).summary.customers == sales.customer.nunique()


def test_a_line_of_49_million_is_set_aside_unless_its_card_is_a_real_customer():
    outlier = SALES.head(1).assign(date=pd.Timestamp("2023-05-05"), amount=49e6)
    expected = ledger_from_frame(SALES)
    ledger = ledger_from_frame(pd.concat([SALES, outlier]))
    assert ledger.suspect_lines[["customer", "date", "amount"]].to_numpy().tolist() == [
        [outlier.customer.item(), date(2023, 5, 5), 49e6]
    ]
    for name in ("visits", "days", "store_days"):
        pd.testing.assert_frame_equal(getattr(ledger, name), getattr(expected, name))
    rows = ledger.summary.rows
    money = ledger.summary.money
    assert (rows.read, rows.kept, rows.set_aside) == (len(SALES) + 1, len(SALES), {"implausible amount": 1})
    assert (money.kept, money.set_aside) == (pytest.approx(SALES.amount.sum()), {"implausible amount": 49e6})
    assert (
        ledger_from_frame(pd.concat([SALES, outlier]), real_customers=[outlier.customer.item()]).suspect_lines is None
    )


def test_a_wholesalers_large_lines_count():
    bulk = SALES.head(5).assign(amount=SALES.amount.max() * 20)
    assert ledger_from_frame(pd.concat([SALES, bulk])).summary.rows.set_aside == {}
