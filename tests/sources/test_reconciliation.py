"""Every line read is either kept or set aside with a reason, and counts once."""

from datetime import date

import pytest
from sales_files import COLUMNS, HEADER, ingest_sales, make_valid_lines

from tillwise.runtime.errors import UserError

BASKET_COLUMNS = COLUMNS | {"basket": "receipt"}


@pytest.mark.parametrize(
    "footer",
    [
        *("Total,,6", ",Grand Total,6", ",,6", "TOTAL,2018-03-03,6", ",2018-03-03,6", "合計,,6", "3,,6"),
        *("Total (3 rows),6", "Exported by Kim", "Total,,6\n\nExported by Kim\n\n"),
    ],
)
def test_a_totals_row_is_never_a_sale(footer):
    summary = ingest_sales(HEADER + "a,2018-03-01,1\nb,2018-03-02,2\nc,2018-03-03,3\n" + footer).summary
    assert (summary.rows.kept, summary.money.kept, summary.customers) == (3, 6, 3)
    assert list(summary.rows.set_aside) == ["totals or footer"]


def test_a_product_called_total_is_a_sale():
    ledger = ingest_sales("receipt,item\n1,Total\n1,milk\nTotal,2\n", {"basket": "receipt", "product": "item"})
    assert ledger.lines == [("", "1", "Total"), ("", "1", "milk")]


def test_lines_and_money_reconcile_by_reason_and_those_set_aside_are_saved():
    invalid_lines = "a,2018-02-29,1\nb,2099-01-01,2\nc,1900-01-01,4\nd,2018-03-01,=1+1\n"
    invalid_lines += f"e,2018-03-01,8,50\n{HEADER}f,2008-03-01,16\n"
    ledger = ingest_sales(HEADER + invalid_lines + make_valid_lines(400))
    rows = ledger.summary.rows
    money = ledger.summary.money
    assert (rows.read, rows.kept, money.read, money.kept) == (407, 400, 4031, 4000)
    assert {reason: (rows.set_aside[reason], money.set_aside[reason]) for reason in rows.set_aside} == {
        "unreadable date": (1, 1),
        "implausible date": (3, 22),
        "unreadable amount": (1, 0),
        "more cells than the header": (1, 8),
        "repeated header": (1, 0),
    }
    assert (ledger.summary.first_day, ledger.summary.last_day) == (date(2018, 3, 1), date(2018, 3, 28))
    assert ledger.summary.customers == 7
    saved = ledger.tables["set-aside.csv"]
    assert saved.line.tolist() == list("2345678")
    assert saved.amount[3] == "'=1+1"


def test_more_than_one_line_in_a_hundred_unreadable_stops_the_run():
    assert ingest_sales(HEADER + "kim,2018-03-01,lots\n" + make_valid_lines(99)).summary.rows.kept == 99
    with pytest.raises(UserError, match=r"sales\.csv: 1 of 99 lines cannot be read") as error:
        ingest_sales(HEADER + "kim,2018-03-01,lots\n" + make_valid_lines(98))
    assert error.value.examples == ('sales.csv, line 2, column "net": "lots" (unreadable amount)',)


def test_one_small_file_in_another_date_format_stops_the_run():
    with pytest.raises(UserError, match=r"b\.csv: 3 of 3 lines"):
        ingest_sales(
            {"a.csv": HEADER + make_valid_lines(1000), "b.csv": HEADER + "a,03/25/2018,1\n" * 3}, date_format="%d/%m/%Y"
        )


def test_the_same_line_twice_in_one_file_is_two_items():
    assert ingest_sales(HEADER + "a,2018-03-01,5\n" * 2).summary.money.kept == 10


def make_day(number, customer_ids="ab"):
    return "".join(f"{customer_id},2018-03-0{number},1\n" for customer_id in customer_ids)


@pytest.mark.parametrize(
    ("first", "second", "kept_count"),
    [
        (make_day(1) + make_day(2), make_day(2) + make_day(3), 6),
        (make_day(1) + make_day(2), make_day(2, "cab"), 5),  # the first export was made at noon
        (make_day(1, "abc"), make_day(1, "ba"), 3),
        (make_day(1) + make_day(2, "a") + make_day(3), make_day(1) + make_day(2, "a") + make_day(3), 5),
        (make_day(1) + make_day(2, "a"), make_day(2, "a") + make_day(3), 6),  # one basket may match by coincidence
        (make_day(1, "abc"), make_day(1, "abd"), 6),  # two shops
        (make_day(1, "aab"), make_day(1, "abb"), 6),
    ],
)
def test_extracts_that_overlap_count_once_and_other_repeats_twice(first, second, kept_count):
    summary = ingest_sales({"1.csv": HEADER + first, "2.csv": HEADER + second}).summary
    assert summary.rows.kept == summary.money.kept == kept_count
    assert summary.rows.read == (first + second).count("\n")
    assert any("overlap" in note for note in summary.notes) == (kept_count < summary.rows.read)


def test_three_copies_leave_one():
    assert ingest_sales({f"{copy}.csv": HEADER + make_day(1) for copy in range(3)}).summary.rows.kept == 2


def test_an_orders_fields_are_carried_down_and_cancelled_orders_set_aside():
    sales = (
        "receipt,card,date,net,void\n#1,ann,2018-03-01,1,\n#1,,,2,\n#2,,2018-03-01,4,\n#2,,,8,\n"
        "#3,bob,2018-03-02,16,2018-03-03\n#3,,,32,\n"
    )
    ledger = ingest_sales(sales, BASKET_COLUMNS | {"cancelled": "void"}, continuation_lines=True)
    assert [(line[0], line[3]) for line in ledger.lines] == [("", 4), ("", 8), ("ann", 1), ("ann", 2)]
    assert ledger.summary.money.set_aside == {"cancelled": 48}


def test_a_card_that_stands_only_on_the_first_line_gives_a_note():
    notes = ingest_sales("receipt,card,date,net\n#1,ann,2018-03-01,1\n#1,,2018-03-01,2\n", BASKET_COLUMNS).summary.notes
    assert "continuation_lines" in notes[0]


def test_returns_with_only_a_negative_quantity_are_netted_in_every_file():
    header = "card,date,net,qty\n"
    columns = COLUMNS | {"quantity": "qty"}
    unsigned = header + "a,2018-03-01,50,1\na,2018-03-02,20,-1\nb,2018-03-02,7,-1\n"
    assert ingest_sales(unsigned, columns).summary.money.kept == 50 - 20 - 7

    signed = header + "a,2018-03-01,50,1\na,2018-03-01,-5,1\na,2018-03-02,-50,-1\n"
    reversed_coupon = header + "a,2018-03-03,5,-1\n"
    assert ingest_sales({"1.csv": signed, "2.csv": reversed_coupon}, columns).summary.money.kept == 0


@pytest.mark.parametrize(("first", "second"), [("$5", "6 €"), ("(£5.00)", "-$6.00"), ("USD 5", "6.00 EUR")])
def test_amounts_in_two_currencies_are_never_added_up(first, second):
    with pytest.raises(UserError, match="one currency"):
        ingest_sales(f"{HEADER}a,2018-03-01,{first}\nb,2018-03-02,{second}\n")


@pytest.mark.parametrize(("first", "second"), [("¥5", "￥6"), ("€5", "6 EUR"), ("$5", "6")])
def test_one_currency_may_be_written_in_two_ways(first, second):
    assert ingest_sales(f"{HEADER}a,2018-03-01,{first}\nb,2018-03-02,{second}\n").summary.money.kept == 11
