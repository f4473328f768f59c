"""Builds small finished campaigns and simulated sales for the measurement tests."""

from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd

from tillwise.analysis.campaign.members import build_member_table
from tillwise.analysis.measurement.results import ObservedCampaign
from tillwise.analysis.measurement.spend import HISTORY_COLUMNS
from tillwise.config.campaign_settings import Action
from tillwise.config.version import FORMAT_VERSION
from tillwise.schemas.campaign_records import Campaign, Redeemed

CUSTOMER_COUNT = 600


def build_campaign_record(
    name="spring", start=date(2024, 1, 1), end=date(2024, 1, 28), actions=("contact",), margin=0.3, **terms
):
    """Return the record of a launched campaign. `terms` are the fields of each action."""
    action = Action(**{"uplift_bad": 0.1, "uplift_good": 0.1, "cost_per_contact": 2} | terms)
    return Campaign(
        format_version=FORMAT_VERSION,
        name=name,
        start=start,
        end=end,
        contacted=10,
        control=10,
        actions=dict.fromkeys(actions, action),
        stated_discounts=dict.fromkeys(actions, action.discount_per_contact),
        margin=margin,
        sales_until=start,
        run_dir=Path(),
        settings_file=Path(),
        settings={},
    )


def build_observed_campaign(
    contacted_spend, control_spend, month=1, *, discounts=None, net=None, columns=None, **terms
):
    """Return a finished campaign in which each member was expected to spend 100, and 10 more if contacted."""
    record = build_campaign_record(
        terms.pop("name", f"month {month}"), date(2024, month, 1), date(2024, month, 28), **terms
    )
    spend = np.array([*contacted_spend, *control_spend], float)
    cost = next(iter(record.actions.values())).cost
    members = pd.DataFrame(
        {
            "customer": np.arange(len(spend)).astype(str),
            "action": "contact",
            "chance": 0.5,
            "contacted": np.arange(len(spend)) < len(contacted_spend),
            "reason": "",
            "expected_spend": 100.0,
            "expected_gain": 10 * record.margin - cost,
        }
    )
    spend_columns = {"spend": spend} | dict.fromkeys(HISTORY_COLUMNS, 0.0) | (columns or {})
    members = build_member_table(members).assign(**spend_columns)
    return ObservedCampaign(record, members, Redeemed(discounts=discounts, net=net), balance_issue=None)


def build_adaptive_campaign(propensities, usual_spend, effects):
    """Draw a campaign from each action's `propensities`. A member spends `usual_spend`, noise, and their effect."""
    rng = np.random.default_rng(0)
    names = list(propensities)
    thresholds = np.column_stack(list(propensities.values())).cumsum(axis=1)
    action_indices = (rng.random((len(usual_spend), 1)) >= thresholds).sum(axis=1)
    actions = pd.Series(np.take([*names, None], action_indices), dtype="str")
    spend = usual_spend + rng.normal(0, 10, len(usual_spend))
    for name, effect in effects.items():
        spend += effect * (actions == name).to_numpy()
    columns = {"action": actions, "contacted": actions.notna(), "expected_spend": usual_spend, "spend_120": usual_spend}
    columns |= {f"propensity_{name}": values.astype(float) for name, values in propensities.items()}
    return build_observed_campaign(spend, [], columns=columns, actions=names)


def simulate_weekly_sales():
    """Return sales from January to April 2024, in which each customer spends a steady amount once a week."""
    rng = np.random.default_rng(0)
    usual_amounts = rng.uniform(20, 80, CUSTOMER_COUNT)
    frames = []
    for offset, day in enumerate(pd.date_range("2024-01-01", "2024-04-30")):
        customers = np.arange(offset % 7, CUSTOMER_COUNT, 7)
        amounts = usual_amounts[customers] + rng.normal(0, 1, len(customers))
        frames.append(pd.DataFrame({"customer": customers, "date": day, "amount": amounts.round(2)}))
    return pd.concat(frames, ignore_index=True)


def draw_groups(labels=("contact", "control"), seed=1):
    """Assign the customers of `simulate_weekly_sales` to `labels` at random."""
    groups = np.random.default_rng(seed).choice(labels, CUSTOMER_COUNT)
    return pd.DataFrame({"customer": np.arange(CUSTOMER_COUNT), "group": groups})


def select_top_half(sales, action="contact"):
    """Assign the customers who spend more than the median to `action`, and the others to the control group."""
    spend = sales.groupby("customer").amount.sum()
    return pd.DataFrame({"customer": spend.index, "group": np.where(spend > spend.median(), action, "control")})
