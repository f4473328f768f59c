"""Measures how long each page of the review site takes to load, with a year of weekly campaigns.

One week of the simulated drugstore is really run, launched and measured. Its run and its campaign are then copied to
the 51 weeks before, and a second run supplies the open draft. `--screenshots` also saves each page, wide and narrow.
"""

import argparse
import re
import shutil
import statistics
import tempfile
from datetime import date, timedelta
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

from benchmarks.harness import TILLWISE, print_table, time_command
from tillwise.config.simulation import PAPER_CUSTOMERS
from tillwise.report import site_urls
from tillwise.services.campaign_lifecycle import record_delivered, record_measurement
from tillwise.services.launch import launch_campaign
from tillwise.services.measure import measure_campaigns
from tillwise.services.simulate_campaigns import simulate_campaigns
from tillwise.sources.examples import write_drugstore
from tillwise.storage.run_repository import list_run_directories
from tillwise.web.accounts import AccountStore
from tillwise.web.hosting import run_site

WEEK_COUNT = 52
PAGE_LOAD_COUNT = 5
PLANTED_UPLIFT = 0.3
ACCOUNT_NAME = "manager"
PASSWORD = "a benchmark's password"
VIEWPORTS = {"wide": {"width": 1100, "height": 800}, "narrow": {"width": 390, "height": 800}}
DRAWN_TIME_SCRIPT = """
new MutationObserver(() => (window.drawnTime ??= performance.now()))
  .observe(document, { subtree: true, attributeFilter: ["data-drawn"] });
"""
TIMINGS_SCRIPT = """async () => {
  const [navigation] = performance.getEntriesByType("navigation");
  while (!performance.getEntriesByName("first-contentful-paint").length) await new Promise(requestAnimationFrame);
  const [paint] = performance.getEntriesByName("first-contentful-paint");
  return { Response: navigation.responseEnd, Text: paint.startTime, Charts: window.drawnTime ?? paint.startTime };
}"""


def build_project(directory: Path, customer_count: int) -> Path:
    """Write a project with `WEEK_COUNT` measured campaigns and one open draft, and return its settings file."""
    settings_file = write_drugstore(directory, customers=customer_count)
    weekly_terms = 'cost_per_contact = 20\nlength = "1 week"\ncontrol_share = 0.3'
    settings_file.write_text(settings_file.read_text().replace("cost_per_contact = 250", weekly_terms))
    time_command([*TILLWISE, "run", settings_file])
    [run_directory] = list_run_directories(directory / "tillwise-out")
    campaign_directory = launch_campaign(run_directory, f"week-{WEEK_COUNT}")
    record_delivered(campaign_directory, actor=ACCOUNT_NAME)
    simulate_campaigns([campaign_directory], PLANTED_UPLIFT)
    record_measurement(campaign_directory, measure_campaigns([campaign_directory]), actor=ACCOUNT_NAME)
    time_command([*TILLWISE, "run", settings_file])

    newest_directory = list_run_directories(directory / "tillwise-out")[0]
    newest_directory.rename(newest_directory.with_name(f"{WEEK_COUNT + 1:04}{newest_directory.name[4:]}"))
    for week in range(1, WEEK_COUNT):
        shift = timedelta(weeks=week - WEEK_COUNT)
        run_copy = run_directory.with_name(f"{week + 1:04}_{date.today() + shift}")
        copy_with_shifted_dates(run_directory, run_copy, shift)
        copy_with_shifted_dates(campaign_directory, campaign_directory.with_name(f"week-{week}"), shift)
    return settings_file


def copy_with_shifted_dates(source: Path, target: Path, shift: timedelta) -> None:
    """Copy a directory with hard links, and move every date in its JSON records by `shift`."""
    shutil.copytree(source, target, copy_function=lambda old, new: Path(new).hardlink_to(old))
    for path in target.glob("*.json"):
        text = re.sub(r'(?<=")\d{4}-\d\d-\d\d', lambda day: str(date.fromisoformat(day[0]) + shift), path.read_text())
        path.unlink()
        path.write_text(text.replace(f'"{source.name}"', f'"{target.name}"'))


def list_page_paths(settings_file: Path) -> dict[str, str]:
    newest_directory = list_run_directories(settings_file.parent / "tillwise-out")[0]
    return {
        "overview": site_urls.get_project_path(settings_file),
        "draft": site_urls.get_draft_path(settings_file, newest_directory.name),
        "campaign": site_urls.get_campaign_path(settings_file, f"week-{WEEK_COUNT}"),
        "customers": f"{site_urls.get_project_path(settings_file)}/customers",
    }


def measure_page_load(page: Page, path: str) -> dict[str, float]:
    """Return the milliseconds until the response has arrived, the text is painted and all charts are drawn."""
    page.goto("about:blank")
    response = page.goto(path)
    assert response is not None
    assert response.ok, path
    if page.locator(".plot").count():
        page.wait_for_selector("html[data-drawn]", state="attached")
    return page.evaluate(TIMINGS_SCRIPT)


def benchmark_pages(page: Page, paths: dict[str, str]) -> None:
    rows = []
    for name, path in paths.items():
        samples = [measure_page_load(page, path) for _ in range(PAGE_LOAD_COUNT)]
        medians = {key: statistics.median(sample[key] for sample in samples) for key in samples[0]}
        rows.append({"Page": name} | {key: f"{milliseconds / 1000:.2f} s" for key, milliseconds in medians.items()})
    print_table(rows)


def save_screenshots(page: Page, paths: dict[str, str], directory: Path) -> None:
    for size_name, viewport in VIEWPORTS.items():
        page.set_viewport_size(viewport)
        for name, path in paths.items():
            measure_page_load(page, path)
            page.screenshot(path=directory / f"{name}-{size_name}.png", full_page=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--customers", type=int, default=PAPER_CUSTOMERS)
    parser.add_argument("--screenshots", type=Path, metavar="DIRECTORY")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        settings_file = build_project(Path(directory, "shop").resolve(), arguments.customers)
        accounts = AccountStore(Path(directory, "accounts.json"))
        accounts.add_account(ACCOUNT_NAME, PASSWORD)
        with run_site([settings_file], port=0, accounts=accounts) as site, sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            page = browser.new_page(base_url=site.address.url, viewport=VIEWPORTS["wide"])
            page.add_init_script(DRAWN_TIME_SCRIPT)
            page.goto("/sign-in")
            page.get_by_label("Name").fill(ACCOUNT_NAME)
            page.get_by_label("Password").fill(PASSWORD)
            page.get_by_role("button", name="Sign in").click()
            page.wait_for_url("/projects/*")
            benchmark_pages(page, list_page_paths(settings_file))
            if arguments.screenshots is not None:
                save_screenshots(page, list_page_paths(settings_file), arguments.screenshots)


if __name__ == "__main__":
    main()
