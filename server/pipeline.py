# ruff: noqa: E402
"""The pipeline's entry point for `tillwise run`, `tillwise serve` and workers, which give it a dedicated process."""

from tillwise.runtime.process import tune_process

tune_process()  # before Arrow and NumPy are imported

from tillwise.flows.pipeline import pipeline as pipeline_flow
from tillwise.server.run_process import add_process_hooks, claim_submitted_run

claim_submitted_run()
pipeline = add_process_hooks(pipeline_flow)
