"""Tests the cost of goods, from the settings to the ledger's tables."""

import numpy as np
import pandas as pd
import pytest
from sales_files import COLUMNS, ingest_sales

from tillwise.library import ledger_from_frame
from tillwise.schemas.ledger_records import MONEY_UNIT

COST_COLUMNS = COLUMNS | {"cost": "cogs"}


def sum_costed_columns(ledger):
    return (ledger.tables["visits"][["spend", "costed_spend", "costed_margin"]].sum() / MONEY_UNIT).tolist()


def test_missing_and_implausible_costs_are_counted_and_their_lines_are_kept():
    costs = ["6", "", "n/a", "0", "600", "0.01", "12"]
    sales = "card,date,net,cogs\n" + "".join(f"a,2018-01-01,10,{cost}\n" for cost in costs)
    ledger = ingest_sales(sales, COST_COLUMNS)
    assert sum_costed_columns(ledger) == [70, 20, 4 - 2]
    assert "cost" in ledger.summary.fields
    assert "gross margin of 10.0%. Of 7 lines, 3 have no cost and 2 an implausible one" in ledger.summary.notes[0]


@pytest.mark.parametrize("returned_cost", ["6", "-6"])
def test_a_return_nets_its_cost_with_either_sign(returned_cost):
    sales = f"card,date,net,cogs\na,2018-01-01,30,18\na,2018-01-02,-10,{returned_cost}\n"
    assert sum_costed_columns(ingest_sales(sales, COST_COLUMNS)) == [20, 20, 8]


@pytest.mark.parametrize("role", ["refund", "order_refund"])
def test_a_partial_refund_nets_its_share_of_the_cost(role):
    sales = "card,date,net,cogs,order,back\na,2018-01-01,40,30,1,10\n"
    ledger = ingest_sales(sales, COST_COLUMNS | {"basket": "order", role: "back"})
    assert sum_costed_columns(ledger) == [30, 30, 7.5]


def test_a_cost_is_converted_at_the_rate_of_its_amount():
    sales = "card,date,net,cogs,code\na,2018-01-01,10,6,EUR\n"
    ledger = ingest_sales(sales, COST_COLUMNS | {"currency": "code"}, rates={"EUR": 2.0})
    assert sum_costed_columns(ledger) == [20, 20, 8]


def test_the_product_table_supplies_unit_costs_for_lines_without_their_own():
    rows = ["10,1,tea,9", "30,3,tea,", "-10,-1,tea,", "5,1,salt,"]
    sales = "card,date,net,units,item,cogs\n" + "".join(f"a,2018-01-01,{row}\n" for row in rows)
    ledger = ingest_sales(
        sales,
        COST_COLUMNS | {"product": "item", "quantity": "units"},
        {"products": {"path": "products.csv", "columns": {"product": "item", "cost": "each"}}},
        {"products.csv": 'item,each\ntea,"4,50"\nsalt,\n'},
    )
    assert sum_costed_columns(ledger) == [35, 30, 1 + 2 * 5.5]
    np.testing.assert_allclose(ledger.tables["products"].set_index("product").margin[["tea", "salt"]], [0.4, np.nan])


def test_frames_have_the_same_costs_as_files():
    sales = pd.DataFrame({"customer": "a", "date": "2018-01-01", "amount": [10, 20], "product": ["tea", "jam"]})
    products = pd.DataFrame({"product": ["tea", "jam"], "cost": [4.0, 15.0]})
    for ledger in (ledger_from_frame(sales, products=products), ledger_from_frame(sales.assign(cost=[4, 15]))):
        assert ledger.visits.costed_margin.tolist() == [11 * MONEY_UNIT]
        assert ledger.products.margin.tolist() == [0.25, 0.6]


def test_sales_without_costs_have_no_cost_columns():
    ledger = ingest_sales("card,date,net\na,2018-01-01,10\n")
    assert list(ledger.tables["visits"]) == ["customer", "day", "purchases", "spend"]
