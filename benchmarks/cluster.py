"""Times a cold run on one and on two Dask workers, and measures the share of its work that divides among workers.

Each worker is pinned to a core, which needs Linux. With one worker, the run and its server share that worker's core.
The share is the time of the tasks that are mapped over files, days and buckets, divided by the total CPU time of a run
whose worker has a core to itself. The argument is the number of customers as a multiple of the paper's (default 10).
"""

import os
import re
import resource
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory

from distributed import Client, LocalCluster, get_task_stream

from benchmarks.harness import TILLWISE, print_table, time_command
from tillwise.config.simulation import PAPER_CUSTOMERS
from tillwise.server.environment import QUIET_CONSOLE_ENVIRONMENT
from tillwise.sources.examples import write_drugstore

WARM_UP_CUSTOMER_COUNT = 1_000
FIXED_FAN_OUT_TASKS = {"build_profile", "train_scorer"}  # mapped over periods and scorers, whatever the sales' size


@dataclass(frozen=True)
class RunTimes:
    wall_seconds: float
    cpu_seconds: float  # of the run's process and its server, without the workers


def time_cold_run(settings_file: Path, cores: set[int]) -> RunTimes:
    """Time a run into an empty output directory, with the run and its server pinned to `cores`."""
    original_cores = os.sched_getaffinity(0)
    with TemporaryDirectory(dir=settings_file.parent) as output_directory:
        os.sched_setaffinity(0, cores)  # inherited by the child processes
        try:
            initial_cpu_seconds = _get_child_cpu_seconds()
            timing = time_command([*TILLWISE, "run", settings_file, "--out", output_directory])
            return RunTimes(timing.seconds, _get_child_cpu_seconds() - initial_cpu_seconds)
        finally:
            os.sched_setaffinity(0, original_cores)


def time_cluster_run(settings_file: Path, worker_cores: list[int], run_cores: set[int]) -> tuple[RunTimes, Counter]:
    """Time a cold run with one worker on each of `worker_cores`. Also return the workers' seconds by task name."""
    with _start_cluster(worker_cores) as client, get_task_stream(client) as task_stream:
        cluster_table = f'\n[cluster]\naddress = "{client.scheduler.address}"\n'
        cluster_settings_file = settings_file.with_name("cluster.toml")
        cluster_settings_file.write_text(settings_file.read_text(encoding="utf-8") + cluster_table, encoding="utf-8")
        run_times = time_cold_run(cluster_settings_file, run_cores)
    task_seconds = Counter()
    for task in task_stream.data:
        task_name = task["key"].split("-")[0]
        task_seconds[task_name] += sum(span["stop"] - span["start"] for span in task["startstops"])
    return run_times, task_seconds


def find_partitioned_tasks() -> set[str]:
    """Return the names of the tasks that the flows map over files, days or buckets."""
    task_names = set()
    for path in files("tillwise.flows").iterdir():
        if path.name.endswith(".py"):
            task_names.update(re.findall(r"(\w+)\.map\(", path.read_text(encoding="utf-8")))
    return task_names - FIXED_FAN_OUT_TASKS


def print_work_shares(run_times: RunTimes, task_seconds: Counter) -> None:
    partitioned_tasks = find_partitioned_tasks()
    seconds_by_work = {
        "Mapped over files, days and buckets": sum(task_seconds[name] for name in partitioned_tasks),
        "In the run's own process and its server": run_times.cpu_seconds,
    }
    for name, seconds in task_seconds.most_common():
        if name not in partitioned_tasks:
            seconds_by_work[f"`{name}`"] = seconds
    total_seconds = sum(seconds_by_work.values())
    rows = [
        {"Work": work, "Time": f"{seconds:.1f} s", "Share": f"{seconds / total_seconds:.0%}"}
        for work, seconds in seconds_by_work.items()
    ]
    print_table(rows)


@contextmanager
def _start_cluster(worker_cores: list[int]) -> Iterator[Client]:
    cluster = LocalCluster(n_workers=len(worker_cores), threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with cluster, Client(cluster) as client:
        for address, core in zip(client.nthreads(), worker_cores, strict=True):
            client.run(_prepare_worker, core, workers=[address])
        yield client


def _prepare_worker(core: int) -> None:
    """Pin all of a worker's threads to `core`, and import the pipeline, as a long-running worker already has."""
    for thread_directory in Path("/proc/self/task").iterdir():
        os.sched_setaffinity(int(thread_directory.name), {core})
    import_module("tillwise.flows.pipeline")


def _get_child_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main(size_factor: float = 10) -> None:
    first_core, second_core = sorted(os.sched_getaffinity(0))[:2]
    both_cores = {first_core, second_core}
    with TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        os.environ.update(QUIET_CONSOLE_ENVIRONMENT, TILLWISE_HOME=str(directory / "home"))
        time_cold_run(write_drugstore(directory / "warm-up", customers=WARM_UP_CUSTOMER_COUNT), both_cores)
        settings_file = write_drugstore(directory / "drugstore", customers=round(size_factor * PAPER_CUSTOMERS))
        one_worker_times, _ = time_cluster_run(settings_file, [first_core], {first_core})
        two_worker_times, _ = time_cluster_run(settings_file, [first_core, second_core], both_cores)
        times_by_case = {
            "One worker, on one core": one_worker_times,
            "Two workers, on two cores": two_worker_times,
            "No cluster, on two cores": time_cold_run(settings_file, both_cores),
        }
        print_table([{"Case": case, "Time": f"{times.wall_seconds:.0f} s"} for case, times in times_by_case.items()])
        run_times, task_seconds = time_cluster_run(settings_file, [first_core], {second_core})
    print_work_shares(run_times, task_seconds)


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
