"""Defines the errors of the review site and of its accounts."""

from collections.abc import Iterable
from pathlib import Path

from tillwise.runtime.errors import UserError


class InvalidAccountNameError(UserError):
    """The name has a character or a length that is not allowed."""

    def __init__(self) -> None:
        super().__init__('Name the account with up to 64 letters, digits, spaces, "@", "-", "_" or ".".')


class InvalidPasswordError(UserError):
    """The new password is too short or too long."""

    def __init__(self, min_length: int, max_length: int) -> None:
        super().__init__(f"Choose a password of {min_length} to {max_length} characters.")


class AccountExistsError(UserError):
    """Another account has the same name, in any letter case."""

    def __init__(self, name: str) -> None:
        super().__init__(f'The account "{name}" already exists. `tillwise accounts password` changes its password.')


class SetupCompleteError(UserError):
    """The first account has already been created."""

    def __init__(self) -> None:
        super().__init__("The site already has an account. `tillwise accounts add` adds another.")


class UnknownAccountError(UserError):
    """No account has this name."""

    def __init__(self, name: str) -> None:
        super().__init__(f'There is no account "{name}". `tillwise accounts list` shows the names.')


class DamagedAccountsFileError(UserError):
    """The accounts file cannot be parsed, so nobody can sign in."""

    def __init__(self, path: Path) -> None:
        super().__init__(f"{path} is damaged. Restore it from a backup, or delete it and add the accounts again.")


class SiteBindError(UserError):
    """The site cannot listen on the requested address."""

    def __init__(self, host: str, port: int, cause: str | None) -> None:
        super().__init__(
            f"The review site cannot listen on {host}, port {port}: {cause}. Check --site-host and --site-port."
        )


class SiteUrlRequiredError(UserError):
    """The site would listen beyond loopback, without a host name to accept."""

    def __init__(self, host: str) -> None:
        super().__init__(
            f"--site-host {host} is reachable from other machines, so the site needs the address that browsers use. "
            "Give it with --site-url, such as https://tillwise.example.com."
        )


class InvalidSiteUrlError(UserError):
    """The site's public address is not a plain HTTP or HTTPS origin."""

    def __init__(self, url: str) -> None:
        super().__init__(
            f"--site-url {url} must be a scheme, a host and perhaps a port, such as https://tillwise.example.com."
        )


class UnsupportedUploadError(UserError):
    """The uploaded file's suffix is not that of a supported table format."""

    def __init__(self, suffixes: Iterable[str]) -> None:
        super().__init__(f"Choose a file whose name ends in one of: {', '.join(suffixes)}.")
