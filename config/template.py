"""Writes the commented settings file of `tillwise init`."""

import json
import re
import textwrap
from collections.abc import Iterator, Mapping
from typing import Any

COMMENT_WIDTH = 118
DEFAULT_COMMENTS = {
    "currency": 'The currency of the sales, such as "EUR". It labels all money.',
    "transactions.words": "What the shop's own words in a status or consent column mean.",
    "transactions.keep": "Only rows with one of these values are sales.",
    "exclude.cards": "These stand for no customer, so their sales count as anonymous.",
    "campaign.cost_per_contact": "What one contact costs, such as print and postage, in the currency of the sales.",
    "campaign.discount_per_contact": (
        "What the coupon costs for each customer contacted: its value times the share who redeem it. 0 without one."
    ),
    "campaign.margin": "The share of extra sales that is profit, as a fraction: 0.3 is 30%.",
    "campaign.uplift_good": (
        "How much more one of your best customers spends in a period when contacted, as a fraction: 0.05 is 5%. "
        "This is an assumption, until `tillwise measure` has seen a campaign. The paper tried 0.02 to 0.1."
    ),
    "campaign.uplift_bad": "The same for any other customer. The paper tried 0 to 0.02.",
    "exclude.categories": (
        "Sensitive categories, such as medicines, which must never shape a profile or an offer. "
        "Products are offered in a mailing only once this is set, even to none."
    ),
    "periods.length": "The last four such periods are studied, and the list is for the next one.",
}


def render_settings(settings: Mapping[str, Any], comments: Mapping[str, str]) -> str:
    """Render settings as TOML.

    Args:
        settings: Nested tables. A setting whose value is None is written as a comment.
        comments: Text to write above a setting, by its dotted name.
    """
    heading = "# Settings for `tillwise run`. Paths are relative to this file's directory."
    lines = _render_table(settings, "", {**DEFAULT_COMMENTS, **comments})
    return "\n".join([heading, *lines]) + "\n"


def _render_table(table: Mapping[str, Any], table_name: str, comments: Mapping[str, str]) -> Iterator[str]:
    subtables = {name: value for name, value in table.items() if isinstance(value, dict)}
    values = {name: value for name, value in table.items() if name not in subtables}
    prefix = f"{table_name}." if table_name else ""
    needs_header = bool(values) or not subtables
    if table_name and needs_header:
        legend = "  # our name = their header" if table_name.endswith(".columns") else ""
        yield f"\n[{table_name}]{legend}"
        yield from _wrap_comment(comments.get(table_name, ""))
    for name, value in values.items():
        key = _quote_key(name)
        yield from _wrap_comment(comments.get(prefix + key, ""))
        if value is None:
            empty_value = '""' if key == "currency" else "[]"
            yield f"# {key} = {empty_value}"
        else:
            yield f"{key} = {json.dumps(value, ensure_ascii=False)}"
    for name, subtable in subtables.items():
        yield from _render_table(subtable, prefix + _quote_key(name), comments)


def _quote_key(name: str) -> str:
    is_bare_key = re.fullmatch(r"[A-Za-z0-9_-]+", name)
    return name if is_bare_key else json.dumps(name, ensure_ascii=False)


def _wrap_comment(text: str) -> list[str]:
    printable_text = "".join(filter(str.isprintable, text))
    return textwrap.wrap(printable_text, COMMENT_WIDTH, initial_indent="# ", subsequent_indent="# ")
