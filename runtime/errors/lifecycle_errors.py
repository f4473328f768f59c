"""Defines the errors with which a transition of a draft or a campaign is refused."""

from datetime import datetime
from pathlib import Path

from tillwise.runtime.errors import UserError


class NotADraftError(UserError):
    """The directory is not a run of the settings file, or its run selected nobody."""

    def __init__(self, run_directory: Path, settings_file: Path) -> None:
        super().__init__(f"{run_directory} is not a run of {settings_file.name} with a list to approve.")


class StaleDraftError(UserError):
    """A newer run of the same settings file has replaced the draft."""

    def __init__(self, run_name: str) -> None:
        super().__init__(f"The draft {run_name} is stale: a newer run has superseded it. Review the newest run.")


class DraftRejectedError(UserError):
    """The draft was rejected, which is final."""

    def __init__(self, run_name: str, actor: str, time: datetime) -> None:
        super().__init__(f"{actor} rejected the draft {run_name} on {time:%Y-%m-%d}. Run again for a new draft.")


class DraftNotApprovedError(UserError):
    """The launch flow was started for a draft without an approval."""

    def __init__(self, run_name: str) -> None:
        super().__init__(
            f"The draft {run_name} is not approved, so nothing was launched. Approve it on the review site, or with "
            "`tillwise approve`."
        )


class AlreadyLaunchedError(UserError):
    """The draft has a campaign, which is in `campaign_directory`."""

    def __init__(self, run_name: str, campaign_directory: Path) -> None:
        super().__init__(f'The draft {run_name} was already launched as "{campaign_directory.name}".')
        self.campaign_directory = campaign_directory


class CampaignWithdrawnError(UserError):
    """A withdrawn campaign cannot be delivered, rescheduled or measured."""

    def __init__(self, campaign_name: str) -> None:
        super().__init__(
            f'"{campaign_name}" was withdrawn, so it cannot be delivered, rescheduled or measured. Run again, and '
            "launch a new campaign."
        )


class AlreadyDeliveredError(UserError):
    """At least part of the mailing has been sent."""

    def __init__(self, campaign_name: str) -> None:
        super().__init__(
            f'"{campaign_name}" has been delivered, at least in part, so it cannot be withdrawn as if it had never '
            "been sent. If the offer arrives on other days, reschedule it."
        )


class ReasonTooLongError(UserError):
    """The reason for a transition exceeds the limit."""

    def __init__(self, max_length: int) -> None:
        super().__init__(f"The reason has more than {max_length:,} characters. Shorten it.")


class NoDestinationError(UserError):
    """The settings have nowhere to deliver a campaign."""

    def __init__(self) -> None:
        super().__init__(
            "No destination serves this campaign's channels. Add a [destinations.NAME] table to the settings, "
            "or set `channel` in one."
        )
