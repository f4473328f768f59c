"""Finds the e-mail address or phone number at which a mailing tool reaches a customer, and whom Klaviyo suppresses."""

from collections.abc import Iterator

import pandas as pd
lazy import phonenumbers

from tillwise.analysis.ledger.text import is_in
from tillwise.config.campaign_settings import DEFAULT_CHANNEL
from tillwise.config.destinations import Destination, FileDestination, FileFormat, KlaviyoDestination
from tillwise.config.settings import Settings
from tillwise.destinations.import_formats import ADDRESS_HEADERS
from tillwise.destinations.klaviyo import IDENTIFIERS, KlaviyoClient
from tillwise.runtime.errors import UserError
from tillwise.services.addresses import classify_headers, get_address_type, read_mailing_columns
from tillwise.sources.bounce_files import AddressType

EMAIL_PATTERN = r"[^@\s,;<>]+@[^@\s,;<>]+\.[^@\s,;<>.]{2,}"
ADDRESS_NOUNS = {AddressType.EMAIL: "e-mail address", AddressType.PHONE: "phone number"}


def needs_addresses(destination: Destination) -> bool:
    """Return whether the destination identifies customers by their address, and not by their id."""
    if isinstance(destination, FileDestination):
        return destination.format is not FileFormat.TILLWISE
    return isinstance(destination, KlaviyoDestination)


def get_channel_address_type(channel: str) -> AddressType:
    """Return the type of address that a mailing tool uses for `channel`. The default is e-mail."""
    return get_address_type(channel) or AddressType.EMAIL


def serves_channel(destination: Destination, channel: str) -> bool:
    """Return whether the destination receives the contacts on `channel`."""
    if destination.channel not in (None, channel):
        return False
    if not needs_addresses(destination):
        return True
    is_unknown = get_address_type(channel) is None and channel != DEFAULT_CHANNEL
    if is_unknown and destination.channel is None:  # a channel such as "push" or "flyer" has no consent to e-mail
        return False
    address_types = ADDRESS_HEADERS[destination.format] if isinstance(destination, FileDestination) else IDENTIFIERS
    return get_channel_address_type(channel) in address_types


def read_normalized_addresses(settings: Settings, customer_ids: pd.Series, address_type: AddressType) -> pd.Series:
    """Return each customer's first valid address among the columns under [mailing], or null.

    An e-mail address is in lower case, and may also be the id itself. A phone number is in E.164 format.

    Raises:
        UserError: Most customers have none, which points to the settings and not to the customers.
    """
    details = read_mailing_columns(settings, customer_ids, allow_conflicts=True)
    columns = [details[header] for header in classify_headers(list(details.columns)).get(address_type, ())]
    addresses = pd.Series(index=customer_ids.index, dtype="str")
    if address_type is AddressType.EMAIL:
        for column in (*columns, customer_ids):
            emails = column.str.strip().str.lower()
            addresses = addresses.fillna(emails.where(emails.str.fullmatch(EMAIL_PATTERN)))
    else:
        for column in columns:
            numbers = column.map(lambda text: _format_phone_number(text, settings.country), na_action="ignore")
            addresses = addresses.fillna(numbers.astype("str"))
    _validate_addresses(addresses, columns, address_type)
    return addresses


def iterate_klaviyo_refusals(settings: Settings, customer_ids: pd.Series) -> Iterator[tuple[str, pd.Series]]:
    """Yield each channel that goes to a Klaviyo account, with the ids that are unsubscribed or suppressed there."""
    channels = sorted({action.channel for action in settings.every_action.values()})
    for name, destination in settings.destinations.items():
        if not isinstance(destination, KlaviyoDestination):
            continue
        for channel in channels:
            if serves_channel(destination, channel):
                address_type = get_channel_address_type(channel)
                addresses = read_normalized_addresses(settings, customer_ids, address_type)
                refusals = KlaviyoClient(name, destination).list_refusals(address_type)
                yield channel, customer_ids[is_in(addresses.fillna(""), pd.Series(sorted(refusals), dtype="str"))]


def _format_phone_number(text: str, country: str | None) -> str | None:
    region = country.partition("-")[0] if country else None  # without a subdivision
    try:
        number = phonenumbers.parse(text, region)
    except phonenumbers.NumberParseException:
        return None
    is_possible = phonenumbers.is_possible_number_with_reason(number) == phonenumbers.ValidationResult.IS_POSSIBLE
    return phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.E164) if is_possible else None


def _validate_addresses(addresses: pd.Series, columns: list[pd.Series], address_type: AddressType) -> None:
    filled_count = max((int(column.str.contains(r"[\d@]").sum()) for column in columns), default=len(addresses))
    if 2 * addresses.count() >= filled_count:
        return
    noun = ADDRESS_NOUNS[address_type]
    advice = f"Name the customer table's column with the {noun} under [mailing] columns."
    if columns and address_type is AddressType.PHONE:
        advice = 'For numbers without a country code, set country, as in country = "GB".'
    raise UserError(f"A destination needs each customer's {noun}, and most customers have no valid one. {advice}")
