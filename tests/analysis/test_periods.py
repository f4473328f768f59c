from datetime import date

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tillwise.analysis.periods import define_periods
from tillwise.config.study_settings import PeriodSettings
from tillwise.runtime.errors import UserError


def list_days(first, last):
    return np.arange(np.datetime64(first), np.datetime64(last) + np.timedelta64(1, "D")).astype(int)


def list_start_dates(periods):
    return [str(period.start) for period in (*periods.studied, periods.coming)]


def test_the_papers_year_makes_the_papers_quarters():
    expected = ["2002-07-01", "2002-10-01", "2003-01-01", "2003-04-01", "2003-07-01"]
    year = list_days("2002-07-01", "2003-06-30")
    assert list_start_dates(define_periods(year, PeriodSettings(length="3 months"))) == expected
    assert list_start_dates(define_periods(year, PeriodSettings(length="3 Months", start="2002-07-01"))) == expected


def test_months_from_the_31st_do_not_drift():
    periods = define_periods(
        list_days("2024-01-31", "2024-07-01"), PeriodSettings(length="1 month", start="2024-01-31")
    )
    assert list_start_dates(periods) == ["2024-01-31", "2024-02-29", "2024-03-31", "2024-04-30", "2024-05-31"]


@given(st.dates(date(2020, 1, 1), date(2030, 1, 1)), st.integers(1, 9), st.sampled_from(["days", "weeks", "months"]))
def test_rolling_periods_touch_and_end_with_the_last_sale(last, count, unit):
    periods = define_periods(list_days("2015-01-01", last), PeriodSettings(length=f"{count} {unit}"))
    assert periods.studied[3].last == last
    assert [period.end for period in periods.studied] == [
        period.start for period in (*periods.studied[1:], periods.coming)
    ]


def test_a_partly_covered_period_proposes_settings_that_fit():
    sales = list_days("2024-01-01", "2024-11-15")
    with pytest.raises(UserError, match=r'not cover Period IV .* length = "11 weeks"'):
        define_periods(sales, PeriodSettings(length="3 months", start="2024-01-01"))
    with pytest.raises(UserError, match=r'not cover Period I .* start = "2024-03-16"'):
        define_periods(sales, PeriodSettings(length="2 months", start="2023-12-01"))
    with pytest.raises(UserError, match="too short"):
        define_periods(sales[:9], PeriodSettings(length="1 month"))


def test_usual_and_listed_closed_days_leave_a_period_covered():
    settings = PeriodSettings(length="4 weeks", start="2024-01-01")
    sales = list_days("2024-01-01", "2024-04-21")
    weekdays = sales[np.is_busday(sales.astype("datetime64[D]"))]
    assert define_periods(weekdays, settings).studied[3].last == date(2024, 4, 21)
    with pytest.raises(UserError, match="Period I "):
        define_periods(sales[3:], settings)
    assert define_periods(sales[3:], settings, tuple(date(2024, 1, day) for day in (1, 2, 3))).length == "4 weeks"


def test_a_period_without_sales_is_named():
    sales = np.append(list_days("2024-01-01", "2024-01-31"), list_days("2024-03-01", "2024-04-30"))
    with pytest.raises(UserError, match=r"Period II .* has no sales"):
        define_periods(sales, PeriodSettings(length="1 month"))


def test_a_few_days_missing_from_a_long_period_are_no_reason_to_stop():
    settings = PeriodSettings(length="12 months", start="2020-01-01")
    assert list_start_dates(define_periods(list_days("2020-01-07", "2023-12-23"), settings))[0] == "2020-01-01"
    with pytest.raises(UserError, match="not cover Period I "):
        define_periods(list_days("2020-03-01", "2023-12-31"), settings)
