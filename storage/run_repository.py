"""Lists the runs of an output directory, and maintains `latest`. It imports no data library, so that it loads fast."""

import re
from collections.abc import Iterator
from datetime import date, datetime
from pathlib import Path, PureWindowsPath
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from tillwise.storage.atomic import replace_path, write_atomically
from tillwise.storage.layout import RUNS_DIRECTORY
from tillwise.storage.output_registry import relocate_path

LATEST_LINK = "latest"
LATEST_FILE = "latest.txt"  # holds the run's path where a symbolic link cannot be created
RUN_NAME = re.compile(r"(\d+)_\d{4}-\d\d-\d\d")
SUCCESS_STATUS = "done"


class PastLedger(BaseModel):
    last_day: date | None
    last_sale: date | None = None
    sold: float | None = None


class PastScorer(BaseModel):
    scorer: str
    alpha: float
    beta: float


class PastStudy(BaseModel):
    top_percent: float
    scorers: tuple[PastScorer, ...]


class PastPeriod(BaseModel):
    start: date


class PastCampaignTotals(BaseModel):
    period: PastPeriod | None = Field(None, exclude=True)
    contacts: int
    expected_profit: float


class PastRun(BaseModel):
    """The subset of `summary.json` that later commands read. Every format has it."""

    status: str
    published: datetime
    settings_file: Path | None = None
    run_dir: Path | None = None
    flow_run: str | None = Field(None, exclude=True)
    tillwise_version: str | None = Field(None, exclude=True)
    settings: dict[str, Any] = Field(default_factory=dict, exclude=True, repr=False)
    ledger: PastLedger
    study: PastStudy | None
    campaign: PastCampaignTotals | None
    failed: dict[str, str]
    stopped: str | None

    def uses_settings_file(self, settings_file: Path, output_directory: Path) -> bool:
        """Return whether the run used `settings_file`, even if the whole project has moved since."""
        if self.settings_file is None or self.run_dir is None or self.settings_file == settings_file:
            return True
        recorded_output_directory = self.run_dir.parent.parent
        return relocate_path(self.settings_file, recorded_output_directory, output_directory) == settings_file


def list_run_directories(output_directory: Path) -> list[Path]:
    """List the run directories, newest first. They are ordered by number, independently of the clock."""
    paths = [path for path in output_directory.glob(f"{RUNS_DIRECTORY}/*") if RUN_NAME.fullmatch(path.name)]
    return sorted(paths, key=get_run_number, reverse=True)


def list_run_copies(output_directory: Path) -> list[Path]:
    """List the copies of runs in an output directory, such as a `latest` whose link was followed by a copying tool."""
    paths = {*output_directory.glob("*/"), *output_directory.glob(f"{RUNS_DIRECTORY}/*/")}
    candidates = paths.difference(list_run_directories(output_directory))
    return sorted(path for path in candidates if not path.is_symlink() and read_run(path) is not None)


def get_run_number(run_directory: Path) -> int:
    return int(run_directory.name.partition("_")[0])


def read_run(run_directory: Path) -> PastRun | None:
    """Read a run's summary, or return None if it is missing or damaged."""
    try:
        return PastRun.model_validate_json((run_directory / "summary.json").read_bytes())
    except OSError, ValidationError:
        return None


def find_last_successful_run(output_directory: Path) -> Path | None:
    """Return the directory of the newest run in which nothing failed."""
    for run_directory, _ in _iterate_successful_runs(output_directory):
        return run_directory
    return None


def iterate_targeting_runs(output_directory: Path) -> Iterator[tuple[Path, PastRun]]:
    """Yield the runs that selected targets and in which nothing failed, newest first."""
    for run_directory, run in _iterate_successful_runs(output_directory):
        if run.study is not None:
            yield run_directory, run


def write_latest(output_directory: Path, run_directory: Path) -> None:
    """Point `latest` at `run_directory`. Write `latest.txt` if that name is taken or links are unsupported."""
    link = output_directory / LATEST_LINK
    is_replaceable = link.is_symlink() or not link.exists()
    if is_replaceable and _try_replace_link(link, run_directory.relative_to(output_directory)):
        return
    with write_atomically(output_directory / LATEST_FILE) as temporary_path:
        temporary_path.write_text(f"{run_directory}\n", encoding="utf-8")


def is_latest(path: Path) -> bool:
    """Return whether `path` is the `latest` or `latest.txt` of an output directory."""
    return path.name in (LATEST_LINK, LATEST_FILE) and (path.parent / RUNS_DIRECTORY).is_dir()


def resolve_run_directory(path: Path) -> Path:
    """Return the absolute run directory that `path` refers to. `latest` also resolves through `latest.txt`."""
    pointer_file = path.parent / LATEST_FILE
    if not is_latest(path):
        return path.resolve()
    if path.is_dir() and not path.is_symlink():  # a copy of the project in which the link was followed
        run = read_run(path)
        if run is not None and run.run_dir is not None:
            return _locate_run(path.parent, str(run.run_dir))
    if not path.is_symlink() and pointer_file.is_file():
        return _locate_run(path.parent, pointer_file.read_text(encoding="utf-8").strip())
    return path.resolve()


def _locate_run(output_directory: Path, recorded_path: str) -> Path:
    """Use only the last component of `recorded_path`, since the project may have moved, even between systems."""
    run_name = PureWindowsPath(recorded_path).name  # splits at both kinds of slash
    return (output_directory / RUNS_DIRECTORY / run_name).resolve()


def _iterate_successful_runs(output_directory: Path) -> Iterator[tuple[Path, PastRun]]:
    for run_directory in list_run_directories(output_directory):
        run = read_run(run_directory)
        if run is not None and run.status == SUCCESS_STATUS:
            yield run_directory, run


def _try_replace_link(link: Path, target: Path) -> bool:
    temporary_link = link.with_name(f".{link.name}")
    temporary_link.unlink(missing_ok=True)
    try:
        temporary_link.symlink_to(target, target_is_directory=True)
        replace_path(temporary_link, link)
    except OSError:  # Windows without the privilege, and some network drives
        temporary_link.unlink(missing_ok=True)
        return False
    return True
