"""Formats errors for the terminal, and handles interrupts."""

import errno
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum

import click

from tillwise.runtime.errors import UserError
from tillwise.runtime.process import exit_immediately, list_stop_signals

PERMISSION_ADVICE = "Give this account permission to use it, or run as its owner."
DISK_SPACE_ADVICE = "Free some space, for example with `tillwise prune`."
ADVICE_BY_ERRNO = {
    errno.EACCES: PERMISSION_ADVICE,
    errno.EPERM: PERMISSION_ADVICE,
    errno.ENOSPC: DISK_SPACE_ADVICE,
    errno.EDQUOT: DISK_SPACE_ADVICE,
    errno.EROFS: "Make the disk writable, or choose another output directory.",
}


class ExitStatus(IntEnum):
    SUCCESS = 0
    FAILURE = 1
    INVALID_INPUT = 2  # the settings or the data
    INTERRUPTED = 130


def format_user_error(error: UserError) -> str:
    """Return the message, followed by its examples on indented lines."""
    return "\n  ".join([str(error), *error.examples])


def format_os_error(error: OSError) -> str:
    """Return the file name, the cause and, for a common cause, the fix."""
    if not error.strerror:
        return str(error)
    prefix = f"{error.filename}: " if error.filename else ""
    advice = ADVICE_BY_ERRNO.get(error.errno or 0, "")
    return f"{prefix}{error.strerror}. {advice}".strip()


@contextmanager
def exit_on_interrupt() -> Iterator[None]:
    """Exit on Ctrl-C or SIGTERM, after the block's clean-up but without waiting for other threads."""
    for stop_signal in list_stop_signals():
        signal.signal(stop_signal, signal.default_int_handler)
    try:
        yield
    except KeyboardInterrupt:
        click.echo("Stopped. The next run resumes from here.", err=True)
        exit_immediately(ExitStatus.INTERRUPTED)
