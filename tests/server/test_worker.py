"""`prefect.yaml` on a separate server with a process worker. That server keeps its history in PostgreSQL."""

import asyncio
import os
import shutil
import subprocess
import sys
from pathlib import Path

import asyncpg
import pytest
from prefect.workers.process import ProcessWorker
from running import ApiClient, read_summary, replace_in_file
from servers import PASSWORD
from serving import read_artifact

from tillwise.server.home import get_password_file, read_password
from tillwise.server.launcher import acquire_server
from tillwise.services.approval import approve_draft

pytestmark = pytest.mark.slow
PREFECT_YAML = Path(__file__).parents[2] / "prefect.yaml"
SITE_URL = "https://review.example.com"


def query_database(url, statement):
    async def fetch_rows():
        connection = await asyncpg.connect(url, password=PASSWORD)
        try:
            return await connection.fetch(statement)
        finally:
            await connection.close()

    return [tuple(row) for row in asyncio.run(fetch_rows())]


@pytest.fixture
def history_url(database):
    query_database(database, "CREATE DATABASE history")
    return database.removesuffix("/postgres") + "/history"


@pytest.fixture
def separate_server(first_run, history_url, tmp_path, monkeypatch):
    read_password()
    (tmp_path / "home").mkdir()
    shutil.copy(get_password_file(), tmp_path / "home")
    server_url = history_url.replace("postgresql://shop@", f"postgresql+asyncpg://shop:{PASSWORD}@")
    monkeypatch.setenv("TILLWISE_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("TILLWISE_HISTORY_DATABASE_URL", server_url)
    with acquire_server() as server:
        server.wait_until_ready()
        yield server


def test_a_worker_runs_the_deployments_and_postgresql_has_their_history(separate_server, history_url, shop, tmp_path):
    api = ApiClient(separate_server.api_url)
    environment = os.environ | {
        "PREFECT_API_URL": separate_server.api_url,
        "PREFECT_API_AUTH_STRING": read_password(),
        "PREFECT_HOME": str(tmp_path / "prefect"),
        "TILLWISE_SITE_URL": SITE_URL,
    }

    def run_prefect(*arguments):
        command = [sys.executable, "-m", "prefect", "--no-prompt", *arguments]
        process = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=600)
        assert process.returncode == 0, process.stdout + process.stderr

    def run_deployment(name):
        deployment_id = api.get(f"/deployments/name/{name}")["id"]
        run_id = api.post(f"/deployments/{deployment_id}/create_flow_run")["id"]
        run_prefect("worker", "start", "--pool", "tillwise", "--type", "process", "--run-once")
        state = api.read_flow_run(run_id)["state"]
        assert state["name"] == "Completed", state["message"]
        return run_id

    # `prefect work-pool create` would fetch the template from GitHub.
    template = ProcessWorker.get_default_base_job_template()
    api.post("/work_pools/", name="tillwise", type="process", base_job_template=template)
    replace_in_file(Path(shutil.copy(PREFECT_YAML, tmp_path)), "/srv/shop/tillwise.toml", shop.as_posix())
    run_prefect("deploy", "--all")

    replace_in_file(shop, "[campaign]", "[campaign]\nmax_contacts = 50")
    run_id = run_deployment("tillwise/weekly")
    latest = shop.parent / "tillwise-out" / "latest"
    assert read_summary(latest)["flow_run"] == run_id
    assert f"({SITE_URL}/projects/" in read_artifact(api, run_id, "tillwise-summary")

    approve_draft(shop, latest, name="summer", actor="manager")
    run_deployment("tillwise-launch/launch")
    assert (shop.parent / "campaigns" / "summer" / "mailing.csv").is_file()

    statement = "SELECT state_name FROM flow_run WHERE deployment_id IS NOT NULL AND run_count > 0"
    assert query_database(history_url, statement) == [("Completed",)] * 2
    assert not (tmp_path / "home" / "prefect" / "prefect.db").exists()
