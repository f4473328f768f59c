import os
import re
import shutil

import pandas as pd
import pytest
from click.testing import CliRunner
from launching import add_run, assert_launch_rejected, assign_csv_columns, derive_settings
from project_fixtures import read_customer_ids
from running import replace_in_file
from stored_projects import erase_ids

from tillwise.cli.launch import launch as launch_command
from tillwise.services.launch import launch_campaign
from tillwise.storage.campaign_repository import read_campaign


def drop_last_row(path):
    lines = path.read_bytes().splitlines(keepends=True)
    path.write_bytes(b"".join(lines[:-1]))


def test_command_names_the_run_and_its_settings_file(settings_file, latest):
    output = CliRunner().invoke(launch_command, [str(latest), "--name", "summer"]).output
    assert f"Run: {latest.resolve()}\n" in output
    assert f"Settings: {settings_file}\n" in output


def test_superseded_latest_is_rejected_but_its_run_can_be_named(latest):
    add_run(latest, status="partial", failed={"choice": "Out of memory."})
    assert_launch_rejected(latest, r"0002_2003-07-01 \(partial\) has superseded it")
    assert launch_campaign(latest.resolve(), "summer").is_dir()


def test_latest_of_another_settings_file_than_config_is_rejected(settings_file, latest):
    run_directory = add_run(latest, settings_file=str(derive_settings(settings_file, "email.toml")))
    latest.unlink()
    latest.symlink_to(run_directory)
    assert_launch_rejected(latest, r"another settings file than tillwise\.toml", settings_file=settings_file)


@pytest.mark.parametrize("argument", ["latest", "latest.txt"])
def test_latest_resolves_through_the_text_file_of_a_moved_windows_project(latest, argument):
    run_directory = latest.resolve()
    latest.unlink()
    latest.with_name("latest.txt").write_text(f"C:\\shop\\tillwise-out\\runs\\{run_directory.name}\n")
    assert read_campaign(launch_campaign(latest.with_name(argument), "summer")).run_dir == run_directory


def test_edit_in_a_copy_of_latest_is_rejected(project, tmp_path):
    latest_copy = shutil.copytree(project, tmp_path / "copy", symlinks=False) / "tillwise-out" / "latest"
    assign_csv_columns(latest_copy / "targets.csv", action="other")
    assert_launch_rejected(latest_copy, 'column "action"')


def test_copy_of_latest_is_launched_after_an_erasure(project, latest, tmp_path):
    erased_id, *expected_ids = read_customer_ids(latest / "targets.csv")
    project_copy = shutil.copytree(project, tmp_path / "copy", symlinks=False)
    erase_ids(project_copy / "tillwise.toml", erased_id)
    directory = launch_campaign(project_copy / "tillwise-out" / "latest", "summer")
    assert read_customer_ids(directory / "mailing.csv") == sorted(expected_ids)


def test_lists_saved_by_a_spreadsheet_are_launched(latest):
    expected_ids = sorted(read_customer_ids(latest / "targets.csv"))
    for name in ("targets.csv", "control.csv"):
        table = pd.read_csv(latest / name).round(2).sort_values("customer")
        table.to_csv(latest / name, sep=";", decimal=",", encoding="cp1252", errors="replace", index=False)
    assert read_customer_ids(launch_campaign(latest, "summer") / "mailing.csv") == expected_ids


@pytest.mark.parametrize(
    ("relative_path", "modify", "message"),
    [
        ("opt-outs.csv", os.remove, "do_not_contact file cannot be read"),
        ("tillwise.toml", lambda path: path.write_text("?"), "not valid TOML"),
        ("tillwise.toml", lambda path: replace_in_file(path, '"Contraceptives"', '"Beer"'), 'now exclude "Beer"'),
        ("tillwise-out/latest/targets.csv", drop_last_row, "Rows or columns were added to or removed"),
        ("tillwise-out/latest/targets.csv", lambda path: assign_csv_columns(path, offer_1="1"), 'column "offer_1"'),
        ("tillwise-out/latest/control.csv", lambda path: assign_csv_columns(path, customer="1"), 'column "customer"'),
        ("tillwise-out/latest/control.parquet", lambda path: path.write_text(""), "has changed since the run"),
        ("tillwise-out/latest/summary.json", os.remove, "has no summary.json"),
        (
            "tillwise-out/latest/summary.json",
            lambda path: replace_in_file(path, '"last_day": "2003-06', '"last_day": "2003-08'),
            "already run",
        ),
    ],
)
def test_modified_draft_or_settings_are_rejected(project, latest, relative_path, modify, message):
    modify(project / relative_path)
    assert_launch_rejected(latest, message)


def test_settings_without_a_campaign_table_are_rejected(settings_file, latest):
    settings_file.write_text(re.sub(r"(?ms)^\[campaign].*?(?=^\[|\Z)", "", settings_file.read_text()))
    assert_launch_rejected(latest, r"lacks the \[campaign] table")
