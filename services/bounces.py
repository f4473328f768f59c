"""Records the contacts that a campaign did not reach.

A bounce suppresses the customer on that channel in later campaigns. It never changes the campaign's groups: only a
contacted customer can bounce, so removing them would bias the comparison.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path

import pandas as pd

from tillwise.analysis.ledger.text import is_in
from tillwise.config.settings import Settings
from tillwise.config.sources import Customers
from tillwise.runtime.errors.measurement_errors import ImplausibleBouncesError
from tillwise.runtime.secrets import export_secrets
from tillwise.schemas.bounces import DeliveryReport
from tillwise.schemas.campaign_records import Campaign
from tillwise.services.addresses import get_address_type, read_addresses
from tillwise.services.current_settings import load_current_settings
from tillwise.sources.bounce_files import AddressType, match_bounce_file
from tillwise.storage import campaign_repository
from tillwise.storage.campaign_repository import CampaignEntry
from tillwise.storage.locks import lock_campaigns

MAX_BOUNCED_SHARE = 0.9  # a file that lists more of the contacts is the mailing itself
MIN_CONTACTS_FOR_SHARE_LIMIT = 20


def import_bounces(campaign_directory: Path, path: Path, *, undo: bool = False) -> DeliveryReport:
    """Add the contacts that a sender's file lists to a campaign's bounces. Repeating the call changes nothing.

    Args:
        campaign_directory: The campaign that was sent.
        path: A table with a column of customer ids, e-mail addresses, phone numbers or street addresses.
        undo: Remove the listed contacts from the bounces instead, which ends their suppression.

    Raises:
        UserError: The file is unreadable, identifies none of the campaign's contacts, or lists nearly all of them.
    """
    campaign = campaign_repository.read_campaign(campaign_directory)
    members = campaign_repository.read_groups(campaign_directory, campaign)
    settings = load_current_settings(campaign_directory, campaign)
    export_secrets(settings.secrets)
    addresses = _collect_addresses(campaign_directory, _list_contacts(campaign, members), settings)
    match = match_bounce_file(path, members, addresses)
    is_implausible = len(match.customer_ids) > MAX_BOUNCED_SHARE * campaign.contacted
    if is_implausible and campaign.contacted >= MIN_CONTACTS_FOR_SHARE_LIMIT and not undo:
        raise ImplausibleBouncesError(path.name, len(match.customer_ids), campaign.contacted)
    report = record_bounces(campaign_directory, match.customer_ids, undo=undo)
    return report.model_copy(update={"unmatched": match.unmatched_count})


def record_bounces(campaign_directory: Path, customer_ids: Iterable[str], *, undo: bool = False) -> DeliveryReport:
    """Add the contacts with exactly these ids to a campaign's bounces, or remove them if `undo` is set.

    It acquires `lock_campaigns`, which the caller must not hold. Ids of other customers are counted, and not stored.
    """
    listed_ids = pd.Series(sorted(set(customer_ids)), dtype="str")
    group = load_current_settings(campaign_directory, campaign_repository.read_campaign(campaign_directory)).share_with
    with lock_campaigns(campaign_directory.resolve().parent, group):
        campaign = campaign_repository.read_campaign(campaign_directory)  # `forget` may have changed it
        contacts = _list_contacts(campaign, campaign_repository.read_groups(campaign_directory, campaign))
        was_bounced = is_in(contacts.customer, campaign_repository.read_bounces(campaign_directory).customer)
        is_listed = is_in(contacts.customer, listed_ids)
        is_bounced = was_bounced & ~is_listed if undo else was_bounced | is_listed
        if (is_bounced != was_bounced).any():
            campaign_repository.write_bounces(campaign_directory, contacts[is_bounced], group)
    return DeliveryReport(
        campaign=campaign.name,
        contacted=len(contacts),
        bounced=is_bounced.sum(),
        added=(is_bounced & ~was_bounced).sum(),
        removed=(was_bounced & ~is_bounced).sum(),
        unmatched=len(listed_ids) - is_listed.sum(),
        channels=sorted(contacts.channel[is_bounced].unique()),
    )


def read_bounced_channels(entries: Sequence[CampaignEntry]) -> pd.DataFrame:
    """Return the distinct `customer` and `channel` pairs that have bounced in any of the campaigns."""
    tables = [campaign_repository.read_bounces(directory) for directory, _ in entries]
    if not tables:
        return pd.DataFrame(columns=["customer", "channel"], dtype="str")
    return pd.concat(tables).drop_duplicates(ignore_index=True)


def _list_contacts(campaign: Campaign, members: pd.DataFrame) -> pd.DataFrame:
    contacts = members[members.contacted]
    channels = contacts.action.map({name: action.channel for name, action in campaign.actions.items()})
    return pd.DataFrame({"customer": contacts.customer, "channel": channels}, dtype="str")


def _collect_addresses(
    campaign_directory: Path, contacts: pd.DataFrame, settings: Settings
) -> dict[AddressType, pd.Series]:
    """Return the contacts' addresses in the mailing and the customer table, if they can serve the contact's channel."""
    mailing_path = campaign_directory.resolve() / campaign_repository.MAILING_FILE
    mailing = Customers(path=mailing_path, columns={"customer": "customer"})
    tables = [mailing] if mailing_path.is_file() else []
    if settings.customers is not None:
        tables.append(settings.customers)
    channel_types = {channel: get_address_type(channel) for channel in contacts.channel.unique()}
    columns: dict[AddressType, list[pd.Series]] = {}
    for table in tables:
        encoding = None if table is mailing else settings.transactions.encoding
        for address_type, addresses in read_addresses(table, contacts.customer, encoding):
            channels = [
                channel for channel, channel_type in channel_types.items() if channel_type in (None, address_type)
            ]
            columns.setdefault(address_type, []).append(addresses[contacts.channel.isin(channels).to_numpy()])
    return {address_type: pd.concat(series) for address_type, series in columns.items()}
