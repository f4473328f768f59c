"""Builds the section on the input data: the reconciliation, the daily sales and the notes."""

from itertools import pairwise
from typing import NamedTuple

import pandas as pd

from tillwise.report import figures, formatting
from tillwise.report.blocks import Block, Chart, Notes, PlotlySpec, Section, Table
from tillwise.report.figures import BLUE, GREY, build_axis
from tillwise.report.formatting import format_count, format_fixed_percent
from tillwise.report.money import format_count_with_noun
from tillwise.report.note_selection import render_for_manager, select_health_notes
from tillwise.report.run_data import RunData
from tillwise.schemas.ledger_records import LedgerSummary
from tillwise.schemas.periods import Period

DAILY_SALES_FILE = "sales-by-day.parquet"
REJECTED_LINES_FILE = "set-aside.csv"
MAX_CHARTED_DAYS = 4000  # the most recent ones
ONE_DAY = pd.Timedelta(days=1)
MOVING_AVERAGE_DAYS = 7
MILLISECONDS_PER_DAY = 86_400_000
CHART_HEIGHT = 300  # pixels
EXCLUSION_DESCRIPTIONS = {
    "cards": "excluded cards, counted as anonymous",
    "do_not_contact": "opt-outs, counted as anonymous",
    "consent": "customers who have not agreed to any contact, counted as anonymous",
    "suspect_cards": "cards that are a till's or a placeholder, counted as anonymous",
    "categories": "excluded categories, kept out of profiles and offers",
}


class _ReconciliationRow(NamedTuple):
    label: str
    line_count: int
    total_amount: float | None


def build_data_section(run: RunData) -> Section:
    """Build "The data" section."""
    results = run.results
    blocks: list[Block] = [_build_reconciliation_table(run)]
    if DAILY_SALES_FILE in run.files:
        blocks.append(_build_daily_sales_chart(run))
        gap_table = _build_gap_table(run)
        if gap_table.rows:
            blocks.append(gap_table)
    notes = render_for_manager([*select_health_notes(results), *results.ledger.notes])
    if notes:
        blocks.append(Notes("Notes on the data", notes))
    return Section("data", "The data", _describe_ledger(results.ledger), blocks)


def _describe_ledger(ledger: LedgerSummary) -> str:
    text = f"{format_count_with_noun(ledger.rows.kept, 'line')} of sales"
    if ledger.first_day and ledger.last_day:
        text += f", from {formatting.format_date_range(ledger.first_day, ledger.last_day)}"
    entity_counts = {"known customer": ledger.customers, "product": ledger.products}
    entities = [format_count_with_noun(total, noun) for noun, total in entity_counts.items() if total]
    if entities:
        text += f", with {' and '.join(entities)}"
    return f"{text}."


def _build_reconciliation_table(run: RunData) -> Table:
    ledger = run.results.ledger
    header = ["", "Lines"]
    if ledger.money is not None:
        header.append("Money")
    rows = []
    for row in _list_reconciliation_rows(ledger):
        cells = [row.label, format_count(row.line_count)]
        if ledger.money is not None:
            cells.append("" if row.total_amount is None else run.format_money(row.total_amount))
        rows.append(tuple(cells))

    title = "Every line read was kept"
    rejected_count = ledger.rows.read - ledger.rows.kept
    if rejected_count:
        rejected_share = format_fixed_percent(rejected_count / ledger.rows.read)
        verb = "was" if rejected_count == 1 else "were"
        title = f"{format_count_with_noun(rejected_count, 'line')} ({rejected_share}) {verb} set aside"
    caption = ""
    if REJECTED_LINES_FILE in run.files:
        caption = f"{REJECTED_LINES_FILE}, in the run's folder, gives each one with its reason."
    return Table(header, rows, title, caption)


def _list_reconciliation_rows(ledger: LedgerSummary) -> list[_ReconciliationRow]:
    totals = ledger.money
    rows = [_ReconciliationRow("Read", ledger.rows.read, totals.read if totals else None)]
    for reason, line_count in ledger.rows.set_aside.items():
        rejected_amount = totals.set_aside.get(reason, 0) if totals else None
        rows.append(_ReconciliationRow(f"Set aside: {reason}", line_count, rejected_amount))
    rows.append(_ReconciliationRow("Kept", ledger.rows.kept, totals.kept if totals else None))
    if ledger.anonymous_lines:
        label = "Among those kept: lines without a known customer"
        rows.append(_ReconciliationRow(label, ledger.anonymous_lines, None))
    for name, exclusion in ledger.excluded.items():
        description = EXCLUSION_DESCRIPTIONS.get(name, f"{name} cards, counted as anonymous")
        matches = f"{exclusion.matched:,}"
        if exclusion.listed != exclusion.matched:
            matches += f" found, of {exclusion.listed:,} listed"
        label = f"Among those kept: {description} ({matches})"
        rows.append(_ReconciliationRow(label, exclusion.lines, exclusion.money))
    return rows


def _build_daily_sales_chart(run: RunData) -> Chart:
    """Chart the amount sold on each day, or the number of lines if the sales have no amounts."""
    table = run.read_table(DAILY_SALES_FILE)
    if run.results.ledger.money is not None:
        values = table.amount
        metric = "Sales"
        y_title = run.append_currency(metric)
        format_metric = run.format_money
    else:
        values = table.lines
        metric = "Lines"
        y_title = metric
        format_metric = format_count

    sales = pd.Series(values.to_numpy(), pd.to_datetime(table.date))  # only the days with sales
    last_date = sales.index.max()
    first_date = max(sales.index.min(), last_date - pd.Timedelta(days=MAX_CHARTED_DAYS - 1))
    daily_sales = sales.reindex(pd.date_range(first_date, last_date), fill_value=0)

    title = f"{metric} averaged {format_metric(daily_sales.mean())} a day"
    caption = "The whole shop's kept lines"
    shapes = []
    if run.results.study is not None:
        *_, previous_period, last_period = run.results.study.periods.studied
        title = _describe_trend(sales, previous_period, last_period) or title
        caption += f", with last period shaded: {formatting.format_date_range(last_period.start, last_period.last)}"
        shapes.append(_build_period_shading(last_period))

    empty_day_count = len(daily_sales) - int((sales.index >= first_date).sum())
    if empty_day_count:
        caption += f". There were no sales on {format_count_with_noun(empty_day_count, 'day')} of {len(daily_sales):,}."
    else:
        caption += ". Every day has sales."

    sales_figure = figures.build_figure(
        _build_daily_traces(daily_sales),
        build_axis("Day", type="date", showgrid=False, hoverformat="%a %e %b %Y"),
        build_axis(y_title, rangemode="tozero"),
        shapes=shapes,
        hovermode="x unified",
        height=CHART_HEIGHT,
    )
    monthly_sales = daily_sales.resample("MS").sum()
    rows = [(f"{month:%b %Y}", format_metric(total)) for month, total in monthly_sales.items()]
    return Chart("sales_by_day", title, caption, sales_figure, Table(("", metric), rows))


def _build_gap_table(run: RunData) -> Table:
    """List each stretch of days without sales within the charted days."""
    sale_dates = pd.to_datetime(run.read_table(DAILY_SALES_FILE).date).sort_values()
    sale_dates = sale_dates[sale_dates > sale_dates.max() - pd.Timedelta(days=MAX_CHARTED_DAYS)]
    rows = []
    for previous_date, next_date in pairwise(sale_dates):
        day_count = (next_date - previous_date).days - 1
        if day_count > 0:
            first_day = formatting.format_date(previous_date + ONE_DAY)
            rows.append((first_day, formatting.format_date(next_date - ONE_DAY), format_count(day_count)))
    return Table(("From", "To", "Days"), rows, "The days without sales", text_columns=(0, 1), is_collapsed=True)


def _build_daily_traces(daily_sales: pd.Series) -> list[PlotlySpec]:
    base_trace = {
        "type": "scatter",
        "mode": "lines",
        "x0": str(daily_sales.index[0].date()),
        "dx": MILLISECONDS_PER_DAY,
    }
    moving_average = daily_sales.rolling(MOVING_AVERAGE_DAYS, center=True).mean()
    daily_trace = {"name": "Each day", "y": figures.round_to_list(daily_sales, 2), "line": {"color": GREY, "width": 1}}
    average_trace = {
        "name": "Seven-day mean",
        "y": figures.round_to_list(moving_average, 2),
        "line": {"color": BLUE, "width": 2},
    }
    return [base_trace | daily_trace, base_trace | average_trace]


def _build_period_shading(period: Period) -> PlotlySpec:
    return {
        "type": "rect",
        "x0": str(period.start),
        "x1": str(period.end),
        "y0": 0,
        "y1": 1,
        "yref": "paper",
        "layer": "below",
        "fillcolor": BLUE,
        "opacity": 0.08,
        "line": {"width": 0},
    }


def _describe_trend(sales: pd.Series, previous_period: Period, last_period: Period) -> str | None:
    """Compare the mean daily sales of two periods. Return None unless those of `previous_period` are positive."""
    previous_mean = _compute_daily_mean(sales, previous_period)
    if previous_mean <= 0:
        return None
    change = _compute_daily_mean(sales, last_period) / previous_mean - 1
    verb = "rose" if change >= 0 else "fell"
    return f"Daily sales {verb} by {format_fixed_percent(abs(change))} in the last period"


def _compute_daily_mean(sales: pd.Series, period: Period) -> float:
    is_in_period = (sales.index >= str(period.start)) & (sales.index < str(period.end))
    return sales[is_in_period].sum() / period.days
