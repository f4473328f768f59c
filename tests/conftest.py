"""Fixtures for every test: an open store, one local Prefect server, and the command itself."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings
from running import COMMAND, copy_project
from servers import OFFLINE_ENVIRONMENT, database, no_retry_delay, remote, s3, s3_server, sftp, sftp_server  # noqa: F401
from slow_marker import pytest_collection_modifyitems  # noqa: F401

from tillwise.flows import NO_TELEMETRY_ENVIRONMENT
from tillwise.server.launcher import acquire_server
lazy from tillwise.sources.examples import write_drugstore
lazy from tillwise.storage import store

# Before anything imports Prefect: disable telemetry, and isolate the developer's Prefect and Tillwise state.
HOME = Path(tempfile.mkdtemp(prefix="tillwise-tests-"))
for name in [name for name in os.environ if name.startswith(("PREFECT_", "TILLWISE_HISTORY_", "AWS_"))]:
    del os.environ[name]
os.environ.update(OFFLINE_ENVIRONMENT)
os.environ.update(NO_TELEMETRY_ENVIRONMENT, TILLWISE_HOME=str(HOME), PREFECT_HOME=str(HOME / "prefect"))

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_unconfigure():
    if "flow_runner" in sys.modules:
        sys.modules["flow_runner"].stop_server()
    shutil.rmtree(HOME, ignore_errors=True)


@pytest.fixture
def opened_store(tmp_path):
    with store.open_store(tmp_path / "cache"):
        yield


@pytest.fixture(scope="session")
def server():
    """A local server that stays up, so that each command uses it instead of starting one."""
    with acquire_server() as local_server:
        local_server.wait_until_ready()
        yield local_server


@pytest.fixture(scope="session")
def tillwise(request):
    """`tillwise("run", config, "--json", cwd=..., status=0)` runs the command, and checks its exit status."""

    def run_command(*arguments, cwd=None, status=0, env=None):
        if arguments[0] in ("run", "demo"):
            request.getfixturevalue("server")
        process = subprocess.run(
            [*COMMAND, *map(str, arguments)],
            cwd=cwd,
            env=os.environ | (env or {}),
            capture_output=True,
            encoding="utf-8",
            timeout=600,
        )
        assert status is None or process.returncode == status, process.stderr
        return process

    return run_command


@pytest.fixture(scope="session")
def first_run(tillwise, tmp_path_factory):
    """The summary of one whole run on a small simulated drugstore. Use `shop` to change anything."""
    settings_file = write_drugstore(tmp_path_factory.mktemp("drugstore"), customers=1000)
    return json.loads(tillwise("run", settings_file, "--json").stdout)


@pytest.fixture
def shop(first_run, tmp_path):
    """The settings file of a copy of the `first_run` project, with its cache and its one run."""
    return copy_project(Path(first_run["settings_file"]), tmp_path / "shop")
