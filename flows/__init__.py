"""The Prefect flows, and the chains of tasks that they call.

Importing any of them disables Prefect's telemetry, for this process and for the servers that it starts.
"""

import os

NO_TELEMETRY_ENVIRONMENT = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
}
os.environ.update(NO_TELEMETRY_ENVIRONMENT)
