import sqlite3
from contextlib import closing

import duckdb
import pytest
from adbc_driver_bigquery import DatabaseOptions as BigQueryOptions
from adbc_driver_snowflake import DatabaseOptions as SnowflakeOptions
from sales_files import decode_ledger, make_settings

from tillwise.runtime.errors import UserError
from tillwise.services.ingest.build_ledger import update_ledger
from tillwise.sources.connections.drivers import build_bigquery_options, build_snowflake_options
from tillwise.storage.relocation import relocate_settings

CONNECT_FUNCTIONS = {"sqlite": sqlite3.connect, "duckdb": duckdb.connect}


@pytest.fixture
def read_query(tmp_path, opened_store):
    def read_lines(scheme, query, *statements):
        with closing(CONNECT_FUNCTIONS[scheme](tmp_path / "it's #1.db")) as connection:
            for statement in statements:
                connection.execute(statement)
            connection.commit()
        settings = make_settings(tmp_path, path=None, database=f"{scheme}:///it's #1.db", query=query)
        return decode_ledger(update_ledger(settings)).lines

    return read_lines


@pytest.mark.parametrize("scheme", CONNECT_FUNCTIONS)
def test_a_database_file_is_read_and_never_served_from_the_cache(read_query, scheme):
    create = "CREATE TABLE sales (card TEXT, date DATE, net DECIMAL(9, 2))"
    insert = "INSERT INTO sales VALUES ('007', '2018-03-01', 12.25)"
    query = "WITH answer AS (SELECT * FROM sales) SELECT * FROM answer; "
    assert read_query(scheme, query, create, insert) == [("007", "2018-03-01", 12.25)]
    assert read_query(scheme, query, "UPDATE sales SET net = 2") == [("007", "2018-03-01", 2)]


@pytest.mark.parametrize("scheme", CONNECT_FUNCTIONS)
def test_a_query_cannot_write_to_a_database_file(read_query, scheme):
    create = "CREATE TABLE sales AS SELECT 'a' AS card, '2018-03-01' AS date, 1 AS net"
    for query in ("DELETE FROM sales RETURNING *", "SELECT 1) AS a; DELETE FROM sales; SELECT * FROM (SELECT 1"):
        with pytest.raises(UserError):
            read_query(scheme, query, create.replace("TABLE", "TABLE IF NOT EXISTS"))
    assert len(read_query(scheme, "SELECT * FROM sales")) == 1


def test_a_sqlite_column_may_change_its_type_after_many_rows(read_query):
    query = (
        "WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 70000) "
        "SELECT NULL AS card, '2018-03-01' AS date, 3 AS net FROM numbers UNION ALL SELECT 17850.0, '2018-03-02', 2.5"
    )
    lines = read_query("sqlite", query)
    assert len(lines) == 70_001
    assert lines[-1] == ("17850", "2018-03-02", 2.5)


@pytest.mark.parametrize("scheme", CONNECT_FUNCTIONS)
def test_a_missing_database_file_is_named_and_not_created(tmp_path, opened_store, scheme):
    with pytest.raises(UserError, match=r"absent\.db does not exist"):
        update_ledger(make_settings(tmp_path, path=None, database=f"{scheme}:///absent.db", query="SELECT 1"))
    assert not (tmp_path / "absent.db").exists()


def test_a_snowflake_url_becomes_the_drivers_options_without_telemetry(monkeypatch):
    monkeypatch.setenv("SNOWFLAKE_PASSWORD", "dummy")
    assert build_snowflake_options("snowflake://analyst@org-shop/SHOP/PUBLIC?warehouse=SMALL") == {
        "username": "analyst",
        "password": "dummy",
        SnowflakeOptions.ACCOUNT.value: "org-shop",
        SnowflakeOptions.DATABASE.value: "SHOP",
        SnowflakeOptions.SCHEMA.value: "PUBLIC",
        SnowflakeOptions.WAREHOUSE.value: "SMALL",
        SnowflakeOptions.DISABLE_TELEMETRY.value: "true",
    }


def test_a_bigquery_url_becomes_the_drivers_options():
    assert build_bigquery_options("bigquery://shop-123/sales?location=EU") == {
        BigQueryOptions.PROJECT_ID.value: "shop-123",
        BigQueryOptions.DATASET_ID.value: "sales",
        BigQueryOptions.LOCATION.value: "EU",
    }


@pytest.mark.parametrize("scheme", CONNECT_FUNCTIONS)
def test_a_database_file_moves_with_its_project(tmp_path, scheme):
    settings = make_settings(tmp_path, path=None, database=f"{scheme}:///shop.db", query="SELECT 1")
    relocated = relocate_settings(settings, tmp_path / "tillwise.toml", tmp_path / "copy" / "tillwise.toml")
    assert relocated.transactions.database == f"{scheme}:///{tmp_path.as_posix()}/copy/shop.db"


def test_a_url_may_hold_the_path_of_a_key_file_but_no_key(tmp_path):
    snowflake_url = "snowflake://analyst@account/SHOP?client_option.jwt_private_key"
    for url in ("postgresql://analyst@127.0.0.1/shop?sslkey=client.key", f"{snowflake_url}=client.p8"):
        assert make_settings(tmp_path, path=None, database=url, query="SELECT 1").transactions.database == url
    with pytest.raises(UserError, match="take the password out"):
        make_settings(tmp_path, path=None, database=f"{snowflake_url}_pkcs8_value=horse", query="SELECT 1")
