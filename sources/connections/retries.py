"""Repeats a call to a remote system after a transient failure."""

from collections.abc import Callable

lazy import tenacity

from tillwise.runtime.errors import TransientError

ATTEMPT_COUNT = 3
FIRST_DELAY_SECONDS = 1.0  # doubles after each attempt


def call_with_retries[T](function: Callable[[], T]) -> T:
    """Return the result of the first call that raises no `TransientError`, or else raise the last one."""
    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(TransientError),
        stop=tenacity.stop_after_attempt(ATTEMPT_COUNT),
        wait=tenacity.wait_exponential(FIRST_DELAY_SECONDS),
        reraise=True,
    )
    return retrying(function)
