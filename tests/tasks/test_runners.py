"""A real Dask scheduler and worker processes, on loopback."""

import json
import re
import subprocess
import sys
from contextlib import ExitStack

import pytest
from running import get_file_hashes, read_summary, read_until, replace_in_file, start_command, wait_until

distributed = pytest.importorskip("distributed")
pytestmark = pytest.mark.slow


@pytest.fixture
def cluster(tmp_path):
    def start_dask(*arguments):
        command = [sys.executable, "-P", "-m", "dask", *arguments, "--scheduler-file", tmp_path / "scheduler.json"]
        loopback_options = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        process = stack.enter_context(
            subprocess.Popen([*command, *loopback_options], cwd=tmp_path, stderr=subprocess.DEVNULL)
        )
        stack.callback(process.kill)
        return process

    with ExitStack() as stack:
        start_dask("scheduler", "--port", "0")
        workers = {
            name: start_dask("worker", "--name", name, "--nthreads", "1", "--no-nanny") for name in ("one", "two")
        }
        client = stack.enter_context(distributed.Client(scheduler_file=tmp_path / "scheduler.json", timeout=120))
        client.wait_for_workers(2, timeout=120)
        yield client, workers


def test_a_cluster_that_loses_a_worker_gives_the_same_result(server, cluster, shop, first_run, tmp_path):
    client, workers = cluster
    replace_in_file(shop, "[schedule]", f'[cluster]\naddress = "{client.scheduler.address}"\n[schedule]')
    with start_command("run", shop, "--out", tmp_path / "out", "--verbose") as process:
        read_until(process, "Parse")
        busy_addresses = wait_until(
            lambda: [address for address, tasks in client.processing().items() if tasks], interval_seconds=0.005
        )
        workers[client.scheduler_info()["workers"][busy_addresses[0]]["name"]].kill()
        output = process.stdout.read()
    assert process.returncode == 0, output
    summary = read_summary(tmp_path / "out" / "latest")
    assert (get_file_hashes(summary), summary["tasks"]) == (get_file_hashes(first_run), first_run["tasks"])
    (executed_count,) = client.run(lambda dask_worker: dask_worker.state.executed_count).values()
    assert executed_count >= 12  # the survivor's share of twelve files, four profiles and four scorers


BLOCK_SERVER_PORT = """
import pathlib, sys

def block_connection(event, arguments):
    if event == "socket.connect" and arguments[1][1] == {port}:
        pathlib.Path("{marker_file}").touch()
        raise ConnectionRefusedError

def dask_setup(worker):
    sys.addaudithook(block_connection)
"""


def test_a_local_cluster_gives_the_same_result_without_access_to_the_server(tillwise, server, shop, first_run):
    output_directory = shop.parent / "out"
    marker_file = shop.parent / "connection-blocked"
    env = {
        "DASK_DISTRIBUTED__WORKER__PRELOAD": repr([BLOCK_SERVER_PORT.format(port=server.port, marker_file=marker_file)])
    }
    replace_in_file(shop, "[schedule]", "[cluster]\nworkers = 1\n[schedule]")
    process = tillwise("run", shop, "--out", output_directory, "--only", "targeting", "--json", env=env)
    assert json.loads(process.stdout)["files"]["backtest.parquet"] == first_run["files"]["backtest.parquet"]
    assert "Traceback" not in process.stderr
    assert marker_file.exists()


def test_a_worker_that_keeps_dying_is_reported_without_a_traceback(tillwise, shop):
    replace_in_file(shop, "[schedule]", "[cluster]\nworkers = 1\n[schedule]")
    exit_on_execute = "def dask_setup(worker):\n    worker.execute = lambda *_, **__: __import__('os')._exit(9)"
    env = {
        "DASK_DISTRIBUTED__WORKER__PRELOAD": repr([exit_on_execute]),
        "DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES": "0",
    }
    output = tillwise("run", shop, env=env, status=1).stderr
    assert "A worker that keeps dying" in output
    assert not re.search("Traceback|Tillwise failed", output)
    assert not (shop.parent / "tillwise-out" / "tillwise-error.log").exists()
