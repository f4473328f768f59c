"""Measures time and peak memory for the benchmarks, and prints their tables."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

TILLWISE = (sys.executable, "-P", "-c", "from tillwise.cli.main import main; main()")
POLL_INTERVAL_SECONDS = 0.05


@dataclass(frozen=True)
class Timing:
    seconds: float
    megabytes: float  # the peak resident memory of the process and all its children together
    output: str

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.megabytes:,.0f} MB"


def time_command(command: Sequence[str | Path], cwd: Path | None = None) -> Timing:
    """Run a command, and measure its wall time and peak memory."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        peak_bytes = 0
        start = time.perf_counter()
        process = psutil.Popen(command, cwd=cwd, stdin=subprocess.DEVNULL, stdout=output, stderr=errors)
        while process.poll() is None:
            with suppress(psutil.Error):
                processes = [process, *process.children(recursive=True)]
                peak_bytes = max(peak_bytes, sum(member.memory_info().rss for member in processes))
            time.sleep(POLL_INTERVAL_SECONDS)
        seconds = time.perf_counter() - start
        output.seek(0)
        errors.seek(0)
        if process.returncode:
            raise RuntimeError(f"{command} exited with {process.returncode}:\n{errors.read()[-2000:]}")
        return Timing(seconds, peak_bytes / 1e6, output.read())


def measure_best_time(function: Callable[[], object], repeat_count: int = 3) -> float:
    """Return the shortest duration of a call, in seconds."""
    seconds = []
    for _ in range(repeat_count):
        start = time.perf_counter()
        function()
        seconds.append(time.perf_counter() - start)
    return min(seconds)


def print_table(rows: Sequence[Mapping[str, object]]) -> None:
    """Print the rows as a Markdown table."""
    names = list(dict.fromkeys(name for row in rows for name in row))
    body = [[row.get(name, "") for name in names] for row in rows]
    for cells in (names, ["---"] * len(names), *body):
        print("| " + " | ".join(map(str, cells)) + " |")
    print(flush=True)
