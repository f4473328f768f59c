import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sales_files import COLUMNS, HEADER, ingest_sales, make_valid_lines

from tillwise.runtime.errors import UserError

STATUS_COLUMNS = COLUMNS | {"status": "status"}
SHOPIFY_HEADER = (
    "Name,Email,Financial Status,Accepts Marketing,Subtotal,Shipping,Taxes,Total,Refunded Amount,Created at,"
    "Lineitem quantity,Lineitem name,Lineitem price\n"
)
SHOPIFY_COLUMNS = {
    "customer": "Email",
    "date": "Created at",
    "unit_price": "Lineitem price",
    "quantity": "Lineitem quantity",
}


def read_kept_money(*args, **settings):
    return ingest_sales(*args, **settings).summary.money.kept


def format_order(sums, number=1, status="paid", consent="yes", day=1):
    """Return a Shopify order of two lines, priced 90 and 30. `sums` is subtotal, shipping, tax, total and refund."""
    timestamp = f"2024-01-{day:02} 10:00:00 +0100"
    first_line = f"#{number},c{number}@shop.example,{status},{consent},{sums},{timestamp},3,Wax,30\n"
    return first_line + f"#{number},,,,,,,,,,1,Mug,30\n"


def format_sales(lines):
    return HEADER + "".join(f"{customer_and_date},{amount}\n" for customer_and_date, amount in lines)


@pytest.mark.parametrize(
    ("sums", "paid"),
    [
        ("120,5,24,149,0", 120),
        ("60,5,12,77,0", 60),  # half off the whole order
        ("120,5,12,77,0", 60),  # and not off the subtotal
        ("120,5,20,125,0", 100),  # the prices include the tax
        ("120,5,5,125,0", 115),
        ("120,5,24,144,0", 120),  # free shipping by a code
        ("120,5,24,159,0", 120),  # and a tip
        ("120,5,24,149,36", 90),  # the mug was refunded, with its tax
        ("120,5,20,125,30", 75),
        ("120,5,0,125,124", 0),
        ("120,0,-120,0,0", 120),  # the goods and the tax add up to zero
    ],
)
def test_shopifys_money_is_what_was_paid_for_goods(sums, paid):
    lines = ingest_sales(SHOPIFY_HEADER + format_order(sums), SHOPIFY_COLUMNS).lines
    assert sorted(line[-1] for line in lines) == [paid / 4, paid * 3 / 4]


@settings(max_examples=15)
@given(st.lists(st.tuples(st.integers(1, 4), st.integers(1, 9999)), min_size=1, max_size=12), st.randoms())
def test_lines_add_up_to_their_orders_subtotal_in_any_row_order(lines, rng):
    rows = [f"c{number},2018-03-01,{cents / 100},{number},{number * 10.01:.2f}\n" for number, cents in lines]
    rng.shuffle(rows)
    columns = COLUMNS | {"basket": "order", "order_subtotal": "sum"}
    spend = ingest_sales("card,date,net,order,sum\n" + "".join(rows), columns).tables["visits"].spend
    assert spend.tolist() == [number * 100_100 for number in sorted({number for number, _ in lines})]


@pytest.mark.parametrize("names", ["ab", "ba"])
def test_the_later_state_of_an_order_wins_whatever_the_files_are_called(names):
    before = format_order("120,0,0,120,0", 1) + format_order("120,0,0,120,0", 2) + format_order("120,0,0,120,0", 3)
    after = format_order("120,0,0,120,120", 1, "refunded") + format_order("120,0,0,120,30", 2, "partially_refunded")
    after += format_order("120,0,0,120,0", 4)
    assert (
        read_kept_money(
            {f"{names[0]}.csv": SHOPIFY_HEADER + before, f"{names[1]}.csv": SHOPIFY_HEADER + after}, SHOPIFY_COLUMNS
        )
        == 90 + 120 + 120
    )


def test_a_refusal_on_a_cancelled_order_is_obeyed():
    refusal = format_order("1,0,0,1,0", 2, "voided", "no", day=2).replace("c2@", "c1@")
    result = ingest_sales(
        SHOPIFY_HEADER + format_order("1,0,0,1,0") + refusal + format_order("1,0,0,1,0", 3), SHOPIFY_COLUMNS
    )
    assert result.tables["customers"].customer.tolist() == ["c3@shop.example"]


@pytest.mark.parametrize("line", ["ann,2018-03-09,1,x,no", "ann,2018-03-09,1,yes,x", "ann,x,2018-03-09,1,no"])
def test_a_line_with_extra_cells_counts_as_a_refusal(line):
    sales = "card,date,net,agrees\n" + make_valid_lines(200, ",yes") + "ann,2018-03-01,1,yes\nbob,2018-03-01,1,yes\n"
    customers = ingest_sales(f"{sales}{line}\n", COLUMNS | {"consent": "agrees"}).tables["customers"].customer.tolist()
    assert "bob" in customers
    assert "ann" not in customers


def test_days_exported_again_with_corrections_count_once_and_two_shops_twice():
    rng = random.Random(0)
    lines = [(f"c{rng.randrange(99)},2018-03-0{1 + index % 3}", rng.randrange(10, 99)) for index in range(60)]
    original = format_sales(lines)
    corrected = format_sales([(key, amount - 1) for key, amount in lines[:3]] + lines[3:])
    other_shop = format_sales([(key, amount + 100) for key, amount in lines])
    total = sum(amount for _, amount in lines)
    files = {"1.csv": original, "2.csv": corrected}
    assert read_kept_money(files) == total - 3
    assert read_kept_money(files | {"3.csv": corrected, "4.csv": other_shop}) == 2 * total - 3 + 6000


@pytest.mark.parametrize(
    ("files", "kept"),
    [
        (["50,completed|-50,refunded"], 0),
        (["50,refunded"], 0),
        (["50,refunded|-50,refunded"], 0),
        (["50,refunded", "-50,refunded"], 0),
        (["50,refunded|-5,refunded"], 0),  # with its coupon
        (["50,completed|20,Refund"], 30),
        (["50,completed|-50,voided"], 50),
        (["50,completed|" * 10 + "-20,storno|" * 10], 300),
        (["50,wc-completed|9,已退款，交易关闭|8,İPTAL|7,Отменён"], 50),
    ],
)
def test_a_sale_is_reversed_once(files, kept):
    contents = {}
    for day, lines in enumerate(files, start=1):
        rows = "".join(f"a,2018-03-0{day},{line}\n" for line in lines.split("|") if line)
        contents[f"{day}.csv"] = f"card,date,net,status\n{rows}z,2018-03-0{day},0,\n"
    assert read_kept_money(contents, STATUS_COLUMNS) == kept


def test_an_unknown_status_never_passes_as_a_sale():
    sales = "card,date,net,status\n" + make_valid_lines(200, ",paid") + "x,2018-03-01,7,zwrot\n"
    with pytest.raises(UserError, match=r'"status" holds words that are not known, on line 202') as raised:
        ingest_sales(sales, STATUS_COLUMNS)
    assert "zwrot" not in str(raised.value)
    assert "zwrot" in raised.value.examples[0]
    for meaning, expected in {"sale": 2007, "cancelled": 2000, "refund": 1993}.items():
        assert read_kept_money(sales, STATUS_COLUMNS, words={meaning: "Zwrot"}) == expected


def test_blank_and_false_cancellation_flags_keep_the_sale():
    flags = ["0.0", "\\N", "False", "0000-00-00 00:00:00", "1.0", "2018-03-02"]
    sales = "card,date,net,void\n" + "".join(f"a,2018-03-01,{2**index},{flag}\n" for index, flag in enumerate(flags))
    assert read_kept_money(sales, COLUMNS | {"cancelled": "void"}) == 15


def test_keep_filters_rows_and_refunds_are_netted():
    sales = "card,date,net,kind,back\na,2018-03-01,50,Buy,20\na,2018-03-01,,view,\na,2018-03-02,,buy,5\n"
    summary = ingest_sales(sales, COLUMNS | {"refund": "back"}, keep={"kind": "buy"}).summary
    assert (summary.money.kept, summary.rows.set_aside) == (25, {"of a kind that is not kept": 1})


def test_several_currencies_stop_the_run_unless_one_is_kept_or_they_have_rates():
    sales = "card,date,net,Currency\na,2018-03-01,10,eur\nb,2018-03-01,200,MXN\n"
    with pytest.raises(UserError, match="several currencies"):
        ingest_sales(sales)
    with pytest.raises(UserError, match="no rate"):
        ingest_sales(sales, COLUMNS | {"currency": "Currency"}, rates={"EUR": 1})
    assert read_kept_money(sales, keep={"Currency": "EUR"}) == 10
    assert read_kept_money(sales, COLUMNS | {"currency": "Currency"}, rates={"EUR": 1, "mxn": 0.05}) == 20


def test_a_few_rounded_basket_ids_drop_no_sale():
    columns = COLUMNS | {"basket": "receipt"}
    header = "card,date,net,receipt\n"
    assert read_kept_money(header + make_valid_lines(50, ",r1") + "a,2018-03-01,1,5.1E+12\n", columns) == 501
    with pytest.raises(UserError, match="told apart"):
        ingest_sales(header + make_valid_lines(50, ",5.1E+12"), columns)


def test_customer_ids_on_first_lines_only_require_the_continuation_lines_setting():
    sales = "card,date,net,receipt\n" + "".join(
        f"c{index},2018-03-01,1,{index}\n,2018-03-01,1,{index}\n" for index in range(10)
    )
    columns = COLUMNS | {"basket": "receipt"}
    with pytest.raises(UserError, match="continuation_lines"):
        ingest_sales(sales, columns)
    assert ingest_sales(sales, columns, continuation_lines=True).summary.anonymous_lines == 0
    assert ingest_sales(sales, columns, continuation_lines=False).summary.anonymous_lines == 10


JOINED_COLUMNS = {"customer": "people.person", "date": "orders.day", "amount": "net"}
JOINS = {
    "orders": {"path": "orders.csv", "on": "order", "key": "id"},
    "people": {"path": "people.csv", "on": "orders.buyer"},
}
ORDERS = "id,buyer,day\n1,k1,2018-03-01\n2,k2,2018-03-02\n3,,2018-03-02\n"
ITEMS = "order,net\n1,1\n1.0,2\n2,4\n3,8\n"


def read_joined_sales(items=ITEMS, orders=ORDERS):
    other_files = {"orders.csv": orders, "people.csv": "buyer,person\nk1,ann\nk2,ann\nk2,ann\n"}
    return ingest_sales(items, JOINED_COLUMNS, other_files=other_files, join=JOINS)


def test_lines_are_joined_to_their_orders_and_those_to_their_customers():
    expected = [("", "2018-03-02", 8), ("ann", "2018-03-01", 1), ("ann", "2018-03-01", 2), ("ann", "2018-03-02", 4)]
    assert read_joined_sales().lines == expected


@pytest.mark.parametrize(
    ("items", "orders", "message"),
    [
        (ITEMS, ORDERS + "2,k1,2018-03-09\n", 'line 5, column "id" repeats a key'),
        (ITEMS + "4,16\n", ORDERS, 'line 6, column "order". It has no row in the table that is joined as orders'),
        (ITEMS, ORDERS.replace("k2", "k9"), "joined as people"),
        (ITEMS, ORDERS + "4,k1,2018-03-01\n", "1 of its 4 rows have no line in sales.csv"),
    ],
)
def test_a_join_that_would_duplicate_or_drop_sales_is_rejected(items, orders, message):
    with pytest.raises(UserError, match=message):
        read_joined_sales(items, orders)
