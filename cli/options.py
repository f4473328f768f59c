"""Defines the options that the commands of the campaign life cycle share."""

from collections.abc import Callable
from datetime import date, datetime
from pathlib import Path
from typing import Any

import click

ISO_DATE = click.DateTime(["%Y-%m-%d"])


def convert_to_date(context: click.Context, parameter: click.Parameter, value: datetime | None) -> date | None:
    """A callback for an option of the type `ISO_DATE`, which click parses as a `datetime`."""
    return value.date() if value else None


def create_date_option(name: str, help_text: str, *, required: bool = False) -> Callable[[Any], Any]:
    """Return a decorator that adds an option whose value is a `date`."""
    return click.option(
        name, type=ISO_DATE, callback=convert_to_date, metavar="DATE", required=required, help=help_text
    )


campaign_argument = click.argument("campaign_dir", type=click.Path(path_type=Path))
run_argument = click.argument("run_dir", type=click.Path(path_type=Path))
name_option = click.option("--name", required=True, help="The name of the campaign and of its directory.")
start_option = create_date_option("--start", "The day the offer first arrives. [default: as planned]")
end_option = create_date_option("--end", "The last day that counts. [default: as long as planned]")
reason_option = click.option("--reason", default="", help="Why, for the audit trail.")
config_option = click.option(
    "--config", type=click.Path(path_type=Path), help="The settings file. [default: the run's]"
)
