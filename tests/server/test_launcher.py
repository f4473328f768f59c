import json
import socket
import sqlite3
import stat
from contextlib import closing

import httpx
import psutil
import pytest
from running import ApiClient, has_exited, read_until, replace_in_file, start_command, wait_until

from tillwise.server.home import get_password_file, read_password

pytestmark = pytest.mark.slow
RUN_ID_COLUMNS = [("flow_run", "id"), *((table, "flow_run_id") for table in ("task_run", "log", "artifact"))]


def test_the_server_rejects_wrong_passwords_other_origins_and_missing_csrf_tokens(server):
    with httpx.Client(base_url=server.api_url, trust_env=False) as anonymous_client:
        assert anonymous_client.get("/admin/version").status_code == 401
        assert anonymous_client.get("/admin/version", auth=("tillwise", "guess")).status_code == 401
        preflight_headers = {"Origin": "http://localhost:8000", "Access-Control-Request-Method": "POST"}
        assert (
            "access-control-allow-origin" not in anonymous_client.options("/flows/", headers=preflight_headers).headers
        )
    authenticated_client = ApiClient(server.api_url).http
    assert authenticated_client.get("/admin/settings").json()["server"]["analytics_enabled"] is False
    del authenticated_client.headers["Prefect-Csrf-Token"]
    assert authenticated_client.post("/flows/", json={"name": "forged"}).status_code == 403
    assert stat.S_IMODE(get_password_file().stat().st_mode) == 0o600


def test_a_run_starts_a_server_on_loopback_and_stops_it_with_the_history_written(first_run, shop, second_home):
    with start_command("run", shop, "--verbose", env={"TILLWISE_HOME": str(second_home)}) as process:
        read_until(process, "Parse")
        (server,) = psutil.Process(process.pid).children()
        assert {connection.laddr.ip for connection in server.net_connections() if connection.status == "LISTEN"} == {
            "127.0.0.1"
        }
        output = process.stdout.read()
    assert (process.returncode, has_exited(server)) == (0, True), output
    run_id = json.loads((shop.parent / "tillwise-out" / "latest" / "summary.json").read_bytes())["flow_run"]
    with closing(sqlite3.connect(second_home / "prefect" / "prefect.db")) as history:
        states = dict(history.execute("SELECT name, state_name FROM task_run WHERE flow_run_id = ?", [run_id]))
        stored_ids = [
            {row[0] for row in history.execute(f"SELECT {column} FROM {table}")} for table, column in RUN_ID_COLUMNS
        ]
    assert states["Publish the run directory"] == "Completed"
    assert set(states.values()) == {"Cached", "Completed"}
    assert [(run_id in ids, first_run["flow_run"] in ids) for ids in stored_ids] == [(True, False)] * 4  # a year old


def test_a_killed_run_leaves_no_server(shop, second_home):
    with start_command("run", shop, "--verbose", env={"TILLWISE_HOME": str(second_home)}) as process:
        (server,) = wait_until(psutil.Process(process.pid).children)
        process.kill()
    assert wait_until(lambda: has_exited(server), 60)


def test_the_server_in_the_users_profile_is_announced_and_used_but_not_their_result_storage(
    tillwise, server, shop, tmp_path
):
    password = read_password()
    (tmp_path / "profiles.toml").write_text(
        f'active = "w"\n[profiles.w]\nPREFECT_API_URL = "{server.api_url}"\nPREFECT_API_AUTH_STRING = "{password}"'
    )
    env = {"PREFECT_HOME": str(tmp_path), "TILLWISE_HOME": str(tmp_path / "home")}
    env |= {
        "PREFECT_RESULTS_PERSIST_BY_DEFAULT": "true",
        "PREFECT_RESULTS_LOCAL_STORAGE_PATH": str(tmp_path / "results"),
    }
    replace_in_file(shop, "cost_per_contact = 250", "cost_per_contact = 120")
    process = tillwise("run", shop, "--json", env=env)
    assert process.stderr.startswith(f"Your Prefect settings name the server {server.api_url}. It will receive")
    summary = json.loads(process.stdout)
    assert ApiClient(server.api_url).read_flow_run(summary["flow_run"])["state_name"] == "Completed"
    assert summary["tasks"]["computed"] > 0
    assert not (tmp_path / "home" / "prefect").exists()
    assert not (tmp_path / "results").exists()


def test_an_unavailable_external_server_is_announced_before_the_first_request_and_named_in_the_error(tillwise, shop):
    with socket.socket() as closed_socket:
        closed_socket.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed_socket.getsockname()[1]}/api"
        output = tillwise("run", shop, env={"PREFECT_API_URL": url}, status=1).stderr
    notice, *_, error_message = output.splitlines()
    assert f"{url}. It will receive" in notice
    assert f"{url}, which cannot be used" in error_message
    assert "Traceback" not in output


def test_a_port_in_use_is_reported(tillwise, shop):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        assert "--port" in tillwise("serve", shop, "--port", listener.getsockname()[1], status=2).stderr
