"""Helpers for the tests of launches and of the campaign life cycle."""

import json
import shutil

import pandas as pd
import pytest
from project_fixtures import append_settings

from tillwise.runtime.errors import UserError
from tillwise.services.launch import launch_campaign
from tillwise.storage.campaign_repository import iterate_campaign_directories


def read_csv(path):
    return pd.read_csv(path, dtype=str)


def read_member_ids(campaign_directory):
    return set(pd.read_parquet(campaign_directory / "groups.parquet").customer)


def assign_csv_columns(path, **columns):
    read_csv(path).assign(**columns).to_csv(path, index=False)


def derive_settings(settings_file, name, extra_text=""):
    path = shutil.copy(settings_file, settings_file.with_name(name))
    append_settings(path, extra_text)
    return path


def add_run(latest, **summary_fields):
    """Publish a copy of the latest run with other `summary_fields`, without moving `latest`."""
    run_directory = shutil.copytree(latest, latest.parent / "runs" / "0002_2003-07-01")
    summary = json.loads((run_directory / "summary.json").read_text())
    (run_directory / "summary.json").write_text(json.dumps(summary | summary_fields))
    return run_directory


def assert_launch_rejected(run_directory, message, **options):
    with pytest.raises(UserError, match=message):
        launch_campaign(run_directory, **{"name": "summer"} | options)
    assert not list(iterate_campaign_directories(run_directory.parents[1] / "campaigns"))
