"""Errors raised by the simulators."""

from collections.abc import Iterable

from tillwise.runtime.errors import UserError, find_closest_name


class UnknownRespondersError(UserError):
    def __init__(self, responders: str, valid_names: Iterable[str]) -> None:
        super().__init__(
            f'"{responders}" is neither a kind of responder nor a category of the shop. '
            f'Did you mean "{find_closest_name(responders, valid_names)}"?'
        )


class PurchaseRangeError(UserError):
    def __init__(self, product_count: int) -> None:
        super().__init__(
            f"Each customer can buy from 1 to {product_count:,} products: give the minimum, then the maximum."
        )


class TooManyLinesError(UserError):
    def __init__(self, line_count: int, max_line_count: int) -> None:
        super().__init__(f"That list would have up to {line_count:,} lines, and the limit is {max_line_count:,}.")
