"""A run stops at an unused column that holds refusals, cancellations or withdrawals, and at no other."""

import pytest
from sales_files import COLUMNS, HEADER, ingest_sales, make_valid_lines

from tillwise.runtime.errors import UserError


def make_sales_file(header, usual_value, last_value, last_amount=10):
    """Return 300 usual lines, which is more than a preview holds, and then line 302."""
    last_line = f"x,2018-03-01,{last_amount},{last_value}\n"
    return f"card,date,net,{header}\n{make_valid_lines(300, f',{usual_value}')}{last_line}"


@pytest.mark.parametrize(
    ("header", "usual_value", "last_value", "last_amount", "content"),
    [
        ("Estado de la orden", "Archivada", "Cancelada", 10, "cancellations"),
        ("Stage", "", "Cancelled by buyer", 10, "cancellations"),
        ("Payment status", "paid", "failed", 10, "cancellations"),
        ("Cancellation date", "", "2018-03-02", 10, "cancellations"),
        ("is_cancelled", "0", "1", 10, "cancellations"),
        ("Outcome", "ok", "refunded", 10, "refunds"),
        ("Status", "subscribed", "UNSUBSCRIBED", 10, "refusals"),
        ("Email status", "subscribed", "bounced", 10, "refusals"),
        ("Newsletter", "yes", "no", 10, "refusals"),
        ("Do not mail", "", "x", 10, "refusals"),
        ("Type", "Website Payment", "General Withdrawal", -90, "withdrawals"),
    ],
)
def test_a_signal_in_an_unused_column_stops_the_run_until_it_is_ignored(
    header, usual_value, last_value, last_amount, content
):
    sales = make_sales_file(header, usual_value, last_value, last_amount)
    with pytest.raises(UserError, match=f'line 302: .* column "{header}", but it holds {content}'):
        ingest_sales(sales)
    assert ingest_sales(sales, ignore_columns=[header.upper()]).summary.money.kept == 3000 + last_amount


@pytest.mark.parametrize(
    ("header", "usual_value", "last_value", "last_amount"),
    [
        ("Customer type", "New", "Return", 10),
        ("Subscription status", "active", "cancelled", 10),
        ("Beer", "Bottle", "Draft", 10),
        ("Card CVC Status", "pass", "unavailable", 10),
        ("Free cancellation", "no", "yes", 10),
        ("Stage", "open", "Not cancelled", 10),
        ("Tender", "Bank transfer", "Bank transfer", -10),
        ("Type", "Sale", "Return", -10),
    ],
)
def test_an_ordinary_column_raises_no_alarm(header, usual_value, last_value, last_amount):
    assert ingest_sales(make_sales_file(header, usual_value, last_value, last_amount)).summary.rows.kept == 301


def test_a_signal_is_harmless_where_a_column_in_use_says_the_same():
    sales = make_sales_file("status,delivery,ok,list", "paid,sent,yes,", "voided,cancelled,no,unsubscribed")
    assert ingest_sales(sales, COLUMNS | {"status": "status", "consent": "ok"}).summary.money.kept == 3000


def test_the_customer_table_is_scanned_for_refusals():
    table = {"path": "people.csv", "columns": {"customer": "id"}}
    files = {"people.csv": "id,Status\nc0,cancelled\nc1,unsubscribed\n"}
    with pytest.raises(UserError, match=r'people\.csv, line 3: .*"Status".*\[customers\]'):
        ingest_sales(HEADER + make_valid_lines(), other_settings={"customers": table}, other_files=files)
    settings = {"customers": table | {"ignore_columns": "Status"}}
    assert ingest_sales(HEADER + make_valid_lines(), other_settings=settings, other_files=files).summary.customers == 7


def test_a_joined_table_is_scanned():
    options = {
        "other_files": {"orders.csv": "order,phase\n1,done\n2,cancelled\n"},
        "join": {"orders": {"path": "orders.csv", "on": "order"}},
    }
    with pytest.raises(UserError, match=r'column "orders\.phase"'):
        ingest_sales(make_sales_file("order", "1", "2"), **options)
    assert ingest_sales(make_sales_file("order", "1", "2"), ignore_columns="orders.phase", **options).summary.rows.kept


def test_a_line_total_that_is_named_as_unit_price_stops_the_run():
    sales = "card,date,n,a,b\n" + make_valid_lines(20, ",2.5,25")
    with pytest.raises(UserError, match='"b" is already "a" times "n"'):
        ingest_sales(sales, {"customer": "card", "date": "date", "quantity": "n", "unit_price": "b"})
