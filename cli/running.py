"""Runs the pipeline from the terminal.

Start-up is overlapped. The server process is spawned first. While it boots, this process resolves its lazy imports
and a background thread parses the sales. No eager import in this module may load Prefect, NumPy or Arrow, because
they read environment variables that `run_pipeline` sets.
"""

import io
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from contextvars import copy_context
from datetime import date
from pathlib import Path
from typing import Literal

import click

from tillwise.cli.errors import ExitStatus, exit_on_interrupt, format_os_error, format_user_error
from tillwise.cli.progress import show_progress
from tillwise.config.settings import Settings, load_settings
from tillwise.report.site_urls import SITE_URL_VARIABLE
from tillwise.runtime.errors import TransientError, UserError
from tillwise.runtime.process import (
    SCIKIT_LEARN_MODULES,
    SCIPY_MODULES,
    preload_modules,
    resume_garbage_collection,
    suspend_garbage_collection,
    tune_process,
)
from tillwise.runtime.progress import report_stage
from tillwise.server.environment import DATABASE_URL_VARIABLE, find_ignored_database_variable, silence_console_logs
from tillwise.server.launcher import Server, select_server
from tillwise.server.served_files import find_site_url
lazy from tillwise.report.terminal import format_run_summary
lazy from tillwise.schemas.summary import SUMMARY_FILE_NAME, RunSummary
lazy from tillwise.server.client import open_client
lazy from tillwise.server.pipeline import pipeline
lazy from tillwise.services.ingest.build_ledger import update_ledger
lazy from tillwise.services.output_directory import open_output_directory
lazy from tillwise.tasks.flow_states import read_outcome


def run_pipeline(
    settings_file: Path,
    *,
    output_directory: Path | None = None,
    only: Literal["targeting", "choice"] | None = None,
    as_json: bool = False,
    unattended: bool = False,
    start: date | None = None,
    verbose: bool = False,
) -> None:
    """Run the pipeline with progress output, and print the result. If any step failed, exit with its status."""
    suspend_garbage_collection()
    tune_process()
    settings = load_settings(settings_file, for_campaign=only != "choice")
    silence_console_logs()
    site_url = find_site_url(settings_file.resolve())
    if site_url is not None:
        os.environ.setdefault(SITE_URL_VARIABLE, site_url)
    resolved_directory = (output_directory or settings.out).resolve()
    with exit_on_interrupt(), select_server() as server:
        print_server_notice(server)
        with show_progress(verbose=verbose), open_output_directory(settings, resolved_directory, evict_first=True):
            if settings.transactions.path and not settings.cluster:
                _start_ledger_prefetch(settings)
            with report_stage("Start Prefect"):
                pipeline_flow = pipeline  # resolves the lazy import while the server boots
                if server.is_booting():  # otherwise the first computed task imports it, and a cached rerun never does
                    preload_modules(SCIKIT_LEARN_MODULES)
                resume_garbage_collection()
                server.wait_until_ready()
            with open_client(server):
                state = pipeline_flow(
                    config=str(settings_file.resolve()),
                    out=str(resolved_directory) if output_directory else None,
                    only=only,
                    unattended=unattended,
                    start=start,
                    return_state=True,
                )
    outcome = read_outcome(state)
    if outcome.result is not None:
        _print_summary(outcome.result, server, as_json)
    for error in outcome.errors:
        click.echo(_format_error(error), err=True)
    if outcome.errors:
        is_input_invalid = all(isinstance(error, UserError) for error in outcome.errors)
        sys.exit(ExitStatus.INVALID_INPUT if is_input_invalid else ExitStatus.FAILURE)


def print_server_notice(server: Server) -> None:
    """Tell the user, before anything is sent, if the history goes to an external server or ignores a setting."""
    if server.is_external:
        click.echo(
            f"Your Prefect settings name the server {server.api_url}. It will receive task names, states, logs, file "
            "paths and totals, but no customer's id or purchases.",
            err=True,
        )
        return
    ignored_variable = find_ignored_database_variable()
    if ignored_variable:
        click.echo(
            f"{ignored_variable} is ignored: Tillwise keeps its run history in its own database. To choose that "
            f"database, set {DATABASE_URL_VARIABLE}.",
            err=True,
        )


def _start_ledger_prefetch(settings: Settings) -> None:
    """Build the ledger in a background thread, so that the flow's tasks find it in the cache."""
    # The imports that both threads need are completed first, so that they cannot race.
    preload_modules(SCIPY_MODULES)
    build_ledger = update_ledger
    thread = threading.Thread(target=copy_context().run, args=(_call_quietly, build_ledger, settings), daemon=True)
    thread.start()


def _call_quietly(build_ledger: Callable[[Settings], object], settings: Settings) -> None:
    with suppress(Exception):  # the flow's own task raises the error again, and reports it
        build_ledger(settings)


def _print_summary(summary: RunSummary, server: Server, as_json: bool) -> None:
    lines = format_run_summary(summary)
    if server.ui_url:
        lines.append(f"In the UI: {server.ui_url}/runs/flow-run/{summary.flow_run}")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # the output's encoding may lack α or ¥
    click.echo("\n".join(lines), err=as_json)
    if as_json:
        click.echo((summary.run_dir / SUMMARY_FILE_NAME).read_bytes(), nl=False)


def _format_error(error: Exception) -> str:
    if isinstance(error, UserError):
        return format_user_error(error)
    if isinstance(error, TransientError | OSError):
        cause = format_os_error(error) if isinstance(error, OSError) else str(error)
        return f"{cause}\nRun again once that is fixed: finished tasks are not repeated."
    return f"Tillwise failed: {error}"
