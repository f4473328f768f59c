"""Errors raised when the sales do not fit the study's four periods."""

from dataclasses import dataclass
from datetime import date

from tillwise.runtime.errors import UserError


@dataclass(frozen=True)
class PeriodSuggestion:
    """The range of the sales, and the period settings that would fit it.

    Attributes:
        start: The first day of Period I that fits with the configured length, if any.
        length: The longest round length that fits, if any.
    """

    first_day: date
    last_day: date
    start: date | None
    length: str | None

    def __str__(self) -> str:
        if self.start is not None:
            return f'Under [periods], set start = "{self.start}", or remove start to end with the last day of sales.'
        if self.length is not None:
            return f'Under [periods], set length = "{self.length}" and no start.'
        day_count = (self.last_day - self.first_day).days + 1
        return f"{day_count} days of sales are too short for four periods: export at least four weeks."


class PeriodOverflowError(UserError):
    def __init__(self, length: str, suggestion: PeriodSuggestion) -> None:
        super().__init__(f"Four periods of {length} do not fit any calendar. {suggestion}")


class UncoveredPeriodError(UserError):
    def __init__(self, period: str, suggestion: PeriodSuggestion) -> None:
        super().__init__(
            f"The sales run from {suggestion.first_day} to {suggestion.last_day}, which does not cover {period}. "
            f"{suggestion}"
        )


class EmptyPeriodError(UserError):
    def __init__(self, period: str) -> None:
        super().__init__(f"{period} has no sales. Add the missing files, or change start or length under [periods].")
