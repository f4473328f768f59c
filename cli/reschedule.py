"""`tillwise reschedule`: moves a campaign to other days."""

from datetime import date
from pathlib import Path

import click

from tillwise.cli.options import campaign_argument, create_date_option, end_option, reason_option
from tillwise.runtime.actor import get_local_actor
lazy from tillwise.services.reschedule import reschedule_campaign


@click.command()
@campaign_argument
@create_date_option("--start", "The day the offer first arrives.", required=True)
@end_option
@reason_option
def reschedule(campaign_dir: Path, start: date, end: date | None, reason: str) -> None:
    """Move a campaign to other days. Its groups and its mailing stay the same."""
    campaign = reschedule_campaign(campaign_dir, start, end, actor=get_local_actor(), reason=reason)
    click.echo(f'"{campaign.name}" now runs from {campaign.start} to {campaign.end}, with the same groups.')
