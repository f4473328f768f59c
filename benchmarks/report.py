"""Measures the time to write a run's page, and the time until a browser has drawn it.

Without arguments it runs the simulated drugstore at the paper's size and at ten times that size. The README's image is
`python -m benchmarks report tillwise-demo/latest --screenshot docs/images/report.png`.
"""

import argparse
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

from benchmarks.harness import TILLWISE, time_command
from tillwise.config.simulation import PAPER_CUSTOMERS
from tillwise.report.run_data import RunData
from tillwise.sources.examples import write_drugstore
lazy from tillwise.report.render import render_page
lazy from tillwise.report.run_page import build_run_page

PAGE_LOAD_COUNT = 5
VIEWPORT = {"width": 1100, "height": 740}
OBSERVER_SCRIPT = """
window.timings = {};
new MutationObserver(() => {
  if (document.querySelector(".main-svg")) timings["the nearest chart"] ??= performance.now();
  if (document.documentElement?.hasAttribute("data-drawn")) timings["the manager's part"] ??= performance.now();
}).observe(document, { subtree: true, attributeFilter: ["data-drawn", "class"] });
"""
LOAD_TIMINGS_SCRIPT = """({
  "the first screen": performance.getEntriesByName("first-contentful-paint")[0].startTime,
  ...timings,
})"""
APPENDIX_TIMING_SCRIPT = """(async () => {
  const start = performance.now();
  document.getElementById("appendix").open = true;
  await drawStalePlots();
  return { "the appendix, from the click": performance.now() - start };
})()"""


def benchmark_writing(run: RunData, path: Path) -> None:
    """Write the page to `path`, and print the time. It includes the lazy imports, as in a cold run."""
    cpu_start = time.process_time()
    wall_start = time.perf_counter()
    page = build_run_page(run)
    megabytes = path.write_bytes(render_page(page).encode()) / 1e6
    cpu_seconds = time.process_time() - cpu_start
    wall_seconds = time.perf_counter() - wall_start
    timing = f"{wall_seconds:.2f} s ({cpu_seconds:.2f} s of CPU)"
    print(f"{len(page.charts)} charts in {megabytes:.2f} MB, written in {timing}")


def benchmark_loading(path: Path, screenshot_file: Path | None) -> None:
    """Load the page in Chromium `PAGE_LOAD_COUNT` times, and print the median time to each milestone."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        samples = [measure_page_load(browser, path, screenshot_file) for _ in range(PAGE_LOAD_COUNT)]
    for milestone in samples[0]:
        seconds = statistics.median(sample[milestone] for sample in samples) / 1000
        print(f"{milestone}: {seconds:.2f} s (median of {PAGE_LOAD_COUNT})")


def measure_page_load(browser: Browser, path: Path, screenshot_file: Path | None) -> dict[str, float]:
    """Return the milliseconds to each milestone of one page load."""
    with browser.new_context(viewport=VIEWPORT, device_scale_factor=1.5) as context:
        page = context.new_page()
        page.add_init_script(OBSERVER_SCRIPT)
        page.goto(path.as_uri())
        page.wait_for_selector("html[data-drawn]", state="attached")
        if screenshot_file is not None:
            page.screenshot(path=screenshot_file)
        return page.evaluate(LOAD_TIMINGS_SCRIPT) | page.evaluate(APPENDIX_TIMING_SCRIPT)


def benchmark_simulated_runs(directory: Path) -> None:
    """Run the simulated drugstore at two sizes, and benchmark each page in a new process."""
    for customer_count in (PAPER_CUSTOMERS, 10 * PAPER_CUSTOMERS):
        settings_file = write_drugstore(directory / str(customer_count), customers=customer_count)
        print(f"{customer_count:,} customers. The whole run: {time_command([*TILLWISE, 'run', settings_file])}")
        run_directory = settings_file.parent / "tillwise-out" / "latest"
        print(time_command([sys.executable, "-m", "benchmarks.report", run_directory]).output)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run_dir", type=Path, nargs="?")
    parser.add_argument("--screenshot", type=Path, help="save the first screen here")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        if arguments.run_dir is None:
            benchmark_simulated_runs(Path(directory))
            return
        page_file = Path(directory, "report.html")
        benchmark_writing(RunData.from_directory(arguments.run_dir), page_file)
        benchmark_loading(page_file, arguments.screenshot)


if __name__ == "__main__":
    main()
