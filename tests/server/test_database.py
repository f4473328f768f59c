"""Which history database a local server opens, and which runs it deletes."""

import shutil
import sqlite3
from contextlib import closing

import pytest
from running import ApiClient

from tillwise.runtime.errors import UserError
from tillwise.server.environment import build_server_environment
from tillwise.server.home import get_prefect_home
from tillwise.server.launcher import acquire_server

OTHER_FLOW = "nightly-etl"
USER_DATABASE_URL = "postgresql+asyncpg://127.0.0.1/etl"


@pytest.fixture(scope="module")
def other_run_id(server, first_run):
    """The id of a finished run of a flow that is not Tillwise's. Request it before `second_home`."""
    api = ApiClient(server.api_url)
    flow_id = api.post("/flows/", name=OTHER_FLOW)["id"]
    return api.post("/flow_runs/", flow_id=flow_id, state={"type": "COMPLETED"})["id"]


@pytest.fixture
def user_database(other_run_id, second_home, tmp_path):
    """The user's own Prefect database, with year-old runs and a version stamp that would trigger a migration."""
    path = shutil.copy(second_home / "prefect" / "prefect.db", tmp_path / "users.db")
    execute_sql(path, "PRAGMA user_version = 0")
    return path


def execute_sql(path, statement):
    with closing(sqlite3.connect(path)) as connection, connection:
        return [row[0] for row in connection.execute(statement)]


def start_and_stop_server(monkeypatch, home):
    monkeypatch.setenv("TILLWISE_HOME", str(home))
    with acquire_server() as server:
        server.wait_until_ready()


@pytest.mark.parametrize(
    "name",
    [
        "PREFECT_API_DATABASE_CONNECTION_URL",
        "PREFECT_SERVER_DATABASE_CONNECTION_URL",
        "prefect_server_database_connection_url",
        "PREFECT_SERVER_DOCKET_URL",
        "PREFECT_PROFILES_PATH",
    ],
)
def test_the_server_inherits_no_reference_to_the_users_prefect_installation(name):
    environment = build_server_environment({name: USER_DATABASE_URL}, 4200, has_ui=True)
    assert USER_DATABASE_URL not in environment.values()
    assert environment["PREFECT_SERVER_DATABASE_CONNECTION_URL"].endswith(str(get_prefect_home() / "prefect.db"))


def test_the_user_cannot_enable_prefects_deletion_of_every_flows_runs():
    name = "PREFECT_SERVER_SERVICES_DB_VACUUM_ENABLED"
    assert "flow_runs" not in build_server_environment({name: "events,flow_runs"}, 4200, has_ui=True)[name]


def test_a_run_leaves_the_users_database_unchanged_and_deletes_only_its_own_expired_runs(
    tillwise, shop, first_run, other_run_id, user_database, second_home, tmp_path
):
    url = f"sqlite+aiosqlite:///{user_database}"
    profiles_file = tmp_path / "profiles.toml"
    profiles_file.write_text(f'active = "w"\n[profiles.w]\nPREFECT_API_DATABASE_CONNECTION_URL = "{url}"')
    env = {
        "TILLWISE_HOME": str(second_home),
        "PREFECT_PROFILES_PATH": str(profiles_file),
        "PREFECT_API_DATABASE_CONNECTION_URL": url,
        "PREFECT_SERVER_DATABASE_CONNECTION_URL": url,
        "PREFECT_API_DATABASE_DRIVER": "sqlite+aiosqlite",
        "PREFECT_API_DATABASE_NAME": str(user_database),
    }
    original_bytes = user_database.read_bytes()
    process = tillwise("run", shop, "--only", "targeting", env=env)
    assert user_database.read_bytes() == original_bytes
    assert "is ignored" in process.stderr
    assert "set TILLWISE_HISTORY_DATABASE_URL" in process.stderr

    history = second_home / "prefect" / "prefect.db"
    run_ids = execute_sql(history, "SELECT id FROM flow_run")
    assert other_run_id in run_ids
    assert first_run["flow_run"] not in run_ids
    assert execute_sql(history, "SELECT count(*) FROM flow_run WHERE name = 'Map who buys what'") == [0]


def test_a_configured_database_that_holds_other_flows_is_refused_and_unchanged(monkeypatch, user_database, second_home):
    monkeypatch.setenv("TILLWISE_HISTORY_DATABASE_URL", f"sqlite+aiosqlite:///{user_database}")
    original_bytes = user_database.read_bytes()
    with pytest.raises(UserError, match=f"holds other flows .*{OTHER_FLOW}.* Name an empty database"):
        start_and_stop_server(monkeypatch, second_home)
    assert user_database.read_bytes() == original_bytes


def test_a_configured_database_with_only_tillwises_flows_is_adopted_permanently(
    monkeypatch, first_run, user_database, second_home
):
    monkeypatch.setenv("TILLWISE_HISTORY_DATABASE_URL", f"sqlite+aiosqlite:///{user_database}")
    execute_sql(user_database, "DELETE FROM flow WHERE name NOT IN ('tillwise', 'ledger', 'targeting', 'choice')")
    start_and_stop_server(monkeypatch, second_home)
    assert first_run["flow_run"] not in execute_sql(user_database, "SELECT id FROM flow_run")
    execute_sql(user_database, f"UPDATE flow SET name = '{OTHER_FLOW}' WHERE name = 'choice'")
    start_and_stop_server(monkeypatch, second_home)
