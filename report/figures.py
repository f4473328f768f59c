"""Builds the plotly traces, axes and layouts that all charts share, as plain dicts.

Where a function takes `**overrides`, they are plotly attributes that replace its defaults.
"""

import html
import math
import textwrap
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tillwise.report.blocks import PlotlySpec, Table
from tillwise.schemas.campaign_records import Interval

# The Okabe-Ito palette, which is distinguishable under all common types of colour blindness.
BLUE = "#0072b2"
ORANGE = "#e69f00"
GREEN = "#009e73"
RED = "#d55e00"
PINK = "#cc79a7"
SKY_BLUE = "#56b4e9"

NEAR_BLACK = "#1c2630"
MUTED_TEXT_COLOUR = "#56626e"
GREY = "#aab4be"
LIGHT_GREY = "#e8ecef"

SERIES_COLOURS = (BLUE, ORANGE, GREEN, PINK, SKY_BLUE, RED, NEAR_BLACK)
SERIES_DASHES = ("solid", "dash", "dot", "dashdot", "longdash")
FONT_FAMILY = '-apple-system, "Segoe UI", Roboto, "Helvetica Neue", Arial, sans-serif'
FONT_SIZE = 12

TICK_LABEL_WIDTH = 28  # characters
MAX_TICK_LABEL_LINES = 4
SUBPLOT_COLUMNS = 2
DEFAULT_INTERVAL_NAME = "Estimate"

# Heights in pixels.
BAR_ROW_HEIGHT = 36
AXIS_HEIGHT = 70
AXIS_AND_LEGEND_HEIGHT = 90
SUBPLOT_TOP_MARGIN = 60


def escape_text(text: str) -> str:
    """Escape what plotly would interpret: tags, entities, `%{...}` in hover text and, in a notebook, `$...$`."""
    escaped = html.escape(text, quote=False)
    return escaped.replace("$", "&#36;").replace("%{", "&#37;{")


def round_to_list(values: ArrayLike, decimals: int = 4) -> list[float]:
    """Convert `values` to a list of rounded floats, which keeps the page's JSON small."""
    return np.round(np.asarray(values, dtype=np.float64), decimals).tolist()


def build_axis(title: str = "", **overrides: Any) -> PlotlySpec:
    """Build a numeric axis that cannot be zoomed."""
    defaults = {
        "title": {"text": escape_text(title), "standoff": 8, "font": {"size": FONT_SIZE}},
        "automargin": True,
        "fixedrange": True,
        "ticklabelstandoff": 4,
        "gridcolor": LIGHT_GREY,
        "zerolinecolor": GREY,
        "separatethousands": True,
        "hoverformat": ",.6~r",
    }
    return defaults | overrides


def build_category_axis(labels: Sequence[str]) -> PlotlySpec:
    """Build a y axis with label `i` at position `i`, the first on top.

    The axis is numeric, since plotly would merge equal labels and parse those that look like dates.
    """
    return build_axis(
        range=[len(labels) - 0.5, -0.5],
        tickvals=list(range(len(labels))),
        ticktext=[_wrap_tick_label(label) for label in labels],
        showgrid=False,
        zeroline=False,
        tickfont={"color": NEAR_BLACK},
    )


def build_figure(
    traces: Sequence[PlotlySpec], x_axis: PlotlySpec, y_axis: PlotlySpec, *, height: int = 320, **overrides: Any
) -> PlotlySpec:
    """Build a figure that is `height` pixels high. It has a legend if several traces have a legend entry."""
    legend_entry_count = sum(trace.get("showlegend", True) for trace in traces)
    layout = {
        "height": height,
        "margin": {"l": 8, "r": 12, "t": 12, "b": 8},
        "font": {"family": FONT_FAMILY, "size": FONT_SIZE, "color": MUTED_TEXT_COLOUR},
        "paper_bgcolor": "white",
        "plot_bgcolor": "white",
        "showlegend": legend_entry_count > 1,
        "legend": {"orientation": "h", "x": 0, "y": 1, "yref": "container", "xref": "container", "yanchor": "top"},
        "hovermode": "closest",
        "hoverlabel": {"bgcolor": "white", "font": {"family": FONT_FAMILY, "color": NEAR_BLACK}, "namelength": -1},
        "dragmode": False,
        "xaxis": x_axis,
        "yaxis": y_axis,
    }
    return {"data": list(traces), "layout": layout | overrides}


def build_subplots(
    traces_by_title: dict[str, list[PlotlySpec]],
    x_axis: PlotlySpec,
    y_axes: Sequence[PlotlySpec],
    *,
    row_height: int = 230,
) -> PlotlySpec:
    """Build a two-column grid of subplots with one legend. On a narrow screen `charts.js` stacks them.

    Args:
        traces_by_title: The traces of each subplot. Traces with the same name share a legend entry.
        x_axis: The x axis of every subplot.
        y_axes: One y axis per subplot.
        row_height: Height of a row of the grid, in pixels.
    """
    traces = []
    titles = []
    legend_names = set()
    axes: PlotlySpec = {}
    for index, (title, subplot_traces) in enumerate(traces_by_title.items()):
        suffix = str(index + 1) if index > 0 else ""  # plotly's axes are x, x2, x3, ...
        axes[f"xaxis{suffix}"] = x_axis
        axes[f"yaxis{suffix}"] = y_axes[index]
        titles.append(
            build_annotation(title, 0, 1, xref=f"x{suffix} domain", yref=f"y{suffix} domain", xanchor="left", yshift=3)
        )
        for trace in subplot_traces:
            has_legend_entry = trace.get("showlegend", True) and trace["name"] not in legend_names
            traces.append(trace | {"xaxis": f"x{suffix}", "yaxis": f"y{suffix}", "showlegend": has_legend_entry})
            if has_legend_entry:
                legend_names.add(trace["name"])
    row_count = math.ceil(len(traces_by_title) / SUBPLOT_COLUMNS)
    return build_figure(
        traces,
        x_axis,
        y_axes[0],
        height=SUBPLOT_TOP_MARGIN + row_count * row_height,
        grid={"rows": row_count, "columns": SUBPLOT_COLUMNS, "pattern": "independent", "xgap": 0.24, "ygap": 0.36},
        annotations=titles,
        margin={"l": 8, "r": 12, "t": SUBPLOT_TOP_MARGIN, "b": 8},
        **axes,
    )


def build_line_trace(
    x: ArrayLike, y: ArrayLike, name: str, colour: str = BLUE, dash: str = "solid", **overrides: Any
) -> PlotlySpec:
    """Build a trace that joins the points with a line."""
    style = {"mode": "lines", "line": {"color": colour, "width": 2, "dash": dash}}
    return _build_scatter_trace(x, y, name) | style | overrides


def build_marker_trace(
    x: ArrayLike, y: ArrayLike, name: str, colour: str = BLUE, symbol: str = "circle", size: int = 10, **overrides: Any
) -> PlotlySpec:
    """Build a trace with a marker of `size` pixels at each point."""
    style = {"mode": "markers", "marker": {"color": colour, "symbol": symbol, "size": size}, "cliponaxis": False}
    return _build_scatter_trace(x, y, name) | style | overrides


def build_annotation(text: str, x: float | str, y: float, **overrides: Any) -> PlotlySpec:
    """Build a text annotation above the point (`x`, `y`)."""
    font = {"color": NEAR_BLACK, "size": FONT_SIZE}
    defaults = {"text": escape_text(text), "x": x, "y": y, "showarrow": False, "yanchor": "bottom", "font": font}
    return defaults | overrides


def build_vertical_line(x: float, text: str = "", colour: str = NEAR_BLACK) -> PlotlySpec:
    """Build a dashed vertical line over the chart's full height, with `text` as its legend entry."""
    return {
        "type": "line",
        "x0": x,
        "x1": x,
        "y0": 0,
        "y1": 1,
        "yref": "paper",
        "line": {"color": colour, "width": 1.5, "dash": "dash"},
        "name": escape_text(text),
        "showlegend": True,
    }


def build_bar_figure(
    labels: Sequence[str],
    values: ArrayLike,
    x_axis: PlotlySpec,
    colours: str | Sequence[str] = BLUE,
    *,
    error_bounds: tuple[ArrayLike, ArrayLike] | None = None,
    row_height: int = BAR_ROW_HEIGHT,
) -> PlotlySpec:
    """Build a horizontal bar chart.

    Args:
        labels: One label per bar, from top to bottom.
        values: The bars' lengths, shape (len(labels),).
        x_axis: The value axis.
        colours: One colour for all bars, or one per bar.
        error_bounds: The lower and the upper bounds of the error bars, each shaped like `values`.
        row_height: Height per bar, in pixels.
    """
    trace = _build_bar_trace(labels, values, colours)
    if error_bounds is not None:
        trace["error_x"] = _build_error_bars(values, *error_bounds)
    return build_figure([trace], x_axis, build_category_axis(labels), height=AXIS_HEIGHT + row_height * len(labels))


def build_multi_series_bar_figure(
    labels: Sequence[str], series: Sequence[tuple[str, ArrayLike, str]], x_axis: PlotlySpec, mode: str
) -> PlotlySpec:
    """Build a horizontal bar chart with several series.

    Args:
        labels: One label per row, from top to bottom.
        series: The name, the values (one per label) and the colour of each series.
        x_axis: The value axis.
        mode: plotly's `barmode`: "stack" or "group".
    """
    traces = []
    for name, values, colour in series:
        trace = _build_bar_trace(labels, values, colour)
        traces.append(trace | {"name": name, "width": None, "hovertemplate": "%{hovertext}: %{x}"})
    height = AXIS_AND_LEGEND_HEIGHT + BAR_ROW_HEIGHT * len(labels)
    spec = build_figure(
        traces, x_axis, build_category_axis(labels), height=height, barmode=mode, bargap=0.3, showlegend=True
    )
    spec["layout"]["legend"]["traceorder"] = "normal"
    return spec


def build_forest_plot(
    labelled_intervals: Sequence[tuple[str, Interval]],
    x_axis: PlotlySpec,
    format_value: Callable[[float], str],
    name: str = DEFAULT_INTERVAL_NAME,
    *,
    reference_lines: Sequence[PlotlySpec] = (),
    row_height: int = 44,
) -> tuple[PlotlySpec, Table]:
    """Build a forest plot: one point estimate with error bars per row.

    Args:
        labelled_intervals: The label and the interval of each row, from top to bottom.
        x_axis: The value axis.
        format_value: Formats a value for the table.
        name: The estimates' column header. Unless it is the default, it is also their legend entry.
        reference_lines: Vertical reference lines.
        row_height: Height per row, in pixels.

    Returns:
        The figure, and a table of the same values.
    """
    labels = [label for label, _ in labelled_intervals]
    values = [interval.value for _, interval in labelled_intervals]
    lower_bounds = [interval.low for _, interval in labelled_intervals]
    upper_bounds = [interval.high for _, interval in labelled_intervals]
    trace = build_marker_trace(
        values,
        range(len(labels)),
        name,
        size=12,
        hoverinfo="x",
        error_x=_build_error_bars(values, lower_bounds, upper_bounds),
        showlegend=name != DEFAULT_INTERVAL_NAME,
    )
    height = AXIS_AND_LEGEND_HEIGHT + row_height * len(labels)
    spec = build_figure(
        [trace], x_axis, build_category_axis(labels), height=height, shapes=reference_lines, showlegend=True
    )
    rows = [
        (label, format_value(interval.value), format_value(interval.low), format_value(interval.high))
        for label, interval in labelled_intervals
    ]
    return spec, Table(("", name, "At least", "At most"), rows)


def _wrap_tick_label(text: str) -> str:
    text_lines = textwrap.wrap(text, TICK_LABEL_WIDTH, max_lines=MAX_TICK_LABEL_LINES, placeholder="…")
    return "<br>".join(map(escape_text, text_lines))


def _build_scatter_trace(x: ArrayLike, y: ArrayLike, name: str) -> PlotlySpec:
    return {"type": "scatter", "x": round_to_list(x), "y": round_to_list(y), "name": escape_text(name)}


def _build_bar_trace(labels: Sequence[str], values: ArrayLike, colours: str | Sequence[str]) -> PlotlySpec:
    return {
        "type": "bar",
        "orientation": "h",
        "x": round_to_list(values),
        "y": list(range(len(labels))),
        "width": 0.6,
        "marker": {"color": colours},
        "hovertext": [escape_text(label) for label in labels],
        "hovertemplate": "%{hovertext}: %{x}<extra></extra>",
    }


def _build_error_bars(values: ArrayLike, lower_bounds: ArrayLike, upper_bounds: ArrayLike) -> PlotlySpec:
    return {
        "type": "data",
        "symmetric": False,
        "color": NEAR_BLACK,
        "thickness": 1.5,
        "width": 4,
        "array": round_to_list(np.subtract(upper_bounds, values)),
        "arrayminus": round_to_list(np.subtract(values, lower_bounds)),
    }
