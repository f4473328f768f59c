"""Builds the section on who is targeted, who is suppressed, and who responds."""

from collections.abc import Iterator

import pandas as pd

from tillwise.report import figures, formatting
from tillwise.report.blocks import Block, Chart, Heading, Section, Table
from tillwise.report.customer_reasons import MONEY_DRIVER_LABELS
from tillwise.report.figures import build_axis
from tillwise.report.formatting import capitalize_first, format_count, format_decimal, format_fixed_percent
from tillwise.report.messages.forecast_messages import describe_spend_level
from tillwise.report.money import format_count_with_noun
from tillwise.report.run_data import RunData
from tillwise.schemas.campaign_calendar import BOUNCED, CONTACT_CAP, NO_ADDRESS, UNSUBSCRIBED
from tillwise.schemas.campaign_records import Interval
from tillwise.schemas.campaign_summary import CampaignSummary, SuppressionSummary

STORES_FILE = "campaign/stores.parquet"
SUPPRESSION_LABELS = {
    CONTACT_CAP: "At the cap on contacts for each customer",
    NO_ADDRESS: "Have no address",
    UNSUBSCRIBED: "Unsubscribed or suppressed in Klaviyo",
    BOUNCED: "An earlier message bounced",
}
EXCLUSION_LABELS = {"do_not_contact": "Opted out", "consent": "Have not agreed to be contacted"}
MAX_CHART_ROWS = 12
MAX_TABLE_ROWS = 300
MAX_TITLE_NAME_LENGTH = 40
BAR_ROW_HEIGHT = 30  # pixels
INTERVAL_ROW_HEIGHT = 56  # pixels


def build_audience_section(run: RunData, campaign: CampaignSummary) -> Section:
    """Build the "Who" section."""
    blocks = list(_build_composition_blocks(run, campaign))
    suppression_table = _build_suppression_table(run, campaign)
    if suppression_table is not None:
        blocks.append(suppression_table)
    blocks += _build_responder_blocks(run, campaign)
    return Section("audience", "Who", _describe_audience(campaign), blocks)


def _describe_audience(campaign: CampaignSummary) -> str:
    subject = "There is nobody"
    if campaign.candidates:
        contacts = format_count(campaign.contacts) if campaign.contacts else "None"
        subject = f"{contacts} of the {format_count_with_noun(campaign.candidates, 'customer')}"
    if campaign.audience:
        subject += f" in the audience ({campaign.audience})"
    text = (
        f"{subject} who may be contacted from "
        f"{formatting.format_date_range(campaign.period.start, campaign.period.last)}."
    )
    if campaign.goal:
        text += f" Every forecast and profit is about spend on {campaign.goal}."
    return f"{text} {describe_spend_level(campaign.level.ratio)}."


def _build_composition_blocks(run: RunData, campaign: CampaignSummary) -> Iterator[Block]:
    drivers = run.read_table("campaign/drivers.parquet").sort_values("share", ascending=False, kind="stable")
    if campaign.empty_reason:
        if not drivers.empty:
            yield _build_driver_chart(drivers, is_half_width=False)
        return

    segments = run.read_table("campaign/segments.parquet").rename(columns={"segment": "Stage"})
    caption = "Each customer's stage is judged against their own rhythm of visits."
    yield _build_contact_chart(run, "segments", segments, caption)

    has_store_chart = False
    if STORES_FILE in run.files:
        stores = run.read_table(STORES_FILE).rename(columns={"store": "Store"})
        has_store_chart = bool(stores.contacts.any())
    if has_store_chart:
        yield _build_contact_chart(run, "stores", stores, "A customer's home store is where they have bought most.")

    if not drivers.empty:
        yield _build_driver_chart(drivers, is_half_width=True)
        yield _build_median_table(run, drivers, is_half_width=has_store_chart)


def _build_contact_chart(run: RunData, name: str, groups: pd.DataFrame, caption: str) -> Chart:
    """Chart the number of contacts in each row of `groups`, whose first column holds the labels."""
    label_column = groups.columns[0]
    groups = groups.sort_values("contacts", ascending=False, kind="stable")
    contacted_groups = groups[groups.contacts > 0]
    charted_groups = contacted_groups[:MAX_CHART_ROWS]
    if len(contacted_groups) > MAX_CHART_ROWS:
        caption += f" The {MAX_CHART_ROWS} largest of {len(contacted_groups):,}."
    rows = [
        (
            formatting.truncate_text(row[0]),
            format_count(row.customers),
            format_count(row.contacts),
            run.format_estimate(row.expected_profit),
        )
        for row in groups[:MAX_TABLE_ROWS].itertuples(index=False)
    ]
    largest_label = formatting.truncate_text(contacted_groups[label_column].iloc[0], MAX_TITLE_NAME_LENGTH)
    largest_share = contacted_groups.contacts.iloc[0] / contacted_groups.contacts.sum()
    labels = charted_groups[label_column].tolist()
    return Chart(
        name,
        f"By {label_column.lower()}, “{largest_label}” makes up {format_fixed_percent(largest_share, 0)} of the list",
        caption,
        figures.build_bar_figure(
            labels, charted_groups.contacts, build_axis("Customers contacted"), row_height=BAR_ROW_HEIGHT
        ),
        Table((label_column, "Customers", "Contacted", "Expected profit"), rows),
        is_half_width=True,
    )


def _build_driver_chart(drivers: pd.DataFrame, *, is_half_width: bool) -> Chart:
    names = [capitalize_first(name) for name in drivers.driver]
    x_axis = build_axis("Share of the movement", tickformat=".0%", hoverformat=".1%")
    rows = [(name, format_fixed_percent(share)) for name, share in zip(names, drivers.share, strict=True)]
    return Chart(
        "drivers",
        f"“{names[0]}” moves the forecast most",
        "What makes one customer's forecast of spend differ from another's.",
        figures.build_bar_figure(names, drivers.share, x_axis, row_height=BAR_ROW_HEIGHT),
        Table(("Driver", "Share"), rows),
        is_half_width=is_half_width,
    )


def _build_median_table(run: RunData, drivers: pd.DataFrame, *, is_half_width: bool) -> Table:
    header = ("A typical customer's", "On the list", "The rest")
    rows = []
    for row in drivers.itertuples():
        format_value = run.format_money if row.driver in MONEY_DRIVER_LABELS else _format_median
        rows.append((capitalize_first(row.measure), format_value(row.contacted), format_value(row.others)))
    return Table(header, rows, "Those on the list, beside the rest", is_half_width=is_half_width)


def _format_median(value: float) -> str:
    """Format an integer exactly, and another value with about three significant digits."""
    if abs(value) >= 100 or value % 1 == 0:
        return format_decimal(value, 0)
    return format_decimal(value, 1 if abs(value) >= 10 else 2)


def _build_suppression_table(run: RunData, campaign: CampaignSummary) -> Table | None:
    customer_counts = {"Held out of every campaign, to measure them all": campaign.holdout}
    exclusions = run.results.ledger.excluded
    for name, label in EXCLUSION_LABELS.items():
        if name in exclusions:
            customer_counts[label] = exclusions[name].matched
    exclusion_rows = [(label, format_count(total)) for label, total in customer_counts.items() if total]

    title = "Who is kept off the list"
    if not campaign.holds:
        return Table(("", "Customers"), exclusion_rows, title) if exclusion_rows else None
    rows = [_format_suppression_row(suppression) for suppression in campaign.holds[:MAX_TABLE_ROWS]]
    rows += [(*row, "", "") for row in exclusion_rows]
    header = ("", "Customers", "Worth a contact", "Free from")
    return Table(header, rows, title, "A campaign holds its members only on its own channel.")


def _format_suppression_row(suppression: SuppressionSummary) -> tuple[str, str, str, str]:
    if suppression.free_from is None:
        label = SUPPRESSION_LABELS[suppression.by]
        release_date = ""
    else:
        label = f"In the campaign “{formatting.truncate_text(suppression.by)}”"
        release_date = formatting.format_date(suppression.free_from)
    return label, format_count(suppression.customers), format_count(suppression.worth_a_contact), release_date


def _build_responder_blocks(run: RunData, campaign: CampaignSummary) -> Iterator[Block]:
    responders = run.read_responders(campaign)
    if responders.empty:
        return
    campaigns = format_count_with_noun(len(campaign.learnt_from), "campaign")
    yield Heading(
        "Who responds",
        f"Learnt from {campaigns}. Customers are told apart only where the "
        "difference is clear. A dot is a group's mean and a whisker its 95% interval. Within a group, the list takes "
        "those who should add most.",
    )
    for action_name, groups in responders.groupby("action", sort=False):
        yield _build_responder_chart(run, campaign, action_name, groups)


def _build_responder_chart(run: RunData, campaign: CampaignSummary, action_name: str, groups: pd.DataFrame) -> Chart:
    labelled_intervals = []
    rows = []
    for group in groups.itertuples():
        interval = Interval(value=group.effect, low=group.effect_low, high=group.effect_high)
        labelled_intervals.append((group.group, interval))
        effects = [run.format_estimate(effect) for effect in (interval.value, interval.low, interval.high)]
        rows.append((group.group, format_count(group.customers), *effects, format_fixed_percent(group.uplift)))

    contact_cost = next(action.terms.cost for action in campaign.actions if action.name == action_name)
    break_even_line = figures.build_vertical_line(campaign.compute_break_even_spend(contact_cost), "Repays its cost")
    x_axis = build_axis(run.append_currency("Extra spend a contact"), rangemode="tozero")
    interval_figure, _ = figures.build_forest_plot(
        labelled_intervals,
        x_axis,
        run.format_estimate,
        reference_lines=[break_even_line],
        row_height=INTERVAL_ROW_HEIGHT,
    )
    finding = run.build_campaign_text(campaign).describe_responders(groups.to_dict("records"))[0]
    table = Table(("", "Customers", "Extra spend", "At least", "At most", "Uplift"), rows)
    return Chart(f"responders_{action_name}", finding.removesuffix("."), "", interval_figure, table)
