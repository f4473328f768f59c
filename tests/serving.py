"""Helpers for the tests of `tillwise serve`."""

import gzip
import os
import re
import signal
import socket
import threading
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

from running import ApiClient, read_until, start_command, wait_until

STOP_TIMEOUT_SECONDS = 120
TERMINAL_STATE_TYPES = ("COMPLETED", "FAILED", "CRASHED", "CANCELLED")
TOKYO = ZoneInfo("Asia/Tokyo")
FAILING_PARAMETERS = {"config": "no-such-settings.toml"}
WEEKLY_CRON = "0 3 * * 1"
DISTANT_CRON = f"0 3 * * {(datetime.now(TOKYO).isoweekday() + 3) % 7}"


class ServeProcess:
    """A `tillwise serve` process that has printed its start-up lines."""

    def __init__(self, process, api=None):
        self.process = process
        self.startup_output = read_until(process, "Ctrl-C")
        self.later_lines = []
        self.reader = threading.Thread(target=self.later_lines.extend, args=[process.stdout], daemon=True)
        self.reader.start()
        self.url = re.search(r"http://[\d.:]+", self.startup_output)[0]
        self.api = api or ApiClient(f"{self.url}/api")
        deployment_names = re.findall(r"Deployment +(\S+)", self.startup_output)
        self.deployments = [self.api.get(f"/deployments/name/{name}") for name in deployment_names]
        self.settings_files = [Path(deployment["parameters"]["config"]) for deployment in self.deployments]
        self.deployment = self.deployments[0]
        self.deployment_path = f"/deployments/{self.deployment['id']}"

    def submit_run(self, parameters, **options):
        return self.api.post(f"{self.deployment_path}/create_flow_run", parameters=parameters, **options)["id"]

    def list_runs(self):
        deployment_filter = {"id": {"any_": [self.deployment["id"]]}}
        return self.api.post("/flow_runs/filter", deployments=deployment_filter, sort="EXPECTED_START_TIME_ASC")

    def wait_for_output(self, text):
        wait_until(lambda: text in "".join(self.later_lines))

    def stop(self, stop_signal=signal.SIGINT):
        """Signal the whole process group, as a terminal would, so that the runs' processes receive it too."""
        os.killpg(self.process.pid, stop_signal)
        self.reader.join(STOP_TIMEOUT_SECONDS)
        expected_status = -stop_signal if stop_signal == signal.SIGKILL else 0
        assert self.process.wait(STOP_TIMEOUT_SECONDS) == expected_status
        assert "Traceback" not in "".join(self.later_lines)


@contextmanager
def start_serve(*settings_files, env=None, api=None, on_start=None):
    """Run `tillwise serve` for the block. `on_start(process)` is called before its start-up lines are read."""
    with start_command("serve", *settings_files, "--port", 0, "--site-port", 0, env=env) as process:
        try:
            if on_start is not None:
                on_start(process)
            serve_process = ServeProcess(process, api)
            yield serve_process
            if process.poll() is None:
                serve_process.stop()
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


def wait_for_final_state(api, run_id):
    """Return the flow run once it has ended."""
    wait_until(lambda: api.read_flow_run(run_id)["state_type"] in TERMINAL_STATE_TYPES, interval_seconds=0.5)
    return api.read_flow_run(run_id)


def list_state_names(api, run_id):
    """List the names of all states that a flow run has had, oldest first."""
    states = api.get(f"/flow_run_states/?flow_run_id={run_id}")
    return [state["name"] for state in sorted(states, key=lambda state: state["timestamp"])]


def list_unfinished_children(api, run_id):
    children = [*api.list_subflows(run_id), *api.list_records("task_runs", run_id)]
    return [child["name"] for child in children if child["state_type"] not in TERMINAL_STATE_TYPES]


def read_artifact(api, run_id, key_prefix):
    """Return the Markdown of the run's only artifact whose key starts with `key_prefix`."""
    (artifact,) = [record for record in api.list_records("artifacts", run_id) if record["key"].startswith(key_prefix)]
    return artifact["data"]


def retry_run(api, run_id):
    """Choose Retry as the UI does, and return the run once it has ended again."""
    api.post(f"/flow_runs/{run_id}/set_state", state={"type": "SCHEDULED", "name": "AwaitingRetry"}, force=True)
    return wait_for_final_state(api, run_id)


def start_blocked_run(served, settings_file, **parameters):
    """Start a run whose first sub-flow keeps retrying a truncated sales file. Return the run's id and that file."""
    truncated_file = settings_file.parent / "sales" / "late.csv.gz"
    truncated_file.write_bytes(gzip.compress(next(truncated_file.parent.glob("*.csv")).read_bytes())[:-100])
    run_id = served.submit_run({"config": str(settings_file), **parameters})

    def is_retrying():
        return any("Trying again" in log["message"] for log in served.api.list_records("logs", run_id))

    wait_until(is_retrying, interval_seconds=0.5)
    return run_id, truncated_file


@contextmanager
def forward_port(listen_port, target_port):
    """Proxy loopback connections during the block, and close them all at its end."""
    listener = socket.create_server(("127.0.0.1", listen_port))
    open_sockets = [listener]

    def copy_stream(source, target):
        with suppress(OSError):
            for chunk in iter(lambda: source.recv(65536), b""):
                target.sendall(chunk)
            target.shutdown(socket.SHUT_WR)

    def accept_connections():
        with suppress(OSError):
            while True:
                client, _ = listener.accept()
                upstream = socket.create_connection(("127.0.0.1", target_port))
                open_sockets.extend([client, upstream])
                threading.Thread(target=copy_stream, args=(client, upstream), daemon=True).start()
                threading.Thread(target=copy_stream, args=(upstream, client), daemon=True).start()

    threading.Thread(target=accept_connections, daemon=True).start()
    try:
        yield
    finally:
        for open_socket in open_sockets:
            with open_socket, suppress(OSError):
                open_socket.shutdown(socket.SHUT_RDWR)
