import errno
import os
import shutil

import pytest
from flow_runner import run_pipeline
from launching import assert_launch_rejected
from project_fixtures import read_customer_ids

from tillwise.runtime.errors import UserError
from tillwise.services import launch
from tillwise.services.launch import launch_campaign
from tillwise.storage.campaign_repository import list_campaigns


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def test_invalid_names_are_rejected(latest):
    for name in ("", ".", "..", "../up", "a/b", "a\\b", ".hidden", "x" * 61, "line\n"):
        assert_launch_rejected(latest, "Name the campaign", name=name)


def test_campaign_is_never_replaced_and_its_members_are_not_launched_again(latest):
    directory = launch_campaign(latest, "summer")
    expected_files = read_files(directory)
    with pytest.raises(UserError, match="never replaced"):
        launch_campaign(latest, "SUMMER")
    with pytest.raises(UserError, match='in the campaign "summer"'):
        launch_campaign(latest, "second")
    assert read_files(directory) == expected_files


def test_failed_write_leaves_no_campaign(latest, monkeypatch):
    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(launch, "write_exact_csv", raise_disk_full)
        assert_launch_rejected(latest, "No space left")
    assert launch_campaign(latest, "summer").is_dir()


@pytest.mark.skipif(os.name != "posix", reason="checks POSIX permission bits")
def test_only_the_owner_can_read_files_with_ids(project, latest):
    directory = launch_campaign(latest, "summer")
    paths = [directory, *directory.iterdir(), project / "tillwise-out" / "cache"]
    assert {path.stat().st_mode & 0o077 for path in paths} == {0}


def test_share_with_group_can_read_files_with_ids(settings_file, latest):
    group_name = pytest.importorskip("grp").getgrgid(os.getegid()).gr_name
    settings_file.write_text(f'share_with = "{group_name}"\n{settings_file.read_text()}')
    directory = launch_campaign(latest, "summer")
    assert {path.stat().st_mode & 0o047 for path in (directory.parent, directory, *directory.iterdir())} == {0o040}


@pytest.mark.parametrize("file_name", ["campaign.json", "groups.parquet"])
def test_damaged_campaign_stops_new_runs(settings_file, latest, file_name):
    (launch_campaign(latest, "summer") / file_name).write_text("?")
    with pytest.raises(UserError, match=f"{file_name} is missing or damaged"):
        run_pipeline(settings_file)


def test_copied_project_uses_its_own_opt_outs_and_campaigns(project, latest, tmp_path):
    project_copy = shutil.copytree(project, tmp_path / "copy", symlinks=True)
    opted_out_id = read_customer_ids(latest / "targets.csv")[0]
    (project_copy / "opt-outs.csv").write_text(f"card\n{opted_out_id}\n")
    directory = launch_campaign(project_copy / "tillwise-out" / "latest", "summer")

    assert directory == project_copy / "campaigns" / "summer"
    assert opted_out_id not in read_customer_ids(directory / "mailing.csv")
    assert list_campaigns(project / "campaigns") == []
