"""`tillwise reject`: rejects a draft."""

from pathlib import Path

import click

from tillwise.cli.options import config_option, reason_option, run_argument
from tillwise.runtime.actor import get_local_actor
lazy from tillwise.services.approval import reject_draft
lazy from tillwise.services.drafts import locate_draft


@click.command()
@run_argument
@reason_option
@config_option
def reject(run_dir: Path, reason: str, config: Path | None) -> None:
    """Reject the draft in RUN_DIR, so that it cannot be launched."""
    run_directory, settings_file = locate_draft(run_dir, config)
    reject_draft(settings_file, run_directory, actor=get_local_actor(), reason=reason)
    click.echo(f"Rejected {run_directory.name}.")
