"""Time a simulated year from S3 beside local files, count the objects fetched, and time the export of scores.

The S3 server is rclone on loopback, with dummy credentials, so the figures leave out the network's latency.
"""

import os
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import TILLWISE, print_table, time_command
from tillwise.sources.examples import PAPER_CUSTOMERS, write_drugstore

REPEAT_COUNT = 3
SCORE_COUNT = 1_000_000
FETCH_LOG_MARKER = "GET OBJECT"
EXPORT_SCRIPT = """
import sys
from pathlib import Path
from tillwise.config.settings import load_settings
from tillwise.services.exports import export_scores
export_scores(load_settings(Path(sys.argv[1])), Path(sys.argv[2]))
"""


@contextmanager
def serve_s3(directory: Path, log_file: Path) -> Iterator[None]:
    """Serve each subdirectory of `directory` as a bucket, and point the environment at the server."""
    program = shutil.which("rclone") or Path(__file__).parent.parent / ".tools" / "bin" / "rclone"
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    os.environ.update(
        AWS_ENDPOINT_URL=f"http://{address}",
        AWS_ACCESS_KEY_ID="dummy",
        AWS_SECRET_ACCESS_KEY="dummy",
        AWS_DEFAULT_REGION="us-east-1",
        AWS_EC2_METADATA_DISABLED="true",
    )
    options = [f"--addr={address}", "--auth-key=dummy,dummy", "--dir-cache-time=1s", f"--config={os.devnull}"]
    with subprocess.Popen([program, "serve", "s3", directory, *options, "-vv", f"--log-file={log_file}"]) as server:
        try:
            while not log_file.exists() or address not in log_file.read_text().partition("Starting s3 server")[2]:
                time.sleep(0.05)
            yield
        finally:
            server.kill()


def compare_sources(directory: Path, customer_count: int) -> list[dict[str, object]]:
    """Time cold commands alternately on both sources, and then add the last file."""
    local_settings = write_drugstore(directory / "shop", customers=customer_count, daily=True)
    remote_settings = local_settings.with_name("remote.toml")
    remote_settings.write_text(local_settings.read_text().replace('path = "sales"', 'path = "s3://shop/sales/"'))
    output_directory = directory / "shop" / "tillwise-out"
    log_file = directory / "s3.log"
    file_paths = sorted(directory.glob("shop/sales/*"))
    rows: list[dict[str, object]] = []
    with serve_s3(directory, log_file):
        for command in (["check"], ["run", "--only", "targeting"]):
            seconds: dict[Path, list[float]] = {local_settings: [], remote_settings: []}
            for settings_file in list(seconds) * REPEAT_COUNT:
                shutil.rmtree(output_directory, ignore_errors=True)
                seconds[settings_file].append(time_command([*TILLWISE, *command, settings_file]).seconds)
            local_seconds, remote_seconds = map(statistics.median, seconds.values())
            row = {"Command": " ".join(command), "Files": len(file_paths), "Local": f"{local_seconds:.1f} s"}
            rows.append(row | {"S3": f"{remote_seconds:.1f} s", "Ratio": f"{remote_seconds / local_seconds:.2f}"})

        shutil.rmtree(output_directory)
        withheld_file = file_paths[-1].rename(directory / file_paths[-1].name)
        time_command([*TILLWISE, "check", remote_settings])
        withheld_file.rename(file_paths[-1])
        earlier_count = log_file.read_text().count(FETCH_LOG_MARKER)
        time_command([*TILLWISE, "check", remote_settings])
        rows[0]["Objects fetched for one more file"] = log_file.read_text().count(FETCH_LOG_MARKER) - earlier_count
    return rows


def time_score_exports(directory: Path, score_count: int, urls: list[str]) -> list[dict[str, object]]:
    """Time a process that replaces a full table."""
    settings_file = write_drugstore(directory, customers=1000)
    random = np.random.default_rng(0)
    scores = pd.DataFrame({"customer": np.arange(10**9, 10**9 + score_count).astype(str), "stage": "regular"})
    for name in ("expected_spend", "chance_active", "horizon_spend", "lifetime_value", "gain_contact"):
        scores[name] = random.random(score_count)
    scores.assign(store="Central", as_of=date(2003, 6, 30), next_visit=date(2003, 7, 9)).to_parquet(
        directory / "scores.parquet"
    )
    settings_text = settings_file.read_text()
    rows: list[dict[str, object]] = []
    for url in urls:
        settings_file.write_text(f'{settings_text}\n[destinations.warehouse]\ntype = "database"\nurl = "{url}"\n')
        command = [sys.executable, "-P", "-c", EXPORT_SCRIPT, settings_file, directory]
        time_command(command)
        rows.append({"Database": url.partition(":")[0], f"{score_count:,} scores": time_command(command)})
    return rows


def main(scale: str = "1", *database_urls: str) -> None:
    """`scale` multiplies the paper's size. Each of `database_urls` is timed too, and loses its `tillwise_scores`."""
    customer_count = round(float(scale) * PAPER_CUSTOMERS)
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        os.environ["TILLWISE_HOME"] = str(directory / "home")
        print_table(compare_sources(directory / "daily", customer_count))
        urls = ["sqlite:///scores.db", "duckdb:///scores.duckdb", *database_urls]
        print_table(time_score_exports(directory / "scores", round(float(scale) * SCORE_COUNT), urls))


if __name__ == "__main__":
    main(*sys.argv[1:])
