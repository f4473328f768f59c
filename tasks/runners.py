"""Runs sub-flows concurrently, and selects where their submitted tasks run: in threads, or on a Dask cluster."""

import logging
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from contextvars import copy_context
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from prefect import Flow
from prefect.states import Completed
from prefect.task_runners import TaskRunner, ThreadPoolTaskRunner
lazy from distributed import Client, LocalCluster
lazy from prefect_dask import DaskTaskRunner

from tillwise.config.operations import WORKER_THREAD_COUNT, Cluster
from tillwise.runtime.errors import TransientError, UserError
from tillwise.runtime.process import (
    SCIKIT_LEARN_MODULES,
    configure_allocator,
    enable_lazy_import_pickling,
    limit_library_threads,
    preload_modules,
)
from tillwise.runtime.progress import report_stage
from tillwise.server.prefect_compat import link_result_to_subflow, treat_resumption_as_retry
from tillwise.storage import cache
from tillwise.tasks.flow_states import get_result

CONNECT_TIMEOUT_SECONDS = 10
WORKER_TIMEOUT_SECONDS = 60
INTERRUPT_CHECK_SECONDS = 0.5
# Anyone who can reach a scheduler can run code on it, so a local one uses loopback and temporary TLS keys.
LOCAL_CLUSTER_OPTIONS: dict[str, Any] = {
    "threads_per_worker": 1,
    "host": "127.0.0.1",
    "security": True,
    "dashboard_address": "127.0.0.1:0",
    "scheduler_kwargs": {"dashboard": False},
    "silence_logs": logging.CRITICAL,
}


def submit_subflow[R](subflow: Flow[..., R], task_runner: TaskRunner[Any], *arguments: Any) -> Future[R]:
    """Start a sub-flow in a new thread, so that sub-flows overlap and Ctrl-C waits for none of them.

    Args:
        subflow: A flow that `convert_errors_to_state` decorates.
        task_runner: Runs the sub-flow's submitted tasks.
        arguments: The sub-flow's positional arguments. They are not sent to the server.
    """

    def run_subflow() -> R:
        # Prefect sends a plain argument to the server, up to 512 KB, but not one that is wrapped in a state.
        wrapped_arguments: list[Any] = [Completed(data=argument) for argument in arguments]
        configured_flow = subflow.with_options(task_runner=task_runner)
        with report_stage(str(subflow.flow_run_name)):
            state: Any = configured_flow(*wrapped_arguments, wait_for=arguments, return_state=True)
            result = get_result(state)
        link_result_to_subflow(result, state)
        return result

    treat_resumption_as_retry()
    executor = ThreadPoolExecutor(1)
    future = executor.submit(copy_context().run, run_subflow)
    executor.shutdown(wait=False)
    return future


def wait_for_result[R](future: Future[R]) -> R:
    """Return `future.result()`. It polls, because on Windows Ctrl-C cannot interrupt a wait that has no timeout."""
    while not future.done():
        wait([future], timeout=INTERRUPT_CHECK_SECONDS)
    return future.result()


@contextmanager
def open_task_runner(cluster: Cluster | None) -> Iterator[TaskRunner[Any]]:
    """Yield the task runner for the sub-flows: a thread pool, or one Dask cluster that they share."""
    limit_library_threads()
    if cluster is None:
        yield ThreadPoolTaskRunner(max_workers=WORKER_THREAD_COUNT)
        return
    if find_spec("prefect_dask") is None:
        raise UserError('[cluster] needs Dask. Install it with: pip install "tillwise[dask]"')
    enable_lazy_import_pickling()
    preload_modules(SCIKIT_LEARN_MODULES)  # pickling resolves lazy imports in the sub-flows' threads
    with ExitStack() as stack:
        address = cluster.address
        client_options = {"timeout": CONNECT_TIMEOUT_SECONDS, "set_as_default": False}
        if address is None:
            local_cluster = stack.enter_context(LocalCluster(n_workers=cluster.workers, **LOCAL_CLUSTER_OPTIONS))
            address = local_cluster.scheduler_address
            client_options["security"] = local_cluster.security
        try:
            client = stack.enter_context(Client(address, **client_options))
            client.wait_for_workers(1, WORKER_TIMEOUT_SECONDS)
        except TimeoutError:
            raise TransientError("The Dask cluster has no worker. Start one with `dask worker ADDRESS`.") from None
        except OSError:
            raise TransientError(f"No Dask scheduler responds at {address}, the address under [cluster].") from None
        except ValueError as error:
            raise UserError(f"The address under [cluster] is not a Dask scheduler's: {error}.") from None
        message_by_worker = client.run(_prepare_worker, cache.get_records_directory(), cache.compute_code_digest())
        error_messages = [message for message in message_by_worker.values() if message is not None]
        if error_messages:
            raise UserError(min(error_messages))
        yield DaskTaskRunner(address=address, client_kwargs=client_options)


def _prepare_worker(records_directory: Path, expected_code_digest: str) -> str | None:
    """Configure a Dask worker's process. Return an error message if it cannot run this pipeline's tasks."""
    limit_library_threads()
    configure_allocator()
    if cache.compute_code_digest() != expected_code_digest:
        return (
            "A Dask worker has another version of Tillwise, Python or a library, and could give other results. "
            "Install the same versions on every machine, and restart the workers."
        )
    if not records_directory.is_dir():
        return (
            f"A Dask worker cannot access {records_directory.parent}. "
            "Share the inputs and the output directory at the same paths."
        )
    return None
