"""Defines the errors of reaching a remote source or a destination."""

import re

from tillwise.runtime.errors import TransientError, UserError


class MissingExtraError(UserError):
    """An optional dependency is not installed."""

    def __init__(self, purpose: str, extra: str) -> None:
        super().__init__(f'{purpose} needs the extra "{extra}". Install it with: pip install "tillwise[{extra}]"')


class UnreachableError(TransientError):
    """A remote system did not respond, or failed in a way that may pass."""

    def __init__(self, location: str, error: BaseException) -> None:
        super().__init__(f"{location} cannot be reached: {describe_cause(error)}.")


class AccessDeniedError(UserError):
    """A remote system has rejected the credentials, or there are none."""

    def __init__(self, location: str, error: BaseException, advice: str) -> None:
        super().__init__(f"{location}: access is denied ({describe_cause(error)}). {advice}")


class MissingSecretError(UserError):
    """A Prefect block that [secrets] names does not exist."""

    def __init__(self, variable: str, block_name: str) -> None:
        super().__init__(
            f'The Prefect server has no Secret block "{block_name}", which [secrets] names for {variable}. '
            f"Create it under Blocks in the Prefect UI, or set the environment variable {variable}."
        )


def describe_cause(error: BaseException) -> str:
    """Return the first line of a library's error, without the query of any URL, which may hold a signature.

    >>> describe_cause(OSError("GET https://a.example/b?sig=secret failed."))
    'GET https://a.example/b failed'
    """
    first_line = str(error).strip().partition("\n")[0]
    return re.sub(r"\?\S*=\S*", "", first_line).rstrip(". ") or type(error).__name__
