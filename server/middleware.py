"""ASGI middleware for the local Prefect server."""

import asyncio
import random
import time
from collections import deque
from http import HTTPStatus

lazy from starlette.types import ASGIApp, Message, Receive, Scope, Send

RETRY_TIMEOUT_SECONDS = 20
INITIAL_BACKOFF_SECONDS = 0.02
MAX_BACKOFF_SECONDS = 1.0


class RetryOnBusyMiddleware:
    """Repeats a request to which Prefect responds with 503, as it does when two writers conflict in SQLite.

    The UI would drop the request silently, and Prefect's client would wait at least two seconds.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request_messages: list[Message] = []
        deadline = time.monotonic() + RETRY_TIMEOUT_SECONDS
        backoff_seconds = INITIAL_BACKOFF_SECONDS
        while not await self._attempt_request(scope, request_messages, receive, send, deadline):
            await asyncio.sleep(random.uniform(0, backoff_seconds))
            backoff_seconds = min(2 * backoff_seconds, MAX_BACKOFF_SECONDS)

    async def _attempt_request(
        self, scope: Scope, request_messages: list[Message], receive: Receive, send: Send, deadline: float
    ) -> bool:
        """Return whether a response was sent. `request_messages` accumulates the body, for replay in a retry."""
        can_retry = time.monotonic() <= deadline
        is_busy = False
        replay_queue = deque(request_messages)

        async def receive_with_replay() -> Message:
            if replay_queue:
                return replay_queue.popleft()
            message = await receive()
            if message["type"] == "http.request":
                request_messages.append(message)
            return message

        async def send_unless_busy(message: Message) -> None:
            nonlocal is_busy
            if can_retry and message.get("status") == HTTPStatus.SERVICE_UNAVAILABLE:
                is_busy = True
            if not is_busy:
                await send(message)

        try:
            await self._app(dict(scope), receive_with_replay, send_unless_busy)
        except Exception:  # Starlette sends the response first, and then raises the error that caused it
            if not is_busy:
                raise
        return not is_busy
