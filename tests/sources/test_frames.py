import pandas as pd
import pytest
from sales_files import ingest_sales

from tillwise.library.frame_ledger import ledger_from_frame
from tillwise.runtime.errors import UserError

SALES = pd.DataFrame(
    {
        "customer": [17850.0, None, 3.0, 17850.0, 4.0],
        "date": pd.to_datetime(["2018-03-01 10:00", "2018-03-01 11:00", "2018-03-02 09:00"] + ["2018-03-02 23:59"] * 2),
        "product": pd.Categorical(["milk", "milk", "test", "tea", "tea"]),
        "amount": [1.1, 2, 4, 8, 16],
    }
)
PRODUCTS = pd.DataFrame({"product": ["milk", "tea", "test"], "category": ["dairy", "drinks", "health"]})


def test_a_frame_and_its_csv_file_give_the_same_tables():
    from_frame = ledger_from_frame(SALES, products=PRODUCTS, exclude_categories=["health"], do_not_contact=[4])
    other_settings = {
        "products": {"path": "products.csv", "columns": {name: name for name in PRODUCTS}},
        "exclude": {"categories": ["health"], "do_not_contact": "out.csv"},
    }
    other_files = {"products.csv": PRODUCTS.to_csv(), "out.csv": "4\n"}
    from_file = ingest_sales(SALES.to_csv(), {name: name for name in SALES}, other_settings, other_files)
    assert from_frame.customers.customer.tolist() == ["17850"]
    assert from_frame.visits.spend.tolist() == [11_000, 80_000]
    for name in ("visits", "customers", "products", "categories", "days"):
        pd.testing.assert_frame_equal(getattr(from_frame, name), from_file.tables[name])
    assert from_frame.summary == from_file.summary.model_copy(update={"inputs": {}, "decimal": None})


@pytest.mark.parametrize(("sales", "message"), [(SALES[["amount"]], "customer column"), (SALES[:0], "no sales")])
def test_an_invalid_frame_raises_a_user_error(sales, message):
    with pytest.raises(UserError, match=message):
        ledger_from_frame(sales)


def test_a_return_with_a_minus_on_its_quantity_alone_is_netted():
    assert ledger_from_frame(SALES.assign(quantity=[1, 1, 1, -1, 1])).summary.money.kept == 1.1 + 2 + 4 - 8 + 16


def test_the_batch_size_does_not_change_the_result(monkeypatch):
    expected = ledger_from_frame(SALES)
    monkeypatch.setattr("tillwise.sources.sales.frames.BATCH_ROWS", 2)
    pd.testing.assert_frame_equal(ledger_from_frame(SALES).lines, expected.lines)
