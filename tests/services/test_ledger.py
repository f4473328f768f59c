"""Builds stored ledgers from small files."""

import random
from collections import defaultdict
from unittest.mock import Mock

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sales_files import COLUMNS, HEADER, decode_ledger, ingest_sales, make_settings, make_valid_lines, write_files

from tillwise.analysis.ledger import bucket_codes, partitions
from tillwise.runtime.errors import TransientError, UserError
from tillwise.services.ingest import discover_inputs, parse_sales
from tillwise.services.ingest.build_ledger import update_ledger
from tillwise.storage import store
from tillwise.storage.ledger.buckets import read_lines

ALL_COLUMNS = COLUMNS | {"basket": "receipt", "product": "item", "category": "aisle", "quantity": "n"}
ALL_COLUMNS_HEADER = "card,date,net,receipt,item,aisle,n\n"
PRODUCT_COLUMNS = COLUMNS | {"product": "item"}
PRODUCT_SETTINGS = {"products": {"path": "products.csv", "columns": {"product": "item", "category": "aisle"}}}
LINES = st.tuples(
    st.sampled_from(["a", "b", ""]),
    st.sampled_from("12"),
    st.sampled_from([-50, 0, 50]),
    st.sampled_from(["", "r", "s"]),
)


def simulate_lines(line_count=600):
    rng = random.Random(0)
    rows = []
    for _ in range(line_count):
        receipt = rng.randrange(150)
        item = rng.randrange(30)
        customer_id = f"c{receipt % 40}" if receipt % 5 else ""
        date = f"2018-03-0{1 + receipt % 3}"
        rows.append(f"{customer_id},{date},{rng.randint(-99, 999) / 100},{receipt},p{item},a{item % 4},0.1\n")
    return rows


def test_the_ledger_is_independent_of_line_order_files_and_buckets(monkeypatch):
    rows = simulate_lines()
    expected = ingest_sales(ALL_COLUMNS_HEADER + "".join(rows), ALL_COLUMNS)
    random.Random(1).shuffle(rows)
    monkeypatch.setattr(bucket_codes, "LINES_PER_BUCKET", 100)
    monkeypatch.setattr(partitions, "SMALL_LINES", 100)
    monkeypatch.setattr(partitions, "LARGE_LINES", 250)
    split = ingest_sales(
        {f"{index}.csv": ALL_COLUMNS_HEADER + "".join(rows[index::4]) for index in range(4)}, ALL_COLUMNS
    )
    assert split.lines == expected.lines
    for name, table in expected.tables.items():
        pd.testing.assert_frame_equal(split.tables[name], table, check_exact=True)


def test_a_customer_and_an_anonymous_basket_each_have_one_bucket(tmp_path, opened_store, monkeypatch):
    monkeypatch.setattr(bucket_codes, "LINES_PER_BUCKET", 100)
    write_files(tmp_path, {"sales/all.csv": ALL_COLUMNS_HEADER + "".join(simulate_lines())})
    bucket_lines = [read_lines(bucket) for bucket in update_ledger(make_settings(tmp_path, ALL_COLUMNS)).buckets]
    lines = pd.concat(bucket_lines, keys=range(len(bucket_lines)), names=["bucket", None]).reset_index()
    group_key = lines.customer.astype(str).where(lines.customer >= 0, "basket " + lines.basket)
    assert lines.bucket.groupby(group_key).nunique().max() == 1
    assert lines[lines.customer < 0].bucket.nunique() >= len(bucket_lines) - 1 == 5


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.lists(LINES, min_size=1))
def test_visits_match_a_reference_count(lines):
    lines = [*lines, ("z", "1", 1, "r")]
    spend = defaultdict(int)
    baskets = defaultdict(set)
    for customer_id, day, amount, basket in (line for line in lines if line[0]):
        spend[customer_id, day] += amount * 10_000
        if amount > 0:
            baskets[customer_id, day].add(basket)
    sales = "".join(f"{customer_id},2018-03-0{day},{amount},{basket}\n" for customer_id, day, amount, basket in lines)
    visits = ingest_sales("card,date,net,receipt\n" + sales, COLUMNS | {"basket": "receipt"}).tables["visits"]
    assert visits[["purchases", "spend"]].to_numpy().tolist() == [
        [len(baskets[key]), spend[key]] for key in sorted(spend)
    ]


def test_a_return_is_netted_and_is_never_a_purchase():
    visits = ingest_sales(HEADER + "a,2018-03-01,50\na,2018-03-01,-50\nb,2018-03-01 23:59,-50\n").tables["visits"]
    assert visits[["purchases", "spend"]].to_numpy().tolist() == [[1, 0], [0, -500_000]]


def test_sales_that_are_all_anonymous_still_give_a_ledger():
    ledger = ingest_sales(ALL_COLUMNS_HEADER + ",2018-03-01,1,r,p,a,1\n", ALL_COLUMNS)
    assert (ledger.summary.customers, ledger.summary.anonymous_lines, len(ledger.tables["visits"])) == (0, 1, 0)


def test_only_a_new_or_changed_file_is_parsed(tmp_path, opened_store, monkeypatch):
    parser = Mock(wraps=parse_sales.SalesParser)
    monkeypatch.setattr(parse_sales, "SalesParser", parser)
    write_files(tmp_path, {f"sales/{day}.csv": f"{HEADER}a,{day}/03/2018,1.5\n" for day in (12, 13, 14)})
    update_ledger(make_settings(tmp_path))
    update_ledger(make_settings(tmp_path))
    assert parser.call_count == 3
    parser.reset_mock()
    write_files(
        tmp_path, {"sales/15.csv": HEADER + "b,15/03/2018,1.5\n", "sales/12.csv": HEADER + "a,12/03/2018,2.5\n"}
    )
    assert decode_ledger(update_ledger(make_settings(tmp_path))).summary.money.kept == 7
    assert sorted(call.args[0] for call in parser.call_args_list) == ["12.csv", "15.csv"]


def test_a_file_that_changes_after_it_was_hashed_is_never_cached(tmp_path, opened_store, monkeypatch):
    write_files(tmp_path, {"sales/a.csv": HEADER + make_valid_lines(5)})
    hashed_files = discover_inputs.find_inputs(tmp_path / "sales")
    write_files(tmp_path, {"sales/a.csv": HEADER + make_valid_lines(6)})
    monkeypatch.setattr(discover_inputs, "find_inputs", Mock(return_value=hashed_files))
    with pytest.raises(TransientError, match="changed while it was read"):
        update_ledger(make_settings(tmp_path))
    assert not list(store.get_cache_directory().glob("records/*"))


def test_the_customer_table_joins_on_ids_that_were_converted_to_floats():
    other_settings = {"customers": {"path": "people.csv", "columns": {"customer": "id", "age": "age", "gender": "sex"}}}
    ledger = ingest_sales(
        HEADER + "17850.0,2018-03-01,1\n",
        other_settings=other_settings,
        other_files={"people.csv": "ID;Age;Sex\n17850;35-44;F\n"},
    )
    assert ledger.tables["customers"][["customer", "gender", "age"]].to_numpy().tolist() == [["17850", 1, 39.5]]


def test_a_product_listed_twice_multiplies_nothing_and_its_conflict_is_named():
    products = "item,aisle\ntea,hot\ntea,drinks\nmilk,dairy\nmilk,dairy\n"
    sales = "card,date,net,item\na,2018-03-01,1,tea\na,2018-03-01,2,milk\na,2018-03-01,4,new\n"
    ledger = ingest_sales(sales, PRODUCT_COLUMNS, PRODUCT_SETTINGS, {"products.csv": products})
    assert [line[2:] for line in ledger.lines] == [("milk", "dairy", 2), ("new", "", 4), ("tea", "drinks", 1)]
    assert "more than one category for 1 of its products (tea)" in ledger.summary.notes[0]


def test_letter_case_does_not_split_a_category_nor_an_accents_encoding_a_product():
    sold = [("café", "Drinks"), ("cafe\u0301", "DRINKS"), ("café", "Drinks")]
    ledger = ingest_sales(
        ALL_COLUMNS_HEADER + "".join(f"a,2018-03-01,1,r,{item},{aisle},1\n" for item, aisle in sold), ALL_COLUMNS
    )
    assert {line[3:5] for line in ledger.lines} == {("café", "Drinks")}


def test_an_excluded_category_is_absent_from_every_table():
    products = "item,aisle\ntest,Baby\ntest,Pregnancy Tests\nmilk,dairy\n"
    sales = "card,date,net,item\na,2018-03-01,1,milk\na,2018-03-01,2,test\nb,2018-03-02,4,test\n"
    ledger = ingest_sales(
        sales,
        PRODUCT_COLUMNS,
        PRODUCT_SETTINGS | {"exclude": {"categories": ["PREGNANCY TESTS"]}},
        {"products.csv": products},
    )
    assert ledger.lines == [("a", "2018-03-01", "milk", "dairy", 1)]
    assert [len(ledger.tables[name]) for name in ("customers", "products", "categories", "visits")] == [1, 1, 1, 1]
    assert ledger.summary.excluded["categories"].model_dump() == {"listed": 1, "matched": 1, "lines": 2, "money": 6}


def test_a_product_that_was_once_sold_in_an_excluded_category_cannot_be_offered():
    sales = (
        ALL_COLUMNS_HEADER
        + "a,2018-03-01,1,r,test,health,1\na,2018-03-01,1,r,test,misc,1\na,2018-03-01,1,r,tea,misc,1\n"
    )
    assert ingest_sales(sales, ALL_COLUMNS, {"exclude": {"categories": "health"}}).tables["products"][
        "product"
    ].tolist() == ["tea"]


def test_an_excluded_category_that_matches_no_sale_stops_the_run():
    with pytest.raises(UserError, match='"helth" matches no sale') as error:
        ingest_sales(
            ALL_COLUMNS_HEADER + "a,2018-03-01,1,r,p,health,1\n", ALL_COLUMNS, {"exclude": {"categories": ["helth"]}}
        )
    assert error.value.examples == ('The nearest is "health".',)


def test_opt_outs_and_named_cards_become_anonymous_and_are_counted():
    sales = HEADER + "".join(
        f"{customer_id},2018-03-01,{2**index}\n" for index, customer_id in enumerate(["0", "007", "7", "8", "00", ""])
    )
    exclude = {"exclude": {"cards": [0, "999"], "do_not_contact": "out.csv"}}
    ledger = ingest_sales(sales, other_settings=exclude, other_files={"out.csv": "Card\n7\n9\n"})
    summary = ledger.summary
    assert ledger.tables["customers"].customer.tolist() == ["00", "8"]
    assert (summary.rows.kept, summary.anonymous_lines) == (6, 4)
    assert summary.excluded["cards"].model_dump() == {"listed": 2, "matched": 1, "lines": 1, "money": 1}
    assert summary.excluded["do_not_contact"].model_dump() == {"listed": 2, "matched": 2, "lines": 2, "money": 6}


@pytest.mark.parametrize("content", [None, "", b"\xff\xfe7\0", "2.0002E+12\n", '"7\n8\n9\n', "a,b\n,7\n,8\n"])
def test_opt_outs_that_cannot_be_read_stop_the_run(content):
    files = {} if content is None else {"out.csv": content}
    with pytest.raises(UserError, match=r"out\.csv"):
        ingest_sales(
            HEADER + make_valid_lines(5), other_settings={"exclude": {"do_not_contact": "out.csv"}}, other_files=files
        )


def test_a_shared_card_and_a_placeholder_are_reported_without_their_ids_in_the_summary():
    shared_card_lines = "".join(f"5550001,2018-03-0{1 + index % 3},1,t{index},p,a,1\n" for index in range(120))
    ledger = ingest_sales(
        ALL_COLUMNS_HEADER + "".join(simulate_lines()) + shared_card_lines + "NULL,2018-03-01,1,x,p,a,1\n", ALL_COLUMNS
    )
    assert ledger.tables["suspect-cards.csv"].customer.tolist() == ["5550001", "NULL"]
    assert ledger.summary.suspect_cards == 2
    assert "5550001" not in ledger.summary.model_dump_json(exclude={"inputs"})
