# ruff: noqa: E402
"""The entry points of the launch, deliver and measure flows, for `tillwise serve` and workers."""

from tillwise.runtime.process import tune_process

tune_process()  # before Arrow and NumPy are imported

from tillwise.flows import campaigns
from tillwise.server.run_process import add_process_hooks, claim_submitted_run

claim_submitted_run()
launch = add_process_hooks(campaigns.launch)
deliver = add_process_hooks(campaigns.deliver)
measure = add_process_hooks(campaigns.measure)
