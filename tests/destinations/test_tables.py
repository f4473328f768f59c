from datetime import date

import pyarrow as pa
import pyarrow.compute as pc
import pytest
from servers import PASSWORD

from tillwise.config.destinations import DatabaseDestination
from tillwise.destinations.tables import MAILINGS_TABLE, SCORES_TABLE, delete_customers, open_transaction, replace_rows


@pytest.fixture(params=["sqlite", "duckdb", pytest.param("postgresql", marks=pytest.mark.slow)])
def destination(request, tmp_path, monkeypatch):
    url = f"{request.param}:///{tmp_path}/shop.db"
    if request.param == "postgresql":
        monkeypatch.setenv("PGPASSWORD", PASSWORD)
        url = request.getfixturevalue("database")
    destination = DatabaseDestination(type="database", url=url)
    for statement in ("VIEW IF EXISTS best", f"TABLE IF EXISTS {SCORES_TABLE}", f"TABLE IF EXISTS {MAILINGS_TABLE}"):
        execute_statement(destination, f"DROP {statement}")
    return destination


def execute_statement(destination, statement):
    with open_transaction("test", destination) as database:
        cursor = database.cursor.execute(statement)
        return sorted(cursor.fetchall()) if statement.startswith("SELECT") else None


def write_rows(destination, table_name, key_columns=(), **columns):
    with open_transaction("test", destination) as database:
        replace_rows(database, table_name, pa.table(columns), key_columns)


def test_scores_are_replaced_under_the_users_view_while_their_columns_change(destination):
    as_of = [date(2024, 3, 1)]
    write_rows(destination, SCORES_TABLE, customer=["a"], as_of=as_of, gain_Post=pa.array([1.5], pa.float32()))
    execute_statement(destination, f"CREATE VIEW best AS SELECT customer FROM {SCORES_TABLE}")
    write_rows(destination, SCORES_TABLE, as_of=as_of, customer=["007"], **{'gain_"e-mail"': [2.5]})
    assert execute_statement(destination, "SELECT * FROM best") == [("007",)]
    query = f'SELECT customer, CAST(as_of AS TEXT), gain_post, "gain_""e-mail""" FROM {SCORES_TABLE}'
    assert execute_statement(destination, query) == [("007", "2024-03-01", None, 2.5)]


def test_only_the_rows_with_the_same_key_are_replaced(destination):
    name = "it's'); DROP TABLE x; --"
    write_rows(destination, MAILINGS_TABLE, ["campaign"], campaign=["july", name], customer=["a", "b"])
    write_rows(destination, MAILINGS_TABLE, ["campaign"], campaign=[name], customer=["c"])
    assert execute_statement(destination, f"SELECT * FROM {MAILINGS_TABLE}") == [(name, "c"), ("july", "a")]


def test_a_failure_leaves_the_old_rows(destination):
    def fail_after_writing():
        with open_transaction("test", destination) as database:
            replace_rows(database, SCORES_TABLE, pa.table({"customer": ["new"]}))
            raise KeyboardInterrupt

    write_rows(destination, SCORES_TABLE, customer=["old"])
    with pytest.raises(KeyboardInterrupt):
        fail_after_writing()
    assert execute_statement(destination, f"SELECT * FROM {SCORES_TABLE}") == [("old",)]


def test_erased_customers_are_deleted_from_the_tables_that_exist(destination):
    write_rows(destination, SCORES_TABLE, customer=["kept", *(f"erased {number}" for number in range(600))])
    with open_transaction("test", destination) as database:
        delete_customers(database, lambda ids: pc.starts_with(ids, "erased"))
    assert execute_statement(destination, f"SELECT * FROM {SCORES_TABLE}") == [("kept",)]


def test_an_erased_id_does_not_stay_in_the_free_pages_of_a_sqlite_file(tmp_path):
    destination = DatabaseDestination(type="database", url=f"sqlite:///{tmp_path}/shop.db")
    write_rows(destination, SCORES_TABLE, customer=[f"erased {number}" for number in range(2000)])
    write_rows(destination, SCORES_TABLE, customer=["kept", "erased 1"])
    with open_transaction("test", destination) as database:
        delete_customers(database, lambda ids: pc.starts_with(ids, "erased"))
    assert b"erased" not in (tmp_path / "shop.db").read_bytes()
