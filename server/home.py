"""Locates the per-user state of the local server: Prefect's database, the password and the log."""

import os
import secrets
from pathlib import Path

import click
from filelock import FileLock

PRIVATE_DIRECTORY_MODE = 0o700  # on Windows, `mkdir` turns this mode into an ACL that new files inherit
PRIVATE_FILE_MODE = 0o600
PASSWORD_BYTES = 24


def get_home_directory() -> Path:
    """Return Tillwise's directory for this user, creating it if necessary."""
    directory = Path(os.environ.get("TILLWISE_HOME") or click.get_app_dir("tillwise", roaming=False)).absolute()
    directory.mkdir(mode=PRIVATE_DIRECTORY_MODE, parents=True, exist_ok=True)
    return directory


def get_prefect_home() -> Path:
    """Return the `PREFECT_HOME` of the local server and its clients, creating it if necessary."""
    directory = get_home_directory() / "prefect"
    directory.mkdir(mode=PRIVATE_DIRECTORY_MODE, exist_ok=True)
    return directory


def get_log_file() -> Path:
    """Return the file that receives the output of local servers and of Prefect's runner."""
    return get_home_directory() / "server.log"


def get_password_file() -> Path:
    """Return the file that `read_password` reads."""
    return get_home_directory() / "password"


def read_password() -> str:
    """Return the local server's `user:password` string, which is generated on first use."""
    path = get_password_file()
    with FileLock(path.with_suffix(".lock")):
        path.touch(mode=PRIVATE_FILE_MODE)
        password = path.read_text(encoding="utf-8").strip()
        if not password:
            password = f"tillwise:{secrets.token_urlsafe(PASSWORD_BYTES)}"
            path.write_text(f"{password}\n", encoding="utf-8")
    return password
