"""The whole pipeline, through the command and a real server."""

import gzip
import json
import logging
import os
import re
import subprocess
import sys
from datetime import date
from pathlib import Path

import pandas as pd
import pytest
from running import (
    ApiClient,
    block_task_output,
    get_file_hashes,
    read_summary,
    read_until,
    replace_in_file,
    start_command,
    wait_until,
)

from tillwise.config.version import FORMAT_VERSION
from tillwise.flows import NO_TELEMETRY_ENVIRONMENT
from tillwise.schemas.summary import RunSummary
from tillwise.sources.examples import continue_drugstore

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def api(server):
    return ApiClient(server.api_url)


def run_for_summary(tillwise, *arguments, **options):
    return json.loads(tillwise("run", *arguments, "--json", **options).stdout)


def read_failure_logs(api, run_id):
    """Assert that exactly one task failed and logged an error, and return the errors in the parent run's log."""

    def list_failed_tasks():
        return [
            task
            for task in api.list_records("task_runs", run_id)
            if task["state_name"] == "Failed" and not task["state"]["state_details"]["child_flow_run_id"]
        ]

    (task,) = wait_until(list_failed_tasks)
    errors = [log for log in api.list_records("logs", run_id) if log["level"] == logging.ERROR]
    assert task["id"] in [log["task_run_id"] for log in errors]
    return " ".join(log["message"] for log in errors if log["flow_run_id"] == run_id)


def test_the_summary_has_its_fixed_keys_and_reads_back(first_run):
    assert first_run == read_summary(first_run["run_dir"])
    lines = sum(len(pd.read_csv(path)) for path in Path(first_run["settings_file"]).parent.glob("sales/*"))
    rows = first_run["rows"]
    assert rows["read"] == lines == rows["kept"] + sum(rows["set_aside"].values())
    assert (first_run["format_version"], first_run["status"], first_run["tasks"]["reused"]) == (
        FORMAT_VERSION,
        "done",
        0,
    )
    assert "spend" in first_run["components"]["kept"]
    assert len(first_run["inputs"]) == 14
    assert RunSummary.model_validate(first_run).settings.campaign.cost_per_contact == 250
    published = {path.relative_to(first_run["run_dir"]).as_posix() for path in Path(first_run["run_dir"]).rglob("*.*")}
    assert published == {*first_run["files"], "summary.json"} >= {"profiles.parquet", "choice/buyers.parquet"}


RUN_WITH_BARRIER = """
import sys, threading
from tillwise.server import launcher

with launcher.select_server() as server:
    from tillwise.server import client
    from tillwise.flows import pipeline

    barrier = threading.Barrier(2, timeout=120)

    def add_barrier(function):
        def wait_and_call(*arguments):
            barrier.wait()
            return function(*arguments)

        return wait_and_call

    for flow in (pipeline.run_targeting, pipeline.choice):
        flow.fn = add_barrier(flow.fn)
    with client.open_client(server):
        pipeline.pipeline(sys.argv[1])
"""


def test_neither_sub_flow_waits_for_the_other_to_end(shop, api):
    subprocess.run([sys.executable, "-Pc", RUN_WITH_BARRIER, shop], check=True, capture_output=True)
    subflows = api.list_concurrent_subflows(read_summary(shop.parent / "tillwise-out" / "latest")["flow_run"])
    assert [run["state_type"] for run in subflows] == ["COMPLETED", "COMPLETED"]


def test_a_program_that_imports_the_flow_has_no_telemetry():
    setting = "prefect.settings.get_current_settings().server.analytics_enabled"
    code = f"import tillwise.flows.pipeline, prefect.settings; print({setting})"
    environment = {name: value for name, value in os.environ.items() if name not in NO_TELEMETRY_ENVIRONMENT}
    assert subprocess.check_output([sys.executable, "-Pc", code], env=environment, text=True).strip() == "False"


def test_the_ui_gets_artifacts_and_no_customers_id(first_run, api):
    artifacts = {artifact["key"]: artifact["data"] for artifact in api.list_records("artifacts", first_run["flow_run"])}
    assert set(artifacts) == {
        f"tillwise-{key}" for key in ("summary", "data", "components", "thresholds", "backtest", "choice")
    }
    assert "data:image/svg+xml" in artifacts["tillwise-summary"]
    assert f"{first_run['rows']['read']:,}" in artifacts["tillwise-data"]
    customer_ids = set(pd.read_parquet(Path(first_run["run_dir"]) / "profiles.parquet").customer)
    recorded_text = json.dumps([artifacts, [log["message"] for log in api.list_records("logs", first_run["flow_run"])]])
    assert not customer_ids & set(re.findall(r"\w+", recorded_text))


def test_the_ui_graph_has_edges_and_sub_flow_parameters_are_not_sent(first_run, api):
    api.wait_for_task_states(first_run["flow_run"])

    def read_edges(run_id):
        nodes = dict(api.get(f"/flow_runs/{run_id}/graph-v2")["nodes"])
        return {(nodes[parent["id"]]["label"], node["label"]) for node in nodes.values() for parent in node["parents"]}

    ledger_node = "ledger / Read the sales"
    targeting_node = "targeting / Choose whom to contact"
    choice_node = "choice / Map who buys what"
    edges = read_edges(first_run["flow_run"])
    assert edges >= {(ledger_node, targeting_node), (ledger_node, choice_node)}
    assert {targeting_node, choice_node} <= {source for source, _ in edges}
    (targeting,) = (
        flow for flow in api.list_concurrent_subflows(first_run["flow_run"]) if flow["name"] in targeting_node
    )
    assert ("Profile Period I", "Train lrm on Periods I→II") in read_edges(targeting["id"])
    assert set(targeting["parameters"].values()) == {"<State>"}


def test_a_rerun_computes_nothing_and_leaves_the_earlier_run(tillwise, first_run):
    process = tillwise("run", first_run["settings_file"], "--json", env={"PYTHONPROFILEIMPORTTIME": "1"})
    rerun = json.loads(process.stdout)
    assert rerun["tasks"] == {"computed": 0, "reused": first_run["tasks"]["computed"]}
    assert rerun["files"] == first_run["files"]
    assert not re.search(r"\| +(sklearn|numba|plotly|scipy\.optimize)$", process.stderr, re.MULTILINE)
    assert read_summary(first_run["run_dir"]) == first_run
    assert read_summary(Path(rerun["run_dir"]).parent.parent / "latest") == rerun


def test_a_new_contact_cost_rebuilds_no_profile(tillwise, shop, first_run, api):
    replace_in_file(shop, "cost_per_contact = 250", "cost_per_contact = 120")
    rerun = run_for_summary(tillwise, shop)
    states = api.wait_for_task_states(rerun["flow_run"])
    assert {state for name, state in states.items() if re.match("Sum.*bucket|Profile|Train|Fit the space", name)} == {
        "Cached"
    }
    assert states["Back-test on Periods III→IV"] == "Completed"
    assert rerun["files"]["thresholds.parquet"] != first_run["files"]["thresholds.parquet"]


def test_when_one_flow_fails_the_other_is_published_and_a_second_run_resumes(tillwise, first_run, api, tmp_path):
    blocking_directory = block_task_output(first_run, "backtest.parquet", tmp_path)
    partial = run_for_summary(tillwise, first_run["settings_file"], "--out", tmp_path, status=1)
    assert (partial["status"], list(partial["failed"])) == ("partial", ["targeting"])
    assert get_file_hashes(partial) == {name: first_run["files"][name] for name in get_file_hashes(partial)}
    assert "choice/buyers.parquet" in partial["files"]
    assert "targets.csv" not in partial["files"]
    assert not (tmp_path / "latest").exists()
    assert api.read_flow_run(partial["flow_run"])["state_name"] == "Failed"

    blocking_directory.rmdir()
    second = run_for_summary(tillwise, first_run["settings_file"], "--out", tmp_path)
    assert get_file_hashes(second) == get_file_hashes(first_run)
    before = api.wait_for_task_states(partial["flow_run"])
    after = api.wait_for_task_states(second["flow_run"])
    assert (before["Back-test on Periods III→IV"], after["Back-test on Periods III→IV"]) == ("Failed", "Completed")
    assert {after[name] for name in after if re.match("Parse|Profile|Fit α.* II→III", name)} == {"Cached"}


def test_a_flow_that_the_data_cannot_support_is_skipped_unless_it_was_requested(tillwise, shop, api):
    replace_in_file(shop, '[periods]\nlength = "3 months"', "")
    shop.write_text(re.sub(r"\[campaign\][^[]*", "", shop.read_text()))
    skipped = run_for_summary(tillwise, shop)
    assert (skipped["status"], skipped["components"]["kept"]) == ("done", [])
    assert "[periods]" in skipped["skipped"]["targeting"]
    assert {flow["state_name"] for flow in api.list_concurrent_subflows(skipped["flow_run"])} == {
        "Skipped",
        "Completed",
    }

    process = tillwise("run", shop, "--only", "targeting", "--json", status=2)
    assert (process.stdout, process.stderr.splitlines()[-1]) == ("", skipped["skipped"]["targeting"])


def test_bad_lines_reach_the_terminal_but_not_the_server(tillwise, shop, api):
    header = next((shop.parent / "sales").iterdir()).read_text().partition("\n")[0]
    (shop.parent / "sales" / "late.csv").write_text(header + "\n" + "1,2003-06-30,1,1,1,SECRET\n" * 2000)
    process = tillwise("run", shop, status=2)
    assert "SECRET" in process.stderr
    assert "Traceback" not in process.stderr
    failed = api.read_latest_run()
    recorded = json.dumps([failed, api.list_records("logs", failed["id"]), api.list_records("task_runs", failed["id"])])
    assert failed["state_name"] == "Failed"
    assert not re.search("SECRET|Traceback|Trying again", recorded)
    assert 'late.csv, line 2, column "amount"' in read_failure_logs(api, failed["id"])


def test_a_file_that_is_still_being_copied_is_retried(server, shop, first_run):
    csv_file = shop.parent / "sales" / "2003-06-01.csv"
    gzip_file = csv_file.with_suffix(".csv.gz")
    gzip_bytes = gzip.compress(csv_file.read_bytes())
    csv_file.unlink()
    gzip_file.write_bytes(gzip_bytes[: len(gzip_bytes) // 2])
    with start_command("run", shop, "--unattended", "--out", shop.parent / "out", "--only", "targeting") as process:
        read_until(process, "Trying again")
        gzip_file.write_bytes(gzip_bytes)
        output = process.stdout.read()
    assert process.returncode == 0, output
    assert read_summary(shop.parent / "out" / "latest")["rows"] == first_run["rows"]


def test_guards_stop_an_unattended_run_until_the_sales_are_complete(tillwise, shop, api):
    def run_unattended(status):
        return run_for_summary(tillwise, shop, "--unattended", "--only", "targeting", status=status)

    stale = run_unattended(2)
    assert (stale["status"], stale["campaign"]) == ("stopped", None)
    assert "2003-06-30" in stale["stopped"]
    assert "the sales end on 2003-06-30" in read_failure_logs(api, stale["flow_run"])
    assert not {"targets.csv", "targets.parquet"} & {path.name for path in Path(stale["run_dir"]).iterdir()}

    continue_drugstore(shop.parent, date(2003, 7, 7))
    continue_drugstore(shop.parent, date(2003, 7, 14))
    (shop.parent / "sales" / "2003-07-01.csv").unlink()
    assert "from 2003-07-01 to 2003-07-07" in run_unattended(2)["stopped"]
    assert read_summary(shop.parent / "tillwise-out" / "latest")["ledger"]["last_day"] == "2003-06-30"

    closed_days = ", ".join(f"2003-07-0{day}" for day in range(1, 7))
    replace_in_file(shop, "[schedule]", f"[calendar]\nclosed_days = [{closed_days}]\n[schedule]")
    resumed = run_unattended(0)
    assert resumed["study"]["periods"]["coming"]["start"] == "2003-07-15"
    assert (resumed["watch"]["holes"][-1]["missing_days"], resumed["watch"]["holes"][-1]["serious"]) == (1, False)
    assert "the run on sales to 2003-06-30" in {curve["since"] for curve in resumed["watch"]["curve_drift"]}
