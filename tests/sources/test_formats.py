import bz2
import csv
import gzip
import io
import re
import zipfile
from datetime import date, datetime, timedelta
from decimal import Decimal

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl.utils.datetime import CALENDAR_MAC_1904
from sales_files import COLUMNS, HEADER, ingest_sales, make_parquet, make_valid_lines, make_workbook

from tillwise.runtime.errors import TransientError, UserError
from tillwise.sources.formats import chunks
from tillwise.sources.formats.csv_rows import split_chunks

SALES = HEADER + "007,2014-03-08,12.5\n7,2014-03-25,1200\n,2014-03-25,-3\n"
EXPECTED_LINES = [("", "2014-03-25", -3), ("007", "2014-03-08", 12.5), ("7", "2014-03-25", 1200)]
SHEET_ROWS = [
    ["card", "date", "net"],
    ["007", datetime(2014, 3, 8, 23, 59), 12.5],
    [7, date(2014, 3, 25), 1200],
    [None, date(2014, 3, 25), -3],
]


def build_zip(**members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


EQUIVALENT_FILES = {
    "semicolons": SALES.replace(",", ";"),
    "tabs": SALES.replace(",", "\t"),
    "bars": SALES.replace(",", "|"),
    "CRLF": SALES.replace("\n", "\r\n"),
    "CR": SALES.replace("\n", "\r"),
    "byte-order mark": "\ufeff" + SALES,
    "no last line end": SALES.strip(),
    "titles": "Sales, by card\nsep=,\n\n,,\n" + SALES,
    "empty rows": SALES.replace("\n", "\n\n,,\n  \n"),
    "spaces": SALES.replace(",", " , "),
    "spaces before quotes": 'card, date, net\n"007", "2014-03-08", "12.5"\n"7", "2014-03-25", "1,200"\n,2014-03-25,-3',
    "letter case": SALES.replace(HEADER, " CARD,Date ,NET\n"),
    "a delimiter after each line": HEADER + SALES.removeprefix(HEADER).replace("\n", ",\n"),
    "short rows": SALES.replace("net", "net,note").replace("12.5", "12.5,gift"),
    "cells of several lines": SALES.replace("net", "net,note").replace("12.5", '12.5,"ring\n\nthe ""bell"""'),
    "padded with NUL": SALES.replace("12.5", "12.5\0\0"),
    "an inch mark": SALES.replace("net", "net,note").replace("12.5", '12.5,7" single'),
    "ids kept from Excel": SALES.replace("007", '="007"'),
    "gzip": gzip.compress(SALES.encode()),
    "bzip2": bz2.compress(SALES.encode()),
    "bzip2 -1": bz2.compress(SALES.encode(), 1),
    "JSON Lines": '{"card": "007", "date": "2014-03-08T23:50:00-06:00", "net": 12.5, "tags": [1]}\n\n'
    '{"net": "1200", "card": 7, "date": "2014-03-25"}\n{"card": null, "date": "2014-03-25", "net": -3}',
    "UNIX times": HEADER + "007,1394323199,12.5\n7,1395705600000,1200\n,1395705600.25,-3\n",
    "Hive directories": {
        "date=2014-03-08/part-0.parquet": make_parquet(card=["007"], net=[12.5]),
        "date=2014-03-25/shop=1/part-0.parquet": make_parquet(card=[b"7", None], net=[1200, -3]),
        "_SUCCESS": "",
    },
    "directories by month": {"date=2014-03/all.csv": SALES},
    "zip": build_zip(**{"sales.csv": SALES, "__MACOSX/._sales.csv": "\0"}),
    "workbook": make_workbook(Notes=[["Exported today"]], Sales=[["Report"], [], *SHEET_ROWS]),
    "parquet": make_parquet(
        card=["007", "7", None],
        date=[datetime(2014, 3, 8, 23, 59), datetime(2014, 3, 25), datetime(2014, 3, 25)],
        net=[Decimal("12.5"), Decimal(1200), Decimal(-3)],
    ),
    "parquet of text": make_parquet(
        card=[" 007", "7", "", None],
        date=pa.array(["2014-03-08", "2014-03-25", "2014-03-25", None], pa.string_view()),
        net=pa.array([12.5, 1200, -3, None], pa.float32()),
    ),
    "daily files": {
        "2014/08.csv": HEADER + "007,08/03/2014,12.5\n",
        "2014/25.csv": "net;card;date\n1200;7;25/03/2014\n-3;;25/03/2014\n",
        "2014/26.csv": HEADER,
        "2014/~$25.csv": "a lock",
        "README.md": "not sales",
    },
}


@pytest.mark.parametrize("file_format", EQUIVALENT_FILES)
def test_every_file_format_gives_the_same_ledger(file_format):
    result = ingest_sales(EQUIVALENT_FILES[file_format])
    assert result.lines == EXPECTED_LINES
    assert result.summary.rows.read == 3


def test_columns_are_named_by_position_in_a_file_without_a_header():
    assert ingest_sales(SALES.removeprefix(HEADER), {"customer": 1, "date": 2, "amount": 3}).lines == EXPECTED_LINES


@pytest.mark.parametrize("encoding", ["cp932", "utf-16"])
def test_other_encodings_need_their_setting(encoding):
    sales = (HEADER + "山田,2014-03-08,1\n").encode(encoding)
    assert ingest_sales(sales, encoding=encoding).lines == [("山田", "2014-03-08", 1)]
    with pytest.raises(UserError, match="Set encoding"):
        ingest_sales(sales)


@pytest.mark.parametrize(
    ("sales", "message"),
    [
        ("", "sales.csv: the file is empty"),
        (HEADER, "sales.csv: there is a header and no sales"),
        (SALES.replace("net", "nett"), 'no column "net". The nearest header is "nett"'),
        (SALES.replace("net", "net,net"), '2 columns are called "net"'),
        (SALES.replace("007", "2.0002E+12"), "cannot be told apart"),
        (make_workbook(S=[SHEET_ROWS[0], [1234567890123456789, date(2014, 3, 8), 1]]), "cannot be told apart"),
        (make_parquet(card=[1234567890123456789.0], date=["2014-03-08"], net=[1]), "cannot be told apart"),
        ('card,date,net,name\n1,2014-03-08,1,"7 inch\n2,2014-03-08,1,"9 inch\n', "line 2 opens a quote"),
        (HEADER + "x" * 1_000_001 + "\n", "longer than the limit"),
        (HEADER.strip() + ",x" * 2000 + "\n", "the limit is 2,000"),
        (build_zip(**{"sales.csv": b"\n" * 60_000_000}), "unpacks to more than the limit"),
        ('card,date,net\n1,2014-03-08,"1\n2,2014-03-08,1\n', "line 2 opens a quote"),
        ('{"card": 1, "date": "2014-03-08", "net": 1}\n[]\n', "line 2 is not one JSON record"),
        ({"a.parquet": EQUIVALENT_FILES["parquet"], "_delta_log/0.json": "{}"}, "Delta Lake"),
        (make_workbook(S=[SHEET_ROWS[0], *[["a", date(2014, 3, 8), 0]] * 10]), "formulas"),
        (make_workbook(S=[SHEET_ROWS[0], *[["a", date(2014, 3, 8), "=2*3"]] * 10]), "cannot be read"),
        (make_workbook(Jan=SHEET_ROWS, Feb=SHEET_ROWS), "several sheets hold these columns"),
        (b"\xd0\xcf\x11\xe0 and no more", "the workbook cannot be opened"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "bytes",
)
def test_an_invalid_file_raises_a_user_error(sales, message):
    with pytest.raises(UserError, match=message):
        ingest_sales(sales)


def test_a_message_about_headers_never_quotes_a_customer():
    other_settings = {"customers": {"path": "people.csv", "columns": {"customer": "card", "gender": "sex"}}}
    with pytest.raises(UserError, match="no header line") as raised:
        ingest_sales(
            SALES, other_settings=other_settings, other_files={"people.csv": "Carla,female,Leeds\nCarl,male,York\n"}
        )
    assert "Carl" not in str(raised.value)
    assert "Carla" in raised.value.examples[0]


def test_a_repeated_header_is_chosen_by_position():
    sales = SALES.replace("net\n", "net,date\n").replace("12.5", "12.5,March")
    assert ingest_sales(sales, COLUMNS | {"date": 2}).lines == EXPECTED_LINES


def test_a_glob_skips_spark_marker_files():
    assert ingest_sales({"part-0": SALES, "_SUCCESS": ""}, path="sales/*").lines == EXPECTED_LINES


def test_typed_ids_are_those_that_text_would_give():
    def read_customer_ids(column):
        return [line[0] for line in ingest_sales(make_parquet(card=column, date=["2014-03-08"] * 2, net=[1, 2])).lines]

    assert read_customer_ids(pa.array([Decimal(17850), Decimal(1000)], pa.decimal128(38, 10))) == ["1000", "17850"]
    assert read_customer_ids(pa.array([b"\xff\x01", b"C1"], pa.large_binary())) == ["C1", "ff01"]
    assert read_customer_ids(["Ann@Shop.example", "ann@shop.EXAMPLE"]) == ["ann@shop.example"] * 2


def test_a_merged_cell_fills_its_rows_and_1904_serial_dates_are_converted():
    document = openpyxl.Workbook()
    document.epoch = CALENDAR_MAC_1904
    for row_number, row in enumerate([SHEET_ROWS[0], ["a", 40244, 1], [None, 40244, 2], [None, 40244, 4]], start=3):
        for column_number, cell in enumerate(row, start=2):
            document.active.cell(row_number, column_number, cell)
    document.active.merge_cells("B4:B5")
    buffer = io.BytesIO()
    document.save(buffer)
    day = str(date(1904, 1, 1) + timedelta(40244))
    assert ingest_sales(buffer.getvalue()).lines == [("", day, 4), ("a", day, 1), ("a", day, 2)]


@pytest.mark.parametrize("lines", ["a,2018-03-01,8,50,\n" + make_valid_lines(20, ","), "a,2018-03-01,8,50,\n" * 20])
def test_an_unquoted_decimal_comma_is_no_trailing_delimiter(lines):
    with pytest.raises(UserError, match=r"line 2\. Put quotes"):
        ingest_sales("card,date,net,note\n" + lines)


@pytest.mark.parametrize("last", ["c1,2018-0", "c1", "c1,2018-03-28,", 'c1,2018-03-28,"1'])
def test_a_csv_truncated_within_a_line_is_a_transient_error(last):
    with pytest.raises(TransientError, match="cut short"):
        ingest_sales(HEADER + make_valid_lines() + last)


def test_a_truncated_last_cell_is_detected_when_other_files_end_with_a_line_break():
    files = {f"{day}.csv": f"{HEADER}a,2018-03-0{day},1200\n" for day in (1, 2, 3)}
    with pytest.raises(TransientError, match=r"3\.csv: the file is cut short in line 2"):
        ingest_sales(files | {"3.csv": files["3.csv"][:-3]})
    assert ingest_sales(files | {"2.csv": files["2.csv"].strip()}).summary.money.kept == 3600


CELLS = st.text('ab,"\n ', max_size=4).map(lambda cell: "x" + cell)


@given(rows=st.lists(st.lists(CELLS, min_size=1, max_size=4), min_size=1, max_size=12), size=st.integers(1, 4))
def test_rows_and_their_lines_are_those_of_pythons_csv_module(rows, size):
    rows = [[re.sub(", +", ",", cell) for cell in row] for row in rows]  # a space before a quote is dropped
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    lines = text.getvalue().encode().splitlines(keepends=True)
    text_chunks = [b"".join(lines[start : start + size]) for start in range(0, len(lines), size)]
    parts = list(split_chunks(text_chunks, ",", 3, None, 1, "file"))
    reader = csv.reader(io.StringIO(text.getvalue()))
    assert [row for part in parts for row in part.iterate_text_rows()] == rows
    assert [line for part in parts for line in part.start_lines[1:]] == [reader.line_num + 1 for _ in reader]


def test_several_sheets_are_read_when_they_are_named():
    sheets = make_workbook(Jan=SHEET_ROWS[:2], Feb=[SHEET_ROWS[0], *SHEET_ROWS[2:]])
    assert ingest_sales(sheets, sheet=["jan", "Feb"]).lines == EXPECTED_LINES


def test_a_workbooks_numbers_do_not_follow_the_decimal_mark_of_its_text():
    rows = [SHEET_ROWS[0], ["a", "25.03.2014", 1.234], ["b", "25.03.2014", "2,5"]]
    assert [line[2] for line in ingest_sales(make_workbook(S=rows)).lines] == [1.234, 2.5]


def test_dates_that_a_spreadsheet_partly_converted_are_rejected():
    """Opened under US settings, 8 March became the date cell 3 August, while 25/03 stayed text."""
    rows = [SHEET_ROWS[0], *(["a", date(2014, day, 3), 1] for day in range(1, 13)), ["b", "25/03/2014", 1]]
    with pytest.raises(UserError, match="swapped"):
        ingest_sales(make_workbook(S=rows))


@pytest.mark.parametrize("file_format", ["gzip", "zip", "parquet", "workbook"])
def test_a_truncated_binary_file_is_a_transient_error(file_format):
    with pytest.raises(TransientError, match="cut short"):
        ingest_sales(EQUIVALENT_FILES[file_format][:-30])


def test_chunks_are_cut_between_rows_and_lines_are_counted_across_them(monkeypatch):
    monkeypatch.setattr(chunks, "FIRST_CHUNK_BYTES", 700)
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 900)
    result = ingest_sales("card,date,net,note\n" + make_valid_lines(150, ',"two\nlines"') + "c1,2018-02-29,5,\n")
    assert result.summary.rows.kept == 150
    assert result.tables["set-aside.csv"].line.tolist() == ["302"]


CUSTOMER_IDS = st.sampled_from(["", "007", "7", "NA", "Zoë; O'Neil", 'a,"b"', "=1+1", "1234567890123456789"])
DATE_FORMATS = [
    "%Y-%m-%d",
    "%d/%m/%Y",
    "%m/%d/%Y %H:%M",
    "%d.%m.%y",
    "%Y%m%d",
    "%d-%b-%y",
    "%B %d, %Y",
    "%Y-%m-%dT23:50-0600",
]
MONEY_FORMATS = ["{sign}{:.2f}", "{sign}{:,.2f}", "{sign}${:,.2f}", "{:,.2f}{sign} €", "{open}{:,.2f}{close}"]


@given(
    lines=st.lists(
        st.tuples(CUSTOMER_IDS, st.dates(date(2013, 1, 1), date(2014, 12, 31)), st.integers(-(10**8), 10**8))
    ),
    style=st.tuples(
        st.sampled_from(DATE_FORMATS), st.sampled_from(MONEY_FORMATS), st.sampled_from([".,", ",.", ", ", ".'"])
    ),
    dialect=st.fixed_dictionaries(
        {
            "delimiter": st.sampled_from(",;\t|"),
            "lineterminator": st.sampled_from(["\n", "\r\n"]),
            "quoting": st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        }
    ),
    order=st.permutations(range(3)),
    title=st.sampled_from([[], [["Sales report"], []]]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "cp1252", "utf-16"]),
    compress=st.sampled_from([bytes, gzip.compress]),
)
def test_a_random_ledger_in_a_random_dialect_is_read_back(lines, style, dialect, order, title, encoding, compress):
    lines = [*lines, ("7", date(2014, 3, 25), 1250), ("7", date(2014, 3, 1), 1)]  # these show the order and the mark
    date_format, money_format, marks = style

    def format_money(cents):
        signs = {"sign": "-", "open": "(", "close": ")"} if cents < 0 else {"sign": "", "open": "", "close": ""}
        return money_format.format(abs(cents) / 100, **signs).translate(str.maketrans(".,", marks))

    rows = [list(COLUMNS.values())]
    rows += [[customer_id, day.strftime(date_format), format_money(cents)] for customer_id, day, cents in lines]
    text = io.StringIO()
    csv.writer(text, **dialect).writerows([*title, *([row[index] for index in order] for row in rows)])
    result = ingest_sales(
        compress(text.getvalue().encode(encoding)), encoding=None if "utf-8" in encoding else encoding
    )
    assert result.lines == sorted((customer_id, str(day), cents / 100) for customer_id, day, cents in lines)
    assert result.summary.money.kept == pytest.approx(pd.Series([cents for *_, cents in lines]).sum() / 100)
