"""Builds the section on the value of the customer base: lifetime value, stages, cohorts and annual budgets."""

from collections.abc import Iterator

from tillwise.config.campaign_settings import Stage
from tillwise.report import figures, formatting
from tillwise.report.blocks import Block, Chart, Notes, Section, Table
from tillwise.report.cohort_charts import build_cohort_charts
from tillwise.report.figures import build_axis
from tillwise.report.formatting import MISSING_VALUE, format_count, format_fixed_percent
from tillwise.report.money import format_count_with_noun, format_percent
from tillwise.report.note_selection import render_for_manager
from tillwise.report.run_data import RunData
from tillwise.schemas.campaign_records import Interval
from tillwise.schemas.customer_base import BUDGETS_FILE, MIGRATION_FILE, STAGES_FILE, CustomerBaseSummary

STAGE_LABELS = {
    Stage.NEW: "New",
    Stage.REGULAR: "Regular",
    Stage.REACTIVATED: "Reactivated",
    Stage.SLIPPING: "Slipping",
    Stage.LAPSED: "Lapsed",
    Stage.ONE_TIME: "One-time",
}
NO_STAGE_LABEL = "Not yet a customer"
MIN_MEASURED_SHARE = 0.5  # of the effect; below it, the budgets' title says that the uplift is assumed


def build_customer_base_section(run: RunData) -> Section | None:
    """Build the "Customer base" section, or return None if the run has not valued it."""
    summary = run.results.customer_base
    if summary is None:
        return None
    blocks = list(_build_blocks(run, summary))
    return Section("customer-base", "Customer base", _describe_value(run, summary), blocks)


def _build_blocks(run: RunData, summary: CustomerBaseSummary) -> Iterator[Block]:
    if summary.notes:
        yield Notes("About this forecast", render_for_manager(summary.notes))
    yield _build_stage_chart(run, summary)
    if summary.backtests:
        yield _build_backtest_table(run, summary)
    yield _build_migration_table(run)
    yield from build_cohort_charts(run, summary.cohort_interval)
    budget_chart = _build_budget_chart(run)
    if budget_chart is not None:
        yield budget_chart


def _format_bounds(run: RunData, interval: Interval) -> str:
    return f"{run.format_estimate(interval.low)} to {run.format_estimate(interval.high)}"


def _describe_value(run: RunData, summary: CustomerBaseSummary) -> str:
    sentences = [
        f"Your {format_count_with_noun(summary.customers, 'known customer')} should spend "
        f"{run.format_estimate(summary.horizon_spend.value)} in the {summary.horizon_length} after "
        f"{formatting.format_date(summary.as_of)}.",
        f"The gross margin on that, discounted at {format_percent(summary.discount_rate)} a year, is their lifetime "
        f"value: {run.format_estimate(summary.lifetime_value.value)}, with a 95% interval of "
        f"{_format_bounds(run, summary.lifetime_value)}.",
        "Future customers are not included.",
    ]
    if not summary.backtests:
        sentences.append("The sales are too short to back-test this forecast.")
    return " ".join(sentences)


def _build_stage_chart(run: RunData, summary: CustomerBaseSummary) -> Chart:
    stages = run.read_table(STAGES_FILE).set_index("stage").loc[list(STAGE_LABELS)]
    stages = stages[stages.customers > 0]
    labels = [STAGE_LABELS[stage] for stage in stages.index]
    at_risk = summary.at_risk
    title = "No customer is slipping"
    if at_risk.customers:
        customers = format_count_with_noun(at_risk.customers, "slipping customer")
        title = f"{run.format_estimate(at_risk.lifetime_value)} is at risk among {customers}"
    caption = "Lifetime value by stage. A slipping customer has been away much longer than is usual for them."
    if at_risk.lapse_rate is not None:
        caption += f" Of those who were slipping a period ago, {format_percent(at_risk.lapse_rate)} have lapsed."
    rows = [
        (label, format_count(row.customers), *map(run.format_estimate, (row.horizon_spend, row.lifetime_value)))
        for label, row in zip(labels, stages.itertuples(), strict=True)
    ]
    colours = [figures.RED if stage == Stage.SLIPPING else figures.BLUE for stage in stages.index]
    x_axis = build_axis(run.append_currency("Lifetime value"))
    return Chart(
        "stage_value",
        title,
        caption,
        figures.build_bar_figure(labels, stages.lifetime_value, x_axis, colours),
        Table(("Stage", "Customers", "Expected spend", "Lifetime value"), rows),
    )


def _build_backtest_table(run: RunData, summary: CustomerBaseSummary) -> Table:
    rows = []
    for backtest in summary.backtests:
        forecast = backtest.forecast
        error = forecast.value / backtest.actual - 1 if backtest.actual else None
        rows.append(
            (
                formatting.format_date_range(backtest.period.start, backtest.period.last),
                f"{run.format_estimate(forecast.value)} ({_format_bounds(run, forecast)})",
                run.format_estimate(backtest.actual),
                format_fixed_percent(error, 0),
            )
        )
    caption = "The total spend of the customers known at the start, forecast from the sales before it."
    tested_days = summary.backtests[0].period.days
    if tested_days < summary.horizon.days:
        caption += f" The sales allow a test of {tested_days:,} of the horizon's {summary.horizon.days:,} days."
    header = ("Dates", "Forecast (95% interval)", "Actual", "Error")
    return Table(header, rows, "The same forecast, made earlier", caption)


def _build_migration_table(run: RunData) -> Table:
    migration = run.read_table(MIGRATION_FILE)
    from_labels = migration.from_stage.map(STAGE_LABELS).fillna(NO_STAGE_LABEL)
    rows = []
    for label in (*STAGE_LABELS.values(), NO_STAGE_LABEL):
        moves = migration[from_labels == label].set_index("to_stage")
        if not moves.empty:
            shares = moves.share.map(format_fixed_percent, digits=0).reindex(STAGE_LABELS, fill_value=MISSING_VALUE)
            rows.append((label, format_count(moves.customers.sum()), *shares))
    return Table(
        ("A period ago", "Customers", *STAGE_LABELS.values()),
        rows,
        "How customers moved between stages",
        "Each row's customers by their stage now.",
    )


def _build_budget_chart(run: RunData) -> Chart | None:
    budgets = run.read_table(BUDGETS_FILE)
    campaign = run.results.campaign
    if budgets.empty or campaign is None:
        return None
    intervals = []
    rows = []
    for row in budgets.itertuples():
        profit = Interval(value=row.profit, low=row.profit_low, high=row.profit_high)
        label = run.format_money(row.budget)
        intervals.append((f"Budget {label}", profit))
        rows.append((label, format_count(row.contacts), run.format_estimate(profit.value), _format_bounds(run, profit)))
    x_axis = build_axis(run.append_currency("Profit in a year, after costs"), rangemode="tozero")
    figure, _ = figures.build_forest_plot(intervals, x_axis, run.format_estimate)
    best = budgets.loc[budgets.profit.idxmax()]
    subject = "A year's campaigns"
    if campaign.measured_share < MIN_MEASURED_SHARE:
        subject = "At the assumed uplift, a year's campaigns"
    return Chart(
        "annual_budgets",
        f"{subject} would earn {run.format_estimate(best.profit)} on a budget of {run.format_money(best.budget)}",
        f"Profit with its 95% interval, from {best.campaigns:.2g} campaigns like this one at a typical level of "
        "spending, without control groups. A larger budget would add no profitable contact.",
        figure,
        Table(("Budget", "Contacts", "Profit", "95% interval"), rows),
    )
