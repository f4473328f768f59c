"""`tillwise deliver`: sends a campaign's mailing to its destinations."""

import sys
from pathlib import Path

import click

from tillwise.cli.errors import ExitStatus, format_user_error
from tillwise.cli.options import campaign_argument
from tillwise.runtime.actor import get_local_actor
from tillwise.runtime.errors import TransientError, UserError
from tillwise.runtime.errors.lifecycle_errors import NoDestinationError
from tillwise.runtime.process import tune_process
lazy from tillwise.report.delivery_text import describe_receipt
lazy from tillwise.services.deliver import deliver_to_destination, list_destinations


@click.command()
@campaign_argument
def deliver(campaign_dir: Path) -> None:
    """Send the mailing of CAMPAIGN_DIR to every destination in the settings.

    Opt-outs are checked once more. Repeating the command resumes an interrupted delivery, and sends nothing twice.
    """
    tune_process()
    names = list_destinations(campaign_dir)
    if not names:
        raise NoDestinationError
    status = ExitStatus.SUCCESS
    for name in names:  # a failure at one destination does not hold up the others
        try:
            click.echo(describe_receipt(deliver_to_destination(campaign_dir, name, actor=get_local_actor())))
        except UserError as error:
            click.echo(f"{name}: {format_user_error(error)}", err=True)
            status = ExitStatus.INVALID_INPUT
        except TransientError as error:
            click.echo(f"{name}: {error} Run the command again to resume.", err=True)
            status = max(status, ExitStatus.FAILURE)
    sys.exit(status)
