"""Helpers for the tests of the report's pages."""

import html
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

from flow_runner import run_pipeline

from tillwise.report.render import render_page
from tillwise.report.run_data import RunData
from tillwise.report.run_page import build_run_page

UNSAFE_PRODUCT_NAMES = ("<script>", "商品", '</script><b>$1 & $2</b> %{x} <a href="x">a</a>')
STAFF_CUSTOMER_ID = "staff-card-0451"
CAMPAIGN_NAME = "july"
ESTIMATE_TOLERANCE = 0.05  # the largest relative error of rounding to two significant digits
ACTION_SETTINGS = {
    "postcard": '\n[actions.postcard]\ncost_per_contact = 30\nuplift_bad = 0.1\nchannel = "post"\n',
    "email": '\n[actions.email]\ncost_per_contact = 4\nuplift_good = 0.01\nchannel = "email"\nmax_contacts = 300\n',
}
# Gives each visible chart's drawn width, which is 0 if it has no trace, and its container's width.
CHART_WIDTHS_SCRIPT = """Object.fromEntries(plots.filter(isPlotVisible).map((plot) => [plot.dataset.name, [
    plot.querySelector(".trace path, .hm image") ? plot.querySelector(".main-svg").clientWidth : 0, plot.clientWidth
]]))"""


def create_run(settings_file, only="targeting"):
    """Run the pipeline, and return its results with typed notes, as the report task receives them."""
    # Playwright keeps an event loop running in the main thread, where Prefect's `State.result` would be a coroutine.
    with ThreadPoolExecutor(max_workers=1) as executor:
        summary = executor.submit(run_pipeline, settings_file, only=only).result()
    return RunData.from_summary(summary)


def rerun_with_settings(run, replacements, only="targeting"):
    """Run the same project again, with each key of `replacements` replaced in its settings file."""
    text = run.results.settings_file.read_text()
    for old_text, new_text in replacements.items():
        assert old_text in text
        text = text.replace(old_text, new_text)
    settings_file = run.results.settings_file.with_name("modified.toml")
    settings_file.write_text(text)
    return create_run(settings_file, only)


def replace_results(run, **fields):
    return replace(run, results=run.results.model_copy(update=fields))


def replace_campaign(run, **fields):
    return replace_results(run, campaign=run.results.campaign.model_copy(update=fields))


def replace_ledger(run, **fields):
    return replace_results(run, ledger=run.results.ledger.model_copy(update=fields))


def replace_table(run, name, table, directory):
    path = directory / name.replace("/", "-")
    table.to_parquet(path)
    return replace(run, files={**run.files, name: path})


def render_html(run):
    return render_page(build_run_page(run))


def render_text(run, end_tag="<footer>"):
    """Return the page's text from `<main>` to `end_tag`, with whitespace collapsed."""
    markup = render_html(run).partition("<main>")[2].partition(end_tag)[0]
    text = html.unescape(re.sub("<[^>]*>", " ", markup))
    return " ".join(text.split())


def find_chart(run, name):
    return next(chart for chart in build_run_page(run).charts if chart.name == name)


def parse_first_number(text):
    normalized = re.sub("[,¥\u2060]", "", text).replace("−", "-")
    return float(re.search(r"-?\d[\d.]*", normalized)[0])


def assert_charts_fill_containers(widths):
    """Check the result of `CHART_WIDTHS_SCRIPT`."""
    assert widths
    for name, (drawn_width, container_width) in widths.items():
        assert 0 < drawn_width == container_width, name


@dataclass
class BrowserTab:
    """A Playwright page, with the errors that it has logged and the requests that it has made."""

    page: object
    errors: list = field(default_factory=list)
    requests: list = field(default_factory=list)

    def get_chart_widths(self):
        return self.page.evaluate(CHART_WIDTHS_SCRIPT)

    def assert_rendered(self):
        """Check that all visible charts are drawn, without errors, requests or horizontal overflow."""
        self.page.evaluate("drawStalePlots()")
        assert self.errors == []
        assert self.requests == []
        assert_charts_fill_containers(self.get_chart_widths())
        assert self.page.evaluate("document.documentElement.scrollWidth <= innerWidth")
