"""Names the flows and their deployments. It imports no flow, so the server's process and the site may use it."""

import hashlib
import re
from enum import StrEnum
from pathlib import Path

NAME_DIGEST_LENGTH = 4


class FlowName(StrEnum):
    """The flows that have a deployment."""

    PIPELINE = "tillwise"
    LAUNCH = "tillwise-launch"
    DELIVER = "tillwise-deliver"
    MEASURE = "tillwise-measure"


def get_deployment_name(settings_file: Path) -> str:
    """Return the name that all deployments of an absolute `settings_file` share."""
    slug = re.sub(r"\W+", "-", f"{settings_file.parent.name} {settings_file.stem}").strip("-")
    path_digest = hashlib.sha256(bytes(settings_file)).hexdigest()[:NAME_DIGEST_LENGTH]
    return f"{slug}-{path_digest}"
