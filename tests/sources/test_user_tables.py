"""Reads the tables other than the sales: groups, coupons, addresses and opt-outs."""

from datetime import date

import pyarrow as pa
import pytest
from sales_files import make_parquet, make_workbook, write_files

from tillwise.config.sources import Customers
from tillwise.report.messages import render_note
from tillwise.runtime.errors import UserError
from tillwise.schemas.periods import to_day
from tillwise.sources.lookup_tables import read_customer_columns
from tillwise.sources.opt_outs import find_opt_out_files, match_opt_outs, read_opt_outs
from tillwise.sources.user_tables import read_table

GROUP_COLUMNS = {"customer": (), "group": ("arm",)}


def write_table(directory, content):
    write_files(directory, {"table.csv": content})
    return directory / "table.csv"


@pytest.mark.parametrize(
    "content",
    [
        "customer,group\n007,control\n17850.0,café\n",
        "Spring test\n\nArm;Name;Loyalty Card\n control ;Kim;007\n;;\ncafé;Lee;17850\nTotal;;\n",
        "```\ncustomer,group\n-,-\n007,control\n17850,café\n```\n",
        "customer\tgroup\n007\tcontrol\n17850\tcafé\n".encode("utf-16"),
        make_workbook(Notes=[["none"]], Groups=[["Title"], ["CARD", "Group"], ["007", "control"], [17850, "café"]]),
        make_parquet(customer_id=["007", "17850"], group=["control", "café"]),
    ],
    ids=["plain", "decorated", "pasted", "utf-16", "workbook", "parquet"],
)
def test_a_table_is_the_same_in_any_format(tmp_path, content):
    table = read_table(write_table(tmp_path, content), GROUP_COLUMNS)
    assert (table.parse_ids("customer").tolist(), table.get_texts("group").tolist()) == (
        ["007", "17850"],
        ["control", "café"],
    )


@pytest.mark.parametrize("content", ["1\n20\n", "whom\n1\n20\n", "Name,Card no\nKim,1\nLee,20\n"])
def test_a_list_of_cards_needs_no_header(tmp_path, content):
    assert read_table(write_table(tmp_path, content), {"customer": ()}).parse_ids("customer").tolist() == ["1", "20"]


def test_numbers_and_dates_are_parsed_and_an_optional_column_may_be_absent(tmp_path):
    path = write_table(tmp_path, "coupon;value;until\nA;1,50 €;25.03.2024\nB;;01.04.2024\n")
    table = read_table(path, {"coupon": (), "value": (), "until": (), "stock": ()}, optional=["stock"])
    assert table.parse_numbers("value").fillna(9).tolist() == [1.5, 9]
    assert table.parse_days("until").tolist() == [to_day(date(2024, 3, 25)), to_day(date(2024, 4, 1))]
    assert "stock" not in table


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Title\nvalue,x\n1,a\nkim,b\n", 'line 4, column "value" is not a number'),
        ("value,x\n1.200,kim\n", "line 2, .* decimal mark"),
        ("kim,7\nlee,8\n", 'no column "value"'),
        ("value,x\n1,a\n2,b\n3,kim,c\n", "line 4 has more cells"),
    ],
)
def test_an_error_gives_the_location_and_never_the_cell(tmp_path, content, message):
    with pytest.raises(UserError, match=message) as error:
        read_table(write_table(tmp_path, content), {"value": ()}).parse_numbers("value")
    assert "kim" not in str(error.value)


def test_columns_for_a_mailing_are_read_as_written(tmp_path):
    path = write_table(
        tmp_path, 'id,Zip,Street\n17850.0,00120,"1 High St\nFlat 2"\nAnn@Shop.example,+49, x\n9,1,a\n9,2,b\n'
    )
    table = Customers(path=path, columns={"customer": "id"})
    addresses = read_customer_columns(table, ["Street", "zip"], ["ann@shop.example", "5", "17850"])
    assert addresses.to_dict("list") == {"Street": [" x", "", "1 High St\nFlat 2"], "zip": ["+49", "", "00120"]}
    with pytest.raises(UserError, match="line 6 lists a customer again"):
        read_customer_columns(table, ["Street"], ["9"])
    assert read_customer_columns(table, ["Street"], ["9"], allow_conflicts=True).Street.tolist() == ["a"]


def match_file(path, *customer_ids):
    return match_opt_outs(pa.array(customer_ids), read_opt_outs(find_opt_out_files(path), None))


@pytest.mark.parametrize(
    ("customer_id", "content"),
    [
        ("007", "7"),
        ("7", "card\r\n007\r\n"),
        ("7", "\ufeff7.0;asked by phone, twice\n8;\n"),
        ("7", "Opt-outs\n\n1\n2\n3\n7,by letter\n"),
        ("7", "card,why\n1,a\n2,b\n7\n"),
        ("ann@example.com", " ann@example.COM \n"),
        ("ann@example.com", "Ann Lee <ann@example.com>\n"),
        ("7", ",customer\n70,7\n"),
        ("=x", "'=x\n"),
        ("1234567890123456789", "1234567890123450000\n"),
        ("2001", "Opt-outs as of 30 June\nDate,Card\n2003-06-30,2001\n"),
        ("2001", "Name,Treuenummer\nKim,2001\nLee,2002\n"),
        ("2001", "Name,Loyalty card no\nKim,2001\n"),
        ("ALFKI", "ALFKI,email\n"),
        ("C201", "C201,email\nC202,phone\n"),
        ("2001", "2002,post\n2001,email\n2003,phone\n"),
        ("2001", "card,remark\n9,also card 2001\n"),
        ("2001", make_workbook(Old=[["card"], [5]], New=[["Refusals"], [], ["Who", "No."], ["Kim", 2001]])),
    ],
    ids=lambda value: value if isinstance(value, str) else "workbook",
)
def test_an_opt_out_matches_in_any_column_whatever_a_spreadsheet_did_to_it(tmp_path, customer_id, content):
    assert match_file(write_table(tmp_path, content), customer_id, "70").is_opted_out.tolist() == [True, False]


@pytest.mark.parametrize(
    ("content", "message"),
    [("email\nkim@example.com\n", "no column .* matches any card"), ("card\n7\n2.0002E+12\n", "told apart")],
)
def test_opt_outs_that_would_exclude_nobody_are_rejected(tmp_path, content, message):
    with pytest.raises(UserError, match=message) as error:
        match_file(write_table(tmp_path, content), "7")
    assert "kim" not in str(error.value)


@pytest.mark.parametrize("content", ["card\n", "Who refused,When\n"])
def test_a_header_alone_says_that_nobody_has_opted_out(tmp_path, content):
    assert not match_file(write_table(tmp_path, content), "7").is_opted_out.any()


def test_rows_without_a_card_are_reported_by_their_lines(tmp_path):
    match = match_file(write_table(tmp_path, "name,card\nKim,7\nLee,\nMax,lost it\nNew,99\n"), "7", "8")
    assert list(map(render_note, match.notes)) == [
        "table.csv has 2 rows without a card (line 3, 4). Such a row keeps nobody out."
    ]
