"""Builds the charts of Mizuno et al. (2005) that show how each class's scores are distributed."""

import numpy as np
import pandas as pd

from tillwise.report import figures
from tillwise.report.blocks import Chart, Table
from tillwise.report.figures import (
    BLUE,
    GREY,
    LIGHT_GREY,
    ORANGE,
    build_axis,
    build_figure,
    build_line_trace,
    build_marker_trace,
    round_to_list,
)
from tillwise.report.formatting import format_count, format_decimal, format_fixed_percent
from tillwise.report.study_cases import SVM_SCORER, StudyCase
from tillwise.report.threshold_charts import THRESHOLD_AXIS

HISTOGRAM_STRIDE = 5  # rows of the outcome curve per bin


def build_cell_function_chart(case: StudyCase, cells: pd.DataFrame) -> Chart:
    """Build figure 4.2 or 4.3: the observed and fitted cells of the confusion matrix, against the threshold.

    Args:
        case: The case that the rates were fitted for.
        cells: Its rows of the `Cell` table.
    """
    counts_by_title = {
        "(a) Other customers, left out": (cells.bad - cells.x_gb, cells.bad - cells.fitted_gb),
        "(b) Good customers, left out": (cells.good - cells.x_gg, cells.good - cells.fitted_gg),
        "(c) Other customers, contacted": (cells.x_gb, cells.fitted_gb),
        "(d) Good customers, contacted": (cells.x_gg, cells.fitted_gg),
    }
    traces_by_title = {}
    for title, (observed, fitted) in counts_by_title.items():
        traces_by_title[title] = [
            build_line_trace(cells.z, fitted, "Fitted", ORANGE, legendgroup="fitted"),
            build_marker_trace(cells.z, observed, "Counted", BLUE, size=6, legendgroup="counted"),
        ]
    y_axes = [build_axis("Customers", rangemode="tozero") for _ in traces_by_title]
    rows = [
        (
            format_decimal(cell.z),
            format_count(cell.x_gb),
            format_count(cell.fitted_gb),
            format_count(cell.x_gg),
            format_count(cell.fitted_gg),
        )
        for cell in cells.itertuples()
    ]
    fit = case.fit
    figure_number = "4.3" if fit.scorer == SVM_SCORER else "4.2"
    return Chart(
        f"cells_{fit.scorer}",
        f"{case.scorer_title}: the curves typically miss the counts by {format_fixed_percent(fit.fit_error)} "
        "of a class",
        f"Period II's scores against Period III's outcomes, with α = {fit.alpha:.2f} and β = {fit.beta:.2f}. "
        f"The paper's figure {figure_number}.",
        figures.build_subplots(traces_by_title, THRESHOLD_AXIS, y_axes, row_height=190),
        Table(("z", "Others contacted", "Fitted", "Good contacted", "Fitted"), rows, text_columns=()),
    )


def build_hyperplane_chart(case: StudyCase) -> Chart:
    """Build figure A.1 as a histogram per class. An SVM's score is its rescaled distance from the hyperplane."""
    bin_edges = case.curve[::HISTOGRAM_STRIDE]
    bin_centres = round_to_list(bin_edges.z.rolling(2).mean()[1:])
    bad_shares = _compute_bin_shares(bin_edges.x_gb)
    good_shares = _compute_bin_shares(bin_edges.x_gg)
    bad_style = {"shape": "hvh", "color": GREY}
    good_style = {"shape": "hvh", "color": BLUE}
    traces = [
        build_line_trace(
            bin_centres, bad_shares, "Other customers", line=bad_style, fill="tozeroy", fillcolor=LIGHT_GREY
        ),
        build_line_trace(bin_centres, good_shares, "Good customers", line=good_style),
    ]
    spec = build_figure(
        traces,
        THRESHOLD_AXIS | {"title": build_axis("Score")["title"]},
        build_axis("Share of the class", tickformat=".0%", hoverformat=".1%"),
        height=280,
        shapes=[
            figures.build_vertical_line(case.at_default.z, "The hyperplane"),
            figures.build_vertical_line(case.fit.z_star, "z*", ORANGE),
        ],
    )
    rows = [
        (format_decimal(score, 3), format_fixed_percent(bad_share), format_fixed_percent(good_share))
        for score, bad_share, good_share in zip(bin_centres, bad_shares, good_shares, strict=True)
    ]
    miss_rate = 1 - case.at_default.recall
    return Chart(
        "hyperplane",
        f"The SVM's own boundary leaves {format_fixed_percent(miss_rate, 0)} of good customers on the wrong side",
        "Period III's customers by their score, in the class that they reached in Period IV. The paper's figure A.1, "
        "seen along the separating hyperplane.",
        spec,
        Table(("Score", "Other customers", "Good customers"), rows, text_columns=()),
    )


def _compute_bin_shares(counts_at_or_above: pd.Series) -> np.ndarray:
    """Convert a class's counts at or above each of n + 1 ascending bin edges to its share in each of the n bins."""
    class_size = max(counts_at_or_above.iloc[0], 1)
    return -np.diff(counts_at_or_above) / class_size
