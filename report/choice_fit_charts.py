"""Builds the diagnostics of the choice model: training error, held-out accuracy, dimension search and convergence."""

import pandas as pd

from tillwise.report import figures
from tillwise.report.blocks import Chart, PlotlySpec, Table
from tillwise.report.figures import BLUE, GREY, ORANGE, build_axis, build_figure, build_line_trace, build_marker_trace
from tillwise.report.formatting import format_count, format_decimal, format_fixed_percent
from tillwise.report.money import format_count_with_noun
from tillwise.report.run_data import RunData
from tillwise.schemas.choice_tables import ChoiceSummary, ErrorCounts, Validation

MAX_CHARTED_CYCLES = 300  # per restart
MAX_TABULATED_CYCLES = 20
MAX_CHARTED_RESTARTS = 10
NAIVE_ERROR = 1.0  # errors per sale of a model that buys nothing


def build_error_chart(choice: ChoiceSummary) -> Chart:
    """Build the chart of the training error, beside the errors on shuffled sales and of buying nothing."""
    errors = {
        "These sales": choice.counts.error,
        "The list, shuffled": choice.shuffled.error,
        "Buying nothing": NAIVE_ERROR,
    }
    rows = [(label, format_decimal(error, 3)) for label, error in errors.items()]
    return Chart(
        "errors",
        f"The space makes {format_decimal(choice.counts.error)} errors a sale, and "
        f"{format_decimal(choice.shuffled.error)} on a "
        "shuffled list",
        "Shuffling keeps each buyer's and each product's total, and removes all taste. So only the gap between the "
        "first two bars is real structure. Buying nothing is the paper's naive error.",
        figures.build_bar_figure(list(errors), list(errors.values()), build_axis("Errors a sale"), (BLUE, GREY, GREY)),
        Table(("", "Errors a sale"), rows),
        is_half_width=choice.held_out is not None,
    )


def build_hit_rate_chart(validation: Validation, model: str) -> Chart:
    """Build the chart of the top-ten hit rate on held-out purchases, beside that of the best sellers."""
    metrics_by_label = {"The space": validation.space, "Best sellers": validation.popular}
    hit_rates = [metrics.hits for metrics in metrics_by_label.values()]
    x_axis = build_axis("Found in the buyer's first ten", tickformat="~%", hoverformat=".1%")
    rows = [
        (label, format_fixed_percent(metrics.hits), format_decimal(metrics.rank, 1))
        for label, metrics in metrics_by_label.items()
    ]
    purchases = format_count_with_noun(validation.purchases, "purchase")
    split = "the latest" if validation.split == "latest" else "drawn at random"
    if model == "product":
        candidates = "the products that each buyer had not bought"
    else:
        candidates = "the options of their category"
    return Chart(
        "held_out",
        f"Its first ten hold {format_fixed_percent(validation.space.hits)} of unseen purchases, and the best sellers "
        f"{format_fixed_percent(validation.popular.hits)}",
        f"{purchases}, {split}, were hidden from the fit. They were then looked for among {candidates}.",
        figures.build_bar_figure(list(metrics_by_label), hit_rates, x_axis, (BLUE, GREY), row_height=54),
        Table(("", "In the first ten", "Typical place"), rows),
        is_half_width=True,
    )


def build_count_table(choice: ChoiceSummary) -> Table:
    """Build the table of section 6: the confusion counts of the model and of three references."""
    counts = choice.counts
    sale_count = counts.naive_errors
    non_sale_count = counts.none_bought + counts.only_model
    rows = [
        _format_count_row("These sales", counts),
        _format_count_row("The list, shuffled", choice.shuffled),
        (
            "Buying nothing",
            "0",
            format_count(sale_count),
            "0",
            format_count(non_sale_count),
            format_count(sale_count),
            "–",
        ),
        ("A perfect model", format_count(sale_count), "0", "0", format_count(non_sale_count), "0", format_decimal(0)),
    ]
    recall = counts.both_bought / sale_count
    return Table(
        ("", "Both bought", "Only reality", "Only model", "None bought", "Errors", "Relative error"),
        rows,
        f"The model buys {format_fixed_percent(recall, 0)} of the {format_count_with_noun(sale_count, 'real sale')}",
        "The four counts, over every pair of a buyer and a product that shape the space. The relative error is the "
        "errors over “both bought”. The tables of the paper's section 6.",
    )


def build_dimension_charts(run: RunData, validation: Validation) -> list[Chart]:
    """Build the charts of error and of held-out rank by dimension count, or none if there was no search."""
    trials = run.read_table("choice/dimensions.parquet").sort_values("dimensions")
    if len(trials) < 2 or not trials.chosen.any():
        return []
    x_axis = build_axis("Dimensions", type="log", tickvals=trials.dimensions.tolist(), showgrid=False)
    rows = [
        (
            format_count(trial.dimensions),
            format_decimal(trial.error, 3),
            format_decimal(trial.held_out_error, 3),
            format_decimal(trial.held_out_rank, 1),
        )
        for trial in trials.itertuples()
    ]
    table = Table(("Dimensions", "Errors a sale", "Unseen, missed", "Typical place"), rows, text_columns=())
    return [
        _build_error_by_dimension_chart(trials, x_axis, table),
        _build_rank_by_dimension_chart(trials, validation.popular.rank, x_axis, table),
    ]


def build_convergence_chart(run: RunData, *, is_half_width: bool) -> Chart | None:
    """Build figure 4, the error by training cycle, or return None if fewer than two cycles were recorded."""
    cycles = run.read_table("choice/cycles.parquet")
    kept_cycles = cycles[cycles.kept]
    if len(kept_cycles) < 2:
        return None
    traces = _build_discarded_restart_traces(cycles[~cycles.kept])
    charted_cycles = _downsample_rows(kept_cycles, MAX_CHARTED_CYCLES)
    traces.append(build_line_trace(charted_cycles.cycle, charted_cycles.relative_error, "Relative error"))
    traces.append(build_line_trace(charted_cycles.cycle, charted_cycles.error, "Errors a sale", ORANGE, "dash"))
    # The relative error starts near infinity, so the axis is logarithmic unless an error is zero.
    if (kept_cycles.error > 0).all():
        y_axis = build_axis("Error", type="log", dtick="D2", tickformat=",~r")
    else:
        y_axis = build_axis("Error", rangemode="tozero")
    rows = [
        (format_count(row.cycle), format_decimal(row.error, 3), format_decimal(row.relative_error, 3))
        for row in _downsample_rows(kept_cycles, MAX_TABULATED_CYCLES).itertuples()
    ]
    first_cycle = kept_cycles.iloc[0]
    last_cycle = kept_cycles.iloc[-1]
    return Chart(
        "error_by_cycle",
        f"In {format_count_with_noun(int(last_cycle.cycle), 'cycle')} the error goes from "
        f"{format_decimal(first_cycle.error)} "
        f"to {format_decimal(last_cycle.error)} a sale",
        "The fit as it proceeds. On a large list it follows a sample of the buyers. The paper's figure 4.",
        build_figure(traces, build_axis("Cycle", showgrid=False, zeroline=False), y_axis),
        Table(("Cycle", "Errors a sale", "Relative error"), rows, text_columns=()),
        is_half_width=is_half_width,
    )


def _format_count_row(label: str, counts: ErrorCounts) -> tuple[str, ...]:
    values = (counts.both_bought, counts.only_reality, counts.only_model, counts.none_bought, counts.errors)
    return label, *map(format_count, values), format_decimal(counts.relative_error)


def _build_error_by_dimension_chart(trials: pd.DataFrame, x_axis: PlotlySpec, table: Table) -> Chart:
    traces = [
        build_line_trace(trials.dimensions, trials.error, "Fitted purchases", mode="lines+markers"),
        build_line_trace(
            trials.dimensions, trials.held_out_error, "Unseen purchases missed", ORANGE, "dash", mode="lines+markers"
        ),
    ]
    smallest = trials.iloc[0]
    largest = trials.iloc[-1]
    return Chart(
        "error_by_dimension",
        f"From {smallest.dimensions} to {largest.dimensions} dimensions, the error goes from "
        f"{format_decimal(smallest.error)} "
        f"to {format_decimal(largest.error)}",
        "Enough dimensions can memorise any list, so a low error on the fitted purchases proves little.",
        build_figure(traces, x_axis, build_axis("Errors a sale", rangemode="tozero")),
        table,
        is_half_width=True,
    )


def _build_rank_by_dimension_chart(
    trials: pd.DataFrame, baseline_rank: float, x_axis: PlotlySpec, table: Table
) -> Chart:
    chosen = trials[trials.chosen]
    traces = [
        build_line_trace(trials.dimensions, trials.held_out_rank, "The space", mode="lines+markers"),
        build_line_trace(trials.dimensions, [baseline_rank] * len(trials), "Best sellers", GREY, "dash"),
        build_marker_trace(chosen.dimensions, chosen.held_out_rank, "Chosen", ORANGE, "diamond", 12),
    ]
    dimensions = format_count_with_noun(int(chosen.dimensions.iloc[0]), "dimension")
    return Chart(
        "rank_by_dimension",
        f"With {dimensions}, an unseen purchase typically comes in place {format_count(chosen.held_out_rank.iloc[0])}",
        f"Its place in the buyer's order of products, against {format_count(baseline_rank)} among the best sellers. "
        "The number of dimensions is chosen on this.",
        build_figure(traces, x_axis, build_axis("Typical place (lower is better)", rangemode="tozero")),
        table,
        is_half_width=True,
    )


def _build_discarded_restart_traces(discarded_cycles: pd.DataFrame) -> list[PlotlySpec]:
    restarts = [restart for _, restart in discarded_cycles.groupby("run")]
    traces = []
    for index, restart in enumerate(restarts[: MAX_CHARTED_RESTARTS - 1]):
        cycles = _downsample_rows(restart, MAX_CHARTED_CYCLES)
        traces.append(
            build_line_trace(
                cycles.cycle, cycles.relative_error, "Other runs", GREY, legendgroup="o", showlegend=index == 0
            )
        )
    return traces


def _downsample_rows(table: pd.DataFrame, max_rows: int) -> pd.DataFrame:
    """Select at most `max_rows` evenly spaced rows, including the last."""
    stride = len(table) // max_rows + 1
    first_index = (len(table) - 1) % stride
    return table[first_index::stride]
