"""Computes a list's published tables, and its expected cost and profit."""

from collections.abc import Mapping
from datetime import date

import numpy as np
import pandas as pd

from tillwise.analysis.campaign.gains import HOLDOUT, Gains
from tillwise.schemas.campaign_summary import (
    ActionSummary,
    BindingLimit,
    EmptyListReason,
    LimitKind,
    ListTotals,
    PolicyName,
    SuppressionSummary,
)

COST_DECIMALS = 8  # removes floating-point error from a sum of decimal costs


def add_expected_values(members: pd.DataFrame, gains: Gains, coupons: pd.DataFrame | None) -> pd.DataFrame:
    """Add each member's `rank`, `expected_spend`, `expected_gain`, `effect`, `cost`, `margin` and `coupons`."""
    rows = members.row.to_numpy()
    actions = gains.get_action_indices(members.action)
    effects = gains.effects[rows, actions]
    costs = gains.action_costs[actions]
    if coupons is not None:
        members = members.merge(coupons, how="left").fillna({"coupon_cost": 0.0})
        costs = costs + members.coupon_cost
    return members.assign(
        rank=members.groupby("contacted").cumcount() + 1,
        expected_spend=gains.spend[rows],
        expected_gain=gains.margins[rows] * effects - costs,
        margin=gains.margins[rows],
        effect=effects,
        cost=costs,
    )


def build_score_table(customer_ids: pd.Series, gains: Gains, forecast: pd.DataFrame) -> pd.DataFrame:
    """Build the `CustomerScore` table. `forecast` is the `CustomerForecast` table, with `store` names if known."""
    columns = {
        "customer": customer_ids,
        "stage": forecast.stage,
        "expected_spend": gains.spend,
        "chance_active": forecast.chance_active,
        "next_visit": forecast.next_visit.astype("int32[pyarrow]").astype("date32[pyarrow]"),
        "store": forecast.get("store", pd.Series(index=forecast.index, dtype="str")),
    }
    for index, name in enumerate(gains.actions):
        columns[f"gain_{name}"] = gains.net[:, index]
    return pd.DataFrame(columns)


def build_store_table(home_stores: pd.Series, gains: Gains, contacts: pd.DataFrame) -> pd.DataFrame:
    """Build the `StoreList` table, by descending number of contacts."""
    totals = contacts.groupby("store").agg(
        contacts=("rank", "size"), expected_spend=("expected_spend", "sum"), expected_profit=("expected_gain", "sum")
    )
    customer_counts = home_stores[gains.eligible].value_counts().sort_index().rename("customers")
    table = pd.concat([customer_counts, totals.reindex(customer_counts.index, fill_value=0)], axis=1).reset_index()
    return table.sort_values("contacts", ascending=False, kind="stable", ignore_index=True)


def compute_totals(members: pd.DataFrame) -> ListTotals:
    """Count both groups, and sum the contacts' cost and expected profit."""
    contacts = members[members.contacted]
    return ListTotals(
        contacts=len(contacts),
        control=len(members) - len(contacts),
        cost=round(contacts.cost.sum(), COST_DECIMALS),
        expected_profit=contacts.expected_gain.sum(),
    )


def compute_expected_uplift(members: pd.DataFrame) -> float | None:
    """Return the contacts' expected effect as a fraction of their expected spend, or None if that is 0."""
    effect, spend = members.loc[members.contacted, ["effect", "expected_spend"]].sum()
    return effect / spend if spend else None


def compute_break_even_uplift(contacts: pd.DataFrame) -> float | None:
    """Return the uniform uplift at which the contacts repay their cost, or None if they have no expected margin."""
    gross_margin = contacts.margin @ contacts.expected_spend
    return contacts.cost.sum() / gross_margin if gross_margin > 0 else None


def compute_mean_margin(gains: Gains) -> float | None:
    """Return all customers' margin, weighted by their expected spend, or None unless it is positive."""
    gross_margin = gains.margins @ gains.spend
    return float(gross_margin / gains.spend.sum()) if gross_margin > 0 else None


def compute_effect_margin(contacts: pd.DataFrame) -> float:
    """Return the contacts' mean margin, weighted by the size of their effects if they have any."""
    weights = contacts.effect.abs()
    if weights.any():
        return float(np.average(contacts.margin, weights=weights))
    return float(contacts.margin.mean()) if len(contacts) else 0.0


def summarize_actions(
    members: pd.DataFrame, gains: Gains, campaigns_by_action: Mapping[str, tuple[str, ...]]
) -> list[ActionSummary]:
    """Summarize each action's members. `campaigns_by_action` names the campaigns that its model was trained on."""
    summaries = []
    total_spend = gains.spend.sum()
    for index, (name, action) in enumerate(gains.actions.items()):
        action_members = members[members.action == name]
        summary = ActionSummary(
            name=name,
            terms=action,
            uplift=compute_expected_uplift(action_members),
            learnt_from=campaigns_by_action.get(name, ()),
            mean_uplift=gains.effects[:, index].sum() / total_spend if total_spend else None,
            **dict(compute_totals(action_members)),
        )
        summaries.append(summary)
    return summaries


def summarize_suppressions(
    gains: Gains, members: pd.DataFrame, release_dates: Mapping[str, date]
) -> list[SuppressionSummary]:
    """Count the suppressed customers by cause, in descending order of the number who are worth a contact."""
    is_forgone = _has_forbidden_gain(gains)
    is_forgone[members.row[~members.explore]] = False
    table = gains.table.assign(is_forgone=is_forgone)
    suppressed = table[table.in_audience & (table.held_by != HOLDOUT)]
    counts = suppressed.groupby("held_by").is_forgone.agg(["size", "sum"])
    counts = counts.sort_values("sum", ascending=False, kind="stable")
    return [
        SuppressionSummary(by=cause, customers=count, worth_a_contact=forgone_count, free_from=release_dates.get(cause))
        for cause, count, forgone_count in counts.itertuples()
    ]


def diagnose_empty_list(
    gains: Gains, limit: BindingLimit | None, *, requested_policy: str, chosen_policy: str, has_measurements: bool
) -> EmptyListReason:
    """Return why nobody was selected, apart from exploration."""
    is_only_exploration_limited = chosen_policy == PolicyName.NOBODY or (
        chosen_policy == PolicyName.VALUE and not (gains.net[gains.allowed] > 0).any()
    )
    if limit is not None and not is_only_exploration_limited:
        return EmptyListReason.BUDGET if limit.setting == LimitKind.BUDGET else EmptyListReason.CONTACT_LIMIT
    if chosen_policy != PolicyName.NOBODY and _has_forbidden_gain(gains)[gains.table.in_audience].any():
        return EmptyListReason.ALL_SUPPRESSED
    if requested_policy == PolicyName.NOBODY:
        return EmptyListReason.NOBODY_REQUESTED
    if has_measurements:
        return EmptyListReason.MEASURED_UNPROFITABLE
    if not gains.effects.any():
        return EmptyListReason.NO_UPLIFT
    if chosen_policy == PolicyName.NOBODY:
        return EmptyListReason.BACKTEST_LOSS
    if chosen_policy == PolicyName.VALUE:
        return EmptyListReason.ASSUMED_UNPROFITABLE
    return EmptyListReason.BELOW_THRESHOLD


def compute_top_spenders_profit(gains: Gains, members: pd.DataFrame, last_spend: np.ndarray) -> float | None:
    """Return the expected profit if the same contacts went to the last period's top spenders instead.

    The most expensive action goes to the highest spenders, and the exploration contacts are unchanged.

    Args:
        gains: The expected gains.
        members: The result of `add_expected_values`.
        last_spend: Each customer's spend in the last period, shape (customer_count,).

    Returns:
        The profit, or None if the list has only exploration members.
    """
    targets = members[~members.explore]
    if targets.empty:
        return None
    exploration = members[members.explore]
    is_unassigned = np.ones(len(last_spend), bool)
    is_unassigned[exploration.row] = False
    order = np.argsort(-last_spend, kind="stable")
    profit = exploration.expected_gain[exploration.contacted].sum()
    action_names = list(gains.actions)
    for action in np.argsort(-gains.action_costs, kind="stable"):
        is_contacted = targets.contacted[targets.action == action_names[action]]
        is_available = is_unassigned & gains.allowed[:, action]
        rows = order[is_available[order]][: len(is_contacted)]
        if len(rows):
            is_unassigned[rows] = False
            profit += gains.net[rows, action].sum() * is_contacted.mean()
    return float(profit)


def _has_forbidden_gain(gains: Gains) -> np.ndarray:
    """Return True for each customer with a profitable action that they may not receive."""
    return np.asarray(((gains.net > 0) & ~gains.allowed).any(axis=1))
