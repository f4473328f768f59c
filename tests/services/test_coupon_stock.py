"""Counting the coupons of stored campaigns, whose files are as release 0.2.0 wrote them."""

from datetime import date

import pandas as pd
import pytest

from tillwise.runtime.errors.offers_errors import CouponStockError
from tillwise.schemas.campaign_records import Campaign
from tillwise.services.coupon_stock import count_issued_coupons, validate_coupon_stock

JULY_START = date(2024, 7, 1)
JULY_END = date(2024, 7, 31)


def store_campaign(directory, coupon="TEA", erased_count=0):
    """Store a July campaign whose run allocated 4 coupons, of which 2 are on record as mailed."""
    assignments = pd.DataFrame({"customer": list("abc"), "coupon": coupon, "contacted": [True, True, False]})
    assignments.to_parquet(directory / "coupons.parquet")
    pd.DataFrame({"coupon": [coupon], "stock": 5, "given": 4}).to_parquet(directory / "coupon-use.parquet")
    return [(directory, Campaign.model_construct(name="july", start=JULY_START, end=JULY_END, erased=erased_count))]


def count_total(codes, other_campaigns, start=JULY_START, end=JULY_END):
    return count_issued_coupons(pd.Series(codes), other_campaigns, start, end).sum(axis=1).tolist()


@pytest.mark.parametrize(
    ("start", "end", "expected"),
    [
        (date(2024, 6, 1), date(2024, 6, 30), 0),
        (date(2024, 6, 1), JULY_START, 2),
        (JULY_END, date(2024, 8, 31), 2),
        (date(2024, 8, 1), date(2024, 8, 31), 0),
    ],
)
def test_mailed_coupons_count_only_if_the_campaigns_share_a_day(tmp_path, start, end, expected):
    assert count_total(["TEA", "SOAP"], store_campaign(tmp_path), start, end) == [expected, 0]


@pytest.mark.parametrize(("stored_code", "code"), [("TEA", "tea"), ("0012", "12")])
def test_letter_case_and_leading_zeros_do_not_make_another_coupon(tmp_path, stored_code, code):
    assert count_total([code], store_campaign(tmp_path, stored_code)) == [2]


@pytest.mark.parametrize(("erased_count", "expected"), [(1, 3), (9, 4)])
def test_erasing_a_holder_does_not_return_their_coupon_to_stock(tmp_path, erased_count, expected):
    assert count_total(["TEA"], store_campaign(tmp_path, erased_count=erased_count)) == [expected]


def test_a_draft_may_use_the_remaining_stock_and_no_more(tmp_path):
    other_campaigns = store_campaign(tmp_path)
    coupon_use = pd.DataFrame({"coupon": ["TEA"], "stock": 5})
    members = pd.DataFrame({"contacted": [True, True, True, False], "coupon_1": "TEA"})
    validate_coupon_stock(members, coupon_use, other_campaigns, JULY_START, JULY_END)
    with pytest.raises(CouponStockError, match=r"gives out 4.*have issued 2"):
        validate_coupon_stock(members.assign(contacted=True), coupon_use, other_campaigns, JULY_START, JULY_END)
