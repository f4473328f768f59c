"""Defines the expected failures of offers and coupons."""

from collections.abc import Sequence
from datetime import date

from tillwise.runtime.errors import UnsupportedError, UserError


class CouponStockError(UserError):
    """A draft and the campaigns that overlap it would together issue more of a coupon than its stock."""

    def __init__(
        self, coupon: str, stock: int, draft_count: int, issued_count: int, campaign_names: Sequence[str], start: date
    ) -> None:
        quoted_names = ", ".join(f'"{name}"' for name in campaign_names)
        super().__init__(
            f'The coupon "{coupon}" has a stock of {stock:,}. This list gives out {draft_count:,}, and overlapping '
            f"campaigns ({quoted_names}) have issued {issued_count:,}. Run again with --start {start}, and the new "
            "list shares the stock with them."
        )


class UnderageOfferError(UserError):
    """A draft gives coupons for age-restricted goods to customers who are known to be too young."""

    def __init__(self, customer_count: int) -> None:
        super().__init__(
            f"{customer_count:,} of this list's customers are below the minimum age for one of their coupons. "
            "Run again, and launch that."
        )


class UnknownExclusionError(UserError):
    """An entry of `never_offer` matches no product or category."""

    def __init__(self, name: str, closest_name: str | None) -> None:
        super().__init__(
            f'"{name}" is never to be offered, but is no product or category of the sales. '
            f'The nearest is "{closest_name}".'
        )


class ShortHistoryError(UnsupportedError):
    """The sales span too few weeks to train a ranker."""

    def __init__(self, min_weeks: int) -> None:
        super().__init__(f"Ranking needs {min_weeks} weeks of sales to known customers.")
        self.min_weeks = min_weeks


class ShortCouponHistoryError(UserError):
    """The settings ask for coupons, and the sales span too few weeks to train their ranker."""

    def __init__(self, min_weeks: int) -> None:
        super().__init__(
            f"Ranking needs {min_weeks} weeks of sales to known customers. Remove [coupons] until there are more."
        )


class CouponsWithoutProductsError(UserError):
    """The settings ask for coupons, and the sales have no product column."""

    def __init__(self) -> None:
        super().__init__("Coupons need each line's product. Name it under [transactions.columns], or remove [coupons].")
