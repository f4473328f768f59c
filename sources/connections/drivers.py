"""Describes the ADBC driver of each database URL scheme: how to connect, and where its SQL differs."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, parse_qsl, unquote, urlsplit

import pyarrow as pa
lazy from adbc_driver_bigquery import dbapi as bigquery
lazy from adbc_driver_duckdb import dbapi as duckdb
lazy from adbc_driver_postgresql import dbapi as postgresql
lazy from adbc_driver_snowflake import dbapi as snowflake
lazy from adbc_driver_sqlite import dbapi as sqlite

from tillwise.runtime.errors import UserError

DEFAULT_CONNECT_TIMEOUT_SECONDS = 10
STANDARD_TYPE_NAMES = {
    pa.string(): "TEXT",
    pa.float64(): "DOUBLE PRECISION",
    pa.int64(): "BIGINT",
    pa.date32(): "DATE",
    pa.bool_(): "BOOLEAN",
}


@dataclass(frozen=True)
class Driver:
    """One ADBC driver.

    Attributes:
        extra: The extra that installs `module`.
        module: The driver's package.
        connect: Takes the URL and `read_only`, and returns a DB-API connection. Only a writer's has a transaction.
        credentials_advice: What to check if the connection is rejected.
        placeholder: A statement's parameter. `{}` stands for its position, from 1.
        identifier_quote: The character around a column's name.
        type_names: The SQL types of a column that is added to a table.
    """

    extra: str
    module: str
    connect: Callable[[str, bool], Any]
    credentials_advice: str = "Check the path."
    placeholder: str = "?"
    identifier_quote: str = '"'
    type_names: Mapping[pa.DataType, str] = field(default_factory=lambda: STANDARD_TYPE_NAMES)

    def get_placeholder(self, index: int) -> str:
        return self.placeholder.format(index + 1)

    def quote_identifier(self, name: str) -> str:
        quote = self.identifier_quote
        return quote + name.replace(quote, quote * 2) + quote


def get_connect_timeout(url: str) -> int:
    """Return the seconds that the URL or PGCONNECT_TIMEOUT sets, or else a default: libpq's own is no limit."""
    parameters = parse_qs(url.partition("?")[2])
    configured = parameters.get("connect_timeout", [os.environ.get("PGCONNECT_TIMEOUT", "")])[-1]
    if configured.isdecimal() and int(configured) > 0:
        return int(configured)
    return DEFAULT_CONNECT_TIMEOUT_SECONDS


def build_snowflake_options(url: str) -> dict[str, str]:
    """Translate `snowflake://USER@ACCOUNT/DATABASE/SCHEMA?OPTION=VALUE` to the driver's options."""
    parts = urlsplit(url)
    database, _, schema = unquote(parts.path).strip("/").partition("/")
    settings = {"account": parts.hostname, "db": database, "schema": schema, "client_option.disable_telemetry": "true"}
    settings |= parse_qsl(parts.query)
    options = {f"adbc.snowflake.sql.{name}": value for name, value in settings.items()}
    options["username"] = unquote(parts.username or "")
    options["password"] = os.environ.get("SNOWFLAKE_PASSWORD")
    return {name: value for name, value in options.items() if value}


def build_bigquery_options(url: str) -> dict[str, str]:
    """Translate `bigquery://PROJECT/DATASET?OPTION=VALUE` to the driver's options."""
    parts = urlsplit(url)
    settings = {"project_id": parts.netloc, "dataset_id": parts.path.strip("/")}
    settings |= parse_qsl(parts.query)
    return {f"adbc.bigquery.sql.{name}": value for name, value in settings.items() if value}


def _connect_postgresql(url: str, read_only: bool) -> Any:
    separator = "&" if "?" in url else "?"
    parameters = f"client_encoding=UTF8&connect_timeout={get_connect_timeout(url)}"
    return postgresql.connect(url + separator + parameters, autocommit=read_only)


def _connect_sqlite(url: str, read_only: bool) -> Any:
    mode = "ro" if read_only else "rwc"
    connection = sqlite.connect(f"{_get_database_file(url, read_only).as_uri()}?mode={mode}", autocommit=read_only)
    if not read_only:
        with connection.cursor() as cursor:
            cursor.execute("PRAGMA secure_delete = ON")  # or the ids of deleted rows stay in the file's free pages
    return connection


def _connect_duckdb(url: str, read_only: bool) -> Any:
    path = _get_database_file(url, read_only)
    if not read_only:
        return duckdb.connect(str(path))
    # The Python driver cannot open a file as read-only, but it can attach one.
    connection = duckdb.connect(autocommit=True)
    path_literal = str(path).replace("'", "''")
    with connection.cursor() as cursor:
        cursor.execute(f"ATTACH '{path_literal}' AS source (READ_ONLY)")
        cursor.execute("USE source")
    return connection


def _connect_snowflake(url: str, read_only: bool) -> Any:
    return snowflake.connect(db_kwargs=build_snowflake_options(url), autocommit=read_only)


def _connect_bigquery(url: str, read_only: bool) -> Any:
    return bigquery.connect(db_kwargs=build_bigquery_options(url), autocommit=True)  # the driver has no transactions


def _get_database_file(url: str, read_only: bool) -> Path:
    path = Path(url.partition(":///")[2]).absolute()
    required_path = path if read_only else path.parent
    if not required_path.exists():
        raise UserError(f"{required_path} does not exist. An absolute path follows a fourth slash: sqlite:////srv/a.db")
    return path


POSTGRESQL = Driver("postgresql", "adbc_driver_postgresql", _connect_postgresql, "Check the URL and PGPASSWORD.", "${}")
SQLITE = Driver("sqlite", "adbc_driver_sqlite", _connect_sqlite)
DUCKDB = Driver("duckdb", "adbc_driver_duckdb", _connect_duckdb)
SNOWFLAKE = Driver("snowflake", "adbc_driver_snowflake", _connect_snowflake, "Check the URL and SNOWFLAKE_PASSWORD.")
BIGQUERY = Driver(
    "bigquery",
    "adbc_driver_bigquery",
    _connect_bigquery,
    "Check the URL and GOOGLE_APPLICATION_CREDENTIALS.",
    identifier_quote="`",
    type_names=STANDARD_TYPE_NAMES | {pa.string(): "STRING", pa.float64(): "FLOAT64"},
)
DRIVERS_BY_SCHEME = {
    "postgresql": POSTGRESQL,
    "postgres": POSTGRESQL,
    "sqlite": SQLITE,
    "duckdb": DUCKDB,
    "snowflake": SNOWFLAKE,
    "bigquery": BIGQUERY,
}
