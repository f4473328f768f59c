"""Applies the current opt-outs, addresses, bounces and product exclusions to the groups of a draft."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from tillwise.analysis.campaign.gains import get_consent_mask
from tillwise.analysis.campaign.members import restrict_members
from tillwise.analysis.ledger.text import is_in
from tillwise.config.campaign_settings import Action
from tillwise.config.settings import Settings
from tillwise.runtime.errors import UserError
from tillwise.schemas.stored_ledger import Ledger
from tillwise.services.addresses import find_reachable, read_mailing_columns
from tillwise.services.bounces import read_bounced_channels
from tillwise.services.drafts import Draft
from tillwise.services.mailing import (
    filter_offers,
    list_offerable_products,
    remove_offers,
    validate_coupon_products,
)
from tillwise.services.offer_restrictions import apply_age_limits, remove_coupons
from tillwise.storage import store
from tillwise.storage.campaign_repository import (
    list_campaigns,
)

type MasksByAction = dict[str, np.ndarray]
"""For each action, a mask of the members who may receive it."""


@dataclass(frozen=True)
class FinalGroups:
    """The members of a draft who can still be contacted, with the offers and coupons that can still be sent."""

    members: pd.DataFrame  # sorted by id
    details: pd.DataFrame  # the columns under [mailing]; its index includes that of `members`
    opted_out_count: int
    unreachable_count: int
    has_offers: bool
    has_coupons: bool
    are_products_withheld: bool


def finalize_groups(selected: pd.DataFrame, draft: Draft, ledger: Ledger, settings: Settings) -> FinalGroups:
    """Apply the current consent, addresses and product rules to both groups alike, so that they stay comparable."""
    consenting = restrict_members(
        selected, _find_consenting(selected, store.read_frame(ledger.customers), draft.actions)
    )
    if not consenting.contacted.any():
        raise UserError(f"Everybody on the list in {draft.directory} has opted out, so there is nothing to launch.")
    details = read_mailing_columns(settings, consenting.customer)
    members = restrict_members(consenting, _find_reachable_members(consenting, details, draft.actions, settings))
    members = members.sort_values("customer")
    if not members.contacted.any():
        raise UserError(
            f"Nobody on the list in {draft.directory} has an address in the customer table. Check its ids, and the "
            "columns under [mailing]."
        )

    has_offers = "offer_1" in members
    has_coupons = draft.summary.coupons is not None
    are_products_withheld = False
    if has_offers or has_coupons:
        are_products_withheld = settings.exclude.categories is None
        if are_products_withheld:
            members = remove_coupons(remove_offers(members))
        else:
            members = _apply_product_rules(members, draft, ledger, settings)
    return FinalGroups(
        members=members,
        details=details[list(dict.fromkeys(settings.mailing.columns))],
        opted_out_count=len(selected) - len(consenting),
        unreachable_count=len(consenting) - len(members),
        has_offers=has_offers and not are_products_withheld,
        has_coupons=has_coupons and not are_products_withheld,
        are_products_withheld=are_products_withheld,
    )


def _find_consenting(members: pd.DataFrame, customers: pd.DataFrame, actions: dict[str, Action]) -> MasksByAction:
    masks = {}
    for name, action in actions.items():
        consenting_ids = customers.customer[get_consent_mask(customers, action.channel)]
        masks[name] = np.asarray(is_in(members.customer, consenting_ids))
    return masks


def _find_reachable_members(
    members: pd.DataFrame, details: pd.DataFrame, actions: dict[str, Action], settings: Settings
) -> MasksByAction:
    bounces = read_bounced_channels(list_campaigns(settings.campaigns))
    masks = {}
    for name, action in actions.items():
        has_bounced = is_in(members.customer, bounces.customer[bounces.channel == action.channel])
        has_address = find_reachable(details, action.channel, settings.mailing)
        masks[name] = np.asarray(has_address) & ~np.asarray(has_bounced)
    return masks


def _apply_product_rules(members: pd.DataFrame, draft: Draft, ledger: Ledger, settings: Settings) -> pd.DataFrame:
    """Remove the offers that are no longer allowed, and validate the remaining offers and the coupons."""
    new_exclusions = set(settings.exclude.categories or ()) - set(draft.summary.settings.exclude.categories or ())
    if new_exclusions:
        raise UserError(
            f'The settings now exclude "{min(new_exclusions)}", which has influenced this run\'s offers. '
            "Run again, and launch that."
        )
    offerable_products = list_offerable_products(ledger, settings)
    if "offer_1" in members:
        members = filter_offers(members, offerable_products)
    coupon_products = None
    if draft.summary.coupons is not None:
        coupon_products = draft.read_table("coupon-products.parquet")
        validate_coupon_products(members, coupon_products, offerable_products)
    return apply_age_limits(members, coupon_products, ledger, settings)
