"""Reads a sender's bounce file, and matches its rows with a campaign's contacts by id or by address."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

import pandas as pd

from tillwise.analysis.ledger.exclusions import normalize_ids
from tillwise.analysis.ledger.text import is_in, to_string_array
from tillwise.runtime.errors import TransientError, UserError
from tillwise.runtime.errors.measurement_errors import EmptyBounceFileError, UnmatchedBouncesError
from tillwise.sources.cells.ids import validate_ids_not_rounded
from tillwise.sources.formats.chunks import detect_encoding
from tillwise.sources.formats.input_files import find_inputs, verify_unchanged
from tillwise.sources.formats.table_readers import read_rows
from tillwise.sources.opt_outs import MAX_EXAMPLE_COUNT, list_cells
from tillwise.sources.vocabulary import normalize_header

EMAIL_PATTERN = r"""([^\s<>()\[\],;:"]+@[^\s<>()\[\],;:"]+)"""
PHONE_PATTERN = r"['+(]*\d[\d\s()./-]{6,}"
PHONE_DIGIT_COUNT = 9  # the last digits, which a country code and a trunk prefix do not affect
REMARK_PATTERN = r"\s+[(\[#-].*$"  # as in "2000123 (moved)"
DELIVERED_STATUSES = ("delivered", "sent", "open", "opened", "click", "clicked", "received", "ok", "success")
STATUS_HEADER_PATTERN = r"(status|state|event|eventtype|result|outcome)$"
TRUE_VALUES = ("yes", "y", "true", "1")
FALSE_VALUES = ("no", "n", "false", "0")
DELIVERED_VALUES_BY_HEADER = {
    STATUS_HEADER_PATTERN: DELIVERED_STATUSES,
    r"^(is|was)?(bounced?|undeliverable|returned)$": FALSE_VALUES,
    r"^(is|was)?delivered$": TRUE_VALUES,
}


class AddressType(StrEnum):
    EMAIL = "email"
    PHONE = "phone"
    POSTAL = "postal"


@dataclass(frozen=True)
class BounceMatch:
    """The contacts that a bounce file lists, and the number of its rows that identify no contact."""

    customer_ids: list[str]
    unmatched_count: int


def match_bounce_file(path: Path, members: pd.DataFrame, addresses: Mapping[AddressType, pd.Series]) -> BounceMatch:
    """Find the contacts that a file lists as not reached.

    In each sheet, only the column that identifies the most members counts, since an error code or a row number in
    another column may equal an id. Rows that a status column marks as delivered are skipped.

    Args:
        path: A file, a directory or a glob, in any format that the sales may have. It needs no header.
        members: The campaign's `customer` and `contacted` columns.
        addresses: The contacts' addresses of each type, indexed by customer id. An id may be repeated.

    Raises:
        UserError: A file is unreadable or empty, or has data rows of which none identifies a contact.
    """
    contact_ids = members.customer[members.contacted]
    customer_ids: set[str] = set()
    unmatched_count = 0
    for file_name, sheets in _read_sheets(path).items():
        results = [_match_sheet(cells, members.customer, addresses) for cells in sheets if len(cells)]
        if not results:
            raise EmptyBounceFileError(file_name)
        rows = pd.concat(results, keys=range(len(results)), names=["table", "row"]).reset_index()
        is_contact = is_in(rows.member.fillna(""), contact_ids)
        if len(rows) and not is_contact.any():
            raise UnmatchedBouncesError(file_name, rows.customer[:MAX_EXAMPLE_COUNT], contact_ids[:MAX_EXAMPLE_COUNT])
        rows = rows.assign(is_contact=is_contact)[~rows.is_delivered]
        customer_ids.update(rows.member[rows.is_contact])
        unmatched_count += int((~rows.groupby(["table", "row"]).is_contact.any()).sum())
    return BounceMatch(sorted(customer_ids), unmatched_count)


def _read_sheets(path: Path) -> dict[str, list[pd.DataFrame]]:
    """Return the non-blank cells of each sheet, by file name."""
    sheets = {}
    try:
        for file in find_inputs(path):
            with verify_unchanged(file):
                sheet_rows = read_rows(file, detect_encoding(file)).values()
                sheets[file.name] = [list_cells(list(rows), file.name, sheet_suffix="") for rows in sheet_rows]
    except TransientError as error:
        raise UserError(str(error)) from None
    return sheets


def _match_sheet(
    cells: pd.DataFrame, member_ids: pd.Series, addresses: Mapping[AddressType, pd.Series]
) -> pd.DataFrame:
    """Return the data cells of the identifying column, with `member` (null if unmatched) and `is_delivered`.

    A cell is repeated for each member who shares its address.
    """
    if cells.line.nunique() == 1:  # a list on one line
        cells = cells.assign(position=1)
    data_cells = cells[~cells.in_header]
    address_matches = [_match_addresses(data_cells.customer, *entry) for entry in addresses.items()]
    matches = pd.concat([_match_ids(data_cells.customer, member_ids), *address_matches]).rename("member")
    matched_cells = data_cells.join(matches, how="inner")
    if matched_cells.empty:
        for position, column in data_cells.groupby("position"):
            validate_ids_not_rounded(
                to_string_array(column.customer), column.line.to_numpy(), column.file.iloc[0], position
            )
        may_be_header = (data_cells.line == cells.line.min()) & ~data_cells.customer.str.contains(r"[\d@]")
        return data_cells[~may_be_header].assign(member=None, is_delivered=False).astype({"member": "str"})

    address_rows = [row for series in address_matches for row in series.index]
    column = data_cells[data_cells.position == _choose_column(matched_cells, address_rows)]
    first_line = matched_cells.line[matched_cells.position == column.position.iloc[0]].min()
    is_title = (column.line < first_line) & ~column.customer.str.contains(r"^\S*[\d@]\S*$")
    column = column[~is_title]
    is_delivered = column.line.isin(_find_delivered_lines(cells, column.line.min()))
    return column.assign(is_delivered=is_delivered).join(matches)


def _choose_column(matched_cells: pd.DataFrame, address_rows: list[int]) -> int:
    """Return the position of the column with the most members, preferring addresses and a customer header."""
    is_address = matched_cells.index.isin(address_rows)
    columns = matched_cells.assign(is_address=is_address, is_labelled=is_address | matched_cells.headed)
    scores = columns.groupby("position").agg(
        is_labelled=("is_labelled", "any"), member_count=("member", "nunique"), is_address=("is_address", "any")
    )
    return scores.sort_values(list(scores), ascending=False, kind="stable").index[0]


def _find_delivered_lines(cells: pd.DataFrame, first_data_line: int) -> list[int]:
    """Return the lines that a status column marks as delivered, as in a report on all recipients."""
    lines: list[int] = []
    headers = cells[cells.line < first_data_line].drop_duplicates("position", keep="last")
    keys = headers.customer.map(normalize_header).astype("str")
    for pattern, delivered_values in DELIVERED_VALUES_BY_HEADER.items():
        is_status = cells.position.isin(headers.position[[bool(re.search(pattern, key)) for key in keys]])
        lines += cells.line[is_status & cells.customer.str.casefold().isin(delivered_values)].tolist()
    return lines


def _match_ids(texts: pd.Series, member_ids: pd.Series) -> pd.Series:
    """Return the member of each matching text: by the exact id, or else despite what a spreadsheet does to an id."""
    is_exact = is_in(texts, member_ids)
    inexact_ids = texts[~is_exact].str.replace(REMARK_PATTERN, "", regex=True)
    member_keys = _compute_id_keys(member_ids).set_axis(member_ids)
    return pd.concat([texts[is_exact], _join_keys(_compute_id_keys(inexact_ids), member_keys)])


def _match_addresses(texts: pd.Series, address_type: AddressType, addresses: pd.Series) -> pd.Series:
    member_keys = _compute_address_keys(addresses, address_type)
    member_keys = member_keys[~pd.MultiIndex.from_arrays([member_keys.index, member_keys]).duplicated()]
    if address_type is AddressType.POSTAL:  # two towns may have the same street
        member_keys = member_keys.drop_duplicates(keep=False)
    return _join_keys(_compute_address_keys(texts, address_type), member_keys)


def _compute_id_keys(ids: pd.Series) -> pd.Series:
    return pd.Series(normalize_ids(to_string_array(ids)).to_pylist(), ids.index, dtype="str")


def _compute_address_keys(texts: pd.Series, address_type: AddressType) -> pd.Series:
    """Normalise addresses for comparison. A text that is no address of this type gets a null key."""
    texts = texts.str.normalize("NFKC").str.casefold().str.strip()
    match address_type:
        case AddressType.EMAIL:
            return texts.str.extract(EMAIL_PATTERN, expand=False)
        case AddressType.PHONE:
            digits = texts.str.replace(r"\D", "", regex=True)
            return digits.str[-PHONE_DIGIT_COUNT:].where(texts.str.fullmatch(PHONE_PATTERN))
        case AddressType.POSTAL:
            return texts.str.replace(r"[\s.,]", "", regex=True).where(texts.str.contains(r"\d"))


def _join_keys(keys: pd.Series, member_keys: pd.Series) -> pd.Series:
    """Return the members, from the index of `member_keys`, who have each of `keys`, with the index of `keys`."""
    member_keys = member_keys[member_keys.fillna("") != ""]
    members = pd.Series(member_keys.index, member_keys.to_numpy(), dtype="str", name="member")
    return keys.dropna().to_frame("key").join(members, on="key", how="inner").member
