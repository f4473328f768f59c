"""Tests the site's pages and forms on a simulated drugstore. The flows are replaced by their services."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from datetime import date

import pandas as pd
import pytest
from running import copy_project
from site_client import ACCOUNT_NAME, PASSWORD, SiteClient, extract_refusal, extract_text, open_site
from stored_projects import copy_stored_project, erase_ids, find_files_with_id, read_customer_ids

from tillwise.report.site_urls import get_campaign_path, get_draft_path, get_project_path
from tillwise.schemas.lifecycle import LifecycleState
from tillwise.server import flow_runs
from tillwise.services.campaign_lifecycle import record_measurement
from tillwise.services.deliver import deliver_to_destination
from tillwise.services.launch import launch_campaign
from tillwise.services.measure import measure_campaigns
from tillwise.services.simulate_campaigns import simulate_campaigns
from tillwise.storage.campaign_repository import iterate_campaign_directories, read_bounces, read_campaign
from tillwise.web.forms import MAX_UPLOAD_BYTES
from tillwise.web.pages.calendar import CalendarEntry, build_calendar
from tillwise.web.routes import drafts

PLANNED_START = "2003-07-01"


@pytest.fixture
def client(shop, accounts, launch_calls):
    with open_site([shop], accounts) as site_client:
        site_client.sign_in()
        yield site_client


@pytest.fixture
def run_directory(shop):
    return (shop.parent / "tillwise-out" / "latest").resolve()


@pytest.fixture
def draft_path(shop, run_directory):
    return get_draft_path(shop, run_directory.name)


@pytest.fixture
def campaign_directory(shop, run_directory):
    return launch_campaign(run_directory, "summer sale", settings_file=shop)


@pytest.fixture
def campaign_path(shop, campaign_directory):
    return get_campaign_path(shop, campaign_directory.name)


def list_campaign_names(settings_file):
    return [directory.name for directory in iterate_campaign_directories(settings_file.parent / "campaigns")]


def publish_newer_run(run_directory):
    """Copy a run as the next one of its settings file."""
    newer_directory = shutil.copytree(run_directory, run_directory.with_name("0002_2099-01-01"))
    summary = json.loads((newer_directory / "summary.json").read_bytes())
    (newer_directory / "summary.json").write_text(json.dumps(summary | {"published": "2099-01-01T00:00:00Z"}))


def test_draft_shows_its_report_and_a_sample_with_reasons_and_offers(client, shop, run_directory, draft_path):
    targets = pd.read_parquet(run_directory / "targets.parquet")
    assert f'href="{draft_path}"' in client.get(get_project_path(shop)).text
    text = extract_text(client.get(draft_path))
    sample = targets[[f" {customer_id} " in text for customer_id in targets.customer]]
    assert len(sample) == 12
    for row in sample.itertuples():
        assert f"{row.customer} {row.reason} {row.offer_1_name}" in text
    report = client.get(f"{draft_path}/report")
    assert report.content == (run_directory / "report.html").read_bytes()
    assert report.headers["content-security-policy"].startswith("sandbox")


def test_two_people_who_approve_at_once_create_one_campaign(client, shop, accounts, draft_path, launch_calls):
    accounts.add_account("colleague", PASSWORD)
    with SiteClient(client.base_url) as other_client, ThreadPoolExecutor() as pool:
        other_client.sign_in("colleague")
        futures = [
            pool.submit(site_client.submit, f"{draft_path}/approve", name=name, start=PLANNED_START)
            for site_client, name in ((client, ACCOUNT_NAME), (other_client, "colleague"))
        ]
        paths = {future.result().url.path for future in futures}
    [name] = list_campaign_names(shop)
    assert paths == {get_campaign_path(shop, name)}
    assert len(launch_calls) == 1
    trail = read_campaign(shop.parent / "campaigns" / name).trail
    assert [event.actor for event in trail if event.transition == "approved"] == [name]


def test_superseded_draft_cannot_be_approved(client, shop, run_directory, draft_path):
    publish_newer_run(run_directory)
    response = client.submit(f"{draft_path}/approve", name="late", start=PLANNED_START)
    assert "is stale" in extract_refusal(response)
    assert "Your decision" not in extract_text(response)
    assert list_campaign_names(shop) == []


def test_refusal_by_launch_appears_on_the_page_which_keeps_the_form(client, shop, draft_path):
    response = client.submit(f"{draft_path}/approve", name="too early", start="2003-01-01")
    assert "cannot start on 2003-01-01. Give a “Start” from 2003-07-01" in extract_refusal(response)
    assert 'value="too early"' in response.text
    assert list_campaign_names(shop) == []


def test_planned_start_that_the_sales_have_passed_is_refused(client, shop, draft_path):
    last_file = max((shop.parent / "sales").iterdir())
    july_sales = last_file.read_text().replace("2003-06-", "2003-07-")
    last_file.with_name("2003-07-01.csv").write_text(july_sales)
    response = client.submit(f"{draft_path}/approve", name="late", start=PLANNED_START)
    assert "the sales already run to 2003-07-30" in extract_refusal(response)


def test_approval_survives_a_server_outage(client, draft_path, monkeypatch):
    outcome = flow_runs.FlowRunOutcome(is_completed=False, message="The server does not respond.", url=None)
    monkeypatch.setattr(flow_runs, "run_launch_flow", lambda *_: outcome)
    response = client.submit(f"{draft_path}/approve", name="summer", start=PLANNED_START)
    assert extract_refusal(response) == outcome.message
    assert "approve it again" in extract_text(response)


def test_rejection_needs_a_reason_which_stays_text(client, shop, draft_path):
    assert extract_refusal(client.submit(f"{draft_path}/reject", reason=" ")).startswith("Reason:")
    response = client.submit(f"{draft_path}/reject", reason="<script>too dear</script>")
    assert f"Rejected {ACCOUNT_NAME}" in extract_text(response)
    assert "&lt;script&gt;too dear" in response.text
    assert "rejected the draft" in extract_refusal(client.submit(f"{draft_path}/approve", name="x", start="2003-07-01"))
    assert "Nothing awaits a decision" in extract_text(client.get(get_project_path(shop)))


def test_campaign_is_rescheduled_and_withdrawn_and_then_offers_no_mailing(client, campaign_directory, campaign_path):
    assert client.get(f"{campaign_path}/files/mailing.csv").content == (campaign_directory / "mailing.csv").read_bytes()
    response = client.submit(f"{campaign_path}/reschedule", start="2003-07-08", end="2003-07-01", reason="late")
    assert "cannot run from 2003-07-08 to 2003-07-01" in extract_refusal(response)
    response = client.submit(f"{campaign_path}/reschedule", start="2003-07-08", end="", reason="late")
    assert "8 Jul to 7 Oct 2003" in extract_text(response)
    assert "Confirm it" in extract_refusal(client.submit(f"{campaign_path}/withdraw", reason="no stock"))
    response = client.submit(f"{campaign_path}/withdraw", reason="no stock", is_unsent="y")
    assert "summer sale: withdrawn" in extract_text(response)
    assert client.get(f"{campaign_path}/files/mailing.csv").status_code == 410


def test_delivered_campaign_cannot_be_withdrawn(client, shop, campaign_path, monkeypatch):
    def deliver_without_server(settings_file, directory, actor):
        deliver_to_destination(directory, "printer", actor=actor)
        return flow_runs.FlowRunOutcome(is_completed=True, message="Delivered.", url=None)

    monkeypatch.setattr(flow_runs, "run_deliver_flow", deliver_without_server)
    outbox = shop.parent / "outbox"
    shop.write_text(f'{shop.read_text()}\n[destinations.printer]\ntype = "file"\nurl = "{outbox.as_posix()}"\n')
    assert "printer: not delivered" in extract_text(client.get(campaign_path))
    assert f"Delivered to printer {ACCOUNT_NAME}" in extract_text(client.submit(f"{campaign_path}/deliver"))
    assert (outbox / "summer sale.csv").is_file()
    response = client.submit(f"{campaign_path}/withdraw", reason="no stock", is_unsent="y")
    assert "cannot be withdrawn" in extract_refusal(response)


def test_bounces_are_uploaded_within_limits_and_the_file_is_not_kept(client, campaign_directory, campaign_path):
    def upload_file(name, content):
        return client.submit(f"{campaign_path}/bounces", files={"file": (name, content)})

    bounced_ids = read_customer_ids(campaign_directory / "mailing.csv")[:2]
    content = "\n".join(["customer", *bounced_ids, *["unknown-card"] * 10_000])  # larger than any other form may be
    assert "ends in one of" in extract_refusal(upload_file("bounces.zip", content))
    assert upload_file("bounces.csv", b"0" * (MAX_UPLOAD_BYTES + 2**17)).status_code == 413
    assert upload_file("bounces.csv", "customer\nunknown-card").status_code == 422
    assert "Added 2 bounces" in extract_text(upload_file("../Bounces.CSV", content))
    assert read_bounces(campaign_directory).customer.tolist() == bounced_ids
    assert find_files_with_id(campaign_directory.parent, "unknown-card") == []


def test_forget_covers_a_reason_and_an_upload_that_a_kill_left(client, shop, campaign_directory, campaign_path):
    customer_id = read_customer_ids(campaign_directory / "mailing.csv")[0]
    client.submit(f"{campaign_path}/mark-sent", reason=f"{customer_id} got it by hand")
    assert customer_id in client.get(campaign_path).text
    (campaign_directory / ".abc.new").mkdir()
    (campaign_directory / ".abc.new" / "upload.csv").write_text(f"customer\n{customer_id}\n")
    erase_ids(shop, customer_id)
    assert find_files_with_id(campaign_directory.parent, customer_id) == []
    assert customer_id not in client.get(campaign_path).text


def test_only_listed_names_and_files_are_served(client, shop, campaign_directory, campaign_path, tmp_path):
    (tmp_path / "private.txt").write_text("private")
    (campaign_directory / "control.csv").unlink()
    (campaign_directory / "control.csv").symlink_to(tmp_path / "private.txt")
    project_path = get_project_path(shop)
    for path in (
        f"{campaign_path}/files/control.csv",
        f"{campaign_path}/files/groups.parquet",
        f"{project_path}/campaigns/%2E%2E/files/mailing.csv",
        f"{project_path}/drafts/..%2Flatest/report",
        "/static/..%2Faccounts.py",
        "/projects/unknown",
    ):
        assert client.get(path).status_code == 404, path


def test_measured_campaign_shows_its_verdict_and_counts_in_the_total(client, shop, campaign_directory, campaign_path):
    simulate_campaigns([campaign_directory], 1.0)
    summary = measure_campaigns([campaign_directory])
    record_measurement(campaign_directory, summary, actor="schedule")
    profit = f"¥{float(f'{summary.profit:.2g}'):,.0f}"
    assert summary.verdict == "paid"
    assert "summer sale: paid" in extract_text(client.get(campaign_path))
    assert f"Incremental profit {profit} 19 times in 20" in extract_text(client.get(get_project_path(shop)))
    assert profit in client.get(f"{campaign_path}/measurement").text


def test_bug_is_logged_where_forget_deletes_it_and_not_shown(client, shop, draft_path, monkeypatch, capfd):
    def raise_error(run):
        raise KeyError("card-0451")

    monkeypatch.setattr(drafts, "build_draft_page", raise_error)
    response = client.get(draft_path)
    assert response.status_code == 500
    assert "See tillwise-error.log" in extract_text(response)
    assert "card-0451" not in response.text + capfd.readouterr().err
    assert "card-0451" in (shop.parent / "tillwise-out" / "tillwise-error.log").read_text()


def test_several_projects_are_listed_even_if_one_has_invalid_settings(shop, accounts, tmp_path):
    other_file = copy_project(shop, tmp_path / "other")
    broken_file = shop.with_name("broken.toml")
    broken_file.write_text("shop = ")
    with open_site([shop, other_file, broken_file], accounts) as client:
        client.sign_in()
        text = extract_text(client.get("/"))
        assert "not valid TOML" in extract_text(client.get(get_project_path(broken_file)))
    assert "2 drafts await your decision" in text
    assert "Simulated drugstore (other/tillwise.toml)" in text
    assert "broken.toml: this is not valid TOML" in text


@pytest.mark.parametrize("format_version", [1, 2])
def test_project_of_an_earlier_release_opens(format_version, accounts, tmp_path):
    project_directory = copy_stored_project(format_version, tmp_path / "shop")
    settings_file = project_directory / "tillwise.toml"
    [run_directory] = (project_directory / "tillwise-out" / "runs").iterdir()
    project_path = get_project_path(settings_file)
    with open_site([settings_file], accounts) as client:
        client.sign_in()
        for path in ("", "/customers", "/campaigns/may", f"/drafts/{run_directory.name}"):
            assert client.get(project_path + path).status_code == 200, path


def test_calendar_scales_recent_entries_to_whole_months():
    old_entry = CalendarEntry("old", "", LifecycleState.MEASURED, date(2023, 6, 1), date(2023, 6, 30))
    new_entry = CalendarEntry("new", "", LifecycleState.LAUNCHED, date(2024, 1, 1), date(2024, 1, 31))
    calendar = build_calendar([new_entry, old_entry], last_sale=date(2023, 12, 20))
    assert calendar.entries == [new_entry]
    assert [calendar.get_position(new_entry.start), calendar.get_position(new_entry.end, at_end=True)] == [50, 100]
    assert [label for _, label in calendar.list_ticks()] == ["Dec 2023", "Jan 2024"]
