"""Helpers for tests that run the `tillwise` command, and inspect its run directories and its Prefect server."""

import json
import os
import shutil
import subprocess
import sys
import time
import uuid
from pathlib import Path

import httpx
import psutil

from tillwise.server.home import read_password

COMMAND = [sys.executable, "-P", "-c", "from tillwise.cli.main import main; main()"]
FINAL_TASK_NAME = "Publish the run directory"
SEQUENTIAL_SUBFLOW_NAMES = ("Read the sales", "Choose what to offer")


def start_command(*arguments, env=None):
    """Start the command in its own process group, as a terminal would. Standard error is merged into the output."""
    return subprocess.Popen(
        [*COMMAND, *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=os.environ | (env or {}),
        encoding="utf-8",
        start_new_session=True,
    )


def read_until(process, text):
    """Return the process's output up to the first line that contains `text`."""
    lines = []
    for line in process.stdout:
        lines.append(line)
        if text in line:
            return "".join(lines)
    raise AssertionError(f"The process exited without printing {text!r}:\n{''.join(lines)}")


def wait_until(condition, timeout_seconds=180, interval_seconds=0.2):
    """Poll `condition` until it returns a true value, and return that value."""
    deadline = time.monotonic() + timeout_seconds
    while True:
        value = condition()
        if value:
            return value
        assert time.monotonic() < deadline, f"The condition was still false after {timeout_seconds} s"
        time.sleep(interval_seconds)


def has_exited(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def copy_project(settings_file, directory):
    """Copy a project with its cache and runs, and return the copy's settings file."""
    shutil.copytree(settings_file.parent, directory, symlinks=True, dirs_exist_ok=True)
    return directory / settings_file.name


def replace_in_file(path, old, new):
    """Replace the first occurrence of `old`, which must exist."""
    text = path.read_text(encoding="utf-8")
    assert old in text
    path.write_text(text.replace(old, new, 1), encoding="utf-8")


def read_summary(run_directory):
    return json.loads((Path(run_directory) / "summary.json").read_bytes())


def get_file_hashes(summary):
    """Return each published file's hash, except the report's, which depends on the directory of the sales."""
    return {name: digest for name, digest in summary["files"].items() if name != "report.html"}


def block_task_output(summary, file_name, output_directory):
    """Make the task that produced `file_name` fail, by creating a directory at that file's path in the store."""
    blocking_directory = output_directory / "cache" / "files" / summary["files"][file_name]
    blocking_directory.unlink(missing_ok=True)
    blocking_directory.mkdir(parents=True)
    return blocking_directory


class ApiClient:
    """A client of a local server's REST API, authenticated as its UI would be."""

    def __init__(self, api_url):
        credentials = tuple(read_password().split(":"))
        self.http = httpx.Client(base_url=api_url, auth=credentials, timeout=120, trust_env=False)
        client_id = uuid.uuid4().hex
        token = self.get(f"/csrf-token?client={client_id}")["token"]
        self.http.headers.update({"Prefect-Csrf-Token": token, "Prefect-Csrf-Client": client_id})

    def post(self, path, **body):
        return self.http.post(path, json=body).raise_for_status().json()

    def get(self, path):
        return self.http.get(path).raise_for_status().json()

    def read_flow_run(self, run_id):
        return self.get(f"/flow_runs/{run_id}")

    def list_subflows(self, run_id):
        return self.post("/flow_runs/filter", flow_runs={"parent_flow_run_id": {"any_": [run_id]}})

    def list_concurrent_subflows(self, run_id):
        return [run for run in self.list_subflows(run_id) if run["name"] not in SEQUENTIAL_SUBFLOW_NAMES]

    def list_records(self, resource, run_id):
        """List the "task_runs", "artifacts" or "logs" of a run and its sub-flows."""
        id_filter = {"any_": [run_id, *(run["id"] for run in self.list_subflows(run_id))]}
        filters = {"logs": {"flow_run_id": id_filter}} if resource == "logs" else {"flow_runs": {"id": id_filter}}
        records = []
        while True:
            page = self.post(f"/{resource}/filter", **filters, offset=len(records))
            if not page:
                return records
            records += page

    def read_latest_run(self):
        started_top_level = {"parent_task_run_id": {"is_null_": True}, "start_time": {"is_null_": False}}
        return self.post("/flow_runs/filter", flow_runs=started_top_level, sort="START_TIME_DESC", limit=1)[0]

    def wait_for_task_states(self, run_id):
        """Return each task's state in the run's last attempt, by name, once the server has recorded them all."""

        def read_complete_states():
            tasks = sorted(self.list_records("task_runs", run_id), key=lambda task: task["expected_start_time"])
            attempt_starts = [index for index, task in enumerate(tasks) if task["name"] == tasks[0]["name"]]
            last_attempt = tasks[max(attempt_starts, default=0) :]
            states = {task["name"]: task["state_name"] for task in last_attempt}
            return states if states.get(FINAL_TASK_NAME) == "Completed" else None

        return wait_until(read_complete_states)
