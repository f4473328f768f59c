"""Connects Prefect's result cache to the store: a cache policy, a serializer and the result storage."""

from dataclasses import dataclass
from typing import Any, Literal

from prefect.cache_policies import CachePolicy
from prefect.context import TaskRunContext
from prefect.filesystems import LocalFileSystem
from prefect.results import get_result_store
from prefect.serializers import Serializer

from tillwise.services.run_lifecycle import record_task_event
from tillwise.storage import cache
from tillwise.tasks.context import get_task_context, open_run_store


@dataclass
class InputsAndCodePolicy(CachePolicy):
    """Keys a result by the task, its arguments, and the source code."""

    def compute_key(self, task_ctx: TaskRunContext, inputs: dict[str, Any], flow_parameters: Any, **_: Any) -> str:
        with open_run_store() as run_fields:
            cache_key = cache.compute_cache_key(task_ctx.task.fn, inputs)
            record_task_event(run_fields["journal"], "needed", cache_key)
        return cache_key


class VerifyingJsonSerializer(Serializer):
    """Stores a result as JSON. Loading fails if a referenced file is missing or corrupt, so the task runs again."""

    type: Literal["tillwise-json"] = "tillwise-json"

    def dumps(self, obj: Any) -> bytes:
        return cache.encode_result(str(obj) if isinstance(obj, BaseException) else obj)

    def loads(self, blob: bytes) -> Any:
        with open_run_store():
            return cache.decode_result(blob, get_task_context().task.fn)


def persist_results_in_store() -> None:
    """Make the current flow, its sub-flows and their tasks persist their results in the open store."""
    get_result_store().result_storage = LocalFileSystem(basepath=str(cache.get_records_directory()))
