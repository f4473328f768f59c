"""Moves a campaign to other days, with the same groups."""

from datetime import date, timedelta
from pathlib import Path

import pandas as pd

from tillwise.config.campaign_settings import CampaignSettings
from tillwise.runtime.errors import UserError
from tillwise.schemas.campaign_records import Campaign
from tillwise.schemas.lifecycle import AuditEvent, Transition
from tillwise.services.calendar_constraints import validate_no_conflicts
from tillwise.services.campaign_lifecycle import lock_campaign, validate_not_withdrawn, validate_reason
from tillwise.services.coupon_stock import validate_coupon_stock
from tillwise.services.current_settings import load_current_settings
from tillwise.services.launch import resolve_end, scale_expected_profit, validate_start
from tillwise.storage.audit_trail import append_campaign_event
from tillwise.storage.campaign_repository import list_campaigns, read_campaign, read_coupons, read_groups, read_settings

CONFLICT_ADVICE = "Choose other days. If the campaign has not been sent, you can also withdraw it and run again."


def reschedule_campaign(
    campaign_directory: Path, start: date, end: date | None = None, *, actor: str, reason: str = ""
) -> Campaign:
    """Set a campaign's dates, after checking them as a launch does, and return its new record.

    Args:
        campaign_directory: A launched campaign, which may have been delivered.
        start: The first day on which an offer can arrive.
        end: The last day that counts. The default keeps the length.
        actor: Who reschedules it.
        reason: Why.

    Raises:
        UserError: The campaign is withdrawn or imported, or on those days it conflicts with another campaign, the
            contact cap or a coupon's stock. Nothing was changed.
    """
    validate_reason(reason)
    with lock_campaign(campaign_directory) as campaign:
        validate_not_withdrawn(campaign)
        if campaign.run_dir is None:
            raise UserError(
                f'"{campaign.name}" was imported, and its groups were checked for its dates. Withdraw it, and import '
                "it again with the new dates."
            )
        launched_start, _ = campaign.launched_dates
        validate_start(start, earliest_start=min(launched_start, campaign.sales_until + timedelta(days=1)))
        end = resolve_end(start, end, campaign.days)
        if (start, end) == (campaign.start, campaign.end):
            return campaign
        members = read_groups(campaign_directory, campaign)
        rescheduled = campaign.model_copy(update={"start": start, "end": end})
        _validate_calendar(campaign_directory, rescheduled, members)
        event = AuditEvent(
            transition=Transition.RESCHEDULED,
            actor=actor,
            reason=reason,
            start=start,
            end=end,
            previous_start=campaign.start,
            previous_end=campaign.end,
        )
        promised = _compute_stored_promise(campaign, members, rescheduled.days / campaign.days)
        append_campaign_event(campaign_directory, event, campaign.share_with, start=start, end=end, promised=promised)
        return read_campaign(campaign_directory)


def _validate_calendar(directory: Path, campaign: Campaign, members: pd.DataFrame) -> None:
    entries = list_campaigns(directory.resolve().parent)
    other_entries = [(other_directory, other) for other_directory, other in entries if other.name != campaign.name]
    validate_no_conflicts(campaign, members, other_entries, _load_limits(directory, campaign), CONFLICT_ADVICE)
    coupon_tables = read_coupons(directory)
    if coupon_tables is not None:
        assignments, coupon_use = coupon_tables
        issued_coupons = assignments.rename(columns={"coupon": "coupon_1"})
        validate_coupon_stock(issued_coupons, coupon_use, other_entries, campaign.start, campaign.end)


def _load_limits(directory: Path, campaign: Campaign) -> CampaignSettings:
    """Return the current [campaign] table, or the run's if the settings file no longer has one."""
    run_settings, _ = read_settings(directory, campaign)
    return load_current_settings(directory, campaign).campaign or run_settings.studied_campaign


def _compute_stored_promise(campaign: Campaign, members: pd.DataFrame, length_ratio: float) -> float | None:
    """Scale the expected profit to the new length. The stored value includes the contacts who were erased since."""
    if campaign.promised is None or not campaign.contacted:
        return campaign.promised
    promised = scale_expected_profit(campaign.promised, members, campaign.actions, length_ratio)
    return promised * (campaign.contacted + campaign.erased) / campaign.contacted
