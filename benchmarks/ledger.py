"""Time the ingestion of one more day after a year, and `explain` and `forget` over a year of weekly runs."""

import os
import shutil
import tempfile
import time
from pathlib import Path

import pandas as pd

from benchmarks.harness import TILLWISE, Timing, print_table, time_command
from tillwise.sources.examples import PAPER_CUSTOMERS, write_drugstore
from tillwise.sources.formats.input_files import TIMESTAMP_RESOLUTION_SECONDS

SCALE = 5  # times the paper's number of customers
RUN_COUNT = 52
CAMPAIGN_COUNT = 12
ERASED_COUNT = 1000


def time_incremental_check(directory: Path) -> dict[str, Timing]:
    settings_file = write_drugstore(directory, customers=SCALE * PAPER_CUSTOMERS, daily=True)
    newest_file = max(directory.glob("sales/*"))
    withheld_file = newest_file.rename(directory / newest_file.name)
    time.sleep(TIMESTAMP_RESOLUTION_SECONDS)  # the digest of a file that was modified more recently is not reused
    year_timing = time_command([*TILLWISE, "check", settings_file, "--json"])
    withheld_file.rename(newest_file)
    day_timing = time_command([*TILLWISE, "check", settings_file, "--json"])
    return {"`check` of a year in daily files, at five times the paper's size": year_timing, "One more day": day_timing}


def time_privacy_commands(directory: Path) -> dict[str, Timing]:
    """All runs and campaigns are copies of one, so each contains every customer."""
    settings_file = write_drugstore(directory)
    run_directory = directory / "tillwise-out" / "latest"
    campaign_directory = directory / "campaigns" / "first"
    time_command([*TILLWISE, "run", settings_file])
    time_command([*TILLWISE, "launch", run_directory, "--name", campaign_directory.name])
    for number in range(2, RUN_COUNT + 1):
        shutil.copytree(run_directory, run_directory.resolve().with_name(f"{number:04}_2003-07-01"))
    for number in range(1, CAMPAIGN_COUNT):
        shutil.copytree(campaign_directory, campaign_directory.with_name(f"copy {number}"))
    customer_ids = pd.read_parquet(campaign_directory / "groups.parquet").customer[:ERASED_COUNT].tolist()
    explain_timing = time_command([*TILLWISE, "explain", settings_file, customer_ids[0]])
    forget_timing = time_command([*TILLWISE, "forget", settings_file, *customer_ids, "--yes"])
    return {
        f"`explain`, with {RUN_COUNT} runs and {CAMPAIGN_COUNT} campaigns": explain_timing,
        f"`forget` of {ERASED_COUNT:,} cards from those": forget_timing,
    }


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        os.environ["TILLWISE_HOME"] = str(directory / "home")
        timings = time_incremental_check(directory / "daily") | time_privacy_commands(directory / "privacy")
    print_table([{"Case": case, "Time and memory": timing} for case, timing in timings.items()])


if __name__ == "__main__":
    main()
