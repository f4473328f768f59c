"""Allocates a campaign's expected or redeemed discounts to its contacts."""

import pandas as pd

from tillwise.schemas.campaign_records import Campaign, Redeemed


def compute_discount_costs(campaign: Campaign, members: pd.DataFrame, redeemed: Redeemed) -> pd.Series:
    """Return the cost of each member's discount and coupons: actual where `redeemed` has it, and else expected."""
    coupon_costs = _scale_to_total(members.coupon_cost, redeemed.coupons, members.contacted, campaign.contacted)
    return _allocate_discounts(campaign, members, redeemed) + coupon_costs


def compute_reimbursement_per_contact(campaign: Campaign, members: pd.DataFrame, redeemed: Redeemed) -> float:
    """Return the mean amount that suppliers pay for a contact's coupons, in currency units."""
    return (redeemed.reimbursed or 0.0) / max(campaign.contacted, members.contacted.sum(), 1)


def compute_actual_discounts(campaign: Campaign, members: pd.DataFrame, redeemed: Redeemed) -> dict[str, float]:
    """Return each action's actual discount per contact, or nothing if the total is unknown.

    The total is split among the actions in proportion to their expected discounts.
    """
    if redeemed.discounts is None:
        return {}
    discounts = _allocate_discounts(campaign, members, redeemed)
    return discounts[members.contacted].groupby(members.action).mean().to_dict()


def map_actions(members: pd.DataFrame, values: dict[str, float]) -> pd.Series:
    """Return the value of each member's action, or NaN if `values` has none."""
    return members.action.astype("category").map(values).astype(float)


def get_expected_discounts(campaign: Campaign, members: pd.DataFrame) -> pd.Series:
    return map_actions(members, {name: action.discount_per_contact for name, action in campaign.actions.items()})


def _allocate_discounts(campaign: Campaign, members: pd.DataFrame, redeemed: Redeemed) -> pd.Series:
    contact_count = campaign.contacted + campaign.erased  # the user's total includes customers who were erased later
    expected = get_expected_discounts(campaign, members)
    return _scale_to_total(expected, redeemed.discounts, members.contacted, contact_count)


def _scale_to_total(expected: pd.Series, total: float | None, is_contacted: pd.Series, contact_count: int) -> pd.Series:
    """Scale the `expected` cost of each contact to the actual `total`, or split it evenly if none was expected.

    `total` covers `contact_count` contacts. The share of those who are no longer members is not charged.
    """
    if total is None:
        return expected
    weights = expected if expected[is_contacted].sum() > 0 else pd.Series(1.0, expected.index)
    mean_cost = total / max(contact_count, is_contacted.sum(), 1)
    return weights * mean_cost / weights[is_contacted].mean()
