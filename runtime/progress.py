"""Reports a run's progress as log records, which the command displays.

A stage's end is logged at INFO level, and its start and its tasks at DEBUG level. Each such record has the attribute
`stage`, and that of the end also has `is_stage_end`.
"""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

progress_logger = logging.getLogger("tillwise.progress")

_current_stage: ContextVar[str | None] = ContextVar("current_stage", default=None)


@contextmanager
def report_stage(name: str) -> Iterator[None]:
    """Report the block as a stage with its duration, and attribute the tasks inside it to that stage."""
    start_time = time.monotonic()
    token = _current_stage.set(name)
    report_task("")
    outcome = "stopped after"
    try:
        yield
        outcome = "done in"
    finally:
        _current_stage.reset(token)
        seconds = time.monotonic() - start_time
        progress_logger.info("%s: %s %.1f s", name, outcome, seconds, extra={"stage": name, "is_stage_end": True})


def report_task(name: str) -> None:
    """Report that a task of the current stage has started to compute."""
    progress_logger.debug("%s", name, extra={"stage": _current_stage.get()})


@cache  # once per process
def report_compilation() -> None:
    """Explain the delay that numba's compilation causes."""
    progress_logger.info("Compiling numerical code. This takes up to a minute, once after installing or upgrading.")
