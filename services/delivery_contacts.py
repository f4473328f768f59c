"""Selects the rows of a campaign's mailing that one destination receives now."""

from dataclasses import dataclass
from itertools import product
from pathlib import Path

import pandas as pd

from tillwise.analysis.campaign.gains import get_consent_mask
from tillwise.analysis.ledger.text import is_in
from tillwise.config.choice_settings import SLATE_SIZE
from tillwise.config.coupons import MAX_COUPONS_PER_CUSTOMER
from tillwise.config.destinations import KlaviyoDestination
from tillwise.config.settings import Settings
from tillwise.destinations.klaviyo import KlaviyoClient
from tillwise.runtime.errors import UserError
from tillwise.schemas.campaign_records import Campaign, CampaignState
from tillwise.schemas.parsing import ParseFormat
from tillwise.services.addresses import classify_headers
from tillwise.services.ingest.build_ledger import update_ledger
from tillwise.services.mailing import OFFER_AND_COUPON_COLUMNS, OFFER_COLUMN_SUFFIXES
from tillwise.services.recipients import (
    get_channel_address_type,
    needs_addresses,
    read_normalized_addresses,
    serves_channel,
)
from tillwise.sources.bounce_files import AddressType
from tillwise.storage import store
from tillwise.storage.campaign_repository import MAILING_FILE, read_groups

OFFER_SLOTS = [
    *(f"offer_{number}{suffix}" for number, suffix in product(range(1, SLATE_SIZE + 1), OFFER_COLUMN_SUFFIXES)),
    *(f"coupon_{number}" for number in range(1, MAX_COUPONS_PER_CUSTOMER + 1)),
]


@dataclass(frozen=True)
class Contacts:
    """What one destination receives, and who is left out.

    Attributes:
        mailing: Rows of `mailing.csv`, as text.
        channels: Each row's channel.
        addresses: For a mailing tool, a column for each `AddressType` in use. Each row has one distinct address.
        unreachable_ids: The contacts without a valid address.
        opted_out_count: The contacts who have opted out since the launch.
        duplicate_count: The contacts whose address another row has.
    """

    mailing: pd.DataFrame
    channels: pd.Series
    addresses: pd.DataFrame | None
    unreachable_ids: list[str]
    opted_out_count: int
    duplicate_count: int

    @property
    def generated_columns(self) -> pd.DataFrame:
        """The mailing with the channel, and without the columns that come from the customer table."""
        rows = self.mailing[["campaign", "customer", "action"]].assign(channel=self.channels)
        return rows.join(self.mailing.filter(regex=f"^store$|{OFFER_AND_COUPON_COLUMNS}"))

    @property
    def all_offer_slots(self) -> pd.DataFrame:
        """The same, with every offer and coupon column that any campaign can have."""
        columns = list(dict.fromkeys([*self.generated_columns, "store", *OFFER_SLOTS]))
        return self.generated_columns.reindex(columns=columns).astype("str")

    @property
    def without_addresses(self) -> pd.DataFrame:
        """The mailing without its e-mail and phone columns."""
        headers = classify_headers(list(self.mailing.columns))
        return self.mailing.drop(columns=[*headers.get(AddressType.EMAIL, ()), *headers.get(AddressType.PHONE, ())])


def select_contacts(campaign_directory: Path, campaign: Campaign, settings: Settings, name: str) -> Contacts:
    """Apply the current opt-outs and the needs of the destination `name` to the mailing. It needs an open store.

    Raises:
        UserError: The campaign is over, its mailing is missing or was edited, or most contacts have no address.
    """
    destination = settings.destinations[name]
    mailing = _read_mailing(campaign_directory, campaign)
    channels = mailing.action.map({key: action.channel for key, action in campaign.actions.items()})
    channels = channels[channels.isin([key for key in channels.unique() if serves_channel(destination, key)])]
    mailing = mailing.loc[channels.index]
    is_allowed = _find_consenting(mailing.customer, channels, campaign, settings)
    if not needs_addresses(destination):
        return Contacts(mailing[is_allowed], channels[is_allowed], None, [], int((~is_allowed).sum()), 0)

    addresses = pd.DataFrame(index=mailing.index)
    for address_type, customer_ids in mailing.customer.groupby(channels.map(get_channel_address_type)):
        address_type = AddressType(address_type)
        addresses[address_type] = read_normalized_addresses(settings, customer_ids, address_type)
        if isinstance(destination, KlaviyoDestination):
            is_allowed &= ~addresses[address_type].isin(KlaviyoClient(name, destination).list_refusals(address_type))
    has_address = addresses.notna().any(axis="columns")
    _validate_address_count(has_address[is_allowed], name)
    # An address is withheld if any contact who has it has opted out.
    is_allowed &= ~has_address | is_allowed.groupby([addresses[key] for key in addresses], dropna=False).transform(
        "all"
    )
    is_duplicate = has_address & addresses.duplicated()
    is_sent = is_allowed & has_address & ~is_duplicate
    return Contacts(
        mailing=mailing[is_sent],
        channels=channels[is_sent],
        addresses=addresses[is_sent],
        unreachable_ids=mailing.customer[is_allowed & ~has_address].tolist(),
        opted_out_count=int((~is_allowed).sum()),
        duplicate_count=int((is_allowed & is_duplicate).sum()),
    )


def _validate_address_count(has_address: pd.Series, name: str) -> None:
    """Reject a customer table that has lost most addresses, since a bounce also applies to later campaigns."""
    missing_count = int((~has_address).sum())
    if 2 * missing_count > len(has_address):
        raise UserError(
            f"{missing_count:,} of the {len(has_address):,} contacts for [destinations.{name}] have no valid address, "
            "so nothing was sent. Check that the customer table is complete, or add them to the do_not_contact file."
        )


def _read_mailing(campaign_directory: Path, campaign: Campaign) -> pd.DataFrame:
    """Read `mailing.csv`, and require that each row is a contact with the assigned action, so none is a control."""
    path = campaign_directory / MAILING_FILE
    if campaign.run_dir is None:
        raise UserError(f'"{campaign.name}" was imported, so it has no mailing to deliver.')
    members = read_groups(campaign_directory, campaign)
    assignments = members.loc[members.contacted, ["customer", "action"]]
    try:
        mailing = pd.read_csv(path, dtype="str", keep_default_na=False, na_values=[""], encoding="utf-8-sig")
        is_intact = len(mailing) == len(assignments) == len(assignments.merge(mailing.drop_duplicates("customer")))
    except OSError, ValueError, KeyError:
        is_intact = False
    if not is_intact or "action" not in mailing:
        raise UserError(
            f"{path} is missing, or no longer lists exactly the campaign's contacts. Restore it. "
            "To leave somebody out, add them to the do_not_contact file."
        )
    return mailing.assign(campaign=campaign.name)


def _find_consenting(customer_ids: pd.Series, channels: pd.Series, campaign: Campaign, settings: Settings) -> pd.Series:
    ledger = update_ledger(settings, ParseFormat(date_format=campaign.date_format, decimal=campaign.decimal))
    last_sale = ledger.summary.last_sale or ledger.summary.last_day
    if campaign.get_state(last_sale) is CampaignState.FINISHED:
        raise UserError(
            f'"{campaign.name}" ended on {campaign.end}, and the sales run to {last_sale}, so its offers are not sent. '
            "If it was never sent, use `tillwise reschedule` or `tillwise withdraw`."
        )
    customers = store.read_frame(ledger.customers)
    is_consenting = pd.Series(False, customer_ids.index)
    for channel in channels.unique():
        consenting_ids = customers.customer[get_consent_mask(customers, channel)]
        is_consenting |= (channels == channel) & is_in(customer_ids, consenting_ids)
    return is_consenting
