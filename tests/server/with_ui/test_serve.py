"""`tillwise serve`, on a real server with its UI, scheduler and automations."""

import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

import httpx
import psutil
import pytest
from running import (
    ApiClient,
    copy_project,
    get_file_hashes,
    has_exited,
    read_summary,
    read_until,
    replace_in_file,
    wait_until,
)
from serving import (
    DISTANT_CRON,
    FAILING_PARAMETERS,
    TOKYO,
    WEEKLY_CRON,
    forward_port,
    start_serve,
    wait_for_final_state,
)

from tillwise.server.home import get_password_file, read_password

pytestmark = pytest.mark.slow


def test_serve_prints_the_password_file_and_the_next_scheduled_time(served):
    assert str(get_password_file()) in served.startup_output
    assert read_password() not in served.startup_output
    planned = wait_until(lambda: [run for run in served.list_runs() if run["auto_scheduled"]], interval_seconds=1)
    first = datetime.fromisoformat(planned[0]["expected_start_time"]).astimezone(TOKYO)
    assert f"Next run    {first:%A %Y-%m-%d} 03:00 Asia/Tokyo" in served.startup_output
    assert served.deployment["global_concurrency_limit"]["limit"] == 1


def test_the_ui_is_served_and_its_api_needs_the_password(served, first_run):
    with httpx.Client(base_url=served.url, trust_env=False) as anonymous_client:
        assert "<html" in anonymous_client.get("/").text
        assert anonymous_client.get(f"/api/flow_runs/{first_run['flow_run']}").status_code == 401
    assert served.api.read_flow_run(first_run["flow_run"])["state_name"] == "Completed"


def test_the_ui_can_create_secret_blocks(served):
    assert served.api.get("/block_types/slug/secret")["name"] == "Secret"


def test_the_same_settings_are_not_served_twice(tillwise, served):
    assert "Stop that one first" in tillwise("serve", served.deployment["parameters"]["config"], status=2).stderr


def test_each_settings_file_has_a_deployment_of_every_flow(served):
    assert len(set(served.settings_files)) == 2
    for deployment in served.deployments:
        for flow_name in ("tillwise-launch", "tillwise-deliver", "tillwise-measure"):
            sibling = served.api.get(f"/deployments/name/{flow_name}/{deployment['name']}")
            assert sibling["parameters"] == {"config": deployment["parameters"]["config"]}
            assert sibling["schedules"] == []


def test_a_deleted_deployment_is_registered_again(served):
    deployment = served.deployments[1]
    served.api.http.delete(f"/deployments/{deployment['id']}").raise_for_status()
    served.wait_for_output(f"tillwise/{deployment['name']} was deleted, so it has been registered again")
    restored = served.api.get(f"/deployments/name/tillwise/{deployment['name']}")
    assert restored["schedules"][0]["schedule"] == deployment["schedules"][0]["schedule"]
    assert wait_until(lambda: served.api.get(f"/deployments/{restored['id']}")["status"] == "READY")


def test_concurrent_writes_all_succeed(served):
    schedule = f"{served.deployment_path}/schedules/{served.deployment['schedules'][0]['id']}"
    later = {"type": "SCHEDULED", "state_details": {"scheduled_time": str(datetime.now(UTC) + timedelta(days=90))}}

    def send_write_request(number):
        if number % 2:
            return served.api.http.patch(schedule, json={"active": True}).status_code
        return served.api.http.post(f"{served.deployment_path}/create_flow_run", json={"state": later}).status_code

    with ThreadPoolExecutor(6) as executor:
        assert list(executor.map(send_write_request, range(24))) == [201, 204] * 12
    assert sum(run["state_type"] == "SCHEDULED" and not run["auto_scheduled"] for run in served.list_runs()) == 12


def test_a_pause_survives_a_restart_with_another_cron_and_is_reported(ui_server, idle_shop):
    def set_schedule_active(active):
        schedule = served.api.get(served.deployment_path)["schedules"][0]["id"]
        served.api.http.patch(
            f"{served.deployment_path}/schedules/{schedule}", json={"active": active}
        ).raise_for_status()

    with start_serve(idle_shop) as served:
        assert "paused" not in served.startup_output
        set_schedule_active(False)
    replace_in_file(idle_shop, DISTANT_CRON, DISTANT_CRON.replace("0 3", "30 4"))
    with start_serve(idle_shop) as served:
        assert "none: the schedule is paused" in served.startup_output
        assert not served.deployment["schedules"][0]["active"]
        set_schedule_active(True)
        served.api.post(f"{served.deployment_path}/pause_deployment")
    with start_serve(idle_shop) as served:
        assert "none: the schedule is paused" in served.startup_output
        assert served.deployment["paused"]


def test_a_scheduled_run_starts_and_runs_missed_after_a_kill_are_skipped(ui_server, shop, first_run):
    replace_in_file(shop, WEEKLY_CRON, "* * * * * *")  # the sixth field is the second
    with start_serve(shop) as served:
        replace_in_file(shop, "currency", 'out = "scheduled"\ncurrency')  # each run reads the settings again
        wait_until((shop.parent / "scheduled" / "latest").exists)
        summary = read_summary(shop.parent / "scheduled" / "latest")
        run = wait_for_final_state(served.api, summary["flow_run"])
        served.stop(signal.SIGKILL)
    assert (run["state_name"], run["auto_scheduled"]) == ("Completed", True)
    assert get_file_hashes(summary) == get_file_hashes(first_run)
    assert "Missed" in [other["state_name"] for other in served.list_runs()]  # those due while it was starting
    time_in_name = datetime.strptime(run["name"][-16:], "%Y-%m-%d %H:%M").replace(tzinfo=TOKYO)
    assert abs(time_in_name - datetime.fromisoformat(run["start_time"])) < timedelta(minutes=2)

    def list_overdue_run_ids():
        waiting = [run for run in served.list_runs() if run["state_type"] == "SCHEDULED"]
        return [run["id"] for run in waiting if datetime.fromisoformat(run["expected_start_time"]) < datetime.now(UTC)]

    wait_until(lambda: len(list_overdue_run_ids()) >= 2, interval_seconds=1)
    missed = list_overdue_run_ids()
    replace_in_file(shop, "* * * * * *", DISTANT_CRON)
    with start_serve(shop) as served:
        assert "which are skipped" in served.startup_output
        assert {served.api.read_flow_run(run_id)["state_name"] for run_id in missed} == {"Missed"}
        assert not list_overdue_run_ids()


def test_two_serves_share_one_server_which_stops_with_the_last(first_run, idle_shop, second_home, tmp_path):
    (second_home / "password").write_bytes(get_password_file().read_bytes())
    env = {"TILLWISE_HOME": str(second_home)}
    second_shop = copy_project(idle_shop, tmp_path / "second")
    with start_serve(idle_shop, env=env) as first, start_serve(second_shop, env=env) as second:
        (server,) = psutil.Process(first.process.pid).children()
        assert first.url == second.url
        assert first.deployment["id"] != second.deployment["id"]
        first.stop(signal.SIGTERM)
        unserved_run_id = first.submit_run(FAILING_PARAMETERS)
        run_id = second.submit_run(FAILING_PARAMETERS)
        assert "no-such-settings.toml" in wait_for_final_state(second.api, run_id)["state"]["message"]
        assert second.api.read_flow_run(unserved_run_id)["state_type"] == "SCHEDULED"
        assert wait_until(lambda: second.api.http.get(f"/flow_runs/{first_run['flow_run']}").status_code == 404)
    assert wait_until(lambda: has_exited(server), 30)


def test_serve_waits_for_an_external_server_and_resumes(ui_server, idle_shop, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    env = {
        "PREFECT_API_URL": f"http://127.0.0.1:{port}/api",
        "PREFECT_API_AUTH_STRING": read_password(),
        "PREFECT_CLIENT_MAX_RETRIES": "0",  # so that Prefect's runner exits after seconds, not minutes
        "TILLWISE_HOME": str(tmp_path),
    }

    def start_proxy_after_outage(process):
        read_until(process, "does not respond. Waiting")
        proxy_stack.enter_context(forward_port(port, ui_server.port))

    with (
        ExitStack() as proxy_stack,
        start_serve(idle_shop, env=env, api=ApiClient(ui_server.api_url), on_start=start_proxy_after_outage) as served,
    ):
        wait_until(lambda: served.api.get(served.deployment_path)["status"] == "READY")
        proxy_stack.close()
        served.wait_for_output("does not respond. Waiting")
        wait_until(lambda: "Failed the last 3 attempts" in (tmp_path / "server.log").read_text())
        proxy_stack.enter_context(forward_port(port, ui_server.port))
        served.wait_for_output("responds again")
        assert (
            "no-such-settings.toml"
            in wait_for_final_state(served.api, served.submit_run(FAILING_PARAMETERS))["state"]["message"]
        )
