"""Imports a campaign that was run without Tillwise into the campaigns directory."""

from dataclasses import dataclass
from datetime import date
from pathlib import Path

import pandas as pd

from tillwise.analysis.campaign.members import build_members_from_labels, validate_member_ids
from tillwise.analysis.campaign.past_campaigns import map_action_names
from tillwise.analysis.measurement.validity import have_overlapping_dates, is_duplicate
from tillwise.config.settings import Settings, load_settings
from tillwise.report.messages import render_note
from tillwise.runtime.actor import get_local_actor
from tillwise.runtime.errors import UserError
from tillwise.schemas.campaign_records import Campaign, Redeemed
from tillwise.schemas.lifecycle import AuditEvent, Transition
from tillwise.schemas.measurement_notes import GroupsImbalanced
from tillwise.schemas.notes import AnyNote
from tillwise.services.campaign_groups import parse_groups, validate_campaign_dates
from tillwise.services.campaign_outcomes import CoveredCampaign, observe_campaigns
from tillwise.services.erasure.pending import redact_settings
from tillwise.services.measure import open_unfiltered_ledger
from tillwise.sources.user_tables import read_table
from tillwise.storage import campaign_repository, store
from tillwise.storage.locks import lock_campaigns

GROUP_HEADERS = ("action", "arm", "treatment", "test group", "cell", "variant", "segment")


@dataclass(frozen=True)
class ImportResult:
    directory: Path
    campaign: Campaign
    balance_issue: AnyNote | None  # why the campaign gets no verdict


def import_campaign(settings_file: Path, groups_file: Path, name: str, start: date, end: date) -> ImportResult:
    """Store the groups in `groups_file` as the campaign `name`, with the costs, margin and goal of the settings.

    Raises:
        UserError: An argument or the file is invalid, or the campaign is already stored under any name.
    """
    campaign_repository.validate_campaign_name(name)
    settings = load_settings(settings_file)
    if settings.campaign is None:
        raise UserError(f"{settings_file.name} lacks the [campaign] table, which gives the margin and the costs.")
    validate_campaign_dates(start, end)
    groups = _read_groups(groups_file, settings)
    with lock_campaigns(settings.campaigns, settings.share_with), open_unfiltered_ledger(settings) as ledger:
        groups = groups[~store.read_store_register().match_ids(groups.index.to_series())]
        members = build_members_from_labels(groups, f"Listed in {groups_file.name}")
        validate_member_ids(members, store.read_frame(ledger.customers, ["customer"]).customer, groups_file.name)
        campaign = Campaign.from_members(
            members,
            actions=settings.every_action,
            name=name,
            start=start,
            end=end,
            margin=settings.campaign.margin,
            goal=settings.goal,
            sales_until=ledger.summary.last_day,
            settings_file=settings_file.resolve(),
            settings=redact_settings(settings).model_dump(mode="json"),
            date_format=ledger.summary.date_format,
            decimal=ledger.summary.decimal,
            trail=[AuditEvent(transition=Transition.IMPORTED, actor=get_local_actor(), start=start, end=end)],
        )
        balance_issue = None
        if campaign.has_control:
            [observed] = observe_campaigns(
                [CoveredCampaign(campaign, members, Redeemed(), until=end, problem=None)], ledger
            )
            balance_issue = observed.balance_issue
            campaign = _record_balance(campaign, balance_issue)
        directory = campaign_repository.add_campaign(
            settings, campaign, members, lambda _: _validate_not_duplicate(campaign, members, settings.campaigns)
        )
    return ImportResult(directory, campaign, balance_issue)


def _read_groups(groups_file: Path, settings: Settings) -> pd.Series:
    table = read_table(groups_file, {"customer": (), "group": GROUP_HEADERS})
    action_names = map_action_names(settings.every_action)
    return parse_groups(table.parse_ids("customer"), table.get_texts("group"), action_names, table.reject_rows)


def _record_balance(campaign: Campaign, balance_issue: AnyNote | None) -> Campaign:
    """Store a conclusive result of the balance check. An inconclusive check is repeated on every use."""
    if isinstance(balance_issue, GroupsImbalanced):
        return campaign.model_copy(update={"not_random": render_note(balance_issue)})
    return campaign.model_copy(update={"balance_checked": balance_issue is None})


def _validate_not_duplicate(campaign: Campaign, members: pd.DataFrame, campaigns_directory: Path) -> None:
    for directory, existing in campaign_repository.list_campaigns(campaigns_directory):
        if not have_overlapping_dates(campaign, existing):
            continue
        if is_duplicate((campaign, members), (existing, campaign_repository.read_groups(directory, existing))):
            raise UserError(
                f'"{existing.name}" has the same groups on the same days, so this campaign is already there. '
                "If its action was renamed, list the old name in the action's formerly setting."
            )
