"""Prints rows in columns, as plain text."""

from collections.abc import Sequence

import click


def print_columns(header: Sequence[str], rows: Sequence[Sequence[str]], alignments: str) -> None:
    """Print a table. `alignments` has "<" or ">" for each column. Lines are not wrapped, so they can be searched."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    for row in (header, *rows):
        cells = (f"{cell:{alignment}{width}}" for cell, alignment, width in zip(row, alignments, widths, strict=True))
        click.echo("  ".join(cells).rstrip())
