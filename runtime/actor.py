"""Identifies who runs a command, for the audit trail."""

import getpass

UNKNOWN_ACTOR = "unknown user"


def get_local_actor() -> str:
    """Return the operating system's name of the current user. A container may run under a user id without one."""
    try:
        return getpass.getuser()
    except OSError:
        return UNKNOWN_ACTOR
