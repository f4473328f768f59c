"""Defines the settings of the shop's coupons."""

from pydantic import Field

from tillwise.config.base import SettingsTable
from tillwise.config.locations import UserLocation
from tillwise.config.sources import Source

MAX_COUPONS = 5000
MAX_COUPONS_PER_SALE = 20  # on average; time and memory are proportional to the number of sales times this

MAX_COUPONS_PER_CUSTOMER = 20


class CouponTerms(SettingsTable):
    """The number of coupons per customer, and their redemption rate."""

    per_customer: int = Field(3, ge=1, le=MAX_COUPONS_PER_CUSTOMER)
    redemption_rate: float = Field(1, gt=0, le=100)  # redemptions per holder who would buy its products anyway


class CouponSettings(Source, CouponTerms):
    """The `[coupons]` table."""

    path: UserLocation

    @property
    def terms(self) -> CouponTerms:
        return CouponTerms(**self.model_dump(include=set(CouponTerms.model_fields)))
