"""Builds the HTML page of `tillwise measure`: the decision, the estimates and their uncertainty."""

from functools import partial

from tillwise.report import figures, formatting
from tillwise.report.blocks import Block, Chart, KeyFigure, Notes, Page, PageHeader, Section, Table
from tillwise.report.campaign_text import get_verdict_label
from tillwise.report.figures import ORANGE, build_axis, build_vertical_line
from tillwise.report.formatting import append_currency, capitalize_first, format_count, format_fixed_percent
from tillwise.report.measurement_breakdowns import build_breakdown_section, build_comparison_section
from tillwise.report.measurement_text import MoneyFormatter, describe_probability, get_unit
from tillwise.report.messages import build_message, render_note
from tillwise.report.money import format_count_with_noun, format_profit_range
from tillwise.report.note_selection import render_for_manager, render_for_page
from tillwise.report.render import render_page
from tillwise.schemas.campaign_records import Interval
from tillwise.schemas.measurement import Decision, MeasurementSummary, Verdict

HEADLINES = {
    Decision.REPEAT: "Repeat {}",
    Decision.CHANGE: "Change {}",
    Decision.STOP: "Stop {}",
    Decision.RETEST: "Test {} again",
}
HOLDOUT_HEADLINES = HEADLINES | {Decision.REPEAT: "Keep {}", Decision.RETEST: "Go on measuring {}"}
PROFIT_TITLES = {
    Verdict.PAID: "Even the low end is a profit",
    Verdict.DID_NOT_PAY: "Even the high end is no profit",
    Verdict.INCONCLUSIVE: "It may have paid, or not",
    Verdict.INCONCLUSIVE_UNEXPECTED: "It may have paid, or not",
    Verdict.RUNNING: "The profit so far, which is no verdict",
    Verdict.NO_VERDICT: "The apparent profit",
}


def render_measurement_page(summary: MeasurementSummary) -> str:
    """Return the page as a self-contained HTML document."""
    return render_page(build_measurement_page(summary))


def build_measurement_page(summary: MeasurementSummary) -> Page:
    """Return the content of the page."""
    format_money = partial(formatting.format_amount, currency=summary.currency)
    sections = [_build_uncertainty_section(summary, format_money)]
    optional_sections = [
        build_comparison_section(summary, format_money),
        build_breakdown_section(summary, format_money),
    ]
    sections += filter(None, optional_sections)
    if summary.coupons:
        text = "A redemption is not extra spend: many would have bought anyway. The profit counts the cost of each."
        sections.append(Section("coupons", "Coupons", text, [_build_coupon_table(summary, format_money)]))

    blocks: list[Block] = [_build_campaign_table(summary, format_money)]
    notes_with_advice = [note for note in summary.notes if build_message(note).advice]
    if notes_with_advice:
        blocks.append(Notes("For the analyst", render_for_page(notes_with_advice)))
    text = "Everybody counts in the group that they were put in, whether they bought or not."
    sections.append(Section("campaigns", "The figures", text, blocks))
    return Page(_build_opening(summary, format_money), sections, summary.shop)


def _build_opening(summary: MeasurementSummary, format_money: MoneyFormatter) -> PageHeader:
    message = build_message(summary.advice[0])
    reason = message.text
    advice = [text for text in (message.advice, *map(render_note, summary.advice[1:])) if text]
    if summary.verdict is Verdict.RUNNING:
        reason += " The whole cost is counted already."
    elif summary.random:
        reason += f" {_describe_best_estimate(summary)} {describe_probability(summary)}"
    points = {"What to do next": " ".join(advice)} if advice else {}
    points["How it was measured"] = _describe_method(summary)
    key_figures = _build_key_figures(summary, format_money)
    notes = render_for_manager(summary.notes)
    return PageHeader(_format_subject(summary), _format_headline(summary), reason, key_figures, None, points, notes)


def _format_subject(summary: MeasurementSummary) -> str:
    results = summary.campaigns
    name = results[0].name if len(results) == 1 else f"{len(results)} campaigns"
    dates = formatting.format_date_range(min(result.start for result in results), max(result.end for result in results))
    parts = [f"{name}, {dates}"]
    if summary.goal:
        parts.append(f"Goal: spend on {summary.goal}")
    if summary.measured_until:
        parts.append(f"Interim reading, to {formatting.format_date(summary.measured_until)}")
    elif summary.provisional:
        parts.append("Provisional")
    return " · ".join(parts)


def _format_headline(summary: MeasurementSummary) -> str:
    if summary.decision is None:
        return "Too early to decide"
    if not summary.random:
        return "Test again, at random"
    if summary.holdout:
        return HOLDOUT_HEADLINES[summary.decision].format("the programme")
    return HEADLINES[summary.decision].format("this campaign" if len(summary.campaigns) == 1 else "these campaigns")


def _build_key_figures(summary: MeasurementSummary, format_money: MoneyFormatter) -> list[KeyFigure]:
    unit = get_unit(summary)
    suffix = " so far" if summary.verdict is Verdict.RUNNING else ""
    profit = formatting.format_amount(summary.profit, summary.currency, rough=True)
    if summary.random:
        bounds = format_profit_range(summary.profit_low, summary.profit_high, summary.currency)
        profit_figure = KeyFigure(f"Measured profit{suffix}", profit, f"19 times in 20, {bounds}")
    else:
        profit_figure = KeyFigure("Apparent profit", profit, "not shown to be a fair test")
    lift_bounds = f"between {format_money(summary.lift_low)} and {format_money(summary.lift_high)}"
    discounts = f", with {format_money(summary.discounts)} of discounts" if summary.discounts else ""
    total_cost = format_money(summary.cost + summary.discounts)
    return [
        profit_figure,
        KeyFigure(f"Extra spend a {unit}{suffix}", format_money(summary.lift), lift_bounds),
        KeyFigure("Needed to break even", format_money(summary.break_even_lift), f"of extra spend a {unit}"),
        KeyFigure("Cost", total_cost, f"for {format_count_with_noun(summary.contacted, unit)}{discounts}"),
    ]


def _describe_best_estimate(summary: MeasurementSummary) -> str:
    format_estimate = partial(formatting.format_amount, currency=summary.currency, rough=True)
    outcome = "loss" if summary.profit < 0 else "profit"
    text = f"The best estimate is a {outcome} of {format_estimate(abs(summary.profit))}"
    promises = [result.promised for result in summary.campaigns if result.promised is not None]
    if len(promises) == len(summary.campaigns):
        return f"{text}, where {format_estimate(sum(promises))} was promised."
    return f"{text}."


def _describe_method(summary: MeasurementSummary) -> str:
    contacted = format_count(summary.contacted)
    control = format_count(summary.control)
    if summary.holdout:
        return (
            f"The spend of {control} customers who are held out of every campaign, against that of the other "
            f"{contacted}."
        )
    return (
        f"The spend of {contacted} who were contacted, against that of {control} who were not. "
        "No assumed uplift enters that comparison."
    )


def _build_uncertainty_section(summary: MeasurementSummary, format_money: MoneyFormatter) -> Section:
    if summary.random:
        text = "Those held out were drawn at random, so they show what the others would have spent anyway."
    else:
        text = "The groups cannot be assumed to be random, so these differences are not the campaign's effect."
    text += " A whisker is a 95% interval: the range that chance alone cannot rule out."
    charts: list[Block] = [_build_profit_chart(summary, format_money), _build_lift_chart(summary, format_money)]
    if summary.uplift:
        charts.append(_build_uplift_chart(summary, summary.uplift))
    return Section("certainty", "How sure are we?", text, charts)


def _build_profit_chart(summary: MeasurementSummary, format_money: MoneyFormatter) -> Chart:
    profits = [(result.name, result.profit) for result in summary.campaigns]
    if len(profits) > 1:
        profits.insert(0, ("Together", summary.profit_interval))
    x_axis = build_axis(append_currency("Profit", summary.currency))
    figure, table = figures.build_forest_plot(
        profits, x_axis, format_money, reference_lines=[build_vertical_line(0, "Break-even")]
    )
    title = PROFIT_TITLES[summary.verdict if summary.random else Verdict.NO_VERDICT]
    caption = "The margin on the extra sales, less the contacts and the discounts."
    if summary.carryover:
        caption += " It includes the change in spend after the campaign."
    return Chart("profit", title, caption, figure, table)


def _build_lift_chart(summary: MeasurementSummary, format_money: MoneyFormatter) -> Chart:
    lifts = [("Allowing for earlier spend", summary.lift_interval), ("Plain difference of means", summary.plain_lift)]
    caption = "Allowing for what each customer spent before usually narrows the interval. The verdict rests on that."
    if summary.carryover:
        lifts.append(("After the campaign", summary.carryover))
        caption += " A fall after the campaign is spend that was only pulled forward."
    if summary.shop_lift:
        lifts.append(("In the whole shop", summary.shop_lift))
        caption += f" If the whole shop gained less than {summary.goal}, spend only moved there."
    x_axis = build_axis(append_currency(f"Extra spend a {get_unit(summary)}", summary.currency), rangemode="tozero")
    reference_lines = [build_vertical_line(summary.break_even_lift, "Break-even")]
    figure, table = figures.build_forest_plot(lifts, x_axis, format_money, reference_lines=reference_lines)
    subject = "The others" if summary.holdout else "Those contacted"
    direction = "more" if summary.lift >= 0 else "less"
    title = (
        f"{subject} spent {format_money(abs(summary.lift))} {direction} each, where "
        f"{format_money(summary.break_even_lift)} more breaks even"
    )
    return Chart("lift", title, caption, figure, table)


def _build_uplift_chart(summary: MeasurementSummary, uplift: Interval) -> Chart:
    subject = "The uplift" if summary.random else "The apparent uplift"
    verb = "is so far" if summary.verdict is Verdict.RUNNING else "was"
    title = f"{subject} {verb} {format_fixed_percent(uplift.value)}"
    reference_lines = []
    if summary.assumed_uplift is not None:
        title += f", where {format_fixed_percent(summary.assumed_uplift)} was expected"
        reference_lines.append(build_vertical_line(summary.assumed_uplift, "Expected", ORANGE))
    caption = "" if summary.holdout else "It holds for customers like those chosen, and may not for others."
    x_axis = build_axis("Extra spend over usual spend", tickformat="~%", hoverformat=".1%", rangemode="tozero")
    figure, table = figures.build_forest_plot(
        [("Measured", uplift)], x_axis, format_fixed_percent, reference_lines=reference_lines
    )
    return Chart("uplift", title, caption, figure, table)


def _build_coupon_table(summary: MeasurementSummary, format_money: MoneyFormatter) -> Table:
    rows = []
    for coupon in summary.coupons:
        name = formatting.truncate_text(coupon.coupon)
        if len(summary.campaigns) > 1:
            name += f" ({coupon.campaign})"
        counts = map(format_count, (coupon.given, coupon.expected_uses, coupon.redeemers, coupon.by_others))
        rows.append((name, coupon.aim, *counts, format_money(coupon.cost)))
    issued_count = sum(coupon.given for coupon in summary.coupons)
    used_count = sum(coupon.redeemers for coupon in summary.coupons)
    expected_count = sum(coupon.expected_uses for coupon in summary.coupons)
    return Table(
        ("Coupon", "Aim", "Given", "Expected users", "Users", "Uses by others", "Cost"),
        rows,
        f"{format_count(used_count)} of {format_count_with_noun(issued_count, 'coupon')} were used, "
        f"where {format_count(expected_count)} were expected",
        "Others are customers who were not given that coupon, those held out included.",
        text_columns=(0, 1),
    )


def _build_campaign_table(summary: MeasurementSummary, format_money: MoneyFormatter) -> Table:
    treated_label = "Others" if summary.holdout else "Contacted"
    header = ("", "Result", "Profit", "Cost", treated_label, "Mean spend", "Held out", "Mean spend", "Days")
    rows = [
        (
            result.name,
            capitalize_first(get_verdict_label(result)),
            format_money(result.profit.value),
            format_money(result.cost + result.discounts),
            format_count(result.contacted),
            format_money(result.mean_contacted),
            format_count(result.control),
            format_money(result.mean_control),
            formatting.format_date_range(result.start, result.end),
        )
        for result in summary.campaigns
    ]
    return Table(header, rows, "The two groups", "The cost includes discounts.", text_columns=(0, 1))
