"""Defines the addresses of the review site's pages, for the site itself and for the links in Prefect's artifacts."""

import hashlib
import os
import re
from pathlib import Path
from urllib.parse import quote

SITE_URL_VARIABLE = "TILLWISE_SITE_URL"
PATH_DIGEST_LENGTH = 8


def compute_project_key(settings_file: Path) -> str:
    """Return the path segment of a settings file. It is stable across restarts, and discloses no directory."""
    digest = hashlib.sha256(bytes(settings_file.resolve())).hexdigest()
    slug = re.sub(r"[^a-z0-9]+", "-", settings_file.resolve().stem.lower())
    return f"{slug}-{digest[:PATH_DIGEST_LENGTH]}"


def get_project_path(settings_file: Path) -> str:
    """Return the URL path of a settings file's overview."""
    return f"/projects/{compute_project_key(settings_file)}"


def get_draft_path(settings_file: Path, run_name: str) -> str:
    """Return the URL path of a run's page. `run_name` is the name of the run directory."""
    return f"{get_project_path(settings_file)}/drafts/{quote(run_name, safe='')}"


def get_campaign_path(settings_file: Path, campaign_name: str) -> str:
    """Return the URL path of a campaign's page."""
    return f"{get_project_path(settings_file)}/campaigns/{quote(campaign_name, safe='')}"


def get_draft_url(settings_file: Path, run_name: str) -> str | None:
    """Return the URL of a run's page, or None if the environment names no site."""
    return _prefix_site_url(get_draft_path(settings_file, run_name))


def get_campaign_url(settings_file: Path, campaign_name: str) -> str | None:
    """Return the URL of a campaign's page, or None if the environment names no site."""
    return _prefix_site_url(get_campaign_path(settings_file, campaign_name))


def _prefix_site_url(path: str) -> str | None:
    site_url = os.environ.get(SITE_URL_VARIABLE)
    return site_url.rstrip("/") + path if site_url else None
