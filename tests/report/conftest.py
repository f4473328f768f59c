import shutil
from contextlib import ExitStack
from datetime import date

import pandas as pd
import pytest
from playwright.sync_api import sync_playwright
from programs import require_program
from report_helpers import (
    ACTION_SETTINGS,
    CAMPAIGN_NAME,
    STAFF_CUSTOMER_ID,
    UNSAFE_PRODUCT_NAMES,
    BrowserTab,
    create_run,
    rerun_with_settings,
)

from tillwise.services.launch import launch_campaign
from tillwise.services.simulate_campaigns import simulate_campaigns
from tillwise.sources.examples import write_drugstore

DRAW_TIMEOUT_MILLISECONDS = 120_000


@pytest.fixture(scope="session")
def run(tmp_path_factory):
    """A complete run on a small simulated drugstore, whose best sellers have markup in their names."""
    project_directory = tmp_path_factory.mktemp("report") / "private-directory"
    settings_file = write_drugstore(project_directory, customers=1500, branches=2)
    _rename_best_sellers(project_directory)
    coupons = "coupon,category,value,stock,aim\n<u>TEA,<i>Tea</i>,50,100,reward\n"
    (project_directory / "coupons.csv").write_text(coupons)
    text = settings_file.read_text().replace("[exclude]", f'[exclude]\ncards = ["{STAFF_CUSTOMER_ID}"]')
    # Remove focus_categories, which may name the renamed category.
    settings_file.write_text(text[: text.index("focus_categories")] + text[text.index("recent_days") :])
    return create_run(settings_file, only=None)


@pytest.fixture(scope="session")
def run_directory(run):
    return run.results.run_dir


@pytest.fixture(scope="session")
def run_with_history(run, tmp_path_factory):
    """A run with a budget, two actions of which one has been measured, and an active campaign."""
    project_directory = tmp_path_factory.mktemp("history") / "shop"
    shutil.copytree(run.results.settings_file.parent, project_directory, symlinks=True)
    settings_file = project_directory / "tillwise.toml"
    campaign_table = '[campaign]\nlength = "1 month"\ncontrol_share = 0.4\nholdout_share = 0.1\nbudget = 15000'
    text = settings_file.read_text().replace("[campaign]", campaign_table)
    settings_file.write_text(text + ACTION_SETTINGS["postcard"])
    finished_campaign = launch_campaign(create_run(settings_file).results.run_dir, CAMPAIGN_NAME)
    simulate_campaigns([finished_campaign], 1.0)
    active_campaign = launch_campaign(create_run(settings_file).results.run_dir, "august")
    simulate_campaigns([active_campaign], 1.0, until=date(2003, 8, 10))
    settings_file.write_text(settings_file.read_text() + ACTION_SETTINGS["email"])
    return create_run(settings_file)


@pytest.fixture(scope="session")
def run_with_coupons(run):
    return rerun_with_settings(run, {"[schedule]": '[coupons]\npath = "coupons.csv"\n[schedule]'}, only=None)


@pytest.fixture(scope="module")
def open_tab(tmp_path_factory):
    """A function that opens HTML from a file in headless Chromium, and waits until its charts are drawn."""
    executable = shutil.which("chromium-browser") or require_program("chromium")
    with ExitStack() as stack:
        browser = stack.enter_context(sync_playwright()).chromium.launch(executable_path=executable)
        stack.callback(browser.close)

        def open_html(html, *, width=1200, enable_scripts=True):
            path = tmp_path_factory.mktemp("page") / "report.html"
            path.write_text(html, encoding="utf-8")
            viewport = {"width": width, "height": 800}
            page = browser.new_page(viewport=viewport, java_script_enabled=enable_scripts, offline=True)
            tab = _monitor_page(page, path.as_uri())
            page.goto(path.as_uri())
            if enable_scripts:
                page.wait_for_selector("html[data-drawn]", state="attached", timeout=DRAW_TIMEOUT_MILLISECONDS)
            return tab

        yield open_html


def _rename_best_sellers(project_directory):
    """Put markup in the names of the products with most buyers, and in the first one's category."""
    sales_files = sorted((project_directory / "sales").iterdir())
    sales = pd.concat(pd.read_csv(path, dtype=str) for path in sales_files)
    products = pd.read_csv(project_directory / "products.csv", dtype=str, index_col="product")
    best_sellers = sales.groupby("product").card.nunique().nlargest(len(UNSAFE_PRODUCT_NAMES)).index
    products.loc[best_sellers, "name"] = UNSAFE_PRODUCT_NAMES
    products.loc[products.category == products.category[best_sellers[0]], "category"] = "<i>Tea</i>"
    products.to_csv(project_directory / "products.csv")


def _monitor_page(page, page_url):
    """Record the page's errors, its console warnings, and its requests for anything but `page_url`."""
    tab = BrowserTab(page)

    def record_console_message(message):
        if message.type in ("error", "warning"):
            tab.errors.append(message.text)

    def record_request(request):
        if request.url != page_url:
            tab.requests.append(request.url)

    page.on("pageerror", tab.errors.append)
    page.on("console", record_console_message)
    page.on("request", record_request)
    return tab
