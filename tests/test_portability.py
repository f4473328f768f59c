"""The main commands need nothing from `os` or `signal` that Windows lacks."""

import json
import os
import subprocess

import pytest
from running import COMMAND
from stored_projects import copy_stored_project, find_files_with_id, read_customer_ids

TIMEOUT_SECONDS = 600

# Python imports this in every process, the server's included. Other packages still get the removed attributes, since
# they select their POSIX branch by platform: `Popen.kill` is portable, but needs SIGKILL on Linux.
SITE_CUSTOMIZE = """
import os
import signal
import sys

POSIX_ONLY_NAMES = {
    os: "chown fchown lchown fork getegid geteuid getgid getgroups getpgid getpgrp getuid killpg mkfifo nice setpgid "
    "setsid statvfs sync umask",
    signal: "alarm pause pthread_kill setitimer SIGALRM SIGCONT SIGHUP SIGKILL SIGPIPE SIGQUIT SIGSTOP SIGUSR1 SIGUSR2",
}


def remove_attributes(module, names):
    removed = {name: vars(module).pop(name) for name in names if name in vars(module)}

    def get_removed_attribute(name):
        caller_package = sys._getframe(1).f_globals.get("__name__", "").partition(".")[0]
        if name not in removed or caller_package in ("tillwise", "__main__"):
            raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
        return removed[name]

    module.__getattr__ = get_removed_attribute


for module, names in POSIX_ONLY_NAMES.items():
    remove_attributes(module, names.split())
"""


@pytest.mark.slow
def test_a_campaign_is_made_and_a_customer_is_erased_without_posix_only_attributes(tmp_path):
    project_directory = copy_stored_project(2, tmp_path / "shop")
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "sitecustomize.py").write_text(SITE_CUSTOMIZE)
    environment = os.environ | {
        "PYTHONPATH": str(tmp_path / "site"),
        "TILLWISE_HOME": str(tmp_path / "home"),
        "PREFECT_HOME": str(tmp_path / "home" / "prefect"),
    }

    def run_process(*command):
        result = subprocess.run(
            command,
            cwd=project_directory,
            env=environment,
            capture_output=True,
            encoding="utf-8",
            timeout=TIMEOUT_SECONDS,
        )
        assert result.returncode == 0, result.stderr
        return result.stdout

    assert run_process(COMMAND[0], "-c", "import os; print(hasattr(os, 'geteuid'))") == "False\n"
    run_process(*COMMAND, "check", "tillwise.toml")
    run_process(*COMMAND, "run", "tillwise.toml")
    run_process(*COMMAND, "launch", "tillwise-out/latest", "--name", "july")
    customer_id = read_customer_ids(project_directory / "campaigns/july/mailing.csv")[0]
    explanation = json.loads(run_process(*COMMAND, "explain", "tillwise.toml", customer_id, "--json"))
    assert explanation["campaigns"][-1]["name"] == "july"
    run_process(*COMMAND, "forget", "tillwise.toml", customer_id, "--yes")
    assert find_files_with_id(project_directory, customer_id) == ["sales.csv"]
