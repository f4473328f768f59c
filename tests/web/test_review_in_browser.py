"""A manager's whole path in headless Chromium, on the site of a real `serve`. No flow is replaced."""

import re
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright
from programs import require_program
from running import replace_in_file
from serving import DISTANT_CRON, WEEKLY_CRON, start_serve, wait_for_final_state
from site_client import ACCOUNT_NAME, PASSWORD
from stored_projects import read_customer_ids

from tillwise.services.simulate_campaigns import simulate_campaigns
from tillwise.storage.campaign_repository import iterate_campaign_directories

pytestmark = pytest.mark.slow

TIMEOUT_MILLISECONDS = 180_000
PLANTED_UPLIFT = 1.0
PHONE_VIEWPORT = {"width": 390, "height": 800}


@pytest.fixture
def page():
    executable = shutil.which("chromium-browser") or require_program("chromium")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=executable) as browser:
        page = browser.new_page(viewport=PHONE_VIEWPORT)
        page.set_default_timeout(TIMEOUT_MILLISECONDS)
        yield page


def run_scheduled_deployment(served):
    run = wait_for_final_state(served.api, served.submit_run({"only": "targeting"}))
    assert run["state_type"] == "COMPLETED", run["state"]["message"]
    return run["id"]


def submit_form(page, button_name, **values_by_label):
    """Fill in the form that has the button, submit it, and wait for the next page."""
    button = page.get_by_role("button", name=button_name, exact=True)
    for label, value in values_by_label.items():
        page.locator("form", has=button).get_by_label(label).first.fill(value)
    with page.expect_navigation():
        button.click()
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def open_link(page, name):
    with page.expect_navigation():
        page.get_by_role("link", name=name).first.click()
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_manager_approves_a_scheduled_draft_and_later_reads_that_it_paid(shop, page):
    replace_in_file(shop, WEEKLY_CRON, DISTANT_CRON)  # the test starts the scheduled runs itself
    campaigns_directory = shop.parent / "campaigns"
    script_errors = []
    requested_urls = []
    page.on("pageerror", lambda error: script_errors.append(error))
    page.on("request", lambda request: requested_urls.append(request.url))
    with start_serve(shop) as served:
        site_url = re.search(r"Review site (\S+)", served.startup_output)[1]
        page.goto(re.search(r"\S+/setup\S+", served.startup_output)[0])
        submit_form(page, "Create the account", Name=ACCOUNT_NAME, password=PASSWORD, Repeat=PASSWORD)

        # The schedule replaces a draft while its page is open.
        open_link(page, "Review the draft")
        replace_in_file(shop, "[campaign]", "[campaign]\ncontrol_share = 0.4")
        run_id = run_scheduled_deployment(served)
        submit_form(page, "Approve")
        expect(page.get_by_role("alert")).to_contain_text("is stale")

        # The run's artifact links to the new draft, behind the sign-in page.
        submit_form(page, "Sign out")
        artifact_text = " ".join(str(artifact["data"]) for artifact in served.api.list_records("artifacts", run_id))
        draft_url = re.search(rf"{site_url}/projects/[\w-]+/drafts/[\w-]+", artifact_text)[0]
        page.goto(draft_url)
        submit_form(page, "Sign in", Name=ACCOUNT_NAME, Password="a wrong password")
        expect(page.get_by_role("alert")).to_have_text("The name or the password is wrong.")
        submit_form(page, "Sign in", Password=PASSWORD)
        assert page.url == draft_url
        expect(page.locator("#sample tbody tr")).to_have_count(12)
        page.locator("iframe").scroll_into_view_if_needed()
        page.frame_locator("iframe").locator("html[data-drawn]").wait_for(state="attached")

        page.evaluate("document.querySelector('[action$=approve] [name=csrf_token]').remove()")
        submit_form(page, "Approve")
        expect(page.locator("h1")).to_have_text("Forbidden")
        assert not list(iterate_campaign_directories(campaigns_directory))

        page.goto(draft_url)
        page.get_by_label("Name").fill("summer")
        page.get_by_role("button", name="Approve").dblclick()
        page.wait_for_url("**/campaigns/summer")
        [campaign_directory] = iterate_campaign_directories(campaigns_directory)
        expect(page.locator("#trail tr", has_text="Approved")).to_contain_text(ACCOUNT_NAME)
        with page.expect_download() as download:
            page.get_by_role("link", name="Download the mailing").click()
        mailing_file = shop.with_name(download.value.suggested_filename)
        download.value.save_as(mailing_file)
        targets_file = Path(shop.parent, "tillwise-out", "latest", "targets.parquet")
        assert read_customer_ids(mailing_file) == sorted(read_customer_ids(targets_file))
        submit_form(page, "Mark as sent")
        expect(page.locator("h1")).to_have_text("summer: delivered")

        # The campaign's sales arrive, and the next scheduled run measures it.
        simulate_campaigns([campaign_directory], PLANTED_UPLIFT)
        run_scheduled_deployment(served)
        open_link(page, "Overview")
        page.locator("#chart-cumulative_profit .trace").first.wait_for(state="attached")
        expect(page.locator("#campaigns .badge")).to_contain_text("Paid")
        open_link(page, "summer")
        expect(page.locator("h1")).to_have_text("summer: paid")
        open_link(page, "Overview")
        open_link(page, "Review the draft")
        expect(page.locator("#change")).to_contain_text('Since the campaign "summer"')
        open_link(page, "Customers")
        page.locator(".plot .main-svg").first.wait_for()
    assert script_errors == []
    assert [url for url in requested_urls if url.startswith("http") and not url.startswith(site_url)] == []
