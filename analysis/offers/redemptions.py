"""Counts the redemptions of a campaign's coupons."""

import datetime

import numpy as np
import pandas as pd


def report_coupons(
    redemptions: pd.DataFrame,
    given: pd.DataFrame,
    use: pd.DataFrame,
    start: datetime.date | None = None,
    end: datetime.date | None = None,
) -> pd.DataFrame:
    """Count how often each of a campaign's coupons was redeemed, by its holders and by others.

    Letter case and a number's leading zeros are ignored in ids, unless they distinguish two of the campaign's.

    Args:
        redemptions: Has `customer` and `coupon`, and optionally `date`. Other campaigns' coupons are ignored.
        given: The campaign's `coupons.parquet`, or the result of `allocate_coupons`, without anybody who was taken off
            the mailing.
        use: Each `coupon`'s `aim`, `value` and any `supplier_share`, as in `coupon-use.parquet`.
        start: The first `date` that counts.
        end: The last `date` that counts.

    Returns:
        One row per row of `use`: `coupon`, `aim`, `value`, `given`, `expected_uses`, `redeemers`, `redemptions`,
        `by_others`, and the value of the holders' redemptions in currency units, as the shop's `cost` and what is
        `reimbursed` by the supplier.
    """
    if "date" in redemptions:
        dates = pd.to_datetime(redemptions["date"]).dt.tz_localize(None).dt.normalize()
        is_outside = (dates < pd.Timestamp(start or pd.NaT)) | (dates > pd.Timestamp(end or pd.NaT))
        redemptions = redemptions[~is_outside]
    assignments = given.astype({"customer": "str", "coupon": "str"})
    coupons = use.astype({"coupon": "str"})
    mailed = assignments[assignments.contacted] if "contacted" in assignments else assignments
    all_redemptions = pd.DataFrame(
        {
            "customer": _resolve_ids(redemptions.customer, assignments.customer),
            "coupon": _resolve_ids(redemptions.coupon, coupons.coupon),
        }
    )
    holder_redemptions = all_redemptions.merge(mailed[["customer", "coupon"]])

    def align_to_coupons(totals: pd.Series) -> np.ndarray:
        return totals.reindex(coupons.coupon, fill_value=0).to_numpy()

    results = coupons[["coupon", "aim", "value"]].assign(
        given=align_to_coupons(mailed.groupby("coupon").size()),
        expected_uses=align_to_coupons(mailed.groupby("coupon").chance.sum()),
        redeemers=align_to_coupons(holder_redemptions.groupby("coupon").customer.nunique()),
        redemptions=align_to_coupons(holder_redemptions.groupby("coupon").size()),
    )
    results["by_others"] = align_to_coupons(all_redemptions.groupby("coupon").size()) - results.redemptions
    supplier_shares = _get_supplier_shares(coupons)
    results["cost"] = results.value * results.redemptions * (1 - supplier_shares)
    results["reimbursed"] = results.value * results.redemptions * supplier_shares
    return results


def estimate_reimbursement(assignments: pd.DataFrame, coupon_use: pd.DataFrame) -> float:
    """Return what suppliers should pay for the mailed coupons of a `CouponAssignment` table, in currency units."""
    funded_values = (coupon_use.value * _get_supplier_shares(coupon_use)).set_axis(coupon_use.coupon)
    mailed = assignments[assignments.contacted]
    return float(mailed.chance.to_numpy() @ funded_values[mailed.coupon].to_numpy())


def normalize_codes(codes: pd.Series) -> pd.Series:
    """Return the codes in lower case, and numeric ones without leading zeros."""
    return codes.str.lower().str.replace(r"^0+(\d*)$", r"\1", regex=True)


def _get_supplier_shares(coupons: pd.DataFrame) -> pd.Series:
    """Return the column `supplier_share`, with 0 where it is blank or absent."""
    return coupons.reindex(columns=["supplier_share"]).supplier_share.astype(float).fillna(0)


def _resolve_ids(ids: pd.Series, campaign_ids: pd.Series) -> pd.Series:
    """Replace each id by the campaign's spelling, where exactly one of `campaign_ids` has the same normalized form."""
    ids = ids.astype("str")
    distinct_ids = campaign_ids.drop_duplicates()
    spellings = distinct_ids.set_axis(normalize_codes(distinct_ids))
    unambiguous_spellings = spellings[~spellings.index.duplicated(keep=False)]
    return normalize_codes(ids).map(unambiguous_spellings).astype("str").fillna(ids)
