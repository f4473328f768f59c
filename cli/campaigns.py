"""Defines `tillwise campaigns`, which lists every campaign with its state and result."""

import json
from pathlib import Path

import click

from tillwise.report.money import format_money
from tillwise.runtime.process import tune_process
lazy from tillwise.cli.tables import print_columns
lazy from tillwise.config.settings import load_settings
lazy from tillwise.report.measurement_text import VERDICT_LABELS
lazy from tillwise.report.messages import dump_published_json, render_note
lazy from tillwise.schemas.campaign_records import CampaignState
lazy from tillwise.schemas.measurement import TrackRecord, Verdict
lazy from tillwise.services.measure import list_track_records

HEADER = ("Campaign", "From", "To", "Sent", "Contacted", "Held out", "Promised", "Profit", "95% interval", "State")
ALIGNMENTS = "<<<<>>>>><"


@click.command()
@click.argument("config", type=click.Path(path_type=Path), default="tillwise.toml")
@click.option("--json", "as_json", is_flag=True, help="Print the campaigns as a JSON list.")
def campaigns(config: Path, as_json: bool) -> None:
    """List the campaigns of CONFIG, oldest first, and measure those that are over."""
    tune_process()
    settings = load_settings(config, for_campaign=False)
    records = list_track_records(settings)
    if as_json:
        click.echo(json.dumps([json.loads(dump_published_json(record)) for record in records], indent=2))
        return
    if not records:
        click.echo(f"{settings.campaigns} holds no campaigns yet. `tillwise launch` and `tillwise import` add them.")
        return
    print_columns(HEADER, [_format_row(record, settings.currency) for record in records], ALIGNMENTS)
    for record in records:
        if record.remark:
            click.echo(f"{record.name}: {render_note(record.remark)}")


def _format_row(record: TrackRecord, currency: str | None) -> tuple[str, ...]:
    profit = record.result.profit if record.result else None
    return (
        record.name,
        str(record.start),
        str(record.end),
        ", ".join(record.actions),
        f"{record.contacted:,}",
        f"{record.control:,}",
        "" if record.promised is None else format_money(record.promised, currency),
        format_money(profit.value, currency) if profit else "",
        f"{format_money(profit.low, currency)} to {format_money(profit.high, currency)}" if profit else "",
        _format_state(record),
    )


def _format_state(record: TrackRecord) -> str:
    if record.result:
        state = VERDICT_LABELS[record.result.verdict]
    elif record.state is CampaignState.FINISHED and not record.random:
        state = VERDICT_LABELS[Verdict.NO_VERDICT]
    else:
        state = str(record.state)
    return f"{state}, imported" if record.imported else state
