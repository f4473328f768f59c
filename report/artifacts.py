"""Builds the Markdown artifacts that a run shows in the Prefect UI. They contain totals, and no customer ids."""

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow.parquet as pq

from tillwise.analysis.threshold_study.economics import CAMPAIGN_SCENARIO
from tillwise.report.campaign_text import CampaignText, get_verdict_label
from tillwise.report.formatting import describe_threshold_reason
from tillwise.report.markdown import (
    Artifact,
    Bar,
    convert_terminal_line,
    format_bar_chart,
    format_site_link,
    format_table,
    format_value,
)
from tillwise.report.site_urls import get_draft_url
from tillwise.report.terminal import describe_list_threshold, format_campaign_paragraphs, format_data_lines
from tillwise.schemas.choice_tables import ChoiceSummary
from tillwise.schemas.ledger_records import LedgerSummary
from tillwise.schemas.measurement import Verdict
from tillwise.schemas.summary import RunSummary

DRAFT_NOTICE = "**This list is a draft.** Nothing is sent until it is approved and launched."
POLICIES_FILE = "campaign/policies.parquet"
COMPONENT_COLUMNS = ("component", "kept", "verdict", "closest", "correlation")
BACKTEST_COLUMNS = ("scorer", "rule", "contacts", "recall", "precision", "accuracy", "delta_v", "profit")
THRESHOLD_HEADERS = {
    "scorer": "scorer",
    "alpha": "α",
    "beta": "β",
    "good_share": "share of good customers",
    "z_star": "z*",
    "z_default": "default cut",
    "reason": "why",
}
THRESHOLD_TITLES = {  # the coming period is first, because a scorer's list uses its threshold
    "study/coming_thresholds.parquet": "For the coming period, fitted on III→IV",
    "thresholds.parquet": "For the back-test, fitted on II→III",
}


def build_artifacts(summary: RunSummary) -> Iterator[Artifact]:
    """Build the artifacts of a published run, from its summary and its run directory."""
    yield Artifact("data", "The data's reconciliation", _format_reconciliation(summary.ledger))
    if summary.study is not None:
        top_percent = summary.study.top_percent
        yield Artifact("components", "Components kept and pruned", _format_components(summary))
        yield Artifact("thresholds", "α, β and z*", _format_thresholds(summary, top_percent))
        yield Artifact("backtest", "The back-test on III→IV", _format_backtest(summary, top_percent))
    if summary.choice is not None:
        yield Artifact("choice", "The choice space's errors", _format_choice_errors(summary.choice))
    yield Artifact("summary", "Summary", _format_summary(summary))


def _format_reconciliation(ledger: LedgerSummary) -> str:
    rows = [("Read", ledger.rows.read), ("Kept", ledger.rows.kept)]
    rows += [(f"Set aside: {reason}", line_count) for reason, line_count in ledger.rows.set_aside.items()]
    dates = f", from {ledger.first_day} to {ledger.last_day}" if ledger.last_day else ""
    introduction = f"{len(ledger.inputs):,} input files and {ledger.customers:,} customers{dates}."
    return f"{introduction}\n\n{format_table(['', 'lines'], rows)}"


def _format_components(summary: RunSummary) -> str:
    return _format_records(_read_records(summary, "study/components.parquet"), COMPONENT_COLUMNS)


def _format_thresholds(summary: RunSummary, top_percent: float) -> str:
    paragraphs = []
    list_threshold = describe_list_threshold(summary.campaign) if summary.campaign else None
    if list_threshold is not None:
        paragraphs.append(format_value(list_threshold))
    for file_name, title in THRESHOLD_TITLES.items():
        rows = []
        for record in _read_campaign_scenario(summary, file_name, top_percent):
            record["reason"] = describe_threshold_reason(record["reason"])
            rows.append([record[column] for column in THRESHOLD_HEADERS])
        if rows:
            paragraphs += [f"### {title}", format_table(list(THRESHOLD_HEADERS.values()), rows)]
    return "\n\n".join(paragraphs)


def _format_backtest(summary: RunSummary, top_percent: float) -> str:
    records = _read_campaign_scenario(summary, "backtest.parquet", top_percent)
    introduction = "ΔV values each contact at the mean spend of their class, and the profit at what they really spent."
    return f"{introduction}\n\n{_format_records(records, BACKTEST_COLUMNS)}"


def _format_choice_errors(choice: ChoiceSummary) -> str:
    fitted = choice.counts.model_dump()
    shuffled = choice.shuffled.model_dump()
    rows = [(name.replace("_", " "), fitted[name], shuffled[name]) for name in fitted]
    introduction = f"{choice.buyers:,} buyers and {choice.products:,} products in {choice.dimensions} dimensions."
    return f"{introduction}\n\n{format_table(['', 'these sales', 'shuffled'], rows)}"


def _format_summary(summary: RunSummary) -> str:
    paragraphs = _format_status(summary)
    for lines in format_campaign_paragraphs(summary):
        paragraphs += map(convert_terminal_line, lines)
    paragraphs += _format_summary_chart(summary)
    paragraphs += map(format_value, format_data_lines(summary))
    paragraphs.append(format_value(f"The files are in {summary.run_dir}"))
    return "\n\n".join(paragraphs)


def _format_status(summary: RunSummary) -> list[str]:
    """Return what a reader must see first: each failure with its reason, and that the list is only a draft."""
    paragraphs = [format_value(summary.stopped)] if summary.stopped else []
    for step, reason in summary.failed.items():
        paragraphs.append(f"**The {step} step failed.** {format_value(reason)}")
    is_draft = summary.campaign is not None and summary.campaign.contacts > 0
    if is_draft:
        paragraphs.append(DRAFT_NOTICE)
    link_text = "Review the draft" if is_draft else "Open this run on the review site"
    return paragraphs + format_site_link(link_text, get_draft_url(summary.settings_file, summary.run_dir.name))


def _format_summary_chart(summary: RunSummary) -> list[str]:
    """Return the heading and chart of the best evidence: measured campaigns, the back-test, or the choice space."""
    currency = summary.settings.currency
    results = CampaignText(summary.campaign).trusted_results if summary.campaign else []
    if results:
        bars = [
            Bar(f"{result.name}: {get_verdict_label(result)}", result.profit.value, result.verdict == Verdict.PAID)
            for result in results
        ]
        return ["### What the campaigns so far have earned", format_bar_chart(bars, currency)]
    if POLICIES_FILE in summary.files:
        policies = _read_records(summary, POLICIES_FILE)
        bars = [Bar(policy["label"], policy["profit"], policy["chosen"]) for policy in policies]
        heading = "### Each way of choosing, on last period's sales at the assumed uplift"
        return [heading, format_bar_chart(bars, currency)]
    if summary.choice is not None:
        bars = [
            Bar("The space", summary.choice.counts.error, is_highlighted=True),
            Bar("A shuffled list", summary.choice.shuffled.error, is_highlighted=False),
            Bar("Buying nothing", 1, is_highlighted=False),
        ]
        return ["### Errors a sale", format_bar_chart(bars)]
    return []


def _format_records(records: Sequence[dict[str, Any]], columns: Sequence[str]) -> str:
    return format_table(columns, [[record[column] for column in columns] for record in records])


def _read_campaign_scenario(summary: RunSummary, file_name: str, top_percent: float) -> list[dict[str, Any]]:
    """Read the rows of a sensitivity table that use the campaign's economics and `top_percent`."""
    records = _read_records(summary, file_name)
    return [
        record for record in records if record["scenario"] == CAMPAIGN_SCENARIO and record["top_percent"] == top_percent
    ]


def _read_records(summary: RunSummary, file_name: str) -> list[dict[str, Any]]:
    with pq.ParquetFile(summary.run_dir / file_name) as file:
        return file.read().to_pylist()
