"""Builds the sections of the measurement page that compare actions and subgroups."""

from tillwise.report import figures
from tillwise.report.blocks import Block, Chart, Section, Table
from tillwise.report.breakdown_selection import get_groups, get_profit_per_contact, is_informative
from tillwise.report.figures import build_axis, build_vertical_line
from tillwise.report.formatting import append_currency, capitalize_first, format_count
from tillwise.report.measurement_text import (
    BREAKDOWN_HEADINGS,
    INCOMPARABLE_ACTIONS,
    MoneyFormatter,
    format_interval,
    get_unit,
)
from tillwise.report.money import format_count_with_noun
from tillwise.schemas.measurement import Breakdown, GroupResult, MeasurementSummary, Verdict

MAX_CHARTED_GROUPS = 20  # per breakdown; the table lists all of them
MAX_NAMED_GROUPS = 2  # in a chart's title
GROUP_ROW_HEIGHT = 34


def build_comparison_section(summary: MeasurementSummary, format_money: MoneyFormatter) -> Section | None:
    """Chart the difference between each two actions, if any went to the same kind of customer."""
    if not summary.comparisons:
        return None
    differences = [(f"{pair.action} less {pair.baseline}", pair.interval) for pair in summary.comparisons]
    x_axis = build_axis(append_currency("Difference in profit a contact", summary.currency))
    figure, table = figures.build_forest_plot(
        differences, x_axis, format_money, reference_lines=[build_vertical_line(0, "No difference")]
    )
    clear_count = sum(pair.low > 0 or pair.high < 0 for pair in summary.comparisons)
    title = "No action is clearly better than another"
    if not summary.random:
        title = "The apparent differences"
    elif clear_count:
        title = f"{clear_count} of {format_count_with_noun(len(differences), 'difference')} beyond chance"
    text = "Only the customers who could have received either action are compared."
    return Section("comparisons", "Action against action", text, [Chart("comparisons", title, "", figure, table)])


def build_breakdown_section(summary: MeasurementSummary, format_money: MoneyFormatter) -> Section | None:
    """Chart the breakdowns that show something, and collapse the others below them."""
    breakdowns = [breakdown for breakdown in Breakdown if get_groups(summary, breakdown)]
    if not breakdowns:
        return None
    breakdowns.sort(key=lambda breakdown: not is_informative(summary, breakdown))
    blocks = [_build_breakdown_block(summary, breakdown, format_money) for breakdown in breakdowns]
    text = "Among many groups, one would stand out by luck. These intervals are widened to allow for that."
    return Section("parts", "Part by part", text, blocks)


def _build_breakdown_block(summary: MeasurementSummary, breakdown: Breakdown, format_money: MoneyFormatter) -> Block:
    """Chart the profit per contact, so that subgroups of different sizes and costs are comparable."""
    groups = get_groups(summary, breakdown)
    header = ("", "Customers" if summary.holdout else "Contacted", "Held out", "Extra spend each", "Profit")
    rows = [_format_group_row(group, format_money) for group in groups]
    title = BREAKDOWN_HEADINGS[breakdown]
    intervals = [(_format_group_name(group), get_profit_per_contact(group)) for group in groups]
    profits = [(name, interval) for name, interval in intervals if interval]
    if not profits:
        return Table(header, rows, f"{title}: too few in each to tell", is_collapsed=True)
    is_shown = is_informative(summary, breakdown)
    if breakdown is Breakdown.ACTION and not summary.actions_comparable:
        return Table(header, rows, "Each action by itself", INCOMPARABLE_ACTIONS, is_collapsed=not is_shown)
    if not is_shown:
        return Table(header, rows, f"{title}: no clear difference", is_collapsed=True)

    if summary.random and summary.verdict is not Verdict.RUNNING:
        title += f": {_describe_conclusive_groups(groups)}"
    captions = []
    if len(profits) > MAX_CHARTED_GROUPS:
        captions.append(f"The {MAX_CHARTED_GROUPS} largest.")
    if len(profits) < len(groups):
        captions.append(f"{format_count_with_noun(len(groups) - len(profits), 'group')} had too few customers to tell.")
    x_axis = build_axis(append_currency(f"Profit a {get_unit(summary)}", summary.currency))
    reference_lines = [build_vertical_line(0, "Break-even")]
    figure, _ = figures.build_forest_plot(
        profits[:MAX_CHARTED_GROUPS], x_axis, format_money, reference_lines=reference_lines, row_height=GROUP_ROW_HEIGHT
    )
    return Chart(f"by_{breakdown}", title, " ".join(captions), figure, Table(header, rows))


def _format_group_name(group: GroupResult) -> str:
    if group.by in (Breakdown.ACTION, Breakdown.STORE):  # the user's own names
        return group.name
    return capitalize_first(group.name.replace("_", "-"))


def _format_group_row(group: GroupResult, format_money: MoneyFormatter) -> tuple[str, ...]:
    lift = format_interval(group.lift, format_money) if group.lift else "too few"
    profit = format_interval(group.profit, format_money) if group.profit else "too few"
    return _format_group_name(group), format_count(group.contacted), format_count(group.control), lift, profit


def _describe_conclusive_groups(groups: list[GroupResult]) -> str:
    names_by_verdict = {
        Verdict.PAID: [_format_group_name(group) for group in groups if group.profit and group.profit.low > 0],
        Verdict.DID_NOT_PAY: [_format_group_name(group) for group in groups if group.profit and group.profit.high <= 0],
    }
    findings = []
    for verdict, names in names_by_verdict.items():
        if len(names) > MAX_NAMED_GROUPS:
            findings.append(f"{len(names)} of {len(groups)} clearly {verdict}")
        elif names:
            findings.append(f"“{'” and “'.join(names)}” clearly {verdict}")
    return "; ".join(findings) or "each is too close to call"
