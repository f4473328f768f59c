"""Use cases, without Prefect: ingest, launch, measure, import, explain, erase and simulate."""
