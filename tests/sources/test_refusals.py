"""A refusal is obeyed in whichever file and line it stands, and however its id is spelled."""

import pandas as pd
import pytest
from sales_files import COLUMNS, HEADER, ingest_sales, make_valid_lines, write_files

from tillwise.config.settings import validate_settings
from tillwise.library import ledger_from_frame
from tillwise.runtime.errors import UserError
from tillwise.services.ingest.build_ledger import update_ledger
from tillwise.sources.inference.file_classification import draft_tables
from tillwise.storage import store

CONSENT_COLUMNS = COLUMNS | {"consent": "ok"}
REGULAR_IDS = [f"c{index}" for index in range(7)]  # the customers of `ordinary`


def list_contactable(*arguments, **settings):
    return ingest_sales(*arguments, **settings).tables["customers"].customer.tolist()


def make_sales_file(day, header="", **answers):
    """Return one day's sales, with a line for each customer in `answers`."""
    if not header:
        return HEADER + "".join(f"{customer},2018-03-{day:02},1\n" for customer in answers)
    lines = (f"{customer},2018-03-{day:02},1,{answer}\n" for customer, answer in answers.items())
    return f"card,date,net,{header}\n" + "".join(lines)


def configure_customer_table(files, **columns):
    return {
        "other_settings": {"customers": {"path": "people", "columns": {"customer": "id", **columns}}},
        "other_files": files,
    }


@pytest.mark.parametrize("header", ["Accepts Marketing", "Unsubscribed"])
def test_a_column_that_only_the_middle_file_has_stops_the_run(header):
    files = {
        "1.csv": make_sales_file(1, a=""),
        "2.csv": make_sales_file(2, header, a="no", b="yes"),
        "3.csv": make_sales_file(3, a=""),
    }
    with pytest.raises(UserError, match=rf'3\.csv: there is no column "{header}", which 2\.csv has'):
        ingest_sales(files)


@pytest.mark.parametrize("is_named", [False, True])
@pytest.mark.parametrize(
    ("role", "header", "expected"), [("consent", "Accepts Marketing", ["b"]), ("opt_out", "Unsubscribed", ["a", "c"])]
)
def test_files_from_before_a_column_was_added_hold_no_answers(role, header, expected, is_named):
    files = {"1.csv": make_sales_file(1, a="", b="", c=""), "2.csv": make_sales_file(2, header, a="no", b="yes")}
    ledger = ingest_sales(files, COLUMNS | {role: header} if is_named else COLUMNS)
    assert ledger.tables["customers"].customer.tolist() == expected
    assert f'Column "{header}" is missing from 1.csv, and counts as blank there.' in ledger.summary.notes


def test_a_renamed_column_is_read_under_both_names():
    files = {"1.csv": make_sales_file(1, "ok", a="yes", b="yes"), "2.csv": make_sales_file(2, "fine", a="no", c="yes")}
    assert list_contactable(files, COLUMNS | {"consent": {"all": "ok", "all 2": "fine"}}) == ["b", "c"]


def test_one_of_two_opt_out_columns_cannot_be_dropped():
    files = {
        "1.csv": make_sales_file(1, "Unsubscribed,Do not contact", a=","),
        "2.csv": make_sales_file(2, "Unsubscribed", a=""),
    }
    with pytest.raises(UserError, match='there is no column "Do not contact"'):
        ingest_sales(files)


@pytest.mark.parametrize("header", ["Accepts SMS Marketing", "Newsletter", "Do not mail"])
def test_a_column_that_init_did_not_sample_stops_the_run(tmp_path, header):
    files = {f"sales/{day:02}.csv": make_sales_file(day, "Accepts Marketing", c1="yes") for day in range(1, 15)}
    files["sales/01.csv"] = "card,date,net,Accepts Marketing\n" + make_valid_lines(
        200, ",yes"
    )  # init samples the largest
    files["sales/07.csv"] = make_sales_file(7, f"Accepts Marketing,{header}", c1="yes,no")
    write_files(tmp_path, files)
    transactions = draft_tables([tmp_path / "sales"], None, None)["transactions"].build_settings(tmp_path)
    settings = validate_settings({"transactions": transactions}, tmp_path / "tillwise.toml")
    with store.open_store(tmp_path / "cache"), pytest.raises(UserError, match=rf'07\.csv: column "{header}" may hold'):
        update_ledger(settings)


def test_a_column_that_holds_no_refusals_can_be_dismissed():
    files = {"1.csv": make_sales_file(1, a=""), "2.csv": make_sales_file(2, "Newsletter", a="spring issue")}
    assert list_contactable(files, COLUMNS | {"opt_out": ""}) == ["a"]


def test_an_opt_out_column_of_a_joined_table_is_obeyed():
    orders = {"orders.csv": "order,Unsubscribed\n1,yes\n2,\n"}
    join = {"orders": {"path": "orders.csv", "on": "order"}}
    assert list_contactable(make_sales_file(1, "order", a="1", b="2"), other_files=orders, join=join) == ["b"]


def test_the_header_of_every_file_of_the_customer_table_is_read():
    files = {"people/1.csv": "id,age\na,30\n", "people/2.csv": "id,age,Unsubscribed\nb,40,yes\n"}
    with pytest.raises(UserError, match=r'1\.csv: there is no column "Unsubscribed"'):
        ingest_sales(make_sales_file(1, a="", b=""), **configure_customer_table(files))


ID_SPELLINGS = [
    ("007", "7"),
    ("7", "007"),
    ("AB12", "ab12"),
    ("+4917012", "4917012"),
    ("1234567890123456789", "1234567890123450000"),
    ("2001", "2001 (by phone)"),
]


@pytest.mark.parametrize(("customer_id", "refused_id"), ID_SPELLINGS)
def test_a_refusal_in_the_customer_table_matches_as_do_not_contact_does(customer_id, refused_id):
    sales = make_sales_file(1, "ok", **{customer_id: "yes", "x": "yes"})
    table = configure_customer_table({"people/1.csv": f"id,out\n{refused_id},yes\n"}, opt_out="out")
    assert list_contactable(sales, CONSENT_COLUMNS, **table) == ["x"]


@pytest.mark.parametrize(("customer_id", "refused_id"), ID_SPELLINGS[:-1])
def test_a_refusal_in_the_sales_matches_as_do_not_contact_does(customer_id, refused_id):
    sales = make_sales_file(1, "ok", **{customer_id: "yes", refused_id: "no", "x": "yes"})
    assert list_contactable(sales, CONSENT_COLUMNS) == ["x"]


def test_a_refusal_of_one_channel_matches_as_do_not_contact_does():
    sales = make_sales_file(1, "ok", **{"007": "yes", "x": "yes"})
    table = configure_customer_table({"people/1.csv": "id,out\n7,yes\n"}, opt_out={"email": "out"})
    customers = ingest_sales(sales, COLUMNS | {"consent": {"email": "ok"}}, **table).tables["customers"]
    assert dict(zip(customers.customer, customers.consent_email, strict=True)) == {"007": False, "x": True}


def test_refusals_in_a_customer_table_that_matches_no_card_stop_the_run():
    table = configure_customer_table({"people/1.csv": "id,out\nkim@example.com,yes\n"}, opt_out="out")
    with pytest.raises(UserError, match="No id in the customer table matches") as error:
        ingest_sales(make_sales_file(1, "ok", a="yes"), CONSENT_COLUMNS, **table)
    assert "kim" not in str(error.value)


@pytest.mark.parametrize("refused_id", ["007", "7"])
@pytest.mark.parametrize(
    "line",
    [
        ",10,no,paid,shop,tea",
        "soon,10,no,paid,shop,tea",
        "1900-01-01,10,no,paid,shop,tea",
        "1998-03-20,10,no,paid,shop,tea",
        "2018-03-20,ten,no,paid,shop,tea",
        "2018-03-20,10,no,cancelled,shop,tea",
        "2018-03-20,10,no,paid,web,tea",
        "2018-03-20,10,no,paid,shop,wine",
        "2018-03-20,90000000,no,paid,shop,tea",
    ],
    ids=[
        "no date",
        "bad date",
        "null date",
        "stray date",
        "bad amount",
        "cancelled",
        "not kept",
        "excluded",
        "outlier",
    ],
)
def test_a_refusal_counts_on_a_line_that_does_not(refused_id, line):
    sales = "card,date,net,ok,state,till,kind\n" + make_valid_lines(2000, ",yes,paid,shop,tea")
    sales += f"c0,2018-03-02,10,yes,paid,shop,wine\n007,2018-03-10,10,yes,paid,shop,tea\n{refused_id},{line}\n"
    columns = CONSENT_COLUMNS | {"status": "state", "category": "kind"}
    exclude = {"exclude": {"categories": ["wine"]}}
    assert list_contactable(sales, columns, exclude, keep={"till": "shop"}) == REGULAR_IDS


def test_only_a_later_yes_under_the_same_id_withdraws_a_refusal():
    files = {
        "1.csv": make_sales_file(1, "ok", a="no", b="no", B="yes"),
        "2.csv": make_sales_file(2, "ok", a="yes", B="yes"),
    }
    assert list_contactable(files, CONSENT_COLUMNS) == ["a"]


def test_the_library_matches_refusals_as_a_run_does():
    sales = pd.DataFrame(
        {
            "customer": ["007", "7", "08", "x", "x"],
            "consent": ["yes", "no", "yes", "yes", "yes"],
            "category": ["tea", "wine", "tea", "tea", "wine"],
            "date": "2018-03-01",
            "amount": 1,
        }
    )
    customers = pd.DataFrame({"customer": ["8"], "opt_out": ["yes"]})
    ledger = ledger_from_frame(sales, customers=customers, exclude_categories=["wine"])
    assert ledger.customers.customer.tolist() == ["x"]
