"""Time a campaign's assignment and its what-if scenarios, on simulated gains.

Argument: the number of customers (100,000).
"""

import sys
from dataclasses import dataclass

import numpy as np
import pandas as pd

from benchmarks.harness import measure_best_time, print_table
from tillwise.analysis.campaign.gains import Gains
from tillwise.analysis.campaign.limits import build_limits
from tillwise.analysis.campaign.member_list import build_design_options, build_member_list, build_problem
from tillwise.analysis.campaign.what_if import build_scenario_table
from tillwise.config.campaign_settings import Action, CampaignSettings

MARGIN = 0.5
UPLIFT = 0.04
RELATIVE_INFORMATION_VALUE = 0.5  # of the effect
# The limits, per customer.
BUDGET = 0.3
TOTAL_CAP = 0.15
ACTION_CAP = 0.03


@dataclass(frozen=True)
class Case:
    action_count: int
    has_limits: bool
    shares: dict[str, float]


CASES = {
    "One action": Case(1, False, {}),
    "Six actions, binding limits": Case(6, True, {}),
    "The same with fixed shares": Case(6, True, {"control_share": 0.1, "explore_share": 0.05}),
}


def simulate_gains(customer_count: int, case: Case) -> Gains:
    generator = np.random.default_rng(0)
    spend = generator.lognormal(4, 1, customer_count)
    table = pd.DataFrame({"spend_bad": spend, "spend_good": 0.0, "margin": MARGIN})
    cap = int(ACTION_CAP * customer_count) if case.has_limits else None
    actions = {}
    for index in range(case.action_count):
        name = f"action{index}"
        uplift = UPLIFT * (1 + index / 4)
        actions[name] = Action(uplift_bad=uplift, uplift_good=uplift, cost_per_contact=1 + index / 2, max_contacts=cap)
        table[f"effect_{name}"] = uplift * spend * generator.lognormal(0, 0.4, customer_count)
        table[f"information_{name}"] = RELATIVE_INFORMATION_VALUE * table[f"effect_{name}"]
        table[f"allowed_{name}"] = True
    return Gains(table, actions)


def time_case(customer_count: int, case: Case) -> dict[str, str]:
    gains = simulate_gains(customer_count, case)
    limits = {"budget": BUDGET * customer_count, "max_contacts": int(TOTAL_CAP * customer_count)}
    terms = {"uplift_bad": 0, "uplift_good": 0, "cost_per_contact": 0, "margin": MARGIN}
    settings = CampaignSettings.model_validate(terms | case.shares | (limits if case.has_limits else {}))
    customer_ids = pd.Series(gains.table.index, dtype="str")

    def build_scenarios() -> pd.DataFrame:
        problem = build_problem(gains, np.arange(customer_count))
        options = build_design_options(gains, settings, ())
        return build_scenario_table(problem, build_limits(gains.actions, settings), options, list(gains.actions))

    assignment_time = measure_best_time(lambda: build_member_list(gains, customer_ids, None, settings, [0]))
    return {"Assignment": f"{assignment_time:.2f} s", "What-if": f"{measure_best_time(build_scenarios):.2f} s"}


def main(customer_count: int = 100_000) -> None:
    print_table([{"Case": name, **time_case(customer_count, case)} for name, case in CASES.items()])


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
