"""Defines the base classes of expected failures. The modules beside this one hold each domain's subclasses."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any


class UserError(Exception):
    """The settings or the data are invalid. The command exits with status 2, and nothing is retried.

    Args:
        message: Names the file, the cause and the fix. It may be logged, so it quotes no cell.
        examples: Lines that may quote the user's rows. They reach the terminal only, never a log or the Prefect UI.
    """

    def __init__(self, message: str, examples: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.examples = tuple(examples)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle without calling `__init__`, whose parameters differ by subclass. Dask workers pickle errors."""
        return type(self).__new__, (type(self), *self.args), self.__dict__


class UnsupportedError(UserError):
    """The data cannot support one step. The step is skipped with this reason, and the other steps still run."""


class TransientError(Exception):
    """A temporary failure, such as a file that is still being copied. The task is retried."""


class InternalError(Exception):
    """Replaces an unexpected exception, whose message may quote the data. It gives only the code location."""


def find_closest_name(word: str, candidates: Iterable[str]) -> str | None:
    """Return the candidate that is most similar to `word`, ignoring letter case."""
    names = {name.casefold(): name for name in candidates}
    matches = get_close_matches(word.casefold(), names, n=1, cutoff=0)
    return names[matches[0]] if matches else None
