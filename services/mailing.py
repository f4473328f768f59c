"""Builds the sender's table: ids, actions, the offers that are still allowed, and columns of the customer table."""

import numpy as np
import pandas as pd

from tillwise.analysis.ledger.text import is_in
from tillwise.analysis.offers.eligibility import build_catalogue
from tillwise.config.settings import Settings
from tillwise.runtime.errors import UserError
from tillwise.schemas.stored_ledger import Ledger
from tillwise.sources.offer_files import read_offer_rules
from tillwise.storage import store

OFFER_AND_COUPON_COLUMNS = r"^(offer_\d+(_name|_kind)?|coupon_\d+)$"
OFFER_COLUMN_SUFFIXES = ("", "_name", "_kind")


def build_mailing(contacts: pd.DataFrame, campaign_name: str, details: pd.DataFrame) -> pd.DataFrame:
    """Build the rows of `mailing.csv`, which disclose no score, rank or reason.

    Args:
        contacts: The contacted members, sorted by id so that their order discloses no ranking.
        campaign_name: The value of the `campaign` column.
        details: The columns to copy from the customer table. Its index includes that of `contacts`.
    """
    mailing = contacts[["customer"]].assign(campaign=campaign_name, action=contacts.action)
    mailing = mailing.join(contacts.filter(["store"]))
    mailing = mailing.join(contacts.filter(regex=OFFER_AND_COUPON_COLUMNS))
    details = details.rename(columns={name: f"{name} (customer table)" for name in mailing})
    return mailing.join(details)


def list_offerable_products(ledger: Ledger, settings: Settings) -> pd.Series:
    """Return the ids of the products that may be offered. Those of an excluded category are not in the ledger."""
    if ledger.products is None:
        return pd.Series([], dtype="str")
    categories = store.read_frame(ledger.categories).category if ledger.categories else pd.Series([], dtype="str")
    catalogue = build_catalogue(store.read_frame(ledger.products), categories)
    return catalogue["product"][read_offer_rules(catalogue, settings).allowed]


def remove_offers(members: pd.DataFrame) -> pd.DataFrame:
    return members.drop(columns=members.filter(regex="^offer_").columns)


def filter_offers(members: pd.DataFrame, offerable_products: pd.Series) -> pd.DataFrame:
    """Remove from each slate the products that are not in `offerable_products`, and shift the rest to the left."""
    offers = members.filter(regex=r"^offer_\d+$")
    is_allowed = offers.isin(offerable_products.tolist()).to_numpy()
    slot_order = (~is_allowed).argsort(axis=1, kind="stable")
    for suffix in OFFER_COLUMN_SUFFIXES:
        columns = [name + suffix for name in offers]
        if columns[0] not in members:
            continue
        allowed_values = members[columns].where(is_allowed).to_numpy()
        shifted_values = np.take_along_axis(allowed_values, slot_order, axis=1)
        members = members.assign(**pd.DataFrame(shifted_values, members.index, columns, dtype="str"))
    return members


def validate_coupon_products(
    members: pd.DataFrame, coupon_products: pd.DataFrame, offerable_products: pd.Series
) -> None:
    """Raise a `UserError` if an assigned coupon has no offerable product left.

    Such a coupon cannot simply be removed, because its cost has influenced the selection.
    """
    assigned_coupons = set(members.filter(regex=r"^coupon_\d+$").stack().dropna())
    valid_coupons = set(coupon_products.coupon[is_in(coupon_products["product"], offerable_products)])
    invalid_coupons = assigned_coupons - valid_coupons
    if invalid_coupons:
        raise UserError(
            f'The products of the coupon "{min(invalid_coupons)}" are now excluded, or may no longer be offered. '
            "Take it out of the coupons' file, run again, and launch that."
        )
