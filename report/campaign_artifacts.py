"""Builds the Markdown artifacts of a campaign's launch, delivery and measurement. They contain no customer ids."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from tillwise.report.markdown import Artifact, convert_terminal_line, format_site_link
from tillwise.report.measurement_text import format_measurement
from tillwise.report.site_urls import get_campaign_url
from tillwise.schemas.campaign_records import Campaign
from tillwise.schemas.measurement import MeasurementSummary

KEY_DIGEST_LENGTH = 12
LINK_TEXT = "Open the campaign on the review site"


def describe_launch(campaign: Campaign) -> str:
    """Return one sentence with a new campaign's name, dates and group sizes."""
    return (
        f'Launched "{campaign.name}", from {campaign.start} to {campaign.end}: {campaign.contacted:,} to contact and '
        f"{campaign.control:,} held out."
    )


def build_launch_artifact(settings_file: Path, campaign: Campaign) -> Artifact:
    """Describe a new campaign."""
    lines = [describe_launch(campaign), *campaign.notes]
    return _build_artifact("launch", settings_file, campaign.name, lines)


def build_delivery_artifact(settings_file: Path, campaign_name: str, lines: Sequence[str]) -> Artifact:
    """Describe a delivery, with one of `lines` for each destination."""
    return _build_artifact("delivery", settings_file, campaign_name, lines)


def build_measurement_artifact(settings_file: Path, summary: MeasurementSummary) -> Artifact:
    """Show what `tillwise measure` prints for one campaign."""
    lines = format_measurement(summary).splitlines()
    return _build_artifact("measurement", settings_file, summary.campaigns[0].name, lines)


def build_unmeasured_artifact(settings_file: Path, campaign_name: str, reason: str) -> Artifact:
    """Say why a finished campaign has no result."""
    return _build_artifact("measurement", settings_file, campaign_name, [reason])


def _build_artifact(subject: str, settings_file: Path, campaign_name: str, lines: Sequence[str]) -> Artifact:
    """A key allows only ASCII, so it has a digest of the name. The UI groups the artifacts of one key."""
    digest = hashlib.sha256(bytes(settings_file / campaign_name)).hexdigest()[:KEY_DIGEST_LENGTH]
    paragraphs = [convert_terminal_line(line) for line in lines if line]
    paragraphs += format_site_link(LINK_TEXT, get_campaign_url(settings_file, campaign_name))
    return Artifact(f"{subject}-{digest}", f"{subject.capitalize()} of {campaign_name}", "\n\n".join(paragraphs))
