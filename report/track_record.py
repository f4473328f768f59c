"""Builds the track record section: the results of earlier campaigns, and the back-test on the last period."""

from collections.abc import Sequence

import pandas as pd

from tillwise.report import figures, formatting
from tillwise.report.blocks import Block, Chart, Notes, Section, Table
from tillwise.report.campaign_text import get_verdict_label
from tillwise.report.figures import BLUE, GREY, ORANGE, build_axis, build_figure, build_line_trace, build_marker_trace
from tillwise.report.formatting import capitalize_first, format_count, format_fixed_percent
from tillwise.report.note_selection import render_for_manager
from tillwise.report.run_data import RunData
from tillwise.schemas.campaign_records import CampaignState
from tillwise.schemas.campaign_summary import CampaignSummary
from tillwise.schemas.measurement import CampaignResult, TrackRecord
from tillwise.schemas.periods import Period

BASELINE_POLICY = "last_spend"
POLICY_LABEL = "This way of choosing"
BASELINE_LABEL = "Last period's top spenders"
RESULT_ROW_HEIGHT = 30
BASELINE_ROW_HEIGHT = 90
CALIBRATION_HEIGHT = 250
MARKER_SIZE = 10


def build_track_record_section(run: RunData, summary: CampaignSummary, last_period: Period) -> Section:
    """Return the section, in which `last_period` is the period of the back-test."""
    campaign_text = run.build_campaign_text(summary)
    blocks: list[Block] = []
    if campaign_text.trusted_results:
        text = "Each campaign is measured against customers who were chosen too, and held out at random."
        text += " A profit is net of spend that was only pulled forward, and provisional until the next weeks are in."
        blocks.append(_build_results_chart(run, campaign_text.trusted_results))
    else:
        text = (
            "No campaign has been measured yet. Past sales show who spends, but only a campaign can show who responds."
        )
    text += f" Last period is {formatting.format_date_range(last_period.start, last_period.last)}."
    if summary.track_record:
        header = ("Campaign", "Result", "Measured", "Promised", "Contacted", "Held out", "Days")
        rows = [_format_row(run, record) for record in summary.track_record]
        blocks.append(Table(header, rows, "The latest campaigns", text_columns=(0, 1)))
    exclusions = render_for_manager(campaign_text.describe_excluded_campaigns(include_advice=False))
    if exclusions:
        blocks.append(Notes("Left out of the learning", exclusions))
    baseline_chart = _build_baseline_chart(run, summary)
    calibration_chart = _build_calibration_chart(run, is_half_width=baseline_chart is not None)
    blocks += [chart for chart in (baseline_chart, calibration_chart) if chart]
    return Section("record", "Track record", text, blocks)


def is_back_tested(run: RunData, summary: CampaignSummary) -> bool:
    """Return whether the back-test applies: one action at its assumed uplift, to all customers, for a full period."""
    if len(summary.actions) > 1 or summary.audience or summary.learnt_from or summary.coupon_cost:
        return False
    return run.compute_period_share(summary) == 1


def describe_baseline_comparison(run: RunData, summary: CampaignSummary) -> str:
    """Compare the list with the top spenders: on actual sales if the back-test applies, and else on the forecast."""
    campaign_text = run.build_campaign_text(summary)
    if not is_back_tested(run, summary):
        baseline_profit = summary.top_spenders_profit
        if baseline_profit is None:
            return ""
        is_similar = campaign_text.format_estimate(baseline_profit) == campaign_text.format_estimate(
            summary.expected_profit
        )
        outcome = "do about as well" if is_similar else campaign_text.describe_profit(baseline_profit)
        return f"Sent to last period's top spenders instead, the same contacts should {outcome}."

    def describe_outcome(contact_count: int, profit: float) -> str:
        return campaign_text.describe_past_profit(profit) if contact_count else "contacted nobody"

    backtest = summary.verdict
    if backtest.policy == BASELINE_POLICY:
        return "This list is last period's top spenders."
    baseline = _read_baseline(run)
    outcome = describe_outcome(backtest.backtest_contacts, backtest.backtest_profit)
    baseline_outcome = describe_outcome(baseline.contacts, baseline.profit)
    text = f"Last period, at the assumed uplift, this way of choosing would have {outcome}."
    if outcome == baseline_outcome:
        return f"{text} So would the top spenders."
    return f"{text} The top spenders would have {baseline_outcome}."


def _read_baseline(run: RunData) -> pd.Series:
    return run.read_table("campaign/policies.parquet").set_index("policy").loc[BASELINE_POLICY]


def _format_row(run: RunData, record: TrackRecord) -> tuple[str, ...]:
    name = formatting.truncate_text(record.name)
    promised = record.result.promised if record.result else record.promised
    return (
        f"{name} (imported)" if record.imported else name,
        capitalize_first(_format_status(record)),
        run.format_estimate(record.result.profit.value) if record.result else "–",
        "–" if promised is None else run.format_estimate(promised),
        format_count(record.contacted),
        format_count(record.control),
        formatting.format_date_range(record.start, record.end),
    )


def _format_status(record: TrackRecord) -> str:
    if record.result:
        label = get_verdict_label(record.result)
        return f"{label} (provisional)" if record.result.provisional else label
    if record.state is CampaignState.FINISHED and not record.random:
        return "no verdict"
    return "cannot be measured" if record.remark else record.state


def _build_results_chart(run: RunData, results: Sequence[CampaignResult]) -> Chart:
    x_axis = build_axis(run.append_currency("Profit"), rangemode="tozero")
    profits = [(result.name, result.profit) for result in results]
    chart_figure, table = figures.build_forest_plot(
        profits, x_axis, run.format_estimate, "Measured", row_height=RESULT_ROW_HEIGHT
    )
    promises = {row: result.promised for row, result in enumerate(results) if result.promised is not None}
    shortfall_count = sum(results[row].profit.high < promised for row, promised in promises.items())
    if promises:
        markers = build_marker_trace(
            list(promises.values()), list(promises), "Promised", ORANGE, "diamond", MARKER_SIZE, hoverinfo="x"
        )
        chart_figure["data"].append(markers)

    if not promises:
        title = "What each campaign earned"
    elif len(promises) > 1:
        title = f"{shortfall_count or 'None'} of {len(promises)} clearly fell short of the promise"
    elif shortfall_count:
        title = "It clearly fell short of its promise"
    else:
        title = "What was promised, and what was measured"
    caption = "A whisker is a 95% interval: the range that chance alone cannot rule out."
    return Chart("track_record", title, caption, chart_figure, table)


def _build_baseline_chart(run: RunData, summary: CampaignSummary) -> Chart | None:
    if is_back_tested(run, summary):
        backtest = summary.verdict
        baseline = _read_baseline(run)
        if backtest.policy == BASELINE_POLICY or not (backtest.backtest_contacts or baseline.contacts):
            return None
        profits = [backtest.backtest_profit, baseline.profit]
        bounds = ([backtest.backtest_low, baseline.profit_low], [backtest.backtest_high, baseline.profit_high])
        verb = "would have earned"
        caption = (
            "Both lists were drawn up before last period, and are paid on what their customers then spent. The uplift "
            "is still your assumption. A whisker is a 95% interval."
        )
    elif summary.top_spenders_profit is not None:
        profits = [summary.expected_profit, summary.top_spenders_profit]
        bounds = None
        verb = "should earn"
        caption = "The same contacts, sent to other customers. Both figures are expectations, and neither is measured."
    else:
        return None

    formatted_profits = [run.format_estimate(profit) for profit in profits]
    difference = profits[0] - profits[1]
    if formatted_profits[0] == formatted_profits[1]:
        comparison = "about as much as"
    else:
        comparison = f"about {run.format_estimate(abs(difference))} {'more' if difference > 0 else 'less'} than"
    labels = (POLICY_LABEL, BASELINE_LABEL)
    x_axis = build_axis(run.append_currency("Profit"))
    return Chart(
        "top_spenders",
        f"{POLICY_LABEL} {verb} {comparison} the top spenders",
        caption,
        figures.build_bar_figure(
            labels, profits, x_axis, (BLUE, GREY), error_bounds=bounds, row_height=BASELINE_ROW_HEIGHT
        ),
        Table(("", "Profit"), list(zip(labels, formatted_profits, strict=True))),
        is_half_width=True,
    )


def _build_calibration_chart(run: RunData, *, is_half_width: bool) -> Chart | None:
    bands = run.read_table("campaign/calibration.parquet")
    forecast_total = bands.customers @ bands.forecast_spend
    if not forecast_total > 0:
        return None
    diagonal = [0, max(bands.forecast_spend.max(), bands.actual_spend.max())]
    traces = [
        build_line_trace(diagonal, diagonal, "A perfect forecast", GREY, "dash", hoverinfo="skip"),
        build_marker_trace(bands.forecast_spend, bands.actual_spend, "A band of customers"),
    ]
    rows = [
        (
            str(band.band),
            format_count(band.customers),
            run.format_money(band.forecast_spend),
            run.format_money(band.actual_spend),
        )
        for band in bands.itertuples()
    ]
    relative_error = bands.customers @ bands.actual_spend / forecast_total - 1
    direction = "above" if relative_error >= 0 else "below"
    top_band = bands.iloc[-1]
    x_axis = build_axis(run.append_currency("Mean spend, forecast"))
    y_axis = build_axis(run.append_currency("Actual"))
    return Chart(
        "calibration",
        f"Last period's spend came in {format_fixed_percent(abs(relative_error))} {direction} the forecast",
        "Customers in bands, by a forecast from the sales before it. The highest band was forecast to spend "
        f"{run.format_money(top_band.forecast_spend)} each, and spent {run.format_money(top_band.actual_spend)}.",
        build_figure(traces, x_axis, y_axis, height=CALIBRATION_HEIGHT),
        Table(("Band", "Customers", "Forecast", "Actual"), rows),
        is_half_width,
    )
