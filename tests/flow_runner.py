"""Runs flows and tasks in the test process, on a real Prefect server that starts on first use."""

import logging
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path

from prefect import flow
from prefect.context import SyncClientContext, TaskRunContext
from prefect.settings import (
    PREFECT_API_AUTH_STRING,
    PREFECT_API_URL,
    PREFECT_CLIENT_SERVER_VERSION_CHECK_ENABLED,
    PREFECT_LOGGING_TO_API_ENABLED,
    temporary_settings,
)

from tillwise.runtime.errors import InternalError
from tillwise.runtime.progress import progress_logger
from tillwise.schemas.run_context import RunContext
from tillwise.server import launcher
from tillwise.server.home import read_password
from tillwise.server.prefect_compat import flush_client_queues
from tillwise.services.ingest.build_ledger import update_ledger
from tillwise.services.run_lifecycle import current_run
from tillwise.storage import cleanup, store
from tillwise.storage.layout import ERROR_LOG
from tillwise.tasks.caching import persist_results_in_store
from tillwise.tasks.flow_states import get_result, read_outcome
from tillwise.tasks.options import FLOW_OPTIONS
lazy from tillwise.config.settings import load_settings
lazy from tillwise.flows.pipeline import pipeline

computed_task_names = []  # the names of the cached tasks that the latest call had to compute, in order of start
_session_resources = ExitStack()


def run_pipeline(settings_file, only="targeting", **options):
    """Run the whole pipeline and return its `Summary`. If a step failed, raise that step's error."""
    with _connect():
        outcome = read_outcome(pipeline(str(settings_file), only=only, **options, return_state=True))
    if not outcome.errors:
        return outcome.result
    error = outcome.errors[0]
    if isinstance(error, InternalError):
        settings = load_settings(Path(settings_file), for_campaign=False)
        _attach_error_log(error, Path(settings_file).parent / (options.get("out") or settings.out))
    raise error


def run_subflow(subflow, settings):
    """Build the ledger in the open store, run `subflow` on it, and return the result."""
    ledger = update_ledger(settings)

    def call_subflow():
        return get_result(subflow(ledger, current_run.get(), return_state=True))

    return _run_in_parent_flow(call_subflow, settings)


def run_in_flow(function, *arguments, **options):
    """Call a task, or a function that calls tasks, inside a flow on the open store. Return its result."""
    return _run_in_parent_flow(lambda: function(*arguments, **options), settings=None)


def stop_server():
    """Release the server, if this process has started it."""
    _session_resources.close()


def _run_in_parent_flow(function, settings):
    cache_directory = store.get_cache_directory()
    run = RunContext.model_construct(
        settings=settings,
        settings_file=Path(),
        out=cache_directory.parent,
        journal=cleanup.create_journal(cache_directory),
    )
    results = []
    errors = []

    def call_function():
        persist_results_in_store()
        try:
            results.append(function())
        except Exception as error:
            errors.append(error)

    token = current_run.set(run)
    try:
        with _connect():
            flow(call_function, name="test", **FLOW_OPTIONS)()
    finally:
        current_run.reset(token)
    if errors:
        _attach_error_log(errors[0], run.out)
        raise errors[0]
    return results[0]


def _attach_error_log(error, output_directory):
    """Show a bug's traceback in the test report. The tasks write it to a file, and raise an error without it."""
    log_file = output_directory / ERROR_LOG
    if isinstance(error, InternalError) and log_file.exists():
        error.add_note(log_file.read_text(encoding="utf-8"))


class _ComputedTaskRecorder(logging.Handler):
    """Appends to `computed`. A task reports its progress only when its body runs."""

    def emit(self, record):
        context = TaskRunContext.get()
        if record.levelno == logging.DEBUG and context is not None and context.task.persist_result:
            computed_task_names.append(context.task.name)


@cache
def _start_server():
    """Start the server, and return the Prefect settings that address it."""
    server = _session_resources.enter_context(launcher.acquire_server())
    _session_resources.callback(flush_client_queues, launcher.STOP_TIMEOUT_SECONDS)
    server.wait_until_ready()
    progress_logger.setLevel(logging.DEBUG)
    progress_logger.addHandler(_ComputedTaskRecorder())
    return {
        PREFECT_API_URL: server.api_url,
        PREFECT_API_AUTH_STRING: read_password(),
        PREFECT_CLIENT_SERVER_VERSION_CHECK_ENABLED: False,
        PREFECT_LOGGING_TO_API_ENABLED: False,
    }


@contextmanager
def _connect():
    """Point Prefect at the server for the block. The environment, which commands under test inherit, is unchanged."""
    computed_task_names.clear()
    with temporary_settings(_start_server()), SyncClientContext.get_or_create():
        yield
