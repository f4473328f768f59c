"""Private directories and atomic writes, on POSIX and against a stand-in for Windows."""

import os
import stat
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from tillwise.runtime.errors import UserError
from tillwise.runtime.errors.storage_errors import UnknownGroupError
from tillwise.services.run_lifecycle import log_traceback
from tillwise.storage import atomic, cleanup, directories, windows_acl
from tillwise.storage.atomic import write_atomically
from tillwise.storage.directories import add_directory_atomically, create_private_directory, restrict_new_files

USER = "*S-1-5-21-1-2-3-1001"
SYSTEM = "*S-1-5-18"
PRIVATE_ACL = {USER: "(OI)(CI)F", SYSTEM: "(OI)(CI)F"}

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no file modes")


class FakeWindowsTools:
    """Stands in for `whoami` and `icacls`. Every path starts with an inherited entry for all users."""

    def __init__(self):
        self.acls = {}
        self.exit_status = 0

    def run(self, command, **options):
        executable, *arguments = command
        assert executable.parent.name == "System32"
        if executable.name == "whoami.exe":
            assert arguments == ["/user", "/fo", "csv", "/nh"]
            return subprocess.CompletedProcess(command, 0, '"shop\\kim, a","S-1-5-21-1-2-3-1001"\n')
        assert executable.name == "icacls.exe"
        return subprocess.CompletedProcess(command, self.exit_status or self._run_icacls(*arguments), "")

    def _run_icacls(self, path, *arguments):
        acl = dict(self.acls.get(Path(path), {"Users": "inherited"}))
        option = None
        for argument in arguments:
            if argument == "/inheritance:r":
                acl = {account: rights for account, rights in acl.items() if rights != "inherited"}
            elif argument.startswith("/"):
                option = argument
            elif option == "/remove:g":
                del acl[argument]
            else:
                assert option == "/grant:r"
                account, rights = argument.split(":")
                if account not in (USER, SYSTEM, "SHOP\\Marketing Team", "sales"):
                    return 1332
                acl[account] = rights
        self.acls[Path(path)] = acl
        return 0


@pytest.fixture
def windows(monkeypatch):
    tools = FakeWindowsTools()
    for module in (directories, atomic):
        monkeypatch.setattr(module, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(windows_acl, "subprocess", tools)
    monkeypatch.setattr(atomic, "time", SimpleNamespace(sleep=lambda seconds: None))
    for name in ("geteuid", "chown", "chmod", "umask"):
        monkeypatch.delattr(os, name, raising=False)
    yield tools
    windows_acl._get_user_sid.cache_clear()


def get_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def fail_first_renames(monkeypatch, failure_count):
    """Make renames fail as they do on Windows while another process has a file open."""
    errors = [PermissionError()] * failure_count
    replace = Path.replace

    def replace_unless_open(source, target):
        if errors:
            raise errors.pop()
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", replace_unless_open)


@posix_only
def test_a_directory_and_its_files_are_closed_to_other_accounts(tmp_path):
    (tmp_path / "out").mkdir(mode=0o755)
    with restrict_new_files(None):
        (create_private_directory(tmp_path / "out", None) / "ids.csv").touch()
    assert (get_mode(tmp_path / "out"), get_mode(tmp_path / "out/ids.csv")) == (0o700, 0o600)


@posix_only
def test_a_shared_directory_and_its_files_are_open_to_the_group(tmp_path):
    group = tmp_path.group()
    with restrict_new_files(group):
        (create_private_directory(tmp_path / "out", group) / "ids.csv").touch()
    assert (get_mode(tmp_path / "out"), get_mode(tmp_path / "out/ids.csv")) == (0o2770, 0o660)


@posix_only
def test_an_unknown_group_is_refused(tmp_path):
    with pytest.raises(UnknownGroupError, match="no-such-group"):
        create_private_directory(tmp_path / "out", "no-such-group")


def test_on_windows_an_output_directory_and_the_error_log_are_restricted_to_the_user(tmp_path, windows):
    output_directory = tmp_path / "out"
    with cleanup.acquire_store(output_directory):
        log_traceback(output_directory, ValueError())
    assert windows.acls == {
        output_directory: PRIVATE_ACL,
        output_directory / "cache": PRIVATE_ACL,
        output_directory / "tillwise-error.log": {USER: "F", SYSTEM: "F"},
    }


def test_on_windows_only_the_current_share_with_group_has_access(tmp_path, windows):
    for group in ("SHOP\\Marketing Team", "sales"):
        create_private_directory(tmp_path, group)
        assert windows.acls[tmp_path] == PRIVATE_ACL | {group: "(OI)(CI)M"}
    create_private_directory(tmp_path, None)
    assert windows.acls[tmp_path] == PRIVATE_ACL


def test_on_windows_an_unknown_group_is_refused(tmp_path, windows):
    with pytest.raises(UnknownGroupError, match="no-such-group"):
        create_private_directory(tmp_path, "no-such-group")


def test_on_windows_a_colleagues_directory_is_accepted_but_a_new_one_must_be_restricted(tmp_path, windows):
    windows.exit_status = 5
    assert create_private_directory(tmp_path, "sales") == tmp_path
    with pytest.raises(PermissionError):
        create_private_directory(tmp_path / "new", "sales")
    assert not (tmp_path / "new").exists()


def test_on_windows_a_failure_of_icacls_stops_the_command(tmp_path, windows):
    windows.exit_status = 50
    with pytest.raises(UserError, match="cannot be made private: icacls exited with status 50"):
        create_private_directory(tmp_path, None)


def test_on_windows_a_directory_is_added_once_its_files_are_closed(tmp_path, windows, monkeypatch):
    def write_files(staging_directory):
        (staging_directory / "ids.csv").write_text("7")
        return "summer"

    fail_first_renames(monkeypatch, 2)
    assert (add_directory_atomically(tmp_path, write_files) / "ids.csv").read_text() == "7"


def test_on_windows_a_file_that_stays_open_keeps_its_content(tmp_path, windows, monkeypatch):
    path = tmp_path / "ids.csv"
    path.write_text("old")
    fail_first_renames(monkeypatch, 100)
    with pytest.raises(PermissionError), write_atomically(path) as temporary_path:
        temporary_path.write_text("new")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_concurrent_writers_do_not_share_a_temporary_file(tmp_path):
    path = tmp_path / "ids.csv"
    with write_atomically(path) as first_path:
        first_path.write_text("first")
        with write_atomically(path) as second_path:
            second_path.write_text("second")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["first"]
