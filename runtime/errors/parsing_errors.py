"""Defines the errors of reading and parsing input files that carry values for their callers."""

from collections.abc import Iterable

from tillwise.runtime.errors import UserError


class AmbiguousFormatError(UserError):
    """The cells fit several values of a setting, such as `date_format`.

    Attributes:
        description: The location and the ambiguity, without the advice to edit the settings.
        choices: The values that fit.
    """

    def __init__(self, description: str, setting: str, choices: Iterable[str], examples: Iterable[str] = ()) -> None:
        self.description = description
        self.choices = tuple(choices)
        quoted_choices = " or ".join(f'"{choice}"' for choice in self.choices)
        super().__init__(f"{description} Set {setting} = {quoted_choices} under [transactions].", examples)


class EncodingError(UserError):
    """A file's bytes are not valid text in the encoding with which they were read."""

    def __init__(self, file_name: str, encoding: str | None) -> None:
        super().__init__(
            f"{file_name}: the file is not {encoding or 'UTF-8'} text. Set encoding in the table that names it, "
            'such as encoding = "cp1252", "cp932" or "utf-16". If that table has no such setting, save the file '
            "again as UTF-8."
        )


def describe_unknown_values(file_name: str, header: str | int, first_line: int, line_count: int) -> str:
    """Return the sentence that locates a column's unrecognised values, for an error or a note."""
    remainder = f" and {line_count - 1:,} more" if line_count > 1 else ""
    return f'{file_name}: column "{header}" holds words that are not known, on line {first_line}{remainder}.'


class UnusedColumnError(UserError):
    def __init__(
        self, *, location: str, header: str, content: str, advice: str, section: str, examples: Iterable[str]
    ) -> None:
        super().__init__(
            f'{location}: the settings do not read column "{header}", but it holds {content}. {advice}. '
            f'If the column is harmless, set ignore_columns = ["{header}"] under [{section}].',
            examples,
        )


class LineTotalAsPriceError(UserError):
    def __init__(self, file_name: str, total: str | int, price: str, quantity: str | int) -> None:
        super().__init__(
            f'{file_name}: column "{total}" is already "{price}" times "{quantity}", and as unit_price it would be '
            "multiplied again. Name it as amount under [transactions.columns]."
        )


class RepeatedKeyError(UserError):
    """A joined table has several different rows for one key."""
