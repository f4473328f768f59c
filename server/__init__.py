"""Starts, finds and stops the local Prefect server, and serves the deployments."""

import tillwise.flows  # noqa: F401  (disables telemetry)
