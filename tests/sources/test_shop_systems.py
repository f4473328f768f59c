"""The shop systems' exports are read with their own semantics, also under settings that `init` did not write."""

import pytest
from sales_files import ingest_sales

SHOPIFY_COLUMNS = {
    "customer": "Email",
    "date": "Created at",
    "unit_price": "Lineitem price",
    "quantity": "Lineitem quantity",
}
SHOPIFY_ORDERS = """\
Name,Email,Financial Status,Accepts Marketing,Created at,Lineitem quantity,Lineitem price
#1,left@example.com,paid,yes,2024-01-01,1,10
#2,joined@example.com,paid,no,2024-01-02,1,10
#3,unlisted-yes@example.com,paid,yes,2024-01-03,1,10
#4,unlisted-no@example.com,paid,no,2024-01-04,1,10
"""
SHOPIFY_CUSTOMERS = """\
Email,Accepts Email Marketing,Accepts SMS Marketing
left@example.com,no,no
Joined@example.com,yes,no
"""


def ingest_shopify(columns, **transactions):
    table = {"path": "customers.csv", "columns": {"customer": "Email", **columns}}
    files = {"customers.csv": SHOPIFY_CUSTOMERS}
    return ingest_sales(SHOPIFY_ORDERS, SHOPIFY_COLUMNS, {"customers": table}, files, **transactions)


def test_shopify_customers_export_overrides_consent_at_purchase():
    ledger = ingest_shopify({"consent": "Accepts Email Marketing"})
    assert ledger.tables["customers"].customer.tolist() == ["joined@example.com", "unlisted-yes@example.com"]
    assert "customers export" not in " ".join(ledger.summary.notes)


def test_shopify_consent_by_channel_overrides_consent_at_purchase():
    customers = ingest_shopify({}).tables["customers"]
    assert customers.customer[customers.consent_email].tolist() == ["joined@example.com"]
    assert not customers.consent_sms.any()


def test_a_refusal_at_purchase_stands_if_the_settings_say_so():
    ledger = ingest_shopify({"consent": "Accepts Email Marketing"}, consent_at_purchase=False)
    assert ledger.tables["customers"].customer.tolist() == ["unlisted-yes@example.com"]


def test_shopify_orders_alone_give_a_warning():
    assert "customers export" in ingest_sales(SHOPIFY_ORDERS, SHOPIFY_COLUMNS).summary.notes[0]


@pytest.mark.parametrize(("cell", "expected"), [("'0123", "0123"), ("'+44 20 1", "+44 20 1"), ("'t Hoen", "'t Hoen")])
def test_an_apostrophe_before_digits_is_not_part_of_an_id(cell, expected):
    assert ingest_sales(f"card,date,net\n{cell},2024-01-01,1\n").tables["customers"].customer.tolist() == [expected]


@pytest.mark.parametrize("discount_columns", [{}, {"discount": "Discount Amount"}])
def test_etsy_discount_is_shared_among_the_lines_of_its_order(discount_columns):
    sales = "Sale Date,Item Name,Buyer,Item Total,Discount Amount,Order ID\n2024-01-01,Pin,b,10,15,1\n"
    sales += "2024-01-01,Mug,b,65,0,1\n"
    columns = {"customer": "Buyer", "date": "Sale Date", "amount": "Item Total"} | discount_columns
    assert [line[-1] for line in ingest_sales(sales, columns).lines] == [8, 52]


def test_stripe_lost_disputes_are_no_sales():
    sales = "id,Created (UTC),Amount,Amount Refunded,Currency,Status,Customer ID,Dispute Status\n"
    for index, dispute in enumerate(["", "won", "lost", "needs_response"]):
        sales += f"ch{index},2024-01-01,{10**index},0,usd,Paid,c,{dispute}\n"
    columns = {"customer": "Customer ID", "date": "Created (UTC)", "amount": "Amount", "status": "Status"}
    assert ingest_sales(sales, columns).summary.money.kept == 1011


def test_odoo_sections_and_notes_do_not_end_their_order():
    sales = """\
Order Reference,Order Date,Customer,Order Lines/Product,Order Lines/Quantity,Order Lines/Subtotal
S1,2024-01-01,Ann Lee,,0.0,0.0
,,,Desk,1,100
,,,,0.0,0.0
,,,Lamp,1,20
S2,2024-01-02,Bo Chen,Desk,1,100
"""
    columns = {
        "customer": "Customer",
        "date": "Order Date",
        "product": "Order Lines/Product",
        "quantity": "Order Lines/Quantity",
        "amount": "Order Lines/Subtotal",
    }
    ledger = ingest_sales(sales, columns)
    assert [(line[0], line[-1]) for line in ledger.lines] == [("Ann Lee", 100), ("Ann Lee", 20), ("Bo Chen", 100)]
    assert ledger.summary.rows.set_aside == {"section or note": 2}
    assert "namesakes" in ledger.summary.notes[0]
