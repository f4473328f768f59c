"""`tillwise approve`: approves a draft for the launch flow."""

from datetime import date
from pathlib import Path

import click

from tillwise.cli.options import config_option, end_option, name_option, reason_option, run_argument, start_option
from tillwise.runtime.actor import get_local_actor
lazy from tillwise.services.approval import approve_draft
lazy from tillwise.services.drafts import locate_draft


@click.command()
@run_argument
@name_option
@start_option
@end_option
@reason_option
@config_option
def approve(run_dir: Path, name: str, start: date | None, end: date | None, reason: str, config: Path | None) -> None:
    """Approve the draft in RUN_DIR, so that Prefect's launch flow may launch it. `launch` does both steps."""
    run_directory, settings_file = locate_draft(run_dir, config)
    approve_draft(settings_file, run_directory, name=name, actor=get_local_actor(), reason=reason, start=start, end=end)
    click.echo(f'Approved {run_directory.name} as "{name}". The launch flow may now launch it.')
