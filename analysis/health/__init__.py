"""Detects damaged exports: sales that are readable but incomplete, duplicated, rescaled or under other ids.

A search of the daily totals proposes anomalies. Each is kept only if a second measure, which ordinary trade would not
move in the same way, confirms it. `materiality` then decides whether it would change a list or a measurement.
"""
