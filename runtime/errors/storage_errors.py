"""Defines the errors of the output and campaigns directories."""

from pathlib import Path

from tillwise.runtime.errors import UserError


class UnknownGroupError(UserError):
    """The `share_with` group does not exist, or the current user is not a member."""

    def __init__(self, group: str) -> None:
        super().__init__(f'share_with names the group "{group}", which is not one of yours.')


class OutputDirectoryInUseError(UserError):
    """Another process has the output directory's store open."""

    def __init__(self, output_directory: Path) -> None:
        super().__init__(f"A run is using {output_directory}. Try again when it has finished.")


class CampaignsLockTimeoutError(UserError):
    """Another command held the campaigns directory's lock for the whole timeout."""

    def __init__(self, directory: Path, timeout_seconds: float) -> None:
        super().__init__(
            f"Another launch, import or forget has been using {directory} for {timeout_seconds:g} seconds, so nothing "
            "was changed. Try again when it has finished."
        )
