"""Reads consent and opt-out columns."""

import pytest
from sales_files import COLUMNS, HEADER, ingest_sales, make_valid_lines

from tillwise.runtime.errors import UserError


def make_sales_file(header, *answers):
    """Return a file in which customers c0, c1 and so on give `answers`."""
    lines = (f"c{index},2018-03-01,1,{answer}\n" for index, answer in enumerate(answers))
    return f"card,date,net,{header}\n" + "".join(lines)


def list_contactable(*arguments, **settings):
    return ingest_sales(*arguments, **settings).tables["customers"].customer.tolist()


def test_only_a_known_yes_is_consent():
    text = make_sales_file("ok", "yes", "no", "", "TRUE", "1.0", "NOT_SUBSCRIBED", "Ja", "0.0", "\\N")
    assert list_contactable(text, COLUMNS | {"consent": "ok"}) == ["c0", "c3", "c4", "c6"]


@pytest.mark.parametrize("columns", [{"opt_out": "Unsubscribed"}, {"consent": "Unsubscribed"}, {}])
def test_an_opt_out_column_is_inverted_however_it_is_configured(columns):
    text = make_sales_file("Unsubscribed", "yes", "no", "", "2018-01-05", "subscribed")
    assert list_contactable(text, COLUMNS | columns) == ["c1", "c2", "c4"]


def test_an_unambiguous_column_is_obeyed_unless_the_settings_say_that_there_is_none():
    text = make_sales_file("Accepts Marketing", "yes", "no")
    assert list_contactable(text) == ["c0"]
    assert list_contactable(text, COLUMNS | {"consent": ""}) == ["c0", "c1"]


def test_frequent_unknown_words_stop_the_run_and_a_rare_one_is_a_refusal():
    text = make_sales_file("ok", "yes", "gladly", "never")
    columns = COLUMNS | {"consent": "ok"}
    with pytest.raises(UserError, match=r'"ok" holds words that are not known, on line 3 and 1 more') as error:
        ingest_sales(text, columns)
    assert "gladly" not in str(error.value)
    assert error.value.examples == ('"gladly": 1', '"never": 1')
    assert list_contactable(text, columns, words={"agrees": "Gladly", "refuses": "never"}) == ["c0", "c1"]
    assert "x" not in list_contactable(
        "card,date,net,ok\n" + make_valid_lines(200, ",yes") + "x,2018-03-01,1,yse\n", columns
    )


def test_consent_differs_by_channel_and_comes_from_the_customer_table_too():
    columns = {"customer": "id", "consent": {"email": "Mail OK"}, "opt_out": {"post": "No post"}}
    people = {"people.csv": "id,Mail OK,No post\nc0,y,\nc1,n,x\nc2,,\n"}
    ledger = ingest_sales(
        HEADER + make_valid_lines(3),
        other_settings={"customers": {"path": "people.csv", "columns": columns}},
        other_files=people,
    )
    answers = ledger.tables["customers"][["consent_email", "consent_post"]]
    assert answers.to_numpy().tolist() == [[True, True], [False, False], [False, True]]


def test_stores_and_brands_are_read():
    products = {"products": {"path": "p.csv", "columns": {"product": "sku", "brand": "maker"}}}
    text = "card,date,net,sku,branch\na,2018-03-01,1,tea,7.0\na,2018-03-01,1,tea, S2\n"
    ledger = ingest_sales(
        text, COLUMNS | {"product": "sku", "store": "branch"}, products, {"p.csv": "sku,maker\ntea,Leafy\n"}
    )
    assert ledger.tables["stores"].store.tolist() == ["7", "S2"]
    assert ledger.tables["products"].brand.tolist() == ["Leafy"]


def test_a_blank_in_an_opt_out_column_never_overrides_a_refusal():
    assert list_contactable(make_sales_file("Unsubscribed", "yes", "") + "c0,2018-03-09,1,\n") == ["c1"]


def configure_customer_table(text, **columns):
    table = {"path": "people.csv", "columns": {"customer": "id", **columns}}
    return {"other_settings": {"customers": table}, "other_files": {"people.csv": text}}


def test_not_having_opted_out_is_no_consent_where_consent_was_asked_for():
    both = make_sales_file("ok,out", "yes,", ",", "yes,x", ",no")
    assert list_contactable(both, COLUMNS | {"consent": "ok", "opt_out": "out"}) == ["c0"]
    opt_out_table = configure_customer_table("id,out\nc0,\nc1,\n", opt_out="out")
    assert list_contactable(make_sales_file("ok", "yes", ""), COLUMNS | {"consent": "ok"}, **opt_out_table) == ["c0"]
    consent_table = configure_customer_table("id,ok\nc0,yes\nc1,\n", consent="ok")
    assert list_contactable(make_sales_file("out", "", ""), COLUMNS | {"opt_out": "out"}, **consent_table) == ["c0"]


@pytest.mark.parametrize("columns", [{}, {"consent": "Unsubscribed", "opt_out": "Do not contact"}])
def test_two_columns_of_refusals_are_both_obeyed(columns):
    assert list_contactable(make_sales_file("Unsubscribed,Do not contact", ",", "yes,", ",yes"), COLUMNS | columns) == [
        "c0"
    ]


def test_an_unambiguous_opt_out_is_obeyed_beside_a_named_consent():
    text = make_sales_file("ok,Do not contact", "yes,", "yes,yes")
    assert list_contactable(text, COLUMNS | {"consent": "ok"}) == ["c0"]
    assert list_contactable(text, COLUMNS | {"consent": "ok", "opt_out": ""}) == ["c0", "c1"]


def test_a_channel_is_the_same_in_any_letter_case():
    columns = COLUMNS | {"consent": {"Email": "ok"}, "opt_out": {"email": "out"}}
    assert ingest_sales(make_sales_file("ok,out", "yes,", "no,"), columns).tables[
        "customers"
    ].consent_email.tolist() == [
        True,
        False,
    ]


def test_a_later_file_without_the_consent_column_stops_the_run():
    with pytest.raises(UserError, match=r'2\.csv: there is no column "Accepts Marketing"'):
        ingest_sales(
            {"1.csv": make_sales_file("Accepts Marketing", "yes", "no"), "2.csv": HEADER + "c1,2018-03-02,1\n"}
        )


def test_files_with_the_same_title_line_may_have_different_columns():
    files = {
        "1.csv": "Sales\n" + HEADER + "c0,2018-02-01,1\nc1,2018-02-01,1\n",
        "2.csv": "Sales\n" + make_sales_file("Opt out", "yes", ""),
    }
    assert list_contactable(files) == ["c1"]


def test_json_lines_files_with_the_same_first_record_may_have_different_fields():
    first_record = '{"card": "b", "date": "2018-03-01", "net": 1}\n'
    files = {
        "1.jsonl": first_record + '{"card": "a", "date": "2018-03-01", "net": 1}\n',
        "2.jsonl": first_record + '{"card": "a", "date": "2018-03-02", "net": 1, "Opt out": 1}\n',
    }
    assert list_contactable(files) == ["b"]
