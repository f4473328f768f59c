"""The sentences of the report's section on offers."""

from types import SimpleNamespace

import pandas as pd

from tillwise.report.offers_section import build_offers_section
from tillwise.schemas.offers import CouponSummary, SlateSummary

PRODUCTS = pd.DataFrame(
    {"product": ["7", "9"], "name": "Tea", "offers": 3, "due": 3, "new": 0, "again": 0, "similar": 0}
)
SLATES = SlateSummary(
    customers=2,
    kinds={"due": 6, "new": 0, "again": 0, "similar": 0},
    empty=0,
    products=2,
    widest_share=1,
    no_longer_sold=892,
    not_merchandise=1,
    not_merchandise_examples=("Postage",),
    add_ons=1,
    add_on_examples=("Parcel guard",),
    unprofitable=2,
    led_by_goal=2,
)
COUPONS = CouponSummary(
    given=0, customers=0, stock=5, expected_uses=0, expected_cost=0, withdrawn=0, hit_rates={}, skipped_lines=553
)


def test_the_section_names_what_was_left_out_and_tells_namesakes_apart():
    tables = {"offers/products.parquet": PRODUCTS, "offers/categories.parquet": pd.DataFrame()}
    run = SimpleNamespace(results=SimpleNamespace(slates=SLATES, coupons=COUPONS, choice=None), read_table=tables.get)
    text = repr(build_offers_section(run))
    for expected in (
        "A product of the goal comes first for 2 of them.",
        "Skipped 553 lines of the coupon file",
        "892 products seem to be sold no more.",
        "1 product was taken for postage",
        "1 product sells like a checkout add-on",
        "“Parcel guard”",
        "2 products earn no margin.",
        "Tea (id 9)",
    ):
        assert expected in text
