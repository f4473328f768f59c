"""Shows a task's results in the Prefect UI."""

from collections.abc import Iterable
from typing import Any

import httpx
from prefect import get_run_logger
from prefect.artifacts import create_markdown_artifact
from prefect.client.schemas.filters import ArtifactFilter, FlowRunFilter
from prefect.runtime import deployment, flow_run

from tillwise.report.markdown import Artifact, format_value
from tillwise.tasks.context import get_task_context

KEY_PREFIX = "tillwise-"


def publish_artifacts(artifacts: Iterable[Artifact]) -> None:
    """Create the artifacts. Each then replaces the one with its key from an earlier attempt of the flow run."""
    for artifact in artifacts:
        key = KEY_PREFIX + artifact.key
        title = format_value(artifact.title)
        try:
            artifact_id = create_markdown_artifact(f"## {title}\n\n{artifact.markdown}", key=key, description=title)
            if deployment.id is not None:  # no other run can be retried
                _delete_replaced_artifacts(key, artifact_id)
        except httpx.HTTPError as error:
            get_run_logger().warning("The server rejected the artifact %r: %s", artifact.title, error)


def _delete_replaced_artifacts(key: str, newest_id: object) -> None:
    client = get_task_context().client
    artifacts: Any = client.read_artifacts(
        artifact_filter=ArtifactFilter(key={"any_": [key]}), flow_run_filter=FlowRunFilter(id={"any_": [flow_run.id]})
    )
    for artifact in artifacts:
        if artifact.id and artifact.id != newest_id:
            client.delete_artifact(artifact.id)
