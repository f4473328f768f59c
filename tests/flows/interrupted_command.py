"""A script that runs `tillwise` and sends itself SIGINT at the moment when the choice sub-flow starts."""

import os
import signal
import time

from tillwise.cli import running
from tillwise.cli.main import main
lazy from tillwise.flows.choice import choice  # imports Prefect, which must follow `select_server`

original_run_pipeline = running.run_pipeline


def send_interrupt(flow, flow_run, state):
    os.kill(os.getpid(), signal.SIGINT)
    time.sleep(600)  # keeps the sub-flow in its hook until the process exits


def run_pipeline_with_interrupt(*arguments, **options):
    with running.select_server():
        choice.on_running(send_interrupt)
        original_run_pipeline(*arguments, **options)


if __name__ == "__main__":
    running.run_pipeline = run_pipeline_with_interrupt
    main()
