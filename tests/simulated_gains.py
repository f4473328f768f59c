"""Simulates customers' gains from two actions, and draws lists from them."""

import numpy as np
import pandas as pd

from tillwise.analysis.campaign.gains import Gains, compute_assumed_effects
from tillwise.analysis.campaign.member_list import build_member_list
from tillwise.config.campaign_settings import Action, CampaignSettings

MARGIN = 0.5
UPLIFT_BAD = 0.03
UPLIFT_GOOD_BY_ACTION = {"letter": 0.03, "gift": 0.12}
ALLOWED_PROBABILITY = 0.9
RELATIVE_INFORMATION_VALUE = 0.5  # of the assumed effect


def simulate_gains(customer_count=2000, *, costs=(1, 3), caps=(None, None), effect_scale=1):
    """Simulate a letter with a uniform uplift and, if there are two `costs`, a gift that favours high spenders."""
    generator = np.random.default_rng(0)
    spend = generator.lognormal(4, 1, customer_count)
    spend_good = spend * spend / (spend + generator.lognormal(5.5, 0.5, customer_count))
    table = pd.DataFrame({"spend_good": spend_good, "spend_bad": spend - spend_good, "margin": MARGIN})
    actions = {}
    for (name, uplift_good), cost, cap in zip(UPLIFT_GOOD_BY_ACTION.items(), costs, caps, strict=False):
        actions[name] = Action(uplift_bad=UPLIFT_BAD, uplift_good=uplift_good, cost_per_contact=cost, max_contacts=cap)
    effects = compute_assumed_effects(table, actions)
    for index, name in enumerate(actions):
        table[f"effect_{name}"] = effects[:, index] * effect_scale
        table[f"information_{name}"] = effects[:, index] * RELATIVE_INFORMATION_VALUE
        table[f"allowed_{name}"] = generator.random(customer_count) < ALLOWED_PROBABILITY
    return Gains(table, actions)


def build_settings(**overrides):
    return CampaignSettings(uplift_bad=0, uplift_good=0, cost_per_contact=0, margin=MARGIN, **overrides)


def draw_list(gains, randomization_key=0, *, ranking=None, experiment_actions=(), **overrides):
    customer_ids = pd.Series(gains.table.index, dtype="str")
    settings = build_settings(**overrides)
    return build_member_list(gains, customer_ids, ranking, settings, [randomization_key], experiment_actions)


def select_list(gains, randomization_key=0, **arguments):
    """Return the members, with the `cost` and `gain` of their action and whether it is `allowed`."""
    members = draw_list(gains, randomization_key, **arguments).members
    pairs = (members.row.to_numpy(), gains.get_action_indices(members.action))
    return members.assign(cost=gains.action_costs[pairs[1]], gain=gains.net[pairs], allowed=gains.allowed[pairs])
