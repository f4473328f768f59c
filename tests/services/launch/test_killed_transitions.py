import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).with_name("killed_transitions.py")
KILLED = -9
PLANNED = ["2003-07-01"]
RESCHEDULED = ["2003-07-08"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="forks, and sends SIGKILL")
@pytest.mark.parametrize(
    "starts_by_transition",
    [
        {"approve": [], "launch": PLANNED, "reschedule": RESCHEDULED, "withdraw": RESCHEDULED},
        {"approve": [], "launch": PLANNED, "start_delivery": PLANNED, "deliver": PLANNED},
        {"reject": []},
    ],
    ids=lambda transitions: list(transitions)[-1],
)
def test_killed_transition_changes_nothing_and_can_be_repeated(settings_file, starts_by_transition):
    command = [sys.executable, "-P", SCRIPT, settings_file, *starts_by_transition]
    process = subprocess.run(command, capture_output=True, text=True, check=True)

    expected_states = []
    previous_starts = []
    for event_count, (name, starts) in enumerate(starts_by_transition.items(), start=1):
        expected_states.append([name, KILLED, event_count, previous_starts])
        expected_states.append([name, 0, event_count + 1, starts])
        previous_starts = starts
    distinct_lines = dict.fromkeys(process.stdout.splitlines())  # a launch has several writes
    assert list(map(json.loads, distinct_lines)) == expected_states, process.stderr
