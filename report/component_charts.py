"""Builds the charts of the profile's components (the scorers' features): their weights, and which were pruned."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from tillwise.report import figures, formatting
from tillwise.report.blocks import Block, Chart, Heading, PlotlySpec, Table
from tillwise.report.campaign_text import get_scorer_label
from tillwise.report.figures import BLUE, GREY, ORANGE, build_axis
from tillwise.report.formatting import capitalize_first, format_count, format_decimal
from tillwise.report.run_data import RunData
from tillwise.schemas.profile_tables import PruningVerdict
from tillwise.schemas.study_tables import StudySummary

MAX_CHARTED_WEIGHTS = 10
MIN_ABSOLUTE_WEIGHT = 0.0005  # a scorer without signal has only smaller weights, which would give an empty chart
MAX_CATEGORY_LENGTH = 40  # characters
CORRELATION_BASE_HEIGHT = 110  # pixels
CORRELATION_ROW_HEIGHT = 17  # pixels

# Shown in place of the closest component, for a component without a correlation.
VERDICT_LABELS = {
    PruningVerdict.CONSTANT: "The same for everybody",
    PruningVerdict.ABSENT: "The data lacks its column",
    PruningVerdict.INDEPENDENT: "",
}


def build_component_blocks(run: RunData, study: StudySummary) -> Iterator[Block]:
    """Yield a heading, a weight chart per linear scorer, and the pruning chart."""
    components = run.read_table("study/components.parquet")
    max_correlation = run.results.settings.profiles.max_correlation
    if study.components.mode == "paper":
        pruning_rule = "The settings ask for the paper's own 26, however closely they follow each other."
    else:
        pruning_rule = f"One is dropped when its correlation with one already kept is above {max_correlation:g}."
    yield Heading(
        "The profile behind the paper's scorers",
        f"Each customer is described by {len(components)} components. {pruning_rule}",
    )
    yield from _build_weight_charts(run, study)
    yield _build_pruning_chart(components, max_correlation)


def _format_component_name(component: str, study: StudySummary) -> str:
    prefix, _, number = component.rpartition("_")
    focus_categories = study.components.focus_categories
    if prefix == "focus_decile" and int(number) <= len(focus_categories):
        category = focus_categories[int(number) - 1]
        return f"decile in {formatting.truncate_text(category, MAX_CATEGORY_LENGTH)}"
    return component.replace("_", " ")


def _build_weight_charts(run: RunData, study: StudySummary) -> Iterator[Chart]:
    coefficients = run.read_table("study/coefficients.parquet")
    coefficients = coefficients[coefficients.top_percent == study.top_percent]
    coefficients = coefficients[coefficients.component != "intercept"]
    coefficients = coefficients[coefficients.weight.abs() >= MIN_ABSOLUTE_WEIGHT]
    is_half_width = coefficients.scorer.nunique() % 2 == 0
    for scorer, scorer_coefficients in coefficients.groupby("scorer", sort=False):
        ranked = scorer_coefficients.sort_values("weight", key=abs, ascending=False, kind="stable")
        names = [_format_component_name(component, study) for component in ranked.component]
        charted_weights = ranked.weight[:MAX_CHARTED_WEIGHTS]
        colours = [BLUE if weight > 0 else ORANGE for weight in charted_weights]
        rows = [(name, format_decimal(weight, 3)) for name, weight in zip(names, ranked.weight, strict=True)]
        yield Chart(
            f"weights_{scorer}",
            f"{capitalize_first(get_scorer_label(scorer))}: “{names[0]}” has the largest weight",
            "The largest weights, on components scaled from 0 to 1. Those to the right raise the score. Components "
            "that move together share their weight, so read none of them alone.",
            figures.build_bar_figure(
                names[:MAX_CHARTED_WEIGHTS], charted_weights, build_axis("Weight"), colours, row_height=32
            ),
            Table(("Component", "Weight"), rows),
            is_half_width=is_half_width,
        )


def _build_pruning_chart(components: pd.DataFrame, max_correlation: float) -> Chart:
    """Build table B.1 as a chart: each component's correlation with the closest one that was kept before it."""
    compared = components[components.correlation.notna()]
    names = compared.component.tolist()
    traces = [
        _build_correlation_trace(compared, compared.kept, "Kept", BLUE, "circle"),
        _build_correlation_trace(compared, ~compared.kept, "Dropped", ORANGE, "x"),
    ]
    spec = figures.build_figure(
        traces,
        build_axis("Correlation, |r|", range=[0, 1.02], showgrid=False),
        figures.build_category_axis(names) | {"showgrid": True, "ticktext": names},
        height=CORRELATION_BASE_HEIGHT + CORRELATION_ROW_HEIGHT * len(compared),
        shapes=[figures.build_vertical_line(max_correlation, f"The limit, {max_correlation:g}", GREY)],
    )
    caption = (
        "Each one's correlation with the closest that pruning had kept so far, in Period I and starting from spend. "
        "The paper's table B.1."
    )
    absent_count = int((components.verdict == PruningVerdict.ABSENT).sum())
    if absent_count > 0:
        caption += f" The data lacks the columns for {absent_count}."
    rows = [_format_pruning_row(component) for component in components.itertuples()]
    return Chart(
        "components",
        f"{int(components.kept.sum())} of the {len(components)} components were kept",
        caption,
        spec,
        Table(("Component", "In the paper", "Verdict", "Closest", "r"), rows, text_columns=(0, 2, 3)),
    )


def _build_correlation_trace(
    components: pd.DataFrame, mask: pd.Series, name: str, colour: str, symbol: str
) -> PlotlySpec:
    """Build a marker for each row of `components` where `mask` is true, at that row's position on the y axis."""
    selected = components[mask]
    return figures.build_marker_trace(
        selected.correlation.abs(),
        np.flatnonzero(mask),
        name,
        colour,
        symbol,
        size=9,
        hovertext=selected.closest.tolist(),
        hovertemplate="%{x:.2f} with %{hovertext}<extra></extra>",
    )


def _format_pruning_row(row: Any) -> tuple[str, ...]:
    paper_number = "" if math.isnan(row.paper_number) else format_count(row.paper_number)
    status = "Kept" if row.kept else "Dropped"
    closest = VERDICT_LABELS[row.verdict] if math.isnan(row.correlation) else row.closest
    return row.component, paper_number, status, closest, format_decimal(row.correlation)
