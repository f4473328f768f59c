"""The states and artifacts of runs that are retried, paused, cancelled or interrupted."""

import json
import re
import signal
from datetime import UTC, datetime, timedelta

import pandas as pd
import psutil
import pytest
from project_fixtures import append_settings
from running import (
    block_task_output,
    has_exited,
    read_summary,
    replace_in_file,
    wait_until,
)
from serving import (
    FAILING_PARAMETERS,
    list_state_names,
    list_unfinished_children,
    read_artifact,
    retry_run,
    start_blocked_run,
    start_serve,
    wait_for_final_state,
)

pytestmark = pytest.mark.slow


def test_a_failed_run_raises_an_alert_and_is_retried_from_its_failed_task(served, alerts, first_run, tmp_path):
    api = served.api
    blocking_directory = block_task_output(first_run, "backtest.parquet", tmp_path)
    run_id = served.submit_run({"out": str(tmp_path)}, name="june-mailing")
    failed = wait_for_final_state(api, run_id)
    assert failed["state_name"] == "Failed"
    assert wait_until(lambda: f"{run_id} Failed: {failed['state']['message']}" in alerts)
    served.wait_for_output("june-mailing: Failed. ")
    assert read_artifact(api, run_id, "tillwise-summary").startswith("## Summary\n\n**The targeting step failed.**")

    blocking_directory.rmdir()
    retried = retry_run(api, run_id)
    assert (retried["state_name"], retried["run_count"], retried["name"]) == ("Completed", 2, "june-mailing")
    states = api.wait_for_task_states(run_id)
    assert states["Back-test on Periods III→IV"] == "Completed"
    assert {state for name, state in states.items() if re.match("Parse|Profile|Train.* I→II", name)} == {"Cached"}
    summary_markdown = read_artifact(api, run_id, "tillwise-summary")
    assert (tmp_path / "latest").resolve().name in summary_markdown.replace("&#95;", "_")

    ids = [f"prefect.flow-run.{run['id']}" for run in (retried, *api.list_subflows(run_id))]
    page = api.post("/events/filter", filter={"any_resource": {"id": ids}})
    recorded = [
        page["events"],
        api.list_subflows(run_id),
        *(api.list_records(kind, run_id) for kind in ("task_runs", "logs")),
    ]
    while page["next_page"]:
        page = api.get(page["next_page"])
        recorded.append(page["events"])
    customer_ids = set(pd.read_parquet(tmp_path / "latest" / "profiles.parquet").customer)
    text = json.dumps(recorded)
    assert "prefect.task-run.Cached" in text
    assert not re.search(r"Traceback|Settings\(", text)
    assert not customer_ids & set(re.findall(r"(?<![\w.-])\w+(?![\w-])", text))


def test_a_cancelled_run_ends_cancelled_with_its_sub_flow(served, shop):
    api = served.api
    run_id, _ = start_blocked_run(served, shop)
    api.post(f"/flow_runs/{run_id}/set_state", state={"type": "CANCELLING"})
    assert wait_for_final_state(api, run_id)["state_name"] == "Cancelled"
    assert [wait_for_final_state(api, flow["id"])["state_name"] for flow in api.list_subflows(run_id)] == ["Cancelled"]
    assert not {task["state_type"] for task in api.list_records("task_runs", run_id)} & {"RUNNING", "CRASHED"}
    served.wait_for_output(": Cancelled. ")
    assert api.read_flow_run(run_id)["state_name"] == "Cancelled"


def list_run_names(settings_file):
    return sorted(path.name for path in (settings_file.parent / "tillwise-out" / "runs").glob("0*"))


def pause_run(api, run_id, timeout):
    """Choose Pause as the UI does, and wait until the run has no unfinished sub-flow or task."""
    details = {"pause_reschedule": True, "pause_timeout": str(datetime.now(UTC) + timeout)}
    api.post(f"/flow_runs/{run_id}/set_state", state={"type": "PAUSED", "name": "Suspended", "state_details": details})
    wait_until(lambda: not list_unfinished_children(api, run_id), interval_seconds=0.5)


def wait_until_submitting(served):
    """Start a run that fails at once, and return its id while its process is starting."""
    run_id = served.submit_run(FAILING_PARAMETERS)
    # This state requires the deployment's concurrency slot, which a stale lease would hold for five minutes.
    wait_until(lambda: served.api.read_flow_run(run_id)["state_name"] == "Submitting", 120, interval_seconds=0.05)
    return run_id


def list_run_processes(served):
    children = psutil.Process(served.process.pid).children()
    return [child for child in children if not has_exited(child) and "prefect.engine" in child.cmdline()]


def test_a_changed_setting_gives_a_new_draft_whose_retry_completes_from_the_cache(served, shop):
    api = served.api
    replace_in_file(shop, "[campaign]", "[campaign]\nmax_contacts = 50")
    run_id = served.submit_run({"config": str(shop), "only": "targeting"})
    assert wait_for_final_state(api, run_id)["state_name"] == "Completed"
    run_name = list_run_names(shop)[-1]
    summary_markdown = read_artifact(api, run_id, "tillwise-summary")
    assert summary_markdown.startswith("## Summary\n\n**This list is a draft.**")
    assert re.search(rf"\]\(http://127\.0\.0\.1:\d+/projects/[\w-]+/drafts/{run_name}\)", summary_markdown)

    assert retry_run(api, run_id)["state_name"] == "Completed"
    assert read_summary(shop.parent / "tillwise-out" / "latest")["tasks"]["computed"] == 0
    retried_markdown = read_artifact(api, run_id, "tillwise-summary")
    assert list_run_names(shop)[-1] in retried_markdown

    shop.unlink()
    assert retry_run(api, run_id)["state_name"] == "Failed"
    assert read_artifact(api, run_id, "tillwise-summary") == retried_markdown


def test_an_unreadable_audience_file_is_reported_first_with_advice_for_the_ui(served, shop):
    (shop.parent / "audience.csv").write_bytes(bytes(range(256)) * 8)
    append_settings(shop, '[audience]\ncards = "audience.csv"')
    run_id = served.submit_run({"config": str(shop)})
    message = wait_for_final_state(served.api, run_id)["state"]["message"]

    assert "audience.csv" in message
    assert "UTF-8" in message
    assert "--" not in message
    first_paragraph = read_artifact(served.api, run_id, "tillwise-summary").split("\n\n")[1]
    assert first_paragraph.startswith("**The targeting step failed.** audience.csv")


def test_a_paused_run_leaves_nothing_running_and_completes_when_resumed(served, shop):
    api = served.api
    replace_in_file(shop, "[campaign]", "[campaign]\nmax_contacts = 50")
    run_id, truncated_file = start_blocked_run(served, shop, only="targeting")
    pause_run(api, run_id, timedelta(hours=1))
    truncated_file.unlink()
    api.post(f"/flow_runs/{run_id}/resume")

    assert wait_for_final_state(api, run_id)["state_name"] == "Completed"
    assert wait_until(lambda: not list_unfinished_children(api, run_id), 30)


def test_an_expired_pause_leaves_nothing_running(served, shop):
    run_id, _ = start_blocked_run(served, shop)
    pause_run(served.api, run_id, timedelta(seconds=1))
    assert "never resumed" in wait_for_final_state(served.api, run_id)["state"]["message"]
    assert list_unfinished_children(served.api, run_id) == []


def test_an_ordinary_stop_cancels_the_run_without_an_alert_and_a_kill_crashes_it(ui_server, alerts, idle_shop):
    with start_serve(idle_shop) as served:
        terminated_id, _ = start_blocked_run(served, idle_shop)
        served.process.terminate()
        assert served.process.wait(120) == 0
    with start_serve(idle_shop) as served:
        killed_id = wait_until_submitting(served)
        served.stop(signal.SIGKILL)
    with start_serve(idle_shop) as served:
        interrupted_id = wait_until_submitting(served)
        served.stop(signal.SIGINT)

    api = served.api
    assert list_state_names(api, terminated_id)[-3:] == ["Running", "Cancelling", "Cancelled"]
    assert list_unfinished_children(api, terminated_id) == []
    assert list_state_names(api, killed_id)[-2:] == ["Submitting", "Crashed"]
    assert list_state_names(api, interrupted_id)[-3:] == ["Submitting", "Cancelling", "Cancelled"]
    assert api.get(served.deployment_path)["global_concurrency_limit"]["active_slots"] == 0
    assert wait_until(lambda: f"{killed_id} Crashed" in " ".join(alerts))
    assert not [alert for alert in alerts if alert.startswith((terminated_id, interrupted_id))]


def test_a_run_that_outlives_serve_has_one_final_state_and_publishes_nothing_once_cancelled(ui_server, idle_shop):
    replace_in_file(idle_shop, "[campaign]", "[campaign]\nmax_contacts = 50")
    expected_run_names = list_run_names(idle_shop)
    with start_serve(idle_shop) as served:
        submitted_id = wait_until_submitting(served)
        (starting_process,) = wait_until(lambda: list_run_processes(served), interval_seconds=0.05)
        starting_process.suspend()  # so that `serve` restarts first
        served.process.kill()
        served.process.wait()
    try:
        with start_serve(idle_shop) as served:
            starting_process.resume()
            wait_until(lambda: has_exited(starting_process))
            assert list_state_names(served.api, submitted_id)[-2:] == ["Submitting", "Crashed"]

            run_id, truncated_file = start_blocked_run(served, idle_shop)
            (running_process,) = list_run_processes(served)
            served.process.kill()
            served.process.wait()
    finally:
        if not has_exited(starting_process):
            starting_process.kill()
    with start_serve(idle_shop) as served:
        served.api.post(f"/flow_runs/{run_id}/set_state", state={"type": "CANCELLING"})
        truncated_file.unlink()
        wait_until(lambda: has_exited(running_process))
        assert wait_for_final_state(served.api, run_id)["state_name"] == "Cancelled"
    assert list_run_names(idle_shop) == expected_run_names
