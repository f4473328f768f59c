"""`tillwise withdraw`: records that a campaign was never sent."""

from pathlib import Path

import click

from tillwise.cli.options import campaign_argument, reason_option
from tillwise.runtime.actor import get_local_actor
lazy from tillwise.services.campaign_lifecycle import withdraw_campaign


@click.command()
@campaign_argument
@reason_option
def withdraw(campaign_dir: Path, reason: str) -> None:
    """Withdraw a campaign that was never sent: keep its record, and release its members and coupons."""
    withdraw_campaign(campaign_dir, actor=get_local_actor(), reason=reason)
    click.echo(f'Withdrew "{campaign_dir.resolve().name}". Do not send its mailing.')
    click.echo("Its members and coupons are available to the next run. It will not be measured or learnt from.")
