"""Defines `tillwise import-bounces`, which records the contacts that a campaign did not reach."""

from pathlib import Path

import click

lazy from tillwise.report.delivery_text import format_delivery_report
lazy from tillwise.services import bounces


@click.command("import-bounces")
@click.argument("campaign", type=click.Path(path_type=Path), metavar="CAMPAIGN_DIR")
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--undo", is_flag=True, help="Remove the customers in FILE from the bounces again.")
@click.option("--json", "as_json", is_flag=True, help="Print the counts as JSON, and nothing else.")
def import_bounces(campaign: Path, file: Path, undo: bool, as_json: bool) -> None:
    """Suppress those who were not reached on that channel. FILE lists their ids or addresses."""
    report = bounces.import_bounces(campaign, file, undo=undo)
    click.echo(report.model_dump_json(indent=2) if as_json else format_delivery_report(report))
