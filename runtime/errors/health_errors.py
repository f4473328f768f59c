"""Defines the errors with which the health check stops a list."""

from collections.abc import Iterable
from datetime import date

from tillwise.runtime.errors import UserError

CONTROL_GROUP_AT_RISK = "No list was made, because it could hold the control group of a running campaign."
KEEP_ID_SPELLING = "Export the cards as they were for the campaign's list, with any leading zeros."


class AnomalousSalesError(UserError):
    """Base class of the errors that list anomalies.

    Args:
        description: The rendered anomalies and their remedy. It names no store, since it may be logged.
        store_examples: The names of the affected stores.
    """

    consequence: str

    def __init__(self, description: str, store_examples: Iterable[str]) -> None:
        super().__init__(f"{self.consequence}\n{description}", store_examples)


class DamagedSalesError(AnomalousSalesError):
    consequence = "No list was made, because it would be wrong."


class RecentGapError(AnomalousSalesError):
    consequence = "No list was made, because sales are missing since the last good run."


class RenumberedMembersError(AnomalousSalesError):
    consequence = CONTROL_GROUP_AT_RISK


class RespelledMembersError(UserError):
    """The sales spell members of a running campaign in another way. `id_pairs` holds (old id, new id) examples."""

    def __init__(self, since: date, member_count: int, id_pairs: Iterable[tuple[str, str]]) -> None:
        super().__init__(
            f"{CONTROL_GROUP_AT_RISK} From {since} on, the cards of {member_count:,} members are spelled in another "
            f"way. {KEEP_ID_SPELLING}",
            [f"{old_id} is now {new_id}" for old_id, new_id in id_pairs],
        )


class AbsentMembersError(UserError):
    """Most members of the running campaigns are not in the sales."""

    def __init__(self, member_count: int) -> None:
        super().__init__(
            f"{CONTROL_GROUP_AT_RISK} Most of its {member_count:,} members are not in these sales. {KEEP_ID_SPELLING} "
            "If it is another shop's campaign, give these settings a campaigns folder of their own."
        )


class StaleSalesError(UserError):
    """The sales add nothing to those of the last successful run."""

    def __init__(self, last_sale: date, previous_last_sale: date) -> None:
        super().__init__(
            f"No list was made: the sales end on {last_sale}, and the last good run already had them up to "
            f"{previous_last_sale}. Check that the new files arrive."
        )
