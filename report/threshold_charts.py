"""Builds the charts of Mizuno et al. (2005) that compare the threshold z* with a scorer's default threshold."""

from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd

from tillwise.analysis.threshold_study.economics import PAPER_SCENARIOS
from tillwise.report import figures
from tillwise.report.blocks import Chart, PlotlySpec, Table
from tillwise.report.figures import (
    GREY,
    NEAR_BLACK,
    ORANGE,
    build_axis,
    build_figure,
    build_line_trace,
    build_marker_trace,
)
from tillwise.report.formatting import describe_threshold_reason, format_decimal, format_fixed_percent
from tillwise.report.run_data import RunData
from tillwise.report.study_cases import RULE_LABELS, SVM_SCORER, StudyCase

THRESHOLD_AXIS = build_axis(
    "Cut on the score, z", range=[0, 1], showgrid=False, zeroline=False, showline=True, linecolor=GREY
)

# Every n-th row of the outcome curve is shown.
DELTA_V_TABLE_STRIDE = 20
PRECISION_RECALL_TABLE_STRIDE = 10
SCENARIO_CURVE_STRIDE = 2

# The limits of a truncated ΔV axis.
AXIS_DEPTH_PER_MAXIMUM = 0.6
AXIS_DEPTH_PER_MARKED_LOSS = 1.5
AXIS_HEIGHT_PER_MAXIMUM = 1.15
MIN_AXIS_HEIGHT_PER_DEPTH = 0.2

CONTOUR_COUNT = 6
CONTOUR_PRECISIONS = np.linspace(0.005, 1, 200)
MAX_CONTOUR_RECALL = 1.5  # above 1, so that a contour reaches the edge of the plot


def build_delta_v_chart(run: RunData, case: StudyCase, *, is_half_width: bool) -> Chart:
    """Build the chart of ΔV against the threshold, in Period IV."""
    traces = [build_line_trace(case.curve.z, case.curve.delta_v, "ΔV"), *_build_threshold_markers(case, "z", "delta_v")]
    rows = []
    for rule, backtest in case.backtests.items():
        rows.append((RULE_LABELS[rule], format_decimal(backtest.z, 3), run.format_money(backtest.delta_v)))
    for outcome in case.curve[::DELTA_V_TABLE_STRIDE].itertuples():
        rows.append(("", format_decimal(outcome.z, 3), run.format_money(outcome.delta_v)))
    return Chart(
        f"delta_v_{case.fit.scorer}",
        f"{case.scorer_title}: {_describe_delta_v_gain(run, case)}",
        _describe_backtests(run, case),
        build_figure(traces, THRESHOLD_AXIS, _build_delta_v_axis(run, [case])),
        Table(("Rule", "z", "ΔV"), rows),
        is_half_width=is_half_width,
    )


def build_scenario_chart(run: RunData, cases: list[StudyCase]) -> Chart:
    """Build figure 4.4 or 4.5 from one scorer's cases: a subplot per scenario, with a ΔV curve per top percent."""
    cases = sorted(cases, key=lambda case: (case.fit.scenario, case.fit.top_percent))
    traces_by_title = {}
    y_axes = []
    for scenario in PAPER_SCENARIOS:
        scenario_cases = [case for case in cases if case.fit.scenario == scenario]
        fit = scenario_cases[0].fit
        title = (
            f"({scenario}) Uplifts of {fit.uplift_bad:.0%} and {fit.uplift_good:.0%}, cost {run.format_money(fit.cost)}"
        )
        traces_by_title[title] = _build_scenario_traces(scenario_cases)
        y_axes.append(_build_delta_v_axis(run, scenario_cases))
    rows = [
        (
            f"({case.fit.scenario}), top {case.fit.top_percent:g}%",
            format_decimal(case.fit.z_star, 3),
            run.format_money(case.at_z_star.delta_v),
            format_decimal(case.fit.z_default, 3),
            run.format_money(case.at_default.delta_v),
        )
        for case in cases
    ]
    scorer = cases[0].fit.scorer
    improved_count = sum(case.delta_v_gain > 0 for case in cases)
    figure_number = "4.5" if scorer == SVM_SCORER else "4.4"
    return Chart(
        f"scenarios_{scorer}",
        f"{cases[0].scorer_title}: z* beats the default cut in {improved_count} of {len(cases)} cases",
        "ΔV in Period IV for each meaning of a good customer. A diamond is z*, and a ring is the default cut. The "
        f"uplifts are those of other and of good customers. The paper's figure {figure_number}.",
        figures.build_subplots(traces_by_title, THRESHOLD_AXIS, y_axes),
        Table(("Scenario", "z*", "ΔV at z*", "Default cut", "ΔV at the default"), rows),
    )


def build_precision_recall_chart(run: RunData, case: StudyCase, *, is_half_width: bool) -> Chart:
    """Build figure 2.5: the precision-recall curve over contours of equal ΔV."""
    curve = case.curve
    contours = _compute_contours(curve)
    traces = _build_contour_traces(run, contours)
    traces.append(build_line_trace(curve.recall, curve.precision, "Every cut"))
    traces += _build_threshold_markers(case, "recall", "precision")
    x_axis = _build_share_axis("Recall: good customers reached")
    y_axis = _build_share_axis("Precision: contacts that are good")

    caption = "A lower cut reaches more good customers, and wastes more contacts."
    if contours:
        first_level = next(iter(contours))
        caption += f" Each grey line to the right is another {run.format_money(first_level)} of ΔV."
    rows = [
        (format_decimal(outcome.z), format_fixed_percent(outcome.recall), format_fixed_percent(outcome.precision))
        for outcome in curve[::PRECISION_RECALL_TABLE_STRIDE].itertuples()
    ]
    return Chart(
        f"contours_{case.fit.scorer}",
        f"{case.scorer_title}: z* reaches {format_fixed_percent(case.at_z_star.recall, 0)} of good customers, and the "
        f"default cut {format_fixed_percent(case.at_default.recall, 0)}",
        f"{caption} The paper's figures 2.1 to 2.5.",
        build_figure(traces, x_axis, y_axis, height=340),
        Table(("z", "Recall", "Precision"), rows, text_columns=()),
        is_half_width=is_half_width,
    )


def _describe_delta_v_gain(run: RunData, case: StudyCase) -> str:
    gain = case.delta_v_gain
    if gain == 0:
        return "z* and the default cut come to the same"
    if gain > 0 and case.at_z_star.delta_v <= 0:
        return f"z* avoids {run.format_money(gain)} of the default cut's loss in ΔV"
    direction = "higher" if gain > 0 else "lower"
    return f"ΔV is {run.format_money(abs(gain))} {direction} at z* than at the default cut"


def _describe_backtests(run: RunData, case: StudyCase) -> str:
    at_z_star = case.at_z_star
    at_default = case.at_default
    campaign = run.results.settings.studied_campaign
    has_limits = campaign.budget is not None or campaign.max_contacts is not None
    limits_clause = ", before your limits" if has_limits else ""
    explanation = "" if 0 < at_z_star.z < 1 else describe_threshold_reason(case.fit.reason)
    return (
        f"In Period IV, ΔV is {run.format_money(at_z_star.delta_v)} at z* = {at_z_star.z:.3f} and "
        f"{run.format_money(at_default.delta_v)} at {at_default.z:.2f}. By what each contact really spent, "
        "the profits are "
        f"{run.format_money(at_z_star.profit)} and {run.format_money(at_default.profit)}{limits_clause}. {explanation}"
    )


def _build_threshold_markers(
    case: StudyCase, x_column: str, y_column: str, colour: str | None = None, **overrides: Any
) -> list[PlotlySpec]:
    """Build the markers of z* and of the default threshold, at two columns of their `Backtest` rows."""
    z_star_x = [getattr(case.at_z_star, x_column)]
    z_star_y = [getattr(case.at_z_star, y_column)]
    default_x = [getattr(case.at_default, x_column)]
    default_y = [getattr(case.at_default, y_column)]
    return [
        build_marker_trace(z_star_x, z_star_y, "z*", colour or ORANGE, "diamond", 12, **overrides),
        build_marker_trace(default_x, default_y, "Default cut", colour or NEAR_BLACK, "circle-open", 11, **overrides),
    ]


def _build_delta_v_axis(run: RunData, cases: list[StudyCase]) -> PlotlySpec:
    """Build the ΔV axis. It is truncated, since the loss at z = 0 can be many times the maximum gain."""
    maximum = max(case.curve.delta_v.max() for case in cases)
    minimum = min(case.curve.delta_v.min() for case in cases)
    marked_minimum = min(backtest.delta_v for case in cases for backtest in case.backtests.values())
    lower_limit = min(-AXIS_DEPTH_PER_MAXIMUM * maximum, AXIS_DEPTH_PER_MARKED_LOSS * marked_minimum)
    y_axis = build_axis(run.append_currency("ΔV"), rangemode="tozero")
    if minimum < lower_limit < 0:
        upper_limit = max(AXIS_HEIGHT_PER_MAXIMUM * maximum, -MIN_AXIS_HEIGHT_PER_DEPTH * lower_limit)
        y_axis["range"] = [lower_limit, upper_limit]
    return y_axis


def _build_scenario_traces(cases: list[StudyCase]) -> list[PlotlySpec]:
    traces = []
    for case, colour, dash in zip(cases, cycle(figures.SERIES_COLOURS), cycle(figures.SERIES_DASHES)):
        name = f"Top {case.fit.top_percent:g}%"
        curve = case.curve[::SCENARIO_CURVE_STRIDE]
        traces.append(build_line_trace(curve.z, curve.delta_v, name, colour, dash, legendgroup=name))
        traces += _build_threshold_markers(case, "z", "delta_v", colour, showlegend=False, legendgroup=name)
    return traces


def _compute_contours(curve: pd.DataFrame) -> dict[float, tuple[np.ndarray, np.ndarray]]:
    """Compute the contours of equal ΔV: equation 2.4 solved for recall, with the γ of Period IV.

    Args:
        curve: A case's `Outcome` rows. ΔV is linear in `x_gb` and `x_gg`, so least squares recovers γ exactly.

    Returns:
        The recalls and precisions of each visible contour, by its ΔV in currency units. The levels are multiples of a
        round step, nearest to zero first.
    """
    good_count = curve.x_gg.iloc[0]
    contact_counts = curve[["x_gb", "x_gg"]].to_numpy(float)
    gamma_bad, gamma_good = np.linalg.lstsq(contact_counts, curve.delta_v.to_numpy())[0]
    precision = CONTOUR_PRECISIONS
    delta_v_at_full_recall = good_count * (gamma_bad * (1 - precision) / precision + gamma_good)
    step = max(abs(good_count * gamma_good), curve.delta_v.max()) / CONTOUR_COUNT
    if step <= 0:
        return {}
    rounded_step = float(f"{step:.1g}")
    levels = np.sign(gamma_good) * rounded_step * np.arange(1, CONTOUR_COUNT + 2)
    contours = {}
    for level in levels:
        with np.errstate(divide="ignore"):
            recall = level / delta_v_at_full_recall
        is_visible = (recall > 0) & (recall <= MAX_CONTOUR_RECALL)
        if is_visible.any():
            contours[level] = (recall[is_visible], precision[is_visible])
    return contours


def _build_contour_traces(run: RunData, contours: dict[float, tuple[np.ndarray, np.ndarray]]) -> list[PlotlySpec]:
    traces = []
    for index, (level, (recall, precision)) in enumerate(contours.items()):
        trace = build_line_trace(
            recall,
            precision,
            "Equal ΔV",
            line={"color": GREY, "width": 1},
            legendgroup="contours",
            showlegend=index == 0,
            hovertemplate=f"ΔV = {figures.escape_text(run.format_money(level))}<extra></extra>",
        )
        traces.append(trace)
    return traces


def _build_share_axis(title: str) -> PlotlySpec:
    return build_axis(
        title,
        range=[0, 1.02],
        tickformat=".0%",
        hoverformat=".1%",
        showgrid=False,
        showline=True,
        linecolor=GREY,
        zeroline=False,
    )
