"""Defines the errors of campaign measurement."""

from collections.abc import Iterable

from tillwise.runtime.errors import UserError


class NoControlGroupError(UserError):
    def __init__(self, campaign: str) -> None:
        super().__init__(f'"{campaign}" has no control group to compare with. Set control_share for the next one.')


class DifferentGoalsError(UserError):
    def __init__(self, first_campaign: str, second_campaign: str) -> None:
        super().__init__(f"{first_campaign} and {second_campaign} have different goals, so they cannot be pooled.")


class OverlappingCampaignsError(UserError):
    def __init__(self, first_campaign: str, second_campaign: str) -> None:
        super().__init__(
            f"{first_campaign} and {second_campaign} share customers on the same days, so pooling them would count "
            "those sales twice. Measure each by itself."
        )


class EmptyBounceFileError(UserError):
    def __init__(self, file_name: str) -> None:
        super().__init__(f"{file_name} is empty, so its export may have failed. If nothing bounced, give it a header.")


class UnmatchedBouncesError(UserError):
    def __init__(self, file_name: str, cells: Iterable[str], contact_ids: Iterable[str]) -> None:
        super().__init__(
            f"{file_name}: no row has the id or the address of a customer whom this campaign contacted. Check that the "
            "file belongs to this campaign. Addresses are matched with mailing.csv and the customer table.",
            [f"It has: {', '.join(cells)}", f"The campaign has: {', '.join(contact_ids)}"],
        )


class ImplausibleBouncesError(UserError):
    def __init__(self, file_name: str, listed_count: int, contact_count: int) -> None:
        super().__init__(
            f"{file_name} lists {listed_count:,} of the campaign's {contact_count:,} contacts, so it may be the whole "
            "mailing. Keep only the rows that bounced. If the campaign was never sent, use `tillwise withdraw`."
        )
