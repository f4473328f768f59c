"""Time and peak memory of each feature through the command, the flow and the library, at three sizes and five shapes.

Run it while no Prefect server is running, so that each command starts its own. The arguments select parts: tenth,
paper, tenfold, shapes. The default is all of them.
"""

import json
import shutil
import sys
from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks import calls, plain
from benchmarks.harness import TILLWISE, Timing, print_table, time_command
from benchmarks.shapes import SHAPES
from tillwise.config.simulation import PAPER_CUSTOMERS, PAPER_LAST_DAY
from tillwise.sources.examples import continue_drugstore, write_drugstore

CUSTOMER_COUNTS = {"tenth": PAPER_CUSTOMERS // 10, "paper": PAPER_CUSTOMERS, "tenfold": PAPER_CUSTOMERS * 10}
WARM_UP_CUSTOMER_COUNT = 1_000
COUPON_COUNT = 40
CAMPAIGN_DAYS = 30
CONTROL_STRIDE = 5  # every fifth customer of the imported campaign is in its control group
TIMED_CALLS = {
    "Flow: targeting, on a running server": calls.time_targeting_flow,
    "Library: scores": calls.time_scoring,
    "Library: profiles": calls.time_profiling,
    "Library: threshold": calls.time_threshold_classifier,
    "Library: offers": calls.time_recommendations,
}


def time_tillwise(*arguments: object) -> Timing:
    return time_command([*TILLWISE, *map(str, arguments)])


def time_cold_run(settings_file: Path, *options: str) -> Timing:
    shutil.rmtree(settings_file.parent / "tillwise-out", ignore_errors=True)
    return time_tillwise("run", settings_file, "--json", *options)


def time_in_subprocess(function: Callable[[Path], object], shop_directory: Path) -> Timing:
    """Call `function` in a new process, which isolates its memory. The output's last line is the return value."""
    module = function.__module__
    code = f"import sys, pathlib, {module}; print({module}.{function.__name__}(pathlib.Path(sys.argv[1])))"
    return time_command([sys.executable, "-c", code, shop_directory])


def write_coupon_settings(settings_file: Path) -> Path:
    """Write a coupon for each of the largest categories, and return a copy of the settings that uses them."""
    products = pd.read_csv(settings_file.with_name("products.csv"))
    coupons = pd.DataFrame(
        {
            "coupon": range(COUPON_COUNT),
            "category": products.category.value_counts().index[:COUPON_COUNT],
            "value": 50,
            "stock": 2000,
            "aim": np.resize(["reward", "trial"], COUPON_COUNT),
        }
    )
    coupons.to_csv(settings_file.with_name("coupons.csv"), index=False)
    coupon_settings = settings_file.read_text(encoding="utf-8") + '\n[coupons]\npath = "coupons.csv"\n'
    coupon_settings_file = settings_file.with_name("coupons.toml")
    coupon_settings_file.write_text(coupon_settings, encoding="utf-8")
    return coupon_settings_file


def write_campaign_groups(shop_directory: Path) -> Path:
    """Assign every customer to the contact or the control group, and return the file for `tillwise import`."""
    customer_ids = pd.read_csv(shop_directory / "customers.csv", dtype=str)["card"]
    groups = np.where(customer_ids.index % CONTROL_STRIDE == 0, "control", "contact")
    groups_file = shop_directory / "groups.csv"
    pd.DataFrame({"customer": customer_ids, "group": groups}).to_csv(groups_file, index=False)
    return groups_file


def measure_runs(shop_directory: Path, customer_count: int) -> dict[str, Timing]:
    """Simulate the shop, and time the commands up to `run`."""
    settings_file = shop_directory / "tillwise.toml"
    timings = {}
    timings["`simulate`"] = time_tillwise("simulate", "--out", shop_directory, "--customers", customer_count)
    timings["`init`"] = time_tillwise("init", shop_directory / "sales", "--config", shop_directory / "inferred.toml")
    timings["`check`"] = time_tillwise("check", settings_file)
    if customer_count <= PAPER_CUSTOMERS:  # libsvm's time is quadratic in the number of customers
        timings["The plain script"] = time_in_subprocess(plain.run_study, shop_directory)
    timings["`run --only targeting`"] = time_cold_run(settings_file, "--only", "targeting")
    timings["`run --only choice`"] = time_cold_run(settings_file, "--only", "choice")
    timings["`run`"] = time_cold_run(settings_file)
    timings["`run`, nothing changed"] = time_tillwise("run", settings_file)
    timings[f"`run`, with {COUPON_COUNT} coupons"] = time_cold_run(write_coupon_settings(settings_file))
    return timings


def measure_calls(shop_directory: Path) -> dict[str, Timing]:
    """Measure each of `TIMED_CALLS`: the time of the call alone, and the peak memory of its whole process."""
    timings = {}
    for label, function in TIMED_CALLS.items():
        timing = time_in_subprocess(function, shop_directory)
        timings[label] = replace(timing, seconds=float(timing.output))
    return timings


def measure_campaign_commands(shop_directory: Path) -> dict[str, Timing]:
    """Time the commands that follow a run, from the next day's `check` to `forget`."""
    settings_file = shop_directory / "tillwise.toml"
    timings = {}
    time_tillwise("run", settings_file)
    continue_drugstore(shop_directory, PAPER_LAST_DAY + timedelta(days=1))
    timings["`check`, one more day's file"] = time_tillwise("check", settings_file)

    start = PAPER_LAST_DAY + timedelta(days=2)
    end = start + timedelta(days=CAMPAIGN_DAYS - 1)
    run_directory = shop_directory / "tillwise-out" / "latest"
    campaign_directory = shop_directory / "campaigns" / "trial"
    timings["`launch`"] = time_tillwise("launch", run_directory, "--name", "trial", "--start", start, "--end", end)
    time_tillwise("simulate", "campaign", campaign_directory, "--uplift", "0.05")
    timings["`measure`"] = time_tillwise("measure", campaign_directory)

    groups_file = write_campaign_groups(shop_directory)
    import_options = ("--name", "april", "--start", "2003-04-01", "--end", "2003-04-30")
    timings["`import` of every customer"] = time_tillwise("import", settings_file, groups_file, *import_options)
    timings["`run`, learning from both"] = time_cold_run(settings_file)

    customer_id = pd.read_csv(campaign_directory / "control.csv").customer[0]
    timings["`explain`"] = time_tillwise("explain", settings_file, customer_id)
    timings["`forget`"] = time_tillwise("forget", settings_file, customer_id, "--yes")
    return timings


def print_size_table(directory: Path, size_names: list[str]) -> None:
    rows_by_label = {}
    for size_name in size_names:
        customer_count = CUSTOMER_COUNTS[size_name]
        shop_directory = directory / size_name
        timings = measure_runs(shop_directory, customer_count)
        timings |= measure_calls(shop_directory)
        timings |= measure_campaign_commands(shop_directory)
        for label, timing in timings.items():
            row = rows_by_label.setdefault(label, {"": label})
            row[f"{customer_count:,} customers"] = timing
    print_table(list(rows_by_label.values()))


def print_shape_table(directory: Path) -> None:
    """Time both flows on each shape, with the time per line as a multiple of the drugstore's."""
    settings_files = {"The drugstore": write_drugstore(directory / "drugstore")}
    for index, (shape_name, shape) in enumerate(SHAPES.items()):
        settings_files[shape_name] = shape.write(directory / str(index))
    rows = []
    baselines_by_flow = {}
    for shape_name, settings_file in settings_files.items():
        row = {"Shape": shape_name}
        for flow_name in ("targeting", "choice"):
            timing = time_cold_run(settings_file, "--only", flow_name)
            seconds_per_line = timing.seconds / json.loads(timing.output)["rows"]["read"]
            baseline = baselines_by_flow.setdefault(flow_name, seconds_per_line)  # the drugstore comes first
            row[f"`--only {flow_name}`"] = f"{timing} ({seconds_per_line / baseline:.1f}×)"
        rows.append(row)
    print_table(rows)


def main(*part_names: str) -> None:
    part_names = part_names or (*CUSTOMER_COUNTS, "shapes")
    size_names = [name for name in part_names if name in CUSTOMER_COUNTS]
    with TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        # Compile the kernels and create Prefect's database before anything is measured.
        time_cold_run(write_drugstore(directory / "warm-up", customers=WARM_UP_CUSTOMER_COUNT))
        if size_names:
            print_size_table(directory, size_names)
        if "shapes" in part_names:
            print_shape_table(directory)


if __name__ == "__main__":
    main(*sys.argv[1:])
