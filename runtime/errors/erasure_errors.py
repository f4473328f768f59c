"""Defines the errors of `explain` and `forget`. Ids appear only in `examples`, which reach the terminal alone."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from tillwise.runtime.errors import UserError

MAX_EXAMPLES = 10


class InvalidRequestError(UserError):
    """The request does not identify its customers. Nothing has been changed."""


class UnknownCustomerError(InvalidRequestError):
    """Some ids are nowhere in the project.

    Args:
        unknown_count: The number of such ids.
        nearest_ids: Maps the first of them to the most similar known id, or to None.
    """

    def __init__(self, unknown_count: int, nearest_ids: Mapping[str, str | None]) -> None:
        examples = []
        for customer_id, nearest_id in nearest_ids.items():
            suggestion = f' The nearest is "{nearest_id}".' if nearest_id else ""
            examples.append(f'"{customer_id}" is not found.{suggestion}')
        subject = "That card is" if unknown_count == 1 else f"{unknown_count:,} of the cards are"
        super().__init__(
            f"{subject} in no run or campaign, nor in the sales that were read. Nothing was changed.", examples
        )


class InexactIdError(InvalidRequestError):
    """No customer has the requested id, but some have a similar one.

    Args:
        similar_ids: Maps each requested id to the customers' ids that differ from it only in formatting.
        option: The command-line option that accepts the similar ids, if there is one.
    """

    def __init__(self, similar_ids: Mapping[str, Sequence[str]], option: str | None = None) -> None:
        examples = []
        for customer_id, candidates in list(similar_ids.items())[:MAX_EXAMPLES]:
            quoted_candidates = " and ".join(f'"{candidate}"' for candidate in candidates)
            examples.append(f'"{customer_id}" is not found, only {quoted_candidates}.')
        alternative = f", or confirm the match with {option}" if option else ""
        super().__init__(
            "No customer has exactly that card, and a similar card may be another customer's. Nothing was changed. "
            f"Give the card as the sales write it{alternative}.",
            examples,
        )


class DamagedRegisterError(UserError):
    """An erasure register cannot be parsed."""

    def __init__(self, path: Path) -> None:
        super().__init__(
            f"{path} is damaged, so erased cards could come back. Restore it from a backup, or copy the {path.name} "
            "of the output or the campaigns directory over it."
        )


class RegisterHashChangedError(UserError):
    """The installed libraries hash ids differently from those that wrote an erasure register."""

    def __init__(self, path: Path, pandas_version: str) -> None:
        super().__init__(
            f"This installation (pandas {pandas_version}) hashes ids differently from the one that wrote {path}, so "
            "erased cards would come back. Install the versions in constraints.txt, and keep that file."
        )


class DamagedFileError(UserError):
    """A file that may hold an erased id cannot be parsed."""

    def __init__(self, path: Path) -> None:
        super().__init__(
            f"{path} is damaged, so no card can be removed from it. Restore or delete it, and run forget again."
        )
