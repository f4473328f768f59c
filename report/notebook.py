"""Converts the pages' charts to plotly figures, for use in a notebook."""

from pathlib import Path

from plotly.graph_objects import Figure

from tillwise.report.blocks import Chart, Page
from tillwise.report.figures import NEAR_BLACK, escape_text
from tillwise.report.measurement_page import build_measurement_page
from tillwise.report.run_data import RunData
from tillwise.report.run_page import build_run_page
from tillwise.schemas.measurement import MeasurementSummary

TITLE_HEIGHT = 44  # pixels


def run_charts(run_dir: str | Path) -> dict[str, Figure]:
    """Build every chart of a run's `report.html` from the run's published files.

    Args:
        run_dir: The run's directory, such as `tillwise-out/latest`.

    Returns:
        The figures by chart name, such as "policies" or "delta_v_lrm", in the page's order. A step that was skipped or
        failed has no charts.

    Raises:
        UserError: If `run_dir` has no `summary.json`.
    """
    run = RunData.from_directory(Path(run_dir))
    return _convert_page_charts(build_run_page(run))


def measurement_charts(summary: MeasurementSummary) -> dict[str, Figure]:
    """Build every chart of the page that `tillwise measure` writes.

    Args:
        summary: The measurement of one campaign.

    Returns:
        The figures by chart name, such as "profit", in the page's order.
    """
    return _convert_page_charts(build_measurement_page(summary))


def _convert_page_charts(page: Page) -> dict[str, Figure]:
    return {chart.name: _convert_chart(chart) for chart in page.charts}


def _convert_chart(chart: Chart) -> Figure:
    """Convert a chart, and add its title above the legend. On the page, the title is HTML outside the figure."""
    layout = chart.figure["layout"]
    height = layout["height"] + TITLE_HEIGHT
    title = {
        "text": escape_text(chart.title),
        "font": {"color": NEAR_BLACK, "size": 15},
        "x": 0,
        "y": 1,
        "yanchor": "top",
        "pad": {"t": 12, "l": 8},
    }
    figure = Figure(chart.figure["data"], layout | {"template": "none", "meta": None})
    return figure.update_layout(
        title=title,
        height=height,
        margin_t=layout["margin"]["t"] + TITLE_HEIGHT,
        legend_y=1 - TITLE_HEIGHT / height,
    )
