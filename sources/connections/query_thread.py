"""Runs a database driver's blocking calls with a timeout.

libpq waits without limit for a server that has stopped responding, and so does its cancel request. A server-side
statement_timeout cannot end either wait. The calls therefore run on a daemon thread, which the caller can abandon.
`ThreadPoolExecutor` would not do: the interpreter joins its threads at exit.
"""

from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from queue import SimpleQueue
from threading import Lock, Thread
from typing import Any

CLOSE_TIMEOUT_SECONDS = 1


class QueryThread:
    """Runs the calls of one connection, one at a time."""

    def __init__(self) -> None:
        self._calls: SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = SimpleQueue()
        self._last_result: Future[Any] | None = None
        self._cancel: Callable[[], None] | None = None
        self._release: Callable[[], None] | None = None
        self._cleanup_lock = Lock()  # the connection must not be released during a cancel request
        self._thread = Thread(target=self._run_calls, name="database-query", daemon=True)
        self._thread.start()

    def call[T](self, function: Callable[[], T], timeout: float) -> T:
        """Return the result of `function`, or raise `TimeoutError` after `timeout` seconds."""
        result: Future[T] = Future()
        self._last_result = result
        self._calls.put((function, result))
        return result.result(timeout)

    def set_cleanup(self, *, cancel: Callable[[], None], release: Callable[[], None]) -> None:
        """Register what `close` calls: `cancel` if a call is still running, and `release` once it has returned."""
        self._cancel = cancel
        self._release = release

    def close(self) -> None:
        """Cancel a running call and release the connection, without waiting for an unresponsive server."""
        if self._last_result is not None and not self._last_result.done():
            Thread(target=self._cancel_call, name="database-cancel", daemon=True).start()
        self._calls.put(None)
        self._thread.join(CLOSE_TIMEOUT_SECONDS)

    def _run_calls(self) -> None:
        for function, result in iter(self._calls.get, None):
            try:
                result.set_result(function())
            except Exception as error:
                result.set_exception(error)
        with self._cleanup_lock, suppress(Exception):  # the caller already has the result or the first error
            self._cancel = None
            if self._release is not None:
                self._release()

    def _cancel_call(self) -> None:
        with self._cleanup_lock, suppress(Exception):
            if self._cancel is not None:
                self._cancel()
