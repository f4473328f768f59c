"""Renders what `explain` found as text for the terminal."""

from collections.abc import Iterator
from typing import Any

from tillwise.schemas.explanation import CachedSales, CampaignMembership, Explanation


def render_explanation(explanation: Explanation) -> str:
    """Return the text, without any control character that the user's data may hold."""
    return "\n".join("".join(filter(str.isprintable, line)) for line in _render_lines(explanation))


def _render_lines(explanation: Explanation) -> Iterator[str]:
    if explanation.erased:
        yield f"{explanation.customer} has been erased. Only a hash of it is held, which keeps it out of later runs."
        return
    yield f"Card {explanation.customer}"
    yield ""
    yield "Campaigns" if explanation.campaigns else "It has been in no campaign."
    for membership in explanation.campaigns:
        yield from _render_campaign(membership)
    if explanation.sales:
        yield ""
        yield from _render_sales(explanation.sales)
    if explanation.runs:
        yield ""
        yield from _render_runs(explanation)


def _render_campaign(membership: CampaignMembership) -> Iterator[str]:
    if membership.withdrawn:
        assignment = "chosen, but the campaign was withdrawn and never sent"
    elif membership.contacted:
        assignment = f'sent "{membership.action}"'
    else:
        assignment = "held out at random and sent nothing, to measure the campaign"
    yield f"  {membership.name} ({membership.start} to {membership.end}): {assignment}"
    yield f"    Why chosen: {membership.reason}"
    if membership.propensity is not None and membership.propensity < 1:
        yield f"    The draw gave that outcome a probability of {membership.propensity:.0%}."
    if membership.bounced:
        yield "    It bounced, so later campaigns send nothing on that channel."
    if membership.offers:
        yield f"    Offers: {', '.join(membership.offers)}"
    if membership.coupons:
        yield f"    Coupons: {', '.join(membership.coupons)}"


def _render_sales(sales: CachedSales) -> Iterator[str]:
    yield "Sales, as copied into the cache"
    date_range = f", from {sales.first_day} to {sales.last_day}" if sales.first_day else ""
    yield f"  Lines: {sales.lines:,}, purchases: {sales.purchases:,}, spend: {sales.spend:,.2f}{date_range}"
    if sales.details:
        yield f"  {_format_row(sales.details)}"
    if sales.left_out:
        yield "  It is left out of all lists and profiles, by an opt-out, a lack of consent or an exclusion."


def _render_runs(explanation: Explanation) -> Iterator[str]:
    listed_count = sum(run.listed is not None for run in explanation.runs)
    yield (
        f"Runs that hold it: {len(explanation.runs)}, of which {listed_count} chose it. "
        "A run is a draft until it is launched."
    )
    yield f"The newest, {explanation.runs[0].run}, has:"
    for name, rows in explanation.tables.items():
        is_shown_in_full = len(rows) == 1 and not name.startswith("choice/")
        yield f"  {name}: {_format_row(rows[0]) if is_shown_in_full else _summarize_rows(rows)}"
    yield "With --json it gives every figure."


def _format_row(row: dict[str, Any]) -> str:
    fields = []
    for name, value in row.items():
        if name != "customer":
            text = f"{value:,.2f}".removesuffix(".00") if isinstance(value, float) else value
            fields.append(f"{name.replace('_', ' ')}: {text}")
    return ", ".join(fields)


def _summarize_rows(rows: list[dict[str, Any]]) -> str:
    if "product" in rows[0]:
        return "products " + ", ".join(row["product"] for row in rows)
    noun = "row" if len(rows) == 1 else "rows"
    return f"{len(rows)} {noun} of {len(rows[0]) - 1} figures"
