"""`tillwise demo`: runs the whole pipeline on the simulated drugstore."""

import shlex
import tomllib
from pathlib import Path

import click

from tillwise.config.simulation import PAPER_CUSTOMERS
lazy from tillwise.cli.running import run_pipeline
lazy from tillwise.sources.examples import write_drugstore


@click.command()
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), default="tillwise-demo", show_default=True)
@click.option("--customers", type=click.IntRange(min=1), default=PAPER_CUSTOMERS, show_default=True)
def demo(out: Path, customers: int) -> None:
    """Simulate a year of a Japanese drugstore, and run the whole pipeline on it."""
    click.echo(f"Simulating a drugstore with {customers:,} customers in {out / 'drugstore'}. None is real.", err=True)
    settings_file = write_drugstore(out / "drugstore", customers=customers)
    _set_output_directory(settings_file)
    run_pipeline(settings_file, output_directory=out)
    click.echo("\nTo review and approve this draft in a browser, run this, and open the site that it prints:")
    click.echo(f"  tillwise serve {shlex.quote(str(settings_file))}")


def _set_output_directory(settings_file: Path) -> None:
    """Name the demo's directory as `out`, so that `serve` and the other commands find its run."""
    text = settings_file.read_text(encoding="utf-8")
    if "out" not in tomllib.loads(text):
        settings_file.write_text(text.replace("\nshop = ", '\nout = ".."\nshop = ', 1), encoding="utf-8")
