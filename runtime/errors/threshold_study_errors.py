"""Errors raised when the sales cannot support the profiles or the scorers."""

from collections.abc import Iterable

from tillwise.runtime.errors import UserError, find_closest_name


class UnknownFocusCategoryError(UserError):
    def __init__(self, name: str, category_names: Iterable[str]) -> None:
        super().__init__(
            f'focus_categories under [profiles] names "{name}", which has no sale or is excluded. '
            f'The nearest category is "{find_closest_name(name, category_names)}".'
        )


class NoActiveCustomersError(UserError):
    def __init__(self, period: str) -> None:
        super().__init__(
            f"No known customer made a purchase in {period}. "
            "Check the customer and amount columns under [transactions.columns], what [exclude] leaves out, "
            "and the dates under [periods]."
        )


class ConstantProfilesError(UserError):
    def __init__(self, customer_count: int) -> None:
        super().__init__(
            f"The customers of Period I ({customer_count:,}) all have the same profile, so a scorer cannot tell them "
            "apart. Check the customer column under [transactions.columns]."
        )


class SingleClassError(UserError):
    def __init__(self, *, customer_count: int, good_count: int, top_percent: float, earlier: str, later: str) -> None:
        super().__init__(
            f"Of the {customer_count:,} customers active in {earlier}, {good_count:,} are among the top "
            f"{top_percent:g}% in {later}, and a scorer needs both classes to learn from. "
            "Try another top_percent under [campaign], or a longer length under [periods]."
        )
