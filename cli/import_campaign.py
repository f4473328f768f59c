"""Defines `tillwise import`, which adds a campaign that was run without Tillwise."""

import shlex
from datetime import datetime
from pathlib import Path

import click

from tillwise.cli.options import ISO_DATE
from tillwise.runtime.process import tune_process
lazy from tillwise.report.messages import render_note
lazy from tillwise.services import import_campaign as import_service


@click.command("import")
@click.argument("config", type=click.Path(path_type=Path))
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--name", required=True, help="Names the campaign's directory.")
@click.option("--start", type=ISO_DATE, required=True, metavar="DATE", help="The day the offer first arrived.")
@click.option("--end", type=ISO_DATE, required=True, metavar="DATE", help="The last day that counts.")
def import_campaign(config: Path, file: Path, name: str, start: datetime, end: datetime) -> None:
    """Add an earlier campaign to learn from. FILE gives each customer's group: "control", or an action's name."""
    tune_process()
    result = import_service.import_campaign(config, file, name, start.date(), end.date())
    campaign = result.campaign
    click.echo(f'Imported "{name}": {campaign.contacted:,} contacted, and {campaign.control:,} held out.')
    if not campaign.has_control:
        click.echo("Without a control group it cannot be measured or learnt from. It counts in the calendar.")
        return
    if result.balance_issue:
        click.echo(render_note(result.balance_issue))
        click.echo("It gets no verdict, and runs do not learn from it. It counts in the calendar.")
    else:
        click.echo("The groups were alike before the start, so runs learn from it once it is over.")
    click.echo(f"Next: tillwise measure {shlex.quote(str(result.directory))}")
