"""Charts retention and revenue by acquisition cohort."""

from collections.abc import Iterator
from datetime import date

import numpy as np
import pandas as pd

from tillwise.report import figures, formatting
from tillwise.report.blocks import Chart, Table
from tillwise.report.figures import build_axis
from tillwise.report.formatting import MISSING_VALUE, format_count, format_fixed_percent
from tillwise.report.run_data import RunData
from tillwise.schemas.customer_base import COHORTS_FILE, CohortInterval

CENSORED_LABEL = "Earliest customers"
MAX_COHORTS = 12  # the latest; the published table has all
MAX_AGE = 12
HEATMAP_ROW_HEIGHT = 26  # pixels
HEATMAP_COLOURS = [[0, "#f3f8fb"], [1, figures.SKY_BLUE]]  # light enough for dark text in every cell
MONTHS_PER_QUARTER = 3


def build_cohort_charts(run: RunData, interval: CohortInterval) -> Iterator[Chart]:
    """Yield those charts for which the sales have enough complete intervals."""
    cohorts = run.read_table(COHORTS_FILE)
    later_rows = cohorts[~cohorts.is_censored & cohorts.age.between(1, MAX_AGE)]
    if not later_rows.empty:
        yield _build_retention_chart(later_rows, interval)
    if not cohorts.empty:
        yield _build_revenue_chart(run, cohorts, interval)


def _format_interval(start: date, interval: CohortInterval) -> str:
    match interval:
        case CohortInterval.YEAR:
            return str(start.year)
        case CohortInterval.QUARTER:
            return f"Q{(start.month - 1) // MONTHS_PER_QUARTER + 1} {start.year}"
        case CohortInterval.MONTH:
            return f"{start:%b %Y}"
        case CohortInterval.WEEK:
            return formatting.format_date(start)


def _build_retention_chart(cohorts: pd.DataFrame, interval: CohortInterval) -> Chart:
    first_rows = cohorts[cohorts.age == 1]
    first_retention = format_fixed_percent(first_rows.active.sum() / first_rows.customers.sum(), 0)
    retention = cohorts.pivot(index=["cohort", "customers"], columns="age", values="retention")
    retention = retention.tail(MAX_COHORTS).dropna(axis=1, how="all")
    labels = [_format_interval(start, interval) for start, _ in retention.index]
    ages = retention.columns.tolist()
    cells = retention.map(format_fixed_percent, digits=0).to_numpy().tolist()
    trace = {
        "type": "heatmap",
        "x": ages,
        "y": list(range(len(labels))),
        "z": [[None if np.isnan(share) else round(share, 4) for share in row] for row in retention.to_numpy().tolist()],
        "text": [["" if cell == MISSING_VALUE else cell for cell in row] for row in cells],
        "texttemplate": "%{text}",
        "textfont": {"color": figures.NEAR_BLACK},
        "hoverinfo": "skip",
        "colorscale": HEATMAP_COLOURS,
        "showscale": False,
        "xgap": 2,
        "ygap": 2,
    }
    x_axis = build_axis(f"{interval.capitalize()}s since the first purchase", tickvals=ages, showgrid=False)
    height = figures.AXIS_HEIGHT + HEATMAP_ROW_HEIGHT * len(labels)
    rows = [
        (label, format_count(size), *row) for label, (_, size), row in zip(labels, retention.index, cells, strict=True)
    ]
    return Chart(
        "cohort_retention",
        f"{first_retention} of new customers buy again in the next {interval}",
        f"The share of each cohort that bought in each later {interval}. The earliest customers are left out, because "
        "they may have bought before the sales begin.",
        figures.build_figure([trace], x_axis, figures.build_category_axis(labels), height=height),
        Table(("First purchase", "Customers", *map(str, ages)), rows),
    )


def _build_revenue_chart(run: RunData, cohorts: pd.DataFrame, interval: CohortInterval) -> Chart:
    is_new = ~cohorts.is_censored & (cohorts.age == 0)
    series = {
        CENSORED_LABEL: (cohorts.is_censored, figures.GREY),
        "Later cohorts": (~cohorts.is_censored & ~is_new, figures.BLUE),
        f"New in that {interval}": (is_new, figures.ORANGE),
    }
    revenue = pd.DataFrame({name: cohorts.revenue * mask for name, (mask, _) in series.items()})
    revenue = revenue.groupby(cohorts.start).sum().tail(MAX_COHORTS)
    labels = [_format_interval(start, interval) for start in revenue.index]
    latest_revenue = revenue.iloc[-1].clip(lower=0)
    new_share = format_fixed_percent(latest_revenue.iloc[-1] / (latest_revenue.sum() or 1), 0)
    bars = [(name, revenue[name], colour) for name, (_, colour) in series.items()]
    rows = [(label, *map(run.format_money, row)) for label, row in zip(labels, revenue.to_numpy(), strict=True)]
    return Chart(
        "cohort_revenue",
        f"New customers brought {new_share} of the latest {interval}'s revenue",
        "Identified customers' spend, net of returns, by when they first bought.",
        figures.build_multi_series_bar_figure(labels, bars, build_axis(run.append_currency("Revenue")), "stack"),
        Table((interval.capitalize(), *series), rows),
    )
