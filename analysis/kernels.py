"""Compiles inner loops with numba, and runs them on threads.

Kernels release the GIL and run on plain threads, because numba's `workqueue` layer aborts when two flows enter it at
once. Work is split by the size of the data alone, so the number of cores never changes a result.
"""

import hashlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import event
from numba.extending import is_jitted

from tillwise.runtime.progress import report_compilation

FAST_MATH_FLAGS = {"reassoc", "contract", "arcp", "nsz", "nnan"}
DIGEST_LENGTH = 12


class _CompilationListener(event.Listener):
    """numba calls it only when its cache lacks the code."""

    def on_start(self, compilation: event.Event) -> None:
        report_compilation()

    def on_end(self, compilation: event.Event) -> None:
        pass


event.register("numba:compile", _CompilationListener())


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function` on first use. numba caches the code beside the source, or else in the user's cache."""
    function.__qualname__ += _hash_imported_kernels(function)
    # Without inlining, a callee has two copies that round differently, and a fresh compilation binds to the other one.
    compile_function = partial(numba.njit, nogil=True, forceinline=True, fastmath=FAST_MATH_FLAGS, error_model="numpy")
    try:
        return compile_function(function, cache=True)
    except RuntimeError:  # no writable cache directory, as in a read-only container
        return compile_function(function)


def _hash_imported_kernels(function: Callable[..., Any]) -> str:
    """Return a suffix for the cache name. numba notices changes to a kernel's own file, but not to its callees'."""
    callees = [value.py_func for value in function.__globals__.values() if is_jitted(value)]
    sources = [
        callee.__qualname__.encode() + Path(callee.__code__.co_filename).read_bytes()
        for callee in callees
        if callee.__module__ != function.__module__
    ]
    if not sources:
        return ""
    return "_" + hashlib.sha256(b"".join(sources)).hexdigest()[:DIGEST_LENGTH]


@cache
def _get_thread_pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS, thread_name_prefix="kernel")  # type: ignore[attr-defined]


def map_in_threads[Part, Result](function: Callable[[Part], Result], parts: Sequence[Part]) -> list[Result]:
    """Apply `function` to each part on a shared thread pool. A nested call from `function` could deadlock."""
    if len(parts) == 1:
        return [function(parts[0])]
    return list(_get_thread_pool().map(function, parts))


def split_by_size(item_count: int, max_size: int) -> list[slice]:
    """Split `item_count` items into consecutive slices of at most `max_size` items."""
    boundaries = [*range(0, item_count, max_size), item_count]
    return [slice(start, stop) for start, stop in pairwise(boundaries)]


def split_by_cost(costs: np.ndarray, part_count: int) -> list[slice]:
    """Split items into at most `part_count` consecutive slices of about equal total cost.

    Args:
        costs: Each item's cost in any unit, shape (item_count,).
        part_count: The largest number of slices.
    """
    cumulative_costs = np.cumsum(costs, dtype=np.float64)
    target_costs = cumulative_costs[-1] * np.arange(1, part_count) / part_count
    boundaries = np.unique([0, *np.searchsorted(cumulative_costs, target_costs), len(costs)])
    return [slice(start, stop) for start, stop in pairwise(boundaries)]
