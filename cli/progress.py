"""Shows a run's progress on standard error: one live display in a terminal, and otherwise a line for each stage."""

import logging
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

lazy from rich.console import Console
lazy from rich.progress import Progress, SpinnerColumn, TaskID, TextColumn, TimeElapsedColumn
lazy from rich.table import Column

from tillwise.runtime.progress import progress_logger


@contextmanager
def show_progress(*, verbose: bool = False) -> Iterator[None]:
    """Display the progress records during the block. `verbose` prints a line for each task too."""
    with ExitStack() as stack:
        handler: logging.Handler
        if sys.stderr.isatty() and not verbose:
            handler = _LiveDisplayHandler(stack.enter_context(_create_display()))
        else:
            handler = logging.StreamHandler()
            handler.setLevel(logging.DEBUG if verbose else logging.INFO)
            handler.addFilter(lambda record: bool(record.getMessage()))
        progress_logger.setLevel(logging.DEBUG)
        progress_logger.propagate = False
        progress_logger.addHandler(handler)
        stack.callback(progress_logger.removeHandler, handler)
        yield


def _create_display() -> Progress:
    task_column = Column(no_wrap=True, overflow="ellipsis", ratio=1)
    return Progress(
        SpinnerColumn(finished_text=" "),
        TextColumn("{task.description}", markup=False),
        TimeElapsedColumn(),
        TextColumn("{task.fields[task_name]}", style="dim", markup=False, table_column=task_column),
        console=Console(stderr=True),
        expand=True,
        transient=True,
        redirect_stdout=False,
    )


class _LiveDisplayHandler(logging.Handler):
    """Keeps a row for each stage, with its elapsed time and its latest task. Other records are printed above."""

    def __init__(self, display: Progress) -> None:
        super().__init__()
        self._display = display
        self._rows: dict[str, TaskID] = {}

    def emit(self, record: logging.LogRecord) -> None:
        stage = getattr(record, "stage", None)
        if stage is None:
            if record.levelno >= logging.INFO:
                self._display.console.print(record.getMessage(), markup=False, highlight=False)
            return
        if stage not in self._rows:
            self._rows[stage] = self._display.add_task(stage, total=1, task_name="")
        if getattr(record, "is_stage_end", False):
            self._display.update(self._rows[stage], completed=1, task_name="")
        else:
            self._display.update(self._rows[stage], task_name=record.getMessage())
