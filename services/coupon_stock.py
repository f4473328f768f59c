"""Shares each coupon's stock among campaigns whose dates overlap."""

from collections.abc import Iterable
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd

from tillwise.analysis.offers.redemptions import normalize_codes
from tillwise.runtime.errors.offers_errors import CouponStockError
from tillwise.schemas.campaign_records import Campaign
from tillwise.schemas.periods import Period
from tillwise.storage import campaign_repository

COUPON_COLUMN_PATTERN = r"^coupon_\d+$"


def count_issued_coupons(
    codes: pd.Series, other_campaigns: Iterable[tuple[Path, Campaign]], start: date, end: date
) -> pd.DataFrame:
    """Count the coupons that were issued by the campaigns that share a day with `start` to `end`, inclusive.

    Args:
        codes: The coupons to count. Letter case and leading zeros are ignored, as they are in redemptions.
        other_campaigns: Each stored campaign's directory and record.

    Returns:
        One row per code, with the index of `codes`, and one column per overlapping campaign that has coupons.
    """
    keys = normalize_codes(codes)
    counts = {}
    for directory, campaign in other_campaigns:
        if campaign.end < start or end < campaign.start:
            continue
        tables = campaign_repository.read_coupons(directory)
        if tables is not None:
            issued_counts = _count_campaign_coupons(*tables, erased_count=campaign.erased)
            counts[campaign.name] = issued_counts.reindex(keys, fill_value=0).to_numpy()
    return pd.DataFrame(counts, index=codes.index, dtype=np.int64)


def add_issued_counts(coupons: pd.DataFrame, campaigns_directory: Path, period: Period) -> pd.DataFrame:
    """Return the `Coupon` table with `given_elsewhere` counted over the stored campaigns that overlap `period`."""
    counts = count_issued_coupons(
        coupons.coupon, campaign_repository.list_campaigns(campaigns_directory), period.start, period.last
    )
    return coupons.assign(given_elsewhere=counts.sum(axis=1).astype(np.int64))


def validate_coupon_stock(
    members: pd.DataFrame,
    coupon_use: pd.DataFrame,
    other_campaigns: Iterable[tuple[Path, Campaign]],
    start: date,
    end: date,
) -> None:
    """Check that a new campaign from `start` to `end`, inclusive, fits in the stock that the others have left.

    Args:
        members: Both groups of the new campaign, with `contacted` and `coupon_1`, `coupon_2` and so on.
        coupon_use: The run's `CouponUse` table, which has each coupon's total `stock`.
        other_campaigns: Each stored campaign's directory and record.

    Raises:
        CouponStockError: A coupon would be issued more often than its stock allows.
    """
    mailed_codes = members[members.contacted].filter(regex=COUPON_COLUMN_PATTERN).stack()
    draft_counts = mailed_codes.value_counts().reindex(coupon_use.coupon, fill_value=0).to_numpy()
    counts_by_campaign = count_issued_coupons(coupon_use.coupon, other_campaigns, start, end)
    issued_counts = counts_by_campaign.sum(axis=1).to_numpy(np.int64)
    is_over_stock = (draft_counts > 0) & (draft_counts + issued_counts > coupon_use.stock.to_numpy())
    if is_over_stock.any():
        index = int(is_over_stock.argmax())
        raise CouponStockError(
            coupon=coupon_use.coupon.iloc[index],
            stock=coupon_use.stock.iloc[index],
            draft_count=draft_counts[index],
            issued_count=issued_counts[index],
            campaign_names=list(counts_by_campaign.columns[counts_by_campaign.iloc[index] > 0]),
            start=start,
        )


def _count_campaign_coupons(assignments: pd.DataFrame, coupon_use: pd.DataFrame, erased_count: int) -> pd.Series:
    """Count one campaign's mailed coupons by normalized code.

    Erasure deletes a member's rows from `assignments`, but their coupons stay issued. So each erased member counts as
    a holder of every coupon, up to the number that the run allocated.
    """
    holder_counts = assignments.coupon[assignments.contacted].value_counts().reindex(coupon_use.coupon, fill_value=0)
    issued_counts = np.minimum(holder_counts.to_numpy() + erased_count, coupon_use.given)
    return issued_counts.groupby(normalize_codes(coupon_use.coupon)).sum()
