"""Maintains Tillwise's tables in a destination database. Every change is one transaction.

Rows are deleted and inserted, and a table is never dropped, so the user's views and grants on it remain.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import batched
from typing import Any

import pyarrow as pa

from tillwise.config.destinations import DatabaseDestination
from tillwise.sources.connections.databases import Database, open_database
from tillwise.sources.connections.drivers import BIGQUERY, POSTGRESQL, SQLITE, Driver

SCORES_TABLE = "tillwise_scores"
MAILINGS_TABLE = "tillwise_mailings"
RESULTS_TABLE = "tillwise_results"
TABLES_WITH_IDS = (SCORES_TABLE, MAILINGS_TABLE)
DELETE_BATCH_SIZE = 500  # values in one statement


@contextmanager
def open_transaction(name: str, destination: DatabaseDestination) -> Iterator[Database]:
    """Connect to the destination `name`, and commit if the block succeeds."""
    with open_database(destination.url, f"destinations.{name}", destination.query_timeout, read_only=False) as database:
        yield database
        if database.driver is not BIGQUERY:  # which commits each statement
            database.call(database.cursor.connection.commit)


def replace_rows(database: Database, table_name: str, rows: pa.Table, key_columns: Sequence[str] = ()) -> None:
    """Replace the rows that share their `key_columns` with one of `rows`, or all rows if there is no key.

    A missing table or column is created. A column that `rows` lacks is null in them.
    """
    rows = _normalize_types(rows)
    cursor = database.cursor

    def write_rows() -> None:
        if not _has_table(database, table_name):
            cursor.adbc_ingest(table_name, rows, mode="create")
            return
        _lock_table(database, table_name)
        stored_schema = _add_missing_columns(cursor, database.driver, table_name, rows.schema)
        _delete_rows(database, table_name, rows.select(key_columns))
        cursor.adbc_ingest(table_name, _align_columns(rows, stored_schema), mode="append")

    database.call(write_rows)


def delete_customers(database: Database, match_ids: Callable[[pa.Array], Any]) -> None:
    """Delete the rows of the customers for whom `match_ids` returns True, from every table that holds ids."""
    quote = database.driver.quote_identifier
    cursor = database.cursor

    def delete_rows() -> None:
        for table_name in TABLES_WITH_IDS:
            if not _has_table(database, table_name):
                continue
            cursor.execute(f"SELECT DISTINCT {quote('customer')} FROM {quote(table_name)}")
            stored_ids = cursor.fetch_arrow_table().column(0).cast(pa.string()).drop_null().combine_chunks()
            erased_ids = stored_ids.filter(match_ids(stored_ids)).to_pylist()
            for batch in batched(erased_ids, DELETE_BATCH_SIZE, strict=False):
                placeholders = ", ".join(map(database.driver.get_placeholder, range(len(batch))))
                cursor.execute(f"DELETE FROM {quote(table_name)} WHERE {quote('customer')} IN ({placeholders})", batch)

    database.call(delete_rows)


def _has_table(database: Database, table_name: str) -> bool:
    """Ask the catalogue, since a failed statement would abort the transaction."""
    connection = database.cursor.connection
    schema_name = None if database.driver is SQLITE else connection.adbc_current_db_schema
    catalogs = connection.adbc_get_objects(depth="tables", db_schema_filter=schema_name, table_name_filter=table_name)
    schemas = [schema for catalog in catalogs.read_all().to_pylist() for schema in catalog["catalog_db_schemas"] or ()]
    return any(table["table_name"] == table_name for schema in schemas for table in schema["db_schema_tables"] or ())


def _delete_rows(database: Database, table_name: str, keys: pa.Table) -> None:
    """Delete the rows that equal a row of `keys` in its columns. Without a column, that is all rows."""
    driver = database.driver
    statement = f"DELETE FROM {driver.quote_identifier(table_name)} WHERE true"
    if not keys.column_names:
        database.cursor.execute(statement)
        return
    for index, name in enumerate(keys.column_names):
        statement += f" AND {driver.quote_identifier(name)} = {driver.get_placeholder(index)}"
    for key in keys.group_by(keys.column_names).aggregate([]).to_pylist():
        database.cursor.execute(statement, tuple(key.values()))


def _lock_table(database: Database, table_name: str) -> None:
    """Exclude other writers. PostgreSQL would otherwise keep the rows of two concurrent replacements."""
    if database.driver is POSTGRESQL:
        database.cursor.execute(f"LOCK TABLE {database.driver.quote_identifier(table_name)} IN EXCLUSIVE MODE")


def _add_missing_columns(cursor: Any, driver: Driver, table_name: str, schema: pa.Schema) -> pa.Schema:
    """Return the table's schema, after adding the columns of `schema` that it lacks."""
    table = driver.quote_identifier(table_name)
    cursor.execute(f"SELECT * FROM {table} LIMIT 0")
    stored_schema = cursor.fetch_arrow_table().schema
    for field in schema:
        if field.name not in stored_schema.names:
            type_name = driver.type_names[field.type]
            cursor.execute(f"ALTER TABLE {table} ADD COLUMN {driver.quote_identifier(field.name)} {type_name}")
            stored_schema = stored_schema.append(field)
    return stored_schema


def _align_columns(rows: pa.Table, stored_schema: pa.Schema) -> pa.Table:
    columns = [
        rows[field.name] if field.name in rows.column_names else pa.nulls(len(rows), field.type)
        for field in stored_schema
    ]
    return pa.table(columns, stored_schema.names)


def _normalize_types(rows: pa.Table) -> pa.Table:
    """Cast each column to one of the types that every database has, and put the names in lower case."""
    fields = [pa.field(field.name, _get_portable_type(field.type)) for field in rows.schema]
    return rows.cast(pa.schema(fields), safe=False).rename_columns([name.lower() for name in rows.column_names])


def _get_portable_type(data_type: pa.DataType) -> pa.DataType:
    if pa.types.is_floating(data_type):
        return pa.float64()
    if pa.types.is_integer(data_type):
        return pa.int64()
    if pa.types.is_temporal(data_type):
        return pa.date32()
    return pa.bool_() if pa.types.is_boolean(data_type) else pa.string()
