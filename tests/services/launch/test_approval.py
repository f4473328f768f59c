import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import date

import pytest
from click.testing import CliRunner
from launching import add_run, derive_settings
from project_fixtures import read_customer_ids
from stored_projects import erase_ids, find_files_with_id

from tillwise.cli.main import tillwise as command
from tillwise.runtime.errors import UserError
from tillwise.runtime.errors.lifecycle_errors import (
    AlreadyLaunchedError,
    DraftNotApprovedError,
    DraftRejectedError,
    ReasonTooLongError,
    StaleDraftError,
)
from tillwise.services.approval import approve_draft, get_draft_status, launch_approved_draft, list_drafts, reject_draft
from tillwise.services.campaign_lifecycle import withdraw_campaign
from tillwise.services.launch import launch_campaign
from tillwise.storage.campaign_repository import list_campaigns, read_campaign

LATER_TIME = "2099-01-01T00:00:00Z"


def list_states(settings_file):
    return [draft.state for draft in list_drafts(settings_file)]


def test_trail_records_who_approved_and_why(settings_file, latest):
    assert list_states(settings_file) == ["draft"]
    approve_draft(settings_file, latest, name="summer", actor="manager", reason="In budget", start=date(2003, 7, 11))
    assert list_states(settings_file) == ["approved"]
    campaign = read_campaign(launch_approved_draft(settings_file, latest))

    assert (campaign.name, campaign.start) == ("summer", date(2003, 7, 11))
    assert [(event.transition, event.actor, event.reason) for event in campaign.trail] == [
        ("drafted", "Tillwise", ""),
        ("approved", "manager", "In budget"),
        ("launched", "manager", ""),
    ]
    assert list_states(settings_file) == ["launched"]


def test_draft_without_an_approval_is_not_launched(project, settings_file, latest):
    with pytest.raises(DraftNotApprovedError):
        launch_approved_draft(settings_file, latest)
    assert list_campaigns(project / "campaigns") == []


def test_rejection_is_final_and_overrides_an_approval(settings_file, latest):
    approve_draft(settings_file, latest, name="summer", actor="manager")
    reject_draft(settings_file, latest, actor="director", reason="Too expensive")

    assert list_states(settings_file) == ["rejected"]
    with pytest.raises(DraftRejectedError, match="director rejected"):
        launch_approved_draft(settings_file, latest)
    with pytest.raises(DraftRejectedError):
        launch_campaign(latest, "summer")
    with pytest.raises(DraftRejectedError):
        approve_draft(settings_file, latest, name="summer", actor="manager")


def test_simultaneous_approvals_create_one_campaign(project, settings_file, latest):
    def approve_and_launch(year):
        with suppress(AlreadyLaunchedError):  # the dates do not overlap, so the calendar would allow both
            approve_draft(settings_file, latest, name=f"july {year}", actor="manager", start=date(year, 7, 1))
        return launch_approved_draft(settings_file, latest)

    with ThreadPoolExecutor() as pool:
        directories = set(pool.map(approve_and_launch, [2003, 2004]))
    assert [directory for directory, _ in list_campaigns(project / "campaigns")] == list(directories)


def test_newer_list_makes_an_approved_draft_stale(settings_file, latest):
    approve_draft(settings_file, latest, name="summer", actor="manager")
    add_run(latest, published=LATER_TIME)

    assert list_states(settings_file) == ["draft", "superseded"]
    with pytest.raises(StaleDraftError):
        launch_approved_draft(settings_file, latest)
    with pytest.raises(StaleDraftError):
        approve_draft(settings_file, latest, name="summer", actor="manager")


def test_run_without_a_list_does_not_make_a_draft_stale(settings_file, latest):
    add_run(latest, published=LATER_TIME, status="stopped", campaign=None)
    assert list_states(settings_file) == ["draft"]


def test_run_of_other_settings_does_not_make_a_draft_stale(settings_file, latest):
    add_run(latest, published=LATER_TIME, settings_file=str(derive_settings(settings_file, "email.toml")))
    assert list_states(settings_file) == ["draft"]


def test_refused_launch_is_recorded_and_ends_the_approval(settings_file, latest):
    approve_draft(settings_file, latest, name="summer", actor="manager", start=date(2003, 6, 1))
    with pytest.raises(UserError, match="cannot start on 2003-06-01"):
        launch_approved_draft(settings_file, latest)

    draft = get_draft_status(settings_file, latest)
    assert draft.state == "draft"
    assert "cannot start on 2003-06-01" in draft.trail[-1].reason
    with pytest.raises(DraftNotApprovedError):
        launch_approved_draft(settings_file, latest)


def test_repeated_launch_flow_does_not_restore_a_withdrawn_campaign(project, settings_file, latest):
    approve_draft(settings_file, latest, name="summer", actor="manager")
    withdraw_campaign(launch_approved_draft(settings_file, latest), actor="manager")
    with pytest.raises(AlreadyLaunchedError):
        launch_approved_draft(settings_file, latest)
    assert list_states(settings_file) == ["withdrawn"]


def test_overlong_reason_is_rejected(settings_file, latest):
    with pytest.raises(ReasonTooLongError):
        reject_draft(settings_file, latest, actor="manager", reason="x" * 1001)


def test_erasure_removes_an_id_from_the_reasons(project, settings_file, latest):
    customer_id = read_customer_ids(latest / "targets.csv")[0]
    approve_draft(settings_file, latest, name="summer", actor="manager", reason=f"Checked {customer_id}, twice.")
    directory = launch_approved_draft(settings_file, latest)
    erase_ids(settings_file, customer_id)

    assert read_campaign(directory).trail[1].reason == "Checked [erased], twice."
    assert find_files_with_id(project / "campaigns", customer_id) == []


def test_commands_record_and_show_the_trail(project, latest, monkeypatch):
    def invoke(*arguments):
        return CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False).output

    monkeypatch.setenv("LOGNAME", "analyst")
    directory = project / "campaigns" / "summer"
    invoke("approve", latest, "--name", "summer", "--reason", "In budget")
    assert 'analyst   Approved as "summer"  In budget' in invoke("audit", latest)
    invoke("launch", latest, "--name", "summer")
    invoke("reschedule", directory, "--start", "2003-07-08", "--reason", "Late print run")
    invoke("withdraw", directory, "--reason", "Wrong list")

    events = json.loads(invoke("audit", directory, "--json"))
    assert [event["transition"] for event in events] == ["drafted", "approved", "launched", "rescheduled", "withdrawn"]
    assert [event["reason"] for event in events[-2:]] == ["Late print run", "Wrong list"]
    assert "Rescheduled to 2003-07-08 to 2003-10-07 (was 2003-07-01 to 2003-09-30)" in invoke("audit", directory)
