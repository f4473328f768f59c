"""Thin Prefect tasks, and the one store that validates, writes and caches their hand-offs."""
