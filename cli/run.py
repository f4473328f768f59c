"""`tillwise run`: runs the whole pipeline once."""

import sys
from datetime import datetime
from pathlib import Path
from typing import Literal

import click

from tillwise.cli.errors import ExitStatus
from tillwise.cli.options import ISO_DATE
from tillwise.runtime.process import exit_immediately
lazy from tillwise.cli.running import run_pipeline


@click.command()
@click.argument("config", type=click.Path(path_type=Path))
@click.option("--out", type=click.Path(path_type=Path), help="The output directory. [default: from the settings]")
@click.option("--only", type=click.Choice(["targeting", "choice"]), help="Run one of the two flows.")
@click.option("--start", type=ISO_DATE, metavar="DATE", help="The day the first offer arrives. [default: by lead_days]")
@click.option("--json", "as_json", is_flag=True, help="Print the run's summary.json, and nothing else.")
@click.option("--unattended", is_flag=True, help="As a scheduled run: no list from stale sales, or sales with a gap.")
@click.option("--verbose", is_flag=True, help="Print a line for each task that is computed.")
def run(
    config: Path,
    out: Path | None,
    only: Literal["targeting", "choice"] | None,
    start: datetime | None,
    as_json: bool,
    unattended: bool,
    verbose: bool,
) -> None:
    """Take the sales named in CONFIG to a list of customers, and a report."""
    start_date = start.date() if start else None
    run_pipeline(
        config,
        output_directory=out,
        only=only,
        as_json=as_json,
        unattended=unattended,
        start=start_date,
        verbose=verbose,
    )
    if sys.stdout is sys.__stdout__:  # not when another program calls the command within its own process
        exit_immediately(ExitStatus.SUCCESS)
