"""Defines the errors about a campaign's dates and members."""

from collections.abc import Iterable
from datetime import date, timedelta

from tillwise.runtime.errors import UserError


class StartOutOfRangeError(UserError):
    """A run's start date is within the periods that select the customers, or too long after them."""

    def __init__(self, start: date, earliest_start: date) -> None:
        super().__init__(
            f"The sales up to {earliest_start - timedelta(days=1)} choose this list, so it cannot be for a campaign "
            f"that starts on {start}. Give a --start from {earliest_start} on, and within two years."
        )


class UnknownMembersError(UserError):
    """Most members of a campaign have no sales."""

    def __init__(self, source_name: str) -> None:
        super().__init__(
            f"{source_name}: most of the cards are not in the sales. Spell them as the sales do, with any leading "
            "zeros, and export the sales of the campaign's days."
        )


class RespelledMembersError(UserError):
    """Some members' ids are formatted differently in the sales, for example with leading zeros."""

    def __init__(self, source_name: str, member_count: int, examples: Iterable[str]) -> None:
        super().__init__(
            f"{source_name}: {member_count:,} of the cards are spelled otherwise than in the sales, and would seem to "
            "have spent nothing. Spell them as the sales do, with any leading zeros.",
            examples,
        )


class HoldoutHashError(UserError):
    """pandas hashes ids differently from the versions that defined the global holdout."""

    def __init__(self, pandas_version: str) -> None:
        super().__init__(
            f"pandas {pandas_version} hashes customer ids differently, which would change the members of the "
            "permanent hold-out. Install the version of pandas that Tillwise's constraints.txt names."
        )


class FormulaError(UserError):
    """A file that must hold exact values has one that a spreadsheet would execute."""

    def __init__(self, file_name: str, column: str, customer_count: int, customer_ids: Iterable[str]) -> None:
        super().__init__(
            f'The column "{column}" of {file_name} would run as a spreadsheet formula for {customer_count:,} of the '
            "customers, such as those below. Correct the values at their source, or add these customers to the "
            "do_not_contact file.",
            customer_ids,
        )
