"""Prepares the local server's history database, and applies its retention period."""

import sqlite3
import zlib
from contextlib import closing
from datetime import UTC, datetime
from importlib.metadata import version

import sqlalchemy as sa
from filelock import FileLock
from prefect.settings import get_current_settings

from tillwise.runtime.errors.server_errors import SharedDatabaseError
from tillwise.server import prefect_compat
from tillwise.server.deployment_names import FlowName
from tillwise.server.environment import DATABASE_URL_VARIABLE, get_configured_database_url
from tillwise.server.home import get_home_directory

TILLWISE_FLOW_NAMES = {*FlowName, "ledger", "targeting", "choice", "slates"}
MAX_REPORTED_FLOWS = 3
OWNERSHIP_MARKER = sa.Table("tillwise_history", sa.MetaData(), sa.Column("id", sa.Integer))


async def prepare_database() -> None:
    """Create the database, or migrate it to the installed Prefect version.

    Raises:
        SharedDatabaseError: The configured database belongs to another Prefect server.
    """
    engine = await prefect_compat.get_database_engine()
    with FileLock(get_home_directory() / "migrating.lock"):
        if get_configured_database_url() is None:
            await _migrate_default_database(str(engine.url.database))
            return
        async with engine.begin() as connection:
            await connection.run_sync(_claim_database)
        await prefect_compat.migrate_database()


async def delete_expired_runs() -> None:
    """Delete Tillwise's runs that ended before the retention period. Other flows' runs are never deleted."""
    retention_period = get_current_settings().server.services.db_vacuum.retention_period
    await prefect_compat.delete_flow_runs(list(FlowName), ended_before=datetime.now(UTC) - retention_period)


def _claim_database(connection: sa.Connection) -> None:
    """Mark a database as Tillwise's, unless it holds other flows. Once marked, it may hold any flows."""
    if sa.inspect(connection).has_table(OWNERSHIP_MARKER.name):
        return
    other_flows = sorted(prefect_compat.read_flow_names(connection) - TILLWISE_FLOW_NAMES)
    if other_flows:
        raise SharedDatabaseError(DATABASE_URL_VARIABLE, other_flows[:MAX_REPORTED_FLOWS])
    OWNERSHIP_MARKER.create(connection)


async def _migrate_default_database(path: str) -> None:
    """SQLite's `user_version` records the Prefect version, so that most starts need not load the migrations."""
    version_checksum = zlib.crc32(version("prefect").encode()) >> 1  # `user_version` is a signed 32-bit integer
    with closing(sqlite3.connect(path)) as connection:
        (stored_checksum,) = connection.execute("PRAGMA user_version").fetchone()
        if stored_checksum != version_checksum:
            await prefect_compat.migrate_database()
            connection.execute(f"PRAGMA user_version = {version_checksum}")
