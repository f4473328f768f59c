"""Consent, stores and brands, from the files to the ledger."""

from sales_files import COLUMNS, decode_ledger, ingest_sales, make_settings, write_files

from tillwise.services.ingest.build_ledger import update_ledger

CONSENT_COLUMNS = COLUMNS | {"consent": "ok"}
ANSWERS = """card,date,net,ok
changed-to-no,2018-01-01,1,yes
changed-to-no,2018-06-01,1,no
changed-to-yes,2018-01-01,1,no
changed-to-yes,2018-06-01,1,yes
both-on-a-day,2018-06-01,1,yes
both-on-a-day,2018-06-01,1,no
silent-since,2018-01-01,1,yes
silent-since,2018-06-01,1,
never-asked,2018-01-01,1,
"""


def list_customers(ledger):
    return ledger.tables["customers"].customer.tolist()


def test_the_latest_answer_counts_and_no_answer_is_no_consent():
    ledger = ingest_sales(ANSWERS, CONSENT_COLUMNS)
    assert list_customers(ledger) == ["changed-to-yes", "silent-since"]
    assert (ledger.summary.excluded["consent"].matched, ledger.summary.anonymous_lines) == (3, 5)


def test_refusals_can_be_ignored_for_measurement(tmp_path, opened_store):
    write_files(tmp_path, {"sales/a.csv": ANSWERS, "out.csv": "card\nsilent-since\n"})
    settings = make_settings(tmp_path, CONSENT_COLUMNS, {"exclude": {"do_not_contact": "out.csv"}})
    assert list_customers(decode_ledger(update_ledger(settings))) == ["changed-to-yes"]
    assert update_ledger(settings, ignore_refusals=True).summary.customers == 5


def test_a_no_in_the_customer_table_stands_and_a_yes_replaces_a_missing_answer():
    table = {"customers": {"path": "people.csv", "columns": {"customer": "id", "consent": "ok"}}}
    people = "id,ok\nchanged-to-yes,no\nnever-asked,yes\nchanged-to-no,yes\n"
    assert list_customers(ingest_sales(ANSWERS, CONSENT_COLUMNS, table, {"people.csv": people})) == [
        "never-asked",
        "silent-since",
    ]


def test_a_blank_opt_out_column_never_undoes_an_opt_out():
    sales = "card,date,net,out\na,2018-01-01,1,yes\na,2018-06-01,1,\nb,2018-01-01,1,\n"
    assert list_customers(ingest_sales(sales, COLUMNS | {"opt_out": "out"})) == ["b"]


def test_a_refusal_on_a_cancelled_order_counts():
    sales = "card,date,net,ok,state\na,2018-01-01,1,yes,paid\na,2018-02-01,1,no,cancelled\nb,2018-01-01,1,yes,paid\n"
    assert list_customers(ingest_sales(sales, CONSENT_COLUMNS | {"status": "state"})) == ["b"]


def test_consent_by_channel_keeps_the_customer_and_gives_a_column_per_channel():
    sales = "card,date,net,mail,post\na,2018-01-01,1,yes,no\nb,2018-01-01,1,no,yes\n"
    table = ingest_sales(sales, COLUMNS | {"consent": {"email": "mail", "post": "post"}}).tables["customers"]
    assert table[["consent_email", "consent_post"]].to_numpy().tolist() == [[True, False], [False, True]]


def test_a_home_store_is_where_most_lines_were_sold():
    sold = [("a", "North"), ("a", "South"), ("a", "South"), ("b", "South"), ("b", "North"), ("c", "")]
    ledger = ingest_sales(
        "card,date,net,shop\n" + "".join(f"{customer_id},2018-01-01,1,{store}\n" for customer_id, store in sold),
        COLUMNS | {"store": "shop"},
    )
    assert ledger.tables["stores"].store.tolist() == ["North", "South"]
    assert ledger.tables["customers"].store.tolist() == [1, 0, -1]
    assert [(line[0], line[2]) for line in ledger.lines] == sorted(sold)


def test_a_brand_comes_from_the_product_table_or_else_from_most_lines():
    sold = [("tea", "Own"), ("milk", "Moo"), ("milk", "Moo"), ("milk", "Baa"), ("salt", "")]
    sales = "card,date,net,item,make\n" + "".join(f"a,2018-01-01,1,{item},{brand}\n" for item, brand in sold)
    table = {"products": {"path": "products.csv", "columns": {"product": "item", "brand": "make"}}}
    ledger = ingest_sales(
        sales, COLUMNS | {"product": "item", "brand": "make"}, table, {"products.csv": "item,make\ntea,Leaf\n"}
    )
    assert ledger.tables["products"].set_index("product").brand.to_dict() == {"milk": "Moo", "salt": "", "tea": "Leaf"}


def test_a_parent_product_comes_from_the_product_table_or_else_from_the_lines():
    sold = [("cap", ""), ("tee-m", "17.0"), ("tee-s", "99")]
    sales = "card,date,net,item,style\n" + "".join(f"a,2018-01-01,1,{item},{parent}\n" for item, parent in sold)
    columns = {"product": "item", "parent_product": "style"}
    table = {"products": {"path": "products.csv", "columns": columns}}
    ledger = ingest_sales(sales, COLUMNS | columns, table, {"products.csv": "item,style\ntee-s,17\n"})
    parents = ledger.tables["products"].set_index("product").parent_product
    assert parents.to_dict() == {"cap": "", "tee-m": "17", "tee-s": "17"}
