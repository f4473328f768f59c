from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sales_files import COLUMNS, HEADER, ingest_sales, make_valid_lines

from tillwise.config.sources import Transactions
from tillwise.runtime.errors import UserError
from tillwise.schemas.parsing import SalesSource
from tillwise.schemas.periods import to_date, to_day
from tillwise.sources.cells import dates
from tillwise.sources.cells.demographics import read_ages, read_genders
from tillwise.sources.cells.numbers import parse_numbers
from tillwise.sources.formats import chunks
from tillwise.sources.formats.input_files import find_inputs
from tillwise.sources.sales.format_detection import detect_file_format


def read_amounts(*texts, other_cell="1", **settings):
    rows = "".join(f"c{index:03};2014-03-25;{text};{other_cell}\n" for index, text in enumerate(texts))
    return [amount for _, _, amount in ingest_sales("card;date;net;other\n" + rows, **settings).lines]


def read_dates(*texts, **settings):
    rows = "".join(f"c{index};{text};1\n" for index, text in enumerate(texts))
    return [day for _, day, _ in ingest_sales("card;date;net\n" + rows, **settings).lines]


@pytest.mark.parametrize(
    ("text", "number"),
    [("1.234,50", 1234.5), ("1,234.50", 1234.5), ("¥1,200", 1200), ("(12.00)", -12), ("12.00-", -12)],
)
def test_the_decimal_mark_is_detected_from_a_single_amount(text, number):
    assert read_amounts(text) == [number]


@pytest.mark.parametrize(
    ("text", "mark", "number"),
    [
        ("1\u202f234,50 €", ",", 1234.5),
        ("CHF 1'234.50", ".", 1234.5),
        ("-$3.10", ".", -3.1),
        ("$-3.10", ".", -3.1),
        ("−3", ".", -3),
        ("▲１，２００円", ".", -1200),
        ("\\1,200", ".", 1200),
        ("1,23,456.5", ".", 123456.5),
        ("12,-", ",", 12),
        ("12.50 CR", ".", np.inf),
        (".5", ".", 0.5),
        ("1.5E+3", ".", 1500),
        (" $ -   ", ".", 0),
        ("12,5", ".", np.inf),
        ("1,23,4", ",", np.inf),
        ("1.234.567", ".", np.inf),
        ("12%", ".", np.inf),
        ("inf", ".", np.inf),
        ("nan", ".", np.inf),
        ("4901234567894", ".", np.inf),
    ],
)
def test_numbers_are_read_in_full_or_not_at_all(text, mark, number):
    assert parse_numbers(pa.array([text]), mark).tolist() == [number]


def test_amounts_that_fit_both_marks_are_decided_by_evidence_or_the_setting():
    with pytest.raises(UserError, match=r'line 2, column "net": .* Set decimal'):
        read_amounts("1.234", "5.678")
    assert read_amounts("1.234", "5.678", decimal=".") == [1.234, 5.678]
    assert read_amounts("1.234", "5.678", other_cell="0,5") == [1234, 5678]
    assert read_amounts("1.234", "5.6") == [1.234, 5.6]


def test_many_grouped_amounts_among_small_integers_imply_a_thousands_separator():
    integers = list(range(50, 2200, 50))
    assert read_amounts(*(f"{number:,}" for number in integers)) == integers


def test_a_mark_that_is_first_needed_after_the_sample_is_detected_across_files(monkeypatch):
    monkeypatch.setattr(chunks, "FIRST_CHUNK_BYTES", 100_000)
    result = ingest_sales(
        {"a.csv": HEADER + make_valid_lines(6000) + 'x,2018-03-01,"1,234"\n', "b.csv": HEADER + 'y,2018-03-02,"2,5"\n'}
    )
    assert result.lines[-2:] == [("x", "2018-03-01", 1.234), ("y", "2018-03-02", 2.5)]


@pytest.mark.parametrize(
    ("row", "setting", "choices"),
    [("a;03/04/2024;1", "date_format", ("%d/%m/%Y", "%m/%d/%Y")), ("a;2024-04-03;1.234", "decimal", (".", ","))],
)
def test_an_ambiguity_offers_its_choices_and_keeps_the_advice_separate(tmp_path, row, setting, choices):
    path = tmp_path / "sales.csv"
    path.write_text(f"card;date;net\n{row}\n")
    source = SalesSource(settings=Transactions(path=path, columns=COLUMNS))
    ambiguities = detect_file_format(find_inputs(path), source).ambiguities
    assert list(ambiguities) == [setting]
    error = ambiguities[setting]
    assert error.choices == choices
    assert error.description.startswith("sales.csv, line 2, column")
    assert "[transactions]" not in error.description
    assert "[transactions]" in str(error)


def test_one_order_of_day_and_month_holds_for_the_whole_column():
    assert read_dates("08/03/2014", "25/03/2014") == ["2014-03-08", "2014-03-25"]
    assert read_dates("08/03/2014", "08/25/2014") == ["2014-08-03", "2014-08-25"]


def test_dates_that_fit_both_orders_need_the_setting():
    with pytest.raises(UserError, match=r'line 2, column "date": the dates fit both day/month and month/day. Set'):
        read_dates("03/04/2024")
    assert read_dates("3.4.2024 9:05", date_format="%d/%m/%Y") == ["2024-04-03"]
    assert read_dates("Mon Jul 1 23:59:59 2002", date_format="%a %b %d %H:%M:%S %Y") == ["2002-07-01"]
    assert read_dates("2024-03-04", date_format="%Y-%d-%m") == ["2024-04-03"]
    assert read_dates("03042024", date_format="%m%d%Y") == ["2024-03-04"]


@pytest.mark.parametrize(
    "text",
    [
        *("20020701", "2002/7/1", "01-Jul-02", "July 1st, 2002", "Mon, 01 Jul 2002 23:59:59 GMT", "1. Juli 2002"),
        *("2002年7月1日(月) 9:30", "平成14年7月1日", "H14.7.1", "２００２／０７／０１", "37438", "37438.99"),
        *("2002-07-01T23:59:59.999Z", "20020701235959", "01JUL2002:23:59:59"),
    ],
)
def test_an_unambiguous_date_needs_no_format(text):
    assert to_date(dates.read_days(pa.array([text]), None, None)[0]) == date(2002, 7, 1)


@pytest.mark.parametrize(
    "text", ["2018-02-29", "2018-13-01", "03/04 10:15", "Jul 1 23:59", "July 2002", "2002-07", "10:15:20", "7"]
)
def test_an_invalid_date_is_unreadable(text):
    assert dates.read_days(pa.array([text]), dates.DAY_FIRST, None)[0] == dates.UNREADABLE


@pytest.mark.parametrize(
    ("text", "timezone", "day"),
    [
        ("2023-12-31 19:50 -0600", None, "2023-12-31"),
        ("2023-12-31 19:50 -0600", "Asia/Tokyo", "2024-01-01"),
        ("2023-12-31 7:50:00 PM -06:00", "UTC", "2024-01-01"),
        ("2024-01-01T02:00:00Z", "America/Chicago", "2023-12-31"),
        ("2023-12-31 19:50", "Asia/Tokyo", "2023-12-31"),
    ],
)
def test_a_time_with_an_offset_is_converted_to_the_configured_timezone(text, timezone, day):
    assert read_dates(text, timezone=timezone) == [day]


def test_a_timestamp_is_converted_to_the_configured_timezone():
    timestamps = pa.array([datetime(2024, 1, 1, 2, tzinfo=UTC)])
    assert to_date(dates.read_days(timestamps, None, "America/Chicago")[0]) == date(2023, 12, 31)


def test_ids_are_preserved_as_text():
    customer_ids = ["007", "1234567890123456788", "1234567890123456789", "7", "=cmd|<script>", "NA"]
    result = ingest_sales(HEADER + "".join(f"{customer_id},2014-03-25,1\n" for customer_id in customer_ids))
    assert result.tables["customers"].customer.tolist() == customer_ids


def test_money_comes_from_price_quantity_and_discount():
    columns = COLUMNS | {"amount": None, "unit_price": "net", "quantity": "n", "discount": "off", "status": "kind"}
    sales = "card,date,net,n,off,kind\na,2014-03-25,0.1,3,,sale\nb,2014-03-25,5,2,1.5,\nc,2014-03-25,5,2,-1.5,Return\n"
    assert [line[2:] for line in ingest_sales(sales, columns).lines] == [(3, 0.3), (2, 8.5), (-2, -8.5)]


@pytest.mark.parametrize(
    ("text", "age"),
    [("41", 41), ("35-44", 39.5), ("65+", 70), ("<25", 20), ("30代", 34.5), ("41.0", 41), ("999", None), ("0", None)],
)
def test_ages_and_age_bands_are_parsed(text, age):
    assert read_ages(pd.Series([text]), None, 0).age.replace(np.nan, None).tolist() == [age]


def test_birth_dates_are_never_in_the_future():
    birth_days = read_ages(pd.Series(["25/07/55", "1980", "2099-01-01"]), None, to_day(date(2020, 1, 1))).birth_day
    assert [to_date(day) for day in birth_days.dropna()] == [date(1955, 7, 25), date(1980, 7, 1)]


def test_ambiguous_birth_dates_use_the_format_of_the_sales():
    assert to_date(read_ages(pd.Series(["03/04/1980"]), "%d.%m.%Y", None).birth_day[0]) == date(1980, 4, 3)
    with pytest.raises(UserError, match="date_format"):
        read_ages(pd.Series(["03/04/1980"]), None, None)


def test_gender_words_and_codes_are_parsed():
    assert read_genders(pd.Series(["M", "female", "女性", "x", ""])).fillna(9).tolist() == [0, 1, 1, 9, 9]
    assert read_genders(pd.Series(["1", "2", "0"])).fillna(9).tolist() == [0, 1, 9]
