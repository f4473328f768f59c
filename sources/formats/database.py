"""Streams the result of a database query to Parquet, which is then read like any other file."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from tillwise.config.sources import Transactions
from tillwise.sources.cells.numbers import NUMBER_COLUMNS
from tillwise.sources.connections.databases import Database, open_database
from tillwise.sources.connections.drivers import POSTGRESQL, SQLITE
from tillwise.sources.vocabulary import get_header_keys, normalize_header

QUERY_RESULT_NAME = "the query's answer"  # stands for a file name, in messages and in a run's `inputs`
SQLITE_BATCH_OPTIONS = {"adbc.sqlite.query.batch_rows": "65536"}  # a batch becomes a row group, and the default is tiny


def write_query_result(source: Transactions, path: Path) -> None:
    """Run `source.query`, which cannot change the database, and write its result to the Parquet file `path`.

    Raises:
        UserError: The driver is missing, the server rejects the login, or the query is invalid.
        TransientError: The server is unreachable or unresponsive, or it interrupts the query.
    """
    with open_database(str(source.database), "transactions", source.query_timeout, read_only=True) as database:
        batches = _stream_batches(database, source)
        empty_batch = database.call(lambda: next(batches))
        with pq.ParquetWriter(path, empty_batch.schema) as writer:
            while True:
                batch = database.call(lambda: next(batches, None))
                if batch is None:
                    break
                writer.write_batch(batch)


def _stream_batches(database: Database, source: Transactions) -> Iterator[pa.RecordBatch]:
    """Yield an empty batch with the result's schema, and then the rows. Only a SELECT is valid as a subquery."""
    cursor = database.cursor
    subquery = f"(\n{str(source.query).strip().rstrip(';')}\n)"
    if database.driver is POSTGRESQL:  # a pool may share the session, so only the transaction is made read-only
        cursor.execute("BEGIN READ ONLY")
    if database.driver is SQLITE:
        cursor.adbc_statement.set_options(**SQLITE_BATCH_OPTIONS)
    cursor.execute(f"SELECT * FROM {subquery} AS answer LIMIT 0")
    fields = cursor.fetch_arrow_table().schema
    cursor.execute(_build_select(database, subquery, fields, source))
    reader = cursor._results.reader  # the errors of the public `fetch_record_batch` have no SQLSTATE
    schema = pa.schema(zip(fields.names, reader.schema.types, strict=True))
    yield pa.RecordBatch.from_pylist([], schema)
    for batch in reader:
        yield pa.record_batch(batch.columns, schema)
    if database.driver is POSTGRESQL:
        cursor.execute("ROLLBACK")


def _build_select(database: Database, subquery: str, fields: pa.Schema, source: Transactions) -> str:
    """Return the statement that selects the columns of `subquery` in types that the readers understand."""
    aliases = [f"c{index}" for index in range(len(fields))]
    if database.driver is POSTGRESQL:
        expressions = [
            _build_postgresql_expression(aliases[index], index, field, source) for index, field in enumerate(fields)
        ]
    elif database.driver is SQLITE:  # a column may mix types, and the driver infers one from the first rows
        expressions = [f"coalesce(CAST({alias} AS TEXT), '')" for alias in aliases]
    else:
        return f"SELECT * FROM {subquery} AS answer"
    return (
        f"WITH tillwise_answer({', '.join(aliases)}) AS {subquery} SELECT {', '.join(expressions)} FROM tillwise_answer"
    )


def _build_postgresql_expression(alias: str, index: int, field: pa.Field, source: Transactions) -> str:
    """Return the SQL that selects a column as psql shows it. The server converts its own types and time zones."""
    server_type = (field.metadata or {}).get(b"POSTGRESQL:type")
    if server_type == b"money" or (server_type == b"numeric" and _is_number_column(index, field.name, source)):
        return f"{alias}::numeric::float8"
    if server_type == b"numeric":  # text keeps all the digits of an id
        return rf"regexp_replace({alias}::text, '[.]0*$', '')"
    if pa.types.is_timestamp(field.type):
        return alias if source.timezone else f"{alias}::timestamp"
    type_checks = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_date)
    is_primitive = server_type != b"oid" and any(is_type(field.type) for is_type in type_checks)
    if is_primitive or server_type == b"bytea":
        return alias
    return f"{alias}::text"


def _is_number_column(index: int, name: str, source: Transactions) -> bool:
    headers = [header for role, header in source.column_mapping.items() if role in NUMBER_COLUMNS]
    header_keys = {*map(normalize_header, headers), *get_header_keys("refund")}
    return index + 1 in headers or normalize_header(name) in header_keys
