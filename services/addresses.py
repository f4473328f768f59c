"""Determines which customers have an address on each channel.

`address` under [mailing] names the required columns. Without it, they are inferred from the headers in `columns`.
"""

import re
from collections.abc import Mapping, Sequence

import pandas as pd

from tillwise.config.campaign_settings import MailingSettings
from tillwise.config.settings import Settings
from tillwise.config.sources import ALL_CHANNELS, Customers
from tillwise.runtime.errors import UserError
from tillwise.sources.bounce_files import AddressType
from tillwise.sources.formats import limits
from tillwise.sources.formats.input_files import find_inputs
from tillwise.sources.formats.table_readers import read_previews
from tillwise.sources.lookup_tables import read_customer_columns
from tillwise.sources.vocabulary import normalize_header

# The patterns match the output of `normalize_header`, and the first match wins: "emailaddress" is not a postal address.
HEADER_PATTERNS = {
    AddressType.EMAIL: r"(email|^mail)(address|adresse)?\d?$|courriel|correo(electronico)?$|メール(アドレス)?$",
    AddressType.PHONE: r"(phone|mobile|^cell|^tel|^sms|telefono?|handy)(number|nummer|no)?\d?$|電話(番号)?$",
    AddressType.POSTAL: r"(street|address|^addr|adresse|strasse|anschrift|direccion|indirizzo|住所)(line)?\d?$",
}
CHANNEL_PATTERNS = {
    AddressType.EMAIL: r"email|newsletter|メール",
    AddressType.PHONE: r"sms|phone|mobile|whatsapp|^text|^call|電話",
    AddressType.POSTAL: r"^post|letter|directmail|^print|catalog|郵送|はがき",
}
# Columns that personalise a message. An empty one does not prevent its delivery.
PERSONALIZATION_HEADER_PATTERN = (
    r"^(customer|contact|billing|shipping)?(first|last|middle|full|given|family|sur|fore|nick|vor|nach)?name$"
    r"|^(title|salutation|greeting|gender|age|birthday|language|locale|points|pointsbalance|tier|loyaltytier)$"
    r"|^(anrede|prenom|nom|nombre|apellidos?|nome|cognome|voornaam|achternaam|naam|氏名|お?名前|姓|名)$"
)
CONSENT_HEADER_PATTERN = r"accept|allow|consent|optin|optout|subscribe|donot"
EMPTY_VALUES = ["", "-", "n/a", "#n/a", "na", "nan", "none", "null", "\\n", "unknown"]


def read_mailing_columns(settings: Settings, customer_ids: pd.Series, *, allow_conflicts: bool = False) -> pd.DataFrame:
    """Read the customer table's columns that [mailing] names, with the index of `customer_ids`.

    Raises:
        UserError: A customer has rows with different values, unless `allow_conflicts` is set.
    """
    headers = list(settings.mailing.columns)
    for address_headers in settings.mailing.address.values():
        headers.extend(address_headers)
    if not headers:
        return pd.DataFrame(index=customer_ids.index)
    if settings.customers is None:
        raise UserError("columns under [mailing] come from the customer table. Name its file under [customers].")
    details = read_customer_columns(
        settings.customers,
        list(dict.fromkeys(headers)),
        customer_ids,
        encoding=settings.transactions.encoding,
        allow_conflicts=allow_conflicts,
    )
    return details.set_axis(customer_ids.index)


def find_reachable(details: pd.DataFrame, channel: str, mailing: MailingSettings) -> pd.Series:
    """Return whether each customer has an address on `channel`.

    Args:
        details: Rows of `read_mailing_columns`.
        channel: A normalised channel name.
        mailing: The [mailing] table.

    Raises:
        UserError: The channel's type of address cannot be inferred, and the result depends on it.
    """
    required_headers = mailing.address.get(channel, mailing.address.get(ALL_CHANNELS))
    if required_headers is not None:
        return _find_filled_cells(details, required_headers).all(axis="columns")

    everybody = pd.Series(True, details.index)
    if all(re.search(PERSONALIZATION_HEADER_PATTERN, normalize_header(header)) for header in mailing.columns):
        return everybody  # the sender looks addresses up by id
    headers_by_type = classify_headers(mailing.columns)
    if not headers_by_type:
        return _find_filled_cells(details, mailing.columns).any(axis="columns")

    has_address = pd.DataFrame(index=details.index)
    for address_type, headers in headers_by_type.items():
        has_address[address_type] = _find_filled_cells(details, headers).any(axis="columns")
    channel_type = get_address_type(channel)
    if channel_type is not None:
        return has_address.get(channel_type, everybody)  # without a column, the sender looks addresses up by id

    has_every_address = has_address.all(axis="columns")
    ambiguous_count = (has_address.any(axis="columns") & ~has_every_address).sum()
    if ambiguous_count:
        candidates = [f'"{headers[0]}"' for headers in headers_by_type.values()]
        raise UserError(
            f'It is unclear whether the channel "{channel}" needs the column {" or ".join(candidates)}, and '
            f"{ambiguous_count:,} customers lack one of them. Name the required columns under [mailing], as in "
            f"address = [{candidates[0]}]."
        )
    return has_every_address


def get_address_type(channel: str) -> AddressType | None:
    """Return the type of address that a channel's name implies, if any."""
    return _match_address_type(channel, CHANNEL_PATTERNS)


def read_addresses(
    table: Customers, customer_ids: pd.Series, encoding: str | None
) -> list[tuple[AddressType, pd.Series]]:
    """Read each column of `table` whose header names a type of address, indexed by `customer_ids`."""
    first_file = find_inputs(table.path, table.sheet)[0]
    previews = read_previews(first_file, table.encoding or encoding).values()
    first_rows = [row for rows in previews for row in rows[: limits.MAX_TITLE_LINES + 1]]
    id_key = normalize_header(table.columns.customer)
    header_row = next((row for row in first_rows if id_key in map(normalize_header, row)), [])
    types_by_header = {
        header: address_type for address_type, headers in classify_headers(header_row).items() for header in headers
    }
    if not types_by_header:
        return []
    details = read_customer_columns(table, list(types_by_header), customer_ids, encoding, allow_conflicts=True)
    details = details.set_axis(customer_ids)
    return [(address_type, details[header]) for header, address_type in types_by_header.items()]


def classify_headers(headers: Sequence[str]) -> dict[AddressType, list[str]]:
    """Return the `headers` that name each type of address."""
    headers_by_type: dict[AddressType, list[str]] = {}
    for header in headers:
        address_type = _match_address_type(header, HEADER_PATTERNS)
        if address_type is not None and not re.search(CONSENT_HEADER_PATTERN, normalize_header(header)):
            headers_by_type.setdefault(address_type, []).append(header)
    return headers_by_type


def _match_address_type(name: str, patterns: Mapping[AddressType, str]) -> AddressType | None:
    for address_type, pattern in patterns.items():
        if re.search(pattern, normalize_header(name)):
            return address_type
    return None


def _find_filled_cells(details: pd.DataFrame, headers: Sequence[str]) -> pd.DataFrame:
    is_filled = pd.DataFrame(index=details.index)
    for header in headers:
        is_filled[header] = ~details[header].fillna("").str.strip().str.lower().isin(EMPTY_VALUES)
    return is_filled
