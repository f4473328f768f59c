"""Holds every process-wide setting: native thread pools, the memory allocator, garbage collection, imports and exit."""

import copyreg
import ctypes
import gc
import operator
import os
import platform
import signal
import sys
import threading
import warnings
from importlib import import_module
from types import LazyImportType
from typing import Any, NoReturn

lazy from threadpoolctl import threadpool_limits

CPU_COUNT = os.process_cpu_count() or 1
MAX_OPENMP_THREADS = 8
BLAS_THREAD_VARIABLES = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
STOP_SIGNAL_NAMES = ("SIGINT", "SIGTERM", "SIGBREAK")  # SIGBREAK is Ctrl-Break, and exists only on Windows

# The modules in each group import each other, directly or through their dependencies.
SCIPY_MODULES = ("scipy.sparse", "scipy.linalg", "scipy.special")
SCIKIT_LEARN_MODULES = ("sklearn.linear_model", "sklearn.metrics")

UNUSED_OPTIONAL_MODULES = ("dask.dataframe", "geopandas", "httpx._main", "hypothesis")

# Parameters of glibc's mallopt, from malloc.h.
M_TRIM_THRESHOLD = -1
M_MMAP_THRESHOLD = -3
M_ARENA_MAX = -8
TRIM_THRESHOLD_BYTES = 256 * 2**20
MMAP_THRESHOLD_BYTES = 32 * 2**20
GC_ALLOCATION_THRESHOLD = 50_000

_import_lock = threading.Lock()


def tune_process() -> None:
    """Configure a process that runs only Tillwise. Call it before Arrow is imported."""
    limit_library_threads()
    configure_allocator()
    block_unused_imports()
    warnings.filterwarnings("ignore", module=r"sklearn\.")  # advice on solvers, which an analyst cannot act on


def limit_library_threads() -> None:
    """Allow one BLAS thread per task thread. More would only spin, and make sums depend on the machine."""
    if all(os.environ.get(name) == "1" for name in BLAS_THREAD_VARIABLES):
        return
    for name in BLAS_THREAD_VARIABLES:
        os.environ[name] = "1"
    os.environ.setdefault("OMP_NUM_THREADS", str(min(CPU_COUNT, MAX_OPENMP_THREADS)))  # Arrow reads it too
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    if "numpy" in sys.modules:  # BLAS has already read the variables
        threadpool_limits(1, user_api="blas")


def configure_allocator() -> None:
    """Make all threads, Arrow and NumPy share one heap, so that a task reuses what the previous one freed.

    It has an effect only with glibc. A targeting run on the simulated drugstore (64,453 customers, two cores) peaks at
    706 MB with these settings and at 955 MB without them, server included (medians of three runs).
    """
    if sys.platform != "linux" or platform.libc_ver()[0] != "glibc":
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(M_ARENA_MAX, 1)
    libc.mallopt(M_MMAP_THRESHOLD, MMAP_THRESHOLD_BYTES)
    libc.mallopt(M_TRIM_THRESHOLD, TRIM_THRESHOLD_BYTES)
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")


def block_unused_imports() -> None:
    """Make the optional imports of pandera and httpx fail, as they do where those packages are not installed.

    With the dask extra and Hypothesis installed, a targeting run on the simulated drugstore (64,453 customers, two
    cores) takes 13.4 s with this, and 14.3 s without it (medians of three runs).
    """
    for name in UNUSED_OPTIONAL_MODULES:
        sys.modules.setdefault(name, None)  # type: ignore[arg-type]


def suspend_garbage_collection() -> None:
    """Stop collecting until `resume_garbage_collection`. Imports allocate millions of objects and free almost none.

    A targeting run on the simulated drugstore (64,453 customers, two cores) takes 11.9 s with this in the command and
    the server, and 12.8 s without it (medians of three alternating runs).
    """
    gc.disable()


def resume_garbage_collection() -> None:
    """Exclude the objects that exist now from every later collection, and collect new ones less often."""
    gc.freeze()
    gc.set_threshold(GC_ALLOCATION_THRESHOLD)
    gc.enable()


def preload_modules(module_names: tuple[str, ...]) -> None:
    """Import modules in one thread, while any other thread that calls this function waits.

    Two threads that enter an import cycle at different modules receive partially initialised modules. `lazy import`
    does not prevent that, so call this before concurrent code first uses SciPy or scikit-learn.
    """
    with _import_lock:
        for name in module_names:
            import_module(name)


def enable_lazy_import_pickling() -> None:
    """Make an unresolved `lazy import` pickle as the object that it names.

    A task is sent to a Dask worker by value, with the globals that it refers to, and pickle rejects a lazy one.
    """
    copyreg.pickle(LazyImportType, _reduce_lazy_import)


def _reduce_lazy_import(lazy_import: Any) -> tuple[Any, ...]:
    return operator.getitem, ([lazy_import.resolve()], 0)


def list_stop_signals() -> list[int]:
    """Return those of the signals that ask a process to stop which this platform has."""
    return [getattr(signal, name) for name in STOP_SIGNAL_NAMES if hasattr(signal, name)]


def exit_immediately(status: int) -> NoReturn:
    """End the process without joining its threads or unloading its libraries. Files must already be closed."""
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)
