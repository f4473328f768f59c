"""Limits the failed attempts at a password, for each account name and for each client address."""

import math
import time
from http import HTTPStatus

from fastapi import HTTPException
from limits import RateLimitItemPerMinute
from limits.storage import MemoryStorage
from limits.strategies import MovingWindowRateLimiter

from tillwise.report.money import format_count_with_noun
from tillwise.web.accounts import normalize_account_name

WINDOW_MINUTES = 15
NAME_LIMIT = RateLimitItemPerMinute(5, WINDOW_MINUTES, namespace="name")
ADDRESS_LIMIT = RateLimitItemPerMinute(30, WINDOW_MINUTES, namespace="address")
SECONDS_PER_MINUTE = 60


class SignInLimiter:
    """Counts in memory, so a restart of the site resets the limits. Unknown names are limited like known ones."""

    def __init__(self) -> None:
        self._limiter = MovingWindowRateLimiter(MemoryStorage())

    def begin_attempt(self, name: str, client_address: str) -> None:
        """Count an attempt against `name` before it is verified, so that parallel requests cannot pass the limit.

        Raises:
            HTTPException: The name or the address has reached its limit.
        """
        if not self._limiter.test(ADDRESS_LIMIT, client_address):
            raise self._build_error(ADDRESS_LIMIT, client_address)
        if not self._limiter.hit(NAME_LIMIT, normalize_account_name(name)):
            raise self._build_error(NAME_LIMIT, normalize_account_name(name))

    def end_attempt(self, name: str, client_address: str, *, is_successful: bool) -> None:
        """Reset the count of `name` after a success, or count a failure against `client_address`."""
        if is_successful:
            self._limiter.clear(NAME_LIMIT, normalize_account_name(name))
        else:
            self._limiter.hit(ADDRESS_LIMIT, client_address)

    def _build_error(self, limit: RateLimitItemPerMinute, key: str) -> HTTPException:
        delay_seconds = max(1, math.ceil(self._limiter.get_window_stats(limit, key).reset_time - time.time()))
        delay = format_count_with_noun(math.ceil(delay_seconds / SECONDS_PER_MINUTE), "minute")
        message = f"There were too many wrong passwords. Try again in {delay}."
        return HTTPException(HTTPStatus.TOO_MANY_REQUESTS, message, {"Retry-After": str(delay_seconds)})
