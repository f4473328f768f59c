"""Gives task code access to the current run, in the flow's process and on Dask workers."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from prefect.context import TaskRunContext
from prefect.runtime import flow_run

from tillwise.runtime.errors import InternalError, TransientError, UserError
from tillwise.services.run_lifecycle import current_run, log_traceback
from tillwise.storage import store
from tillwise.storage.layout import CACHE_DIRECTORY, ERROR_LOG

REPORTED_FRAME_COUNT = 4


@contextmanager
def open_run_store() -> Iterator[dict[str, Any]]:
    """Open the run's store, and yield the fields of its `RunContext`. A Dask worker reads the flow's parameters.

    Raises:
        KeyError: No run is open.
    """
    run_fields = dict(current_run.get() or flow_run.parameters["run"])
    with store.open_store(run_fields["out"] / CACHE_DIRECTORY):
        yield run_fields


def get_task_context() -> TaskRunContext:
    """Return Prefect's context of the running task."""
    context = TaskRunContext.get()
    assert context is not None
    return context


def redact_error(error: Exception) -> Exception:
    """Return an error that is safe to log.

    An unexpected error's message may quote a customer id, so it is replaced by its code location. Its traceback is
    saved in the output directory.
    """
    if isinstance(error, UserError | TransientError | OSError | InternalError):
        return error
    error_name = type(error).__name__
    if type(error).__module__.startswith("distributed."):  # Dask is optional, so its errors cannot be imported here
        return TransientError(
            f"The Dask cluster could not finish a task ({error_name}). A worker that keeps dying usually "
            "lacks memory: see the workers' logs."
        )
    with suppress(KeyError), open_run_store() as run_fields:  # no run is open before the settings are loaded
        log_traceback(run_fields["out"], error)
    frames = traceback.extract_tb(error.__traceback__)[-REPORTED_FRAME_COUNT:]
    location = " > ".join(f"{Path(frame.filename).name}:{frame.lineno}" for frame in frames)
    return InternalError(f"{error_name} at {location}. See {ERROR_LOG} in the output directory.")
