"""Formats values, tables and bar charts as Markdown. Text from the user's data is escaped."""

import base64
import html
import math
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from tillwise.report.formatting import truncate_text
from tillwise.report.money import format_money

MARKUP_PATTERN = re.compile(r"[\\`*\[\]<>|&~#$]|(?<![^\W_])_|_(?![^\W_])")  # an underscore within a word is literal
MIN_UNROUNDED_MAGNITUDE = 1000  # smaller floats are rounded to three significant digits
MAX_LABEL_LENGTH = 56
HIGHLIGHT_COLOR = "#0072b2"
DEFAULT_COLOR = "#b0b8c0"

# The layout of a bar chart, in pixels.
LABEL_WIDTH = 330
LABEL_GAP = 10
BAR_WIDTH = 260
VALUE_WIDTH = 110
CHART_WIDTH = LABEL_WIDTH + BAR_WIDTH + VALUE_WIDTH
ROW_HEIGHT = 24
VERTICAL_PADDING = 6


class Artifact(NamedTuple):
    """The content of one Prefect Markdown artifact."""

    key: str
    title: str
    markdown: str


class Bar(NamedTuple):
    """One row of a horizontal bar chart."""

    label: str
    value: float
    is_highlighted: bool


def format_value(value: Any) -> str:
    """Format a value as one line of Markdown that contains no active markup."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float) and abs(value) < MIN_UNROUNDED_MAGNITUDE:
        return f"{value:.3g}"
    if isinstance(value, int | float):
        return f"{value:,.0f}"
    line = " ".join(str(value).split())
    return MARKUP_PATTERN.sub(lambda match: f"&#{ord(match[0])};", line)


def convert_terminal_line(line: str) -> str:
    """Convert a line of terminal output to Markdown. An indented line becomes a list item."""
    bullet = "- " if line.startswith(" ") else ""
    return bullet + format_value(line)


def format_site_link(text: str, url: str | None) -> list[str]:
    """Return a paragraph with a link to the review site, or no paragraph if `url` is None."""
    return [f"[{text}]({url})"] if url else []


def format_table(header: Sequence[str], rows: Iterable[Iterable[Any]]) -> str:
    """Format a pipe table."""
    separator = "|---" * len(header) + "|"
    return "\n".join([_format_row(header), separator, *map(_format_row, rows)])


def format_bar_chart(bars: Sequence[Bar], currency: str | None = None) -> str:
    """Format a bar chart as an inline SVG image, because the Prefect UI runs no scripts in artifacts."""
    values = [0, *(bar.value for bar in bars)]
    value_range = max(values) - min(values)
    pixels_per_unit = BAR_WIDTH / (value_range or 1)
    zero_x = LABEL_WIDTH + LABEL_GAP - min(values) * pixels_per_unit
    shapes = "".join(_draw_bar(bar, index, zero_x, pixels_per_unit, currency) for index, bar in enumerate(bars))
    height = 2 * VERTICAL_PADDING + len(bars) * ROW_HEIGHT
    svg = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{CHART_WIDTH}" height="{height}" '
        f'font-family="sans-serif" font-size="12"><rect width="100%" height="100%" fill="white"/>{shapes}</svg>'
    )
    alt_text = "; ".join(f"{format_value(bar.label)}: {format_value(bar.value)}" for bar in bars)
    return f"![{alt_text}](data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()})"


def _format_row(cells: Iterable[Any]) -> str:
    return f"| {' | '.join(map(format_value, cells))} |"


def _draw_bar(bar: Bar, row_index: int, zero_x: float, pixels_per_unit: float, currency: str | None) -> str:
    top = VERTICAL_PADDING + row_index * ROW_HEIGHT
    left = zero_x + min(bar.value, 0) * pixels_per_unit
    width = abs(bar.value) * pixels_per_unit
    font_weight = "bold" if bar.is_highlighted else "normal"
    color = HIGHLIGHT_COLOR if bar.is_highlighted else DEFAULT_COLOR
    label = html.escape(truncate_text(bar.label, MAX_LABEL_LENGTH))
    value = html.escape(format_money(bar.value, currency, rough=True))
    return (
        f'<g transform="translate(0 {top})" font-weight="{font_weight}">'
        f'<text x="{LABEL_WIDTH}" y="16" text-anchor="end">{label}</text>'
        f'<rect x="{left:.1f}" y="3" width="{width:.1f}" height="17" fill="{color}"/>'
        f'<text x="{CHART_WIDTH - 8}" y="16" text-anchor="end">{value}</text></g>'
    )
