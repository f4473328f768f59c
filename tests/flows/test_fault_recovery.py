"""After a kill, an interrupt, a full disk or a corrupt cache, the next run publishes the same files as a clean run."""

import hashlib
import json
import random
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from running import COMMAND, ApiClient, get_file_hashes, read_summary, read_until, start_command, wait_until

from tillwise.storage.run_repository import list_run_directories

pytestmark = pytest.mark.slow

INTERRUPTED_COMMAND = [sys.executable, "-P", Path(__file__).with_name("interrupted_command.py")]
SIGINT_EXIT_STATUS = 130
MAX_FILE_BYTES = 50_000
CORRUPTED_ENTRY_COUNT = 16


def assert_runs_intact(output_directory):
    for run_directory in list_run_directories(output_directory):
        for name, expected_digest in read_summary(run_directory)["files"].items():
            assert hashlib.sha256((run_directory / name).read_bytes()).hexdigest() == expected_digest


def assert_rerun_recovers(tillwise, first_run, output_directory):
    """Run again, compare the published files with those of `first_run`, and return the summary."""
    process = tillwise("run", first_run["settings_file"], "--out", output_directory, "--json")
    summary = json.loads(process.stdout)
    assert get_file_hashes(summary) == get_file_hashes(first_run)
    assert_runs_intact(output_directory)
    assert not list(output_directory.glob("cache/partial/*"))
    assert not (output_directory / "runs" / ".draft").exists()
    return summary


def list_subflow_states(api, flow_run_id):
    return [subflow["state_name"] for subflow in api.list_concurrent_subflows(flow_run_id)]


def limit_file_size():
    resource.setrlimit(resource.RLIMIT_FSIZE, (MAX_FILE_BYTES, MAX_FILE_BYTES))


def test_killed_runs_are_marked_crashed_and_a_rerun_recovers(tillwise, server, first_run, tmp_path):
    rng = random.Random(4)
    api = ApiClient(server.api_url)
    for task_name in ("Parse", "Sort lines", "Profile", "Train", "Fit the space", "Publish"):
        with start_command("run", first_run["settings_file"], "--out", tmp_path, "--verbose") as process:
            read_until(process, task_name)
            time.sleep(rng.uniform(0, 0.05))
            process.kill()
        assert_runs_intact(tmp_path)
        if task_name == "Profile":
            killed_run_id = api.read_latest_run()["id"]
    assert_rerun_recovers(tillwise, first_run, tmp_path)
    assert api.read_flow_run(killed_run_id)["state_name"] == "Crashed"
    assert "Running" not in list_subflow_states(api, killed_run_id)


def test_sigint_ends_the_run_and_its_subflows(server, first_run, tmp_path):
    with start_command("run", first_run["settings_file"], "--out", tmp_path, "--verbose") as process:
        read_until(process, "Profile")
        process.send_signal(signal.SIGINT)
        output = process.stdout.read()
    assert process.returncode == SIGINT_EXIT_STATUS
    assert "Traceback" not in output
    assert list_run_directories(tmp_path) == []
    api = ApiClient(server.api_url)
    flow_run = api.read_latest_run()
    assert flow_run["state_name"] == "Crashed"
    wait_until(lambda: "Running" not in list_subflow_states(api, flow_run["id"]), timeout_seconds=10)


def test_sigint_ends_a_subflow_that_is_starting(server, first_run, tmp_path):
    arguments = ["run", first_run["settings_file"], "--out", tmp_path, "--only", "choice"]
    process = subprocess.run([*INTERRUPTED_COMMAND, *arguments], capture_output=True, text=True)
    assert process.returncode == SIGINT_EXIT_STATUS, process.stderr
    api = ApiClient(server.api_url)
    assert list_subflow_states(api, api.read_latest_run()["id"]) == ["Crashed"]


def test_full_disk_keeps_the_latest_run_and_a_rerun_recovers(tillwise, shop, first_run):
    output_directory = shop.parent / "tillwise-out"
    process = subprocess.run([*COMMAND, "run", shop], preexec_fn=limit_file_size, capture_output=True, text=True)
    assert process.returncode == 1, process.stderr
    assert "Traceback" not in process.stderr
    assert (output_directory / "latest").resolve() == list_run_directories(output_directory)[0]
    assert_rerun_recovers(tillwise, first_run, output_directory)


def test_only_deleted_and_corrupted_cache_entries_are_recomputed(tillwise, shop, first_run):
    output_directory = shop.parent / "tillwise-out"
    rng = random.Random(5)
    entries = sorted([*output_directory.glob("cache/files/*"), *output_directory.glob("cache/records/*")])
    for path in rng.sample(entries, CORRUPTED_ENTRY_COUNT):
        if rng.random() < 0.5:
            path.unlink()
        else:
            path.write_bytes(path.read_bytes()[:-1] + b"?")
    summary = assert_rerun_recovers(tillwise, first_run, output_directory)
    assert 0 < summary["tasks"]["computed"] <= CORRUPTED_ENTRY_COUNT


def test_concurrent_runs_into_one_directory_both_publish(server, first_run, tmp_path):
    processes = [start_command("run", first_run["settings_file"], "--out", tmp_path, "--verbose") for _ in range(2)]
    for process in processes:
        output, _ = process.communicate()
        assert process.returncode == 0, output
    expected_hashes = get_file_hashes(first_run)
    hashes_by_run = [get_file_hashes(read_summary(directory)) for directory in list_run_directories(tmp_path)]
    assert hashes_by_run == [expected_hashes, expected_hashes]
    assert_runs_intact(tmp_path)
