"""Tests up to which day the sales can measure a campaign."""

from datetime import date

import numpy as np
import pandas as pd
import pytest
from simulated_sales import (
    add_leading_zeros,
    blank_ids,
    convert_to_cents,
    drop_rows,
    duplicate_rows,
    is_between,
    renumber_ids,
    replace_with_returns,
    simulate_year,
    summarize_activity,
)

from tillwise.library import ledger_from_frame
from tillwise.report.messages import render_note

SALES = simulate_year().query("date < '2023-11-01'")
FIRST_DATE = date(2023, 10, 1)
LAST_DATE = date(2023, 10, 31)
MEMBERS = pd.DataFrame({"customer": SALES.customer.value_counts().index[:200], "contacted": np.arange(200) % 5 > 0})


def compute_coverage(sales, last_date=LAST_DATE, **exemptions):
    return (
        ledger_from_frame(sales)
        .assess_health(**exemptions)
        .compute_coverage(FIRST_DATE, last_date, MEMBERS, summarize_activity(sales))
    )


@pytest.mark.parametrize("since", ["01-01", "10-01"])
def test_undamaged_sales_cover_a_campaign_even_without_earlier_days(since):
    coverage = compute_coverage(SALES[is_between(SALES, since)])
    assert (coverage.complete_until, coverage.problem, coverage.notes) == (LAST_DATE, None, ())


@pytest.mark.parametrize("since", ["01-01", "10-01"])
@pytest.mark.parametrize(
    ("damage", "expected_text"),
    [
        (add_leading_zeros, "spelled in another way"),
        (renumber_ids, "never seen before"),
        (blank_ids, "card column"),
        (convert_to_cents, "another unit"),
        (duplicate_rows, "exported twice"),
    ],
)
def test_damage_during_a_campaign_is_rejected_and_dated(damage, expected_text, since):
    coverage = compute_coverage(damage(SALES, is_between(SALES, "10-20"))[lambda sales: is_between(sales, since)])
    assert (coverage.is_damaged, coverage.complete_until) == (True, date(2023, 10, 19))
    assert expected_text in coverage.problem


@pytest.mark.parametrize("damage", [add_leading_zeros, renumber_ids, blank_ids])
@pytest.mark.parametrize("since", ["01-01", "10-01"])
def test_ids_that_are_damaged_throughout_cover_no_day(damage, since):
    coverage = compute_coverage(damage(SALES, is_between(SALES, "10-01"))[lambda sales: is_between(sales, since)])
    assert (coverage.is_damaged, coverage.complete_until) == (True, date(2023, 9, 30))


@pytest.mark.parametrize(("damage", "damaged"), [(drop_rows, False), (replace_with_returns, True)])
def test_sales_that_stop_on_day_3_allow_an_interim_reading_unless_returns_continue(damage, damaged):
    coverage = compute_coverage(damage(SALES, is_between(SALES, "10-04")))
    assert (coverage.is_damaged, coverage.complete_until) == (damaged, date(2023, 10, 3))
    assert "end on 2023-10-03" in coverage.problem


def test_missing_days_are_rejected_unless_the_shop_was_closed_and_a_single_one_gets_a_note():
    sales = drop_rows(SALES, is_between(SALES, "10-10", "10-14"))
    assert "no sales from 2023-10-10 to 2023-10-14" in compute_coverage(sales).problem
    assert compute_coverage(sales, closed_days=pd.date_range("2023-10-10", "2023-10-14").date).problem is None
    assert "begin on 2023-10-02" in compute_coverage(SALES[is_between(SALES, "10-02")]).problem
    (note,) = compute_coverage(drop_rows(SALES, is_between(SALES, "10-10", "10-10"))).notes
    assert "no sales on 2023-10-10" in render_note(note)


def test_a_last_day_on_which_the_shop_never_sells_is_not_missing():
    weekdays = SALES[(SALES.date.dt.day_of_week < 5) & (SALES.date < "2023-10-29")]
    assert compute_coverage(weekdays, last_date=date(2023, 10, 29)).problem is None


def test_damage_before_or_after_a_campaign_is_ignored():
    sales = duplicate_rows(convert_to_cents(SALES, is_between(SALES, "03-01", "03-31")), is_between(SALES, "10-21"))
    assert compute_coverage(sales, last_date=date(2023, 10, 20)).problem is None


def test_sales_that_lack_a_whole_group_are_rejected():
    sales = SALES[~SALES.customer.isin(MEMBERS.customer[~MEMBERS.contacted])]
    assert "Nobody held out" in compute_coverage(sales).problem
