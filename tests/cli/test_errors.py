"""A read-only output directory, through the command."""

import ctypes
import os
import subprocess
import sys
from datetime import date

import pytest
from project_fixtures import copy_project_with_run
from running import COMMAND

from tillwise.services.launch import launch_campaign
from tillwise.services.simulate_campaigns import simulate_campaigns

PR_CAPBSET_DROP = 24
CAP_DAC_OVERRIDE = 1


def drop_root_override():
    if os.geteuid() == 0 and sys.platform == "linux":  # root ignores file permissions
        ctypes.CDLL(None).prctl(PR_CAPBSET_DROP, CAP_DAC_OVERRIDE)


@pytest.mark.slow
def test_a_read_only_output_directory_is_reported_in_one_line(tmp_path):
    shop, run = copy_project_with_run(tmp_path)
    campaign = launch_campaign(run, "summer", date(2003, 7, 15), date(2003, 8, 31))
    simulate_campaigns([campaign], 0.3)
    subprocess.run(["chmod", "-R", "a-w", shop / "tillwise-out"], check=True)
    for arguments in (["measure", campaign], ["prune", "--cache"]):
        process = subprocess.run([*COMMAND, *arguments], cwd=shop, preexec_fn=drop_root_override, capture_output=True)
        (message,) = process.stderr.decode().splitlines()
        assert process.returncode in (1, 2)
        assert "tillwise-out" in message
        assert "Permission denied. " in message
