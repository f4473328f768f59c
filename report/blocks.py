"""Defines the elements of a page. Every string here is plain text, which the templates escape."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

type PlotlySpec = dict[str, Any]
"""A plotly figure, trace or layout as a plain dict, so that a run need not import plotly's classes."""


@dataclass(frozen=True)
class Table:
    """A table of formatted cells."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    title: str = ""
    caption: str = ""
    text_columns: Sequence[int] = (
        0,
    )  # indices of the left-aligned text columns; the others are numeric and right-aligned
    is_collapsed: bool = False  # only the title is visible until it is clicked
    is_half_width: bool = False  # takes one of the page's two columns

    @property
    def macro_name(self) -> str:
        return "collapsed_table" if self.is_collapsed else "table"

    @property
    def css_class(self) -> str | None:
        return "half-width" if self.is_half_width else None

    def get_cell_class(self, column_index: int) -> str | None:
        """Return the CSS class of a column's cells."""
        return "text-cell" if column_index in self.text_columns else None


@dataclass(frozen=True)
class Chart:
    """A plotly chart."""

    macro_name: ClassVar[str] = "chart"

    name: str  # unique within a page
    title: str  # states the finding
    caption: str
    figure: PlotlySpec
    table: Table  # the same data, for screen readers and browsers without JavaScript
    is_half_width: bool = False  # takes one of the page's two columns

    @property
    def css_class(self) -> str | None:
        return "half-width" if self.is_half_width else None


@dataclass(frozen=True)
class Heading:
    """A subheading within a section."""

    macro_name: ClassVar[str] = "heading"

    title: str
    text: str = ""


@dataclass(frozen=True)
class Notes:
    """A bulleted list of rendered notes."""

    macro_name: ClassVar[str] = "notes"

    title: str
    sentences: Sequence[str]


@dataclass(frozen=True)
class Preformatted:
    """Collapsed text in a fixed-width font."""

    macro_name: ClassVar[str] = "preformatted"

    title: str
    text: str


@dataclass(frozen=True)
class Explorer:
    """An interactive chart with controls."""

    macro_name: str
    chart: Chart
    state: dict[str, Any]  # passed to the chart's script, as `content.explorers[macro_name]`


type Block = Table | Chart | Heading | Notes | Preformatted | Explorer
"""An element of a section. Its `macro_name` selects the macro in `assets/blocks.html` that renders it."""


@dataclass(frozen=True)
class Section:
    """A titled part of a page. Without blocks, it is styled as skipped."""

    name: str  # the HTML id
    title: str
    text: str = ""
    blocks: Sequence[Block] = ()
    has_menu_entry: bool = False  # applies in the appendix; every other section has one


@dataclass(frozen=True)
class KeyFigure:
    """A headline number in the page header."""

    label: str
    value: str
    text: str
    is_assumed: bool = False  # depends mostly on an assumption, and is styled differently from measured values


@dataclass(frozen=True)
class UpliftScale:
    """A bar from zero uplift to just past the expected and break-even uplifts. Positions are fractions of its width."""

    break_even_position: float
    expected_position: float
    break_even_label: str
    expected_label: str
    is_assumed: bool


@dataclass(frozen=True)
class PageHeader:
    """The page header, which fills the first screen and needs no JavaScript."""

    subject: str
    headline: str
    text: str
    figures: Sequence[KeyFigure] = ()
    scale: UpliftScale | None = None
    points: dict[str, str] = field(default_factory=dict)  # short paragraphs, by title
    warnings: Sequence[str] = ()
    table: Table | None = None


@dataclass(frozen=True)
class Page:
    """The content of one HTML file."""

    header: PageHeader
    sections: Sequence[Section]
    shop: str | None
    appendix: Sequence[Section] = ()  # collapsed until it is clicked

    @property
    def blocks(self) -> list[Block]:
        return [block for section in (*self.sections, *self.appendix) for block in section.blocks]

    @property
    def explorers(self) -> list[Explorer]:
        return [block for block in self.blocks if isinstance(block, Explorer)]

    @property
    def charts(self) -> list[Chart]:
        """All charts in page order, including those with controls."""
        blocks = [block.chart if isinstance(block, Explorer) else block for block in self.blocks]
        return [block for block in blocks if isinstance(block, Chart)]
