"""`tillwise check`: reads and reconciles the sales and checks their health, without training."""

from pathlib import Path

import click

from tillwise.runtime.process import tune_process
lazy from tillwise.cli.check_output import check_sales


@click.command()
@click.argument("config", type=click.Path(path_type=Path))
@click.option("--out", type=click.Path(path_type=Path), help="The output directory, if not the one in the settings.")
@click.option("--json", "as_json", is_flag=True, help="Print the ledger's summary as JSON, and nothing else.")
def check(config: Path, out: Path | None, as_json: bool) -> None:
    """Read the sales named in CONFIG, and show what a run would have to work with.

    What is read here is not read again by the next run.
    """
    tune_process()
    check_sales(config, out, as_json)
