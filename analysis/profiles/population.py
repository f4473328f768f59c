"""Completes the profiles with the components that rank a customer among all others in the period."""

import numpy as np
import pandas as pd

from tillwise.analysis.ages import compute_ages
from tillwise.analysis.profiles.component_names import COMPONENTS, FOCUS_DECILES
from tillwise.analysis.profiles.customer_sums import divide_or_zero
from tillwise.analysis.profiles.labels import flag_good_customers
from tillwise.config.study_settings import ProfileSettings
from tillwise.runtime.errors.threshold_study_errors import NoActiveCustomersError
from tillwise.schemas.periods import Period
from tillwise.schemas.profile_tables import RfmThresholds

RFM_PASS_PERCENT = 30  # Appendix B: about this share of customers passes each test of the RFM rank
RFM_COLUMNS = ("days_since_last_purchase", "purchases")
DEMOGRAPHIC_COLUMNS = ("gender", "age", "birth_day")


def choose_rfm_thresholds(sums: pd.DataFrame, period: Period, settings: ProfileSettings) -> RfmThresholds:
    """Return the configured thresholds, or else those that the share of customers nearest to 30% passes.

    Args:
        sums: The `RFM_COLUMNS` of every customer in Period I.
        period: Period I.
        settings: May fix either threshold.
    """
    _validate_not_empty(sums, period)
    recent_days = settings.recent_days
    if recent_days is None:
        recent_days = _find_upper_threshold(sums.days_since_last_purchase.to_numpy())
    frequent_purchases = settings.frequent_purchases
    if frequent_purchases is None:
        frequent_purchases = -_find_upper_threshold(-sums.purchases.to_numpy())
    return RfmThresholds(recent_days=recent_days, frequent_purchases=frequent_purchases)


def complete_profile(
    sums: pd.DataFrame, customers: pd.DataFrame, period: Period, rfm_thresholds: RfmThresholds
) -> pd.DataFrame:
    """Build the period's `Profile` table, with all 36 components.

    Args:
        sums: The `BucketSums` of every bucket.
        customers: The ledger's `DEMOGRAPHIC_COLUMNS`, by customer code.
        period: The period of `sums`.
        rfm_thresholds: From Period I.
    """
    _validate_not_empty(sums, period)
    sums = sums.sort_values("customer", ignore_index=True)
    components = {name: values.to_numpy() for name, values in sums.items()}
    spend = components["spend"]
    purchases = components["purchases"]
    items = components["items"]
    is_recent = components["days_since_last_purchase"] <= rfm_thresholds.recent_days
    is_frequent = purchases >= rfm_thresholds.frequent_purchases
    demographics = customers.iloc[components["customer"]]
    components |= {
        "rfm_rank": is_recent.astype(np.float64) + is_frequent + flag_good_customers(spend, RFM_PASS_PERCENT),
        "spend_per_purchase": spend / purchases,
        "items_per_purchase": items / purchases,
        "spend_per_item": divide_or_zero(spend, items),
        "off_day_share": components["off_day_purchases"] / purchases,
        "working_day_purchases": purchases - components["off_day_purchases"],
        "gender": demographics.gender.to_numpy(),
        "age": compute_ages(demographics, period.end_day),
    }
    for number, name in enumerate(FOCUS_DECILES, start=1):
        focus_spend = components.get(f"focus_spend_{number}")
        components[name] = np.full(len(sums), np.nan) if focus_spend is None else compute_deciles(focus_spend)
    return pd.DataFrame({name: components[name] for name in ("customer", *COMPONENTS)}, copy=False)


def compute_deciles(spend: np.ndarray) -> np.ndarray:
    """Return 0 for the top tenth of a category's buyers, 0.9 for the last, and 1 for non-buyers. Ties are equal.

    >>> compute_deciles(np.array([5, 1, 1, 0, 9]))
    array([0.2, 0.5, 0.5, 1. , 0. ])
    """
    is_buyer = spend > 0
    _, level_index, level_counts = np.unique(spend[is_buyer], return_inverse=True, return_counts=True)
    buyer_count = len(level_index)
    higher_spender_counts = buyer_count - level_counts.cumsum()
    deciles = np.ones(len(spend))
    deciles[is_buyer] = 10 * higher_spender_counts[level_index] // max(buyer_count, 1) / 10
    return deciles


def _validate_not_empty(sums: pd.DataFrame, period: Period) -> None:
    if sums.empty:
        raise NoActiveCustomersError(str(period))


def _find_upper_threshold(values: np.ndarray) -> int:
    """Return the value for which the share of `values` at or below it is nearest to `RFM_PASS_PERCENT`."""
    levels, counts = np.unique(values, return_counts=True)
    return int(levels[np.abs(100 * counts.cumsum() - RFM_PASS_PERCENT * len(values)).argmin()])
