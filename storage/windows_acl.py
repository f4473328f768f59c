"""Restricts access to files and directories on Windows, which has access control lists in place of modes."""

import csv
import errno
import os
import subprocess
from functools import cache
from pathlib import Path

from tillwise.runtime.errors import UserError
from tillwise.runtime.errors.storage_errors import UnknownGroupError

ERROR_ACCESS_DENIED = 5  # icacls exits with the Win32 error code
ERROR_NONE_MAPPED = 1332  # no account has the given name
SYSTEM_SID = "S-1-5-18"  # the operating system's own account, which backup software uses
INHERITED_BY_CONTENTS = "(OI)(CI)"
FULL_CONTROL = "F"
MODIFY = "M"
GROUP_MARKER = ".shared-with"  # names the group that was last granted access, so that it can be revoked


def restrict_acl(path: Path, group: str | None) -> None:
    """Replace the inherited permissions of `path` by access for the current user, the system and `group`.

    What is created in a directory later inherits these permissions.

    Raises:
        PermissionError: The current user may not change the permissions of `path`.
        UnknownGroupError: Windows does not know `group`.
        UserError: `icacls` failed for another reason.
    """
    inheritance = INHERITED_BY_CONTENTS if path.is_dir() else ""
    grants = [f"*{sid}:{inheritance}{FULL_CONTROL}" for sid in (_get_user_sid(), SYSTEM_SID)]
    if group:
        grants.append(f"{group}:{inheritance}{MODIFY}")
    result = _run_system_tool("icacls.exe", str(path), "/inheritance:r", "/grant:r", *grants)
    if group and result.returncode == ERROR_NONE_MAPPED:
        raise UnknownGroupError(group)
    _validate_exit_status(result, path)
    if path.is_dir():
        _revoke_previous_group(path, group)


def _revoke_previous_group(directory: Path, group: str | None) -> None:
    marker = directory / GROUP_MARKER
    previous_group = marker.read_text(encoding="utf-8") if marker.exists() else ""
    if previous_group.casefold() == (group or "").casefold():
        return
    if previous_group:
        result = _run_system_tool("icacls.exe", str(directory), "/remove:g", previous_group)
        if result.returncode != ERROR_NONE_MAPPED:  # a deleted group has no members left
            _validate_exit_status(result, directory)
    marker.write_text(group or "", encoding="utf-8")


def _validate_exit_status(result: subprocess.CompletedProcess[str], path: Path) -> None:
    if result.returncode == ERROR_ACCESS_DENIED:
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))
    if result.returncode:
        raise UserError(
            f"{path} cannot be made private: icacls exited with status {result.returncode}. "
            "Choose a directory on an NTFS drive."
        )


@cache
def _get_user_sid() -> str:
    """Return the current user's security identifier, which unlike a name does not depend on domain or language."""
    result = _run_system_tool("whoami.exe", "/user", "/fo", "csv", "/nh")
    result.check_returncode()
    _name, sid = next(csv.reader(result.stdout.strip().splitlines()))
    return sid


def _run_system_tool(name: str, *arguments: str) -> subprocess.CompletedProcess[str]:
    """Run a tool by its full path, because Git for Windows puts another `whoami` on the search path."""
    executable = Path(os.environ.get("SYSTEMROOT", r"C:\Windows")) / "System32" / name
    return subprocess.run([executable, *arguments], capture_output=True, text=True, errors="replace", check=False)
