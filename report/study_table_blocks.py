"""Builds the tables of Mizuno et al. (2005) as page blocks."""

from tillwise.report import formatting
from tillwise.report.blocks import Table
from tillwise.report.campaign_text import get_scorer_label
from tillwise.report.formatting import format_count, format_decimal, format_fixed_percent
from tillwise.report.run_data import RunData
from tillwise.report.study_cases import RULE_LABELS, CaseKey, StudyCase
from tillwise.schemas.study_tables import StudySummary

PERIOD_PURPOSES = (
    "Its profiles choose and scale the components, and train the scorers",
    "Who was good in it is what the scorers learn; its profiles are then scored",
    "Who was good in it gives α, β and z*; its profiles are then scored and cut",
    "Unseen until the end: it judges the cuts",
)
CONFUSION_HEADER = (
    "Cut",
    "z",
    "Contacted, good",
    "Contacted, other",
    "Left, good",
    "Left, other",
    "Recall",
    "Precision",
    "Accuracy",
    "ΔV",
)
MAX_SCORERS_AT_HALF_WIDTH = 2


def build_period_table(study: StudySummary) -> Table:
    """Build figure 4.1 as a table: the dates and the purpose of Periods I to IV."""
    rows = []
    periods = zip(study.periods.studied, PERIOD_PURPOSES, study.active_customers, strict=True)
    for period, purpose, customer_count in periods:
        rows.append(
            (
                period.name,
                formatting.format_date_range(period.start, period.last),
                purpose,
                format_count(customer_count),
            )
        )
    return Table(
        ("Period", "Dates", "Its use", "Customers"),
        rows,
        "Every cut is chosen before the period that judges it",
        "The paper's figure 4.1.",
        text_columns=(0, 1, 2),
    )


def build_confusion_table(run: RunData, cases: list[StudyCase]) -> Table:
    """Build table 1.1: the confusion matrix of each case at each rule's threshold."""
    rows = []
    for case in cases:
        for rule, backtest in case.backtests.items():
            label = f"{case.scorer_title}: {RULE_LABELS[rule]}"
            counts = [format_count(cell) for cell in (backtest.x_gg, backtest.x_gb, backtest.x_bg, backtest.x_bb)]
            metrics = [
                format_fixed_percent(metric, 0) for metric in (backtest.recall, backtest.precision, backtest.accuracy)
            ]
            rows.append((label, format_decimal(backtest.z), *counts, *metrics, run.format_money(backtest.delta_v)))
    return Table(
        CONFUSION_HEADER,
        rows,
        "The confusion matrix at each cut",
        "In Period IV, on your settings. The paper's table 1.1.",
        is_collapsed=True,
    )


def build_rate_table(cases: dict[CaseKey, StudyCase]) -> Table:
    """Build table 4.1: the rates α and β by top percent and scorer. A scorer with constant scores shows dashes."""
    # The rates do not depend on the scenario, so one case per top percent and scorer is enough.
    distinct_cases = {(key.top_percent, key.scorer): case for key, case in cases.items()}
    scorers = list(dict.fromkeys(key.scorer for key in cases))
    top_percents = sorted({key.top_percent for key in cases})

    header = ["Top"]
    for scorer in scorers:
        short_label = get_scorer_label(scorer).removeprefix("the ").removesuffix(" model")
        header += [f"α, {short_label}", f"β, {short_label}"]
    rows = []
    for top_percent in top_percents:
        row = [f"{top_percent:g}%"]
        for scorer in scorers:
            row += _format_rates(distinct_cases[top_percent, scorer])
        rows.append(row)

    fits = [case.fit for case in distinct_cases.values() if not case.has_constant_scores]
    separating_count = sum(fit.alpha > fit.beta for fit in fits)
    return Table(
        header,
        rows,
        f"α is above β in {separating_count} of {len(distinct_cases)} fits",
        "Least-square estimates on Periods II and III. The paper's table 4.1.",
        is_half_width=len(scorers) <= MAX_SCORERS_AT_HALF_WIDTH,
    )


def build_revenue_table(run: RunData, campaign_top_percent: float) -> Table:
    """Build table 4.2: the mean spend θ of each class in Periods III and IV, by top percent."""
    revenues = run.read_table("study/revenues.parquet")
    rows = []
    for top_percent, period_revenues in revenues.groupby("top_percent"):
        row = [f"{top_percent:g}%"]
        for revenue in period_revenues.itertuples():
            row += [run.format_money(revenue.theta_bad), run.format_money(revenue.theta_good)]
        rows.append(row)
    latest = revenues[revenues.top_percent == campaign_top_percent].iloc[-1]
    return Table(
        ("Top", "Others, III", "Good, III", "Others, IV", "Good, IV"),
        rows,
        f"A good customer spends {run.format_money(latest.theta_good)}, and the others "
        f"{run.format_money(latest.theta_bad)}",
        "Mean spend θ over each period's own buyers. The paper's table 4.2.",
        is_half_width=True,
    )


def _format_rates(case: StudyCase) -> list[str]:
    if case.has_constant_scores:
        return [format_decimal(None), format_decimal(None)]
    return [format_decimal(case.fit.alpha), format_decimal(case.fit.beta)]
