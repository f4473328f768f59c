"""`tillwise runs`: lists the runs in an output directory."""

import json
from pathlib import Path
from typing import Any

import click

from tillwise.cli.tables import print_columns
from tillwise.storage.layout import RUNS_DIRECTORY
lazy from tillwise.config.settings import load_settings
lazy from tillwise.storage.run_repository import PastRun, find_last_successful_run, list_run_directories, read_run

HEADER = ("Run", "Settings", "Published", "Status", "Sales to", "Contacts", "Expected profit", "")
ALIGNMENTS = "<<<<<>><"
UNREADABLE_STATUS = "unreadable"


def resolve_output_directory(config: Path, out: Path | None) -> Path:
    """Return the absolute output directory: the value of `--out`, or else that of the settings file `config`."""
    if out is None:
        out = load_settings(config, for_campaign=False).out
    return out.resolve()


@click.command()
@click.argument("config", type=click.Path(path_type=Path), default="tillwise.toml")
@click.option("--out", type=click.Path(path_type=Path), help="The output directory. [default: as in the settings]")
@click.option("--json", "as_json", is_flag=True, help="Print the runs as a JSON list.")
def runs(config: Path, out: Path | None, as_json: bool) -> None:
    """List the published runs of CONFIG, newest first."""
    output_directory = resolve_output_directory(config, out)
    runs_by_directory = {directory: read_run(directory) for directory in list_run_directories(output_directory)}
    if as_json:
        records = [_serialize_run(directory, run) for directory, run in runs_by_directory.items()]
        click.echo(json.dumps(records, indent=2))
        return
    if not runs_by_directory:
        click.echo(f"{output_directory} holds no runs yet.")
        return

    latest_directory = find_last_successful_run(output_directory)
    rows = [
        _format_row(directory, run, is_latest=directory == latest_directory)
        for directory, run in runs_by_directory.items()
    ]
    click.echo(f"In {output_directory / RUNS_DIRECTORY}:")
    print_columns(HEADER, rows, ALIGNMENTS)


def _serialize_run(directory: Path, run: PastRun | None) -> dict[str, Any]:
    if run is None:
        return {"run_dir": str(directory), "status": UNREADABLE_STATUS}
    # The recorded run_dir is outdated if the project has moved.
    return {"run_dir": str(directory)} | run.model_dump(mode="json", exclude={"run_dir"})


def _format_row(directory: Path, run: PastRun | None, *, is_latest: bool) -> tuple[str, ...]:
    if run is None:
        return directory.name, "", "", UNREADABLE_STATUS, "", "", "", "Its summary.json is missing or damaged."
    failures = run.stopped or "; ".join(f"{step} failed" for step in run.failed)
    return (
        directory.name,
        run.settings_file.name if run.settings_file else "",
        f"{run.published.astimezone():%Y-%m-%d %H:%M}",
        run.status,
        str(run.ledger.last_day or ""),
        f"{run.campaign.contacts:,}" if run.campaign else "",
        f"{run.campaign.expected_profit:,.0f}" if run.campaign else "",
        "latest" if is_latest else failures,
    )
