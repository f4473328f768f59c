"""Lays out a mailing with the headers that a mailing tool imports."""

import pandas as pd

from tillwise.config.destinations import FileFormat
from tillwise.sources.bounce_files import AddressType

ADDRESS_HEADERS = {  # in the order in which each tool expects them
    FileFormat.KLAVIYO: {AddressType.EMAIL: "Email", AddressType.PHONE: "Phone Number"},
    FileFormat.MAILCHIMP: {AddressType.EMAIL: "Email Address"},
    FileFormat.BREVO: {AddressType.EMAIL: "EMAIL", AddressType.PHONE: "SMS"},
}
MAX_FILE_BYTES = {FileFormat.KLAVIYO: 50_000_000}
BYTES_PER_CELL = 4  # at most, for the quotes and the separator


def build_import_table(mailing: pd.DataFrame, addresses: pd.DataFrame, file_format: FileFormat) -> pd.DataFrame:
    """Put the addresses first, under the tool's headers.

    Args:
        mailing: The contacts' columns, without any address.
        addresses: The same rows, with a column for each `AddressType` that a contact uses.
        file_format: Not `FileFormat.TILLWISE`.
    """
    headers = {key: header for key, header in ADDRESS_HEADERS[file_format].items() if key in addresses}
    return addresses[list(headers)].rename(columns=headers).join(mailing)


def split_table(table: pd.DataFrame, file_format: FileFormat) -> list[pd.DataFrame]:
    """Split `table` into as few parts as the tool's limit on a file's size allows."""
    limit = MAX_FILE_BYTES.get(file_format)
    if limit is None or table.empty:
        return [table]
    row_sizes = pd.Series(0, table.index)
    for name in table:
        cells = table[name].fillna("").str.replace('"', '""')
        row_sizes += cells.str.encode("utf-8").str.len() + BYTES_PER_CELL
    header_size = len(",".join(table.columns).encode()) + BYTES_PER_CELL * len(table.columns)
    capacity = limit - header_size - row_sizes.max()
    return [part for _, part in table.groupby(row_sizes.cumsum() // capacity)]
