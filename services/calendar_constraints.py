"""Applies the state of the campaigns directory to a new campaign: the suppressions and the global holdout."""

from collections.abc import Sequence
from datetime import date, timedelta
from pathlib import Path

import pandas as pd

from tillwise.analysis.campaign.randomizer import HashRandomizer
from tillwise.analysis.campaign.suppression import compute_suppressions
from tillwise.config.campaign_settings import CampaignSettings
from tillwise.config.settings import Settings
from tillwise.runtime.errors import UserError
from tillwise.schemas.campaign_calendar import BOUNCED, CONTACT_CAP, NO_ADDRESS, UNSUBSCRIBED, CampaignCalendar
from tillwise.schemas.campaign_records import Campaign, CampaignState, GlobalHoldout
from tillwise.schemas.campaign_tables import CustomerId, LastOffer, Suppression
from tillwise.schemas.ledger_records import Customer
from tillwise.schemas.periods import Period
from tillwise.schemas.references import Ref
from tillwise.services.addresses import find_reachable, read_mailing_columns
from tillwise.services.bounces import read_bounced_channels
from tillwise.services.recipients import iterate_klaviyo_refusals
from tillwise.storage import store
from tillwise.storage.campaign_repository import CampaignEntry, list_campaigns, read_groups, read_offers
from tillwise.storage.holdout import HOLDOUT_FILE, read_holdout


def build_calendar(
    settings: Settings, settings_file: Path, period: Period, customers: Ref[Customer], last_sale: date
) -> CampaignCalendar:
    """Collect the constraints on a campaign that runs in `period`, and write their tables to the store.

    Args:
        settings: The run's settings.
        settings_file: Their file.
        period: The days of the new campaign.
        customers: The ledger's customers. Those without an address on a channel are suppressed on it.
        last_sale: The last day of trading, which determines the campaigns that have finished.
    """
    assert settings.campaign
    entries = list_campaigns(settings.campaigns)
    holdout = resolve_holdout(settings.campaigns, entries, settings.campaign.holdout_share, settings_file)
    suppressions = [
        read_suppressions(entries, period, settings.campaign),
        read_bounced_channels(entries).assign(by=BOUNCED).astype("str"),
        *_suppress_unreachable(settings, customers),
        *_suppress_unsubscribed(settings, customers),
    ]
    end_to_next_start = timedelta(days=1 + settings.campaign.rest_days)
    return CampaignCalendar(
        period=period,
        suppressions=store.write_table(pd.concat(suppressions, ignore_index=True), Suppression),
        free_from={campaign.name: campaign.end + end_to_next_start for _, campaign in entries},
        holdout_share=holdout.share,
        campaign_count=len(entries),
        active_members=_store_active_members(entries, last_sale),
        last_offers=_store_last_offers(entries),
    )


def read_suppressions(entries: Sequence[CampaignEntry], period: Period, settings: CampaignSettings) -> pd.DataFrame:
    """Build the suppression table of a campaign that runs in `period`, from the stored campaigns in `entries`."""
    directories = {campaign.name: directory for directory, campaign in entries}
    return compute_suppressions(
        [campaign for _, campaign in entries],
        lambda campaign: read_groups(directories[campaign.name], campaign),
        period,
        rest_days=settings.rest_days,
        contact_cap=settings.contact_cap,
    )


def resolve_holdout(
    campaigns_directory: Path, entries: Sequence[CampaignEntry], requested_share: float | None, settings_file: Path
) -> GlobalHoldout:
    """Return the global holdout that applies to a new campaign.

    The share is the largest that any settings file has set. A file can withdraw only its own request, so no order of
    runs and launches lets one file contact the holdout of another.

    Args:
        campaigns_directory: Holds the current state.
        entries: Its campaigns.
        requested_share: The `holdout_share` setting. None keeps the current share.
        settings_file: The file that `requested_share` comes from.

    Raises:
        UserError: `requested_share` is below the current share, and this file has never set one.
    """
    current = read_holdout(campaigns_directory) or _infer_holdout([campaign for _, campaign in entries])
    settings_key = get_settings_key(settings_file, campaigns_directory)
    if requested_share is None or requested_share == current.share:
        return current
    if requested_share < current.share and settings_key not in current.shares:
        owner = max(current.shares, key=current.shares.__getitem__)
        raise UserError(
            f"{settings_key} sets holdout_share = {requested_share:g}, which would contact part of the permanent "
            f"hold-out of {current.share:g} that {owner} set. Remove the setting. To shrink the hold-out, lower it in "
            f"{owner} and launch that first, or edit {campaigns_directory / HOLDOUT_FILE}."
        )
    return current.with_share(settings_key, requested_share)


def get_settings_key(settings_file: Path, campaigns_directory: Path) -> str:
    """Return the path of `settings_file` relative to the parent of `campaigns_directory`.

    It distinguishes files of the same name in different directories, and is unchanged when the project moves.
    """
    settings_file = settings_file.resolve()
    project_directory = campaigns_directory.resolve().parent
    if settings_file.drive != project_directory.drive:
        return settings_file.as_posix()
    return settings_file.relative_to(project_directory, walk_up=True).as_posix()


def validate_no_conflicts(
    campaign: Campaign, members: pd.DataFrame, entries: Sequence[CampaignEntry], settings: CampaignSettings, advice: str
) -> None:
    """Raise a `UserError` if a member is suppressed by another campaign or the contact cap, or is in the holdout.

    The error's message ends with `advice`.
    """
    conflicts = _find_conflicts(campaign, members, entries, settings)
    if len(conflicts):
        source = conflicts.by.iloc[0]
        customer_count = conflicts.customer[conflicts.by == source].nunique()
        if source == CONTACT_CAP:
            raise UserError(f"{customer_count:,} of this list's customers have reached the contact_cap. {advice}")
        other = next(other for _, other in entries if other.name == source)
        raise UserError(
            f'{customer_count:,} of this list\'s customers are in the campaign "{source}" ({other.start} to '
            f"{other.end}), which this list does not allow for. {advice}"
        )
    holdout_count = HashRandomizer(members.customer).is_in_holdout(campaign.holdout_share).sum()
    if holdout_count:
        raise UserError(f"{holdout_count:,} of this list's customers are in the permanent hold-out. {advice}")


def _suppress_unreachable(settings: Settings, customers: Ref[Customer]) -> list[pd.DataFrame]:
    """Return one suppression table per channel, so that no budget goes to customers without an address."""
    if not settings.mailing.columns and not settings.mailing.address:
        return []
    customer_ids = store.read_frame(customers, ["customer"]).customer
    details = read_mailing_columns(settings, customer_ids, allow_conflicts=True)
    tables = []
    for channel in sorted({action.channel for action in settings.every_action.values()}):
        unreachable_ids = customer_ids[~find_reachable(details, channel, settings.mailing)]
        tables.append(pd.DataFrame({"customer": unreachable_ids, "channel": channel, "by": NO_ADDRESS}, dtype="str"))
    return tables


def _suppress_unsubscribed(settings: Settings, customers: Ref[Customer]) -> list[pd.DataFrame]:
    """Return one suppression table per channel that goes to Klaviyo, so that neither group holds its unsubscribes."""
    if not settings.destinations:
        return []
    customer_ids = store.read_frame(customers, ["customer"]).customer
    return [
        pd.DataFrame({"customer": refused_ids, "channel": channel, "by": UNSUBSCRIBED}, dtype="str")
        for channel, refused_ids in iterate_klaviyo_refusals(settings, customer_ids)
    ]


def _store_active_members(entries: Sequence[CampaignEntry], last_sale: date) -> Ref[CustomerId] | None:
    tables = [
        read_groups(directory, campaign)[["customer"]]
        for directory, campaign in entries
        if campaign.get_state(last_sale) != CampaignState.FINISHED
    ]
    return store.write_table(pd.concat(tables), CustomerId) if tables else None


def _store_last_offers(entries: Sequence[CampaignEntry]) -> Ref[LastOffer] | None:
    for directory, campaign in reversed(entries):
        if campaign.offers:
            return store.write_table(read_offers(directory, campaign), LastOffer)
    return None


def _find_conflicts(
    campaign: Campaign, members: pd.DataFrame, entries: Sequence[CampaignEntry], settings: CampaignSettings
) -> pd.DataFrame:
    """Return the suppressions that apply to a member on the channel of their action."""
    period = Period(name=campaign.name, start=campaign.start, end=campaign.end + timedelta(days=1))
    channels = members.action.map({name: action.channel for name, action in campaign.actions.items()})
    assignments = members[["customer"]].assign(assigned_channel=channels)
    matches = read_suppressions(entries, period, settings).merge(assignments)
    return matches[matches.channel.isna() | (matches.channel == matches.assigned_channel)]


def _infer_holdout(campaigns: Sequence[Campaign]) -> GlobalHoldout:
    """Return the largest holdout of any campaign, for a directory without a stored state."""

    def get_priority(campaign: Campaign) -> tuple[float, bool]:
        is_configured = campaign.settings.get("campaign", {}).get("holdout_share") is not None
        return campaign.holdout_share, is_configured

    campaigns_with_holdout = [campaign for campaign in campaigns if campaign.holdout_share > 0]
    if not campaigns_with_holdout:
        return GlobalHoldout()
    largest = max(campaigns_with_holdout, key=get_priority)
    recorded_directory = largest.settings.get("campaigns", largest.settings_file.parent / "campaigns")
    settings_key = get_settings_key(largest.settings_file, Path(recorded_directory))
    return GlobalHoldout(shares={settings_key: largest.holdout_share})
