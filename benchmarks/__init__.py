"""Time, memory and quality beside the peers. `python -m benchmarks` runs them all."""
