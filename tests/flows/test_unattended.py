"""What an unattended run does after its draft: it measures finished campaigns, and launches within a cost limit."""

from datetime import date

import pytest
from flow_runner import run_pipeline
from project_fixtures import append_settings, copy_project_with_run
from running import ApiClient, replace_in_file
from serving import read_artifact

from tillwise.config.operations import AutoLaunch
from tillwise.config.settings import load_settings
from tillwise.runtime.errors.health_errors import StaleSalesError
from tillwise.services.approval import list_drafts, reject_draft
from tillwise.services.campaign_lifecycle import list_campaign_statuses, record_measurement
from tillwise.services.drafts import read_draft
from tillwise.services.launch import launch_campaign
from tillwise.services.measure import measure_campaigns
from tillwise.services.simulate_campaigns import continue_simulation
from tillwise.services.unattended import approve_within_limit, list_campaigns_to_measure


@pytest.fixture
def settings_file(tmp_path):
    project, _ = copy_project_with_run(tmp_path)
    return project / "tillwise.toml"


def list_statuses(settings_file):
    return list_campaign_statuses(load_settings(settings_file))


def test_finished_campaign_is_measured_until_its_result_is_final(settings_file, server):
    project = settings_file.parent
    directory = launch_campaign(project / "tillwise-out" / "latest", "summer", end=date(2003, 7, 14))
    assert list_campaigns_to_measure(load_settings(settings_file), date(2003, 7, 13)) == []
    continue_simulation(project, date(2003, 7, 14))
    summary = run_pipeline(settings_file, unattended=True)

    [status] = list_statuses(settings_file)  # the new draft was not launched
    assert status.state == "measured"
    assert status.trail[-1].is_provisional
    assert "summer" in read_artifact(ApiClient(server.api_url), summary.flow_run, "tillwise-measurement")

    final_day = date(2003, 8, 11)
    assert list_campaigns_to_measure(load_settings(settings_file), final_day) == [directory]
    continue_simulation(project, final_day)
    record_measurement(directory, measure_campaigns([directory]), actor="analyst")
    assert list_campaigns_to_measure(load_settings(settings_file), final_day) == []


def test_opt_in_launches_and_delivers_once_for_the_same_sales(settings_file):
    append_settings(settings_file, '[destinations.printer]\ntype = "file"\nurl = "outbox"')
    append_settings(settings_file, "[auto_launch]\nmax_cost = 1e9\ndeliver = true")
    with pytest.raises(StaleSalesError):  # neither table changes the list
        run_pipeline(settings_file, unattended=True)
    replace_in_file(settings_file, "[campaign]", "[campaign]\nmax_contacts = 50")
    run_pipeline(settings_file, unattended=True)
    replace_in_file(settings_file, "max_contacts = 50", "max_contacts = 40")
    run_pipeline(settings_file, unattended=True)

    [status] = list_statuses(settings_file)
    assert status.state == "delivered"
    assert status.trail[1].actor == "unattended run"
    assert "max_cost" in status.trail[1].reason
    assert [draft.state for draft in list_drafts(settings_file)] == ["draft", "launched", "superseded"]


def test_opt_in_approves_up_to_its_limit_and_never_a_rejected_draft(settings_file):
    draft = read_draft((settings_file.parent / "tillwise-out" / "latest").resolve())

    def approve(max_cost):
        settings = draft.summary.settings.model_copy(update={"auto_launch": AutoLaunch(max_cost=max_cost)})
        updates = {"settings": settings, "settings_file": settings_file, "run_dir": draft.directory}
        approve_within_limit(draft.summary.model_copy(update=updates))
        return list_drafts(settings_file)[0].state

    assert approve(draft.plan.cost - 0.01) == "draft"
    assert approve(draft.plan.cost) == "approved"
    reject_draft(settings_file, draft.directory, actor="manager")
    assert approve(draft.plan.cost) == "rejected"
