"""The removal of erased ids from the tables that are stored, and from published CSV files."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sales_files import COLUMNS, make_settings, write_files
from stored_projects import find_files_with_id

from tillwise.services.ingest.build_ledger import update_ledger
from tillwise.storage import store
from tillwise.storage.erasure.published_files import filter_table_file
from tillwise.storage.erasure.register import ErasureRegister, add_to_register
from tillwise.storage.erasure.table_filters import redact_query_result


@pytest.mark.parametrize(
    ("opt_outs", "expected_ids"),
    [("who,card\nZelda,77770 and 5552\n", ["5551", "5553"]), ("77770\n", ["5551", "5552", "5553"])],
)
def test_the_store_receives_no_trace_of_an_erased_id_from_any_table(tmp_path, opt_outs, expected_ids):
    sales = "card,date,net,receipt,age\n" + "5551,2018-03-01,1,r,30\n" * 200
    sales += "77770,2018-03-01,2,77770-1,93\n77770,no date,4,x,93\n5552,2018-03-02,8,y,40\n5553,2018-03-02,8,z,40\n"
    write_files(tmp_path, {"sales/a.csv": sales, "out.csv": opt_outs, "people.csv": "id,age\n77770,93\n"})
    (tmp_path / "campaigns").mkdir()
    add_to_register([tmp_path / "campaigns"], ErasureRegister().add_ids(["77770"]))
    other_settings = {
        "customers": {"path": "people.csv", "columns": {"customer": "id", "age": "age"}},
        "exclude": {"do_not_contact": "out.csv"},
    }
    settings = make_settings(tmp_path, COLUMNS | {"basket": "receipt", "age": "age"}, other_settings)
    with store.open_store(tmp_path / "out" / "cache"):
        ledger = update_ledger(settings)
        assert store.read_frame(ledger.customers).customer.tolist() == expected_ids
    assert ledger.summary.money.kept == 218
    assert find_files_with_id(tmp_path / "out", "77770") == []
    assert find_files_with_id(tmp_path / "out", "Zelda") == []


def test_an_erased_customers_refusal_still_suppresses_the_similar_customer(tmp_path):
    sales = "card,date,net\n" + "8,2018-03-01,1\n008,2018-03-01,2\n9,2018-03-01,4\n" * 70
    write_files(tmp_path, {"sales/a.csv": sales, "people.csv": "id,age,ok\n8,93,no\n008,40,yes\n9,30,yes\n"})
    customer_table = {"path": "people.csv", "columns": {"customer": "id", "age": "age", "consent": "ok"}}
    settings = make_settings(tmp_path, COLUMNS, {"customers": customer_table})
    with store.open_store(tmp_path / "out" / "cache"):
        expected_ids = store.read_frame(update_ledger(settings).customers).customer.tolist()
        (tmp_path / "campaigns").mkdir()
        add_to_register([tmp_path / "campaigns"], ErasureRegister().add_ids(["8"], {"8": ["008"]}))
        assert store.read_frame(update_ledger(settings).customers).customer.tolist() == expected_ids == ["9"]


def test_a_saved_query_result_keeps_only_the_sale_of_an_erased_customer(tmp_path):
    path = tmp_path / "result"
    pq.write_table(pa.table({"Card": [7, 8], "date": ["a", "b"], "net": [1, 2], "name": ["Kim", "Lee"]}), path)
    redact_query_result(path, make_settings(tmp_path).transactions, ErasureRegister().add_ids(["7"]))
    assert [list(row.values()) for row in pq.read_table(path).to_pylist()] == [[None, "a", 1, None], [8, "b", 2, "Lee"]]


def test_a_file_that_a_spreadsheet_saved_keeps_its_other_rows_byte_for_byte(tmp_path):
    header = b"customer;reason\r\n"
    kept_row = b"8;caf\xe9\r\n"
    path = tmp_path / "suspect-cards.csv"
    path.write_bytes(header + b'\'=7;"caf\xe9;\r\nbar"\r\n' + kept_row)
    assert filter_table_file(path, "customer", ErasureRegister().add_ids(["=7"])) == header + kept_row


@pytest.mark.parametrize(
    ("customer_id", "cell"),
    [
        ("-NxQ3", "'-NxQ3"),
        ("ab;-cd99", "ab;'-cd99"),
        ("@a;+b; =c", "'@a;'+b; '=c"),
        ("+81 90 1234", "'+81 90 1234"),
        ("-NxQ3", "-NxQ3"),
        ("'-NxQ3", "'-NxQ3"),
    ],
)
def test_an_id_is_found_verbatim_and_as_release_0_2_0_escaped_it(tmp_path, customer_id, cell):
    path = tmp_path / "mailing.csv"
    path.write_bytes(f"\ufeffcustomer,action\r\n{cell},contact\r\nNxQ3,contact\r\n".encode())
    content = filter_table_file(path, "customer", ErasureRegister().add_ids([customer_id]))
    assert content == "\ufeffcustomer,action\r\nNxQ3,contact\r\n".encode()
