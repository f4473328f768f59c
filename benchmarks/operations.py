"""Measures the overhead of Prefect and Dask: cold runs with threads and with workers, and a fully cached rerun."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from benchmarks.harness import TILLWISE, Timing, print_table, time_command
from tillwise.server.launcher import acquire_server, select_server
from tillwise.sources.examples import write_drugstore

EMPTY_FLOW_COMMAND = (sys.executable, "-P", "-c", "from prefect import flow; flow(lambda: None, name='empty')()")
RERUN_COUNT = 5


def time_run(settings_file: Path, *options: str | Path) -> Timing:
    return time_command([*TILLWISE, "run", settings_file, *options])


def select_fastest(timings: Iterable[Timing]) -> Timing:
    return min(timings, key=lambda timing: timing.seconds)


def time_cold_targeting(settings_file: Path, repeat_count: int = 3) -> Timing:
    """Return the fastest of `repeat_count` targeting runs, each into an empty output directory."""
    output_directories = [mkdtemp(dir=settings_file.parent) for _ in range(repeat_count)]
    return select_fastest(time_run(settings_file, "--only", "targeting", "--out", path) for path in output_directories)


def measure_cold_runs(settings_file: Path) -> dict[str, Timing]:
    cluster_settings_file = settings_file.with_name("cluster.toml")
    cluster_settings = settings_file.read_text(encoding="utf-8") + "\n[cluster]\nworkers = 2\n"
    cluster_settings_file.write_text(cluster_settings, encoding="utf-8")
    timings = {
        "The first run ever, which builds Prefect's database": time_cold_targeting(settings_file, repeat_count=1),
        "A run that starts its server": time_cold_targeting(settings_file),
        "The same with two local Dask workers": time_cold_targeting(cluster_settings_file, repeat_count=2),
    }
    with acquire_server() as server:
        server.wait_until_ready()
        timings["A run on a server that is up"] = time_cold_targeting(settings_file)
    return timings


def measure_reruns(settings_file: Path) -> dict[str, Timing]:
    rerun_timings = []
    empty_flow_timings = []
    with select_server() as server:
        server.wait_until_ready()
        time_run(settings_file)  # fills the cache
        for _ in range(RERUN_COUNT):  # interleaved, so that a change in the machine's load affects both
            rerun_timings.append(time_run(settings_file))
            empty_flow_timings.append(time_command(EMPTY_FLOW_COMMAND))
    return {
        "A rerun of both flows with nothing changed, on a server that is up": select_fastest(rerun_timings),
        "An empty Prefect flow on the same server": select_fastest(empty_flow_timings),
    }


def main() -> None:
    with TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        os.environ["TILLWISE_HOME"] = str(directory / "home")
        settings_file = write_drugstore(directory / "drugstore")
        timings = measure_cold_runs(settings_file) | measure_reruns(settings_file)
    print_table([{"Case": case, "Time and memory": timing} for case, timing in timings.items()])


if __name__ == "__main__":
    main()
