"""`tillwise launch`: turns a run's draft into a campaign."""

import shlex
from datetime import date
from pathlib import Path

import click

from tillwise.cli.options import config_option, end_option, name_option, reason_option, run_argument, start_option
from tillwise.runtime.process import tune_process
lazy from tillwise.schemas.campaign_records import Campaign
lazy from tillwise.services.launch import launch_campaign
lazy from tillwise.storage.campaign_repository import CONTROL_FILE, MAILING_FILE, read_campaign


@click.command()
@run_argument
@name_option
@start_option
@end_option
@reason_option
@config_option
def launch(run_dir: Path, name: str, start: date | None, end: date | None, reason: str, config: Path | None) -> None:
    """Freeze the list in RUN_DIR as a campaign, and write the file to mail."""
    tune_process()
    directory = launch_campaign(run_dir, name, start, end, config, reason=reason)
    click.echo("\n".join(_describe_launch(read_campaign(directory), directory)))


def _describe_launch(campaign: Campaign, directory: Path) -> list[str]:
    offers_suffix = ", with offers" if campaign.offers else ""
    lines = [
        f'Launched "{campaign.name}", from {campaign.start} to {campaign.end}.',
        f"Run: {campaign.run_dir}",
        f"Settings: {campaign.settings_file}",
        f"Send {directory / MAILING_FILE}: {campaign.contacted:,} cards{offers_suffix}.",
    ]
    if campaign.control:
        lines.append(f"Send nothing to the {campaign.control:,} in {CONTROL_FILE}: they show what happens without it.")
    if campaign.withdrawn:
        lines.append(f"{campaign.withdrawn:,} opted out since the run, and are in neither group.")
    if campaign.unreachable:
        lines.append(f"{campaign.unreachable:,} have no address on their channel, and are in neither group.")
    lines.extend(campaign.notes)
    if campaign.control:
        lines.append(f"Once the sales reach {campaign.end}: tillwise measure {shlex.quote(str(directory))}")
    return lines
