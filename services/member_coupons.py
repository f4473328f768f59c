"""Gives coupons to a list's members. The contacts are funded first, so coupons never displace one."""

import pandas as pd

from tillwise.analysis.campaign.gains import Gains
from tillwise.analysis.ledger.text import is_in
from tillwise.analysis.offers.coupon_allocation import (
    CouponAllocation,
    assign_coupons_within_gains,
    compute_available_stock,
)
from tillwise.schemas.campaign_handoffs import StoredGains
from tillwise.schemas.campaign_tables import CouponDemand
from tillwise.schemas.stored_offers import CouponPredictions
from tillwise.services.target_selection import draw_campaign_members, load_gains
from tillwise.storage import store


def assign_member_coupons(
    predictions: CouponPredictions, members: pd.DataFrame, gains: Gains, budget: float | None
) -> CouponAllocation:
    """Allocate the coupons to a `SelectedMember` table, within their stock and the `budget` that the contacts leave."""
    buckets = map(store.read_frame, predictions.buckets)
    probabilities = pd.concat(bucket[is_in(bucket.customer, members.customer)] for bucket in buckets)
    coupons = store.read_frame(predictions.catalogue.coupons)
    return assign_coupons_within_gains(probabilities, members, gains, coupons, predictions.terms, budget)


def compute_coupon_demand(
    predictions: CouponPredictions, stored_gains: StoredGains, customer_ids: pd.Series
) -> CouponDemand:
    """Draw the `value` policy's list without a budget, and total its coupons. `customer_ids` is indexed by code."""
    spec = stored_gains.spec
    unbudgeted_spec = spec.model_copy(update={"campaign": spec.campaign.model_copy(update={"budget": None})})
    gains = load_gains(stored_gains)
    members = draw_campaign_members(unbudgeted_spec, gains, customer_ids, ranking=None).members
    coupon_totals = assign_member_coupons(predictions, members, gains, budget=None).by_coupon
    issued_totals = coupon_totals[coupon_totals.given > 0]
    contacts = members[members.contacted]
    rows = contacts.row.to_numpy()
    return CouponDemand(
        cost=coupon_totals.expected_cost.sum(),
        gross_gain=gains.margins[rows] @ gains.effects[rows, gains.get_action_indices(contacts.action)],
        stock_ratio=compute_available_stock(issued_totals).sum() / max(issued_totals.given.sum(), 1),
    )
