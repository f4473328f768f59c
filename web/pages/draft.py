"""Builds the page of a run: its report's first screen, what changed, and a sample of its list."""

from dataclasses import replace

import pandas as pd

from tillwise.report.blocks import Page, Section, Table
from tillwise.report.decision_header import build_decision_header
from tillwise.report.formatting import MISSING_VALUE, format_count, truncate_text
from tillwise.report.run_data import RunData
from tillwise.schemas.campaign_summary import CampaignSummary

TARGETS_FILE = "targets.parquet"
SAMPLE_SIZE = 12
SAMPLE_SEED = 0  # a reload shows the same customers


def build_draft_page(run: RunData) -> Page:
    """Build the content. A run without a list has only a header, which says why."""
    header = build_decision_header(run)
    sections = []
    campaign = run.results.campaign
    if campaign is not None and campaign.contacts:
        sections = [_build_change_section(run, campaign), _build_sample_section(run)]
        points = {title: text for title, text in header.points.items() if text != sections[0].text}
        header = replace(header, points=points)  # without the point that the section repeats
    return Page(header, sections, run.results.settings.shop)


def _build_change_section(run: RunData, campaign: CampaignSummary) -> Section:
    title = "What changed since the last list"
    if campaign.change is None:
        return Section("change", title, "There is no launched or earlier list to compare it with.")
    rows = [
        (change.action, format_count(change.before), format_count(change.after), f"{change.after - change.before:+,}")
        for change in campaign.change.contacts
    ]
    table = Table(("Action", "Last list", "This list", "Change"), rows, "Contacts")
    return Section("change", title, " ".join(run.build_campaign_text(campaign).describe_change()), [table])


def _build_sample_section(run: RunData) -> Section:
    targets = run.read_table(TARGETS_FILE)
    sample = targets.sample(min(SAMPLE_SIZE, len(targets)), random_state=SAMPLE_SEED).sort_index()
    columns = {"Customer": sample.customer.map(truncate_text).tolist()}
    if "action" in targets and targets.action.nunique() > 1:
        columns["Gets"] = sample.action.tolist()
    columns["Why"] = sample.reason.tolist()
    for title, prefix in (("Offers", "offer"), ("Coupons", "coupon")):
        slot_columns = sample.filter(regex=rf"^{prefix}_\d+$").columns
        if not slot_columns.empty:
            columns[title] = [_join_slots(row, slot_columns) for _, row in sample.iterrows()]
    columns["Expected gain"] = sample.expected_gain.map(run.format_estimate).tolist()
    table = Table(
        list(columns),
        list(zip(*columns.values(), strict=True)),
        f"{format_count(len(sample))} of the {format_count(len(targets))}, drawn at random",
        "In the order of the list. The expected gain is after the cost of the contact.",
        text_columns=range(len(columns) - 1),
    )
    return Section("sample", "A sample of the list", "Check that these are people whom you would contact.", [table])


def _join_slots(row: pd.Series, slot_columns: pd.Index) -> str:
    """List a customer's products or coupons, by name where there is one."""
    labels = []
    for column in slot_columns:
        name = row.get(f"{column}_name")
        if pd.notna(row[column]):
            labels.append(truncate_text(name if pd.notna(name) else row[column]))
    return "; ".join(labels) or MISSING_VALUE
