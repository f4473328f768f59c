"""The launch, deliver and measure flows, as runs of the deployments that `serve` registers."""

import re
from datetime import date

import pytest
from prefect.settings import PREFECT_API_AUTH_STRING, PREFECT_API_URL, temporary_settings
from project_fixtures import append_settings
from running import wait_until
from serving import read_artifact, retry_run

from tillwise.server.flow_runs import run_deliver_flow, run_launch_flow, run_measure_flow
from tillwise.server.home import read_password
from tillwise.services.approval import approve_draft
from tillwise.services.simulate_campaigns import continue_simulation
from tillwise.storage.campaign_repository import read_campaign

pytestmark = pytest.mark.slow
DESTINATIONS = """
[destinations.mail-house]
type = "file"
url = "mail-house"

[destinations.archive]
type = "file"
url = "archive"
"""


@pytest.fixture
def settings_file(served):
    """The second served file, with this process's Prefect client pointed at the server, as the site's is."""
    with temporary_settings({PREFECT_API_URL: f"{served.url}/api", PREFECT_API_AUTH_STRING: read_password()}):
        yield served.settings_files[1]


def get_run_id(outcome):
    return outcome.url.rpartition("/")[2]


def count_task_runs(api, run_id, name):
    return sum(task["name"] == name for task in api.list_records("task_runs", run_id))


def test_an_approved_draft_is_launched_delivered_after_a_retry_and_measured(served, alerts, settings_file):
    api = served.api
    project = settings_file.parent
    run_directory = (project / "tillwise-out" / "latest").resolve()
    campaign_directory = project / "campaigns" / "summer"

    refusal = run_launch_flow(settings_file, run_directory)
    assert not refusal.is_completed
    assert "is not approved" in refusal.message
    approve_draft(settings_file, run_directory, name="summer", actor="manager", end=date(2003, 7, 14))
    launch = run_launch_flow(settings_file, run_directory)
    assert launch.is_completed, launch.message
    assert re.search(r"/projects/[\w-]+/campaigns/summer\)", read_artifact(api, get_run_id(launch), "tillwise-launch"))

    append_settings(settings_file, DESTINATIONS)
    conflicting_file = project / "mail-house" / "summer.csv"
    conflicting_file.parent.mkdir()
    conflicting_file.touch()
    delivery_id = get_run_id(run_deliver_flow(settings_file, campaign_directory, "manager"))
    assert wait_until(lambda: f"{delivery_id} Failed" in " ".join(alerts))
    (project / "archive" / "summer.csv").unlink()  # a second delivery would restore it
    conflicting_file.unlink()
    assert retry_run(api, delivery_id)["state_name"] == "Completed"
    assert conflicting_file.stat().st_size > 0
    assert list((project / "archive").iterdir()) == []
    assert wait_until(lambda: count_task_runs(api, delivery_id, "Deliver to mail-house") == 2)
    assert count_task_runs(api, delivery_id, "Deliver to archive") == 1

    continue_simulation(project, date(2003, 7, 14))
    measurement = run_measure_flow(settings_file, campaign_directory, "director")
    assert measurement.is_completed, measurement.message
    assert "held out" in read_artifact(api, get_run_id(measurement), "tillwise-measurement")
    assert [(event.transition, event.actor) for event in read_campaign(campaign_directory).trail[2:]] == [
        ("launched", "manager"),
        *[("delivery_started", "manager"), ("delivered", "manager")] * 2,
        ("measured", "director"),
    ]
