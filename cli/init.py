"""Defines `tillwise init`, which writes a settings file for the user's own files."""

import io
import sys
from pathlib import Path
from typing import Any

import click

from tillwise.config.locations import Location, parse_location
from tillwise.runtime.process import tune_process
lazy from tillwise.cli.init_wizard import InitWizard

MONEY_TYPE = click.FloatRange(0)
SHARE_TYPE = click.FloatRange(0, 1)


@click.command()
@click.argument("files", nargs=-1, required=True, type=parse_location)
@click.option(
    "--config", type=click.Path(dir_okay=False, path_type=Path), default="tillwise.toml", help="Where to write."
)
@click.option("--force", is_flag=True, help="Replace that file if it exists.")
@click.option(
    "--column", "columns", multiple=True, metavar="NAME=HEADER", help="Say which column is which; NAME= for none."
)
@click.option("--accept-guesses", is_flag=True, help="Take the columns for which init has some evidence.")
@click.option("--date-format", help='Such as "%d/%m/%Y".')
@click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark.")
@click.option("--encoding", help='Such as "cp932".')
@click.option("--sheet", help="The workbook's sheet.")
@click.option("--currency", help='The currency of the sales, such as "EUR".')
@click.option("--cost-per-contact", type=MONEY_TYPE, help="What one contact costs.")
@click.option("--discount-per-contact", type=MONEY_TYPE, help="The coupon's expected cost for each contact.")
@click.option("--margin", type=click.FloatRange(0, 1, min_open=True), help="The share of sales that is profit.")
@click.option("--uplift-good", type=SHARE_TYPE, help="How much more a good customer spends when contacted.")
@click.option("--uplift-bad", type=SHARE_TYPE, help="The same for any other customer.")
@click.option("--exclude-category", "categories", multiple=True, help='A sensitive category; "" for none.')
def init(files: tuple[Location, ...], **options: Any) -> None:
    """Write a settings file for the sales in FILES, and any product table, customer table or opt-outs among them.

    On a terminal it asks about whatever it is unsure of. Otherwise it marks that "?", and a run names it.
    """
    tune_process()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # the terminal's encoding may lack the letters of the headers
    InitWizard(files, **options).run()
