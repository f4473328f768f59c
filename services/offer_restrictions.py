"""Applies the restrictions on offers and coupons to a draft's members at launch."""

import pandas as pd

from tillwise.analysis.ages import compute_ages
from tillwise.analysis.ledger.text import is_in
from tillwise.analysis.offers.age_limits import compute_age_limits
from tillwise.analysis.offers.eligibility import build_catalogue
from tillwise.config.settings import Settings
from tillwise.runtime.errors.offers_errors import UnderageOfferError
from tillwise.schemas.periods import to_day
from tillwise.schemas.stored_ledger import Ledger
from tillwise.services.coupon_stock import COUPON_COLUMN_PATTERN
from tillwise.services.mailing import filter_offers
from tillwise.sources.offer_files import read_offer_rules
from tillwise.storage import store

OFFER_COLUMN_PATTERN = r"^offer_\d+$"


def remove_coupons(members: pd.DataFrame) -> pd.DataFrame:
    """Return the members without coupons, and with the coupons' expected cost added back to `expected_gain`."""
    if "coupon_cost" not in members:
        return members
    coupon_columns = members.filter(regex=COUPON_COLUMN_PATTERN).columns
    expected_gain = members.expected_gain + members.coupon_cost
    return members.drop(columns=coupon_columns).assign(expected_gain=expected_gain, coupon_cost=0.0)


def apply_age_limits(
    members: pd.DataFrame, coupon_products: pd.DataFrame | None, ledger: Ledger, settings: Settings
) -> pd.DataFrame:
    """Return the members without the offers for which they are too young, by the current ages and age limits.

    Args:
        members: Has `customer`, `contacted`, and any columns `offer_N` and `coupon_N`.
        coupon_products: The run's `CoveredProduct` table, or None if no coupons are mailed.

    Raises:
        UnderageOfferError: A contacted customer is too young for a coupon. It cannot be removed, because its cost has
            influenced the selection.
    """
    if ledger.products is None:
        return members
    customers = store.read_frame(ledger.customers, ["customer", "age", "birth_day"])
    customers = customers[is_in(customers.customer, members.customer)]
    last_day = to_day(ledger.summary.last_day) if ledger.summary.last_day else None
    ages = members.customer.map(pd.Series(compute_ages(customers, last_day), customers.customer))
    if ages.isna().all():
        return members

    category_names = store.read_frame(ledger.categories).category if ledger.categories else pd.Series([], dtype="str")
    catalogue = build_catalogue(store.read_frame(ledger.products), category_names)
    product_limits = pd.Series(compute_age_limits(read_offer_rules(catalogue, settings)), catalogue["product"])

    if coupon_products is not None:
        coupon_limits = coupon_products["product"].map(product_limits).groupby(coupon_products.coupon).max()
        coupons = members.filter(regex=COUPON_COLUMN_PATTERN)
        is_underage = _is_too_young(coupons, coupon_limits, ages).any(axis=1) & members.contacted
        if is_underage.any():
            raise UnderageOfferError(int(is_underage.sum()))

    offers = members.filter(regex=OFFER_COLUMN_PATTERN)
    if offers.empty:
        return members
    permitted_offers = offers.mask(_is_too_young(offers, product_limits, ages))
    return filter_offers(members.assign(**permitted_offers), catalogue["product"])


def _is_too_young(item_ids: pd.DataFrame, age_limits: pd.Series, ages: pd.Series) -> pd.DataFrame:
    """Return whether each row's age is below the limit of each of its items. An unknown age never is."""
    return pd.DataFrame({column: ages < item_ids[column].map(age_limits).astype(float) for column in item_ids})
