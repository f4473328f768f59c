"""Formats a measurement for the terminal."""

from collections.abc import Callable
from functools import partial

from tillwise.analysis.measurement.posterior import compute_interval_probability
from tillwise.analysis.uplift.carryover import FOLLOW_UP_DAYS
from tillwise.report.breakdown_selection import get_groups, is_informative
from tillwise.report.coupon_results import format_coupon_results
from tillwise.report.messages import build_message, render_note
from tillwise.report.money import format_money
from tillwise.schemas.campaign_records import Interval
from tillwise.schemas.measurement import Breakdown, Decision, MeasurementSummary, Verdict

BREAKDOWN_HEADINGS = {
    Breakdown.ACTION: "By action",
    Breakdown.PURPOSE: "The list, and the exploration beside it",
    Breakdown.STAGE: "By stage at the start",
    Breakdown.SPEND: "By earlier spend",
    Breakdown.STORE: "By home store",
}
VERDICT_LABELS = {
    Verdict.PAID: "paid",
    Verdict.DID_NOT_PAY: "did not pay",
    Verdict.INCONCLUSIVE: "inconclusive",
    Verdict.INCONCLUSIVE_UNEXPECTED: "inconclusive",
    Verdict.RUNNING: "still running",
    Verdict.NO_VERDICT: "no verdict",
}
BREAKDOWN_NOUNS = {
    Breakdown.ACTION: "action",
    Breakdown.PURPOSE: "list or exploration",
    Breakdown.STAGE: "stage",
    Breakdown.SPEND: "earlier spend",
    Breakdown.STORE: "store",
}
INCOMPARABLE_ACTIONS = (
    "The actions went to different customers, so these results do not show which is better. "
    "A split test under [experiment] does."
)
MAX_PRINTED_PROBABILITY = 0.99
MIN_PRINTED_PROBABILITY_DIFFERENCE = 0.2  # between the model's probability of a profit and the interval's
MAX_PRINTED_GROUPS = 12
INTERVAL_LABEL = "95% interval: "

type MoneyFormatter = Callable[[float], str]


def format_measurement(summary: MeasurementSummary) -> str:
    """Return the decision, followed by the estimates, the subgroups, the advice and the notes."""
    format_currency = partial(format_money, currency=summary.currency)
    reason = build_message(summary.advice[0])
    advice = [text for text in (reason.advice, *map(render_note, summary.advice[1:])) if text]
    headline = f"Interim reading, to {summary.measured_until}"
    if summary.decision:
        headline = "Test again" if summary.decision is Decision.RETEST else summary.decision.capitalize()
    lines = [
        f"{headline}. {reason.text} {describe_probability(summary)}".strip(),
        "",
        *_format_estimates(summary, format_currency),
        *_format_comparisons(summary, format_currency),
        *_format_subgroups(summary, format_currency),
        *format_coupon_results(summary.coupons, format_currency),
        "",
        *advice,
        *map(render_note, summary.notes),
    ]
    return "\n".join(lines)


def describe_probability(summary: MeasurementSummary) -> str:
    """Describe the probability of a profit and its basis, or return nothing if there is no verdict."""
    probability = summary.probability_paid
    if probability is None:
        return ""
    basis = "" if summary.retained_share is None else ", by the model that the next run uses"
    text = f"The probability that it paid is {_format_probability(probability)}{basis}."
    interval_probability = compute_interval_probability(summary.profit_interval)
    if abs(probability - interval_probability) < MIN_PRINTED_PROBABILITY_DIFFERENCE:
        return text
    return (
        f"{text} That also counts your assumed uplifts and any other campaigns: by the measured profit alone it is "
        f"{_format_probability(interval_probability)}."
    )


def get_unit(summary: MeasurementSummary) -> str:
    """Return what a lift is per. The global holdout is compared with all other customers, contacted or not."""
    return "customer" if summary.holdout else "contact"


def format_interval(interval: Interval, format_currency: MoneyFormatter, label: str = "") -> str:
    """Return the estimate, followed by `label` and the bounds in parentheses."""
    bounds = f"{format_currency(interval.low)} to {format_currency(interval.high)}"
    return f"{format_currency(interval.value)} ({label}{bounds})"


def _format_probability(probability: float) -> str:
    if probability > MAX_PRINTED_PROBABILITY:
        return f"over {MAX_PRINTED_PROBABILITY:.0%}"
    if probability < 1 - MAX_PRINTED_PROBABILITY:
        return f"under {1 - MAX_PRINTED_PROBABILITY:.0%}"
    return f"{probability:.0%}"


def _format_estimates(summary: MeasurementSummary, format_currency: MoneyFormatter) -> list[str]:
    is_pooled = len(summary.campaigns) > 1
    first = summary.campaigns[0]
    subject = f"{len(summary.campaigns)} campaigns" if is_pooled else f"{first.name} ({first.start} to {first.end})"
    lift_label = "Extra spend" if summary.random else "Apparent extra spend"
    if summary.goal:
        lift_label += f" on {summary.goal}"
    lift = format_interval(summary.lift_interval, format_currency, INTERVAL_LABEL)
    is_provisional = summary.provisional and summary.probability_paid is not None
    lines = [
        f"{subject}: {summary.verdict}{' (provisional)' if is_provisional else ''}.",
        f"{summary.contacted:,} contacted, against {summary.control:,} held out.",
        f"{lift_label} per customer contacted: {lift}. It breaks even at {format_currency(summary.break_even_lift)}.",
    ]
    if summary.carryover:
        carryover = format_interval(summary.carryover, format_currency)
        lines.append(f"Carryover, the change in spend in the {FOLLOW_UP_DAYS} days after it: {carryover}.")
    if summary.shop_lift:
        lines.append(f"In the whole shop: {format_interval(summary.shop_lift, format_currency)}.")

    profit_label = "Profit" if summary.random else "Apparent profit"
    if summary.verdict is Verdict.RUNNING:
        profit_label += " so far"
    elif summary.carryover:
        profit_label += ", net of carryover"
    profit = format_interval(summary.profit_interval, format_currency, INTERVAL_LABEL)
    discounts = f" and {format_currency(summary.discounts)} of discounts" if summary.discounts else ""
    lines.append(f"{profit_label}: {profit}, after {format_currency(summary.cost)} of contacts{discounts}.")
    if is_pooled:
        for result in summary.campaigns:
            profit = format_interval(result.profit, format_currency)
            lines.append(f"  {result.name}: {profit}; {VERDICT_LABELS[result.verdict]}.")

    if summary.uplift and summary.random:
        uplift = format_interval(summary.uplift, "{:.1%}".format)
        assumed = "" if summary.assumed_uplift is None else f", where {summary.assumed_uplift:.1%} was expected"
        lines.append(f"Uplift for customers like those chosen: {uplift}{assumed}.")
    return lines


def _format_comparisons(summary: MeasurementSummary, format_currency: MoneyFormatter) -> list[str]:
    if not summary.comparisons:
        return []
    label = "Difference" if summary.random else "Apparent difference"
    lines = ["", f"{label} in profit per contact, among customers who could have received either action:"]
    for comparison in summary.comparisons:
        difference = format_interval(comparison.interval, format_currency)
        lines.append(f"  {comparison.action} less {comparison.baseline}: {difference}")
    return lines


def _format_subgroups(summary: MeasurementSummary, format_currency: MoneyFormatter) -> list[str]:
    """List the breakdowns that show something, and only name the others."""
    label = "profit" if summary.random else "apparent profit"
    lines = []
    omitted_nouns = []
    for breakdown, heading in BREAKDOWN_HEADINGS.items():
        groups = get_groups(summary, breakdown)
        is_incomparable = breakdown is Breakdown.ACTION and not summary.actions_comparable
        if not is_informative(summary, breakdown):
            if any(group.profit for group in groups) and not is_incomparable:
                omitted_nouns.append(BREAKDOWN_NOUNS[breakdown])
            continue
        lines += ["", INCOMPARABLE_ACTIONS if is_incomparable else f"{heading}:"]
        for group in groups[:MAX_PRINTED_GROUPS]:
            result = f"{label} {format_interval(group.profit, format_currency)}" if group.profit else "too few to tell"
            lines.append(f"  {group.name}: {group.contacted:,} contacted, {result}")
    if omitted_nouns:
        lines += ["", f"No clear difference by {', '.join(omitted_nouns)}. The page and --json have those figures."]
    return lines
