"""Defines what every task and flow shares: the caching and retry options, and the wrapper of a task's body.

A task takes settings, plain values and `Ref`s, and returns its annotated type. Its arguments are its cache key, so it
receives only what it reads.
"""

import errno
from collections.abc import Callable
from functools import wraps
from typing import Any

from prefect import State
from prefect.cache_policies import NO_CACHE

from tillwise.runtime.process import SCIKIT_LEARN_MODULES, SCIPY_MODULES, preload_modules
from tillwise.runtime.progress import report_task
from tillwise.services.run_lifecycle import record_task_event
from tillwise.storage import cache
from tillwise.tasks.caching import InputsAndCodePolicy, VerifyingJsonSerializer
from tillwise.tasks.context import get_task_context, open_run_store, redact_error

TRANSIENT_ERRNOS = {errno.EAGAIN, errno.EBUSY, errno.EIO, errno.ESTALE, errno.ETIMEDOUT}  # typical of network disks
RETRY_DELAYS_SECONDS = [2, 10, 30]


def _is_transient_failure(task: Any, task_run: Any, state: State[Any]) -> bool:
    return isinstance(state.data, cache.DamagedResultError) or getattr(state.data, "errno", None) in TRANSIENT_ERRNOS


_RETRY_OPTIONS = {
    "retries": len(RETRY_DELAYS_SECONDS),
    "retry_delay_seconds": RETRY_DELAYS_SECONDS,
    "retry_condition_fn": _is_transient_failure,
}
CACHED_TASK: dict[str, Any] = {
    "cache_policy": InputsAndCodePolicy(),
    "persist_result": True,
    "result_serializer": VerifyingJsonSerializer(),
    **_RETRY_OPTIONS,
}
UNCACHED_TASK: dict[str, Any] = {"cache_policy": NO_CACHE, "persist_result": False, **_RETRY_OPTIONS}
FLOW_OPTIONS: dict[str, Any] = {"persist_result": False, "result_serializer": VerifyingJsonSerializer(), "retries": 0}


def with_task_context[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Decorate a task's body: open the store, report progress, and redact errors before Prefect logs them."""

    @wraps(function)
    def run_task_body(*args: P.args, **kwargs: P.kwargs) -> R:
        context = get_task_context()
        report_task(context.task_run.name)
        preload_modules(SCIPY_MODULES)
        with open_run_store() as run_fields:
            cache_policy = context.task.cache_policy
            if isinstance(cache_policy, InputsAndCodePolicy):
                cache_key = cache.compute_cache_key(context.task.fn, context.parameters)
                record_task_event(run_fields["journal"], "computed", cache_key)
                preload_modules(SCIKIT_LEARN_MODULES)  # only cached tasks use it, so a cached rerun never imports it
            try:
                return function(*args, **kwargs)
            except Exception as error:
                raise redact_error(error) from None

    return run_task_body
