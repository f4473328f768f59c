"""Errors raised when the sales or the goal do not support a forecast."""

from collections.abc import Sequence
from datetime import date

from tillwise.runtime.errors import UserError, find_closest_name


class HistoryTooShortError(UserError):
    def __init__(self, period: str, history_days: int, period_days: int) -> None:
        super().__init__(
            f"The sales hold {history_days} days before {period}, and a forecast for {period_days} days needs "
            "more than that many. Add earlier sales, or choose a shorter length."
        )


class TooFewBuyersError(UserError):
    def __init__(self, period: str) -> None:
        super().__init__(
            f"Too few customers bought in the two periods before {period} to learn a forecast from. "
            "Set a longer length under [periods]."
        )


class LeadTimeTooLongError(UserError):
    def __init__(self, period: str, last_date: date) -> None:
        super().__init__(
            f"{period} starts more than a year after {last_date}, the last day that the forecast knows. "
            "Add the newer sales, or choose an earlier start."
        )


class TooFewGoalBuyersError(UserError):
    def __init__(self, buyer_count: int, min_buyer_count: int, last_date: date) -> None:
        subject = f"Only {buyer_count}" if buyer_count else "None"
        super().__init__(
            f"{subject} of the known customers had bought the goal by {last_date}, and forecasting it takes "
            f"{min_buyer_count}. Widen the goal to similar products, or to their category."
        )


class GoalColumnMissingError(UserError):
    def __init__(self, column: str) -> None:
        super().__init__(f"The goal names a {column}, but the sales have none. Add a {column} column.")


class UnknownGoalNameError(UserError):
    def __init__(self, column: str, name: str, valid_names: Sequence[str]) -> None:
        super().__init__(
            f'The goal names the {column} "{name}", which has no sale or is excluded. '
            f'The nearest {column} is "{find_closest_name(name, valid_names)}".'
        )
