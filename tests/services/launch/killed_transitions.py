"""Takes a draft through its life cycle, and kills each transition before each of its writes in turn.

Usage: killed_transitions.py SETTINGS_FILE TRANSITION...

After each attempt it prints the transition, the exit status, the length of the trail and the campaigns' starts as JSON.
Every step runs in a forked process, so that the imports are paid for once.
"""

import json
import os
import signal
import sys
from datetime import date
from itertools import count
from pathlib import Path

from tillwise.services import approval, campaign_lifecycle, launch, reschedule  # noqa: F401
from tillwise.storage.campaign_repository import list_campaigns

settings_file = Path(sys.argv[1])
latest = settings_file.parent / "tillwise-out" / "latest"
campaigns_directory = settings_file.parent / "campaigns"
directory = campaigns_directory / "summer"

TRANSITIONS = {
    "approve": lambda: approval.approve_draft(settings_file, latest, name="summer", actor="manager"),
    "reject": lambda: approval.reject_draft(settings_file, latest, actor="manager"),
    "launch": lambda: approval.launch_approved_draft(settings_file, latest),
    "reschedule": lambda: reschedule.reschedule_campaign(directory, date(2003, 7, 8), actor="manager"),
    "start_delivery": lambda: campaign_lifecycle.record_delivery_started(directory, actor="manager", destination="a"),
    "deliver": lambda: campaign_lifecycle.record_delivered(directory, actor="manager", destination="a"),
    "withdraw": lambda: campaign_lifecycle.withdraw_campaign(directory, actor="manager"),
}


def run_in_child(function, *arguments):
    """Return the child's exit status, which is negative after a signal."""
    process_id = os.fork()
    if process_id == 0:
        function(*arguments)
        sys.stdout.flush()
        os._exit(0)
    return os.waitstatus_to_exitcode(os.waitpid(process_id, 0)[1])


def run_until_rename(transition, fatal_rename_number):
    rename_numbers = count(1)

    def kill_at_rename(event, arguments):
        is_campaign_write = event == "os.rename" and campaigns_directory in Path(arguments[1]).parents
        if is_campaign_write and next(rename_numbers) == fatal_rename_number:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(kill_at_rename)
    transition()


def print_state(name, exit_status):
    trail = approval.get_draft_status(settings_file, latest).trail
    starts = [str(campaign.start) for _, campaign in list_campaigns(campaigns_directory, include_withdrawn=True)]
    print(json.dumps([name, exit_status, len(trail), starts]))


for name in sys.argv[2:]:
    for rename_number in count(1):
        exit_status = run_in_child(run_until_rename, TRANSITIONS[name], rename_number)
        run_in_child(print_state, name, exit_status)
        if exit_status != -signal.SIGKILL:
            break
