"""Provides a simulated drugstore with one run, which is computed once and copied for each test."""

import tempfile
from functools import cache
from pathlib import Path

import pandas as pd
from flow_runner import run_pipeline
from running import copy_project, replace_in_file

from tillwise.sources.examples import write_drugstore


@cache
def _create_template_project():
    """Return the settings file, and the temporary directory, which the cache keeps from being deleted."""
    temporary_directory = tempfile.TemporaryDirectory()
    project = Path(temporary_directory.name).resolve() / "shop"
    settings_file = write_drugstore(project, customers=3000, branches=3, brands=True)
    replace_in_file(settings_file, "[exclude]", '[exclude]\ndo_not_contact = "opt-outs.csv"')
    replace_in_file(settings_file, "[campaign]", "[campaign]\ncontrol_share = 0.3")
    (project / "opt-outs.csv").write_text("card\n")
    run_pipeline(settings_file, only=None)
    return settings_file, temporary_directory


def copy_project_with_run(parent_directory):
    """Copy the project into `parent_directory`, and return the copy's directory and its `latest`."""
    settings_file, _ = _create_template_project()
    project = copy_project(settings_file, parent_directory.resolve() / "shop").parent
    return project, project / "tillwise-out" / "latest"


def append_settings(settings_file, text):
    """Append TOML `text` to `settings_file`."""
    settings_file.write_text(f"{settings_file.read_text()}\n{text}\n")


def read_customer_ids(path):
    """Read the customer ids of a CSV file."""
    return pd.read_csv(path, dtype=str).customer.tolist()
