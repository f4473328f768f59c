"""Sends a campaign's mailing to its destinations, once each, after checking the opt-outs again."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa

from tillwise.config.destinations import DatabaseDestination, FileDestination, KlaviyoDestination
from tillwise.config.settings import Settings
from tillwise.destinations import files, klaviyo, tables
from tillwise.destinations.import_formats import build_import_table, split_table
from tillwise.runtime.errors import UserError
from tillwise.schemas.campaign_records import Campaign
from tillwise.schemas.delivery import DeliveryReceipt, ImportProgress
from tillwise.services.bounces import record_bounces
from tillwise.services.campaign_lifecycle import record_delivered, record_delivery_started, validate_not_withdrawn
from tillwise.services.current_settings import load_delivery_settings
from tillwise.services.delivery_contacts import Contacts, select_contacts
from tillwise.services.output_directory import open_output_directory
from tillwise.services.recipients import serves_channel
from tillwise.sources.connections.retries import call_with_retries
from tillwise.storage.campaign_repository import read_campaign
from tillwise.storage.delivery_receipts import lock_delivery, read_receipt, write_receipt
from tillwise.storage.spreadsheet import write_exact_csv


@dataclass(frozen=True)
class _Delivery:
    """One attempt to deliver a campaign to the destination `name`.

    Attributes:
        directory: The campaign's.
        earlier_receipt: That of an interrupted attempt.
        save_progress: Records that the delivery has started. Call it before each write that a retry must know of.
    """

    name: str
    directory: Path
    campaign: Campaign
    contacts: Contacts
    earlier_receipt: DeliveryReceipt | None
    save_progress: Callable[[ImportProgress | None], None]


def list_destinations(campaign_directory: Path) -> list[str]:
    """Return the names of the configured destinations that serve one of the campaign's channels."""
    campaign = read_campaign(campaign_directory)
    settings = load_delivery_settings(campaign_directory, campaign)
    channels = {action.channel for action in campaign.actions.values()}
    return [
        name
        for name, destination in settings.destinations.items()
        if any(serves_channel(destination, channel) for channel in channels)
    ]


def deliver_to_destination(campaign_directory: Path, name: str, *, actor: str) -> DeliveryReceipt:
    """Send the mailing to one destination, or resume that. If it is already there, only return its receipt.

    A contact who has opted out since the launch is withheld, and one whom the destination cannot reach is recorded as a
    bounce. Both stay in the treatment group.

    Raises:
        UserError: The campaign is withdrawn or over, or the settings or the credentials are invalid.
        TransientError: The destination is unreachable. A later call resumes.
    """
    campaign = read_campaign(campaign_directory)
    validate_not_withdrawn(campaign)
    settings = load_delivery_settings(campaign_directory, campaign)
    if name not in settings.destinations:
        raise UserError(f"The settings have no [destinations.{name}] table.")
    with lock_delivery(campaign_directory, name, settings.share_with):
        receipt = read_receipt(campaign_directory, name)
        if receipt is None or not receipt.is_complete:
            with open_output_directory(settings, settings.out):  # `forget` is refused for as long as it is open
                receipt = _send_mailing(campaign_directory, settings, name, receipt, actor)
        record_delivered(campaign_directory, actor=actor, destination=name)
    return receipt


def _send_mailing(
    campaign_directory: Path, settings: Settings, name: str, earlier_receipt: DeliveryReceipt | None, actor: str
) -> DeliveryReceipt:
    def save_progress(progress: ImportProgress | None) -> None:
        record_delivery_started(campaign_directory, actor=actor, destination=name)
        write_receipt(campaign_directory, DeliveryReceipt(destination=name, progress=progress))

    campaign = read_campaign(campaign_directory)
    destination = settings.destinations[name]
    contacts = select_contacts(campaign_directory, campaign, settings, name)
    delivery = _Delivery(name, campaign_directory, campaign, contacts, earlier_receipt, save_progress)
    rejected_count = 0
    match destination:
        case _ if contacts.mailing.empty:
            location = ""
        case FileDestination():
            location = _send_files(delivery, destination)
        case DatabaseDestination():
            location = call_with_retries(lambda: _send_rows(delivery, destination))
        case KlaviyoDestination():
            location = f"Tillwise {campaign.name} ({campaign.start})"
            rejected_count = _send_profiles(delivery, destination, location)

    if contacts.unreachable_ids:
        record_bounces(campaign_directory, contacts.unreachable_ids)
    receipt = DeliveryReceipt(
        destination=name,
        is_complete=True,
        location=location,
        sent=len(contacts.mailing) - rejected_count,
        opted_out=contacts.opted_out_count,
        failed=len(contacts.unreachable_ids) + rejected_count,
        duplicates=contacts.duplicate_count,
    )
    write_receipt(campaign_directory, receipt)
    return receipt


def _send_files(delivery: _Delivery, destination: FileDestination) -> str:
    """Upload the file, or its parts, and return the location of the first."""
    contacts = delivery.contacts
    table = contacts.mailing
    if contacts.addresses is not None:
        table = build_import_table(contacts.without_addresses, contacts.addresses, destination.format)
    parts = split_table(table, destination.format)
    stem = "-".join(filter(None, (delivery.campaign.name, destination.channel)))
    suffixes = ["", *(f"-part-{number}" for number in range(2, len(parts) + 1))]
    file_names = [f"{stem}{suffix}.csv" for suffix in suffixes]

    existing_name = files.find_existing_file(destination.url, file_names)
    if existing_name is not None and delivery.earlier_receipt is None:
        raise UserError(
            f"{files.join_location(destination.url, existing_name)} exists, and is not from this delivery. "
            "Move it away, and deliver again."
        )
    with TemporaryDirectory() as directory_name:
        paths = [Path(directory_name) / file_name for file_name in file_names]
        for part, path in zip(parts, paths, strict=True):
            write_exact_csv(part, path)
        delivery.save_progress(None)
        for path in paths:
            files.upload_file(path, destination.url)
    return str(files.join_location(destination.url, file_names[0]))


def _send_rows(delivery: _Delivery, destination: DatabaseDestination) -> str:
    table = pa.Table.from_pandas(delivery.contacts.generated_columns, preserve_index=False)
    with tables.open_transaction(delivery.name, destination) as database:
        delivery.save_progress(None)
        tables.replace_rows(database, tables.MAILINGS_TABLE, table, key_columns=["campaign", "channel"])
    return tables.MAILINGS_TABLE


def _send_profiles(delivery: _Delivery, destination: KlaviyoDestination, list_name: str) -> int:
    """Import the contacts, record those whom Klaviyo rejects as bounces, and return their number."""
    contacts = delivery.contacts
    addresses = contacts.addresses
    assert addresses is not None

    def record_rejections(rejected_addresses: set[str]) -> None:
        if rejected_addresses:
            is_rejected = addresses.isin(rejected_addresses).any(axis="columns")
            record_bounces(delivery.directory, contacts.mailing.customer[is_rejected])

    profiles = klaviyo.build_profiles(contacts.all_offer_slots, addresses)
    progress = delivery.earlier_receipt.progress if delivery.earlier_receipt else None
    client = klaviyo.KlaviyoClient(delivery.name, destination)
    return client.import_profiles(list_name, profiles, progress, delivery.save_progress, record_rejections)
