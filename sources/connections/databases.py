"""Connects to a database through ADBC, with a timeout on every call, and converts the driver's errors."""

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import pyarrow as pa
lazy from adbc_driver_manager import dbapi

from tillwise.runtime.errors import TransientError, UserError
from tillwise.runtime.errors.connection_errors import MissingExtraError
from tillwise.sources.connections.drivers import DRIVERS_BY_SCHEME, POSTGRESQL, Driver, get_connect_timeout
from tillwise.sources.connections.query_thread import QueryThread

# libpq's timeout applies to each address of the host, and not to the queries that the driver sends after it logs in.
CONNECT_TIMEOUT_MULTIPLIER = 3
# No driver reports a SQLSTATE for a failed connection.
REJECTED_CONNECTION_PATTERN = re.compile(
    r"authenticat|password|credentials|does not exist|no such database|pg_hba\.conf|invalid|not a valid"
    r"|permission denied|unable to open",
    re.IGNORECASE,
)
# For the drivers that report no SQLSTATE at all.
TRANSIENT_MESSAGE_PATTERN = re.compile(r"is locked|set lock|conflict|timeout|timed out|connection|unavailable", re.I)
QUERY_CANCELED_SQLSTATE = "57014"
TRANSIENT_SQLSTATE_PREFIXES = (
    "08",  # connection exception, which includes PgBouncer's timeouts
    "25P03",  # idle_in_transaction_session_timeout
    "25P04",  # transaction_timeout
    "40",  # deadlock, or a conflict with recovery on a standby
    "53",  # insufficient resources
    "55P03",  # lock_timeout
    "57",  # shutdown
)
INVALID_SELECT_SQLSTATES = (
    "0A000",  # such as a data-modifying WITH clause
    "25006",  # a write in a read-only transaction
    "42601",  # a syntax error, which is what any statement but SELECT gives in a subquery
)


@dataclass(frozen=True)
class Database:
    """An open connection.

    Attributes:
        driver: Its driver.
        cursor: Its only cursor. Use it, and its connection, only inside `call`.
        settings_table: The table of the settings that names the database, for messages.
        timeout: The seconds that one call may take.
        thread: Runs the calls.
    """

    driver: Driver
    cursor: Any
    settings_table: str
    timeout: float
    thread: QueryThread

    def call[T](self, function: Callable[[], T]) -> T:
        """Return the result of `function`, which uses the connection.

        Raises:
            UserError: A statement is invalid or not permitted.
            TransientError: The database is unresponsive or busy, or it interrupts the statement.
        """
        try:
            return self.thread.call(function, self.timeout)
        except TimeoutError:
            raise TransientError(
                f"The database did not respond within the timeout of {self.timeout:g} s. "
                f"If the query needs longer, raise query_timeout under [{self.settings_table}]."
            ) from None
        except (dbapi.Error, OSError, pa.ArrowInvalid) as error:
            raise self._convert_error(error) from None

    def _convert_error(self, error: Exception) -> UserError | TransientError:
        sqlstate = getattr(error, "sqlstate", None) or ""
        cause = _get_first_line(error)
        if sqlstate == QUERY_CANCELED_SQLSTATE:
            return TransientError(
                f"The database cancelled the query: {cause}. "
                "If the query needs longer, raise statement_timeout for this role on the server."
            )
        # PostgreSQL has a SQLSTATE for everything but a lost connection.
        is_interrupted = not sqlstate and (self.driver is POSTGRESQL or TRANSIENT_MESSAGE_PATTERN.search(cause))
        if is_interrupted or sqlstate.startswith(TRANSIENT_SQLSTATE_PREFIXES):
            return TransientError(f"The database interrupted the query: {cause}.")
        message = f"The query under [{self.settings_table}] failed"
        message += f" with SQLSTATE {sqlstate}." if sqlstate else "."
        if sqlstate in INVALID_SELECT_SQLSTATES and self.settings_table == "transactions":
            message += " It must be one SELECT that runs as it stands."
        return UserError(message, [cause])  # this cause may quote a row, so it goes to the terminal only


@contextmanager
def open_database(url: str, settings_table: str, timeout: float, *, read_only: bool) -> Iterator[Database]:
    """Connect for the block. A transaction that has not been committed is rolled back.

    Raises:
        UserError: The driver is missing, or the database rejects the login.
        TransientError: The database is unreachable or unresponsive.
    """
    driver = DRIVERS_BY_SCHEME[url.partition("://")[0]]
    if find_spec(driver.module) is None:
        raise MissingExtraError(f"The database under [{settings_table}]", driver.extra)
    with closing(QueryThread()) as thread:
        connection = _connect(url, driver, thread, settings_table, read_only)
        resources = ExitStack()
        resources.enter_context(connection)
        cursor = resources.enter_context(connection.cursor())
        thread.set_cleanup(cancel=connection.adbc_cancel, release=resources.close)
        yield Database(driver, cursor, settings_table, timeout, thread)


def _connect(url: str, driver: Driver, thread: QueryThread, settings_table: str, read_only: bool) -> Any:
    timeout = CONNECT_TIMEOUT_MULTIPLIER * get_connect_timeout(url)
    subject = f"The database under [{settings_table}]"
    try:
        return thread.call(lambda: driver.connect(url, read_only), timeout)
    except TimeoutError:
        raise TransientError(
            f"{subject} cannot be reached: the connection was not ready within the timeout of {timeout} s."
        ) from None
    except dbapi.Error as error:
        cause = _get_first_line(error)
        if REJECTED_CONNECTION_PATTERN.search(cause):
            raise UserError(f"{subject} refused the connection: {cause}. {driver.credentials_advice}") from None
        raise TransientError(f"{subject} cannot be reached: {cause}.") from None


def _get_first_line(error: Exception) -> str:
    """Return the first line of the message, without the driver's prefixes."""
    message = re.sub(r"^([A-Z_]+: )?(.*?\[(libpq|SQLite)\] (Execution error \[\w+\]: )?)?", "", str(error))
    return " ".join(message.partition("\n")[0].split()).rstrip(". ")
