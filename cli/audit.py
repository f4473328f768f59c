"""`tillwise audit`: prints the audit trail of a campaign or a draft."""

import json
from pathlib import Path

import click

from tillwise.cli.options import config_option
from tillwise.cli.tables import print_columns
lazy from tillwise.report.audit_trail import describe_event
lazy from tillwise.schemas.lifecycle import AuditEvent
lazy from tillwise.services.approval import get_draft_status
lazy from tillwise.services.drafts import locate_draft
lazy from tillwise.storage.campaign_repository import RECORD_FILE, read_campaign

HEADER = ("When", "Who", "What", "Why")
ALIGNMENTS = "<<<<"


@click.command()
@click.argument("directory", type=click.Path(path_type=Path))
@config_option
@click.option("--json", "as_json", is_flag=True, help="Print the events as a JSON list.")
def audit(directory: Path, config: Path | None, as_json: bool) -> None:
    """Show who changed the campaign or the draft in DIRECTORY, when and why."""
    trail = _read_trail(directory, config)
    if as_json:
        click.echo(json.dumps([event.model_dump(mode="json", exclude_none=True) for event in trail], indent=2))
    elif trail:
        print_columns(HEADER, [_format_row(event) for event in trail], ALIGNMENTS)
    else:
        click.echo("This campaign has no events: it was created before Tillwise kept an audit trail.")


def _read_trail(directory: Path, config: Path | None) -> tuple[AuditEvent, ...]:
    if (directory / RECORD_FILE).exists():
        return read_campaign(directory).trail
    run_directory, settings_file = locate_draft(directory, config)
    return get_draft_status(settings_file, run_directory).trail


def _format_row(event: AuditEvent) -> tuple[str, ...]:
    single_line_reason = " ".join(event.reason.split())
    return f"{event.time.astimezone():%Y-%m-%d %H:%M %Z}", event.actor, describe_event(event), single_line_reason
