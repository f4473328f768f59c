"""A script for `test_options`: a flow whose task raises each kind of error."""

import errno
import json
import sys
from pathlib import Path

from prefect import flow, task
from prefect.runtime import flow_run

from tillwise.runtime.errors import UserError
from tillwise.services.run_lifecycle import open_run
from tillwise.tasks.caching import persist_results_in_store
from tillwise.tasks.options import CACHED_TASK, FLOW_OPTIONS, with_task_context

attempts = []


@task(task_run_name="Raise {kind}", **CACHED_TASK | {"retry_delay_seconds": 0.01})
@with_task_context
def raise_error(kind: str) -> str:
    attempts.append(kind)
    if kind == "disk" and attempts.count(kind) == 3:
        return "done"
    secret = "card " + "4711"
    raise {"disk": OSError(errno.EIO, "I/O"), "user": UserError("No.", [secret]), "bug": KeyError(secret)}[kind]


@flow(**FLOW_OPTIONS)
def run_tasks():
    with open_run(Path(sys.argv[1]), None, for_campaign=False):
        persist_results_in_store()
        states = [raise_error(kind, return_state=True).name for kind in ("disk", "disk", "user", "bug")]
        print(json.dumps([flow_run.id, states, attempts]))


if __name__ == "__main__":
    run_tasks()
