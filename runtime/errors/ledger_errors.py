"""Defines the errors of building the ledger."""

from collections.abc import Sequence

from tillwise.runtime.errors import UserError, find_closest_name


class UnmatchedCategoryError(UserError):
    """An excluded category matches no sale.

    Attributes:
        description: The problem, without the advice to edit the settings.
    """

    def __init__(self, category: str, sold_categories: Sequence[str]) -> None:
        self.description = f'The excluded category "{category}" matches no sale.'
        closest_name = find_closest_name(category, sold_categories)
        if closest_name:
            super().__init__(f"{self.description} Correct it under [exclude].", [f'The nearest is "{closest_name}".'])
        else:
            super().__init__(f"{self.description} The sales have no categories: name that column.")


def describe_files(first_file: str, file_count: int) -> str:
    """Name a group of files in an error or a note.

    >>> describe_files("may.csv", 3)
    'may.csv and 2 more'
    """
    return first_file if file_count == 1 else f"{first_file} and {file_count - 1:,} more"
