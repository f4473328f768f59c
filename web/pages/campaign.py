"""Builds the page of a campaign: what was launched or, once it is measured, whether it paid."""

from dataclasses import replace

from tillwise.config.campaign_settings import DEFAULT_ACTION
from tillwise.report.blocks import KeyFigure, Page, PageHeader
from tillwise.report.campaign_text import get_verdict_label
from tillwise.report.formatting import MISSING_VALUE, format_amount, format_count, format_date, format_date_range
from tillwise.report.measurement_page import build_measurement_page
from tillwise.report.money import format_percent
from tillwise.schemas.lifecycle import LifecycleState
from tillwise.services.campaign_lifecycle import CampaignStatus
from tillwise.storage.campaign_repository import read_bounces

STATE_DESCRIPTIONS = {
    LifecycleState.LAUNCHED: "The groups are fixed. Send the mailing so that it first arrives on {start}.",
    LifecycleState.DELIVERING: "A delivery has started and has not finished. Sending again resumes it.",
    LifecycleState.DELIVERED: "The mailing has been sent. It can be measured once the sales reach {end}.",
    LifecycleState.FINISHED: "The sales have reached its last day, so it can be measured.",
    LifecycleState.WITHDRAWN: "It was never sent. Its customers and coupons are free for other campaigns.",
}


def build_campaign_page(status: CampaignStatus, shop: str, currency: str | None) -> Page:
    """Build the content. That of a measured campaign is the page of `tillwise measure`, under the verdict."""
    campaign = status.campaign
    dates = format_date_range(campaign.start, campaign.end)
    subject = f"Campaign for {dates}"
    if status.measurement is None:
        text = STATE_DESCRIPTIONS[status.state].format(start=format_date(campaign.start), end=format_date(campaign.end))
        key_figures = _build_key_figures(status, currency)
        header = PageHeader(subject, f"{campaign.name}: {status.state}", text, key_figures, warnings=campaign.notes)
        return Page(header, [], shop)

    page = build_measurement_page(status.measurement)
    [result] = status.measurement.campaigns
    header = replace(
        page.header,
        subject=f"{subject} · Provisional" if result.provisional else subject,
        headline=f"{campaign.name}: {get_verdict_label(result)}",
        text=f"{page.header.headline}. {page.header.text}",
    )
    return replace(page, header=header, shop=shop)


def _build_key_figures(status: CampaignStatus, currency: str | None) -> list[KeyFigure]:
    campaign = status.campaign
    promised = MISSING_VALUE if campaign.promised is None else format_amount(campaign.promised, currency, rough=True)
    contact_text = "who get the offer"
    if list(campaign.actions) != [DEFAULT_ACTION]:
        contact_text = f"who get {' or '.join(campaign.actions)}"
    bounce_count = len(read_bounces(status.directory))
    bounce_text = "none has been reported"
    if bounce_count:
        bounce_text = f"{format_percent(bounce_count / campaign.contacted)} of the contacts"
    return [
        KeyFigure("Contacts", format_count(campaign.contacted), contact_text),
        KeyFigure("Held out", format_count(campaign.control), "who are sent nothing, to compare with"),
        KeyFigure("Expected profit", promised, "as its draft promised" if campaign.run_dir else "it was imported"),
        KeyFigure("Bounces", format_count(bounce_count), bounce_text),
    ]
